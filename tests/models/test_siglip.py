import os
import platform
from dataclasses import replace

import numpy as np
import pytest
import skimage.data
import torch
import transformers
from PIL import Image
from support.tiny_model import write_tiny_model

from reelmill import ModelError
from reelmill.data_catalog.encoder_settings import DEFAULT_MODEL, DEFAULT_REVISION
from reelmill.models.cache import cache_folder
from reelmill.models.encoders import load_encoder
from reelmill.models.encoders.contract import EncoderId
from reelmill.models.encoders.rehearsal import rehearse
from reelmill.models.runtime import cpu, hub, torch_lanes
from reelmill.models.runtime.conversions import FOLDER

REAL = EncoderId("siglip", DEFAULT_MODEL, DEFAULT_REVISION)


def photographs(side):
    names = ["astronaut", "coffee", "chelsea", "rocket", "page", "camera"]
    images = (Image.fromarray(getattr(skimage.data, name)()).convert("RGB") for name in names)
    return np.stack([image.resize((side, side), Image.Resampling.BILINEAR) for image in images])[:, None]


def reference(folder, pictures, token_ids):
    model = transformers.SiglipModel.from_pretrained(folder, dtype=torch.float32)
    with torch.inference_mode():
        output = model(
            input_ids=torch.tensor(token_ids), pixel_values=torch.tensor(pictures[:, 0]).permute(0, 3, 1, 2) / 127.5 - 1
        )
    return output.image_embeds.numpy(), output.text_embeds.numpy()


@pytest.fixture
def small(tiny):
    return encoder_of(tiny)


def encoder_of(recipe):
    folder = str(recipe.with_suffix(""))
    return load_encoder(EncoderId("siglip", folder, hub.current_revision(folder)))


def test_the_real_model_agrees_with_transformers():
    encoder = load_encoder(REAL)
    pictures = photographs(224)
    sentences = ["A cat.", "Zoë's 3 CAFÉS, 動画!", "word " * 100]
    folder = hub.model_file(REAL, "tokenizer.json").parent
    hub.model_file(REAL, "tokenizer_config.json")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    ids = tokenizer(
        [s.lower().strip() for s in sentences], padding="max_length", max_length=64, truncation=True
    ).input_ids
    picture_vectors, sentence_vectors = reference(folder, pictures, ids)

    np.testing.assert_allclose(encoder.encode_sentences(sentences), sentence_vectors, atol=1e-4)
    np.testing.assert_allclose(encoder.cpu_tower("fp32")(pictures[:2]), picture_vectors[:2], atol=1e-4)
    for path in encoder.int8_paths():
        cosines = (encoder.cpu_tower(path)(pictures) * picture_vectors).sum(axis=1)
        assert cosines.mean() >= 0.99
        assert cosines.min() >= 0.97


def test_every_runtime_computes_the_same_tower(small):
    pictures = photographs(small.view.side)
    device = torch.device("cpu")
    picture_vectors, sentence_vectors = reference(small.identity.model, pictures, [small.tokens("a red dog")])
    np.testing.assert_allclose(small.encode_sentences(["A  red dog"]), sentence_vectors, atol=1e-5)
    np.testing.assert_allclose(small.cpu_tower("fp32")(pictures), picture_vectors, atol=1e-5)
    in_half = torch_lanes.lane(small.tower(device, torch.float16), small.view, device, torch.float16)
    np.testing.assert_allclose(in_half(pictures), picture_vectors, atol=0.01)


@pytest.mark.parametrize(
    "differences",
    [
        {"side": 38, "vision": {"patch_size": 7}},
        {"vision": {"hidden_size": 144, "intermediate_size": 538}, "text": {"projection_size": 144}},
        {
            "vision": {"hidden_size": 384, "intermediate_size": 538, "num_attention_heads": 16},
            "text": {"projection_size": 384},
        },
        {"vision": {"num_attention_heads": 4, "num_hidden_layers": 2}, "text": {"num_attention_heads": 1}},
        {"vision": {"hidden_act": "gelu", "layer_norm_eps": 0.01}, "text": {"layer_norm_eps": 0.001}},
        {"max_shard_size": "100KB"},
        {"dtype": torch.bfloat16},
        {"dtype": torch.float16},
    ],
    ids=[
        "side no multiple of the patch",
        "widths",
        "widths for the kernel",
        "heads",
        "activation and epsilon",
        "shards",
        "bf16",
        "fp16",
    ],
)
def test_siglips_of_other_shapes_and_formats_agree_with_transformers(tmp_path, monkeypatch, differences):
    encoder = encoder_of(write_tiny_model(tmp_path / "model", 2, **differences))
    pictures = photographs(differences.get("side", 32))
    picture_vectors, sentence_vectors = reference(encoder.identity.model, pictures, [encoder.tokens("a red dog")])
    np.testing.assert_allclose(encoder.encode_sentences(["a red dog"]), sentence_vectors, atol=1e-5)
    np.testing.assert_allclose(encoder.cpu_tower("fp32")(pictures), picture_vectors, atol=1e-5)
    in_torch = torch_lanes.on_cpu(encoder.tower, encoder.view)
    np.testing.assert_allclose(in_torch(pictures), picture_vectors, atol=1e-5)
    for path in encoder.int8_paths():
        assert (encoder.cpu_tower(path)(pictures) * picture_vectors).sum(axis=1).min() > 0.99


