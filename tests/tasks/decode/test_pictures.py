"""Files that a player shows rightly only because it looks past the first track's pixels."""

import io

import av
import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageDraw
from support import media
from support.media import DATA, ffmpeg, needs_data, needs_ffmpeg, pixels, roundness

from reelmill.models.encoders.contract import View
from reelmill.tasks.decode.clips import read_clips
from reelmill.tasks.decode.contract import Request, UnusableError
from reelmill.tasks.decode.header import is_misread, read_header
from reelmill.tasks.decode.sound import write_sound
from reelmill.tasks.export.excerpt import excerpt
from reelmill.tasks.thumbnails.poster import candidates
from reelmill.tasks.thumbnails.render import render
from reelmill.tasks.thumbnails.selection import Run, Selection

pytestmark = needs_ffmpeg

VIEW = View(96, squash=False)
H264 = "-c:v libx264 -preset ultrafast -bf 2"
HEVC = "-c:v libx265 -preset ultrafast -x265-params log-level=none"
MPEG2 = "-c:v mpeg2video -q:v 3 -bf 2"


def make(path, *sources, options=""):
    inputs = [word for source in sources for word in ("-f", "lavfi", "-i", source)]
    maps = [word for number in range(len(sources)) for word in ("-map", number)]
    ffmpeg(*inputs, *maps, *options.split(), path)
    return path


def decoded(path):
    *clips, facts = read_clips(Request(str(path), (VIEW,)))
    header = read_header(str(path))
    for name in ("fps", "captured_at", "track", "tracks"):
        assert getattr(header, name) == getattr(facts, name), name
    return clips, facts


def frames_of(video):
    with av.open(io.BytesIO(video)) as container:
        return [frame.to_ndarray(format="rgb24").astype(int) for frame in container.decode(video=0)]


def selection_of(span):
    return Selection([Run(span, span[:1])], span)


def poster(path, duration_s, span):
    return np.asarray(candidates(str(path), duration_s, selection_of(span))[0][1]).astype(int)


def every_picture(path, clip=0):
    """The keyframe, the model's input, a poster, a GIF and an excerpt."""
    clips, facts = decoded(path)
    span = (2 * clip + 0.5, 2 * clip + 0.7)
    return [
        pixels(clips[clip].look.jpeg),
        next(c.inputs[VIEW][0] for c in clips[clip::-1] if c.inputs).astype(int),
        poster(path, facts.duration_s, span),
        pixels(render(str(path), facts.duration_s, selection_of(span), "gif")[0]),
        frames_of(excerpt(str(path), facts.duration_s, span, tick=lambda: None))[0],
    ]


