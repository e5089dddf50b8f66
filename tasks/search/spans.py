"""Merging hits that are neighbours in one video."""

from collections.abc import Sequence

from reelmill.tasks.search.query import Hit


def merged(hits: Sequence[Hit]) -> list[Hit]:
    """Each span is its best hit, with the times of all its `clips`. The order of the best hits is kept.

    Neighbours whose metadata differs stay apart, so that no span claims the rights of one of its segments for another.
    """
    runs: list[list[int]] = []
    for rank in sorted(range(len(hits)), key=lambda rank: (hits[rank]["video_id"], hits[rank]["clip"])):
        if runs and _follows(hits[rank], hits[runs[-1][-1]]):
            runs[-1].append(rank)
        else:
            runs.append([rank])
    return [_span(hits[min(run)], [hits[rank] for rank in run]) for run in sorted(runs, key=min)]


def _follows(hit: Hit, before: Hit) -> bool:
    is_next = (hit["video_id"], hit["clip"]) == (before["video_id"], before["clip"] + 1)
    return is_next and hit.get("metadata") == before.get("metadata")


def _span(best: Hit, run: Sequence[Hit]) -> Hit:
    span = best.copy()
    span["start_s"] = run[0]["start_s"]
    span["end_s"] = run[-1]["end_s"]
    span["timecode"] = run[0]["timecode"]
    span["clips"] = [hit["clip"] for hit in run]
    if "words" in best:
        heard = [words for hit in (best, *run) for words in hit["words"]]
        span["words"] = list({repr(words): words for words in heard}.values())
    return span
