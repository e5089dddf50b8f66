import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from reelmill.data_catalog import lock
from reelmill.data_catalog.location import Folder
from reelmill.data_catalog.lock import Lock, LockLostError, live_writers


@pytest.fixture(params=["disk", "s3"])
def place(request, tmp_path):
    return Folder(str(tmp_path) if request.param == "disk" else f"{request.getfixturevalue('bucket')}/catalog")


def test_writers_take_turns(place):
    place.write("count", b"0")

    def add_three(_):
        with Lock(place) as mine:
            for _ in range(3):
                with mine.held(), mine.replacing("count") as file:
                    file.write(b"%d" % (int(place.read("count")) + 1))

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(add_three, range(3)))
    assert place.read("count") == b"9"


@pytest.mark.parametrize("stalls_after_its_check", [False, True])
def test_a_run_that_lost_its_lock_cannot_commit(place, monkeypatch, stalls_after_its_check):
    monkeypatch.setattr(lock, "DEAD_AFTER_S", 0.5)

    def stall():
        time.sleep(1.2)
        with Lock(place) as usurper, usurper.held(), usurper.replacing("table") as file:
            file.write(b"new")

    with Lock(place) as stalled, stalled.held():
        if stalls_after_its_check:
            monkeypatch.setattr(stalled, "check", stall)
        else:
            stall()
        with pytest.raises(LockLostError), stalled.replacing("table") as file:
            file.write(b"stale")
    assert place.read("table") == b"new"


def test_another_machines_lock_holds_while_its_heart_beats(tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "PATIENCE_S", 0.3)
    (tmp_path / "_writers").mkdir()
    (theirs := tmp_path / "_writers" / "elsewhere-1-1-x.lock").touch()
    with Lock(Folder(str(tmp_path))) as mine:
        with pytest.raises(lock.SurroundingsError, match="another run keeps the lock"), mine.held():
            pass
        os.utime(theirs, (time.time() - 61,) * 2)
        with mine.held():
            assert not theirs.exists()


def test_a_writer_is_listed_as_live_until_it_leaves(place):
    assert live_writers(place) == set()
    with Lock(place) as mine:
        assert live_writers(place) == {mine.id}
    assert live_writers(place) == set()
