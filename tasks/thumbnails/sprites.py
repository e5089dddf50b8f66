"""Sprite sheets and WebVTT for a player's scrub bar, made from the stored keyframes."""

import io
import itertools

from PIL import Image, ImageOps

from reelmill.data_catalog.constants import CLIP_SECONDS
from reelmill.data_catalog.recipe import PreviewSettings
from reelmill.tasks.steps.contract import Row, Step
from reelmill.tasks.steps.video import Video

TILE_SIDE = 160
COLUMNS = 10
ROWS = 10


class Sprites(Step):
    name = "sprites"
    Settings = PreviewSettings
    needs = ("keyframes",)
    files = "sprites[-.]*"
    clips_in_a_batch = 8192

    def made_with(self) -> list[str]:
        return [f"{TILE_SIDE}px"]

    def process(self, video: Video) -> list[Row]:
        all_tiles = (ImageOps.contain(keyframe, (TILE_SIDE, TILE_SIDE)) for keyframe in video.keyframes())
        cues: list[str] = []
        while tiles := list(itertools.islice(all_tiles, COLUMNS * ROWS)):
            name = f"sprites-{len(cues) // (COLUMNS * ROWS)}.jpg"
            width, height = tiles[0].size
            sheet = Image.new("RGB", (width * min(len(tiles), COLUMNS), height * -(-len(tiles) // COLUMNS)))
            for place, tile in enumerate(tiles):
                sheet.paste(tile, (left := place % COLUMNS * width, top := place // COLUMNS * height))
                start_s = len(cues) * CLIP_SECONDS
                times = f"{_stamp(start_s)} --> {_stamp(min(start_s + CLIP_SECONDS, video.duration_s))}"
                cues.append(f"{times}\n{name}#xywh={left},{top},{width},{height}\n")
            sheet.save(data := io.BytesIO(), "JPEG", quality=70)
            video.save(name, data.getvalue())
        video.save("sprites.vtt", "\n".join(["WEBVTT\n", *cues]).encode())
        return []


def _stamp(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02d}:{minutes % 60:02d}:{milliseconds / 1000:06.3f}"
