"""The README's deployment commands, against a real Prefect server and worker."""

import os
import re
import subprocess
from pathlib import Path

import httpx
import pytest
from support.manual import blocks_in
from support.media import write_video
from support.processes import free_port, prefect_started, started, wait_until
from support.stand_ins import TOPICS, write_c3d, write_glove, write_roberta, write_timm
from support.tables import read

import reelmill
from reelmill.data_catalog.model_store import find_model
from reelmill.data_catalog.store import open_store


@pytest.fixture
def api(tmp_path):
    with prefect_started(free_port(), PREFECT_HOME=str(tmp_path / "prefect")) as url:
        yield url


def test_the_readme_goes_from_nothing_to_a_watched_nightly_run(prefect_server, api, tmp_path, archive, tiny):
    (block,) = blocks_in("README.md", "sh", having="deploy --all")
    # The fixture has done the lines that start the server and name it.
    lines = [
        line.partition("  #")[0].strip() for line in block.splitlines() if not re.search("server start|API_URL", line)
    ]
    (worker,) = [line for line in lines if line.endswith("&")]
    exports = [line for line in lines if line.startswith("export")]
    archive.rename(tmp_path / "videos")
    for name in ("models", "tasks", "flows"):  # a user's own modules must not be mistaken for ours
        (tmp_path / f"{name}.py").write_text("raise SystemExit('the wrong module was imported')")
    home = os.environ | {"HOME": str(tmp_path), "PREFECT_API_URL": api, "PREFECT_WORKER_QUERY_SECONDS": "1"}
    (tmp_path / "captions.csv").write_text("video,caption\na,a dog\nb,a cat\n")
    (recipe := tmp_path / "scored.yaml").write_text(
        tiny.read_text() + "benchmarks: [{name: own, captions: captions.csv}]"
    )
    catalog = reelmill.Catalog(tmp_path / "catalog")
    catalog.run(tmp_path / "videos", recipe=recipe, include="?.mp4")  # so that it remembers the small model

    def shell(*script):
        done = subprocess.run(
            ["bash", "-ec", "\n".join(script)], cwd=tmp_path, env=home, capture_output=True, text=True, timeout=300
        )
        assert done.returncode == 0, done.stdout + done.stderr

    def ask(what, **query):
        return httpx.post(f"{api}/{what}/filter", json=query).json()

    shell(*lines[: lines.index(worker)])
    with (
        (terminal := tmp_path / "terminal").open("w") as shown,
        started("bash", "-c", worker.removesuffix("&"), env=home, cwd=tmp_path, stdout=shown, stderr=shown),
    ):
        shell(*exports, *lines[lines.index(worker) + 1 :])
        assert catalog.status()["videos"] == 3
        shell("prefect deployment run evaluate/evaluate --watch --watch-interval 1")
    assert "Finished in state Completed" in terminal.read_text()
    assert not re.search(r"INFO +\| distributed", terminal.read_text())
    assert read(tmp_path / "catalog", "metrics").run_id.nunique() == 3

    deployments = {deployment["name"]: deployment for deployment in ask("deployments")}
    assert deployments["nightly"]["global_concurrency_limit"]["limit"] == 1
    assert deployments["nightly"]["schedules"][0]["schedule"]["cron"] == "0 2 * * *"
    assert deployments["backfill"]["schedules"] == []
    of_nightly = {"deployments": {"name": {"any_": ["nightly"]}}}
    steps = {"discover", "plan", "extract", "extract c.mkv", "commit", "index", "evaluate", "go live", "thumbnails"}
    wait_until(lambda: {run["name"] for run in ask("task_runs", **of_nightly)} >= steps, "its tasks")
    tasks = {run["name"]: run for run in ask("task_runs", **of_nightly)}
    assert [edge["id"] for edge in tasks["go live"]["task_inputs"]["wait_for"]] == [tasks["evaluate"]["id"]]
    (run,) = ask("flow_runs", **of_nightly, flow_runs={"state": {"type": {"any_": ["COMPLETED"]}}})
    (artifact,) = ask("artifacts", flow_runs={"id": {"any_": [run["id"]]}})
    assert re.search(r"\| extract \| \d+\.\d \|", artifact["data"])
    assert Path(re.search(r"\(<file://(.*?)>\)", artifact["data"])[1]).is_file()


