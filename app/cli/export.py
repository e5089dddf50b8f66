"""`reelmill export` and `cut`."""

from typing import Annotated

import typer

import reelmill
from reelmill.cli.output import CatalogOption, JsonOption, option, print_json, say
from reelmill.data_catalog.wording import counted


def export(
    folder: Annotated[str, typer.Argument(metavar="DIR", description="A new folder or URL.")],
    catalog: CatalogOption = "catalog",
    after: Annotated[str | None, option("RUN_ID", "Only the videos that changed or went after this run.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Write the tables for Spark, a warehouse or a vector database, with float32 and microseconds.

    Example: reelmill export s3://lake/reelmill/full
    """
    done = reelmill.Catalog(catalog).export(folder, after=after)
    if as_json:
        print_json(done)
        return
    deleted = f", and the ids of {done['deleted']:,} that went," if after else ""
    say(f"Wrote {counted(done['videos'], 'video')}{deleted} to {done['out']}")
    if done["run_id"]:
        say(f"For what changes from now on, give --after {done['run_id']}")
