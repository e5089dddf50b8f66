"""A file's codecs, by the names with which a browser is asked whether it can play them (RFC 6381)."""

from collections.abc import Callable
from dataclasses import dataclass

from reelmill.tasks.decode.container import open_video, sound_tracks
from reelmill.tasks.decode.timeline import frame_rate

# By codec and pixel format. Browsers answer by profile, and mind the level little.
PICTURES = {
    ("h264", "yuv420p"): "avc1.64001f",
    ("hevc", "yuv420p"): "hvc1.1.6.L93.B0",
    ("hevc", "yuv420p10le"): "hvc1.2.4.L93.B0",
    ("vp8", "yuv420p"): "vp8",
    ("vp9", "yuv420p"): "vp09.00.10.08",
    ("vp9", "yuv420p10le"): "vp09.02.10.10",
    ("av1", "yuv420p"): "av01.0.05M.08",
    ("av1", "yuv420p10le"): "av01.0.05M.10",
}
SOUNDS = {
    "aac": "mp4a.40.2",
    "ac3": "ac-3",
    "eac3": "ec-3",
    **{name: name for name in ("alac", "flac", "mp3", "opus", "vorbis")},
}


@dataclass(frozen=True)
class Playback:
    """A codec is None if no browser has it."""

    fps: float | None = None  # which the oldest catalogs lack
    picture: str | None = None
    sound: str | None = None
    has_sound: bool = False

    @property
    def is_for_browsers(self) -> bool:
        return bool(self.picture and (self.sound or not self.has_sound))


def playback(path: str, *, tick: Callable[[], None] = lambda: None) -> Playback:
    with open_video(path) as (container, stream):
        codec = stream.codec_context
        picture = PICTURES.get((codec.codec.canonical_name, (codec.pix_fmt or "").replace("yuvj", "yuv")))
        is_first = stream.index == container.streams.video[0].index  # the track that a browser would show
        tracks = sound_tracks(container)
        sound = SOUNDS.get(tracks[0].codec_context.codec.canonical_name) if tracks else None
        return Playback(frame_rate(container, stream), picture if is_first else None, sound, bool(tracks))
