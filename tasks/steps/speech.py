"""What is said in each video, and when."""

from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

import numpy as np

from reelmill.data_catalog.languages import language_code
from reelmill.data_catalog.recipe import SpeechSettings
from reelmill.data_catalog.schemas import SCHEMAS
from reelmill.models.loading import loaded_once
from reelmill.models.runtime.machine import usable_cores
from reelmill.tasks.steps.context import StepContext
from reelmill.tasks.steps.contract import Row
from reelmill.tasks.steps.full_subtitles import Spoken, candidates, covers, is_full
from reelmill.tasks.steps.pretrained import PretrainedStep
from reelmill.tasks.steps.video import Video

if TYPE_CHECKING:
    from reelmill.models.voice.finding import Voice
    from reelmill.models.voice.silero import Silero
    from reelmill.models.whisper.transcriber import Heard, Transcriber

MOMENTS = 50
SAMPLE_WINDOWS = 2
SAMPLE_LINES = 4
TRANSCRIBED = "transcribed"  # what is remembered of a video, unless it was skipped for its subtitles


class Speech(PretrainedStep):
    name = "speech"
    version = 2
    Settings = SpeechSettings
    schema = SCHEMAS["speech"]
    needs = ("sound_tracks", "speech")  # the table, which has the subtitles
    clips_in_a_batch = 128

    def made_with(self) -> list[str]:
        return self.made_with_options(f"language={self.settings.language or 'auto'}")

    def load(self, context: StepContext) -> None:
        @loaded_once()
        def detector() -> "Silero":  # not before the first video that has sound
            from reelmill.models.voice.silero import Silero

            return Silero()

        @loaded_once()
        def transcriber() -> "Transcriber":  # nor before the first voice
            from reelmill.models.whisper.transcriber import Transcriber

            return Transcriber(self.identity, device=context.device, exact=self.is_exact)

        self._detector = detector
        self._transcriber = transcriber
        if context.is_trial:
            detector()
            transcriber()

    def process(self, video: Video) -> Iterator[Row]:
        """When only its subtitles have changed, the sound is not heard again if that can be helped."""
        rows = video.rows("speech")
        subtitles = candidates([row for row in rows if row["origin"] != self.name])
        before = video.remembered()
        if before == TRANSCRIBED or (before and any(is_full(track, Spoken(*before)) for track in subtitles)):
            video.remember(before)
            yield from (row for row in rows if row["origin"] == self.name)
            return
        video.remember(TRANSCRIBED)
        if not (voices := self._voices(video)):
            return
        moments_s = _moments_s(voices)
        if subtitles := [track for track in subtitles if covers(track, moments_s)]:
            spoken = self._sampled(voices, moments_s)
            if spoken and any(is_full(track, spoken) for track in subtitles):
                video.remember(spoken)
                return
        for line in self._transcriber().transcribe(voices, self.settings.language):
            yield _row(line, video.duration_s)

    def _voices(self, video: Video) -> "list[Voice]":
        if not (tracks := video.sound_tracks()):
            return []
        from reelmill.models.voice.finding import find_voices

        with ThreadPoolExecutor(usable_cores(), "reelmill-voice") as pool:
            return find_voices(tracks, self._detector(), pool)

    def _sampled(self, voices: "Sequence[Voice]", moments_s: list[float]) -> Spoken | None:
        """From the windows that are fullest of speech."""
        from reelmill.models.whisper.transcriber import packed

        packs = sorted(packed(voices), key=lambda pack: -sum(voice.spoken_s for voice in pack))[:SAMPLE_WINDOWS]
        lines = list(
            self._transcriber().transcribe([voice for pack in packs for voice in pack], self.settings.language)
        )
        if not lines:
            return None
        ((language, _),) = Counter(line.language for line in lines for _ in line.words).most_common(1)
        longest = sorted(lines, key=lambda line: -len(line.words))[:SAMPLE_LINES]
        return Spoken(language, moments_s, [(ln.words[0].start_s, ln.words[-1].end_s, ln.text) for ln in longest])


def _moments_s(voices: "Sequence[Voice]") -> list[float]:
    """A grunt or a squeal counts for little."""
    times_s = np.concatenate([np.linspace(v.start_s, v.end_s, len(v.probabilities), endpoint=False) for v in voices])
    weights = np.concatenate([voice.probabilities**4 for voice in voices]).cumsum(dtype=float)
    return list(times_s[np.searchsorted(weights, (np.arange(MOMENTS) + 0.5) / MOMENTS * weights[-1])].round(1).tolist())


def _row(line: "Heard", duration_s: float) -> Row:
    words = [
        {"start_s": min(w.start_s, duration_s), "end_s": min(w.end_s, duration_s), "text": w.text} for w in line.words
    ]
    return {
        "start_s": words[0]["start_s"],
        "end_s": words[-1]["end_s"],
        "text": line.text,
        "language": language_code(line.language),
        "track": line.voice.track.name,
        "forced": False,
        "words": words,
    }
