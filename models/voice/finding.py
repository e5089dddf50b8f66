"""The stretches of speech in a video's sound, each from the track and channels where it is clearest."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from reelmill.models.voice.silero import FRAME, Silero
from reelmill.models.voice.sound_track import SoundTrack

RATE = 16_000
FRAME_S = FRAME / RATE
BLOCK = 500  # frames that the detector hears at once
WARM_UP = 16  # frames before a block, which it hears again
SILENT_POWER = 4  # in squared steps of a 16-bit sample
NEGLIGIBLE = 1e-4  # of the power of the mix
UNRELATED = 0.3  # a correlation
ALIKE = 0.97
LEVEL = 0.05  # the RMS at which a voice is given to Whisper
QUIETEST = 0.01  # the RMS to which a quieter block is raised for the detector
STARTS = 0.5  # a probability that speech must reach
SURE = 0.95
GOES_ON = 0.2
SHORTEST_PAUSE = 20  # frames
SHORTEST_VOICE = 5
SHORTEST_IF_UNSURE = 12
MARGIN = 8
WIDE_MARGIN = 32  # under loud sound, the detector misses the first and last words
EDGE = 24
CLEAR_EDGE = 0.75  # its mean probability
CLEARER = 2.0  # times the contrast of the plain mix, for which a channel is preferred
NEARLY_AS_SURE = 0.85
RIVAL = 0.7  # what a voice counts for against one on the leading track


Mix = tuple[float, ...]  # a weight for each channel


@dataclass(frozen=True, eq=False)
class Voice:
    track: SoundTrack
    mix: Mix
    first: int  # frame
    probabilities: np.ndarray  # of each frame

    @property
    def end(self) -> int:
        return self.first + len(self.probabilities)

    @property
    def start_s(self) -> float:
        return self.first * FRAME_S

    @property
    def end_s(self) -> float:
        return self.end * FRAME_S

    @property
    def spoken_s(self) -> float:
        return float(self.probabilities.sum()) * FRAME_S

    def samples(self) -> np.ndarray:
        """float32, at the same level however quiet it was."""
        sound = _mixed(self.track.samples[self.first * FRAME : self.end * FRAME], self.mix)
        level = float(sound.std())
        peak = float(np.abs(sound).max())
        sound /= max(level / LEVEL, peak, 1e-6)
        return np.pad(sound, (0, -len(sound) % FRAME))

    def part(self, start: int, end: int) -> "Voice":
        """By its own frames."""
        return Voice(self.track, self.mix, self.first + start, self.probabilities[start:end])

    def cut_to(self, longest_s: float) -> Iterator["Voice"]:
        """Where it is least like speech, and quietest."""
        most = int(longest_s / FRAME_S)
        rest = self
        while len(rest.probabilities) > most:
            head = rest.part(most // 2, min(most, len(rest.probabilities) - 4 * MARGIN))
            levels = np.sqrt(_powers(head.samples()))
            doubt = np.convolve(head.probabilities + levels / LEVEL / 4, np.ones(5), "valid")
            cut = most // 2 + 2 + int(doubt.argmin())
            yield rest.part(0, cut)
            rest = rest.part(cut, len(rest.probabilities))
        yield rest


def find_voices(tracks: Sequence[SoundTrack], detector: Silero, pool: Executor) -> list[Voice]:
    """In order of their starts. The main track comes first in `tracks`."""
    found: list[list[Voice]] = []
    for track in tracks:
        is_dubbed = any(voices and _differ(voices[0].track.language, track.language) for voices in found)
        found.append([] if is_dubbed else _voices_of(track, detector, pool))
    totals = [sum(voice.spoken_s for voice in voices) for voices in found]
    leading = next((number for number, total in enumerate(totals) if total >= RIVAL * max(totals)), None)
    weighed = [(v.spoken_s * (1 if n == leading else RIVAL), v) for n, voices in enumerate(found) for v in voices]
    return _without_repeats([voice for _, voice in sorted(weighed, key=lambda pair: -pair[0])])


def _differ(language: str | None, other: str | None) -> bool:
    return bool(language and other and language != other)


def _voices_of(track: SoundTrack, detector: Silero, pool: Executor) -> list[Voice]:
    frames = -(-len(track.samples) // FRAME)

    def listen(first: int) -> dict[Mix, np.ndarray]:
        early = min(first, WARM_UP)
        block = track.samples[(first - early) * FRAME : (first + BLOCK) * FRAME].T.astype(np.float32, order="C")
        return {mix: detector.probabilities(_audible(_mixed(block.T, mix)))[early:] for mix in _worth_hearing(block)}

    by_mix: dict[Mix, np.ndarray] = defaultdict(lambda: np.zeros(frames, np.float32))
    firsts = range(0, frames, BLOCK)
    for first, heard in zip(firsts, pool.map(listen, firsts), strict=True):
        for mix, probabilities in heard.items():
            by_mix[mix][first : first + BLOCK] = probabilities
    if not by_mix:
        return []
    best = np.maximum.reduce(list(by_mix.values()))
    return [
        _clearest([Voice(track, mix, first, each[first:end]) for mix, each in by_mix.items()], best[first:end])
        for first, end in _stretches(best)
    ]


def _worth_hearing(block: np.ndarray) -> Iterator[Mix]:
    """The plain mix, and whatever could hold a voice that it drowns or cancels. `block` is (channels, samples)."""
    channels = len(block)
    sample = block[:, ::7]
    products = np.einsum("as,bs->ab", sample, sample) / sample.shape[1]
    powers = products.diagonal()
    correlations = products / np.sqrt(np.outer(powers, powers) + 1e-9)
    mix_power = products.mean()
    if mix_power > SILENT_POWER:
        yield (1 / channels,) * channels
    live = np.flatnonzero(powers > max(SILENT_POWER, NEGLIGIBLE * mix_power))
    if channels == len(live) == 2 and abs(correlations[0, 1]) > UNRELATED:
        if (powers.sum() - 2 * products[0, 1]) / 4 > max(SILENT_POWER, NEGLIGIBLE * mix_power):
            yield 0.5, -0.5
    elif channels > 1:
        live = np.flatnonzero(powers > SILENT_POWER)
        distinct = [c for n, c in enumerate(live) if not (correlations[c, live[:n]] > ALIKE).any()]
        for channel in distinct if len(distinct) > 1 else ():
            yield tuple(float(channel == other) for other in range(channels))


def _mixed(samples: np.ndarray, mix: Mix) -> np.ndarray:
    """From (samples, channels) of 16 bits to float32 between -1 and 1. A matrix product would wake BLAS threads."""
    return np.asarray(sum(samples[:, c] * np.float32(weight / 32768) for c, weight in enumerate(mix) if weight))


def _audible(sound: np.ndarray) -> np.ndarray:
    return sound * np.float32(QUIETEST / rms) if 0 < (rms := float(sound[::7].std())) < QUIETEST else sound


def _stretches(probabilities: np.ndarray) -> list[tuple[int, int]]:
    """First and end frames, with a margin."""
    edges = np.flatnonzero(np.diff(probabilities >= GOES_ON, prepend=False, append=False)).reshape(-1, 2)
    joined: list[list[int]] = []
    for first, end in edges.tolist():
        if probabilities[first:end].max() < STARTS:
            continue
        if joined and first - joined[-1][1] < SHORTEST_PAUSE:
            joined[-1][1] = end
        else:
            joined.append([first, end])
    found: list[tuple[int, int]] = []
    for first, end in joined:
        here = probabilities[first:end]
        if here.sum() >= (SHORTEST_VOICE if here.max() >= SURE else SHORTEST_IF_UNSURE):
            found.append((first, end))
    limits = [0, *((end + first) // 2 for (_, end), (first, _) in pairwise(found)), len(probabilities)]
    stretches = []
    for (first, end), (earliest, latest) in zip(found, pairwise(limits), strict=False):
        before, after = (
            MARGIN if edge.mean() >= CLEAR_EDGE else WIDE_MARGIN
            for edge in (probabilities[first:end][:EDGE], probabilities[first:end][-EDGE:])
        )
        stretches.append((max(earliest, first - before), min(latest, end + after)))
    return stretches


def _clearest(choices: list[Voice], best: np.ndarray) -> Voice:
    """Of the mixes in which the detector is surest, the one whose pauses are deepest."""

    def contrast(voice: Voice) -> float:
        quiet, loud = np.quantile(_powers(voice.samples()), [0.15, 0.85])
        return float(loud / (quiet + 1e-9)) * (CLEARER if len(set(voice.mix)) == 1 else 1)

    surest = max(voice.spoken_s for voice in choices)
    sure = [voice for voice in choices if voice.spoken_s >= NEARLY_AS_SURE * surest]
    chosen = max(sure, key=contrast) if len(sure) > 1 else sure[0]
    return Voice(chosen.track, chosen.mix, chosen.first, best)


def _powers(sound: np.ndarray) -> np.ndarray:
    return np.asarray(np.square(sound).reshape(-1, FRAME).mean(axis=1))


def _without_repeats(best_first: list[Voice]) -> list[Voice]:
    """Microphones hear each other, so a voice keeps only what no better one on another track covers."""
    taken = np.zeros(max((voice.end for voice in best_first), default=0), bool)
    kept = []
    for voice in best_first:
        here = taken[voice.first : voice.end]
        parts = [voice]
        if here.mean() > 0.25:
            edges = [0, *(np.flatnonzero(np.diff(here)) + 1).tolist(), len(here)]
            free = (voice.part(first, end) for first, end in pairwise(edges) if not here[first])
            parts = [part for part in free if part.spoken_s >= 1]
        kept += parts
        here[:] = True
    return sorted(kept, key=lambda voice: voice.first)