def test_siglip_1_reads_sentences_as_its_own_tokenizer_does(tmp_path):
    recipe = write_tiny_model(tmp_path / "model", 3)
    spiece = hub.model_file(EncoderId("siglip", "google/siglip-base-patch16-224", "main"), "spiece.model")
    (tmp_path / "model" / "tokenizer.model").unlink()
    (tmp_path / "model" / "spiece.model").write_bytes(spiece.read_bytes())
    sentences = ["A cat.", "Zoë's 3 CAFÉS,  well-lit!", "(a dog)", "word " * 100]
    tokenizer = transformers.SiglipTokenizer(str(spiece))
    expected = tokenizer(sentences, padding="max_length", max_length=16, truncation=True).input_ids
    assert list(map(encoder_of(recipe).tokens, sentences)) == expected


@pytest.mark.skipif(
    not torch.cuda.is_available() and "NEEDS_GPU" not in os.environ, reason="no GPU; NEEDS_GPU=1 insists"
)
def test_the_gpu_agrees_with_the_cpu(small):
    pictures = photographs(small.view.side)
    model = small.picture_model(threads=1, device="cuda:0", exact=False)
    assert (model.device, model.precision) == ("cuda", "fp16")
    for lane in model.lanes:
        np.testing.assert_allclose(lane(pictures), small.cpu_tower("fp32")(pictures), atol=0.01)


@pytest.mark.parametrize(
    ("int8_vector", "int8_work", "chosen"), [([1, 0], 1, "int8"), ([0.6, 0.8], 1, "fp32"), ([1, 0], 10**7, "fp32")]
)
def test_int8_is_chosen_only_where_it_is_faithful_and_faster(int8_vector, int8_work, chosen):
    def load(precision):
        vector, work = (int8_vector, int8_work) if precision == "int8" else ([1, 0], 10**6)
        return lambda pictures: (sum(range(work)), np.array([vector] * len(pictures)))[1]

    name = f"trial-{chosen}-{int8_work}"
    assert cpu.fastest_faithful(name, ["int8"], load, 32) == chosen
    assert cpu.fastest_faithful(name, ["int8"], None, 32) == chosen  # remembered, so nothing is loaded


def test_a_path_that_cannot_run_is_passed_over_but_a_full_disk_decides_nothing(caplog):
    failures = [RuntimeError("no such instruction"), OSError("disk full")]

    def load(path):
        if path == "broken":
            raise failures.pop()
        return lambda pictures: (sum(range(10**6 if path == "fp32" else 1)), np.array([[1, 0]]))[1]

    with pytest.raises(ModelError, match="disk full"):
        cpu.fastest_faithful("trial-broken", ["broken", "int8"], load, 32)
    assert cpu.fastest_faithful("trial-broken", ["broken", "int8"], load, 32) == "int8"
    assert "broken does not run on this CPU (no such instruction)" in caplog.text


def test_machine_code_that_crashes_ends_only_its_rehearsal(tmp_path):
    shape = {"vision": {"hidden_size": 128, "num_attention_heads": 2}, "text": {"projection_size": 128}}
    encoder = encoder_of(write_tiny_model(tmp_path / "model", 2, **shape))
    rehearse(encoder.identity, "int8")
    assert (cache_folder() / FOLDER / f"{encoder.identity.name}.pictures.int8").exists()
    with pytest.raises(RuntimeError, match="crashed"):
        rehearse(encoder.identity, "dotprod" if platform.machine() == "x86_64" else "avx2")


def test_a_model_folder_that_changed_is_refused(small):
    with pytest.raises(ModelError, match="files changed"):
        load_encoder(replace(small.identity, revision="0" * 40))
