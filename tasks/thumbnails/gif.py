"""A GIF's colours, chosen by FFmpeg. Pillow's own choice takes five times as long, and flickers from frame to frame."""

from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from itertools import batched
from typing import cast

import av.filter
from av.video.frame import VideoFrame
from PIL import Image

FRAMES_A_PALETTE = 20  # a clip, so that each scene has colours of its own


def with_palettes(pictures: Iterable[VideoFrame]) -> Iterator[Image.Image]:
    """They are RGB, and of one size."""
    for some in batched(pictures, FRAMES_A_PALETTE):
        yield from _with_one_palette(some)


def _with_one_palette(pictures: Sequence[VideoFrame]) -> Iterator[Image.Image]:
    graph = av.filter.Graph()
    graph.threads = 1
    first = pictures[0]
    source = graph.add_buffer(width=first.width, height=first.height, format=first.format, time_base=Fraction(1))
    split = graph.add("split")
    choose = graph.add("palettegen")
    use = graph.add("paletteuse", "dither=none")
    split.link_to(choose, 1, 0)
    choose.link_to(use, 0, 1)
    graph.link_nodes(source, split, use, graph.add("buffersink")).configure()
    for number, picture in enumerate(pictures):
        picture.pts = number
        graph.push(picture)
    graph.push(None)
    for _ in pictures:
        indices, argb = cast(VideoFrame, graph.pull()).to_ndarray()
        image = Image.fromarray(indices)
        image.putpalette(argb[:, 1:].tobytes())
        yield image
