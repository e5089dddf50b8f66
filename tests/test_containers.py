"""What the container files promise, as far as it can be read from them."""

import re
import tomllib

import yaml
from support.manual import ROOT

from reelmill.data_catalog.constants import OVERDUE_HOURS


def test_compose_publishes_on_loopback_only():
    services = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"].values()
    assert {port.rsplit(":", 2)[0] for service in services for port in service.get("ports", ())} == {"127.0.0.1"}


def test_the_image_has_the_projects_python_and_is_not_root():
    text = (ROOT / "Dockerfile").read_text()
    assert set(re.findall(r"^FROM python:([\d.]+)", text, re.M)) == {(ROOT / ".python-version").read_text().strip()}
    assert int(re.findall(r"^USER (\d+)", text, re.M)[-1]) > 0  # Kubernetes can check only a number


def test_the_builder_is_sent_every_file_of_the_package():
    sent = set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.M))
    folders = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"].values()
    targets = (file.resolve() for folder in folders for file in (ROOT / folder).rglob("*"))  # some are links
    assert {target.relative_to(ROOT.resolve()).parts[0] for target in targets} <= sent


def test_prometheus_and_the_check_agree_on_what_is_overdue():
    assert f"> {OVERDUE_HOURS} * 3600" in (ROOT / "deploy/prometheus-rules.yaml").read_text()
