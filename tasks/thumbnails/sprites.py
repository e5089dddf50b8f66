"""Sprite sheets and WebVTT for a player's scrub bar, made from the stored keyframes."""

import io
import itertools
from collections.abc import Iterator

from PIL import Image, ImageOps

from reelmill.data_catalog.constants import CLIP_SECONDS
from reelmill.data_catalog.filters import only
from reelmill.data_catalog.keyframes import keyframes_of
from reelmill.data_catalog.recipe import Recipe
from reelmill.data_catalog.runs import RunSummary
from reelmill.data_catalog.schemas import PREVIEWS
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.writer import Writer
from reelmill.tasks.steps import finished

TILE_SIDE, COLUMNS, ROWS = 160, 10, 10
CLIPS_IN_A_BATCH = 8192


def outdated(store: Store, recipe: Recipe) -> Iterator[finished.Batch]:
    if recipe.previews and recipe.previews.sprites:
        yield from finished.unfinished(store, "sprites", [f"{TILE_SIDE}px"], CLIPS_IN_A_BATCH)


def draw_batch(store: Store, recipe: Recipe, batch: finished.Batch) -> finished.Batch:
    videos = only(store.read_shard("videos", batch.shard), "video_id", batch.video_ids)
    durations = dict(zip(videos["video_id"].to_pylist(), videos["duration_s"].to_pylist(), strict=True))
    for video_id, jpegs in keyframes_of(store, batch.shard, list(durations)):
        cues: list[str] = []
        while tiles := [_tile(jpeg) for jpeg in itertools.islice(jpegs, COLUMNS * ROWS)]:
            name, (width, height) = f"sprites-{len(cues) // (COLUMNS * ROWS)}.jpg", tiles[0].size
            sheet = Image.new("RGB", (width * min(len(tiles), COLUMNS), height * -(-len(tiles) // COLUMNS)))
            for place, tile in enumerate(tiles):
                sheet.paste(tile, (left := place % COLUMNS * width, top := place // COLUMNS * height))
                start_s = len(cues) * CLIP_SECONDS
                times = f"{_stamp(start_s)} --> {_stamp(min(start_s + CLIP_SECONDS, durations[video_id]))}"
                cues.append(f"{times}\n{name}#xywh={left},{top},{width},{height}\n")
            sheet.save(data := io.BytesIO(), "JPEG", quality=70)
            store.folder.write_whole(f"{PREVIEWS}/{video_id}/{name}", data.getvalue())
        store.folder.write_whole(f"{PREVIEWS}/{video_id}/sprites.vtt", "\n".join(["WEBVTT\n", *cues]).encode())
    return batch


def keep(writer: Writer, batch: finished.Batch, summary: RunSummary) -> None:
    finished.keep(writer, batch, summary)
    for removed in set(batch.video_ids) - set(writer.store.read_shard("videos", batch.shard)["video_id"].to_pylist()):
        writer.store.folder.delete_tree(f"{PREVIEWS}/{removed}")


def _tile(jpeg: bytes) -> Image.Image:
    return ImageOps.contain(Image.open(io.BytesIO(jpeg)), (TILE_SIDE, TILE_SIDE))


def _stamp(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02d}:{minutes % 60:02d}:{milliseconds / 1000:06.3f}"
