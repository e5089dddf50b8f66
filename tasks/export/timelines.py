"""Events as an OpenTimelineIO timeline, in its own format or as Final Cut Pro 7 XML."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import mode
from typing import Any

import opentimelineio as otio
from opentimelineio.opentime import RationalTime, TimeRange

from reelmill.data_catalog.timecode import Timecode, smpte_rate
from reelmill.tasks.export.events import Event, Source, list_timecode, reels_of


def as_otio(events: Sequence[Event], title: str) -> str:
    """Each clip keeps its source's rate."""
    return str(otio.adapters.write_to_string(_timeline(events, title), "otio_json"))


def as_fcp_xml(events: Sequence[Event], title: str) -> str:
    """The adapter can give only the usual rates a timecode, so a source at 15 frames a second is counted at 30."""
    return str(otio.adapters.write_to_string(_timeline(list(map(_at_smpte_rate, events)), title), "fcp_xml"))


def frames_of(timecode: Timecode, first: int, count: int) -> TimeRange:
    return TimeRange(RationalTime(first, float(timecode.rate)), RationalTime(count, float(timecode.rate)))


def _timeline(events: Sequence[Event], title: str) -> otio.schema.Timeline:
    """The events back to back, with a track of sound if any has some."""
    own = list_timecode(events)
    picture = otio.schema.Track("V1", kind=otio.schema.TrackKind.Video)
    sound = otio.schema.Track("A1", kind=otio.schema.TrackKind.Audio)
    for number, (event, reel) in enumerate(zip(events, reels_of(events), strict=True), 1):
        picture.append(_clip(event, reel, number, "video"))
        silence = otio.schema.Gap(source_range=frames_of(event.source.timecode, 0, event.frames))
        sound.append(_clip(event, reel, number, "audio") if event.source.channels else silence)
    tracks = [picture, sound] if any(event.source.channels for event in events) else [picture]
    width, height = mode([event.source.size for event in events] or [(0, 0)])
    shape = {"format": {"samplecharacteristics": {"width": width, "height": height}}} if width else {}
    metadata = {"fcp_xml": {"timecode": _display(own), "media": {"video": shape}}}
    return otio.schema.Timeline(title, tracks, RationalTime(0, float(own.rate)), metadata)


def _clip(event: Event, reel: str, number: int, kind: str) -> otio.schema.Clip:
    source = event.source
    span = event.span
    about = {"event": number, "video_id": source.video_id, "score": span.score, "metadata": dict(span.metadata or {})}
    return otio.schema.Clip(
        source.name,
        _reference(source, reel),
        frames_of(source.timecode, event.source_in, event.frames),
        metadata={
            "reelmill": about,
            "cmx_3600": {"reel": reel},
            "fcp_xml": {"sourcetrack": {"mediatype": kind, "trackindex": 1}},
        },
    )


def _reference(source: Source, reel: str) -> otio.schema.ExternalReference:
    width, height = source.size
    media: dict[str, Any] = {"video": {"samplecharacteristics": {"width": width, "height": height}} if width else {}}
    if source.channels:
        media["audio"] = {"channelcount": source.channels}
    reference = otio.schema.ExternalReference(
        source.url,
        frames_of(source.timecode, source.timecode.first_frame, source.frames),
        {"fcp_xml": {"timecode": {**_display(source.timecode), "reel": {"name": reel}}, "media": media}},
    )
    reference.name = source.name
    return reference


def _display(timecode: Timecode) -> dict[str, str]:
    return {"displayformat": "DF" if timecode.drop_frame else "NDF"}


def _at_smpte_rate(event: Event) -> Event:
    before = event.source.timecode
    if (rate := smpte_rate(before.rate)) == before.rate:
        return event
    after = before.at_rate(rate)
    source_in, source_out = map(after.frame_at, event.times_s)
    source = replace(event.source, timecode=after, frames=max(1, round(event.source.frames * rate / before.rate)))
    return replace(event, source=source, source_in=source_in, source_out=max(source_out, source_in + 1))
