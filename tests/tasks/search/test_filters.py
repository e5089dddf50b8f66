"""Filters on metadata, against what is written out here."""

import json
import re

import numpy as np
import pytest
from support.given_metadata import give
from support.made_catalog import add_videos, unit
from typer.testing import CliRunner

import reelmill
from reelmill import InputError
from reelmill.cli import app
from reelmill.tasks.search import exact, index, topics
from reelmill.tasks.search.corpus import open_corpus
from reelmill.tasks.search.engine import Engine
from reelmill.tasks.search.query import Query

DIM = 64
RANDOM = np.random.default_rng(0)
TEXTS = dict(zip("xy", unit(RANDOM.normal(size=(2, DIM))), strict=True))
CLIPS = {"a": 10, "b": 20, "c": 40, "d": 5, "big": 3000}
VIDEOS = {name: unit(RANDOM.normal(size=(clips, DIM))) for name, clips in CLIPS.items()}
EXPORT = """video,start,end,Programme,Rights,Aired,Year,Tags,Tape,Made,Live,dc:Title,Person,Object
a,,,Café Société,cleared,2018-01-01,2018,news; sport,0042,1950,true,"The ""Big"" One",,vase
b,,,ROAD  Watch,not cleared,2020-12-31T23:30,2020,news,0117,circa 1950,false,wait...,,
c,,,Road watch,Cleared,2021-01-01,2021,,42,03/04/1960,,a|b,,
c,9,14,,restricted,,,,,,,,,
c,20,40,,,,,,,,,,Ann,
c,30,50,,,,,,,,,,Bo,
c,22,24,,,,,,,,,,Cy,
c,61,,,,,,,,,,,Di,
big,,,Filler,,,,,,,,,,
"""


@pytest.fixture(scope="module")
def engine(tmp_path_factory, tiny):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(index, "CODES_FROM_CLIPS", 2000)
        store = add_videos(tmp_path_factory.mktemp("filters") / "catalog", tiny, VIDEOS)
    give(store, EXPORT)
    return Engine(open_corpus(store), vectors=TEXTS)


@pytest.fixture
def catalog(engine):
    return reelmill.Catalog(engine.corpus.store.url)


def clips(hits):
    return [(hit["video_id"], hit["clip"]) for hit in hits]


def best(admits, top):
    scores = {(v, c): float(VIDEOS[v][c].astype(np.float16) @ TEXTS["x"]) for v in CLIPS for c in range(CLIPS[v])}
    return sorted((clip for clip in scores if admits(*clip)), key=scores.get, reverse=True)[:top]


def is_cleared(video, clip):
    return video == "a" or (video == "c" and not 4 <= clip < 7)


@pytest.mark.parametrize(
    ("query", "videos"),
    [
        ('PROGRAMME:"cafe societe"', "a"),
        ("programme:“Cafe\u0301 SOCIÉTÉ”", "a"),
        ('programme:"road watch"', "b c"),
        ("programme:road", ""),
        ("programme:road*", "b c"),
        ('programme:"road*"', ""),
        ('programme:*"d wa"*', "b c"),
        ('programme:filler|"road watch"', "b big c"),
        ("rights:cleared,", "a c"),
        ("-rights:restricted", "a b c"),
        ("-rights:cleared", "b c"),
        ("-rights:*", ""),
        ("aired:2018..2020", "a b"),
        ("aired:2020-12", "b"),
        ("aired:2020-12-31", "b"),
        ("aired:2020-12-31T23:30", "b"),
        ("aired:..2020-12-30", "a"),
        ("aired:31/12/2020..", "b c"),
        ("-aired:2020", "a c"),
        ("year:2018..2020", "a b"),
        ("year:2019.. year:..2020", "b"),
        ("tags:news", "a b"),
        ("tags:news -tags:sport", "b"),
        ("tape:0042", "a"),
        ("tape:0040..0100", "a c"),
        ("made:1940..1955", "a"),
        ("-made:1940..1955", "c"),
        ("made:1960", "c"),
        ("programme:c..f", "a big"),
        ("live:yes", "a"),
        ("-live:true", "b"),
        ('dc:title:"the big one"', "a"),
        ("dc_title:wait...", "b"),
        ('dc:title:"a|b"', "c"),
        ("meta_object:vase", "a"),
        ("duration:20..1:20", "a b c"),
        ("duration:1h..", "big"),
        ("-duration:10", "a b big c"),
        ("captured:2000..", ""),
        ("-captured:2000", ""),
    ],
)
def test_a_filter_alone_lists_its_videos(catalog, query, videos):
    assert [hit["video_id"] for hit in catalog.search(query)] == videos.split()


