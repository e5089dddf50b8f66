import av
import numpy as np
import pytest
from PIL import Image, ImageSequence
from support.media import colour, ffmpeg, main_colour, needs_ffmpeg, write_video
from support.tables import read

import reelmill
from reelmill.models import zero_shot
from reelmill.tasks.thumbnails.choosing import Chooser, ClipSequence


def choose(vectors, severity, sentence, colours=None, cosine_scale=0):
    colours = np.arange(len(vectors))[:, None] * 10 + 1 if colours is None else np.array(colours)[:, None]
    return Chooser("", "", [], None, zero_shot.for_sentence, 5, cosine_scale).choose(
        ClipSequence(vectors, np.array(severity), colours), sentence
    )


def scenes(*lengths):
    """Clips that look alike within a scene, and each scene's own direction."""
    directions = np.eye(16, dtype=np.float32)[: len(lengths)]
    vectors = np.repeat(directions, lengths, axis=0) + np.random.default_rng(0).normal(0, 0.01, (sum(lengths), 16))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True), directions


def test_a_sentence_gets_the_clips_of_its_scene_and_no_padding():
    vectors, directions = scenes(4, 3, 6)
    assert choose(vectors, np.zeros(13), directions[1]) == [4, 5, 6]


def test_without_a_sentence_each_scene_is_shown_once():
    vectors, _ = scenes(4, 3, 6)
    assert list(np.searchsorted([4, 7], choose(vectors, np.zeros(13), None), side="right")) == [0, 1, 2]


def test_flawed_clips_are_chosen_only_when_there_is_nothing_else():
    vectors, directions = scenes(3, 1)
    assert choose(vectors, [3, 3, 1, 0], directions[0]) == [3]
    assert choose(vectors, [3, 3, 3, 3], directions[0]) == [0, 1, 2]


def test_a_picture_that_stands_still_is_shown_once():
    vectors, directions = scenes(4, 2)
    chosen = choose(vectors, np.zeros(6), directions[0], colours=[50, 51, 50, 90, 50, 50])
    assert (len(chosen), chosen[1]) == (2, 3)


def test_a_fixed_camera_shows_its_subject_and_not_the_empty_set_around_it():
    vectors, directions = scenes(7, 0)
    vectors[3] += 0.09 * directions[1]
    colours = [50, 54, 58, 62, 66, 70, 74]
    assert len(choose(vectors, np.zeros(7), directions[1], colours)) == 5
    assert choose(vectors, np.zeros(7), directions[1], colours, cosine_scale=1) == [3]


def test_a_shot_may_play_on_but_does_not_come_back():
    vectors, directions = scenes(2, 6)
    reel = np.concatenate([vectors, vectors[:2]])
    assert choose(reel, np.zeros(10), directions[0], colours=[50, 56, *[200] * 6, 52, 58]) in ([0, 1], [8, 9])


@needs_ffmpeg
def test_a_last_clip_of_one_frame_is_not_shown(catalog, tmp_path, tiny):
    whole = write_video(tmp_path / "in" / "whole.mp4", [(200, 40, 40), (40, 40, 200)])
    ffmpeg("-i", whole, "-frames:v", 11, tmp_path / "in" / "cut.mp4")
    assert catalog.run(tmp_path / "in", recipe=tiny)["clips"] == 4
    assert (catalog.thumbnail("whole")["clips"], catalog.thumbnail("cut")["clips"]) == ([0, 1], [0])


def test_a_change_of_picture_starts_a_shot(catalog, folder, tmp_path, tiny):
    red = (200, 40, 40)
    blue = (40, 40, 200)
    green = (40, 200, 40)
    catalog.run(write_video(tmp_path / "x.mp4", [red, (204, 44, 40), blue, green, green]), recipe=tiny)
    assert list(read(folder, "clips").shot) == [0, 0, 1, 2, 2]


@needs_ffmpeg
def test_every_format_shows_the_chosen_clips_upright_and_in_true_colour(catalog, tmp_path, tiny):
    source = write_video(tmp_path / "source.mp4", range(9), size=(160, 90))
    ffmpeg("-i", source, "-vf", "transpose=clock", "-crf", 12, tmp_path / "turned.mp4")
    ffmpeg("-i", tmp_path / "turned.mp4", "-c", "copy", "-metadata:s:v", "rotate=90", tmp_path / "phone.mp4")
    catalog.run(tmp_path / "phone.mp4", recipe=tiny)

    def check(pictures, clips):
        assert pictures[0].shape == (90, 160, 3)
        assert pictures[0][5, 5].min() > 230
        assert np.abs(np.array(list(map(main_colour, pictures))) - list(map(colour, clips))).max() <= 10

    clips = catalog.thumbnail("phone", out=tmp_path / "out.mp4")["clips"]
    assert 1 < len(clips) <= 5
    raw = ffmpeg("-i", tmp_path / "out.mp4", "-pix_fmt", "rgb24", "-f", "rawvideo", "-")
    check(np.frombuffer(raw, np.uint8).reshape(-1, 90, 160, 3), np.repeat(clips, 48).tolist())
    with av.open(tmp_path / "out.mp4") as container:
        assert [(s.type, s.codec_context.pix_fmt) for s in container.streams] == [("video", "yuv420p")]

    for name in ("out.gif", "out.WEBP"):
        catalog.thumbnail("phone", out=tmp_path / name)
        with Image.open(tmp_path / name) as image:
            frames = [(np.asarray(f.convert("RGB")), f.info["duration"]) for f in ImageSequence.Iterator(image)]
        ends = np.cumsum([duration for _, duration in frames])
        assert ends[-1] == pytest.approx(2000 * len(clips), rel=0.01)
        check([frames[np.searchsorted(ends, 1000 + 2000 * place)][0] for place in range(len(clips))], clips)

    picked = catalog.thumbnail("phone", "a dog", out=tmp_path / "out.jpg")["clips"]
    poster = main_colour(np.asarray(Image.open(tmp_path / "out.jpg")))
    assert min(np.abs(poster - colour(clip)).max() for clip in picked) <= 10


def test_rendering_neither_overwrites_a_source_nor_shows_other_content(filled, archive, tmp_path):
    with pytest.raises(reelmill.InputError, match="would be overwritten"):
        filled.thumbnail("a", out=archive / "b.mp4")
    with pytest.raises(reelmill.InputError, match="cannot render"):
        filled.thumbnail("a", out=tmp_path / "a.avi")
    write_video(archive / "a.mp4", [99, 98])
    with pytest.raises(reelmill.InputError, match="gone or changed"):
        filled.thumbnail("a", out=tmp_path / "a.jpg")
