"""Putting a picture that is partly transparent on a backdrop against which it shows."""

from collections.abc import Sequence

import numpy as np
from av.video.frame import VideoFrame
from PIL import Image, ImageFilter

WHITE = 255
GREY = 128
BLACK = 0
STILL_BACKDROPS = (WHITE, GREY, BLACK)
VIDEO_BACKDROPS = (GREY, BLACK, WHITE)  # grey suits nearly every frame, so the backdrop seldom changes in a video
GLANCE_SIDE = 256
OPAQUE = 250  # codecs round 255 down
FAINT_LEVELS = 40
MOST_LOST = 0.1  # of the outline


def has_channel(frame: VideoFrame) -> bool:
    return frame.format.has_palette or any(component.is_alpha for component in frame.format.components)


def as_rgba(frame: VideoFrame, size: tuple[int, int]) -> np.ndarray:
    """For its alpha. The colours are rough, as the frame's own matrix may be one that swscale refuses."""
    return frame.reformat(*size, "rgba", "ITU601", "ITU601", "POINT", threads=1).to_ndarray()


def is_transparent(frame: VideoFrame) -> bool:
    if not has_channel(frame):
        return False
    glance = as_rgba(frame, (min(frame.width, GLANCE_SIDE), min(frame.height, GLANCE_SIDE)))
    colours = glance[..., :3]
    alpha = glance[..., 3]
    # Screen recorders write 32 bits a pixel, and leave the spare byte at zero.
    is_spare = frame.format.name == "bgra" and not alpha.any() and (colours != colours[0, 0]).any()
    return bool(alpha.min() < OPAQUE and not is_spare)


def backdrop_for(picture: Image.Image, backdrops: Sequence[int]) -> int:
    """The first of these grey levels into which little of an RGBA picture's outline would melt."""
    glance = picture.resize([min(side, GLANCE_SIDE) for side in picture.size], Image.Resampling.NEAREST)
    pixels = np.asarray(glance).astype(int)
    outline = pixels[np.asarray(glance.getchannel("A").filter(ImageFilter.MinFilter(3))) < OPAQUE]
    colours = outline[:, :3]
    weights = outline[:, 3]

    def lost(level: int) -> float:
        return float(weights[np.abs(colours - level).max(axis=1) < FAINT_LEVELS].sum() / max(weights.sum(), 1))

    return min(backdrops, key=lambda level: max(lost(level), MOST_LOST))


def flattened(picture: Image.Image, backdrop: int) -> Image.Image:
    return Image.alpha_composite(Image.new("RGBA", picture.size, (backdrop,) * 3), picture).convert("RGB")
