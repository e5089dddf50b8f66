import av
import numpy as np
import pytest
from PIL import Image, ImageSequence
from support.media import colour, ffmpeg, main_colour, needs_ffmpeg, write_video
from support.tables import read

import reelmill
from reelmill.data_catalog.encoder_settings import EncoderSettings
from reelmill.models import backdrops, zero_shot
from reelmill.tasks.ingest.shots import mark_shots
from reelmill.tasks.thumbnails.choosing import Chooser, ClipSequence
from reelmill.tasks.thumbnails.joint_space import JointSpace


class Space(JointSpace):
    """The usual sentences are about the last of the 16 directions."""

    scale = 1

    def hubness(self, vectors):
        return zero_shot.hubness(vectors[:, -1:])


def choice(vectors, severity, sentence, colours=None):
    """A clip's colours are a grid, or one grey level."""
    colours = np.array(np.arange(len(vectors)) * 10 + 1 if colours is None else colours, np.uint8)
    colours = colours.reshape(len(vectors), -1) * np.ones(192, np.uint8)
    return Chooser("", "", [], None, 5, Space(None, EncoderSettings())).choose(
        ClipSequence(vectors, np.array(severity), colours), sentence
    )


def choose(*arguments, **options):
    return choice(*arguments, **options).clips


def road(*cars):
    """A grid for each clip, under a changing exposure. Some have a car in a cell or two."""
    grids = np.full((len(cars), 64, 3), 100) + 5 * np.arange(len(cars))[:, None, None]
    for clip, cell in enumerate(cars):
        grids[clip, cell : cell + 2 * bool(cell)] = (220, 30, 30)
    return grids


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
    vectors[3] += 0.1 * directions[0]
    assert choose(vectors, [3, 3, 1, 0], directions[0]) == [3]
    assert choose(vectors, [3, 3, 3, 3], directions[0]) == [0, 1, 2]


def test_a_picture_that_stands_still_is_shown_once():
    vectors, directions = scenes(4, 2)
    chosen = choose(vectors, np.zeros(6), directions[0], colours=[50, 51, 50, 90, 50, 50])
    assert (len(chosen), chosen[1]) == (2, 3)


def test_a_sentence_that_nothing_matches_says_so_and_gets_the_representative_clips():
    vectors, directions = scenes(4, 3, 6, 0)
    absent = choice(vectors, np.zeros(13), directions[3] - 0.03 * directions[:3].sum(axis=0))
    assert (absent.matched, absent.clips) == (False, choose(vectors, np.zeros(13), None))
    assert [choice(vectors, np.zeros(13), sentence).matched for sentence in (directions[0], None)] == [True, None]


def test_a_clip_that_suits_just_any_sentence_does_not_win_for_that():
    vectors, directions = scenes(3, 3, 0)
    vectors += 0.1 * directions[2]
    vectors[3:] += 0.02 * directions[2] + 0.1 * np.eye(16)[-1]
    assert set(choose(vectors, np.zeros(6), directions[2])) <= {0, 1, 2}


def test_the_best_part_of_a_long_scene_beats_a_short_scene_that_matches_less():
    vectors, directions = scenes(30, 3, 4, 0)
    vectors[:33] += 0.1 * directions[3]
    vectors[10:20] += 0.04 * directions[3]
    assert set(choose(vectors, np.zeros(37), directions[3], np.zeros(37))) <= set(range(9, 21))


def test_without_a_sentence_something_happening_is_shown_and_not_the_empty_set():
    vectors, directions = scenes(7, 0, 0)
    vectors[[2, 5]] = 0.9 * directions[0] + 0.44 * directions[1:]
    assert choose(vectors, np.zeros(7), None, road(0, 0, 10, 0, 0, 42, 0)) == [2, 5]


def test_the_empty_set_is_known_throughout_a_long_recording_with_one_event():
    colours = np.repeat(road(0, 27).reshape(2, -1), [5000, 1], axis=0).astype(np.uint8)
    assert np.flatnonzero(~backdrops.idle(colours)).tolist() == [5000]


def test_a_fixed_camera_shows_its_subject_and_not_the_empty_set_around_it():
    vectors, directions = scenes(7, 0)
    vectors += 0.05 * directions[1]
    assert len(choose(vectors, np.zeros(7), directions[1], road(*[0] * 7))) == 5
    vectors[3] += 0.06 * directions[1]
    assert choose(vectors, np.zeros(7), directions[1], road(0, 0, 0, 27, 0, 0, 0)) == [3]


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


def test_colours_that_change_start_a_shot_only_if_the_model_sees_a_change_too():
    grids = np.random.default_rng(0).integers(90, 130, (2, 192), np.uint8)
    grids[1] += np.tile(np.array([12, 0, 0], np.uint8), 64)
    palettes = [grid.tobytes() for grid in grids]
    pairs = (np.array([[1, 0], [cosine, (1 - cosine**2) ** 0.5]], np.float16) for cosine in (0.97, 0.75))
    assert [mark_shots(palettes, vectors).tolist() for vectors in pairs] == [[0, 0], [0, 1]]
    assert mark_shots(
        [grids[0].tobytes(), (grids[0] + 40).tobytes()], np.array([[1, 0], [0.8, 0.6]], np.float16)
    ).tolist() == [
        0,
        0,
    ]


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
