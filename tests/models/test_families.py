"""The transformers and OpenCLIP families, beside what their libraries give for the same picture."""

import json

import numpy as np
import open_clip
import pytest
import safetensors.torch
import skimage.data
import torch
import transformers
from PIL import Image
from support.stand_ins import write_open_clip, write_timm, write_transformers

from reelmill import InputError, ModelError
from reelmill.data_catalog.encoder_settings import EncoderSettings
from reelmill.data_catalog.store import open_store
from reelmill.models.encoders import load_encoder
from reelmill.models.runtime import receipts, torch_lanes
from reelmill.tasks.decode.clips import read_clips
from reelmill.tasks.decode.contract import Request
from reelmill.tasks.lifecycle.pinning import pinned_encoder
from reelmill.tasks.search.spaces import encode_texts, identity_of

PHOTO = Image.fromarray(skimage.data.chelsea())
SENTENCES = ["a dog", "a cat a piano", "a sea " * 20]


def pinned(model, stored=(), **settings):
    return pinned_encoder(EncoderSettings(model=str(model), **settings), stored)


def encoder_of(model):
    return load_encoder(identity_of(pinned(model)))


def seen(encoder, photo, folder):
    """As a run sees it: through the decoder."""
    photo.save(folder / "photo.png")
    clip, _ = read_clips(Request(str(folder / "photo.png"), (encoder.view,)))
    return encoder.picture_model(threads=1, device="cpu", exact=False).lanes[0](clip.inputs[encoder.view][None])[0]


def unit(vectors):
    return torch.nn.functional.normalize(vectors.detach().flatten(1), dim=1).numpy()


@pytest.mark.parametrize("kind", ["clip", "siglip", "naflex"])
def test_a_joint_model_gives_what_transformers_gives(tmp_path, kind):
    folder = write_transformers(tmp_path / "model", kind)
    photo = PHOTO.crop((0, 0, 300, 300)) if kind == "naflex" else PHOTO
    pixels = transformers.AutoImageProcessor.from_pretrained(folder)(photo, return_tensors="pt")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    ids = tokenizer(SENTENCES, padding="max_length", max_length=8, truncation=True, return_tensors="pt").input_ids
    expected = transformers.AutoModel.from_pretrained(folder)(input_ids=ids, **pixels)
    encoder = encoder_of(folder)
    assert (pinned(folder).family, pinned(folder).is_joint) == ("transformers", True)
    assert seen(encoder, photo, tmp_path) @ unit(expected.image_embeds)[0] > 0.999
    np.testing.assert_allclose(encoder.encode_sentences(SENTENCES), unit(expected.text_embeds), atol=1e-5)


@pytest.mark.parametrize("kind", ["dinov2", "vit classifier", "resnet", "facebook/dinov2-small"])
def test_a_picture_model_gives_what_transformers_gives(tmp_path, kind):
    model = kind if "/" in kind else write_transformers(tmp_path / "model", kind)
    pixels = transformers.AutoImageProcessor.from_pretrained(model)(PHOTO, return_tensors="pt")
    output = transformers.AutoModel.from_pretrained(model)(**pixels)
    expected = output.last_hidden_state[:, 0] if kind == "vit classifier" else output.pooler_output
    assert (pinned(model).family, pinned(model).is_joint) == ("transformers", False)
    assert seen(encoder_of(model), PHOTO, tmp_path) @ unit(expected)[0] > 0.998


@pytest.mark.parametrize(
    "preprocessing", [{}, {"resize_mode": "squash", "interpolation": "bilinear", "mean": [0.5] * 3, "std": [0.5] * 3}]
)
def test_an_open_clip_checkpoint_gives_what_open_clip_gives(tmp_path, preprocessing):
    folder = write_open_clip(tmp_path / "model", **preprocessing)
    model, transform = open_clip.create_model_from_pretrained(f"local-dir:{folder}")
    encoder = encoder_of(folder)
    assert (pinned(folder).family, pinned(folder).is_joint) == ("open_clip", True)
    assert seen(encoder, PHOTO, tmp_path) @ unit(model.eval().encode_image(transform(PHOTO)[None]))[0] > 0.999
    expected = unit(model.encode_text(open_clip.tokenize(SENTENCES, 8)))
    np.testing.assert_allclose(encoder.encode_sentences(SENTENCES), expected, atol=1e-5)


