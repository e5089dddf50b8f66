import csv
import json
import re
from fractions import Fraction
from urllib.parse import unquote

import av
import numpy as np
import opentimelineio as otio
import pyarrow as pa
import pytest
from support.made_catalog import add_videos
from support.numbered import as_catalogued, write_numbered
from typer.testing import CliRunner

import reelmill
from reelmill.cli import app
from reelmill.data_catalog.store import open_store
from reelmill.data_catalog.writer import open_writer

# Its rate, its first timecode, and the timecodes of the frames at 2 s and 4 s.
TAPES = {
    "film": (Fraction(24000, 1001), "01:00:00:00", "01:00:02:00", "01:00:04:00"),
    "pal": (Fraction(25), "10:00:59:20", "10:01:01:20", "10:01:03:20"),
    "drop": (Fraction(30000, 1001), "00:00:57;00", "00:00:59;00", "00:01:01;02"),
    "non-drop": (Fraction(30000, 1001), "00:00:57:00", "00:00:59:00", "00:01:01:00"),
    "slow": (Fraction(15), None, "00:00:02:00", "00:00:04:00"),
}
ODD_NAME = '=1+1 Zürich & <co> #2 50%\n001  X V C "a".mov'
EVENT = re.compile(r"^\d{3}  (\S+) +V +C +(\S+) (\S+) (\S+) (\S+)$", re.M)


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    return tmp_path_factory.mktemp("archive")


@pytest.fixture(scope="module")
def tapes(archive, tiny):
    real = {}
    for name, (rate, tag, *_) in TAPES.items():
        tags = {"timecode": tag} if tag else {}
        sound = None if name == "film" else "aac"
        write_numbered(archive / f"{name}.mov", range(int(6 * rate)), rate, tags=tags, sound=sound)
        real[name] = as_catalogued(archive / f"{name}.mov")
    for name, file in {"odd": ODD_NAME, "one": "interview 1.mov", "two": "interview 2.mov", "bars": "bars.mov"}.items():
        real[name] = as_catalogued(write_numbered(archive / file, range(150), 25, sound=None))
    with av.open(str(archive / "reel.mov"), "w") as container:
        stream = container.add_stream("libx264", 25, width=32, height=32)
        stream.metadata.update(timecode="01:00:00:00", reel_name="A017C003")
        container.mux([p for _ in range(150) for p in stream.encode(av.VideoFrame(32, 32))] + stream.encode(None))
    real["reel"] = as_catalogued(archive / "reel.mov")
    add_videos(archive / "catalog", tiny, dict.fromkeys(real, np.ones((3, 32))), real=real)
    return reelmill.Catalog(archive / "catalog")


def spans_of(*names, **more):
    return [{"video_id": name, "start_s": 2, "end_s": 4, **more} for name in names]


def read_back(file, rate=None):
    return otio.adapters.read_from_file(str(file), **({"rate": float(rate)} if file.suffix == ".edl" else {}))


def labels_of(clip, drop_frame):
    ends = clip.source_range.start_time, clip.source_range.end_time_exclusive()
    return [otio.opentime.to_timecode(time.round(), time.rate, drop_frame) for time in ends]


def rows_of(file):
    with open(file, encoding="utf-8-sig", newline="") as text:
        return list(csv.DictReader(text))


@pytest.mark.parametrize("suffix", [".otio", ".edl", ".xml"])
@pytest.mark.parametrize("name", ["film", "pal", "drop", "non-drop"])
def test_a_list_reads_back_with_its_timecodes_reel_and_path(tapes, archive, tmp_path, name, suffix):
    rate, first, *labels = TAPES[name]
    tapes.edit_list(spans_of(name, name), out := tmp_path / f"selects{suffix}")
    timeline = read_back(out, rate)
    assert (timeline.name, timeline.duration().value) == ("selects", 4 * round(rate))
    for clip in timeline.video_tracks()[0]:
        assert clip.source_range.start_time.rate == pytest.approx(float(rate))
        assert labels_of(clip, ";" in first) == labels
        assert clip.media_reference.target_url.removeprefix("file://") == f"{archive}/{name}.mov"
        if suffix == ".xml":
            timecode = clip.media_reference.metadata["fcp_xml"]["timecode"]
            assert timecode["reel"]["name"] == name.replace("-", "_")
            assert f"<string>{first}</string>" in out.read_text()
        else:
            assert clip.metadata["cmx_3600"]["reel"].lower() == name.replace("-", "_")
    assert len(timeline.audio_tracks()) == (name != "film" and suffix != ".edl")
    if suffix == ".edl":
        assert re.findall("FCM: (.*)", out.read_text()) == ["DROP FRAME" if ";" in first else "NON-DROP FRAME"]
        assert {";" in label for event in EVENT.findall(out.read_text()) for label in event[1:]} == {";" in first}


