"""A family of encoders from another package."""

import json
import os
import subprocess
import sys

import pytest
from PIL import Image

import reelmill

PROJECT = """
[project]
name = "reelmill-colours"
version = "1"
entry-points."reelmill.encoders".colours = "colours:Colours"
"""
MODULE = """
from dataclasses import replace

import numpy as np
from reelmill import Encoder


class Colours(Encoder):
    settings = ("gamma",)
    cosine_scale = 5
    view = Encoder.View(8)

    @classmethod
    def pin(cls, identity):
        return replace(identity, revision="1")

    def picture_model(self, *, threads, device, exact):
        def encode(pictures):
            means = (pictures.mean(axis=(1, 2, 3)) + 1) ** dict(self.identity.options)["gamma"]
            return means / np.linalg.norm(means, axis=1, keepdims=True)

        return self.PictureModel([encode] * threads, 1, "cpu", "fp32")

    def encode_sentences(self, sentences):
        return np.array([[word in text for word in ("red", "green", "blue")] for text in sentences], np.float32)
"""


@pytest.fixture
def installed(tmp_path):
    (package := tmp_path / "package").mkdir()
    (package / "pyproject.toml").write_text(PROJECT)
    (package / "colours.py").write_text(MODULE)
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run([sys.executable, "-m", "pip", "install", *offline, "-t", tmp_path / "site", package], check=True)
    return tmp_path / "site"


def test_an_outside_family_is_searched_and_its_catalog_outlives_it(installed, catalog, folder, tmp_path):
    (pictures := tmp_path / "pictures").mkdir()
    for colour in ("red", "green", "blue"):
        Image.new("RGB", (32, 32), colour).save(pictures / f"{colour}.png")
    (recipe := tmp_path / "colours.yaml").write_text("encoder: {family: colours, model: rgb, options: {gamma: 2}}")
    script = (
        f"import reelmill; catalog = reelmill.Catalog({str(folder)!r}); "
        f"catalog.run({str(pictures)!r}, recipe={str(recipe)!r}, images=True, workers=1); "
        "print(catalog.search('green')[0]['path'])"
    )
    environment = os.environ | {"PYTHONPATH": str(installed)}
    said = subprocess.run([sys.executable, "-c", script], env=environment, stdout=subprocess.PIPE, check=True).stdout
    assert said.decode().strip() == str(pictures / "green.png")
    stored = json.loads((folder / "reelmill.json").read_text())["active"]["encoder"]
    assert (stored["cosine_scale"], stored["options"]) == (5, {"gamma": 2})

    # This process has no such family.
    assert catalog.status()["encoder"].startswith("rgb-")
    assert catalog.run(pictures)["skipped"] == 3
    catalog.remove(pictures / "red.png")
    assert catalog.verify()["ok"]
    with pytest.raises(reelmill.ModelError, match="install the package reelmill-colours"):
        catalog.search("green")
