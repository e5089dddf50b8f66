"""Events as a CMX 3600 edit decision list, which has one frame rate and names of eight characters for its reels."""

import re
import warnings
from collections.abc import Sequence
from fractions import Fraction

import opentimelineio as otio

from reelmill.data_catalog.timecode import Timecode
from reelmill.data_catalog.wording import harmless
from reelmill.tasks.export.events import Event, list_timecode, reels_of
from reelmill.tasks.export.timelines import frames_of

REEL_CHARACTERS = 8
TITLE_CHARACTERS = 70
SOURCE_FIELDS = re.compile(r"^(\d{3} .* C +)\S+ \S+", re.MULTILINE)


def as_edl(events: Sequence[Event], title: str) -> str:
    own = list_timecode(events)
    heading = f"TITLE: {title[:TITLE_CHARACTERS]}\n{_mode(own)}\n"
    if not events:
        return heading
    # The adapter takes 29.97 to mean drop-frame, and labels the frames of 30 as non-drop 29.97 does.
    counted = own if own.drop_frame else Timecode(Fraction(own.base))
    track = otio.schema.Track()
    sources = []
    for event, reel in zip(events, reels_of(events, REEL_CHARACTERS), strict=True):
        native = event.source.timecode
        timecode = native.at_rate(own.rate)
        first = timecode.nearest_to(native, event.source_in)
        frames = max(1, round(event.frames * own.rate / native.rate))
        sources.append((timecode, f"{timecode.label(first)} {timecode.label(first + frames)}"))
        notes = [f"SOURCE AT {float(native.rate):.5g} FPS: {' '.join(event.labels)}"] * (native.rate != own.rate)
        reference = otio.schema.ExternalReference(harmless(event.source.path))
        metadata = {"cmx_3600": {"reel": reel.upper(), "comments": notes}}
        track.append(
            otio.schema.Clip(event.source.name, reference, frames_of(counted, first, frames), metadata=metadata)
        )
    if len({event.source.timecode.rate for event in events}) > 1:
        warnings.warn(
            f"An EDL has one frame rate, here {float(own.rate):.5g}. Sources at other rates may be a frame out; "
            ".otio and .xml keep each one's own.",
            stacklevel=2,
        )
    text = otio.adapters.write_to_string(otio.schema.Timeline("", [track]), "cmx_3600", rate=float(counted.rate))
    return heading + _in_each_sources_mode(text, own, sources)


def _in_each_sources_mode(text: str, own: Timecode, sources: list[tuple[Timecode, str]]) -> str:
    """Drop-frame and non-drop sources may share a list. The adapter labels all alike, and writes no FCM line."""
    changes = zip([own, *(timecode for timecode, _ in sources)], sources, strict=False)

    def amended(line: re.Match[str]) -> str:
        before, (timecode, labels) = next(changes)
        return f"{_mode(timecode) * (timecode.drop_frame != before.drop_frame)}{line[1]}{labels}"

    return SOURCE_FIELDS.sub(amended, text)


def _mode(timecode: Timecode) -> str:
    return "FCM: DROP FRAME\n" if timecode.drop_frame else "FCM: NON-DROP FRAME\n"
