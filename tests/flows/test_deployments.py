"""The README's deployment commands, against a real Prefect server and worker."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import httpx
from support.processes import started, wait_until
from support.tables import read

import reelmill

ROOT = Path(__file__).parents[2]


def test_the_readme_goes_from_nothing_to_a_watched_nightly_run(prefect_server, tmp_path, archive, tiny):
    (block,) = [
        b for b in re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.S) if "deploy --all" in b
    ]
    # The fixture has done the lines that start the server and name it.
    lines = [
        line.partition("  #")[0].strip() for line in block.splitlines() if not re.search("server start|API_URL", line)
    ]
    (worker,) = [line for line in lines if line.endswith("&")]
    exports = [line for line in lines if line.startswith("export")]
    archive.rename(tmp_path / "videos")
    shutil.copy(ROOT / "prefect.yaml", tmp_path)
    home = os.environ | {"HOME": str(tmp_path), "PREFECT_WORKER_QUERY_SECONDS": "1"}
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
        return httpx.post(f"{prefect_server}/{what}/filter", json=query).json()

    shell(*lines[: lines.index(worker)])
    with started("bash", "-c", worker.removesuffix("&"), env=home, cwd=tmp_path):
        shell(*exports, *lines[lines.index(worker) + 1 :])
        assert catalog.status()["videos"] == 3
        shell("prefect deployment run evaluate/evaluate --watch --watch-interval 1")
    assert read(tmp_path / "catalog", "metrics").run_id.nunique() == 3

    deployments = {deployment["name"]: deployment for deployment in ask("deployments")}
    assert deployments["nightly"]["global_concurrency_limit"]["limit"] == 1
    assert deployments["nightly"]["schedules"][0]["schedule"]["cron"] == "0 2 * * *"
    assert deployments["backfill"]["schedules"] == []
    of_nightly = {"deployments": {"name": {"any_": ["nightly"]}}}
    steps = {"discover", "make_plan", "extract", "commit", "build_index", "evaluate_recipe", "pick_thumbnails"}
    wait_until(lambda: {run["name"].rpartition("-")[0] for run in ask("task_runs", **of_nightly)} >= steps, "its tasks")
    (run,) = ask("flow_runs", **of_nightly, flow_runs={"state": {"type": {"any_": ["COMPLETED"]}}})
    (artifact,) = ask("artifacts", flow_runs={"id": {"any_": [run["id"]]}})
    assert re.search(r"\| extract \| \d+\.\d \|", artifact["data"])
    assert Path(re.search(r"\(<file://(.*?)>\)", artifact["data"])[1]).is_file()
