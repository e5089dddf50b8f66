"""Taking stored features into the spaces of trained W2VV++ models. No video is decoded."""

from collections import Counter

from reelmill.data_catalog.filters import has_encoder, only
from reelmill.data_catalog.recipe import Recipe
from reelmill.data_catalog.stored_features import feature_edits, searchable
from reelmill.data_catalog.tally import start_tally
from reelmill.data_catalog.writer import Writer
from reelmill.tasks.search import spaces
from reelmill.tasks.search.joined_features import joined_blocks
from reelmill.tasks.search.recipe_features import features_needed


def project(writer: Writer, recipe: Recipe) -> None:
    store = writer.store
    for name, settings in features_needed(store, recipe).items():
        if not settings.is_trained:
            continue
        model = spaces.identity_of(settings)
        sources = [spaces.identity_of(source).name for source in spaces.inputs_of(store, model.model, model.revision)]
        videos = searchable(store, *sources)
        lacking = videos.filter(~has_encoder(videos, name))
        tally = start_tally("shards", Counter(lacking["shard"].to_pylist()))
        for block in joined_blocks(store, sources, lacking):
            vectors = spaces.trained(store, model)[1].project(block.vectors)
            with writer.transaction():
                now = only(store.read_shard("videos", block.shard), "video_id", block.videos["video_id"])
                # If another run has changed these videos meanwhile, the next run sees to them.
                if now["video_id"].equals(block.videos["video_id"]) and not has_encoder(now, name).any():
                    writer.edit_shard(block.shard, feature_edits(name, now, vectors))
            tally.advance(block.shard)
