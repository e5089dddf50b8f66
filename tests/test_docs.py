"""The manual's examples, run as they stand, with a small model as the default.

The deployment commands are run in flows/test_deployments.py, and those for ActivityNet in tasks/train/test_dvtg.py.
"""

import re
import shutil

import distributed
import fsspec
import numpy as np
import pytest
import uvicorn
from support.manual import PAGES, ROOT, blocks_in, commands_in
from support.media import write_video
from support.stand_ins import TOPICS, write_bigfile, write_c3d
from typer.testing import CliRunner

import reelmill
from reelmill.cli import app
from reelmill.data_catalog import recipe, schemas

NAMES = ["bunny", *TOPICS]
BRIEF = {
    "serve": ["--port", "0"],
    "train": ["--epochs", "1"],
    "use": ["--force"],  # nine videos cannot show that a model works
    "ablate": ["--epochs", "1"],
    "simulate": ["--tasks", "5"],
}
FILES = {
    "captions.csv": "video,caption\n"
    + "".join(f"{name},a {name} {act}\n" for name in NAMES for act in ("runs", "sleeps")),
    "tv21.avs.txt": "661 a dog\n662 a cat\n",
    "shots.csv": "shot_id,video,start_s,end_s\nshot1_1,dog,0,2\nshot2_1,cat,0,2\n",
    "avs.qrels.main.tv21": "1661 0 shot1_1 1 1\n1662 0 shot2_1 1 1\n",
    "a.trec": "1661 Q0 shot1_1 1 1 a\n1662 Q0 shot1_1 1 1 a\n",
    "b.trec": "1661 Q0 shot1_1 1 1 b\n1662 Q0 shot2_1 1 1 b\n",
    "test.txt": "bunny\t[0,6]\ta dog\t[[1, 2], [2]]\n",
    "train.txt": "dog\t[0,6]\ta dog\t[[1], [3]]\n",
}


