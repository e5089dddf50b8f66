"""Subtitles from one night to the next, and when they take the place of speech."""

import shutil

import fsspec
import pyarrow.parquet as pq
import pytest
from support.media import aged, ffmpeg, needs_ffmpeg, write_video
from support.tables import read

from reelmill.data_catalog.run_options import RunOptions
from reelmill.data_catalog.runs import RunSummary
from reelmill.data_catalog.schemas import rows
from reelmill.data_catalog.store import open_store
from reelmill.data_catalog.writer import open_writer
from reelmill.tasks.ingest.sidecars import Sidecar
from reelmill.tasks.lifecycle.survey import take_survey
from reelmill.tasks.steps import inputs, runner, work
from reelmill.tasks.steps.sidecar_files import follow_sidecars

pytestmark = needs_ffmpeg
WELCOME = "Good morning and welcome to the museum."
HOURS = "The gallery opens at nine every day."


def srt(*lines):
    """A line every six seconds, from the first."""
    times = "00:00:{:02d},000 --> 00:00:{:02d},000".format
    return "".join(f"{n + 1}\n{times(6 * n + 1, 6 * n + 4)}\n{line}\n\n" for n, line in enumerate(lines))


def texts(folder, *columns):
    return sorted(read(folder, "speech").fillna("")[["text", *columns]].itertuples(index=False, name=None))


@pytest.fixture
def night(folder, monkeypatch):
    """What a run does for subtitles, with no flow. The summary gains `opened`: what was done with video files."""
    opened = []

    def from_file(path, name, limits, function, *arguments):
        opened.append(function.__name__)
        return function(path, *arguments)

    def run(*sources, recipe=None):
        opened.clear()
        summary = RunSummary()
        store = open_store(folder)
        survey = take_survey(store, list(map(str, sources)), RunOptions(recipe=recipe and str(recipe)))
        with open_writer(store) as writer, monkeypatch.context() as patch:
            patch.setattr(inputs, "from_file", from_file)
            with writer.transaction():
                writer.put_manifest(store.manifest().but(active=survey.recipe))
            follow_sidecars(writer, survey.listings)
            steps = runner.StepRunner(writer, summary, writer.store.manifest().active)
            steps.add_all(file.path for file in survey.at_hand())
            for jobs in iter(steps.next_batch, None):
                steps.take(work.run_steps(jobs, steps.config, False, lambda: False))
            for results in iter(steps.next_merge, None):
                steps.take(work.merge(results, steps.config))
            steps.count_waiting()
        summary.opened = list(opened)
        return summary

    return run


def test_sidecars_are_added_edited_broken_and_deleted_without_opening_the_video(
    catalog, folder, tmp_path, tiny, night, monkeypatch
):
    write_video((videos := tmp_path / "in") / "a.mp4", [1, 2, 3])
    write_video(videos / "b.mp4", [4])
    (videos / "a.de.srt").write_text(srt("Guten Morgen"))
    assert catalog.run(videos, recipe=tiny)["made"] == {"thumbnails": 2, "sidecar_subtitles": 1}
    assert [hit["clip"] for hit in sorted(catalog.search("said:morgen"), key=lambda hit: hit["clip"])] == [0, 1]
    assert not runner.may_have_work(open_store(folder))

    (videos / "a.de.srt").write_text(srt("Guten Abend"))
    (videos / "a.srt").write_text(srt("Good evening"))
    (videos / "a.fr.srt").write_bytes(b"\xff\x00 nothing")
    summary = night(videos)
    assert (summary.opened, summary.made, summary.failures) == ([], {"sidecar_subtitles": 1}, [])
    assert [text.split(": ")[0] for text in summary.examples["left_out_of_sidecar_subtitles"]] == [f"{videos}/a.fr.srt"]
    assert texts(folder, "language", "origin") == [
        ("Good evening", "", "sidecar_subtitles"),
        ("Guten Abend", "de", "sidecar_subtitles"),
    ]
    assert night(videos).made == night(videos / "b.mp4").made == night(videos / "a.mp4").made == {}

    (videos / "b.srt").write_text(srt("Late"))
    with monkeypatch.context() as patch:
        patch.setattr(Sidecar, "read", lambda _: open(tmp_path / "offline"))  # noqa: SIM115
        assert night(videos).waiting == {"sidecar_subtitles": 1}
    for sidecar in videos.glob("a.*srt"):
        sidecar.unlink()
    assert night(videos).made == {"sidecar_subtitles": 2}
    assert texts(folder, "end_s") == [("Late", 2)]

    (videos / "b.mp4").rename(videos / "c.mp4")
    catalog.run(videos)
    assert texts(folder) == []
    catalog.remove("c.mp4")
    assert "b.srt" not in " ".join(read(folder, "sidecar_files").path)
    assert catalog.verify()["ok"]


