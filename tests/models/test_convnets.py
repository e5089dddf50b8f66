import h5py
import numpy as np
import pytest
import skimage.data
import timm
import torch
from PIL import Image
from support.media import ffmpeg, needs_ffmpeg
from support.stand_ins import SmallC3d, write_timm
from torchvision.transforms import functional

from reelmill import ModelError
from reelmill.data_catalog.store import open_store
from reelmill.models.encoders import load_encoder
from reelmill.models.encoders.c3d import C3d
from reelmill.models.encoders.contract import EncoderId, View
from reelmill.models.runtime import hub
from reelmill.models.runtime.winograd import use_winograd
from reelmill.tasks.decode.clips import read_clips
from reelmill.tasks.decode.contract import Request, UnusableError
from reelmill.tasks.lifecycle.recipes import choose_recipe

NAMES = {
    "DavideA": "conv1 conv2 conv3a conv3b conv4a conv4b conv5a conv5b fc6".split(),
    "MMAction2": [*(f"backbone.conv{n}.conv" for n in "1a 2a 3a 3b 4a 4b 5a 5b".split()), "backbone.fc6"],
    "jfzhang95": [*(f"features.{n}" for n in (0, 3, 6, 8, 11, 13, 16, 18)), "classifier.0"],
}


def encoder_of(family, model, crops=1, pca=None):
    return load_encoder(EncoderId(family, str(model), hub.current_revision(str(model), also=pca), crops, pca))


def encode(encoder, pictures):
    return encoder.picture_model(threads=1, device="cpu", exact=False).lanes[0](pictures[None])[0]


def shown(path, *views):
    return list(read_clips(Request(str(path), views)))[:-1]


def cosine(a, b):
    return float(torch.cosine_similarity(torch.as_tensor(a), torch.as_tensor(b), dim=0))


def test_a_hub_model_gives_what_timm_gives_with_its_own_preprocessing(tmp_path):
    (photo := Image.fromarray(skimage.data.chelsea())).save(tmp_path / "cat.png")
    encoder = encoder_of("timm", "timm/resnet18.a1_in1k")
    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    expected = model(timm.data.create_transform(**timm.data.resolve_model_data_config(model))(photo)[None])[0].detach()
    assert cosine(encode(encoder, shown(tmp_path / "cat.png", encoder.view)[0].inputs[encoder.view]), expected) > 0.995


def test_ten_crops_are_the_corners_and_the_centre_with_their_mirror_images(tmp_path):
    (photo := Image.fromarray(skimage.data.astronaut()[100:180, 150:270])).save(tmp_path / "a.png")
    one, ten = (encoder_of("timm", write_timm(tmp_path / "net", 0), crops) for crops in (1, 10))
    crops = shown(tmp_path / "a.png", ten.view)[0].inputs[ten.view]
    for expected in functional.ten_crop(photo, 64):
        assert np.abs(crops - np.asarray(expected, int)).mean(axis=(1, 2, 3)).min() < 1
    pixels = torch.tensor(crops).permute(0, 3, 1, 2).float()[:, None]
    assert cosine(encode(ten, crops), one.tower(torch.device("cpu"), torch.float32)(pixels).mean(dim=0)) > 0.9999
    assert one.identity.name != ten.identity.name


@pytest.mark.parametrize(
    ("layout", "mean", "order"),
    [
        ("DavideA", (0, 0, 0), [0, 1, 2]),
        ("MMAction2", (104, 117, 128), [0, 1, 2]),
        ("jfzhang95", (90, 98, 102), [2, 1, 0]),
    ],
)
def test_each_public_c3d_checkpoint_gives_fc6_as_its_own_code_does(tmp_path, layout, mean, order):
    torch.manual_seed(1)
    network = SmallC3d()
    frames = np.random.default_rng(0).integers(256, size=(16, 112, 112, 3), dtype=np.uint8)
    expected = network(torch.tensor(frames[..., order] - np.array(mean)).float().permute(3, 0, 1, 2)[None])[0].detach()
    encoder = encoder_of("c3d", path := network.save_as(tmp_path / f"{layout}.pth", NAMES[layout]))
    assert encode(encoder, frames) == pytest.approx((expected / expected.norm()).numpy(), abs=1e-3)

    centre = torch.randn(24)
    axes = torch.randn(24, 6)
    with h5py.File(tmp_path / "pca.hdf5", "w") as file:
        file["data/x_mean"] = centre
        file["data/U"] = axes
    tower = encoder_of("c3d", path, pca=str(tmp_path / "pca.hdf5")).tower(torch.device("cpu"), torch.float32)
    assert cosine(tower(torch.tensor(frames).permute(0, 3, 1, 2).float()[None])[0], (expected - centre) @ axes) > 0.9999


