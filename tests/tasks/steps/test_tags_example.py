"""examples/tags, installed as a user would install it."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
from support.manual import ROOT, blocks_in
from support.processes import cli, cli_json
from support.tables import read

import reelmill

EXAMPLE = ROOT / "examples" / "tags"
# The command line, killed as soon as it has put a file with rows into `tags`, and so before it has marked them.
DOOMED = """
import os, signal
from reelmill.cli import main
from reelmill.data_catalog.writer import Writer
real = Writer.adopt
Writer.adopt = lambda *given: (real(*given), os.kill(os.getpid(), signal.SIGKILL))
main()
"""


@pytest.fixture
def installed(site, tmp_path):
    source = shutil.copytree(EXAMPLE, tmp_path / "source")  # building leaves files behind
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", *offline, "--target", site, source], check=True)


def tags(*labels):
    return f"{{tags: {{labels: {list(labels)}, min_score: -1}}}}"


def clips(hits):
    return sorted((hit["video_id"], hit["clip"]) for hit in hits)


def test_the_example_is_short_and_is_what_the_manual_shows():
    assert sum(len(file.read_text().splitlines()) for file in EXAMPLE.glob("*.*") if file.is_file()) < 80
    (shown,) = blocks_in("docs/extending.md", "py", having="Tags")
    assert shown in (EXAMPLE / "reelmill_tags.py").read_text()


def test_tags_from_installing_to_uninstalling(installed, filled, folder, archive, site, with_steps, scheduler):
    def others():
        tables = (file for file in folder.rglob("*.parquet") if file.parent.name not in ("tags", "finished"))
        return {file: file.stat().st_mtime_ns for file in tables}

    before = others()
    summary = filled.run(archive, recipe=with_steps(tags("kitchen")))
    assert (summary["processed"], summary["made"], others()) == (0, {"tags": 3}, before)
    assert filled.run(archive)["made"] == {}
    assert len(filled.search("a dog tags:Kitchen")) == 9
    assert filled.search("tags:kitch") == filled.search("tags:garden") == []
    with pytest.raises(reelmill.InputError, match=r"no operator or field tag, .*said:, text:, tags:"):
        filled.search("tag:kitchen")

    # Killed with new rows in place, and then given the old settings again.
    command = ["run", archive, "--catalog", folder, "--recipe", with_steps(tags("garden"))]
    assert subprocess.run([sys.executable, "-P", "-c", DOOMED, *command]).returncode == -9
    assert (set(read(folder, "tags").tag), filled.verify()["ok"]) == ({"garden"}, True)
    assert filled.run(archive, recipe=with_steps(tags("kitchen")))["made"] == {"tags": 3}
    assert (list(read(folder, "tags").tag), list(folder.glob("_writers/*"))) == (["kitchen"] * 9, [])

    labels = ["red car", "dark sea"]
    assert filled.run(archive, recipe=with_steps(tags(*labels)), scheduler=scheduler)["made"] == {"tags": 3}
    scores = [{(h["video_id"], h["clip"]): h["score"] for h in filled.search(f"a photo of a {x}.")} for x in labels]
    best = {clip: labels[np.argmax([each[clip] for each in scores])] for clip in scores[0]}
    assert {(row.video_id, row.clip): row.tag for row in read(folder, "tags").itertuples()} == best
    label = best[min(best)]
    assert clips(filled.search(f'tags:"{label}"')) == sorted(clip for clip in best if best[clip] == label)
    assert filled.search(f'tags:"{" ".join(label.split()[::-1])}"') == filled.search("tags:kitchen") == []

    removed = filled.remove("b")["video_id"]
    assert (len(read(folder, "tags")), removed in set(read(folder, "tags").video_id)) == (6, False)

    shutil.rmtree(site)
    assert cli_json("verify", "--catalog", folder)["ok"]
    cli("remove", "a.mp4", "--catalog", folder)
    left = read(folder, "tags")
    assert len(left) == 4
    assert "c.mkv" in cli("search", f'tags:"{left.tag[0]}"', "--catalog", folder).stdout
    with pytest.raises(reelmill.InputError, match=r"step tags is not installed.*install reelmill-tags"):
        filled.run(archive)
