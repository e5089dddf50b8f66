"""Whisper over the voices of a recording: several to a window, and each word put back at its own time."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from reelmill.models.encoders.contract import EncoderId
from reelmill.models.runtime import hub
from reelmill.models.runtime.devices import CPU
from reelmill.models.runtime.machine import usable_cores
from reelmill.models.voice.finding import FRAME_S, Voice
from reelmill.models.whisper.window import FILES, RATE, Transcribe, Transcript, Windows, Word

PACK_S = 14  # of voices in a window. In a longer one, Whisper leaves out whole lines.
PAUSE_S = 0.2  # between voices
WINDOWS_AT_ONCE = 8
CAREFUL_BEAMS = 4
SURE_VOICE = 0.97  # by the detector
NO_SPEECH = 0.6  # by Whisper
UNHEARD_S = 0.9  # so much speech should give some words
# Log probabilities, of the average word but for the last:
DOUBTFUL = -0.8
CREDIBLE = (-1.3, -0.8, -0.3)  # if neither, one or both of the detector and Whisper doubt that it is speech
CREDIBLE_IN_A_GAP = -0.6
DOUBTFUL_WORD = -0.7
CONTEXT_LETTERS = 600
CONTINUOUS = 0.6  # the share of the time in which someone speaks
AS_LONG = 0.2
MOST_WITHOUT_TIME = 2  # words in a row
LONGEST_WORD_S = 0.5
LONGEST_LETTER_S = 0.1
LINE_PAUSE_S = 1
SHORTEST_LINE = 3  # words, so that "Mr." ends none
LONGEST_LINE = 40


class Heard(NamedTuple):
    voice: Voice
    words: list[Word]  # on the video's clock
    language: str
    no_speech: float  # of its window

    @property
    def text(self) -> str:
        return "".join(word.text for word in self.words).strip()

    @property
    def log_probability(self) -> float:
        return float(np.mean([word.log_probability for word in self.words])) if self.words else -math.inf

    def is_credible(self) -> bool:
        """Over music, Whisper makes up a few words that it half believes."""
        doubts = int(self.voice.probabilities.max() < SURE_VOICE) + (self.no_speech > NO_SPEECH)
        return self.log_probability > CREDIBLE[doubts]

    def is_in_doubt(self) -> bool:
        is_clear = self.voice.probabilities.max() >= SURE_VOICE and self.voice.spoken_s >= UNHEARD_S
        return is_clear and self.log_probability < DOUBTFUL

    def unheard(self) -> Iterator[Voice]:
        """The speech between its words, such as a line that is said again."""
        voice = self.voice
        times_s = [voice.start_s, *(time_s for word in self.words for time_s in word[:2]), voice.end_s]
        frames = np.rint((np.array(times_s) - voice.start_s) / FRAME_S).astype(int).clip(0)
        for gap in (voice.part(first, end) for first, end in frames.reshape(-1, 2).tolist()):
            if gap.spoken_s >= UNHEARD_S and gap.probabilities.max() >= SURE_VOICE:
                yield gap

    def lines(self) -> Iterator[list[Word]]:
        line: list[Word] = []
        for word in self.words:
            ends_sentence = len(line) >= SHORTEST_LINE and line[-1].text.endswith(tuple(".?!。？！"))  # noqa: RUF001
            if line and (ends_sentence or word.start_s - line[-1].end_s > LINE_PAUSE_S or len(line) == LONGEST_LINE):
                yield line
                line = []
            line.append(word)
        if line:
            yield line


class Transcriber:
    def __init__(self, identity: EncoderId, *, device: str, exact: bool) -> None:
        hub.check_unchanged(identity)
        folder = hub.model_folder(identity.model, identity.revision, FILES)
        self._transcribe: Transcribe
        if device != CPU or exact:
            from reelmill.models.whisper.in_torch import TorchWhisper

            self._transcribe = TorchWhisper(identity.model, folder, device).transcribe
        else:
            from reelmill.models.whisper.on_cpu import CpuWhisper

            self._transcribe = CpuWhisper(identity, folder).transcribe

    def transcribe(self, voices: Sequence[Voice], language: str | None) -> Iterator[Heard]:
        """In order, and only what is credible. One long recording keeps every core busy."""
        language = language and _code_of(language)
        packs = packed(voices)
        cores = usable_cores()
        batches = cores * math.ceil(len(packs) / (cores * WINDOWS_AT_ONCE))
        edges = sorted({len(packs) * number // batches for number in range(batches + 1)}) if packs else []
        pool = ThreadPoolExecutor(cores, "reelmill-whisper")
        try:
            for heard in pool.map(lambda at: self._hear_twice(packs[at[0] : at[1]], language), pairwise(edges)):
                yield from heard
        finally:
            pool.shutdown(cancel_futures=True)

    def _hear_twice(self, packs: Sequence[Sequence[Voice]], language: str | None) -> list[Heard]:
        """What was passed over, or heard badly, gets another hearing away from its neighbours."""
        first = self._hear(packs, language)
        kept = [each for each in first if not each.is_in_doubt()]
        for spoken in dict.fromkeys(each.language for each in first):  # a scrap of sound would pass for any language
            alike = [each for each in first if each.language == spoken]
            gaps = [gap for each in alike if not each.is_in_doubt() for gap in each.unheard()]
            if again := [*(each.voice for each in alike if each.is_in_doubt()), *gaps]:
                second = self._hear(packed(again), spoken, CAREFUL_BEAMS)
                kept += [each for each in second if each.voice not in gaps or each.log_probability > CREDIBLE_IN_A_GAP]
        kept = sorted((each for each in kept if each.is_credible()), key=lambda each: each.voice.first)
        if _is_continuous([each.voice for each in kept]):
            for number in range(len(kept)):
                kept[number] = self._in_context(kept[number], kept[:number] or kept[1:])
        lines = (each._replace(words=line) for each in kept for line in each.lines())
        return sorted(lines, key=lambda line: line.words[0].start_s)

    def _in_context(self, heard: Heard, others: Sequence[Heard]) -> Heard:
        """Windows that are heard together know nothing of each other. What was said before can settle a word."""
        if not others or min(word.log_probability for word in heard.words) > DOUBTFUL_WORD:
            return heard
        before = " ".join(each.text for each in others)[-CONTEXT_LETTERS:]
        (second,) = self._hear([[heard.voice]], heard.language, CAREFUL_BEAMS, before)
        is_as_long = abs(len(second.text) / len(heard.text) - 1) <= AS_LONG
        return second if is_as_long and second.log_probability > heard.log_probability else heard

    def _hear(
        self, packs: Sequence[Sequence[Voice]], language: str | None, beams: int = 1, before: str = ""
    ) -> list[Heard]:
        transcripts = self._transcribe(Windows(list(map(_joined, packs)), language, beams, before))
        return [each for pair in zip(packs, transcripts, strict=True) for each in _unpacked(*pair)]


def packed(voices: Sequence[Voice]) -> list[list[Voice]]:
    """As many to a window as fit."""
    packs: list[list[Voice]] = []
    room_s = 0.0
    for voice in (part for whole in voices for part in whole.cut_to(PACK_S)):
        if (length_s := voice.end_s - voice.start_s) > room_s:
            packs.append([])
            room_s = PACK_S
        packs[-1].append(voice)
        room_s -= length_s + PAUSE_S
    return packs


def _code_of(language: str) -> str:
    """Of `en`, `english` or `en-gb`."""
    if len(code := language.partition("-")[0]) <= 3:
        return code
    return str(hub.quiet_transformers().models.whisper.tokenization_whisper.TO_LANGUAGE_CODE.get(language, language))


def _joined(pack: Sequence[Voice]) -> np.ndarray:
    return np.concatenate([np.pad(voice.samples(), (0, round(PAUSE_S * RATE))) for voice in pack])


def _unpacked(pack: Sequence[Voice], transcript: Transcript) -> list[Heard]:
    lengths_s = np.array([voice.end_s - voice.start_s for voice in pack])
    ends_s = np.cumsum(lengths_s + PAUSE_S) - PAUSE_S
    starts_s = ends_s - lengths_s
    heard = [Heard(voice, [], transcript.language, transcript.no_speech) for voice in pack]
    for word in _with_sound(transcript):
        # A word is given the pause before it, so its end is the better known.
        start_s = max(word.start_s, word.end_s - max(LONGEST_WORD_S, LONGEST_LETTER_S * len(word.text)))
        number = int((np.minimum(ends_s, word.end_s) - np.maximum(starts_s, start_s)).argmax())
        within = np.clip([start_s, word.end_s], starts_s[number], ends_s[number]) - starts_s[number]
        start_s, end_s = (within + pack[number].start_s).round(2).tolist()
        heard[number].words.append(word._replace(start_s=start_s, end_s=end_s))
    return heard


def _with_sound(transcript: Transcript) -> Iterator[Word]:
    """When Whisper repeats itself, no sound is left to time the words by."""
    heard = [] if transcript.is_repetitive else transcript.words
    for has_time, run in groupby(heard, lambda word: word.end_s > word.start_s):
        if len(words := list(run)) <= MOST_WITHOUT_TIME or has_time:
            yield from words
        elif heard[-1].end_s - words[-1].end_s < LONGEST_WORD_S:  # the last of them got the silence at the end
            return


def _is_continuous(voices: Sequence[Voice]) -> bool:
    spoken_s = sum(voice.end_s - voice.start_s for voice in voices)
    return len(voices) > 1 and spoken_s >= CONTINUOUS * (voices[-1].end_s - voices[0].start_s)
