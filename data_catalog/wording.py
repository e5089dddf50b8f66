"""Times, counts and file names, as a terminal or a log shows them."""

import re

UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u206f\ud800-\udfff]")


def clock(seconds: float) -> str:
    minutes, whole = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02d}:{whole:02d}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def harmless(text: str) -> str:
    """A file name may hold escape codes, which a terminal would obey, or marks that reorder what it shows."""
    return UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)
