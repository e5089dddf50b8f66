"""What an edit list must know of a file, and the catalog does not hold."""

from collections.abc import Callable
from dataclasses import dataclass

from reelmill.tasks.decode.container import open_video
from reelmill.tasks.decode.timeline import frame_rate


@dataclass(frozen=True)
class EditingFacts:
    fps: float | None = None  # which the oldest catalogs lack
    reel: str | None = None
    channels: int = 0  # of sound, in all tracks


def editing_facts(path: str, *, tick: Callable[[], None] = lambda: None) -> EditingFacts:
    with open_video(path) as (container, stream):
        tags = [container.metadata, *(each.metadata for each in container.streams)]
        reels = (value.strip() for each in tags for key, value in each.items() if key.lower() == "reel_name")
        channels = sum(s.codec_context.channels for s in container.streams.audio if s.codec_context is not None)
        return EditingFacts(frame_rate(container, stream), next(filter(None, reels), None), channels)