def centre(picture):
    return picture[picture.shape[0] // 2, picture.shape[1] // 2]


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
@pytest.mark.parametrize(
    ("other", "tracks"),
    [("d=0.04", 1), ("d=4:r=1", 1), ("d=0.1:r=30", 1), ("d=4", 2)],
    ids=["photo", "thumbnails", "burst", "repeated"],
)
def test_the_moving_track_is_read_rather_than_a_larger_still_one(tmp_path, suffix, other, tracks):
    sources = f"color=red:s=320x180:{other}", "testsrc2=s=160x90:d=4"
    facts = decoded(path := make(tmp_path / f"x.{suffix}", *sources, options=H264))[1]
    assert (facts.track, facts.tracks, facts.width, facts.clips, facts.fps) == (1, tracks, 160, 2, 25)
    assert read_header(str(path)).was_misread
    assert poster(path, 4, (1, 2)).shape == (90, 160, 3)


@pytest.mark.parametrize("name", ["x.mov", "x.mkv", "x.avi"])
def test_of_two_angles_the_larger_is_read_and_both_are_counted(tmp_path, name):
    sources = "testsrc2=s=96x54:d=3:r=60", "testsrc2=s=160x90:d=3:r=12"
    facts = decoded(path := make(tmp_path / name, *sources, options=f"{H264} -disposition:v default"))[1]
    assert (facts.track, facts.tracks, facts.fps) == (1, 2, 12)
    assert not is_misread(str(path))


@pytest.mark.parametrize("suffix", ["mov", "mkv"])
@pytest.mark.parametrize(("aspect", "turn", "size"), [(1, 0, (120, 60)), (2, 0, (240, 60)), (2, 90, (60, 240))])
def test_a_containers_crop_comes_before_aspect_and_rotation(tmp_path, suffix, aspect, turn, size):
    source = f"color=0x20a020:s=120x60:d=2,format=yuv444p,pad=160:120:10:40:magenta,setsar={aspect}"
    stored = make(tmp_path / "stored.mov", source, options=f"{H264} -qp 0")
    ffmpeg("-i", stored, "-c", "copy", "-metadata:s:v", f"rotate={turn}", path := tmp_path / "x.mov")
    media.with_clean_aperture(path, 120, 60, right=-10, down=10)
    if suffix == "mkv":
        path = media.remuxed(path, tmp_path / "x.mkv")
    facts = decoded(path)[1]
    assert (facts.width, facts.height) == size
    assert read_header(str(path)).was_misread
    for picture in every_picture(path):
        assert np.abs(picture - (32, 160, 32)).max() < 16


@pytest.mark.parametrize("shade", [255, 128, 0])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("prores.mov", "-c:v prores_ks -profile:v 4444 -pix_fmt yuva444p10le"),
        ("qtrle.mov", "-c:v qtrle"),
        ("png.mov", "-c:v png"),
        ("grey.mov", "-c:v png -pix_fmt ya8"),
        ("palette.mov", "-vf split[a][b];[a]palettegen[p];[b][p]paletteuse -c:v png"),
        ("ffv1.mkv", "-c:v ffv1"),
        ("utvideo.avi", "-c:v utvideo -pix_fmt gbrap"),
        ("x.gif", "-vf split[a][b];[a]palettegen[p];[b][p]paletteuse -gifflags 0"),
        ("vp8.webm", "-c:v libvpx -pix_fmt yuva420p -auto-alt-ref 0"),
        ("vp9.webm", "-c:v libvpx-vp9 -pix_fmt yuva420p"),
    ],
)
def test_a_shape_that_is_all_in_the_alpha_shows(tmp_path, name, options, shade):
    disc = f"color=s=96x54:d=2:r=2,format=rgba,geq=r={shade}:g={shade}:b={shade}:a='255*lt(hypot(X-W/2,Y-H/2),18)'"
    path = make(tmp_path / name, disc, options=options)
    assert read_header(str(path)).was_misread
    pictures = every_picture(path)
    for picture in pictures:
        assert np.abs(centre(picture) - shade).max() < 10
        assert np.abs(picture[1, 1] - shade).min() > 100
        assert np.abs(picture[1, 1] - pictures[0][1, 1]).max() < 10


@pytest.mark.parametrize(
    ("name", "filters", "options"),
    [("opaque.mov", "", "-c:v qtrle -pix_fmt argb"), ("spare.avi", ",colorchannelmixer=aa=0", "-c:v rawvideo")],
)
def test_alpha_that_is_not_in_use_changes_nothing(tmp_path, name, filters, options):
    source = "testsrc2=s=96x54:d=1:r=2,format=bgra"
    path = make(tmp_path / name, source + filters, options=options)
    plain = make(tmp_path / "plain.mov", source, options="-c:v png -pix_fmt rgb24")
    assert np.abs(every_picture(path)[0] - every_picture(plain)[0]).max() <= 2
    assert not is_misread(str(path))


@pytest.mark.parametrize("suffix", ["png", "webp", "tiff", "heic"])
@pytest.mark.parametrize(("shade", "backdrop"), [(255, 128), (0, 255)])
def test_a_logo_is_put_on_white_unless_it_would_vanish(tmp_path, suffix, shade, backdrop):
    pillow_heif.register_heif_opener()
    logo = Image.new("RGBA", (96, 64), (shade, shade, shade, 0))
    ImageDraw.Draw(logo).ellipse((28, 12, 68, 52), (shade, shade, shade, 255))
    logo.save(path := tmp_path / f"logo.{suffix}")
    assert read_header(str(path)).was_misread == is_misread(str(path)) == (backdrop != 255)
    for picture in every_picture(path):
        assert np.abs(centre(picture) - shade).max() < 10
        assert np.abs(picture[1, 1] - backdrop).max() < 10


def test_a_heic_photo_is_upright(tmp_path):
    pillow_heif.register_heif_opener()
    photo = Image.new("RGB", (96, 64), "blue")
    exif = Image.Exif()
    photo.paste("red", (0, 0, 48, 64))
    exif[0x0112] = 6  # the stored left edge is the top
    photo.save(path := tmp_path / "IMG.HEIC", exif=exif.tobytes())
    (clip,), facts = decoded(path)
    assert (facts.width, facts.height, facts.codec) == (64, 96, "heif")
    assert np.abs(pixels(clip.look.jpeg)[[8, 88], 32] - [(255, 0, 0), (0, 0, 255)]).max() < 12


