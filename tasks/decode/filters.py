"""One of FFmpeg's filters, on one frame."""

from fractions import Fraction
from typing import cast

import av.filter
from av.video.frame import VideoFrame


def filtered(frame: VideoFrame, name: str, arguments: str) -> VideoFrame:
    graph = av.filter.Graph()
    graph.threads = 1
    source = graph.add_buffer(width=frame.width, height=frame.height, format=frame.format, time_base=Fraction(1))
    graph.link_nodes(source, graph.add(name, arguments), graph.add("buffersink")).configure()
    graph.push(frame)
    return cast(VideoFrame, graph.pull())
