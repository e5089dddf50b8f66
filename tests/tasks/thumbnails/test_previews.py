"""Thumbnails that are fit to publish, and rendering them."""

import io
import re

import av
import numpy as np
import pytest
import skimage.data
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter
from support.media import ffmpeg, main_colour, needs_ffmpeg, pixels, write_video
from support.tables import read

from reelmill.models import flaws
from reelmill.tasks.decode import seeking
from reelmill.tasks.decode.clips import palette
from reelmill.tasks.decode.frames import PyAvVideo
from reelmill.tasks.export.excerpt import excerpt
from reelmill.tasks.thumbnails.poster import candidates, without_bars
from reelmill.tasks.thumbnails.render import render
from reelmill.tasks.thumbnails.selection import Exit, Run, Selection

PHOTOS = [
    Image.fromarray(getattr(skimage.data, n)()).resize((320, 180)) for n in ("astronaut", "coffee", "chelsea", "rocket")
]
MOVING = ["-f", "lavfi", "-i", "testsrc2=size=160x90:rate=25:duration=24"]


def flaws_of(pictures):
    colours = np.array([list(palette(picture)) for picture in pictures], np.uint8)
    return flaws.flaws_of(colours, np.array(list(map(flaws.measure, pictures))))


def preview(path, duration_s, *runs):
    return render(str(path), duration_s, Selection(runs or [Run((0, duration_s), [0])], (0, duration_s)), "mp4")


def levels_of(data):
    with av.open(io.BytesIO(data)) as video:
        return [frame.to_ndarray(format="gray").mean() for frame in video.decode()]


def filmed(path, pictures):
    """At 24 frames a second."""
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 24, {"preset": "ultrafast", "crf": "16"})
        stream.codec_context.width, stream.codec_context.height = pictures[0].size
        for frame in [*map(av.VideoFrame.from_image, pictures), None]:
            container.mux(stream.encode(frame))
    return str(path)


def bars(source):
    return Image.open(
        io.BytesIO(
            ffmpeg("-f", "lavfi", "-i", f"{source}=size=320x180", "-frames", 1, "-f", "image2", "-c", "mjpeg", "-")
        )
    )


@needs_ffmpeg
@pytest.mark.parametrize("photo", PHOTOS, ids=range(4))
def test_each_kind_of_flaw_is_told_from_the_good_pictures_around_it(photo):
    flawed = [
        ("blank", Image.new("RGB", photo.size)),
        ("blank", Image.new("RGB", photo.size, "blue")),
        ("faded", ImageEnhance.Brightness(photo).enhance(0.3)),
        ("faded", Image.blend(photo, Image.new("RGB", photo.size, "grey"), 0.7)),
        ("blurred", photo.filter(ImageFilter.GaussianBlur(2.5))),
        ("blurred", photo.resize((24, 180)).resize(photo.size, Image.Resampling.BICUBIC)),
        ("flash", photo.point(lambda level: min(255, level + 150))),
        ("bars", bars("smptebars")),
        ("bars", bars("pal75bars")),
    ]
    for name, picture in flawed:
        assert flaws_of([photo, picture, photo, *PHOTOS]) == ["", name, "", "", "", "", ""]


def test_a_dark_film_a_soft_recording_and_slides_are_not_flawed():
    slide = Image.new("RGB", (320, 180), "white")
    slide.paste(Image.fromarray(skimage.data.page()).resize((120, 60)), (40, 30))
    assert not any(flaws_of([ImageEnhance.Brightness(photo).enhance(0.3) for photo in PHOTOS]))
    assert not any(flaws_of([photo.filter(ImageFilter.GaussianBlur(2)) for photo in PHOTOS]))
    assert not any(flaws_of([PHOTOS[0], slide, slide, PHOTOS[1]]))


@needs_ffmpeg
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("b-frames.mp4", ["-g", 60]),
        ("open-gop.mp4", ["-x264-params", "open-gop=1:keyint=40"]),
        ("intra-refresh.mkv", ["-x264-params", "intra-refresh=1:keyint=40"]),
        ("late.ts", ["-g", 50, "-output_ts_offset", 1000]),
        ("gaps.mkv", ["-vf", r"select=not(between(t\,9\,13))", "-fps_mode", "vfr"]),
        ("vp9.webm", ["-deadline", "realtime", "-cpu-used", 8]),
        ("shuffled.avi", ["-c:v", "mpeg4", "-bf", 2]),
    ],
)
def test_seeking_gives_the_very_frames_of_a_full_decode(tmp_path, name, options, monkeypatch):
    ffmpeg(*MOVING, *options, path := str(tmp_path / name))
    spans = [(0, 2), (10, 12), (12, 14), (17.3, 17.301), (22, 24)]
    expected = list(PyAvVideo(path).between(spans))
    if not name.endswith(".avi"):
        monkeypatch.setattr(seeking, "PyAvVideo", None)  # so it cannot have scanned the file
    with seeking.SpanReader(path, 24) as reader:
        found = list(reader.between(spans))
    assert [time_s for time_s, _ in found] == pytest.approx([time_s for time_s, _ in expected], abs=1e-3)
    assert all(np.array_equal(a.to_ndarray(), b.to_ndarray()) for (_, a), (_, b) in zip(found, expected, strict=True))


