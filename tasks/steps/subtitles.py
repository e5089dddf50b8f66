"""Subtitles, from the files beside a video and from the tracks inside it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from reelmill.data_catalog.schemas import SCHEMAS
from reelmill.data_catalog.wording import clock
from reelmill.tasks.decode.contract import UnusableError
from reelmill.tasks.steps.contract import Row, Sidecars, Step
from reelmill.tasks.steps.video import Video

if TYPE_CHECKING:
    from reelmill.tasks.decode.text_tracks import TextTrack

SIDECARS = Sidecars((".srt", ".vtt", ".ass", ".ssa", ".ttml", ".dfxp"))
MAX_BYTES = 32 * 1024**2
MOST_CUES_A_SECOND = 10  # drones write their position as a subtitle for each frame


class SidecarSubtitles(Step):
    name = "sidecar_subtitles"
    table = "speech"
    schema = SCHEMAS["speech"]
    needs = (SIDECARS,)

    def process(self, video: Video) -> Iterator[Row]:
        from reelmill.tasks.decode.subtitle_files import read_subtitles

        tracks: list[TextTrack] = []
        for sidecar in video.sidecars(SIDECARS):
            if sidecar.size > MAX_BYTES:
                video.warn(f"{sidecar.path}: it is over the limit of {MAX_BYTES // 1024**2} MiB for subtitles; trim it")
                continue
            try:
                data = sidecar.read()
            except Exception as error:  # each store's client has errors of its own
                video.warn(f"{sidecar.path}: it cannot be read now ({error}); check its permissions", try_again=True)
                continue
            try:
                name = sidecar.path if any(track.name == sidecar.name for track in tracks) else sidecar.name
                track = read_subtitles(data, name, sidecar.tags)
            except UnusableError as error:
                video.warn(f"{sidecar.path}: {error.message}")
                continue
            if track.cues and track.cues[0].start_s >= video.duration_s:
                starts = clock(track.cues[0].start_s)
                video.warn(f"{sidecar.path}: it starts at {starts}, after the video's end; time it from zero")
            elif all((other.language, other.cues) != (track.language, track.cues) for other in tracks):
                tracks.append(track)
        return (row for track in tracks for row in _rows(track, video.duration_s))


class EmbeddedSubtitles(Step):
    name = "embedded_subtitles"
    table = "speech"
    schema = SCHEMAS["speech"]
    needs = ("text_tracks",)

    def process(self, video: Video) -> Iterator[Row]:
        return (row for track in video.text_tracks() for row in _rows(track, video.duration_s))


def _rows(track: "TextTrack", duration_s: float) -> list[Row]:
    cues = [cue for cue in track.cues if cue.start_s < duration_s and cue.end_s > 0]
    if len(cues) > MOST_CUES_A_SECOND * max(duration_s, 1):
        return []
    about = {"language": track.language, "track": track.name, "forced": track.is_forced}
    return [{"start_s": max(c.start_s, 0), "end_s": min(c.end_s, duration_s), "text": c.text, **about} for c in cues]