@pytest.mark.parametrize(
    ("query", "complaint"),
    [
        ("rigths:cleared", "did you mean rights:"),
        ("-programe:x", "did you mean programme:"),
        ("rights: cleared", "needs a value"),
        ('rights:"cleared', "needs a value"),
        ("rights:'not cleared'", "double quotes"),
        ("(rights:cleared)", "leave out the"),
        ("NOT rights:cleared", "-rights:a"),
        ("year:>2018", "holds numbers"),
        ("year:2020..2018", "ends before it starts"),
        ("aired:2020..2019", "ends before it starts"),
        ("aired:03/04/2019", "2019-03-25"),
        ("made:1960-03", "ambiguous"),
        ("live:maybe", "true or false"),
    ],
)
def test_a_filter_that_cannot_be_meant_is_refused(catalog, query, complaint):
    with pytest.raises(InputError, match=complaint):
        catalog.search(query)


@pytest.mark.parametrize(
    ("term", "admits"),
    [
        ("rights:cleared", is_cleared),
        ("rights:restricted", lambda video, clip: video == "c" and 4 <= clip < 7),
        ("-rights:restricted", lambda video, clip: video == "b" or is_cleared(video, clip)),
        ("person:ann", lambda video, clip: video == "c" and 10 <= clip < 20 and clip != 11),
        ("-person:bo", lambda video, clip: video == "c" and clip in (*range(10, 15), 30)),
        ("tags:sport", lambda video, _: video == "a"),
        ("-programme:café*", lambda video, _: video in ("b", "c", "big")),
    ],
)
def test_filters_come_before_ranking_and_follow_segments(engine, term, admits):
    assert clips(engine.search(Query(q=f"x {term}", top=30))) == best(admits, 30)


@pytest.mark.parametrize(
    "options",
    [
        {"q": "x >> y rights:cleared"},
        {"q": "like:big#7 rights:cleared"},
        {"q": "colour:red rights:cleared"},
        {"q": "x rights:cleared", "feedback": [{"liked": "c#5"}]},
        {"q": "rights:cleared", "feedback": [{"liked": "c#5"}]},
        {"q": "x rights:cleared", "by": "video"},
        {"steps": [{"text": "x", "filters": [{"field": "Rights", "value": "cleared"}]}]},
    ],
)
def test_every_kind_of_query_is_filtered(engine, options):
    query = Query(**options, top=100)
    for hits in (engine.search(query), engine.map(query)):
        assert {hit["video_id"] for hit in hits} == {"a", "c"}
        assert all(is_cleared(*clip) for clip in clips(hits))


@pytest.mark.parametrize("command", ["search", "fields"])
def test_a_query_in_the_terminal_may_begin_with_a_minus(catalog, engine, command):
    result = CliRunner().invoke(app, [command, "-rights:cleared", "--catalog", engine.corpus.store.url, "--json"])
    assert json.loads(result.stdout) == getattr(catalog, command)("-rights:cleared")


def test_the_terminal_shows_the_filtered_fields_and_then_the_first_few(engine):
    arguments = ["search", "tags:news YEAR:2018", "--catalog", engine.corpus.store.url]
    header, row = CliRunner().invoke(app, arguments, catch_exceptions=False).stdout.splitlines()
    assert header.split()[-4:] == ["video", "tags", "year", "programme"]
    assert re.split(" {2,}", row)[-3:] == ["news; sport", "2018", "Café Société"]


