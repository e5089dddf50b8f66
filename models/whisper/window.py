"""What Whisper is given at a time, and what it makes of it."""

import zlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from reelmill.models.encoders.contract import ModelError

FILES = (
    "config.json",
    "generation_config.json",
    "preprocessor_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "model.safetensors",
)
RATE = 16_000
WINDOW_S = 30  # what it was trained on
STEP_S = 0.02  # of the encoder's output
MOST_TOKENS = 224
PROMPT_TOKENS = 160
ANOTHER_LANGUAGE = 0.8  # the probability at which a window departs from its recording's language
SURELY_NO_SPEECH = 0.95
MOST_REPETITIVE = 2.4  # a ratio of compression
WITHOUT_SPACES = {"bo", "ja", "km", "lo", "my", "th", "yue", "zh"}


class Windows(NamedTuple):
    """Of one recording, to be heard together."""

    sounds: list[np.ndarray]  # between -1 and 1, for up to WINDOW_S each
    language: str | None = None  # if it is known
    beams: int = 1
    before: str = ""  # what was said, as a prompt


class Word(NamedTuple):
    start_s: float
    end_s: float
    text: str  # with any space before it, and its punctuation
    log_probability: float = 0  # of its average token


class Transcript(NamedTuple):
    words: list[Word]
    language: str
    no_speech: float = 0  # a probability

    @property
    def is_repetitive(self) -> bool:
        text = "".join(word.text for word in self.words).encode()
        return len(text) > MOST_REPETITIVE * len(zlib.compress(text))


Transcribe = Callable[[Windows], list[Transcript]]


def languages_of(windows: Windows, codes: Sequence[str], probabilities: np.ndarray) -> list[str]:
    """From (windows, codes). A few words tell little of their language, so the recording's has the benefit of doubt."""
    usual = np.average(probabilities, axis=0, weights=list(map(len, windows.sounds))).argmax()
    return [codes[own.argmax() if own.max() >= ANOTHER_LANGUAGE else usual] for own in probabilities]


def timed_words(
    tokens: Sequence[int],
    edges_s: Sequence[float],
    log_probabilities: Sequence[float],
    language: str,
    decode: Callable[[list[int]], str],
) -> list[Word]:
    """Token `i` lasts from `edges_s[i]` to `edges_s[i + 1]`. Punctuation takes up the pauses, so it is not timed."""
    words: list[Word] = []
    counts: list[int] = []
    first = 0
    for end in range(1, len(tokens) + 1):
        text = decode(list(tokens[first:end]))
        if text.endswith("\ufffd") and end - first < 4:  # a character goes on in the next token
            continue
        piece = Word(edges_s[first], edges_s[end], text.replace("\ufffd", ""), sum(log_probabilities[first:end]))
        is_spoken = any(map(str.isalnum, text))
        is_latin = bool(words) and text.isascii() and words[-1].text.isascii()
        starts_word = text.startswith(" ") or (language in WITHOUT_SPACES and is_spoken and not is_latin)
        if not words or (starts_word and any(map(str.isalnum, words[-1].text))):
            words.append(piece)
            counts.append(0)
        else:
            last = words[-1]
            end_s = piece.end_s if is_spoken else last.end_s
            words[-1] = Word(last.start_s, end_s, last.text + piece.text, last.log_probability + piece.log_probability)
        counts[-1] += end - first
        first = end
    averaged = (w._replace(log_probability=w.log_probability / n) for w, n in zip(words, counts, strict=True))
    return [word for word in averaged if any(map(str.isalnum, word.text))]


def unknown_language(model: str, language: str | None) -> ModelError:
    return ModelError(f"{model}: it does not know the language {language}; give a code such as en")
