"""A plain install, with no torch."""

import itertools
import json
import os
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import distribution, packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version
from support.lean import lean_env
from support.processes import cli, cli_json
from support.tables import counts, read

from reelmill.models import extras
from reelmill.models.encoders import load_encoder
from reelmill.models.encoders.contract import EncoderId, ModelError

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
PINS = [Requirement(line) for line in (ROOT / "constraints.txt").read_text().splitlines() if not line.startswith("#")]
COMMAND = "-m pip install 'reelmill[torch]'"


def installed_by(*wanted):
    """The names of these requirements, and of all that they bring."""
    seen = set()
    waiting = [Requirement(line) for line in wanted]
    while waiting:
        requirement = waiting.pop()
        name = canonicalize_name(requirement.name)
        if requirement.marker and not requirement.marker.evaluate():
            continue
        for extra in {"", *requirement.extras} - {extra for known, extra in seen if known == name}:
            seen.add((name, extra))
            if name == "reelmill":
                waiting += map(Requirement, PROJECT["optional-dependencies"].get(extra, PROJECT["dependencies"]))
                continue
            for brought in map(Requirement, distribution(name).requires or ()):
                if not brought.marker or brought.marker.evaluate({"extra": extra}):
                    brought.marker = None
                    waiting.append(brought)
    return {name for name, _ in seen} - {"reelmill"}


def test_the_check_looks_for_what_the_extra_installs_and_a_plain_install_has_none_of_it():
    homes = packages_distributions()
    checked = {canonicalize_name(name) for module in extras.MODULES["torch"] for name in homes[module]}
    assert checked == {Requirement(line).name for line in PROJECT["optional-dependencies"]["torch"]}
    assert not checked & installed_by("reelmill")


def test_each_floor_is_the_release_that_the_tests_run_on():
    pins = {canonicalize_name(pin.name): Version(str(pin.specifier).removeprefix("==")) for pin in PINS}
    lines = [*PROJECT["dependencies"], *itertools.chain(*PROJECT["optional-dependencies"].values())]
    for wanted in map(Requirement, lines):
        if pinned := pins.get(canonicalize_name(wanted.name)):
            assert pinned in wanted.specifier, wanted
            for floor in (Version(each.version) for each in wanted.specifier if each.operator == ">="):
                assert floor.release[:2] == pinned.release[:2], wanted


def test_everything_that_the_tests_install_is_pinned():
    pinned = {canonicalize_name(pin.name) for pin in PINS}
    assert installed_by("reelmill[test]") - pinned <= {"setuptools"}  # which `pip freeze` leaves out


def test_it_runs_on_the_cpu_and_every_summary_tells_of_the_idle_gpu(prefect_server, archive, folder, tiny, tmp_path):
    (recipe := tmp_path / "r.yaml").write_text(tiny.read_text().replace("device: cpu", "previews: true"))
    env = lean_env(tmp_path, gpu=True)
    first = cli_json("run", archive, "--catalog", folder, "--recipe", recipe, env=env)
    assert counts(first) == (3, 0, 0)
    assert read(folder, "thumbnails").preview.notna().all()
    (note,) = first["notes"]
    assert "NVIDIA GPU is not used" in note
    assert COMMAND in note
    assert note in cli("run", archive, "--catalog", folder, env=env).stdout


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ("device: gpu", "GPU"),
        (f"objects: {{revision: '{'0' * 40}'}}", "objects"),
        (f"speech: {{revision: '{'0' * 40}'}}", "speech"),
        (f"features: {{a: {{family: timm, model: timm/resnet18.a1_in1k, revision: '{'0' * 40}'}}}}", "resnet18"),
        ("features: {a: {family: timm, model: resnet18}}", "resnet18"),
    ],
    ids=["gpu", "objects", "speech", "timm", "timm architecture"],
)
def test_a_recipe_that_needs_torch_says_so_before_any_work(archive, folder, tiny, tmp_path, settings, named):
    (recipe := tmp_path / "r.yaml").write_text(tiny.read_text().replace("device: cpu", settings))
    done = cli("run", archive, "--catalog", folder, "--recipe", recipe, status=2, env=lean_env(tmp_path))
    assert named in done.stderr
    assert COMMAND in done.stderr
    assert not folder.exists()


def test_a_catalog_whose_recipe_has_objects_opens_searches_and_purges(folder, tmp_path):
    shutil.copytree(ROOT / "tests" / "data_catalog" / "format-1-logs", folder)
    video_id = read(folder, "videos").video_id[0]
    options = {"env": lean_env(tmp_path), "cwd": tmp_path}
    assert video_id in {hit["video_id"] for hit in cli_json("search", f"like:{video_id}#0", **options)}
    cli("remove", video_id, **options)
    assert video_id not in set(read(folder, "videos").video_id)
    cli("status", **options)


def test_loading_an_encoder_for_a_query_says_that_it_needs_torch(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ModelError, match=r"encoder timm/absent needs .*reelmill\[torch\]"):
        load_encoder(EncoderId("timm", "timm/absent", "0" * 40))


def test_blas_and_arrow_keep_to_a_quota_below_the_hosts_cores(tmp_path):
    script = f"""
import itertools
import json, os, numpy, pyarrow, threadpoolctl
from reelmill.models.runtime import machine
os.cpu_count = lambda: 64
machine._cpu_quotas = lambda: [1]
pyarrow.set_cpu_count(64)
threadpoolctl.threadpool_limits(8)
import reelmill
reelmill.Catalog({str(tmp_path)!r})
print(json.dumps([pyarrow.cpu_count(), *(pool["num_threads"] for pool in threadpoolctl.threadpool_info())]))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert set(json.loads(done.stdout)) == {1}


@pytest.mark.parametrize(("in_ci", "verdict"), [("true", "1 failed"), ("", "1 skipped")])
def test_a_test_without_its_reference_data_fails_in_ci_and_skips_elsewhere(tmp_path, in_ci, verdict):
    (tests := tmp_path / "clone" / "tests" / "support").mkdir(parents=True)
    shutil.copy(ROOT / "tests" / "support" / "media.py", tests)
    (tests / "test_it.py").write_text("from media import needs_data\n@needs_data\ndef test_it(tmp_path): pass\n")
    command = [sys.executable, "-m", "pytest", "-q", "--basetemp", tmp_path / "temp"]
    done = subprocess.run(command, cwd=tests, env=os.environ | {"CI": in_ci}, capture_output=True, text=True)
    assert verdict in done.stdout
    assert "../shared/data is absent" in done.stdout or not in_ci