@pytest.mark.parametrize(
    ("name", "codec"),
    [("x.ts", MPEG2), ("x.ts", H264), ("x.ts", HEVC), ("x.vob", MPEG2), ("x.mkv", H264), ("x.mp4", H264)],
    ids=lambda value: value.split()[:2][-1],
)
@pytest.mark.parametrize("wide", [("144x112", "112/81"), ("192x108", "1")], ids=["aspect", "size"])
def test_a_disc_stays_round_when_the_shape_changes(tmp_path, name, codec, wide):
    narrow = (2, "144x112", "28/27")
    path = media.broadcast(tmp_path / name, codec, [narrow, (4, *wide), narrow])
    shapes = [pixels(clip.look.jpeg).shape for clip in decoded(path)[0][:4]]
    assert [width / height for height, width, _ in shapes] == pytest.approx([4 / 3, 16 / 9, 16 / 9, 4 / 3], abs=0.02)
    across = frames_of(excerpt(str(path), 8, (1, 7), tick=lambda: None))
    for picture in [*every_picture(path, 2), *every_picture(path, 3), *across]:
        assert roundness(picture) == pytest.approx(1, abs=0.08)
    assert is_misread(str(path))


def test_a_change_of_size_alone_is_no_misreading(tmp_path):
    assert not is_misread(str(media.broadcast(tmp_path / "x.ts", H264, [(2, "128x72", "1"), (2, "256x144", "1")])))


@pytest.mark.parametrize("span", ["limited", "full"])
@pytest.mark.parametrize(
    ("matrix", "transfer"),
    [
        ("ycgco", "bt709"),
        ("chroma-derived-nc", "bt709"),
        ("ictcp", "smpte2084"),
        ("ictcp", "arib-std-b67"),
    ],
)
def test_a_rare_matrix_gives_the_colours_of_the_usual_one(tmp_path, matrix, transfer, span):
    def written(matrix):
        tags = f"setparams=color_primaries=bt2020:color_trc={transfer}:colorspace=gbr:range=pc"
        source = (
            f"color=0x905038:s=64x64:d=1:r=2,format=gbrp,{tags},zscale=m={matrix}:r={span}:agamma=0,format=yuv420p10"
        )
        options = f"{H264} -qp 0 -colorspace {matrix} -color_primaries bt2020 -color_trc {transfer}"
        return make(tmp_path / f"{matrix}.mp4", source, options=options)

    wanted = centre(every_picture(written("bt2020nc"))[1])
    for picture in every_picture(written(matrix)):
        assert np.abs(centre(picture) - wanted).max() <= 6


@pytest.mark.parametrize("matrix", ["bt2020c", "chroma-derived-c"])
def test_constant_luminance_gives_the_cameras_signal(tmp_path, matrix):
    tags = "setparams=color_primaries=bt2020:color_trc=linear:colorspace=gbr:range=pc"
    source = f"color=0x905038:s=64x64:d=1:r=2,format=gbrp,{tags},zscale=m={matrix}:t=bt709:r=limited,format=yuv420p10"
    options = f"{H264} -qp 0 -colorspace {matrix} -color_primaries bt2020 -color_trc bt709"
    wanted = 255 * (1.099 * (np.array([0x90, 0x50, 0x38]) / 255) ** 0.45 - 0.099)  # BT.2020, table 4
    for picture in every_picture(make(tmp_path / "x.mp4", source, options=options)):
        assert np.abs(centre(picture) - wanted).max() <= 6


@pytest.mark.parametrize("code", [3, 11, 15, 16, 17, 200])
def test_no_matrix_costs_the_file(tmp_path, code):
    options = f"{H264} -bsf:v h264_metadata=matrix_coefficients={code}"
    assert len(every_picture(make(tmp_path / "x.mp4", "testsrc2=s=64x64:d=1", options=options))) == 5


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
@pytest.mark.parametrize(("profile", "compatibility", "is_refused"), [(5, 0, True), (10, 0, True), (8, 1, False)])
def test_dolby_vision_needs_a_compatible_base_layer(tmp_path, suffix, profile, compatibility, is_refused):
    path = make(tmp_path / "x.mp4", "testsrc2=s=64x64:d=1", options=HEVC)
    media.with_dolby_record(path, profile, compatibility)
    path = media.remuxed(path, tmp_path / "x.mkv") if suffix == "mkv" else path
    assert read_header(str(path)).was_misread == is_refused
    if not is_refused:
        assert decoded(path)[1].clips == 1
        return
    for read in (decoded, lambda path: poster(path, 1, (0, 1))):
        with pytest.raises(UnusableError, match=f"Dolby Vision profile {profile}"):
            read(path)


