"""Remembering given sentences. following.py keeps each with its video."""

from collections import defaultdict
from collections.abc import Collection

import pyarrow as pa

from reelmill.data_catalog.captions import Caption
from reelmill.data_catalog.runs import RunSummary
from reelmill.data_catalog.schemas import rows
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.writer import Writer
from reelmill.tasks.lifecycle.following import Places, Row, next_given_at, past_the_end, tied_by_name, with_heirs

TABLE = "given_sentences"


def remember(writer: Writer, captions: list[Caption]) -> None:
    """Call it before any video is read: a run cut short then loses no sentence, and each knows its video's paths."""
    with writer.transaction():
        stored = writer.store.read_shard(TABLE).to_pylist()
        if not (stored or captions):
            return
        given_at = next_given_at(stored)
        names = {caption.video for caption in captions}
        places = Places(writer.store, stored)
        kept = [places.updated(row) for row in stored if row["video_id"] or row["name"] not in names]
        given = [
            {"name": c.video, "sentence": c.text, "start_s": c.start_s, "end_s": c.end_s, "given_at": given_at}
            for c in captions
        ]
        if kept + given != stored:
            writer.put_rows(TABLE, [rows(TABLE, kept + given)])


def match(writer: Writer, unread_sizes: Collection[int], summary: RunSummary) -> None:
    """Tie new rows to their videos, and hand sentences on to edited files. A video keeps only its newest rows."""
    store = writer.store
    with writer.transaction():
        stored = store.read_shard(TABLE).to_pylist()
        if not stored:
            return
        places = Places(store, stored)
        matched, unmatched = _matched(store, stored, places, unread_sizes)
        if matched != stored:
            writer.put_rows(TABLE, [rows(TABLE, matched)])
    unmatched += past_the_end(matched, places)
    last_given_at = max(row["given_at"] for row in stored)
    for row, problem in unmatched:
        if row["given_at"] == last_given_at:
            summary.unmatched_sentences += 1
            summary.give_example("unmatched_sentences", f"{row['name']}: {problem}", problem)


def foreseen(store: Store) -> pa.Table:
    """The table as `match` would leave it now. A video that is still to come may make a name ambiguous."""
    stored = store.read_shard(TABLE).to_pylist()
    return rows(TABLE, stored and _matched(store, stored, Places(store, stored), ())[0])


def _matched(
    store: Store, stored: list[Row], places: Places, unread_sizes: Collection[int]
) -> tuple[list[Row], list[tuple[Row, str]]]:
    """Every row, and those that have no video, each with its problem."""
    tied = [places.updated(row) for row in stored if row["video_id"]]
    tied = _newest(with_heirs(tied, places, unread_sizes, kin="name"))
    new, unmatched = tied_by_name(store, [row for row in stored if not row["video_id"]], tied, places)
    return [*_newest([*tied, *new]), *(row for row, _ in unmatched)], unmatched


def _newest(tied: list[Row]) -> list[Row]:
    """Each video's rows from the last file that named it, side by side."""
    by_video: dict[str, list[Row]] = defaultdict(list)
    for row in sorted(tied, key=lambda row: -row["given_at"]):
        if not (own := by_video[row["video_id"]]) or own[0]["given_at"] == row["given_at"]:
            own.append(row)
    return [row for own in by_video.values() for row in own]
