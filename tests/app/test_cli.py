import os
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image
from support.media import write_video
from support.processes import cli, cli_json, free_port
from support.tables import counts, read

from reelmill.cli import app, evaluate, train

ROOT = Path(__file__).parents[2]
COMMANDS = [
    [*group, command.callback.__name__.replace("_", "-")]
    for *group, typer in ([app], ["evaluate", evaluate.app], ["train", train.train])
    for command in typer.registered_commands
]


def test_the_demo_finds_the_cat_with_the_real_model_and_no_server(tmp_path):
    serverless = {k: v for k, v in os.environ.items() if k != "PREFECT_API_URL"} | {
        "PREFECT_HOME": str(tmp_path / "home")
    }
    done = subprocess.run(
        [sys.executable, ROOT / "examples" / "demo.py", tmp_path], env=serverless, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "Processed 3 videos (18 clips" in done.stdout
    assert not [
        line for line in done.stderr.splitlines() if any(w in line for w in ("Warning", "WARNING", "ERROR", "INFO"))
    ]
    assert Image.open(tmp_path / "thumbnail.webp").n_frames > 10
    catalog = ["--catalog", tmp_path / "catalog"]
    assert cli_json("thumbnail", "morning", "a cat", *catalog)["clips"] == [2, 3]
    (hit,) = cli_json("search", "a rocket on its launch pad", "--by", "video", "--top", 1, *catalog)
    assert (Path(hit["path"]).name, hit["clip"] // 2) == ("space.mp4", 1)
    assert list(read(tmp_path / "catalog", "clips").shot) == [0, 0, 1, 1, 2, 2] * 3


@pytest.mark.parametrize("command", COMMANDS, ids=" ".join)
def test_every_command_has_an_example_and_json(command):
    text = " ".join(cli(*command, "--help").stdout.split())
    assert f"Example: reelmill {' '.join(command)}" in text
    assert "--json" in text


def test_the_commands_print_what_python_returns(catalog, folder, archive, tiny, tmp_path):
    write_video(archive / "evil\x1b[2J[bold].mp4", [70])
    (archive / "bad.mp4").touch()
    done = cli("run", "archive", "--recipe", tiny, cwd=tmp_path)
    assert "Processed 4 videos (10 clips" in done.stdout
    assert "bad.mp4: the file is empty" in done.stdout
    assert done.stderr == ""
    assert counts(cli_json("run", "archive", cwd=tmp_path)) == (0, 5, 0)
    assert cli_json("search", "a dog", cwd=tmp_path) == catalog.search("a dog")
    assert cli_json("status", cwd=tmp_path) == catalog.status()
    assert "Rejects: 1 empty" in cli("status", cwd=tmp_path).stdout
    assert "evil\\x1b[2J[bold].mp4" in cli("search", "a dog", cwd=tmp_path).stdout
    (tmp_path / "captions.csv").write_text("video,caption\na,a dog\nx,a\ny,a\n")
    assert cli_json("evaluate", "retrieval", "--captions", "captions.csv", cwd=tmp_path)["median_rank"] is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["search", "a dog"], "no catalog here"),
        (["run", "nowhere"], "nowhere: no such file or folder"),
        (["run", ".", "--recipe", "fast"], "no such recipe"),
        (["run", ".", "--since", "31/12/2026"], "is not a date"),
        (["run", ".", "--prune", "--limit", "1"], "only a whole listing"),
        (["evaluate", "avs", "--qrels", "q", "--run", "r"], "q: cannot read it"),
    ],
)
def test_bad_input_exits_2_with_one_message_and_leaves_nothing(tmp_path, prefect_server, arguments, message):
    (line,) = cli(*arguments, status=2, cwd=tmp_path).stderr.splitlines()
    assert message in line
    assert not list(tmp_path.iterdir())


def test_a_failed_run_still_prints_its_counts(archive, tiny, tmp_path):
    env = os.environ | {"PREFECT_API_URL": f"http://127.0.0.1:{free_port()}/api"}
    assert counts(cli_json("run", archive, "--recipe", tiny, status=1, env=env, cwd=tmp_path)) == (0, 0, 0)


def test_a_model_that_cannot_be_had_blames_no_video(archive, folder, tmp_path, prefect_server):
    env = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    done = cli("run", archive, "--catalog", folder, status=2, env=env)
    assert ("could not download" in done.stderr, done.stdout.startswith("Processed 0 videos")) == (True, True)
    assert read(folder, "rejects").empty


def test_searching_imports_neither_prefect_nor_torch(filled, folder):
    script = f"import reelmill, sys; reelmill.Catalog({str(folder)!r}).search('a'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"prefect", "distributed", "torch", "transformers"}.intersection(loaded)


def test_a_command_that_has_imported_triton_exits_without_a_list_of_leaks():
    pytest.importorskip("triton")
    script = "import triton, reelmill.cli; reelmill.cli.main()"
    done = subprocess.run([sys.executable, "-c", script, "--version"], capture_output=True, text=True, check=True)
    assert done.stderr == ""