@pytest.mark.parametrize("suffix", [".otio", ".xml"])
def test_in_a_timeline_of_mixed_rates_each_source_keeps_its_own(tapes, tmp_path, suffix):
    tapes.edit_list(spans_of(*TAPES), out := tmp_path / f"mixed{suffix}")
    timeline = read_back(out)
    *usual, slow = timeline.video_tracks()[0]
    for clip, (rate, first, *labels) in zip(usual, TAPES.values(), strict=False):
        assert clip.source_range.start_time.rate == pytest.approx(float(rate))
        assert labels_of(clip, ";" in first) == labels
    assert slow.source_range.start_time.to_seconds() == 2
    assert [type(item).__name__ for item in timeline.audio_tracks()[0]] == ["Gap", *["Clip"] * 4]
    assert timeline.duration().to_seconds() == pytest.approx(10, abs=0.02)


def test_an_edl_of_mixed_rates_keeps_the_labels_and_says_what_it_converted(tapes, tmp_path):
    with pytest.warns(match="one frame rate, here 29.97"):
        tapes.edit_list(spans_of(*TAPES), out := tmp_path / "mixed.edl")
    text = out.read_text()
    assert [event[1:4] for event in EVENT.findall(text)] == [
        ("01:00:02:00", "01:00:04:00", "00:00:00;00"),
        ("10:01:01:24", "10:01:03:24", "00:00:02;00"),
        ("00:00:59;00", "00:01:01;02", "00:00:04;00"),
        ("00:00:59:00", "00:01:01:00", "00:00:06;00"),
        ("00:00:02:00", "00:00:04:00", "00:00:08;00"),
    ]
    assert re.findall(r"FCM: (\S+) FRAME\n+(\d*)", text) == [
        ("DROP", ""),
        ("NON-DROP", "001"),
        ("DROP", "003"),
        ("NON-DROP", "004"),
    ]
    assert "* SOURCE AT 25 FPS: 10:01:01:20 10:01:03:20" in text
    assert read_back(out, TAPES["drop"][0]).duration().value == 300


def test_a_csv_has_each_sources_timecodes_and_no_formula(tapes, tmp_path):
    metadata = {
        "title": "=HYPERLINK(1)",
        "@note": " -2+3",
        "id": "007",
        "level": -3,
        "reel": "T 9",
        "tags": ["+a", "b"],
    }
    tapes.edit_list([*spans_of(*TAPES), *spans_of("odd", metadata=metadata)], out := tmp_path / "list.csv")
    *rows, odd = rows_of(out)
    assert [[row["source_in"], row["source_out"]] for row in rows] == [labels for _, _, *labels in TAPES.values()]
    assert [row["fps"] for row in rows] == ["23.976", "25.0", "29.97", "29.97", "15.0"]
    assert odd["path"].endswith(ODD_NAME)
    assert list(odd.items())[10:] == [
        *(("title", "'=HYPERLINK(1)"), ("'@note", "' -2+3"), ("id", "007"), ("level", "-3")),
        *(("meta_reel", "T 9"), ("tags", "'+a; b")),
    ]


@pytest.mark.parametrize("suffix", [".otio", ".edl", ".xml"])
def test_a_files_name_cannot_break_a_list_and_a_list_may_be_empty(tapes, archive, tmp_path, suffix):
    tapes.edit_list(spans_of("odd"), out := tmp_path / f"a\nb & c{suffix}")
    timeline = read_back(out, 25)
    (clip,) = timeline.find_clips()
    assert clip.name == ODD_NAME.replace("\n", "\\n")
    assert suffix == ".edl" or unquote(clip.media_reference.target_url) == f"file://{archive}/{ODD_NAME}"
    assert tapes.edit_list([], out) == []
    assert not list(read_back(out, 25).find_clips())


def test_reels_come_from_the_metadata_the_file_or_its_name_and_only_one_tape_shares_one(tapes, tmp_path):
    spans = [*spans_of("one", "two", "one", "bars", "reel"), *spans_of("pal", "odd", metadata={"tape": "Béta 12"})]
    tapes.edit_list(spans, out := tmp_path / "reels.edl")
    reels = [event[0] for event in EVENT.findall(out.read_text())]
    assert reels == ["INTERVIE", "INTERV_2", "INTERVIE", "BARS_2", "A017C003", "BETA_12", "BETA_12"]


def test_handles_lengthen_a_span_as_far_as_its_video_goes(tapes, tmp_path):
    spans = [{"path": "pal.mov", "start_s": start_s, "end_s": start_s + 2} for start_s in (0.4, 2, 3.6)]
    written = tapes.edit_list(spans, out := tmp_path / "handles.csv", handles=1)
    assert [(span["start_s"], span["end_s"]) for span in written] == [(0, 3.4), (1, 5), (2.6, 6)]
    assert (rows_of(out)[1]["source_in"], rows_of(out)[1]["source_out"]) == ("10:01:00:20", "10:01:04:20")


