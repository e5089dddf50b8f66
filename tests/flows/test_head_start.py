import shutil
import threading
from dataclasses import asdict

import pytest
from support.media import write_video
from support.processes import wait_until
from support.spreading import comparable

from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.run_options import RunOptions
from reelmill.data_catalog.store import open_store
from reelmill.flows.runtime import head_start, launch
from reelmill.models.encoders.contract import View
from reelmill.tasks.decode.clips import read_clips
from reelmill.tasks.decode.contract import Request, UnusableError
from reelmill.tasks.ingest import extract, read_ahead


def settle():
    names = ("reelmill-head-start", "reelmill-read-ahead")
    wait_until(lambda: not any(thread.name in names for thread in threading.enumerate()), "the head start")


def test_a_run_takes_over_what_was_listed_and_decoded_while_its_server_started(
    catalog, folder, archive, tiny, monkeypatch
):
    def prefect_api(real=launch.prefect_api):
        settle()
        assert len(read_ahead._offered) == 2
        assert not folder.exists()
        return real()

    def decode(request, real=extract.decode, **limits):
        decoded.append(request.path)
        yield from real(request, **limits)

    decoded = []
    surveys = []
    monkeypatch.setattr(
        head_start, "take_survey", lambda *a, real=head_start.take_survey: surveys.append(a) or real(*a)
    )
    monkeypatch.setattr(extract, "decode", decode)
    monkeypatch.setattr(launch, "start_server_if_needed", lambda: True)
    monkeypatch.setattr(launch, "prefect_api", prefect_api)
    summary = catalog.run(archive, recipe=tiny, workers=2)
    assert (summary["clips"], len(surveys), len(decoded), read_ahead._offered) == (9, 1, 3, {})
    assert {"discover", "plan", "extract"} <= summary["steps_s"].keys()


def test_no_model_is_loaded_for_nothing(filled, folder, archive, monkeypatch):
    loaded = []
    monkeypatch.setattr(head_start, "load_model", lambda *a: loaded.append(a) or extract.load_model(*a))

    def begin(**options):
        with head_start.head_start([str(archive)], str(folder), **asdict(RunOptions(**options))):
            settle()
        assert not read_ahead._offered

    begin()
    shutil.move(archive / "a.mp4", archive / "renamed.mp4")
    begin()
    write_video(archive / "new.mp4", range(9))
    begin(scheduler="tcp://127.0.0.1:1")
    begin(exclude=["new.*"])
    assert not loaded
    begin()
    assert len(loaded) == 1


def test_a_fault_in_the_early_listing_is_the_flows_to_report(folder, tmp_path):
    sources = [str(tmp_path / "nowhere")]
    with head_start.head_start(sources, str(folder)), pytest.raises(InputError, match="no such file"):
        head_start.survey_of(open_store(folder), sources, RunOptions())


@pytest.mark.parametrize("most_bytes", [1, 10**9])
def test_what_was_read_ahead_is_given_only_for_the_same_request(tmp_path, monkeypatch, most_bytes):
    monkeypatch.setattr(read_ahead, "MOST_BYTES", most_bytes)
    path = str(write_video(tmp_path / "x.mp4", [1, 2, 3]))
    request = Request(path, (View(32),))
    for asked in (request, Request(path, (View(32),), first_clip=2)):
        ahead = read_ahead.ReadAhead(path, lambda _: (request, read_clips(request)))
        settle()
        assert len(ahead._read) == (1 if most_bytes == 1 else 4)
        replies = read_ahead.or_read_ahead(asked, lambda: 1, read_clips(asked))
        assert comparable(replies) == comparable(read_clips(asked))


def test_a_file_that_fails_while_it_is_read_ahead_fails_for_its_taker(tmp_path):
    (path := tmp_path / "x.mp4").write_text("no video")
    request = Request(str(path), ())
    read_ahead.ReadAhead(str(path), lambda _: (request, read_clips(request)))
    settle()
    with pytest.raises(UnusableError):
        next(read_ahead.or_read_ahead(request, lambda: 1, iter(())))
