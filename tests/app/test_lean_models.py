"""Trained models, and training, in a plain install."""

import distributed
import numpy as np
import pytest
from support.lean import HIDE, lean_env
from support.media import write_video
from support.processes import cli, cli_json
from support.stand_ins import TOPICS, write_bigfile

from reelmill import SurroundingsError
from reelmill.flows.runtime.worker_checks import WorkerChecks
from reelmill.models import extras

COMMAND = "-m pip install 'reelmill[torch]'"


@pytest.fixture
def captions(catalog, tmp_path):
    """Of a catalog in which each video shows the topic that its id names."""
    ids = [f"{topic}{copy}" for copy in range(10) for topic in TOPICS]
    catalog.import_features(write_bigfile(tmp_path / "features", ids, np.tile(np.eye(len(TOPICS)), (10, 1))))
    (path := tmp_path / "captions.txt").write_text("".join(f"{name}#enc#0 a {name[:-1]}\n" for name in ids))
    return path


@pytest.mark.parametrize("command", ["train", "ablate"])
def test_training_says_that_it_needs_torch(captions, tmp_path, command):
    done = cli(command, "w2vvpp", "--captions", captions, status=2, env=lean_env(tmp_path), cwd=tmp_path)
    assert "training needs" in done.stderr
    assert COMMAND in done.stderr


def test_a_bag_of_words_searches_without_torch_and_a_gru_says_that_it_needs_it(catalog, captions, tmp_path):
    options = {"env": lean_env(tmp_path), "cwd": tmp_path}
    catalog.train("w2vvpp", captions=captions, text="bow", dim=16, learning_rate=0.01, epochs=12)
    catalog.use("w2vvpp")
    assert cli_json("search", "a piano", **options)[0]["video_id"].startswith("piano")

    catalog.train("w2vvpp", name="recurrent", captions=captions, text="gru", dim=16, epochs=1)
    assert COMMAND in cli("use", "recurrent", "--force", status=2, **options).stderr
    catalog.use("recurrent", force=True)
    assert COMMAND in cli("search", "a piano", status=2, **options).stderr
    assert cli_json("search", "like:piano0#0", **options)
    cli("remove", "piano0", **options)


def test_trained_thumbnails_leave_search_and_purging_free_of_torch(catalog, archive, tiny, tmp_path):
    options = {"env": lean_env(tmp_path), "cwd": tmp_path}
    write_video(archive / "d.mp4", [40, 41])
    (titles := tmp_path / "titles.csv").write_text("video,title\na,a dog\nb,a cat\nc,a car\nd,a man\n")
    catalog.run(archive, recipe=tiny, sentences=titles)
    catalog.train("guided-dvtg", epochs=1)
    catalog.use("guided-dvtg", force=True)
    assert len(cli_json("search", "a dog", "--by", "video", **options)) == 4
    assert COMMAND in cli("thumbnail", "a.mp4", "a dog", status=2, **options).stderr
    cli("remove", "a.mp4", **options)


def test_a_worker_without_torch_is_named_only_if_it_would_need_it(tmp_path):
    addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=1, resources={"GPU": 1}, **addresses) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        checks = WorkerChecks(client, [])
        checks.check_newcomers()
        checks.require([extras.TRAINING], gpu=True)
        client.run(exec, HIDE, {})
        checks.require([], gpu=False)
        with pytest.raises(SurroundingsError, match=r"worker tcp://.*training needs .*reelmill\[torch\]"):
            checks.require([extras.TRAINING], gpu=False)
        with pytest.raises(SurroundingsError, match=r"worker tcp://.*GPU needs"):
            checks.require([], gpu=True)