@pytest.fixture(scope="module")
def home(tmp_path_factory, tiny, prefect_server):
    """A home and working folder, with videos, their catalog, and the files that the examples name."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home)
        patch.setenv("HOME", str(home))
        patch.delenv("XDG_STATE_HOME", raising=False)
        patch.setitem(recipe.BUILT_IN, "default", tiny)
        for number, name in enumerate(NAMES):
            write_video(home / "videos" / f"{name}.mp4", range(3 * number, 3 * number + 3))
        (home / "videos" / "broken.mp4").write_bytes(bytes(3000))
        for name, text in FILES.items():
            (home / name).write_text(text)
        write_bigfile(home / "msrvtt" / "resnext101", ["video0", "video1"], np.eye(2))
        write_c3d(home / "c3d.pickle")
        reelmill.Catalog("catalog").run("videos")
        yield home


def run_all(commands):
    assert commands
    for arguments in commands:
        result = CliRunner().invoke(app, arguments + BRIEF.get(arguments[0], []), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        assert result.stdout, arguments


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        *(
            f"docs/{name}.md"
            for name in ("nightly", "monitoring", "search", "page", "thumbnails", "logs", "editing", "export")
        ),
    ],
)
def test_the_commands_run(home, page, monkeypatch):
    monkeypatch.setattr(uvicorn.Server, "run", lambda *_: None)  # or it would never end
    run_all(commands_in(page))


def test_the_first_recipe_renders_previews_and_encodes_nothing_again(home, monkeypatch, tmp_path):
    shutil.copytree("catalog", tmp_path / "catalog")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "previews.yaml").write_text(blocks_in("docs/recipes.md", "yaml")[0])
    run_all(commands_in("docs/recipes.md"))
    assert len(list(tmp_path.glob("catalog/previews/*/*.webp"))) == len(NAMES)
    assert reelmill.Catalog("catalog").status()["runs"][0]["processed"] == 0


def test_the_metadata_commands_run(home, monkeypatch, tmp_path):
    shutil.copytree("catalog", tmp_path / "catalog")
    shutil.copy("tv21.avs.txt", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(uvicorn.Server, "run", lambda *_: None)
    (tmp_path / "assets.csv").write_text(blocks_in("docs/metadata.md", "text")[0].replace(".webm", ".mp4"))
    run_all(commands_in("docs/metadata.md"))
    assert [hit["clip"] for hit in reelmill.Catalog("catalog").search("rights:restricted")] == [2]


def test_the_evaluation_commands_run(home):
    for name in ("default", "large"):
        (file := home / f"{name}.yaml").write_text("benchmarks: [{name: own, captions: captions.csv}]")
        reelmill.Catalog("catalog").evaluate_gate(file)
    for name in ("old-catalog", "new-catalog"):
        shutil.copytree("catalog", name)
    run_all(commands_in("docs/evaluation.md"))


def test_the_training_commands_run(home, monkeypatch, tmp_path):
    for name in ("catalog", "msrvtt"):
        shutil.copytree(name, tmp_path / name)
    shutil.copy("captions.csv", tmp_path)
    (tmp_path / "held-out.txt").write_text("dog\ncat\n")
    monkeypatch.chdir(tmp_path)
    elsewhere = commands_in("docs/training.md", having="filtered_anno")
    run_all([words for words in commands_in("docs/training.md") if words not in elsewhere])


def test_the_cluster_command_runs_on_a_cluster_and_a_bucket_of_our_own(home, bucket):
    fsspec.filesystem("s3").put(str(home / "videos" / "dog.mp4"), f"{bucket}/videos/dog.mp4")
    (words,) = commands_in("docs/clusters.md")
    loopback = dict.fromkeys(("dashboard_address", "worker_dashboard_address"), "127.0.0.1:0")
    with distributed.LocalCluster(
        processes=False, protocol="tcp://", host="127.0.0.1", n_workers=1, **loopback
    ) as ours:
        run_all(
            [[ours.scheduler_address if w.startswith("tcp:") else w.replace("s3://archive", bucket) for w in words]]
        )
    assert reelmill.Catalog(f"{bucket}/catalog").status()["videos"] == 1


@pytest.mark.parametrize(
    "block", [block for page in PAGES for block in blocks_in(page, "python")], ids=lambda b: b[:14]
)
def test_the_python_runs(home, block):
    exec(block, names := {})
    (result,) = (names[name] for name in ("hits", "clips", "rejects") if name in names)
    assert len(result)


def test_the_encoder_example_puts_a_colour_nearest_its_name():
    (block,) = blocks_in("docs/extending.md", "py", having="Encoder")
    exec(block, names := {})
    encoder = names["Colours"](None)
    (encode,) = encoder.picture_model(threads=1, device="cpu", exact=False).lanes
    green = np.full((1, 1, 8, 8, 3), (0, 200, 0), np.uint8)
    assert (encode(green) @ encoder.encode_sentences(["red", "green", "blue"]).T).argmax() == 1


def test_the_recipes_load(home):
    blocks = [block for page in PAGES for block in blocks_in(page, "yaml")]
    assert len(blocks) >= 5
    for block in blocks:
        (home / "example.yaml").write_text(block)
        assert recipe.load_recipe("example.yaml").name == "example"


@pytest.mark.parametrize("page", PAGES)
def test_what_a_page_points_to_is_there(page):
    text = (ROOT / page).read_text()
    for path in re.findall(r"(?<![\w/])(?:app|benchmarks|data_catalog|flows|models|tasks|tests)/[\w/]+\.py", text):
        assert (ROOT / path).is_file()
    for name, _, anchor in (link.partition("#") for link in re.findall(r"\]\((?!http)(.*?)\)", text)):
        target = (ROOT / page).parent / name if name else ROOT / page
        assert target.is_file()
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("table", schemas.SCHEMAS)
def test_every_column_is_documented(table):
    documented = re.findall(r"`([\w/]+)`", (ROOT / "docs/tables.md").read_text())
    assert {f"{table}/", *schemas.SCHEMAS[table].names} <= set(documented)


@pytest.mark.parametrize("name", ["Step", "Video", "StepContext"])
def test_all_that_a_step_can_use_is_documented(name):
    members = {member for member in dir(getattr(reelmill, name)) if not member.startswith("_")}
    assert members <= set(re.findall(r"[`.](\w+)[`(]", (ROOT / "docs/extending.md").read_text()))


def test_the_readme_links_to_every_page():
    assert set(re.findall(r"\((docs/\w+\.md)\)", (ROOT / "README.md").read_text())) == set(PAGES[1:])


def test_init_leaves_a_users_own_deployments_alone(tmp_path):
    assert reelmill.init(tmp_path) == reelmill.init(tmp_path)
    assert (tmp_path / "prefect.yaml").read_text() == (ROOT / "prefect.yaml").read_text()
    (tmp_path / "prefect.yaml").write_text("name: mine")
    with pytest.raises(reelmill.InputError, match="would be overwritten"):
        reelmill.init(tmp_path)
    assert (tmp_path / "prefect.yaml").read_text() == "name: mine"
