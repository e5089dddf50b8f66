"""Text as it is compared in a search: without case, accents, or the differences of width and Unicode form."""

import re
import unicodedata

import pyarrow as pa
import pyarrow.compute as pc

# Accents, the optional points of Hebrew and Arabic, and what is invisible. The vowel signs of Thai and of India's
# scripts, and the voicing marks of kana, are part of the spelling, and stay.
_DROPPED = re.compile(
    "[\u0300-\u036f\u1ab0-\u1aff\u1dc0-\u1dff\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7\u0610-\u061a\u0640"
    "\u064b-\u065f\u0670\u00ad\u061c\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff]"
)
# Unicode does not take these apart, but people type them so.
_PLAIN = {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "\u0131": "i", "æ": "ae", "œ": "oe", "þ": "th"}
_PLAIN |= {"\u2019": "'", "\u2018": "'", "\u02bc": "'"}
_NOT_PLAIN = re.compile(f"[{''.join(_PLAIN)}]")


def folded(text: str) -> str:
    if text.isascii():
        return text.lower()
    bare = _DROPPED.sub("", unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold()))
    return unicodedata.normalize("NFC", _NOT_PLAIN.sub(lambda letter: _PLAIN[letter[0]], bare))


def folded_column(texts: pa.Array | pa.ChunkedArray) -> pa.Array:
    """`folded` for each of these strings. Nulls stay."""
    texts = texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts
    is_other = pc.invert(pc.string_is_ascii(texts)).fill_null(False)
    others = texts.filter(is_other).dictionary_encode()
    done = pa.array(map(folded, others.dictionary.to_pylist()), texts.type).take(others.indices)
    return pc.replace_with_mask(pc.ascii_lower(texts), is_other, done)
