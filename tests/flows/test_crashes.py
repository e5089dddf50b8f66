"""Nothing is lost or doubled."""

import json
import os
import random
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import fsspec
import pytest
from support.media import write_video
from support.processes import BIN, started, wait_until
from support.tables import assert_same_rows, every_table, read

import reelmill
from reelmill.flows.runtime.interrupt import noting_signals

PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


@pytest.fixture(scope="module")
def work(tmp_path_factory, tiny, prefect_server):
    """An archive, the arguments that catalog it, and the rows that an uninterrupted run gives."""
    root = tmp_path_factory.mktemp("crashes")
    for number in range(30):
        write_video(root / "archive" / f"v{number}.mp4", range(20 * number, 20 * number + 1 + number % 9))
    (root / "archive" / "bad.mp4").write_text("not a video")
    (root / "titles.csv").write_text("video,title\n" + "".join(f"v{n},a dog {n}\n" for n in range(0, 30, 3)))
    reelmill.Catalog(root / "whole").run(root / "archive", recipe=tiny, sentences=root / "titles.csv")
    arguments = ["run", root / "archive", "--recipe", tiny, "--sentences", root / "titles.csv", "--json", "--catalog"]
    return list(map(str, arguments)), every_table(root / "whole")


@pytest.fixture(scope="module")
def doomed(prefect_server):
    script = Path(__file__).parents[1] / "support" / "doomed_run.py"
    with started(
        sys.executable, "-P", script, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=None, text=True
    ) as runner:

        def run(arguments, at_write=None, after_s=None):
            print(json.dumps([arguments, at_write, after_s]), file=runner.stdin, flush=True)
            return int(runner.stdout.readline())

        yield run


def assert_whole(place):
    every_table(place)
    if fsspec.url_to_fs(f"{place}/reelmill.json", use_listings_cache=False)[0].exists(f"{place}/reelmill.json"):
        assert reelmill.Catalog(place).verify()["problems"] == []


@pytest.mark.parametrize(("where", "kills"), [("disk", 24), ("s3", 8)])
def test_kills_at_seeded_points_end_in_the_rows_of_an_uninterrupted_run(work, doomed, tmp_path, request, where, kills):
    arguments, expected = work
    chance = random.Random(7)
    root = request.getfixturevalue("bucket") if where == "s3" else tmp_path
    killed = catalogs = 0
    while killed < kills:
        place = f"{root}/catalog-{catalogs}"
        point = {"after_s": chance.uniform(0.2, 2.5)} if killed % 4 == 3 else {"at_write": chance.randrange(40)}
        status = doomed([*arguments, place], **point)
        assert status in (0, -signal.SIGKILL)
        assert_whole(place)
        killed += status != 0
        if status == 0 or killed == kills:
            assert doomed([*arguments, place]) == 0
            assert_same_rows(place, expected)
            catalogs += 1


def test_rows_of_a_commit_that_was_cut_short_go_even_if_their_file_never_comes_back(doomed, filled, folder, archive):
    before = every_table(folder)
    extra = write_video(archive / "extra.mp4", [500])
    assert doomed(["run", str(archive), "--catalog", str(folder)], at_write=7) == -signal.SIGKILL
    assert filled.verify()["uncommitted_rows"] > 0
    assert len(filled.search("a dog", top=99)) == 9
    extra.unlink()
    filled.run(archive)
    assert_same_rows(folder, before)


def test_ctrl_c_keeps_what_was_finished_and_blames_no_file(work, tmp_path):
    arguments, expected = work
    serverless = {k: v for k, v in os.environ.items() if k != "PREFECT_API_URL"} | {
        "PREFECT_HOME": str(tmp_path / "home")
    }
    # A shell's background job ignores Ctrl-C, and would pass that on.
    heeding = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with started(BIN / "reelmill", *arguments, tmp_path / "catalog", env=serverless, **heeding, **PIPES) as run:
        wait_until(lambda: list(tmp_path.glob("catalog/features/*/*")), "the first commit")
        os.killpg(run.pid, signal.SIGINT)
        output, errors = run.communicate(timeout=30)
    assert run.returncode == 1
    assert "interrupted" in errors
    assert "Traceback" not in errors
    assert json.loads(output)["processed"] == len(read(tmp_path / "catalog", "videos")) > 0
    subprocess.run([BIN / "reelmill", *arguments, tmp_path / "catalog"], env=serverless, check=True, **PIPES)
    assert_same_rows(tmp_path / "catalog", expected)
    # The temporary servers recorded both runs, and a route that no run needs can still be asked for.
    asking = (
        "import httpx; from reelmill.flows.runtime.server import _temporary_server as server;"
        "print(httpx.post(server().url + '/task_runs/filter', trust_env=False).text)"
    )
    tasks = json.loads(subprocess.check_output([sys.executable, "-c", asking], env=serverless))
    assert {"discover", "extract", "thumbnails"} <= {t["name"] for t in tasks if t["state_name"] == "Completed"}


def test_two_runs_at_once_share_the_work(work, folder):
    arguments, expected = work
    with ExitStack() as stack:
        runs = [
            stack.enter_context(started(BIN / "reelmill", *arguments, folder, *more, **PIPES))
            for more in (["--limit", 12], [])
        ]
        summaries = [json.loads(run.communicate(timeout=120)[0]) for run in runs]
    assert [run.returncode for run in runs] == [0, 0]
    assert sum(summary["processed"] for summary in summaries) == 30
    assert_same_rows(folder, expected)


def test_a_stalled_backfill_does_not_hold_up_the_nightly_run(catalog, folder, archive, tiny):
    with started(BIN / "reelmill", "run", archive, "--catalog", folder, "--recipe", tiny, **PIPES) as backfill:
        wait_until(
            lambda: list(folder.glob("_writers/*.claims")) and not list(folder.glob("_writers/*.lock")), "its claim"
        )
        os.killpg(backfill.pid, signal.SIGSTOP)
        write_video(archive / "tonight.mp4", [600])
        nightly = catalog.run(archive)
        assert (nightly["processed"], nightly["pending"]) == (1, 3)
        os.killpg(backfill.pid, signal.SIGCONT)
        backfill.communicate(timeout=120)
    assert (backfill.returncode, catalog.status()["videos"], catalog.status()["missing"]) == (0, 4, 0)


def test_ctrl_c_counts_even_if_a_library_wraps_or_swallows_it():
    def press_within_a_library(wrapped):
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt as error:
            if wrapped:
                raise ValueError("could not serialise") from error

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    for wrapped in (True, False):
        with pytest.raises(KeyboardInterrupt), noting_signals():
            press_within_a_library(wrapped)
    signal.signal(signal.SIGINT, before)