def test_a_map_of_a_filter_alone_has_just_its_clips(engine):
    assert sum(cell["size"] for cell in engine.map(Query(q="rights:cleared"))) == 47


def test_a_filter_on_whole_videos_changes_no_score(engine):
    for options in ({"q": "x >> y"}, {"q": "x", "by": "video"}):
        every = engine.search(Query(**options, top=5000))
        filtered = engine.search(Query(**{**options, "q": f"{options['q']} tags:news"}, top=5000))
        assert clips(filtered) == [clip for clip in clips(every) if clip[0] in "ab"]


def test_each_step_may_ask_for_its_own_value(engine):
    hits = engine.search(Query(q="x person:cy >> y person:bo", top=100))
    assert clips(hits) == [("c", 11)]


def test_a_hit_has_the_metadata_of_its_clip(engine):
    hits = {hit["clip"]: hit["metadata"] for hit in engine.context("c", 20, 20)}
    assert [hits[clip]["rights"] for clip in (3, 4, 6, 7)] == ["Cleared", "restricted", "restricted", "Cleared"]
    assert [hits[clip].get("person") for clip in (9, 10, 11, 30)] == [None, "Ann", "Cy", "Di"]
    assert sorted(hits[15]["person"]) == ["Ann", "Bo"]
    own = engine.summary("b")[0]["metadata"]
    assert (own["aired"], own["year"], own["tags"], own["live"]) == ("2020-12-31T23:30:00+00:00", 2020, ["news"], False)
    assert engine.summary("d")[0]["metadata"] == {}


def test_a_file_of_topics_is_filtered(catalog, tmp_path, monkeypatch):
    for module in (exact, topics):
        monkeypatch.setattr(module, "encode_texts", lambda _, __, texts: np.stack([TEXTS[text[0]] for text in texts]))
    (file := tmp_path / "topics.txt").write_text("1 x rights:cleared\n2 x note:this\n")
    results = catalog.search_topics(file, top=20, where="-tags:sport|x year:2018..", out=tmp_path / "run.parquet")
    assert clips(results) == best(lambda video, _: video == "b", 20)
    results = catalog.search_topics(file, top=100)
    assert clips(result for result in results if result["topic"] == "1") == best(is_cleared, 100)
    assert results[0]["metadata"]["rights"].lower() == "cleared"
    by_video = catalog.search_topics(file, by="video", where="rights:restricted")
    assert clips(by_video) == best(lambda video, clip: video == "c" and 4 <= clip < 7, 1)
    with pytest.raises(InputError, match="may only filter"):
        catalog.search_topics(file, where="a dog")
    file.write_text("1 x rigths:cleared\n")
    with pytest.raises(InputError, match="did you mean rights"):
        catalog.search_topics(file)


@pytest.mark.parametrize("query", ["", "a dog rights:cleared", "-person:ann", "year:1900"])
def test_each_counted_value_has_a_filter_that_finds_so_many_videos(catalog, query):
    filters = query.removeprefix("a dog")
    found = catalog.fields(query)
    assert found["videos"] == len(catalog.search(f"{filters} duration:*"))
    for value in (value for field in found["fields"] for value in field["values"]):
        assert len(catalog.search(f"{filters} {value['filter']}")) == value["videos"], value


def test_values_are_counted_by_video_and_found_by_their_start(catalog):
    by_name = {field["name"]: field for field in catalog.fields()["fields"]}
    assert [(v["value"].lower(), v["videos"]) for v in by_name["rights"]["values"]] == [
        ("cleared", 2),
        ("not cleared", 1),
        ("restricted", 1),
    ]
    assert [by_name["year"][key] for key in ("type", "videos", "low", "high")] == ["number", 3, 2018, 2021]
    (field,) = catalog.fields(field="Programme", start="SOCI")["fields"]
    assert field["values"] == [{"value": "Café Société", "videos": 1, "filter": 'programme:"Café Société"'}]
