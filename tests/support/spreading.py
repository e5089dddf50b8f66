"""Making even a short file's decoding spread, in the shortest stretches. Run as a module, it is such a decoder."""

import threading
from dataclasses import replace

import pytest

from reelmill.models.encoders.contract import View
from reelmill.tasks.decode import child, stretches
from reelmill.tasks.decode.clips import read_clips
from reelmill.tasks.decode.contract import Clip, Request, UnusableError

VIEW = View(32)


def spread_eagerly(monkeypatch):
    """The set that it returns gathers the threads that took a stretch."""
    for name, value in {"ASK_EVERY_S": 0, "WORTH_FROM_S": 0, "HELD_UP_SHARE": 1, "STRETCH_CLIPS": 1}.items():
        monkeypatch.setattr(stretches, name, value)
    used = set()

    def clips(lane, stretch, real=stretches._Lane._clips):
        used.add(threading.current_thread())
        return real(lane, stretch)

    monkeypatch.setattr(stretches._Lane, "_clips", clips)
    return used


def comparable(replies):
    def plain(clip):
        return replace(clip, inputs={view: pictures.tobytes() for view, pictures in clip.inputs.items()})

    try:
        return [plain(reply) if isinstance(reply, Clip) else reply for reply in replies]
    except UnusableError as error:
        return error.args


def assert_same_as_one_decoder(path, view=VIEW, cores=lambda: 3, **options):
    request = Request(str(path), (view,), **options)
    assert comparable(read_clips(request, cores=cores)) == comparable(read_clips(request)), path


if __name__ == "__main__":
    spread_eagerly(pytest.MonkeyPatch())
    child.main()
