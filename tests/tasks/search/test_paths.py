"""The path filter, and the names of videos, for local users and for guests."""

from itertools import compress

import pyarrow as pa
import pytest

from reelmill.tasks.search.paths import GuestNames, having_path

FILES = [
    ("/srv/archive", "web/a.mp4"),
    ("/srv/archive", "formats/vp9.webm"),
    ("/srv/archive", "talks/a.mp4"),
    ("/mnt/tapes", "talks/a.mp4"),
    ("/mnt/one.mov", "one.mov"),
]
PATHS = [source if source.endswith(below) else f"{source}/{below}" for source, below in FILES]
TABLE = pa.table(
    {"source": [s for s, _ in FILES], "below": [b for _, b in FILES], "path": PATHS, "video_id": list("01234")}
)


def found(typed, *, guest):
    return "".join(compress("01234", having_path(TABLE, typed, relative=guest)))


@pytest.mark.parametrize("guest", [False, True])
@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("web", "0"),
        ("/web/", "0"),
        ("WEBM", "1"),
        (".web", "1"),
        ("talk", "23"),
        ("4", ""),
        ("*.mp4", "023"),
        ("/srv/archive/talks", "2"),
        ("archive/*.mp4", "02"),
        ("/srv/archive", "012"),
        ("/mnt/one.mov", "4"),
        ("/srv/archive/a.mp4", ""),
    ],
)
def test_a_path_finds_the_same_for_everyone(typed, expected, guest):
    assert found(typed, guest=guest) == expected


def test_a_guest_cannot_tell_a_right_guess_at_a_location_from_a_wrong_one():
    for guess in ("srv", "/s*", "/srv/", "/srv/a", "/s?v/archive/web", "/srv/archive/web"):
        assert found(guess, guest=True) == found(guess.replace("s", "x", 1), guest=True)


def test_a_guest_names_a_video_as_a_local_user_would():
    names = GuestNames(None, TABLE)
    assert list(map(names.find, PATHS)) == list("01234")
    assert list(map(names.find, ["vp9", "web/a.mp4", "/else/tapes/talks/a.mp4", "srv"])) == ["1", "0", "3", None]
