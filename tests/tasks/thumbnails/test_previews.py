"""Thumbnails that are fit to publish, and rendering them."""

import io
import re

import av
import numpy as np
import pytest
import skimage.data
from PIL import Image, ImageEnhance, ImageFilter
from support.media import ffmpeg, main_colour, needs_ffmpeg, pixels, write_video
from support.tables import read

from reelmill.models import flaws
from reelmill.tasks.decode import seeking
from reelmill.tasks.decode.clips import palette
from reelmill.tasks.decode.frames import PyAvVideo
from reelmill.tasks.thumbnails.render import render

PHOTOS = [
    Image.fromarray(getattr(skimage.data, n)()).resize((320, 180)) for n in ("astronaut", "coffee", "chelsea", "rocket")
]
MOVING = ["-f", "lavfi", "-i", "testsrc2=size=160x90:rate=25:duration=24"]


def flaws_of(pictures):
    colours = np.array([list(palette(picture)) for picture in pictures], np.uint8)
    return flaws.flaws_of(colours, np.array(list(map(flaws.measure, pictures))))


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
def test_a_preview_holds_a_good_frame_over_a_flash_or_a_dip_to_black(tmp_path):
    spoiled = "eq=brightness=0.5:enable='between(n,10,12)',drawbox=t=fill:c=black:enable='between(n,40,49)'"
    ffmpeg(*MOVING, "-t", 2, "-vf", spoiled, tmp_path / "a.mp4")
    for as_it_is in (True, False):
        with av.open(io.BytesIO(render(str(tmp_path / "a.mp4"), 2, [(0, 2)], "mp4", as_it_is=as_it_is))) as video:
            levels = [frame.to_ndarray(format="gray").mean() for frame in video.decode()]
        assert (len(levels), np.ptp(levels) > 100 if as_it_is else np.ptp(levels) < 10) == (48, True)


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
    with av.open(io.BytesIO(render(str(tmp_path / "a.mp4"), 2, [(0, 2)], "mp4"))) as video:
        first, *_, last = (frame.to_ndarray(format="rgb24").astype(int) for frame in video.decode())
    assert np.abs(first - last).mean() < 25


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
    (tmp_path / "out.mp4").write_bytes(render(str(tmp_path / "a.mp4"), 1, [(0, 1)], "mp4"))
    shown = ffmpeg("-i", tmp_path / "out.mp4", "-frames", 1, "-pix_fmt", "rgb24", "-f", "rawvideo", "-")
    assert list(shown[:3]) == pytest.approx([0x28, 0xC8, 0x3C], abs=5)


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

    recipe.write_text(tiny.read_text() + "previews: {format: jpg}")
    catalog.run(archive, recipe=recipe)
    assert sorted(str(p.relative_to(folder)) for p in folder.glob("previews/*/preview-*")) == sorted(
        read(folder, "thumbnails").preview
    )
    catalog.remove("long")
    assert not own.exists()