@needs_ffmpeg
def test_a_preview_shows_neither_a_flash_nor_a_dip_to_black(tmp_path):
    spoiled = "eq=brightness=0.5:enable='between(n,10,12)',drawbox=t=fill:c=black:enable='between(n,40,49)'"
    ffmpeg(*MOVING, "-t", 2, "-vf", spoiled, tmp_path / "a.mp4")
    path = str(tmp_path / "a.mp4")
    as_it_is = levels_of(excerpt(path, 2, (0, 2), tick=lambda: None))
    assert (len(as_it_is), np.ptp(as_it_is) > 100) == (50, True)
    shown = levels_of(preview(path, 2)[0])
    assert (len(shown) >= 36, np.ptp(shown) < 10) == (True, True)


@needs_ffmpeg
def test_a_preview_does_not_start_with_the_end_of_the_colour_bars(tmp_path):
    leader = [
        "-f",
        "lavfi",
        "-i",
        "smptebars=size=160x90:rate=25:duration=1",
        "-f",
        "lavfi",
        "-i",
        "mandelbrot=size=160x90",
    ]
    ffmpeg(*leader, "-filter_complex", "concat", "-t", 2, "-pix_fmt", "yuv420p", tmp_path / "a.mp4")
    data, pieces = preview(tmp_path / "a.mp4", 2, Run((0, 2), [1.5]))
    after_the_bars = ffmpeg("-ss", 1, "-i", tmp_path / "a.mp4", "-frames", 1, "-f", "image2", "-c", "png", "-")
    with av.open(io.BytesIO(data)) as video:
        first = next(video.decode()).to_ndarray(format="rgb24").astype(int)
    assert pieces == [(1, 2)]
    assert np.abs(first - pixels(after_the_bars)).mean() < 12


@needs_ffmpeg
@pytest.mark.parametrize("tags", [["-colorspace", "bt709"], ["-colorspace", "smpte170m"], ["-color_range", "pc"], []])
def test_a_preview_keeps_the_colour_of_any_matrix_and_range(tmp_path, tags):
    scale = (
        f"scale=out_color_matrix={'bt709' if 'bt709' in tags else 'bt601'}:out_range={'pc' if 'pc' in tags else 'tv'}"
    )
    ffmpeg(
        "-f",
        "lavfi",
        "-i",
        "color=0x28c83c:size=96x54:duration=1,format=rgb24",
        "-vf",
        f"{scale},format=yuv420p",
        *tags,
        tmp_path / "a.mp4",
    )
    (tmp_path / "out.mp4").write_bytes(preview(tmp_path / "a.mp4", 1)[0])
    shown = ffmpeg("-i", tmp_path / "out.mp4", "-frames", 1, "-pix_fmt", "rgb24", "-f", "rawvideo", "-")
    assert list(shown[:3]) == pytest.approx([0x28, 0xC8, 0x3C], abs=5)


@pytest.mark.parametrize(
    ("run", "pieces"),
    [
        (Run((0, 2), [0]), [(0, 47 / 24)]),  # without the stray frame at its end
        (Run((0, 4), [0, 2]), [(0, 47 / 24)]),  # nor a shot too short to take in
        (Run((0, 4), [0, 3]), [(0, 47 / 24), (2.5, 4)]),
        (Run((4, 6), [5.9]), [(5.75, 6.75)]),  # a shot that has only just begun plays on
        (Run((2, 4), [2]), [(47 / 24, 2.5)]),  # unless there is nothing else: then it is held
    ],
)
def test_each_piece_lies_inside_one_shot_and_lasts_a_second(tmp_path, run, pieces):
    path = filmed(
        tmp_path / "a.mp4", [photo for photo, n in zip(PHOTOS, (47, 13, 78, 54), strict=True) for _ in range(n)]
    )
    data, shown = preview(path, 8, run)
    assert np.array(shown) == pytest.approx(np.array(pieces), abs=1e-3)
    levels = levels_of(data)
    assert len(levels) == max(24, round(24 * sum(end - start for start, end in pieces)))
    assert np.count_nonzero(np.abs(np.diff(levels)) > 2) == len(pieces) - 1


