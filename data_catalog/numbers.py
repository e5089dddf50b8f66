"""Numbers as people write them."""

import re

# No leading zero or plus sign, which ids and telephone numbers have. A float holds 15 digits exactly.
_PLAIN = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?", re.ASCII)
_LOOSE = re.compile(r"([-+]?(?:\d{1,30}(?:[.,]\d*)?|\.\d+))(s|m|min|h)?", re.ASCII)
_CLOCK = re.compile(r"(\d{1,9}:){1,2}\d{1,9}(\.\d+)?", re.ASCII)
_UNIT_S = {None: 1, "s": 1, "m": 60, "min": 60, "h": 3600}


def stored_number(text: str) -> int | float | None:
    """Only where nothing is lost by keeping the number in place of the text."""
    if not (found := _PLAIN.fullmatch(text)):
        return None
    return float(text) if found[2] else int(text)


def amount(text: str) -> float | None:
    """For comparing: from 007, 12.5 or 12,5, and in seconds from 1:30, 90s, 5m or 2h. 1,000 could be either of two."""
    if _CLOCK.fullmatch(text):
        return sum(float(part) * 60**power for power, part in enumerate(reversed(text.split(":"))))
    if (found := _LOOSE.fullmatch(text)) and not re.search(r",\d{3}$", found[1]):
        return float(found[1].replace(",", ".")) * _UNIT_S[found[2]]
    return None
