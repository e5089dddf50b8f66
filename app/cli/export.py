"""`reelmill export` and `cut`."""

from typing import Annotated

import typer

from reelmill.cli.commands import VideoArgument
from reelmill.cli.output import CatalogOption, JsonOption, option, print_json, say
from reelmill.cli.reading import catalog_to_read
from reelmill.data_catalog.wording import counted


def cut(
    video: VideoArgument,
    start: Annotated[str, option("TIME", "Seconds, 0:01:30.5, or a source timecode such as 10:01:30:12.")],
    end: Annotated[str, option("TIME", "The frame that starts at this time is left out.")],
    out: Annotated[str, option("FILE", "An .mp4, .mov, .mkv or .webm.")],
    catalog: CatalogOption = "catalog",
    as_json: JsonOption = False,
) -> None:
    """Write an exact span of a video, with its sound, at the source's size and rate.

    Example: reelmill cut interview.mov --start 12 --end 20.5 --out answer.mov
    """
    made = catalog_to_read(catalog).cut(video, start=start, end=end, out=out)
    if as_json:
        print_json(made)
        return
    span = f"{made['start_s']:.3f} s to {made['end_s']:.3f} s"
    say(f"{'Copied' if made['copied'] else 'Encoded'} {counted(made['frames'], 'frame')}, {span}, to {made['out']}")


def export(
    folder: Annotated[str, typer.Argument(metavar="DIR", description="A new folder or URL.")],
    catalog: CatalogOption = "catalog",
    after: Annotated[str | None, option("RUN_ID", "Only the videos that changed or went after this run.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Write the tables for Spark, a warehouse or a vector database, with float32 and microseconds.

    Example: reelmill export s3://lake/reelmill/full
    """
    done = catalog_to_read(catalog).export(folder, after=after)
    if as_json:
        print_json(done)
        return
    deleted = f", and the ids of {done['deleted']:,} that went," if after else ""
    say(f"Wrote {counted(done['videos'], 'video')}{deleted} to {done['out']}")
    if done["run_id"]:
        say(f"For what changes from now on, give --after {done['run_id']}")
