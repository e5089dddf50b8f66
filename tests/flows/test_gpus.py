"""Whole runs on this machine, with GPUs that are made to fail."""

import itertools
import time

import numpy as np
import pytest
from support import pretend_gpus
from support.stand_ins import TOPICS, write_bigfile
from support.tables import counts, read
from support.tiny_model import write_tiny_model

import reelmill
from reelmill.data_catalog.store import open_store
from reelmill.tasks.lifecycle.devices import try_devices
from reelmill.tasks.lifecycle.recipes import choose_recipe
from reelmill.tasks.train import ablation_cell

SEEDS = itertools.count(100)


def recipe_with(device, folder):
    """A model of its own, since a process remembers each model's trial."""
    recipe = write_tiny_model(folder / "model", next(SEEDS))
    recipe.write_text(recipe.read_text().replace("device: cpu", f"device: {device}"))
    return recipe


@pytest.mark.parametrize(
    ("fault", "why"),
    [("old driver", "driver on your system is too old"), ("old gpu", "no kernel image"), ("wrong", "cosine")],
)
def test_a_gpu_that_fails_its_trial_is_left_alone(catalog, folder, archive, tmp_path, monkeypatch, fault, why):
    pretend_gpus.install(monkeypatch, fault)
    with pytest.raises(reelmill.ModelError, match=f"cuda:0 of .* cannot run .*{why}"):
        catalog.run(archive, recipe=(recipe := recipe_with("gpu", tmp_path)))
    assert not len(read(folder, "videos"))
    (trial,) = try_devices(store := open_store(tmp_path / "new"), choose_recipe(store, str(recipe)))
    assert why in trial.problem

    recipe.write_text(recipe.read_text().replace("device: gpu", "device: auto"))
    summary = catalog.run(archive, recipe=recipe)
    assert counts(summary) == (3, 0, 0)
    assert set(read(folder, "features").device) == {"cpu"}
    (note,) = (note for note in summary["notes"] if "cuda:0" in note)
    assert all(words in note for words in ("left alone", "the CPU ran", why))


def test_the_sound_gpus_do_the_work_of_a_faulty_one(catalog, folder, archive, tmp_path, monkeypatch):
    clips = pretend_gpus.install(monkeypatch, "wrong", "sound")
    summary = catalog.run(archive, recipe=recipe_with("auto", tmp_path))
    assert clips == {"cuda:0": pretend_gpus.TRIAL_CLIPS, "cuda:1": pretend_gpus.TRIAL_CLIPS + summary["clips"]}
    assert "another GPU ran" in summary["notes"][1]


def test_a_local_run_that_loses_its_gpu_ends_on_the_cpu(catalog, folder, archive, tmp_path, monkeypatch):
    pretend_gpus.install(monkeypatch, f"dies:{tmp_path / 'died'}")
    summary = catalog.run(archive, recipe=recipe_with("auto", tmp_path))
    assert (counts(summary), summary["pending"]) == ((3, 0, 0), 0)
    assert set(read(folder, "features").device) == {"cpu"}
    assert "failed during the work (CUDA error: an illegal memory access" in summary["notes"][0]


def test_the_cells_of_an_ablation_spread_over_the_gpus(catalog, tmp_path, monkeypatch):
    pretend_gpus.install(monkeypatch, "sound", "sound")
    ids = [f"v{number}" for number in range(30)]
    catalog.import_features(write_bigfile(tmp_path / "made", ids, np.random.default_rng(0).normal(size=(30, 8))))
    (captions := tmp_path / "captions.txt").write_text("".join(f"{i}#0 a {TOPICS[n % 2]}\n" for n, i in enumerate(ids)))
    (test := tmp_path / "test.txt").write_text("\n".join(ids[:5]))
    running = []
    most = {}
    run_cell = ablation_cell.run_cell

    def watched(cell, context):
        running.append(context.device)
        most[context.device] = max(most.get(context.device, 0), running.count(context.device))
        time.sleep(1)
        run_cell(cell, context)
        running.remove(context.device)

    monkeypatch.setattr(ablation_cell, "run_cell", watched)
    report = catalog.ablate(
        "w2vvpp", captions=captions, test=test, variants=["bow"], seeds=6, dim=4, epochs=1, workers=8
    )
    assert set(most) == {"cuda:0", "cuda:1"}
    assert max(most.values()) <= 2
    assert report["notes"] == ["A pretend GPU ran the training, after it agreed with the CPU."]
