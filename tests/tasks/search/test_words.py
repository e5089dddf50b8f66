"""The word index, in a catalog of chosen vectors. Clip `i` of the `n`-th video lies along axis `n`."""

import random
import shutil

import numpy as np
import pytest
from support.given_metadata import give
from support.made_catalog import add_videos
from support.worded import put_lines, put_sentences, timed
from typer.testing import CliRunner

import reelmill
from reelmill.cli import app
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.writer import open_writer
from reelmill.tasks.search import postings, word_index
from reelmill.tasks.search.corpus import open_corpus
from reelmill.tasks.search.engine import Engine
from reelmill.tasks.search.query import Query
from reelmill.tasks.search.tokens import token_spans, tokens_of

AXES = np.eye(8, dtype=np.float32)
VIDEOS = {name: np.tile(AXES[number], (10, 1)) for number, name in enumerate(["film", "talk", "news", "train"])}
SPEECH = [
    timed("film", {"Is": 0.5, "it": 0.9, "usually": 1.3, "this": 1.7, "quiet?": 2.1}),
    timed("film", {"I'm": 7, "not": 9, "going": 12.2, "in.": 12.8, "Lovely": 13.5, "place": 14.1}),
    timed("film", {"you've": 15, "got": 15.4, "here.": 16.1}),
    ("talk", 2, 4, "Das Café in der Straße", "de"),
    ("talk", 4, 6, "ist zu", "de"),
    ("talk", 6, 7, "heute東京タワーに行きます。", "ja"),
    ("talk", 10, 12, "สวัสดีครับ नमस्ते दुनिया 서울에서", "ja"),
    ("talk", 16, 18, "We sailed to Zanzibar, and saw a giraffe.", "en"),
]
SCREEN = [("news", 4, 8, "ROUTE5187"), ("news", 4, 8, "to Ordsall"), ("news", 8, 10, "Route 5188")]


def fill(folder, tiny):
    store = add_videos(folder, tiny, VIDEOS)
    put_lines(store, "speech", SPEECH)
    put_lines(store, "screen_text", SCREEN)
    put_sentences(store, {"film": "a man visits a barber", "talk": "slow footage of old docks"})
    give(store, 'video,client,tags\nnews,Network Rail,"[""flange inspection"", ""depot""]"\n')
    with open_writer(store) as writer:
        word_index.build_word_index(writer)
    return store


@pytest.fixture(scope="module")
def store(tmp_path_factory, tiny):
    return fill(tmp_path_factory.mktemp("words") / "catalog", tiny)


def search(store, text, cosine=0.15, guest=False, fields=None, **options):
    """The sentence has that cosine to the train, and 0 to all else."""

    class Vectors(dict):
        def __missing__(self, _):
            return cosine * AXES[3]

    return Engine(open_corpus(store), guest=guest, fields=fields, vectors=Vectors()).search(Query(q=text, **options))


def places(hits):
    return [(hit["video_id"], hit["clip"]) for hit in hits]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ('said:"going in"', [("film", 6)]),
        ('said:"this is"', []),
        ('said:"usually this quiet"', [("film", 0), ("film", 1)]),
        ("said:“place you've got”", [("film", 7)]),  # from one line into the next
        ('said:"quiet I\'m"', []),  # but not over a pause
        ('said:"strasse ist"', [("talk", 1), ("talk", 2)]),
        ('said:"zu heute"', []),  # nor into another track
        ("said:CAFE", [("talk", 1)]),
        ("said:cafe\u0301 said:das", [("talk", 1)]),
        ("said:caf", []),
        ("said:東京ﾀﾜｰ", [("talk", 3)]),
        ("said:京東", []),
        ("said:ครับ said:दुनिया said:서울", [("talk", 5)]),
        ("said:दुन", []),
        ('text:"route 5187"', [("news", 2), ("news", 3)]),
        ('text:"5187 to ordsall"', [("news", 2), ("news", 3)]),
        ("text:5188", [("news", 4)]),
        ("text:zanzibar", []),
        ('text:"route* OR (5187"', []),
        ('a dog text:route client:"network rail"', [("news", 2), ("news", 3), ("news", 4)]),
        ("said:cafe client:rail", []),
    ],
)
def test_an_operator_gives_the_clips_that_have_those_words_in_that_order(store, query, expected):
    assert places(search(store, query)) == expected


