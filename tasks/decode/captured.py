"""When a video or a photo was captured, in nanoseconds since the epoch. A time with no zone is taken as UTC."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import IO

from av.container import InputContainer
from PIL import Image
from PIL.ExifTags import IFD, Base

from reelmill.tasks.decode import asf

# The best first: an export rewrites `creation_time`, and keeps Apple's tag. MXF has only the last.
TAGS = (
    "com.apple.quicktime.creationdate",
    "date_recorded",
    "creation_time",
    "creationdate",
    "date",
    "modification_date",
)
EXIF_TAGS = (
    (Base.DateTimeOriginal, Base.SubsecTimeOriginal, Base.OffsetTimeOriginal),
    (Base.DateTimeDigitized, Base.SubsecTimeDigitized, Base.OffsetTimeDigitized),
    (Base.DateTime, Base.SubsecTime, Base.OffsetTime),
)
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
UNSET_CLOCKS = (datetime(1904, 1, 1, tzinfo=UTC), EPOCH, datetime(1980, 1, 1, tzinfo=UTC))  # give or take a zone
MATROSKA_ZERO = datetime(2001, 1, 1, tzinfo=UTC)
YEARS = range(1880, 2100)


def of_video(container: InputContainer, file: IO[bytes]) -> int | None:
    holders = [container.metadata, *(stream.metadata for stream in container.streams)]
    texts = [value for tag in TAGS for tags in holders for key, value in tags.items() if key.lower() == tag]
    if container.format.name == "asf" and (properties := asf.read_properties(file)):
        with suppress(OverflowError):
            texts.append((EPOCH + timedelta(seconds=properties.created_s)).isoformat())
    return _first_real(texts)


def of_photo(exif: Image.Exif) -> int | None:
    tags = {key: str(value).strip("\0 ") for key, value in {**exif, **exif.get_ifd(IFD.Exif)}.items()}
    texts = []
    for time, fraction, offset in ([tags.get(tag, "") for tag in group] for group in EXIF_TAGS):
        texts += [f"{time}.{fraction or 0}{offset}", time]  # an unknown offset is written as blanks and a colon
    return _first_real(texts)


def _first_real(texts: Iterable[str]) -> int | None:
    for time in filter(None, map(_parsed, texts)):
        is_unset = time == MATROSKA_ZERO or any(abs(time - zero) < timedelta(days=1) for zero in UNSET_CLOCKS)
        if time.year in YEARS and not is_unset:
            return (time - EPOCH) // timedelta(microseconds=1) * 1000
    return None


def _parsed(text: str) -> datetime | None:
    text = re.sub(r"^(\d{4})[:/](\d\d)[:/]", r"\1-\2-", text.strip("\0\n ").removesuffix(" UTC"))
    try:
        time = datetime.strptime(text, "%a %b %d %H:%M:%S %Y") if text[:1].isalpha() else datetime.fromisoformat(text)
    except ValueError:
        return None
    return time if time.tzinfo else time.replace(tzinfo=UTC)
