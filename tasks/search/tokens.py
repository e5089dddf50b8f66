"""Text as the word index sees it.

A token is a run of letters or of digits, so that `A4` and `A 4` agree. In a script that has no spaces, each character
is one, and a word is found as a phrase of them. So is Korean, whose particles are joined to their nouns.
"""

import functools
import re
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelmill.data_catalog.folding import folded

_UNSPACED = (
    "\u0e01-\u0e3a\u0e40-\u0e4e\u0e81-\u0ece\u0f40-\u0fbc\u1000-\u103f\u1780-\u17d3"  # Thai to Khmer
    "\u3005-\u3007\u3041-\u309a\u30a1-\u30fa\u30fc\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7a3\U00020000-\U0003ffff"
)
_ASCII_TOKEN = re.compile("[a-z]+|[0-9]+")
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]")


def tokens_of(text: str) -> list[str]:
    return _token_pattern(text).findall(folded(text))


def is_unspaced(token: str) -> bool:
    return bool(_IS_UNSPACED.match(token))


def token_spans(text: str) -> list[tuple[int, int]]:
    """Where each token stands in the text as it was written."""
    if text.isascii():
        return [token.span() for token in _ASCII_TOKEN.finditer(text.lower())]
    letters = re.finditer(f"(?s).[{_marks()}\u1160-\u11ff\uff9e\uff9f]*", text)  # each with what may join it
    sources = [(plain, letter.span()) for letter in letters for plain in folded(letter[0])]
    tokens = _token_pattern(text).finditer("".join(plain for plain, _ in sources))
    return [(sources[token.start()][1][0], sources[token.end() - 1][1][1]) for token in tokens]


def tokenised(texts: pa.Array) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """All their tokens as numbers from 1, how many each text has, and the token of each number.

    What stands between two spaces is taken apart once, however often it occurs.
    """
    split = pc.ascii_split_whitespace(texts.cast(pa.large_string()).fill_null(""))
    pieces = split.flatten().dictionary_encode()
    numbers = {"": 0}
    distinct = [
        [numbers.setdefault(token, len(numbers)) for token in tokens_of(piece)]
        for piece in pieces.dictionary.to_pylist()
    ]
    tokens = pa.array(distinct, pa.large_list(pa.int32())).take(pieces.indices)
    counts = np.diff(tokens.offsets.to_numpy()[split.offsets.to_numpy()])
    return tokens.flatten().to_numpy(), counts, list(numbers)


def _token_pattern(text: str) -> re.Pattern[str]:
    return _ASCII_TOKEN if text.isascii() else _any_token()


@functools.cache
def _any_token() -> re.Pattern[str]:
    letter = rf"[^\W\d_{_UNSPACED}]"
    return re.compile(rf"[{_UNSPACED}]|\d+|{letter}(?:{letter}|[{_marks()}])*")


@functools.cache
def _marks() -> str:
    """Such as the vowel signs of Hindi, which `re` does not take for parts of a word."""
    return "".join(each for each in map(chr, range(0x300, 0x10000)) if unicodedata.category(each)[0] == "M")
