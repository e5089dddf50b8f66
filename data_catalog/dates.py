"""Dates as people give them."""

from datetime import date, datetime

from reelmill.data_catalog.errors import InputError


def moment(given: date | str | None) -> datetime | None:
    try:
        parsed = datetime.fromisoformat(str(given).strip()) if given else None
        if parsed:
            parsed.timestamp()  # which fails for the first and last years
        return parsed
    except (ValueError, OverflowError) as error:
        raise InputError(f"{given!r} is not a date; write it as 2026-12-31 or 2026-12-31T22:00") from error