@pytest.mark.parametrize(
    ("spans", "name", "handles", "problem"),
    [
        (spans_of("pal"), "list.aaf", 0, "end the name with .otio, .edl, .xml, .csv"),
        (spans_of("pal"), "list.edl", -1, "handles are -1"),
        (spans_of("pal"), "list.edl", float("nan"), "handles are nan"),
        (spans_of("pal") * 1000, "list.edl", 0, "takes 999"),
        (spans_of("absent"), "list.edl", 0, "no such video"),
        (spans_of("pal", end_s=1), "list.edl", 0, "is no span"),
        (["pal"], "list.edl", 0, "is no span"),
    ],
)
def test_bad_input_is_refused_and_leaves_no_file(tapes, tmp_path, spans, name, handles, problem):
    with pytest.raises(reelmill.InputError, match=problem):
        tapes.edit_list(spans, tmp_path / name, handles=handles)
    assert not list(tmp_path.iterdir())


@pytest.fixture
def film(tmp_path, folder, tiny):
    """Six clips, with cuts at 3.6 s and 9.2 s. Clips 0, 1 and 4 are like clip 0."""
    with av.open(str(path := tmp_path / "film.mov"), "w") as container:
        container.metadata["timecode"] = "10:00:00:00"
        stream = container.add_stream("libx264", 25, {"preset": "veryfast"}, width=96, height=54)
        for seed, frames in enumerate((90, 140, 70)):
            picture = np.random.default_rng(seed).integers(0, 255, (6, 8, 3), np.uint8).repeat(9, 0).repeat(12, 1)
            for _ in range(frames):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(stream.encode(None))
    vectors = np.eye(32)[[0, 0, 1, 1, 0, 1]] + np.arange(6)[:, None] * np.eye(32)[2] / 10
    add_videos(folder, tiny, {"film": vectors}, real={"film": as_catalogued(path)})
    return path


def times_of(hits):
    return [(hit["start_s"], hit["end_s"], hit["timecode"], hit.get("clips")) for hit in hits]


def test_hits_stay_clips_unless_spans_are_asked_for(film, folder):
    catalog = reelmill.Catalog(folder)
    hits = catalog.search("like:film#0", top=3)
    assert times_of(hits) == [(0, 2, "10:00:00:00", None), (2, 4, "10:00:02:00", None), (8, 10, "10:00:08:00", None)]
    spans = catalog.search("like:film#1", top=3, spans=True)
    assert times_of(spans) == [(0, 4, "10:00:00:00", [0, 1]), (8, 10, "10:00:08:00", [4])]
    assert (spans[0]["clip"], spans[0]["score"]) == (1, pytest.approx(1, abs=1e-3))
    shown = CliRunner().invoke(app, ["search", "like:film#1", "--top", "3", "--spans", "--catalog", str(folder)]).stdout
    assert shown.splitlines()[1].split()[1:5] == ["0:00:00", "0:00:04", "10:00:00:00", "1"]


def test_a_span_does_not_reach_into_a_segment_with_other_rights(film, folder):
    rights = {"video_id": ["film"], "start_s": [0.0], "end_s": [2.0], "rights": ["cleared"]}
    with open_writer(open_store(folder)) as writer, writer.transaction():
        writer.put_rows("metadata", [pa.table(rights)])
    spans = reelmill.Catalog(folder).search("like:film#0", top=2, spans=True)
    assert [(span["clips"], span["metadata"]) for span in spans] == [([0], {"rights": "cleared"}), ([1], {})]


def test_a_search_is_written_merged_and_cut_at_its_shots(film, folder, tmp_path):
    out = tmp_path / "hits.edl"
    arguments = ["search", "like:film#0", "--top", "3", "--out", str(out), "--catalog", str(folder), "--json"]
    written = json.loads(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)
    assert times_of(written) == [(0, 3.6, "10:00:00:00", [0, 1]), (8, 9.2, "10:00:08:00", [4])]
    labels = [event[1:3] for event in EVENT.findall(out.read_text())]
    assert labels == [("10:00:00:00", "10:00:03:15"), ("10:00:08:00", "10:00:09:05")]
    CliRunner().invoke(app, [*arguments, "--handles", "0.4"], catch_exceptions=False)
    assert EVENT.findall(out.read_text())[1][1:3] == ("10:00:07:15", "10:00:09:15")


def test_a_list_is_written_with_a_warning_while_its_source_is_offline(film, folder, tmp_path):
    film.unlink()
    with pytest.warns(match="the file has gone"):
        written = reelmill.Catalog(folder).search("like:film#0", top=2, out=tmp_path / "hits.xml")
    assert times_of(written) == [(0, 4, "10:00:00:00", [0, 1])]