def test_a_hit_shows_the_words_as_they_were_written_and_when(store):
    (hit,) = search(store, 'said:"GOING in"')
    text = "I'm not going in. Lovely place"
    assert hit["words"] == [{"source": "speech", "text": text, "matched": "going in", "start_s": 12.2, "end_s": 13.1}]
    assert search(store, 'said:"strasse ist"')[0]["words"][0]["matched"] == "Straße ist"
    printed = CliRunner().invoke(app, ["search", "said:cafe", "--catalog", store.url]).stdout
    assert "speech: Das [Café] in der Straße" in printed


@pytest.mark.parametrize(
    "text", ["Ǆe\u0301 ﬁn Straße", "ｶﾞｽ A4", "\u1112\u1161\u11ab국 İ\u200db", "नमस्ते, x²", "\u0301a"]
)
def test_each_token_is_traced_to_its_place_in_the_text(text):
    spans = token_spans(text)
    assert len(spans) == len(tokens_of(text))
    assert all(token in tokens_of(text[start:end]) for token, (start, end) in zip(tokens_of(text), spans, strict=True))


def test_phrases_of_common_words_are_found_as_by_reading_every_line(folder, tiny, monkeypatch):
    monkeypatch.setattr(postings, "FIRST_PAGE", 2)
    monkeypatch.setattr(postings, "BLOCKS_AT_ONCE", 7)
    chance = random.Random(0)
    words = ["ka", "lo", "mi", "nu", "rare"]
    lines = [" ".join(chance.choices(words, [20, 20, 10, 10, 1], k=chance.randrange(9))) for _ in range(400)]
    store = add_videos(folder, tiny, {"long": np.ones((400, 8))})
    put_lines(store, "screen_text", [("long", 2 * clip, 2 * clip + 2, line) for clip, line in enumerate(lines)])
    for length in [1, 2, 2, 3, 4, 5] * 6:
        phrase = " ".join(chance.choices(words, k=length))
        expected = [("long", clip) for clip, line in enumerate(lines) if phrase in line]
        assert places(search(store, f'text:"{phrase}"', top=400)) == expected
        assert places(search(store, f'text:"{phrase}"', top=3)) == expected[:3]
        assert places(search(store, f'text:"{phrase}"', by="video")) == expected[:1]


@pytest.mark.parametrize("by", ["clip", "video"])
@pytest.mark.parametrize(
    ("sentence", "video", "source"),
    [
        ("Network Rail", "news", "metadata"),
        ("network rail", "news", "metadata"),
        ("a train of Network Rail", "news", "metadata"),
        ("flange inspection", "news", "metadata"),
        ("zanzibar", "talk", "speech"),
        ("a sign for Ordsall", "news", "screen_text"),
        ("5188", "news", "screen_text"),
        ("lovely place you've got here", "film", "speech"),
        ("東京タワー", "talk", "speech"),
        ('someone "visits a barber"', "film", "sentences"),
    ],
)
def test_a_name_or_a_quotation_in_a_plain_sentence_passes_the_best_picture(store, sentence, video, source, by):
    best, *others = search(store, sentence, by=by)
    assert (best["video_id"], best["words"][0]["source"], best["weak"]) == (video, source, False)
    assert "train" in [hit["video_id"] for hit in others[:3]]