def test_sidecars_and_tracks_are_read_from_a_bucket(catalog, folder, tmp_path, tiny, bucket, night):
    s3 = fsspec.filesystem("s3")
    s3.put_file(with_tracks(tmp_path, "a.mkv", "srt"), f"{bucket}/a.mkv")
    catalog.run(bucket, recipe=tiny)
    s3.pipe_file(f"{bucket}/a.es.vtt", b"WEBVTT\n\n00:01.000 --> 00:02.000\nHola\n")
    assert night(f"{bucket}/a.mkv").opened == []
    assert texts(folder, "language") == [("Hello, world", "de"), ("Hello, world", "en"), ("Hola", "es")]
    s3.rm_file(f"{bucket}/a.es.vtt")
    night(bucket)
    assert len(texts(folder)) == 2


def with_tracks(folder, name, codec):
    """Two, of which the second is forced. The file's clock starts at ten seconds."""
    (folder / "lines.txt").write_text(srt("<i>Hello,</i>\nworld"))
    given = ["-f", "lavfi", "-i", "color=s=32x32:r=5:d=6", "-f", "srt", "-i", folder / "lines.txt"]
    tags = ["-metadata:s:s:0", "language=eng", "-metadata:s:s:1", "language=ger", "-disposition:s:1", "forced"]
    offset = ["-output_ts_offset", 10] if name.endswith("mkv") else []
    ffmpeg(*given, "-map", 0, "-map", 1, "-map", 1, "-c:s", codec, *tags, *offset, folder / name)
    aged(folder / name)
    return str(folder / name)


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mkv", "srt"), ("a.mkv", "ass"), ("a.webm", "webvtt"), ("a.mp4", "mov_text"), ("a.mp4", "ttml")],
)
def test_embedded_tracks_are_read_on_the_videos_clock(tmp_path, name, codec):
    from reelmill.tasks.decode.text_tracks import read_text_tracks

    found = [(t.name, t.language, t.is_forced, t.cues) for t in read_text_tracks(with_tracks(tmp_path, name, codec))]
    cues = [(1, 4, "Hello, world")]
    assert found == [("s:0", "en", False, cues), ("s:1", "de", True, cues)]


def test_an_older_catalog_gets_its_embedded_subtitles_a_part_each_night(
    catalog, folder, tmp_path, tiny, night, monkeypatch
):
    (videos := tmp_path / "in").mkdir()
    with_tracks(videos, "a.mkv", "srt")
    with_tracks(videos, "b.mp4", "mov_text")
    write_video(videos / "c.mp4", [1])
    (off := tmp_path / "off.yaml").write_text(f"{tiny.read_text()}subtitles: false\n")
    assert "steps" not in catalog.run(videos, recipe=off)["steps_s"]
    assert night(videos).made == {}
    with open_writer(open_store(folder)) as writer, writer.transaction():
        writer.update_videos("000000", dict.fromkeys(read(folder, "videos").video_id, {"text_tracks": None}))  # noqa: RUF024

    monkeypatch.setattr(runner, "BACKLOG_S", -1)
    assert night(recipe=tiny).opened == []  # their source was not listed
    for name in "abc":
        (videos / f"{name}.srt").write_text(srt("Beside"))
    nights = [night(videos) for _ in range(3)]
    assert nights[0].made == {"sidecar_subtitles": 3, "embedded_subtitles": 1}
    assert [summary.waiting.get("embedded_subtitles") for summary in nights] == [2, 1, None]
    assert len(texts(folder)) == 7
    assert not runner.may_have_work(open_store(folder))


