from fractions import Fraction

import av
import numpy as np
import skimage.data
from PIL import Image, ImageDraw
from support.media import aged
from support.tables import read

from reelmill.models.encoders import load_encoder
from reelmill.models.encoders.contract import View
from reelmill.tasks.decode.clips import read_clips
from reelmill.tasks.decode.contract import Request
from reelmill.tasks.decode.stillness import Novelty, Stillness


def filmed(path, pictures, noise=0):
    """One picture a clip."""
    random = np.random.default_rng(0)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", Fraction(1, 2), {"preset": "veryfast", "g": "3", "crf": "18"})
        stream.codec_context.height, stream.codec_context.width = pictures[0].shape[:2]
        for picture in pictures:
            noisy = (picture + random.normal(0, noise, (*picture.shape[:2], 1))).clip(0, 255).astype(np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(noisy, "rgb24")))
        container.mux(stream.encode(None))
    return str(aged(path))


def test_a_slide_is_encoded_once_but_a_new_line_a_pointer_and_a_slow_fade_are_seen(tmp_path):
    slide = Image.new("RGB", (1920, 1080), "white")
    draw = ImageDraw.Draw(slide)
    pictures = []
    for change in (
        lambda: draw.text((100, 100), "Results for the year", "black", font_size=60),
        lambda: draw.text((100, 900), "a small note", "grey", font_size=16),
        lambda: draw.polygon([(1500, 500), (1500, 518), (1512, 512)], "black"),
    ):
        change()
        pictures += [np.array(slide)] * 2
    pictures += [pictures[-1] - pictures[-1] // 255 * step for step in (2, 4, 6)]
    *clips, _ = read_clips(Request(filmed(tmp_path / "slides.mp4", pictures), (View(224),)))
    fresh = [bool(clip.inputs) for clip in clips]
    assert (fresh[:6], sum(fresh[6:])) == ([True, False] * 3, 1)


def test_a_noisy_camera_is_sampled_four_times_until_someone_far_off_comes_in(tmp_path):
    room = skimage.data.coffee()
    visited = room.copy()
    visited[20:44, 500:510] //= 3  # a thousandth of the picture
    path = filmed(tmp_path / "camera.mp4", [room] * 7 + [visited] + [room] * 6, noise=12)

    def novelties(**options):
        return [clip.novelty.name for clip in list(read_clips(Request(path, (View(224),), **options)))[:-1]]

    stretch = ["NEW", "SAMPLE", "SAMPLE", "SAMPLE", "SEEN", "SEEN"]
    assert novelties() == [*stretch, "SEEN", "NEW", *stretch]
    assert novelties(exact=True) == ["NEW"] * 14


def test_a_small_change_in_the_dark_is_not_taken_for_noise():
    random = np.random.default_rng(0)
    stillness = Stillness(allow_noise=True)
    night = random.integers(0, 16, (8, 1, 224, 224, 3), np.uint8)
    night[-1, :, 100:120, 100:108] += 9
    assert [stillness.judge(clip, [picture]) for clip, picture in enumerate(night)][-1] is Novelty.NEW


def test_a_still_picture_starts_afresh_at_fixed_clips_so_that_a_run_can_resume_there():
    stillness = Stillness(allow_noise=True)
    picture = np.zeros((1, 8, 8, 3), np.uint8)
    assert [clip for clip in range(100, 600) if stillness.judge(clip, [picture]) is Novelty.NEW] == [100, 256, 512]


def test_the_real_model_finds_what_came_into_a_still_picture(catalog, folder, tmp_path):
    room = Image.fromarray(skimage.data.coffee())
    slide = Image.new("RGB", (1280, 720), "white")
    (visited := room.copy()).paste(Image.fromarray(skimage.data.astronaut()[:, 60:360]).resize((90, 154)), (500, 240))
    camera = filmed(tmp_path / "camera.mp4", [np.array(p) for p in [room] * 7 + [visited, room]], noise=12)
    slides = []
    for row, line in enumerate(["Our plan for next year", "Giraffes in Africa"]):
        ImageDraw.Draw(slide).text((100, 100 + 150 * row), line, "black", font_size=64)
        slides += [np.array(slide)] * 3
    catalog.run([camera, filmed(tmp_path / "slides.mp4", slides)])
    assert catalog.search("a woman in an orange space suit", path="camera")[0]["clip"] == 7
    assert {hit["clip"] for hit in catalog.search("giraffes in Africa", path="slides", top=3)} == {3, 4, 5}

    stored = read(folder, f"features/{catalog.status()['encoder']}").merge(read(folder, "videos"), on="video_id")
    vectors = np.stack(stored[stored.path == camera].sort_values("clip").vector).astype(np.float32)
    assert (vectors[4] == vectors[5:7]).all()
    shown = [clip.inputs[View(224)] for clip in list(read_clips(Request(camera, (View(224),), exact=True)))[4:7]]
    assert (load_encoder(catalog._encoder()).cpu_tower("fp32")(np.stack(shown)) @ vectors[4]).min() > 0.98
