"""Every model and every training keeps its tensors on one device, by torch's fake CUDA tensors."""

import json

import numpy as np
import pytest
import torch
from support.fake_cuda import fake_cuda
from support.stand_ins import (
    TOPICS,
    write_activitynet,
    write_c3d,
    write_glove,
    write_open_clip,
    write_roberta,
    write_timm,
    write_transformers,
)
from support.tiny_model import write_tiny_model

import reelmill
from reelmill.data_catalog.encoder_settings import EncoderSettings
from reelmill.data_catalog.store import open_store
from reelmill.models import detector
from reelmill.models.encoders import load_encoder
from reelmill.models.runtime import cuda, hub, torch_lanes
from reelmill.models.whisper import in_torch, window
from reelmill.tasks.lifecycle.pinning import pinned_encoder
from reelmill.tasks.search.spaces import identity_of
from reelmill.tasks.train.examples import Labels
from reelmill.tasks.train.job import TrainingContext, plan_training
from reelmill.tasks.train.run import learn

GPU = torch.device("cuda:1")  # not the default one


def test_the_fake_gpu_refuses_a_tensor_that_was_left_behind():
    with pytest.raises(RuntimeError, match="device"), fake_cuda():
        torch.ones(3).to(GPU) + torch.ones(3)


@pytest.mark.parametrize("family", ["siglip", "timm", "c3d", "clip", "naflex", "dinov2", "open_clip"])
def test_an_encoder_stays_on_its_gpu(tmp_path, family):
    folder = tmp_path / "model"
    settings = {"model": str(folder)}
    if family == "siglip":
        write_tiny_model(folder, 0)
    elif family == "timm":
        settings |= {"model": str(write_timm(folder, 0)), "crops": 10}
    elif family == "c3d":
        settings |= {"model": str(write_c3d(folder)), "family": "c3d"}
    else:
        write_open_clip(folder) if family == "open_clip" else write_transformers(folder, family)
    encoder = load_encoder(identity_of(pinned_encoder(EncoderSettings(**settings), ())))
    view = encoder.view
    clip = np.zeros((view.frames, view.side + 8 * (view.crops > 1), view.side, 3), np.uint8)
    with fake_cuda(), torch.no_grad():
        pixels = torch_lanes.as_batch([clip] * 3, view, GPU).permute(0, 1, 4, 2, 3).half()
        vectors = encoder.tower(GPU, torch.float16)(pixels)
    assert (vectors.device, len(vectors)) == (GPU, 4)


@pytest.fixture
def unchecked(monkeypatch):
    monkeypatch.setattr(cuda, "check_agreement", lambda *_: None)


def test_the_detector_stays_on_its_gpu(unchecked):
    model = "facebook/detr-resnet-50"
    folder = hub.model_folder(model, hub.current_revision(model), detector.FILES)
    with fake_cuda():
        found = list(detector._in_torch(folder, str(GPU))([np.zeros((64, 96, 3), np.uint8)] * 2))
    assert [tuple(boxes.numpy().shape) for *_, boxes in found] == [(100, 4)] * 2


def test_whisper_stays_on_its_gpu(unchecked, monkeypatch):
    model = "openai/whisper-tiny"
    folder = hub.model_folder(model, hub.current_revision(model), window.FILES)
    with fake_cuda():
        whisper = in_torch.TorchWhisper(model, folder, str(GPU))
        sound = np.zeros(window.RATE, np.float32)
        assert len(whisper._transcripts([window.Windows([sound])] * 2)) == 2
        (word,) = whisper._words(whisper._encoded([sound]), len(sound), "en", [2425])
        assert word.text == " Hello"


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("w2vvpp", {"text": "bow-w2v-gru", "dim": 8}),
        ("w2vvpp", {"text": "bow-bert", "dim": 8, "loss": "softmax", "feature_dropout": 0.1}),
        ("w2vvpp", {"text": "bert", "dim": 8, "freeze_bert": True}),
        ("guided-dvtg", {"variant": "guided", "width": 1 / 64}),
        ("guided-dvtg", {"variant": "guided", "width": 1 / 64, "bert": True}),
        ("guided-dvtg", {"variant": "in-fcsn-concat", "width": 1 / 64}),
        ("guided-dvtg", {"variant": "guided-fine", "width": 1 / 64}),
        ("guided-dvtg", {"variant": "fcsn", "width": 1 / 64}),
    ],
)
def test_a_training_stays_on_its_gpu(tmp_path, folder, kind, settings):
    random = np.random.default_rng(0)
    features = {f"v_{number}": random.normal(size=(15, 8)) for number in range(20)}
    reelmill.Catalog(folder).import_features(write_activitynet(tmp_path / "c3d.hdf5", features), fps=8)
    lines = (f"{name}\t[0,16]\ta {TOPICS[n % 2]}\t{json.dumps([[1, 2]])}\n" for n, name in enumerate(features))
    (labels := tmp_path / "annotations.txt").write_text("".join(lines))
    if "bert" in str(settings):
        settings = settings | {"bert": str(write_roberta(tmp_path / "bert"))}
    else:
        settings = settings | {"word_vectors": str(write_glove(tmp_path / "glove.txt"))}
    job = plan_training(open_store(folder), kind, Labels(annotations=str(labels)), settings | {"epochs": 1}, None)
    with fake_cuda():
        learned = learn(job, TrainingContext(device=str(GPU)))
    assert learned.card.stopped_by == "epochs"