def test_missing_or_partial_weights_are_an_error_that_says_where_to_get_them(tmp_path):
    (tmp_path / "r.yaml").write_text("features: {c3d: {family: c3d, model: ./c3d.pickle}}")
    with pytest.raises(ModelError, match=r"no C3D weights here.*download"):
        choose_recipe(open_store(tmp_path / "catalog"), str(tmp_path / "r.yaml"))
    torch.save(dict(list(SmallC3d().state_dict().items())[:-2]), tmp_path / "c3d.pickle")
    with pytest.raises(ModelError, match="lacks some"):
        encode(encoder_of("c3d", tmp_path / "c3d.pickle"), np.zeros((16, 112, 112, 3), np.uint8))


@needs_ffmpeg
@pytest.mark.parametrize(("name", "rate"), [("a.mp4", 25), ("a.avi", 25), ("slow.mkv", 2)])
def test_c3d_sees_sixteen_frames_in_a_row_and_changes_nothing_for_other_encoders(tmp_path, name, rate):
    ramp = f"color=size=160x120:rate={rate}:duration=5,geq=lum=16+N*1.72:cb=128:cr=128"  # frame n has grey level 2n
    ffmpeg("-f", "lavfi", "-i", ramp, "-c:v", "libx264", "-crf", 4, "-g", 35, tmp_path / name)
    together = shown(tmp_path / name, View(32), C3d.view)
    alone = shown(tmp_path / name, View(32))
    assert len(together) == 3
    for clip, other in zip(together, alone, strict=True):
        assert (clip.time_s, clip.look) == (other.time_s, other.look)
        numbers = clip.inputs[C3d.view].mean(axis=(1, 2, 3)) / 2
        assert 2 * rate * clip.index - 1 < numbers.min() <= numbers.max() < 2 * rate * (clip.index + 1)
        assert numbers[-1] - numbers[0] == pytest.approx(15 if rate == 25 else 3 if clip.index < 2 else 1, abs=1)


def test_an_image_is_one_upright_clip_and_a_broken_one_is_refused(tmp_path):
    picture = Image.new("RGB", (60, 40), "blue")
    exif = Image.Exif()
    picture.paste("red", (0, 0, 30, 40))
    exif[0x0112] = 6  # turned clockwise for display, which puts the left half on top
    picture.save(tmp_path / "phone.JPG", exif=exif)
    clip, facts = read_clips(Request(str(tmp_path / "phone.JPG"), (View(32),)))
    assert (facts.clips, facts.width, facts.height) == (1, 40, 60)
    assert list(clip.inputs[View(32)][0, [2, -2], 16].argmax(axis=1)) == [0, 2]
    (tmp_path / "cut.png").write_bytes(b"\x89PNG\r\n")
    with pytest.raises(UnusableError, match="damaged"):
        shown(tmp_path / "cut.png")


@pytest.mark.parametrize("side", [7, 14, 15, 28])
def test_a_winograd_convolution_gives_what_torch_does(side):
    torch.manual_seed(0)
    layer = torch.nn.Conv2d(128, 160, 3, padding=1).requires_grad_(False)
    x = torch.randn(1, 128, side, side)
    expected = layer(x)
    use_winograd(layer)
    np.testing.assert_allclose(layer(x), expected, atol=5e-4)
    assert torch.equal(layer(x), expected) == (side == 7)
