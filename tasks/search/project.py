"""Taking stored features into the spaces of trained W2VV++ models. No video is decoded."""

import functools
from collections import Counter
from itertools import batched, chain
from typing import NamedTuple

from reelmill.data_catalog.filters import has_encoder, labelled, only, without
from reelmill.data_catalog.recipe import Recipe
from reelmill.data_catalog.spread import AT_ONCE, Spread
from reelmill.data_catalog.store import Store, open_store
from reelmill.data_catalog.stored_features import by_shard, feature_rows, searchable, with_encoder
from reelmill.data_catalog.table_files import stage, stored_pieces
from reelmill.data_catalog.tally import start_tally
from reelmill.data_catalog.writer import Writer
from reelmill.models.encoders.contract import EncoderId
from reelmill.tasks.search import spaces
from reelmill.tasks.search.joined_features import joined_blocks
from reelmill.tasks.search.recipe_features import features_needed


class _Projected(NamedTuple):
    file: str  # in the scratch folder
    replaces: str | None  # the stamp of the file whose rows it keeps
    video_ids: list[str]


def project(writer: Writer, recipe: Recipe, spread: Spread) -> None:
    store = writer.store
    for name, settings in features_needed(store, recipe).items():
        if not settings.is_trained:
            continue
        model = spaces.identity_of(settings)
        videos = searchable(store, *_sources(store, model), columns=["video_id", "encoders", "shard"])
        lacking = videos.filter(~has_encoder(videos, name))
        tally = start_tally("shards", Counter(lacking["shard"].to_pylist()))
        work = functools.partial(_projected, store.url, writer.scratch, model)
        for some in batched(((shard, here["video_id"].to_pylist()) for shard, here in by_shard(lacking)), AT_ONCE):
            for (shard, _), projected in zip(some, spread(work, some), strict=True):
                if projected:
                    _publish(writer, name, shard, projected)
                tally.advance(shard)


def _sources(store: Store, model: EncoderId) -> list[str]:
    return [spaces.identity_of(source).name for source in spaces.inputs_of(store, model.model, model.revision)]


def _projected(catalog: str, scratch: str, model: EncoderId, wanted: tuple[str, list[str]]) -> _Projected | None:
    store = open_store(catalog)
    shard, video_ids = wanted
    table = f"features/{model.name}"
    videos = only(labelled(store.read_shard("videos", shard), shard), "video_id", video_ids)
    for block in joined_blocks(store, _sources(store, model), videos):
        new = feature_rows(block.videos, spaces.trained(store, model)[1].project(block.vectors))
        stamp = store.stamp(table, shard)
        kept = (without(piece, "video_id", video_ids) for piece in stored_pieces(store, table, shard))
        return _Projected(stage(store, scratch, table, chain(kept, [new])), stamp, block.videos["video_id"].to_pylist())
    return None


def _publish(writer: Writer, encoder: str, shard: str, projected: _Projected) -> None:
    """If another run has changed these videos meanwhile, the next run sees to them."""
    store = writer.store
    table = f"features/{encoder}"
    with writer.transaction():
        now = only(store.read_shard("videos", shard), "video_id", projected.video_ids)
        is_same = now["video_id"].to_pylist() == projected.video_ids and not has_encoder(now, encoder).any()
        if is_same and store.stamp(table, shard) == projected.replaces:
            writer.edit_shard(shard, {"videos": with_encoder(now, encoder)}, {table: projected.file})
        else:
            writer.delete(projected.file)
