import hashlib
import json
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psutil
import pytest
from support.processes import started

from reelmill.data_catalog import lock
from reelmill.data_catalog.location import Folder
from reelmill.data_catalog.lock import Lock, LockLostError, live_writers

HOLD = """
import sys
from reelmill.data_catalog.location import Folder
from reelmill.data_catalog.lock import Lock
with Lock(Folder(sys.argv[1])) as mine, mine.held():
    print(mine.id, flush=True)
    sys.stdin.read()
"""
OWN_PIDS = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"]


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


@contextmanager
def holder(folder, *prefix):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with started(*prefix, sys.executable, "-c", HOLD, folder, **pipes) as process:
        yield process, process.stdout.readline().strip()


@pytest.fixture
def can_take(tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "PATIENCE_S", 0.3)

    def attempt():
        try:
            with Lock(Folder(str(tmp_path))) as mine, mine.held():
                return True
        except lock.SurroundingsError:
            return False

    return attempt


def step_clock(folder, seconds):
    """To the files that are there, it is as if the store's clock had been set forward."""
    for file in (folder / "_writers").iterdir():
        os.utime(file, (time.time() - seconds,) * 2)


def test_a_live_lock_holds_across_pid_namespaces(tmp_path, can_take):
    if subprocess.run(" ".join([*OWN_PIDS, "true"]), shell=True, capture_output=True).returncode:
        pytest.skip("PID namespaces cannot be made here")
    with holder(tmp_path, *OWN_PIDS) as (_, theirs):
        assert not can_take()
        assert live_writers(Folder(str(tmp_path))) == {theirs}


@pytest.mark.parametrize("step_s", [2, 3600, -3600])
def test_a_lock_outlasts_a_step_of_the_clock_and_not_its_process(tmp_path, can_take, monkeypatch, step_s):
    with holder(tmp_path) as (process, theirs):
        real = psutil.Process.create_time
        monkeypatch.setattr(psutil.Process, "create_time", lambda self: real(self) + step_s)
        step_clock(tmp_path, step_s)
        assert not can_take()
        assert live_writers(Folder(str(tmp_path))) == {theirs}
        process.kill()
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)  # which leaves it a zombie
        assert live_writers(Folder(str(tmp_path))) == set()
        assert can_take()


@pytest.mark.parametrize("step_s", [3600, -3600])
def test_after_a_step_another_machines_lock_goes_only_once_it_has_missed_beats(tmp_path, can_take, monkeypatch, step_s):
    place = Folder(str(tmp_path))
    place.write("_writers/elsewhere-1-x.lock")
    place.write("_writers/elsewhere-1-x.alive", json.dumps({"clock": "theirs", "monotonic_s": 5}).encode())
    step_clock(tmp_path, step_s)
    assert not can_take()
    monkeypatch.setattr(lock, "HEARTBEAT_S", 0.05)
    assert can_take()


def test_the_first_releases_lock_holds_by_its_heartbeat_whatever_its_process_id(tmp_path, can_take):
    host = hashlib.sha256(socket.gethostname().encode()).hexdigest()[:8]
    place = Folder(str(tmp_path))
    for kind in ("alive", "lock"):
        place.write(f"_writers/{host}-4194305-1700000000-0a1b2c3d.{kind}", b"1700000010.5")
    assert not can_take()
    step_clock(tmp_path, 61)
    assert can_take()
    assert not Lock(place).id.startswith(f"{host}-")  # or that release would judge ours by its process id
