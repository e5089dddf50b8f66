"""A subtitle file, in whatever encoding it was saved. Its content tells its format, since suffixes are often wrong."""

import io
import json
import re
from collections.abc import Sequence
from contextlib import suppress

import av

from reelmill.data_catalog.languages import language_code
from reelmill.tasks.decode.contract import UnusableError
from reelmill.tasks.decode.cues import Cue, decoded, tidied
from reelmill.tasks.decode.text_tracks import FORCED, TextTrack
from reelmill.tasks.decode.ttml import is_ttml, read_ttml

FOR_THE_DEAF = {"sdh", "cc", "hi"}  # `hi` is Hindi only where no other tag names a language
TELLING_BYTES = 16  # beyond ASCII
WESTERN = "cp1252"


def read_subtitles(data: bytes, name: str, tags: Sequence[str]) -> TextTrack:
    """`tags` are the parts of its name, such as `de` and `forced`. Raises UnusableError if it is broken."""
    named = [language_code(tag) for tag in reversed(tags) if tag.lower() not in FOR_THE_DEAF]
    language = next(filter(None, named), "hi" if "hi" in map(str.lower, tags) else None)
    text = _as_text(data, language)
    cues, declared = read_ttml(text) if is_ttml(text) else _read_with_ffmpeg(text)
    if not cues:
        raise UnusableError("unreadable", "it has no timed text; save it again as SRT, WebVTT, ASS or TTML")
    return TextTrack(name, language or language_code(declared), any(map(FORCED.search, tags)), tidied(cues))


def _as_text(data: bytes, language: str | None) -> str:
    encoding = json.detect_encoding(data)  # which knows UTF-16 and UTF-32, with or without their mark
    text = data.decode(encoding, "replace")
    damaged = text.count("\ufffd")
    if encoding == "utf-8" and damaged > (len(text) - len(text.encode("ascii", "ignore"))) / 10:
        text = data.decode(_legacy_encoding(data, language), "replace")
    return re.sub(r"\r+\n?", "\n", text.replace("\ufeff", "").replace("\0", ""))


def _legacy_encoding(data: bytes, language: str | None) -> str:
    """Where a few letters are too little to go by, the language decides, or else it is taken for Western."""
    import chardet
    from chardet.registry import REGISTRY

    eras = chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.LEGACY_ISO
    runs = re.findall(rb"[\x80-\xff]+", data)
    likely = None
    if sum(map(len, runs)) < TELLING_BYTES:
        spoken = (language or "").partition("-")[0]
        likely = [name for name, each in REGISTRY.items() if spoken in each.languages and each.era & eras] or None
        if not likely and len(runs) <= 2 and max(map(len, runs)) == 1:
            return WESTERN
    words = b"\n".join(line for line in data.splitlines() if not line.isascii())
    fallback = likely[0] if likely else WESTERN
    found = chardet.detect(
        words, encoding_era=eras, prefer_superset=True, include_encodings=likely, no_match_encoding=fallback
    )
    return found["encoding"] or fallback


def _read_with_ffmpeg(text: str) -> tuple[list[Cue], str | None]:
    """With the language that its header declares."""
    text = text.lstrip() + "\n"
    is_ass = re.search(r"^\[(Script Info|Events)\]", text, re.MULTILINE | re.IGNORECASE)
    kind = "webvtt" if text.startswith("WEBVTT") else "ass" if is_ass else "srt"
    if kind == "webvtt":
        text = re.sub(r"<rt\b[^>]*>.*?(</rt>|(?=</ruby>))", "", text)  # readings, which would break up words
    cues = list[Cue]()
    with suppress(av.FFmpegError), av.open(io.BytesIO(text.encode()), "r", format=kind) as container:
        for packet in container.demux():
            with suppress(av.FFmpegError):
                cues += decoded(packet)
    declared = re.search(r"^Language: *(\S+)$", text.partition("\n\n")[0], re.MULTILINE)
    return cues, declared[1] if declared else None
