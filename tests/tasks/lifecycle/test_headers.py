"""What a catalog of format 1 gets from its files' headers."""

import json

import pandas as pd
import pyarrow.parquet as pq
import pytest
from support.media import aged, ffmpeg, needs_ffmpeg, write_video
from support.tables import assert_same_rows, counts, every_table, read

import reelmill
from reelmill.tasks.decode import clips
from reelmill.tasks.decode.contract import Request
from reelmill.tasks.ingest import extract
from reelmill.tasks.lifecycle import headers

pytestmark = needs_ffmpeg
LATER_COLUMNS = ["fps", "captured_at", "track", "tracks", "decoder_version", "moved_from"]


@pytest.fixture
def older(catalog, folder, archive, tiny, tmp_path, monkeypatch):
    """With a motion photo that was read by its still track, and has a copy in another source."""
    moving = write_video(tmp_path / "moving.mp4", [1, 2, 3])
    still = write_video(tmp_path / "still.mp4", [4])
    tracks = ["-i", moving, "-f", "lavfi", "-i", "color=red:s=192x108:d=0.04", "-map", 0, "-map", 1]
    tags = [
        "-disposition:v:0",
        "default",
        "-disposition:v:1",
        "default",
        "-metadata",
        "creation_time=2018-04-18T14:34:32Z",
    ]
    ffmpeg(*tracks, *tags, photo := archive / "photo.mp4")
    (copy := tmp_path / "backup" / "photo.mp4").parent.mkdir()
    copy.write_bytes(aged(photo).read_bytes())

    def decode(request, **limits):
        path = str(still) if request.path.endswith("photo.mp4") else request.path
        yield from clips.read_clips(Request(path, request.views))

    with monkeypatch.context() as patch:
        patch.setattr(extract, "decode", decode)
        catalog.run(archive, recipe=tiny)
        catalog.run(copy.parent)
    videos = folder / "videos" / "000000.parquet"
    pq.write_table(pq.read_table(videos).drop_columns(LATER_COLUMNS), videos)
    manifest = json.loads((folder / "reelmill.json").read_text())
    (folder / "reelmill.json").write_text(json.dumps(manifest | {"format_version": 1}))
    return catalog


def test_headers_fill_the_new_columns_and_only_what_was_misread_is_encoded_again(
    older, folder, archive, tiny, tmp_path
):
    summary = older.run(archive)
    assert (counts(summary), summary["made"]["headers"]) == ((1, 3, 0), 4)
    photo = read(folder, "videos").set_index("path").loc[str(archive / "photo.mp4")]
    assert (photo.clips, photo.captured_at) == (3, pd.Timestamp("2018-04-18T14:34:32Z"))
    assert "headers" not in older.run(archive)["steps_s"]
    assert older.run(archive, recheck=True)["made"] == {"headers": 3}
    fresh = reelmill.Catalog(tmp_path / "fresh")
    fresh.run(archive, recipe=tiny)
    fresh.run(tmp_path / "backup")
    assert_same_rows(folder, every_table(tmp_path / "fresh"))


def test_the_pass_is_bounded_resumes_and_fails_no_run_for_an_offline_file(older, folder, archive, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(headers, "SECONDS_A_RUN", -1)
        assert older.run(archive)["waiting"] == {"headers": 4}

    def changes(path, *more, real=headers._changes):
        return real(path.replace("a.mp4", "offline.mp4"), *more)

    with monkeypatch.context() as patch:
        patch.setattr(headers, "_changes", changes)
        assert older.run(archive)["waiting"] == {"headers": 1}
    assert older.run(archive)["made"] == {"headers": 1}
    assert read(folder, "videos").fps.notna().all()
