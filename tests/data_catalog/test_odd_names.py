"""Names with accents, backslashes, spaces and control characters."""

import io
import unicodedata

import numpy as np
import pandas as pd
import pytest
from support.made_catalog import add_videos

from reelmill.cli.live import showing
from reelmill.cli.output import print_table
from reelmill.data_catalog.captions import CaptionFile, read_captions
from reelmill.data_catalog.names import VideoNames
from reelmill.tasks.search.corpus import open_corpus
from reelmill.tasks.search.engine import Engine
from reelmill.tasks.search.query import Query


def nfd(text):
    return unicodedata.normalize("NFD", text)


TWINS = ["a.mp4", " a.mp4", "x\\a.mp4", "x/a.mp4"]
FILES = [*TWINS, " lone.mp4", "AC\\DC live.mp4", " talks/b.mp4", nfd("München/é.mp4"), nfd("München/É.mp4"), "ñ.mp4"]
NAMES = VideoNames(None, [(f"/archive/{name}", f"id of {name}", False) for name in FILES])


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        *((name, name) for name in FILES if name != "a.mp4"),
        ("lone", " lone.mp4"),
        ("AC\\DC live", "AC\\DC live.mp4"),
        ("talks\\b.mp4", " talks/b.mp4"),
        (" /archive/ñ.mp4", "ñ.mp4"),
        (" id of a.mp4", "a.mp4"),
        ("é.mp4", nfd("München/é.mp4")),
        ("/archive/x/../München/É.mp4", nfd("München/É.mp4")),
        (nfd("ñ"), "ñ.mp4"),
    ],
)
def test_a_name_finds_its_own_file_before_one_that_is_spelt_alike(typed, meant):
    assert NAMES.find(typed) == f"id of {meant}"


@pytest.mark.parametrize("columns", [["video", "text"], ["text", "video"]])
@pytest.mark.parametrize("text", ["a dog", 'a "dog", running'])
def test_a_table_keeps_the_space_that_a_name_starts_with(tmp_path, columns, text):
    table = pd.DataFrame({"video": TWINS, "text": text})[columns]
    table.to_csv(tmp_path / "t.csv", index=False)
    table.to_excel(tmp_path / "t.xlsx", index=False)
    table.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    for file in tmp_path.iterdir():
        assert [(c.video, c.text) for c in read_captions(CaptionFile(str(file)))] == [(name, text) for name in TWINS]


def test_a_space_after_every_separator_is_no_part_of_a_name(tmp_path):
    (tmp_path / "t.csv").write_text("text, video\na dog, a.mp4\n")
    assert read_captions(CaptionFile(str(tmp_path / "t.csv")))[0].video == "a.mp4"


def test_a_path_filter_matches_in_either_unicode_form(tmp_path, tiny):
    ids = [nfd("München"), "Zürich", "Munich", "AC\\DC"]
    store = add_videos(tmp_path / "catalog", tiny, dict.fromkeys(ids, np.ones((1, 8))))
    engine = Engine(open_corpus(store), vectors={"a": np.ones(8, np.float32)})
    for path, video_id in {
        "MÜNCHEN": ids[0],
        "m?nchen": ids[0],
        nfd("zür"): ids[1],
        "Mu": ids[2],
        "C\\D": ids[3],
    }.items():
        assert [hit["video_id"] for hit in engine.search(Query(q="a", path=path))] == [video_id]


def test_a_table_shows_control_and_direction_characters_as_escapes(capsys):
    print_table(["video", "n"], [["a\u202e4pm\x1b[2J\u2067\n", 1], ["é שלום", 2]])
    assert capsys.readouterr().out.splitlines()[1:] == [r"a\u202e4pm\x1b[2J\u2067\n  1", "é שלום" + " " * 21 + "2"]


def test_the_progress_line_shows_a_name_as_text(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr("sys.stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")
    with showing(lambda: "[/red]\u202e\x1b]0;title"):
        pass
    assert r"[/red]\u202e\x1b]0;title" in terminal.getvalue()