@needs_data
def test_a_phones_dolby_vision_is_read_without_its_record(tmp_path):
    source = DATA / "formats" / "hevc_10bit_dolbyvision.mov"
    ffmpeg("-i", source, "-an", "-c", "copy", "-frames", 3, path := tmp_path / "x.ts")
    assert not read_header(str(path)).was_misread


def joined(path, form, *parts):
    """Each part is its sources and options."""
    pieces = [make(path, *sources, options=f"{options} -f {form}").read_bytes() for *sources, options in parts]
    if form == "flv":
        pieces[1:] = [piece[13:] for piece in pieces[1:]]
    path.write_bytes(b"".join(pieces))
    return path


@pytest.mark.parametrize(("form", "codec"), [("mpegts", "mpeg2video"), ("vob", "mpeg2video"), ("flv", "flv")])
def test_sound_that_appears_mid_file_costs_nothing(tmp_path, form, codec):
    picture = "testsrc2=s=64x64:d={}"
    options = f"-c:v {codec} -q:v 1 -g 1 -output_ts_offset "
    sounds = ["sine=d=2"] * (1 if form == "flv" else 6)
    parts = [(picture.format(100), options + "0"), (picture.format(2), *sounds, options + "100")]
    path = joined(tmp_path / "x.bin", form, *parts, (picture.format(20), options + "102"))
    facts = decoded(path)[1]
    assert (facts.duration_s, facts.truncated) == (pytest.approx(122, abs=0.6), False)
    assert poster(path, facts.duration_s, (121, 122)).size
    write_sound(str(path), facts.duration_s, str(tmp_path / "sound"), 16000)


@pytest.mark.parametrize(("form", "codec"), [("mpegts", "mpeg2video"), ("vob", "mpeg2video"), ("flv", "flv")])
def test_a_picture_that_appears_mid_file_is_read(tmp_path, form, codec):
    both = "sine=d=20", "testsrc2=s=64x64:d=4", f"-c:v {codec} -output_ts_offset 100"
    path = joined(tmp_path / "x.bin", form, ("sine=d=100", "-b:a 320k"), both, ("sine=d=20", "-b:a 320k"))
    assert decoded(path)[1].clips == 2


@pytest.mark.parametrize("seconds", [2, 40])
def test_a_picture_that_moves_to_another_pid_is_followed(tmp_path, seconds):
    first = f"testsrc2=s=64x64:d={seconds}", ""
    second = "testsrc2=s=64x64:d=10", f"-mpegts_start_pid 300 -output_ts_offset {seconds}"
    path = joined(tmp_path / "x.ts", "mpegts", first, second)
    assert decoded(path)[1].duration_s == pytest.approx(seconds + 10, abs=0.1)
    assert is_misread(str(path))


def test_a_track_that_is_listed_before_the_picture_does_not_replace_it(tmp_path):
    picture = "testsrc2=s=64x64:d=10"
    second = "sine=d=10", picture, "-streamid 0:300 -streamid 1:256 -output_ts_offset 10"
    path = joined(tmp_path / "x.ts", "mpegts", (picture, ""), second)
    facts = decoded(path)[1]
    assert (facts.duration_s, facts.truncated) == (pytest.approx(20, abs=0.1), False)


@pytest.mark.parametrize(
    "options",
    [
        "x.wmv",
        "-c:v msmpeg4 x.asf",
        "x.rm",
        "x.ogv",
        "x.mpg",
        "x.vob",
        "x.flv",
        "x.avi",
        "x.mkv",
        "-ar 48000 x.mxf",
        "-movflags +faststart x.mp4",
        "-an x.gif",
        "-an x.y4m",
        "-an -t 1 -s 720x576 x.dv",
    ],
)
def test_a_file_cut_in_half_says_so_in_its_header(tmp_path, options):
    *options, name = options.split()
    ffmpeg("-f", "lavfi", "-i", "testsrc2=s=96x64:d=8", "-f", "lavfi", "-i", "sine=d=8", *options, tmp_path / name)
    path = tmp_path / name
    assert not decoded(path)[1].truncated
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2 - 500])
    assert decoded(path)[1].truncated
    assert read_header(str(path)).truncated
