"""Remembering given sentences, and tying each to its video."""

import time
from dataclasses import dataclass
from typing import Any

from reelmill.data_catalog.captions import Caption
from reelmill.data_catalog.filters import present
from reelmill.data_catalog.names import AmbiguousNameError, VideoNames, removed_copies
from reelmill.data_catalog.schemas import rows
from reelmill.data_catalog.writer import Edit, Writer

TABLE = "given_sentences"


@dataclass(frozen=True)
class Unmatched:
    name: str
    problem: str


def remember(writer: Writer, captions: list[Caption]) -> None:
    """Kept before any video is read, so that a run cut short does not lose them. `match` finds their videos."""
    now = time.time()
    given = [
        {"name": c.video, "sentence": c.text, "start_s": c.start_s, "end_s": c.end_s, "given_at": now} for c in captions
    ]
    with writer.transaction():
        writer.edit(TABLE, Edit({caption.video for caption in captions}, [rows(TABLE, given)], "name"))


def match(writer: Writer) -> list[Unmatched]:
    """Tie each row to the video that has its name. Returns the rows of the newest file that have no use.

    Later rows replace a video's earlier ones. A row keeps its video through a rename, even if another takes the name.
    """
    with writer.transaction():
        store = writer.store
        stored = store.read_shard(TABLE).to_pylist()
        if not stored:
            return []
        names, removed, videos = VideoNames(store), VideoNames(store, removed_copies(store)), store.read("videos")
        durations = dict(zip(videos["video_id"].to_pylist(), videos["duration_s"].to_pylist(), strict=True))
        at_hand, last_given_at = set(present(videos)["video_id"].to_pylist()), max(row["given_at"] for row in stored)
        matched: list[dict[str, Any]] = []
        newest: dict[str | None, float] = {}
        unmatched = []
        for row in stored:
            video_id, problem = row["video_id"], "no video has this name"
            try:
                video_id = video_id if video_id in at_hand else names.find(row["name"]) or video_id
                if not video_id and removed.find(row["name"]):
                    continue
            except AmbiguousNameError:
                problem = "several videos have this name; give the path"
            matched.append({**row, "video_id": video_id})
            newest[video_id] = max(row["given_at"], newest.get(video_id, 0))
            if video_id in durations:
                problem = "the segment starts after the video ends" * ((row["start_s"] or 0) >= durations[video_id])
            if problem and row["given_at"] == last_given_at:
                unmatched.append(Unmatched(row["name"], problem))
        matched = [row for row in matched if not row["video_id"] or row["given_at"] == newest[row["video_id"]]]
        if matched != stored:
            writer.put_rows(TABLE, [rows(TABLE, matched)])
    return unmatched
