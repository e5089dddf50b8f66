"""Putting words into a catalog of one shard."""

from reelmill.data_catalog import schemas
from reelmill.data_catalog.writer import open_writer

WORD_S = 0.3


def timed(video_id, starts):
    """A line that was heard, from each word's start."""
    words = [{"start_s": start, "end_s": start + WORD_S, "text": f" {word}"} for word, start in starts.items()]
    return video_id, words[0]["start_s"], words[-1]["end_s"], " ".join(starts), "a:0", words, schemas.HEARD


def put_lines(store, table, lines):
    names = "video_id", "start_s", "end_s", "text", "track", "words", "origin"
    rows = ({"origin": "sidecar_subtitles", **dict(zip(names, line, strict=False))} for line in lines)
    _put(store, table, schemas.rows(table, rows))


def put_sentences(store, sentences):
    rows = ({"name": name, "video_id": name, "sentence": text, "given_at": 0} for name, text in sentences.items())
    _put(store, "given_sentences", schemas.rows("given_sentences", rows))


def _put(store, table, rows):
    with open_writer(store) as writer, writer.transaction():
        writer.put_rows(table, [rows])
