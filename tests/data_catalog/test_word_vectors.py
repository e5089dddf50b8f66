import gzip
import struct
import zipfile

import numpy as np
import pytest
from support.stand_ins import write_bigfile

from reelmill import InputError, ModelError
from reelmill.data_catalog import word_vectors
from reelmill.data_catalog.word_vectors import read_word_vectors
from reelmill.models.runtime import hub

ENTRIES = {"Dog": [9, 9], "dog": [1, -2.5], "Café": [3, 4], "rare": [5, 6], "unused": [7, 8]}
GLOVE = "".join(f"{word} {x} {y}\n" for word, (x, y) in ENTRIES.items()).encode()
FILES = {
    "glove.txt": GLOVE,
    "windows.txt": b"\xef\xbb\xbf" + GLOVE.replace(b"\n", b" \r\n") + b"\r\n",
    "spaces.txt": GLOVE + b". . . 1 1\n",
    "word2vec.vec": b"5 2\n" + GLOVE,
    "word2vec.bin": b"5 2\n" + b"".join(f"{w} ".encode() + struct.pack("<2f", *v) + b"\n" for w, v in ENTRIES.items()),
    "google.bin.gz": gzip.compress(
        b"5 2\n" + b"".join(f"{w} ".encode() + struct.pack("<2f", *v) for w, v in ENTRIES.items())
    ),
}


@pytest.mark.parametrize("name", [*FILES, "one.zip", "two.zip/b.txt", "bigfile"])
def test_every_format_gives_the_common_and_the_wanted_words_in_lower_case(tmp_path, name, monkeypatch):
    monkeypatch.setattr(word_vectors, "COMMON_WORDS", 3)
    for file, data in FILES.items():
        (tmp_path / file).write_bytes(data)
    for archive, members in (("one.zip", ["b.txt"]), ("two.zip", ["a.txt", "b.txt"])):
        with zipfile.ZipFile(tmp_path / archive, "w") as zipped:
            for member in members:
                zipped.writestr(member, GLOVE if member == "b.txt" else "x 0 0")
    write_bigfile(tmp_path / "bigfile", ENTRIES, list(ENTRIES.values()))
    words, vectors = read_word_vectors(str(tmp_path / name), {"rare"})
    assert words == ["dog", "café", "rare"]
    assert np.array_equal(vectors, [[1, -2.5], [3, 4], [5, 6]])


@pytest.mark.parametrize(
    "data", [b"", b"just some words\n", FILES["word2vec.bin"][:-9], b"a 1 2\nb 1\n", b"a nan 1\n", b"2 2\na 1 2\n"]
)
def test_anything_else_is_refused_by_name(tmp_path, data):
    (tmp_path / "vectors.txt").write_bytes(data)
    with pytest.raises(InputError, match=r"vectors\.txt"):
        read_word_vectors(str(tmp_path / "vectors.txt"), set())


def test_a_hub_name_is_a_repository_and_a_file_in_it(monkeypatch):
    monkeypatch.setattr(hub, "_from_hub", lambda repository, revision, name: f"/cache/{repository}:{name}")
    assert hub.word_vector_file("stanfordnlp/glove/6B.zip/300d.txt") == "/cache/stanfordnlp/glove:6B.zip/300d.txt"
    with pytest.raises(ModelError, match="no such file of word vectors"):
        hub.word_vector_file("glove.txt")
