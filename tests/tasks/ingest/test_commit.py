"""Workers pack a shard's bulky files without the lock, while the flow goes on handing out work."""

import pickle
import threading

import numpy as np
import pyarrow.parquet as pq
import pytest
from support.made_catalog import add_videos, outcomes_of

from reelmill.data_catalog.recipe import Limits
from reelmill.data_catalog.runs import RunSummary
from reelmill.data_catalog.spread import in_turn
from reelmill.data_catalog.writer import open_writer
from reelmill.tasks.ingest.commit import commit
from reelmill.tasks.ingest.commit_buffer import CommitBuffer
from reelmill.tasks.ingest.spill import spill
from reelmill.tasks.lifecycle import purge
from reelmill.tasks.lifecycle.verify import verify


@pytest.fixture
def store(folder, tiny):
    return add_videos(folder, tiny, {"a": np.ones((2, 32))})


def made(store, *ids, clips=2):
    vectors = np.random.default_rng(0).normal(size=(len(ids), clips, 32))
    return outcomes_of(store.manifest().active, dict(zip(ids, vectors, strict=True)))


def stored_ids(folder):
    tables = ["videos", "files", "clips", "looks", "keyframes", "features"]
    return {"".join(pq.read_table(folder / table)["video_id"].unique().to_pylist()) for table in tables}


def test_only_facts_travel_between_the_workers_and_the_flow_and_the_lock_is_free_meanwhile(store, folder):
    def on_a_worker(function, items):
        assert not items or not list(folder.glob("_writers/*.lock"))
        sent = pickle.dumps(list(items))
        answers = in_turn(function, pickle.loads(sent))
        assert len(sent) + len(pickle.dumps(answers)) < 3000
        return answers

    outcomes = made(store, "b", "c", clips=500)
    with open_writer(store) as writer:
        commit(writer, spill(store, writer.scratch, outcomes), on_a_worker)
    (encoder,) = outcomes[0].made_with
    stored = pq.read_table(folder / "features" / encoder)["vector"].to_pylist()
    assert stored[2:] == [vector for outcome in outcomes for vector in outcome.tail[encoder].to_pylist()]
    assert (stored_ids(folder), verify(store).problems) == ({"abc"}, [])


@pytest.mark.parametrize(
    ("meanwhile", "expected"),
    [
        (lambda other: commit(other, made(other.store, "x")), "axbc"),
        (lambda other: commit(other, made(other.store, "c")), "acb"),
        (lambda other: purge.remove(other, "a"), "bc"),
    ],
)
def test_what_another_run_does_to_a_shard_while_it_is_packed_is_kept(store, folder, meanwhile, expected):
    waiting = [meanwhile]

    def overtaken(function, items):
        answers = in_turn(function, items)
        while waiting:
            with open_writer(store) as other:
                waiting.pop()(other)
        return answers

    with open_writer(store) as writer:
        commit(writer, made(store, "b", "c"), overtaken)
        assert not list((folder / writer.scratch).iterdir())
    assert {"".join(sorted(ids)) for ids in stored_ids(folder)} == {"".join(sorted(expected))}
    assert (verify(store).problems, verify(store).uncommitted_rows) == ([], 0)


def test_outcomes_are_taken_during_a_commit_and_those_of_one_that_fails_are_offered_again(store):
    may_end = threading.Event()
    offered = []

    def slow_commit(outcomes):
        offered.append("".join(outcome.video_id for outcome in outcomes))
        assert may_end.wait(30)
        if len(offered) == 1:
            raise OSError("the store is away")
        return list(outcomes)

    buffer = CommitBuffer(slow_commit, summary := RunSummary(), (), lambda: None)
    for outcome in made(store, "b", "c"):
        buffer.take(outcome)
        buffer.commit_if_due()
    may_end.set()
    with pytest.raises(OSError, match="away"):
        buffer.commit()
    assert summary.processed == 0
    buffer.commit()
    buffer.judge(Limits(), is_empty=False)
    assert (offered, summary.processed, summary.failures) == (["b", "bc"], 2, [])
