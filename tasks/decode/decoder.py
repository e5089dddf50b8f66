"""From a track's packets to frames that keep their alpha and know their own pixel aspect."""

from contextlib import nullcontext, suppress
from typing import cast

import av
from av.video.codeccontext import VideoCodecContext
from av.video.frame import VideoFrame
from av.video.stream import VideoStream

from reelmill.tasks.decode import nvdec
from reelmill.tasks.decode.filters import filtered

# WebM keeps alpha beside each packet, where FFmpeg's own decoders do not look.
ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
# A frame carries its aspect in `duration`, which nothing else reads. `opaque` is meant for this, but PyAV 19.2 crashes
# when a frame that has one is freed while an exception is raised.
ASPECT_UNITS = 10**12


class Decoder:
    def __init__(self, stream: VideoStream, gpu: int | None = None) -> None:
        self.codec = own = stream.codec_context
        self._aspect: float | None = None
        self._is_on_gpu = gpu is not None
        tags = {key.lower(): value for key, value in stream.metadata.items()}
        if tags.get("alpha_mode") == "1" and (name := ALPHA_DECODERS.get(own.codec.canonical_name)):
            self.codec = cast(VideoCodecContext, av.CodecContext.create(name, "r"))
        elif gpu is not None:
            self.codec = nvdec.open_codec(own.codec.canonical_name, gpu)
            self.codec.extradata = own.extradata
        if self.codec is not own:
            for setting in ("thread_count", "colorspace", "color_range", "color_primaries", "color_trc"):
                setattr(self.codec, setting, getattr(own, setting))

    def frames(self, packet: av.Packet | None) -> list[VideoFrame]:
        """None drains the decoder. A damaged packet costs its own frame, but a GPU's failure is raised."""
        frames = []
        with nullcontext() if self._is_on_gpu else suppress(av.FFmpegError):
            frames = self.codec.decode(packet)
        for frame in frames:
            self._aspect = self._aspect_of(frame)
            frame.duration = round(self._aspect * ASPECT_UNITS)
        return frames

    def _aspect_of(self, frame: VideoFrame) -> float:
        """PyAV tells only the decoder's aspect, which changes a few frames early. A filter can see the frame's."""
        before = self._aspect
        coming = float(self.codec.sample_aspect_ratio or 1)
        if before is None or before == coming:
            return coming
        seen = filtered(frame, "scale", "w=1000*sar:h=2:eval=frame:in_color_matrix=bt709").width / 1000
        return before if abs(seen - before) < abs(seen - coming) else coming


def coded_aspect(frame: VideoFrame) -> float | None:
    """The pixel aspect in the bitstream. None for a frame that was made from an array."""
    return frame.duration / ASPECT_UNITS if frame.duration else None
