"""Words in evaluation, with an encoder that is broken: whatever is asked, it likes the first video best."""

import numpy as np
import pytest
from support.given_metadata import give
from support.made_catalog import add_videos
from support.worded import put_lines, put_sentences

import reelmill
from reelmill.tasks.evaluate import retrieval

CAPTIONS = {"b": "Kestrel Viaduct", "c": "the Ordsall ferry leaves its pier", "d": "a Heron is fishing"}


@pytest.fixture
def first_places(folder, tiny, tmp_path, monkeypatch):
    axes = np.eye(8, dtype=np.float32)
    store = add_videos(folder, tiny, {name: np.tile(axes[number], (3, 1)) for number, name in enumerate("abcd")})
    monkeypatch.setattr(retrieval, "encode_texts", lambda store, encoder, texts: np.tile(axes[0] / 50, (len(texts), 1)))
    rows = [*CAPTIONS.items(), ("d", "the Heron flies off")]
    (file := tmp_path / "captions.csv").write_text("video,caption\n" + "".join(f"{v},{text}\n" for v, text in rows))
    return store, lambda by="video": len(rows) * reelmill.Catalog(folder).evaluate_retrieval(file, by=by)["R@1"]


def test_captions_do_not_find_themselves_or_one_another(first_places):
    store, count = first_places
    put_sentences(store, CAPTIONS)
    give(store, "video,title\n" + "".join(f"{name},{text.upper()} (take 2)\n" for name, text in CAPTIONS.items()))
    for table in ("speech", "screen_text"):
        put_lines(store, table, [(name, 0, 2, text) for name, text in CAPTIONS.items()])
    assert count() == count("clip") == 0


def test_other_words_count_as_they_do_in_a_search(first_places):
    store, count = first_places
    put_lines(store, "speech", [("b", 2, 4, "We cross the Kestrel Viaduct now")])
    give(store, "video,place\nc,Ordsall\n")
    assert count() == count("clip") == 2
