"""`reelmill run`: its options, its progress line and its summary."""

import shlex
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

import reelmill
from reelmill.cli.output import (
    CatalogOption,
    JsonOption,
    TextColumnOption,
    VideoColumnOption,
    clock,
    counted,
    fail,
    print_json,
    print_scores,
    say,
)

if TYPE_CHECKING:
    from reelmill.flows.progress import Progress
    from reelmill.tasks.runs import RunSummary

EXAMPLES_SHOWN = 5
LOG_EVERY_S = 30


def _option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


def run(
    sources: Annotated[list[str], typer.Argument(metavar="SOURCE...", help="Folders, files or URLs.")],
    catalog: CatalogOption = "catalog",
    recipe: Annotated[str | None, _option("NAME|FILE", "Default: the catalog's own, or else `default`.")] = None,
    sentences: Annotated[str | None, _option("FILE", "A table of videos and sentences, for thumbnails.")] = None,
    video_column: VideoColumnOption = None,
    text_column: TextColumnOption = None,
    since: Annotated[str | None, _option("DATE", "Only files modified on or after this.")] = None,
    until: Annotated[str | None, _option("DATE", "Only files modified before this.")] = None,
    include: Annotated[list[str] | None, _option("GLOB", "Only files that match. Repeatable.")] = None,
    exclude: Annotated[list[str] | None, _option("GLOB", "No files that match. Repeatable.")] = None,
    limit: Annotated[int | None, _option("N", "Read at most this many files, newest first.")] = None,
    retry_rejects: Annotated[bool, typer.Option("--retry-rejects", help="Try rejected files again.")] = False,
    allow_missing: Annotated[bool, typer.Option("--allow-missing", help="Confirm a large loss of videos.")] = False,
    prune: Annotated[bool, typer.Option("--prune", help="Delete the rows of missing videos.")] = False,
    scheduler: Annotated[str | None, _option("ADDRESS", "Work on this Dask cluster.")] = None,
    workers: Annotated[int | None, typer.Option(metavar="N", min=1, help="Local workers. Default: one a core.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would be done, and change nothing.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Bring a catalog up to date with an archive.

    Example: reelmill run ~/videos --catalog catalog --sentences titles.csv
    """
    from reelmill.flows.progress import Progress

    progress = Progress()
    summary = progress.summary
    try:
        with _showing(progress):
            result = reelmill.Catalog(catalog).run(
                sources,
                recipe=recipe,
                sentences=sentences,
                video_column=video_column,
                text_column=text_column,
                since=since,
                until=until,
                include=include or (),
                exclude=exclude or (),
                limit=limit,
                retry_rejects=retry_rejects,
                allow_missing=allow_missing,
                prune=prune,
                scheduler=scheduler,
                workers=workers,
                dry_run=dry_run,
                progress=progress,
            )
    except BaseException as error:
        if as_json:
            print_json(asdict(summary))
        if summary.recipe:  # it got as far as the catalog
            _print_summary(summary, aside=as_json)
        if isinstance(error, KeyboardInterrupt):
            fail("interrupted; what was finished is kept, and the next run goes on from there", 1)
        raise
    if as_json:
        print_json(result)
    if dry_run:
        _print_forecast(result, aside=as_json)
        return
    _print_summary(summary, aside=as_json)
    if not as_json:
        where = "" if catalog == "catalog" else f" --catalog {shlex.quote(catalog)}"
        say()
        say(f'Next: reelmill search "a dog on a beach"{where}')
        say(f"      reelmill thumbnail VIDEO --out preview.mp4{where}")


def _print_summary(summary: "RunSummary", *, aside: bool) -> None:
    took_s = sum(seconds for step, seconds in summary.steps_s.items() if step != "commit")
    line = f"Processed {counted(summary.processed, 'video')} ({counted(summary.clips, 'clip')}"
    if summary.footage_s:
        line += f", {clock(summary.footage_s)} of footage, {summary.footage_s / took_s:,.1f}x real time"
    extras = [f"{name} {count:,}" for name in ("pending", "missing", "pruned") if (count := getattr(summary, name))]
    say(
        ", ".join([f"{line})", f"skipped {summary.skipped:,}", f"rejected {summary.rejected:,}", *extras]) + ".",
        error=aside,
    )
    for kind, examples in summary.examples.items():
        count = getattr(summary, kind, len(examples))
        say(f"{kind.replace('_', ' ').capitalize()} ({count:,}):", error=aside)
        for example in examples[:EXAMPLES_SHOWN] + ["..."] * (count > EXAMPLES_SHOWN):
            say(f"  {example}", error=aside)
    print_scores(summary.scores, error=aside)
    for note in summary.notes:
        say(note, error=aside)
    if summary.report:
        say(f"Report: {summary.report}", error=aside)


def _print_forecast(forecast: dict[str, Any], *, aside: bool) -> None:
    say(
        f"Would read {counted(forecast['files'], 'file')} ({forecast['bytes'] / 1e6:,.1f} MB) in about "
        f"{clock(forecast['estimated_s'])}, going by {forecast['estimated_from']}. {forecast['skipped']:,} are done, "
        f"{forecast['unusable']:,} are unusable and {forecast['vanished']:,} have gone from their paths.",
        error=aside,
    )


@contextmanager
def _showing(progress: "Progress") -> Iterator[None]:
    """A line that updates in a terminal, and a line now and then in a log."""
    from rich.console import Console
    from rich.live import Live

    if sys.stderr.isatty():
        line = lambda: _progress_line(progress)  # noqa: E731
        with Live(
            console=Console(stderr=True),
            get_renderable=line,
            refresh_per_second=2,
            transient=True,
            redirect_stdout=False,
        ):
            yield
        return
    done = threading.Event()

    def log() -> None:
        while not done.wait(LOG_EVERY_S):
            say(_progress_line(progress), error=True)

    threading.Thread(target=log, daemon=True).start()
    try:
        yield
    finally:
        done.set()


def _progress_line(progress: "Progress") -> str:
    elapsed_s = time.monotonic() - progress.step_began
    if progress.step != "extract" or not progress.files:
        return f"{progress.step}: {clock(elapsed_s)}"
    if not progress.bytes_done:
        return f"extract: loading the model for {counted(progress.files, 'video')} (the first run downloads it)"
    left_s = elapsed_s * (progress.bytes / progress.bytes_done - 1)
    return (
        f"extract: {progress.files_done:,}/{progress.files:,} videos, {progress.footage_s / 3600:.2f} h of footage, "
        f"{progress.footage_s / elapsed_s:,.1f}x real time, {clock(max(left_s, 0))} left"
    )