@pytest.mark.parametrize("wants_the_car", [True, False])
def test_a_piece_ends_when_its_subject_leaves_or_the_empty_set_is_entered(tmp_path, wants_the_car):
    def road(left):
        picture = Image.new("RGB", (320, 180), (110, 110, 110))
        picture.paste((200, 30, 30), (left, 60, left + 70, 110))
        return picture

    lefts = [*range(100, 244, 4), *[400] * 60] if wants_the_car else [*[400] * 36, *range(40, 160, 2)]
    grids = (np.frombuffer(palette(road(lefts[frame])), np.uint8) for frame in (0, 48))
    run = Run((0, 2), [0], after=Exit(*grids))
    ((start_s, end_s),) = preview(filmed(tmp_path / "a.mp4", list(map(road, lefts))), 4, run)[1]
    assert (start_s, 1.2 < end_s <= 1.5) == (0, True)


def test_a_poster_is_a_sharp_and_well_lit_frame_of_the_keyframes_shot(tmp_path):
    photo = PHOTOS[1]
    blurred = [photo.filter(ImageFilter.GaussianBlur(radius / 8)) for radius in range(20, 0, -1)]
    dim = [ImageEnhance.Brightness(photo).enhance(1 - step / 24) for step in range(12)]
    path = filmed(tmp_path / "a.mp4", [*blurred, *[photo] * 6, *dim, *[PHOTOS[0]] * 10])
    times = [time_s for time_s, _ in candidates(path, 2, Selection([Run((0, 2), [0])], (0, 2)))]
    assert 17 / 24 <= times[0] <= 27 / 24
    assert 12 / 24 <= min(times) <= max(times) <= 33 / 24


@pytest.mark.parametrize(("canvas", "corner"), [((320, 240), (0, 30)), ((480, 180), (80, 0)), ((400, 260), (40, 40))])
def test_black_bars_are_cropped_from_a_poster(canvas, corner):
    boxed = Image.new("RGB", canvas, (4, 4, 4))
    boxed.paste(PHOTOS[2], corner)
    assert without_bars(boxed).size == pytest.approx(PHOTOS[2].size, abs=4)


def test_a_night_sky_and_a_title_card_are_no_bars():
    night, title = (Image.new("RGB", (320, 180)) for _ in range(2))
    night.paste(PHOTOS[2], (0, 70))
    ImageDraw.Draw(title).multiline_text((160, 90), "THE\nEND", "white", anchor="mm", font_size=50)
    assert [without_bars(picture).size for picture in (night, title)] == [(320, 180)] * 2


def test_a_run_renders_previews_and_sprites_once_and_purges_them(catalog, folder, archive, tmp_path, tiny):
    write_video(archive / "long.mp4", [(0, 0, 0), *range(100, 203)], rate=1)
    (recipe := tmp_path / "r.yaml").write_text(tiny.read_text() + "previews: {queries: a dog, hits: 1, format: WEBP}")
    assert catalog.run(archive, recipe=recipe)["made"] == {"thumbnails": 5, "previews": 5, "sprites": 4}
    assert catalog.run(archive)["made"] == {}
    thumbnails = read(folder, "thumbnails")
    long = catalog.thumbnail("long")
    assert list(thumbnails.query("sentence == 'a dog'").video_id) == [
        catalog.search("a dog", by="video")[0]["video_id"]
    ]
    assert all(Image.open(folder / name).format == "WEBP" for name in thumbnails.preview)
    assert 0 not in long["clips"]

    own = folder / "previews" / long["video_id"]
    cues = re.findall(r"(\S+) --> (\S+)\n(\S+)#xywh=(\d+),(\d+),(\d+),(\d+)", (own / "sprites.vtt").read_text())
    keyframes = read(folder, "keyframes").query("video_id == @long['video_id']").jpeg
    assert cues[101][:3] == ("00:03:22.000", "00:03:24.000", "sprites-1.jpg")
    for (_, _, sheet, *box), jpeg in zip(cues, keyframes, strict=True):
        left, top, width, height = map(int, box)
        tile = np.asarray(Image.open(own / sheet))[top : top + height, left : left + width]
        assert np.abs(main_colour(tile) - main_colour(pixels(jpeg))).max() < 12

    recipe.write_text(tiny.read_text() + "previews: {format: [jpg, MP4]}")
    catalog.run(archive, recipe=recipe)
    posters = read(folder, "thumbnails").preview
    made = {path: path.stat().st_mtime_ns for path in folder.glob("previews/*/*")}
    assert {str(p.relative_to(folder)) for p in made if "preview-" in p.name} == {*posters, *posters.str[:-3] + "mp4"}

    for path in (deleted := {*own.glob("preview-*.mp4"), own / "sprites-1.jpg"}):
        path.unlink()
    catalog.run(archive)
    renewed = {path for path, made_at in made.items() if path.stat().st_mtime_ns != made_at}
    assert renewed == deleted | set(own.glob("sprites*"))
    catalog.remove("long")
    assert not own.exists()
