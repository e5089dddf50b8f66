"""`reelmill run`: its options, its progress line and its summary."""

import shlex
import time
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

import reelmill
from reelmill.cli.live import showing
from reelmill.cli.output import (
    CatalogOption,
    JsonOption,
    SchedulerOption,
    TextColumnOption,
    VideoColumnOption,
    WorkersOption,
    clock,
    counted,
    fail,
    option,
    print_json,
    print_scores,
    say,
)
from reelmill.flows.runtime.server import start_server_if_needed

if TYPE_CHECKING:
    from reelmill.data_catalog.runs import RunSummary
    from reelmill.flows.runtime.progress import Progress

EXAMPLES_SHOWN = 5


def run(
    sources: Annotated[list[str] | None, typer.Argument(metavar="SOURCE...", help="Folders, files or URLs.")] = None,
    catalog: CatalogOption = "catalog",
    recipe: Annotated[str | None, option("NAME|FILE", "Default: the catalog's own, or else `default`.")] = None,
    sentences: Annotated[str | None, option("FILE", "A table of videos and sentences, for thumbnails.")] = None,
    video_column: VideoColumnOption = None,
    text_column: TextColumnOption = None,
    images: Annotated[bool, typer.Option("--images", help="Take images too, each as one clip.")] = False,
    since: Annotated[str | None, option("DATE", "Only files modified on or after this.")] = None,
    until: Annotated[str | None, option("DATE", "Only files modified before this.")] = None,
    include: Annotated[list[str] | None, option("GLOB", "Only files that match. Repeatable.")] = None,
    exclude: Annotated[list[str] | None, option("GLOB", "No files that match. Repeatable.")] = None,
    limit: Annotated[int | None, option("N", "Read at most this many files, newest first.")] = None,
    retry_rejects: Annotated[bool, typer.Option("--retry-rejects", help="Try rejected files again.")] = False,
    allow_missing: Annotated[bool, typer.Option("--allow-missing", help="Confirm a large loss of videos.")] = False,
    prune: Annotated[bool, typer.Option("--prune", help="Delete the rows of missing videos.")] = False,
    scheduler: SchedulerOption = None,
    workers: WorkersOption = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would be done, and change nothing.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Bring a catalog up to date with an archive.

    Example: reelmill run ~/videos --catalog catalog --sentences titles.csv
    """
    _run(**{name: value for name, value in locals().items() if value is not None})


def use(
    model: Annotated[str, typer.Argument(help="A model that `reelmill train` made.")],
    catalog: CatalogOption = "catalog",
    as_json: JsonOption = False,
) -> None:
    """Put a trained model to work, from the stored features.

    Example: reelmill use w2vvpp
    """
    _run(**locals())


def _run(*, catalog: str, as_json: bool, dry_run: bool = False, **options: Any) -> None:
    if not dry_run:
        start_server_if_needed()  # it takes longer than all else that comes before the flow
    from reelmill.data_catalog.runs import NOT_SEARCHABLE
    from reelmill.flows.runtime.progress import Progress

    progress = Progress()
    summary = progress.summary
    try:
        with showing(lambda: _progress_line(progress)):
            result = reelmill.Catalog(catalog).run(**options, dry_run=dry_run, progress=progress)
    except BaseException as error:
        if as_json:
            print_json(asdict(summary) | {"failures": summary.failures or [str(error)]})
        if summary.recipe:  # it got as far as the catalog
            _print_summary(summary, "sources" in options, aside=as_json)
        if isinstance(error, KeyboardInterrupt):
            fail("interrupted; what was finished is kept, and the next run goes on from there", 1)
        raise
    if as_json:
        print_json(result)
    if dry_run:
        _print_forecast(result, aside=as_json)
        return
    _print_summary(summary, "sources" in options, aside=as_json)
    if not as_json and not any(note.startswith(NOT_SEARCHABLE) for note in summary.notes):
        where = "" if catalog == "catalog" else f" --catalog {shlex.quote(catalog)}"
        say()
        say(f'Next: reelmill search "a dog on a beach"{where}')
        say(f"      reelmill thumbnail VIDEO --out preview.mp4{where}")


def _print_summary(summary: "RunSummary", had_files: bool, *, aside: bool) -> None:
    took_s = sum(seconds for step, seconds in summary.steps_s.items() if step != "commit")
    line = f"Processed {counted(summary.processed, 'video')} ({counted(summary.clips, 'clip')}"
    if summary.footage_s:
        line += f", {clock(summary.footage_s)} of footage, {summary.footage_s / took_s:,.1f}x real time"
    extras = [f"{name} {count:,}" for name in ("pending", "missing", "pruned") if (count := getattr(summary, name))]
    counts = ", ".join([f"{line})", f"skipped {summary.skipped:,}", f"rejected {summary.rejected:,}", *extras])
    say(
        f"{counts}." if had_files or summary.failures else f"Ran recipe {summary.recipe} on the stored features.",
        error=aside,
    )
    if summary.made:
        say("Added " + ", ".join(f"{step} ({count:,})" for step, count in summary.made.items()) + ".", error=aside)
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
        f"{forecast['unusable']:,} are unusable and {forecast['vanished']:,} have gone from their paths. "
        "This leaves out pruning, previews, objects and speech.",
        error=aside,
    )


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