@pytest.mark.parametrize(
    "sentence", ["a giraffe", "giraffe", "a man visits a barber", "a barber cuts hair", "slow footage of old docks"]
)
def test_a_description_is_answered_by_a_good_picture_and_by_words_only_for_want_of_one(store, sentence):
    best, second, *_ = search(store, sentence, by="video")
    assert (best["video_id"], best["score"], best["words"]) == ("train", 0.15, [])
    assert second["words"]
    assert search(store, sentence, cosine=0.03)[0]["video_id"] == second["video_id"]


def test_names_count_in_a_chain_of_steps_and_keep_to_filters(store):
    assert places(search(store, "Route 5187 >> Route 5188", cosine=0.01, top=1))[0][0] == "news"
    assert {hit["video_id"] for hit in search(store, "Network Rail", path="talk")} == {"talk"}
    assert places(search(store, "Zanzibar said:cafe")) == [("talk", 1)]


def test_a_field_that_is_hidden_is_neither_found_nor_shown(store):
    for options in ({"guest": True}, {"guest": True, "fields": ["tags"]}, {"fields": ["tags"]}):
        hits = search(store, "Network Rail", top=40, **options)
        assert hits == search(store, "Nobody Knows", top=40, **options)
    assert search(store, "flange inspection", guest=True, fields=["tags"])[0]["words"][0]["field"] == "tags"


def test_a_result_says_when_its_best_match_is_weak(store):
    assert {hit["weak"] for hit in search(store, "a submarine", cosine=0.04)} == {True}
    assert {hit["weak"] for hit in search(store, "a train", cosine=0.14)} == {False}
    assert not search(store, "a submarine said:cafe", cosine=0.04)[0]["weak"]


def test_an_index_that_is_missing_damaged_or_outdated_is_made_by_the_reader(folder, tiny):
    store = fill(folder, tiny)
    assert not word_index.has_unindexed_words(store)
    (damaged,) = folder.glob("_index/words_speech/*/*")
    assert places(search(store, "said:cafe")) == [("talk", 1)]
    damaged.write_bytes(b"ARROW")
    shutil.rmtree(folder / "_index" / "words_screen_text")
    assert places(search(store, "said:cafe")) + places(search(store, "text:5188")) == [("talk", 1), ("news", 4)]
    put_lines(store, "speech", [("news", 0, 1, "café", "fr")])
    assert places(search(store, "said:cafe")) == [("news", 0)]
    assert word_index.has_unindexed_words(store)


def test_only_what_changed_is_indexed_again_and_a_removed_video_leaves_no_word(folder, tiny):
    store = fill(folder, tiny)
    before = set(folder.glob("_index/*/*/*"))
    give(store, "video,client\ntalk,Kestrel\n")
    with open_writer(store) as writer:
        word_index.build_word_index(writer)
    assert {path.parts[-3] for path in before ^ set(folder.glob("_index/*/*/*"))} == {"words_metadata"}
    reelmill.Catalog(folder).remove("talk")
    assert (search(store, "said:cafe"), word_index.has_unindexed_words(store)) == ([], False)
    stored = b"".join(path.read_bytes() for path in folder.glob("_index/*/*/*"))
    assert (b"Lovely" in stored, b"Zanzibar" in stored, b"Kestrel" in stored) == (True, False, False)


def test_a_catalog_in_a_bucket_is_searched_with_the_index_that_it_has(bucket, tiny, monkeypatch):
    put_lines(store := add_videos(f"{bucket}/catalog", tiny, VIDEOS), "screen_text", SCREEN)
    with open_writer(store) as writer:
        word_index.build_word_index(writer)
    monkeypatch.delattr(word_index, "read_lines")
    assert places(search(Store(f"{bucket}/catalog"), "text:5188")) == [("news", 4)]


def test_an_operator_with_nothing_to_search_says_what_to_turn_on(folder, tiny):
    store = add_videos(folder, tiny, VIDEOS)
    with pytest.raises(reelmill.InputError, match="ocr: true"):
        search(store, "text:route")