def test_the_papers_recipes_run_end_to_end_as_deployments(prefect_server, tmp_path, archive):
    """With small stand-ins for the weights. Each recipe gets a new video, which goes through every step."""
    for number, _ in enumerate(TOPICS):
        write_video(archive / f"v{number}.mp4", [50 + number, 60 + number])
    (captions := tmp_path / "captions.csv").write_text(
        "video,caption\n" + "".join(f"v{n},a {t} and a man\n" for n, t in enumerate(TOPICS))
    )
    write_timm(tmp_path / "resnext", 0), write_timm(tmp_path / "resnet", 1), write_c3d(tmp_path / "c3d.pickle")
    write_glove(tmp_path / "glove.txt"), write_roberta(tmp_path / "roberta")
    for name in ("paper", "lightweight"):
        (tmp_path / f"{name}.yaml").write_text(
            f"extends: {name}\n"
            "features: {resnext: ./resnext, resnet: ./resnet}\n"
            "index: {train: {word_vectors: glove.txt, bert: roberta, dim: 256, min_count: 1, epochs: 1}}\n"
            "thumbnails: {train: {word_vectors: glove.txt, width: 0.02, epochs: 1}}\n"
            "benchmarks: [{name: own, captions: captions.csv}, {name: mixed, kind: stitched, captions: captions.csv}]\n"
        )
    reelmill.init(tmp_path)
    catalog = reelmill.Catalog(tmp_path / "catalog")
    folder = tmp_path / "catalog"
    env = os.environ | {
        "PREFECT_WORKER_QUERY_SECONDS": "1",
        "REELMILL_SOURCE": str(archive),
        "REELMILL_CATALOG": str(folder),
    }

    def prefect(*arguments):
        done = subprocess.run(
            ["prefect", "--no-prompt", *arguments], cwd=tmp_path, env=env, capture_output=True, text=True, timeout=300
        )
        assert done.returncode == 0, done.stdout + done.stderr

    with started("prefect", "worker", "start", "--pool", "reelmill", "--type", "process", env=env, cwd=tmp_path):
        for number, (name, folders) in enumerate((("paper", 4), ("lightweight", 7))):
            recipe = tmp_path / f"{name}.yaml"
            # So few captions cannot show that a model works.
            with pytest.raises(reelmill.RunFailedError, match="does not clearly beat chance"):
                catalog.run(archive, recipe=recipe, sentences=captions)
            for model in (f"{name}-w2vvpp", f"{name}-dvtg"):
                catalog.use(model, force=True)
                if model == "paper-w2vvpp":
                    with pytest.raises(reelmill.InputError, match="none to go back to"):
                        catalog.rollback()  # to no search at all
                catalog.run(recipe=recipe)  # which trains the thumbnails, once there is an index
            write_video(archive / f"{name}.mp4", [70 + number, 80, 90])
            if number == 0:
                prefect("deploy", "--name", "backfill")
            prefect("deployment", "run", "catalog/backfill", "--watch", "--watch-interval", "1")
            status = catalog.status()
            new = catalog.search("a dog", path=f"{name}.mp4")
            assert (status["recipe"], status["runs"][0]["processed"], len(status["features"]), len(new)) == (
                name,
                1,
                folders,
                3,
            )
            assert read(folder, "thumbnails").model.str.startswith(f"{name}-dvtg").sum() == status["videos"]
            assert {f"{name}-dvtg", "search-by-video"} <= set(read(folder, "metrics").method)
            assert find_model(open_store(folder), f"{name}-w2vvpp").settings["text"] == (
                "bow-w2v-bert" if name == "paper" else "bow"
            )
    assert len(read(folder, f"features/{status['encoder']}").vector[0]) == 128
    assert catalog.verify()["ok"]
