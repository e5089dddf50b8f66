"""Giving a catalog a file of metadata as a run does, but with no flow."""

from reelmill.data_catalog.run_options import RunOptions
from reelmill.data_catalog.runs import RunSummary
from reelmill.data_catalog.writer import open_writer
from reelmill.tasks.lifecycle import metadata


def give(store, text, **options):
    path = f"{store.url}.csv"
    with open(path, "w", encoding="utf-8") as file:
        file.write(text)
    summary = RunSummary()
    with open_writer(store) as writer:
        metadata.remember(writer, metadata.read_given(store, RunOptions(metadata=path, **options), []), summary)
        metadata.match(writer, (), summary)
    return summary
