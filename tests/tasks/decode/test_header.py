import os
from datetime import datetime

import fsspec
import numpy as np
import pillow_heif
import pytest
import s3fs
from PIL import Image
from support.media import ffmpeg, needs_ffmpeg, write_video

from reelmill.tasks.decode.clips import read_clips
from reelmill.tasks.decode.contract import DecoderCall, Request, UnusableError
from reelmill.tasks.decode.header import Header, is_misread, read_header
from reelmill.tasks.decode.process import call_in_decoder

SHOT = "2018-04-18T14:34:32Z"


def nanoseconds(text):
    return text and round(datetime.fromisoformat(text).timestamp() * 1000) * 10**6


def facts_of(path):
    return list(read_clips(Request(str(path), ())))[-1]


def in_decoder(function, path):
    return call_in_decoder(DecoderCall(function, (str(path),)), timeout_s=60, memory_gib=2)


def photo(path, tags, side=64):
    pillow_heif.register_heif_opener()
    exif = Image.Exif()
    exif.get_ifd(0x8769).update(tags)
    noise = np.random.default_rng(0).integers(256, size=(side, side, 3), dtype=np.uint8)
    speed = {".heic": {"enc_params": {"preset": "ultrafast"}}, ".avif": {"speed": 10}}.get(path.suffix, {})
    Image.fromarray(noise).save(path, exif=exif.tobytes(), quality=99, **speed)
    return path


@pytest.fixture
def fetched(monkeypatch):
    """The size of each range that is read from S3."""
    sizes = []
    fetch = s3fs.S3File._fetch_range

    def counted(file, start, end):
        sizes.append(len(data := fetch(file, start, end)))
        return data

    monkeypatch.setattr(s3fs.S3File, "_fetch_range", counted)
    return sizes


@needs_ffmpeg
@pytest.mark.parametrize(
    ("name", "tags", "wanted"),
    [
        *((name, [f"creation_time={SHOT}"], SHOT) for name in ("x.mp4", "x.mkv", "x.mxf", "x.flv", "x.wmv")),
        ("x.mov", ["creation_time=2024-01-01", "com.apple.quicktime.creationdate=2018-04-18T16:34:32+0200"], SHOT),
        ("x.mkv", ["creation_time=2024-01-01", "DATE_RECORDED=2018-04-18 14:34:32"], SHOT),
        ("x.avi", ["date=2018-04-18"], "2018-04-18T00:00Z"),
        ("x.mp4", ["creation_time=1970-01-01T00:00:01Z"], None),
        ("x.mkv", ["creation_time=1904-01-01T00:00:00Z"], None),
        ("x.avi", ["date=0000-00-00 00:00:00"], None),
        ("x.mxf", [], None),
    ],
)
def test_the_capture_time_comes_from_the_containers_tags(tmp_path, name, tags, wanted):
    options = [word for tag in tags for word in ("-metadata", tag)]
    options += ["-movflags", "use_metadata_tags"] if name == "x.mov" else []
    ffmpeg("-f", "lavfi", "-i", "testsrc2=s=64x64:d=1:r=30000/1001", *options, path := tmp_path / name)
    header = read_header(str(path))
    facts = facts_of(path)
    assert header.captured_at == facts.captured_at == nanoseconds(wanted)
    assert header.fps == facts.fps == pytest.approx(29.97, abs=0.03)
    assert not header.was_misread


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "avif", "heic"])
@pytest.mark.parametrize(
    ("tags", "wanted"),
    [
        ({0x9003: "2018:04:18 09:04:32", 0x9011: "-05:30", 0x9291: "25"}, "2018-04-18T14:34:32.25Z"),
        ({0x9003: "2018:04:18 14:34:32", 0x9011: "   :  "}, SHOT),
        ({0x9003: "0000:00:00 00:00:00"}, None),
    ],
)
def test_a_photos_capture_time_comes_from_exif(tmp_path, suffix, tags, wanted):
    path = photo(tmp_path / f"x.{suffix}", tags)
    assert read_header(str(path)) == Header(captured_at=nanoseconds(wanted))
    assert facts_of(path).captured_at == nanoseconds(wanted)


@needs_ffmpeg
@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_a_video_in_a_bucket_is_read_in_small_ranges(tmp_path, bucket, fetched, suffix):
    source = "testsrc2=s=320x180:d=4,noise=alls=60:allf=t"
    ffmpeg("-f", "lavfi", "-i", source, "-c:v", "mpeg2video", "-q:v", 8, short := tmp_path / "short.mkv")
    ffmpeg("-stream_loop", 9, "-i", short, "-c", "copy", path := tmp_path / f"x.{suffix}")
    fsspec.filesystem("s3").put(str(path), url := f"{bucket}/{path.name}")
    assert read_header(url) == read_header(str(path))
    assert 0 < sum(fetched) < os.path.getsize(path) / 8


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "avif"])
def test_a_photo_in_a_bucket_is_read_in_small_ranges(tmp_path, bucket, fetched, suffix):
    path = photo(tmp_path / f"x.{suffix}", {0x9003: "2018:04:18 14:34:32"}, side=900)
    fsspec.filesystem("s3").put(str(path), url := f"{bucket}/{path.name}")
    assert read_header(url).captured_at == nanoseconds(SHOT)
    assert 0 < sum(fetched) < os.path.getsize(path) / 3


@pytest.mark.parametrize("name", ["x.mp4", "x.jpg"])
def test_a_store_that_fails_mid_read_is_not_taken_for_damage(tmp_path, bucket, monkeypatch, name):
    def dropped(*_):
        raise RuntimeError("connection dropped")

    fsspec.filesystem("s3").pipe(url := f"{bucket}/{name}", bytes(1000))
    monkeypatch.setattr(s3fs.S3File, "_fetch_range", dropped)
    with pytest.raises(OSError, match="connection dropped"):
        read_header(url)


@pytest.mark.parametrize("function", [read_header, is_misread])
@pytest.mark.parametrize("name", ["x.mp4", "x.jpg", "x.heic"])
def test_a_decoder_process_tells_offline_from_damaged(tmp_path, function, name):
    with pytest.raises(OSError, match=name):
        in_decoder(function, tmp_path / name)
    (tmp_path / name).write_bytes(b"not a picture" * 100)
    with pytest.raises(UnusableError):
        in_decoder(function, tmp_path / name)


def test_an_ordinary_video_was_read_rightly(tmp_path):
    path = write_video(tmp_path / "x.mp4", [1, 2])
    assert in_decoder(read_header, path) == Header(fps=5)
    assert in_decoder(is_misread, path) is False