def test_speech_is_skipped_only_for_full_subtitles_in_the_spoken_language(catalog, folder, tmp_path, tiny, night):
    (videos := tmp_path / "in").mkdir()
    voices = "".join(
        f"flite=text='{line}':voice=slt,adelay={at}[v{at}];" for line, at in [(WELCOME, 1000), (HOURS, 7000)]
    )
    sound = ["-f", "lavfi", "-i", f"{voices}[v1000][v7000]amix"]
    ffmpeg("-f", "lavfi", "-i", "color=s=32x32:r=1:d=12", *sound, "-c:a", "flac", talk := tmp_path / "talk.mkv")
    german = srt("Guten Morgen und willkommen", "Die Galerie öffnet um neun")
    sidecars = {
        "full.en.srt": srt("Morning, all", "We open at nine"),
        "untagged.srt": srt(WELCOME, HOURS),
        "forced.en.forced.srt": srt(WELCOME, HOURS),
        "part.en.srt": srt(WELCOME),
        "translated.de.srt": german,
        "untagged_translated.srt": german,
    }
    for name, text in sidecars.items():
        (videos / name).write_text(text)
        shutil.copy(talk, copy := videos / f"{name.partition('.')[0]}.mkv")
        copy.write_bytes(copy.read_bytes() + name.encode())
        aged(copy)
    catalog.run(videos, recipe=tiny)
    names = {row.video_id: row.path.rpartition("/")[2][:-4] for row in read(folder, "videos").itertuples()}

    def heard():
        return {names[video_id] for video_id in read(folder, "speech").query("origin == 'speech'").video_id}

    (recipe := tmp_path / "speech.yaml").write_text(f"{tiny.read_text()}speech: openai/whisper-tiny\n")
    assert night(videos, recipe=recipe).made == {"speech": 6}
    assert heard() == {"forced", "part", "translated", "untagged_translated"}

    before = (
        read(folder, "speech").query("origin == 'speech'").sort_values(["video_id", "start_s"]).to_json(orient="values")
    )
    for name in ("full.en.srt", "untagged.srt", "translated.de.srt"):
        (videos / name).write_text(sidecars[name].replace("Morning", "Hello") + "\n")
    assert night(videos).opened == []
    assert (
        read(folder, "speech").query("origin == 'speech'").sort_values(["video_id", "start_s"]).to_json(orient="values")
        == before
    )

    (videos / "full.en.srt").unlink()
    assert night(videos).opened == ["write_sound_tracks"]
    assert heard() == set(names.values()) - {"untagged"}
    assert night(videos).made == {}


def test_speech_from_an_older_release_stays_until_it_is_made_again(catalog, folder, tmp_path, tiny, night, monkeypatch):
    write_video(tmp_path / "in" / "a.mp4", [1])
    (recipe := tmp_path / "speech.yaml").write_text(f"{tiny.read_text()}speech: {{revision: '{'0' * 40}'}}\n")
    catalog.run(tmp_path / "in", recipe=tiny)
    store = open_store(folder)
    (video_id,) = read(folder, "videos").video_id
    old = {
        "speech": rows("speech", [{"video_id": video_id, "start_s": 0, "end_s": 2, "text": "Old words"}]).select(
            range(4)
        ),
        "finished": rows(
            "finished", [{"video_id": video_id, "step": "speech", "made_with": f"{'0' * 40} language=auto"}]
        ).select(range(3)),
    }
    with open_writer(store) as writer, writer.transaction():
        for table, stored in old.items():
            pq.write_table(stored, folder / table / "000000.parquet")
        writer.put_manifest(store.manifest().but(format_version=2))
    (tmp_path / "in" / "a.srt").write_text(srt("New words"))
    (tmp_path / "in" / "a.mp4").rename(tmp_path / "away")
    (tmp_path / "in" / "a.mp4").write_bytes(b"still being copied")
    assert night(tmp_path / "in", recipe=recipe).waiting == {"speech": 1}
    assert texts(folder, "origin") == [("New words", "sidecar_subtitles"), ("Old words", "speech")]
    (tmp_path / "away").rename(tmp_path / "in" / "a.mp4")
    assert night(tmp_path / "in").made == {"speech": 1}
    assert texts(folder) == [("New words",)]
