"""What a listing takes, passes over and finds archived, on a disk and in a bucket."""

import os
import random
import unicodedata

import fsspec
import pytest
from support.media import write_video

from reelmill import InputError
from reelmill.tasks.ingest.discover import Selection, discover, is_restored
from reelmill.tasks.ingest.sniff import text_files
from reelmill.tasks.ingest.source_files import SourceFile

CODE = "export const größe: number = 1;\n" * 60
LARGE = bytes(9 * 1024**2)


@pytest.fixture(params=["disk", "s3"])
def listed(request, tmp_path):
    """Writes files, given by name and content, and lists them."""
    source = str(tmp_path / "source") if request.param == "disk" else f"{request.getfixturevalue('bucket')}/source"

    def write_and_list(files):
        for name, content in files.items():
            with fsspec.open(f"{source}/{name}", "wb") as file:
                file.write(content)
        return discover(source)

    return write_and_list


def names(listing, paths=None):
    paths = [file.path for file in listing.files] if paths is None else paths
    return {path.removeprefix(f"{listing.source}/") for path in paths}


def test_bins_and_snapshots_are_passed_over_in_any_letter_case(listed):
    bins = "@Recycle @RECYCLE #Recycle $Recycle.Bin RECYCLER trashbox .Trash-1000 @Recently-Snapshot/GMT+01 #snapshot"
    more = ["~snapshot", ".snapshot", ".zfs/snapshot", "@GMT-2024.01.01-00.00.00", "Network Recycle Bin 1", "a/@eadir"]
    kept = {"Recycled/a.mp4", "snapshots/a.mp4", "@home/a.mp4", "#recycle week/a.mp4"}
    gone = {f"{folder}/{name}" for folder in [*bins.split(), *more] for name in ("deleted.mp4", "deleted.braw")}
    listing = listed(dict.fromkeys(kept | gone, b"x"))
    assert (names(listing), listing.passed_over) == (kept, {})


def test_cameras_suffixes_are_taken_and_other_large_files_are_counted(listed):
    taken = {"VID_001.insv", "GS010001.360", "CAM_1.OSV"}
    footage = {"A001.braw", "A002.BRAW", "B.RDC/B_001.R3D", "GL010001.LRV"}
    listing = listed(dict.fromkeys({*taken, *footage, "small.zip"}, b"x") | {"disc.iso": LARGE, "v1.2/dump": LARGE})
    assert names(listing) == taken
    assert listing.passed_over == {".braw": 2, ".r3d": 1, ".lrv": 1, ".iso": 1, "(no suffix)": 1}


def test_a_source_with_nothing_but_raw_footage_says_so(listed):
    with pytest.raises(InputError, match=r"only other kinds \(1 \.braw\)"):
        listed({"A001.braw": b"x"})


def test_source_code_is_told_from_streams_even_damaged_ones(listed, tmp_path):
    stream = write_video(tmp_path / "real.ts", [1]).read_bytes()
    text = {f"{encoding}.ts": CODE.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-be", "cp1252")}
    text |= {"a.d.ts": b"Get", "a.mts": CODE.encode(), "empty.ts": b"", "go.mod": b"module a\n"}
    text |= {"chinese.ts": ("// 这是一个很长的注释行这是一个很长的注释行\n" * 50).encode()}
    other = {
        "real.ts": stream,
        "cut.ts": stream[101:],
        "zeroed.mts": bytes(4096) + stream,
        "erased.ts": b"\xff" * 4096,
        "noise.ts": b"G\x00" + random.Random(0).randbytes(4096),
        "00001.MTS": b"",
        "error page.mp4": b"<html>",
    }
    listing = listed(text | other)
    vanished = SourceFile(listing.source, f"{listing.source}/vanished.ts", 10, 0)
    assert names(listing, text_files([*listing.files, vanished])) == set(text)


def test_archived_objects_are_known_from_the_listing_until_they_are_restored(bucket):
    fs = fsspec.filesystem("s3")
    for kind in ("STANDARD", "GLACIER_IR", "GLACIER", "DEEP_ARCHIVE"):
        fs.pipe_file(f"{bucket}/{kind}.mp4", b"video", StorageClass=kind)
    listing = discover(bucket)
    assert (len(listing.files), names(listing, listing.archived)) == (4, {"GLACIER.mp4", "DEEP_ARCHIVE.mp4"})
    fs.call_s3("restore_object", Bucket=os.path.basename(bucket), Key="GLACIER.mp4", RestoreRequest={"Days": 1})
    assert names(listing, [file.path for file in listing.files if not is_restored(file)]) == {"DEEP_ARCHIVE.mp4"}


@pytest.mark.parametrize(("stored", "typed"), [("NFD", "NFC"), ("NFC", "NFD")])
@pytest.mark.parametrize("glob", ["München", "MÜNCHEN/*", "m?nchen", "m[üö]nchen", "*/한글.mp4"])
def test_globs_match_in_either_unicode_form(stored, typed, glob):
    file = SourceFile("/a", unicodedata.normalize(stored, "/a/München/한글.mp4"), 1, 0)
    globs = [unicodedata.normalize(typed, glob)]
    assert Selection(include=globs).admits(file)
    assert not Selection(exclude=globs).admits(file)
