"""What a catalog's size costs: whole commands, and each piece of a backfill. The catalogs are kept in WORK."""

import argparse
import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack
from itertools import count, product
from pathlib import Path

from many_shards import VIDEOS_IN_A_SHARD, write_catalog
from measure import describe_machine, reelmill
from synthetic import made_up, outcome_of

from reelmill.data_catalog.filters import under
from reelmill.data_catalog.runs import RunSummary
from reelmill.data_catalog.spread import in_turn
from reelmill.data_catalog.store import open_store
from reelmill.data_catalog.stored_features import by_shard
from reelmill.data_catalog.writer import Writer, open_writer
from reelmill.tasks.ingest.commit import commit
from reelmill.tasks.search import index, index_files
from reelmill.tasks.search.recipe_features import encoder_of
from reelmill.tasks.thumbnails import picks

ROUNDS = 21


def commands(folder: Path, shards: int) -> str:
    catalog = ("--catalog", folder / "catalog")
    if not folder.exists():
        write_catalog(folder / "catalog", folder / "archive", shards)
        first = reelmill("run", folder / "archive", *catalog)
        print(f"{shards} shards: the first run, which indexes and summarises, {first.seconds:.0f} s")
    idle = reelmill("run", folder / "archive", *catalog, poll_s=0.1)
    assert (idle.json["skipped"], idle.json["thumbnails"]) == (shards * VIDEOS_IN_A_SHARD, 0)
    status = statistics.median(reelmill("status", *catalog).seconds for _ in range(3))
    search = statistics.median(reelmill("search", "a dog", "--by", "video", *catalog).seconds for _ in range(3))
    return f"idle run {idle.seconds:.1f} s in {idle.peak_gib:.2f} GiB, status {status:.2f} s, search {search:.1f} s"


def pieces_of_a_backfill(writer: Writer, folder: Path) -> dict[str, Callable[[], object]]:
    store = writer.store
    recipe = store.manifest().active
    encoder = encoder_of(recipe).name
    numbers = count(10**7)
    subjects = picks.subjects_of(store, store.read_shard("videos", "000001")).values()
    batch = picks.SubjectBatch("000001", [subject for own in subjects for subject in own])
    kind = index.index_of(encoder)
    segment = index_files.Wanted(kind, *next(iter(index_files.segments(store, kind).items())))
    ten = list(made_up(10, clips=8, jpeg_bytes=8000))
    return {
        "commit": lambda: commit(writer, [outcome_of(folder / "new", next(numbers), encoder, *each) for each in ten]),
        "thumbnails": lambda: picks.store_picks(writer, picks.pick_batch(store, recipe, batch), RunSummary()),
        "index file": lambda: index_files.write_wanted(writer, [segment], in_turn),
    }


def backfill(folders: list[Path]) -> list[str]:
    """The catalogs take turns, so that a slow moment hits all alike."""
    with ExitStack() as stack:
        writers = [stack.enter_context(open_writer(open_store(folder / "catalog"))) for folder in folders]
        pieces = list(map(pieces_of_a_backfill, writers, folders))
        took = [{name: [] for name in own} for own in pieces]
        for _, name, place in product(range(ROUNDS), pieces[0], range(len(pieces))):
            began = time.perf_counter()
            pieces[place][name]()
            took[place][name].append(time.perf_counter() - began)
        for writer, folder in zip(writers, folders, strict=True):
            with writer.transaction():
                for shard, added in by_shard(under(writer.store.read("videos"), [str(folder / "new")])):
                    writer.delete_videos(shard, added["video_id"].to_pylist())
            index.build_index(writer, writer.store.manifest().active)
    return [", ".join(f"{name} {1000 * statistics.median(s):.0f} ms" for name, s in own.items()) for own in took]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a scratch folder, with 6 GB free")
    parser.add_argument("--shards", type=int, nargs="+", default=[220, 2200, 22_000])
    options = parser.parse_args()
    describe_machine()
    folders = [options.work.absolute() / str(shards) for shards in options.shards]
    for shards, folder in zip(options.shards, folders, strict=True):
        print(f"{shards} shards: {commands(folder, shards)}", flush=True)
    for shards, report in zip(options.shards, backfill(folders), strict=True):
        print(f"{shards} shards: {report}")
