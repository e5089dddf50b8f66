"""Sentences as words, and text as something that a file of tensors can hold."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

STOP_WORDS = frozenset(
    "a an the this that these those some any each both such is are was were be been being am do does did has have "
    "had having will would can could should i me my we our you your he him his she her hers it its they them their "
    "who whom which what of to at by for with about as from into onto in on and or but if then than so while there "
    "here very too just s t".split()
)
# Scripts without spaces give a word for each character. Combining marks, as in Hindi, stay in their word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|(?:[^\W_{_UNSPACED}]|[\u0300-\u036f\u0900-\u0963\u0966-\u0dff\u0e31-\u0e4e])+")


def words_of(sentence: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", sentence).lower())


class Vocabulary:
    def __init__(self, words: Sequence[str]) -> None:
        self.words = list(words)
        self._numbers = {word: number for number, word in enumerate(words)}

    @classmethod
    def counted(cls, sentences: Iterable[str], min_count: int, *, stop_words: bool) -> "Vocabulary":
        counts = Counter(word for sentence in sentences for word in words_of(sentence))
        return cls(sorted(w for w, n in counts.items() if n >= min_count and (stop_words or w not in STOP_WORDS)))

    @classmethod
    def unpacked(cls, array: np.ndarray) -> "Vocabulary":
        return cls(unpack(array).split("\n"))

    def packed(self) -> np.ndarray:
        return pack("\n".join(self.words))

    def __len__(self) -> int:
        return len(self.words)

    def __contains__(self, word: str) -> bool:
        return word in self._numbers

    def numbers(self, words: Iterable[str], unknown: int | None = None) -> np.ndarray:
        """Unknown words are left out, unless they are given a number."""
        found = (self._numbers.get(word, unknown) for word in words)
        return np.array([number for number in found if number is not None], np.int64)


def telling_words(sentence: str) -> list[str]:
    return [word for word in words_of(sentence) if word not in STOP_WORDS]


def pack(text: str) -> np.ndarray:
    return np.frombuffer(text.encode(), np.uint8)


def unpack(array: np.ndarray) -> str:
    return array.tobytes().decode()