def test_weights_that_were_published_only_as_a_pickle_are_read_and_pinned(tmp_path):
    folder = write_transformers(tmp_path / "model", "clip")
    expected = encoder_of(folder).encode_sentences(SENTENCES)
    weights = safetensors.torch.load_file(folder / "model.safetensors")
    torch.save(weights, folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    np.testing.assert_array_equal(encoder_of(folder).encode_sentences(SENTENCES), expected)
    before = pinned(folder).revision
    torch.save(
        {name: tensor for name, tensor in weights.items() if name != "logit_scale"}, folder / "pytorch_model.bin"
    )
    assert pinned(folder).revision != before
    with pytest.raises(ModelError, match="its weights lack logit_scale"):
        encoder_of(folder).encode_sentences(SENTENCES)


def test_code_that_comes_with_a_model_is_never_run(tmp_path, monkeypatch):
    monkeypatch.setattr("builtins.input", lambda *_: "y")
    code = f"open({str(tmp_path / 'ran')!r}, 'w').close()\n"
    folder = write_transformers(tmp_path / "model", "dinov2")
    (folder / "own.py").write_text(code)
    (folder / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}))
    with pytest.raises(ModelError, match="runs no code that comes with a model"):
        encoder_of(folder)

    folder = write_open_clip(tmp_path / "open")
    config = json.loads((folder / "open_clip_config.json").read_text())
    config["model_cfg"]["text_cfg"]["hf_tokenizer_name"] = "own"
    (folder / "open_clip_config.json").write_text(json.dumps(config))
    (folder / "own.py").write_text(code)
    (folder / "tokenizer.json").write_text("{}")
    (folder / "tokenizer_config.json").write_text(json.dumps({"auto_map": {"AutoTokenizer": ["own.Own", None]}}))
    with pytest.raises(ModelError, match="never runs"):
        encoder_of(folder).encode_sentences(["a dog"])
    assert not (tmp_path / "ran").exists()


def test_the_family_follows_from_the_files_unless_the_catalog_has_the_model_already(tmp_path, tiny):
    assert pinned(tiny.with_suffix("")).family == "siglip"
    assert pinned(write_timm(tmp_path / "timm", 0)).family == "timm"
    giant = write_transformers(tmp_path / "giant", "siglip")
    (giant / "tokenizer.model").touch()
    vision = {"hidden_size": 1536, "intermediate_size": 6144, "num_hidden_layers": 40}
    (giant / "config.json").write_text(json.dumps({"model_type": "siglip", "vision_config": vision, "text_config": {}}))
    assert pinned(giant).family == "transformers"
    stored = pinned(giant, family="siglip")
    assert pinned(giant, [stored]) == stored
    (giant / "config.json").write_text("{}")
    with pytest.raises(ModelError, match="not those of a picture model"):
        pinned(giant, [stored])


def test_a_setting_that_the_family_does_not_take_is_refused(tmp_path):
    with pytest.raises(InputError, match="the siglip family has no setting `crops`"):
        pinned_encoder(EncoderSettings(crops=5), ())
    with pytest.raises(InputError, match="has no setting `layer`; it takes crops"):
        pinned(write_timm(tmp_path / "timm", 0), options={"layer": 2})


def test_a_local_model_is_hashed_again_only_once_it_has_changed(tmp_path, monkeypatch):
    folder = write_timm(tmp_path / "timm", 0)
    first = pinned(folder).revision
    with monkeypatch.context() as patch:
        patch.setattr(receipts, "checksum", None)
        assert encoder_of(folder).identity.revision == first
    assert pinned(write_timm(folder, 1)).revision != first


@pytest.mark.parametrize("kind", ["clip", "naflex", "open_clip"])
def test_a_batch_in_half_precision_as_on_a_gpu_gives_the_same_vectors(tmp_path, kind):
    folder = tmp_path / "model"
    encoder = encoder_of(write_open_clip(folder) if kind == "open_clip" else write_transformers(folder, kind))
    pictures = np.random.default_rng(0).integers(256, size=(3, 1, 32, 32, 3), dtype=np.uint8)
    device = torch.device("cpu")
    half, full = (
        torch_lanes.lane(encoder.tower(device, dtype), encoder.view, device, dtype)
        for dtype in (torch.float16, torch.float32)
    )
    np.testing.assert_allclose(half(pictures), np.concatenate([full(one[None]) for one in pictures]), atol=0.01)


def test_a_training_can_encode_its_sentences_with_a_family_that_does_not_round(tmp_path):
    encoder = encoder_of(write_transformers(tmp_path / "model", "clip"))
    vectors = encode_texts(open_store(tmp_path / "catalog"), encoder.identity, SENTENCES, in_bulk=True)
    np.testing.assert_array_equal(vectors, encoder.encode_sentences(SENTENCES))
