"""`reelmill run`: its options, its progress line and its summary."""

import shlex
from dataclasses import Field, asdict
from datetime import datetime
from typing import Annotated, Any

import typer

import reelmill
from reelmill.cli.live import showing
from reelmill.cli.output import (
    CatalogOption,
    JsonOption,
    fail,
    print_json,
    print_scores,
    say,
)
from reelmill.data_catalog.run_options import with_run_options
from reelmill.data_catalog.runs import NOT_SEARCHABLE, RunSummary, seconds_taken
from reelmill.data_catalog.wording import clock, counted
from reelmill.flows.runtime.server import start_server_if_needed

EXAMPLES_SHOWN = 5


def _as_option(option: Field[Any]) -> Any:
    kind = str | None if option.type == datetime | None else option.type
    return Annotated[kind, typer.Option(f"--{option.name.replace('_', '-')}", **option.metadata)]


@with_run_options(_as_option)
def run(
    sources: Annotated[
        list[str] | None, typer.Argument(metavar="SOURCE...", description="Folders, files or URLs.")
    ] = None,
    catalog: CatalogOption = "catalog",
    dry_run: Annotated[
        bool, typer.Option("--dry-run", description="Say what would be done, and change nothing.")
    ] = False,
    as_json: JsonOption = False,
    **options: Any,
) -> None:
    """Bring a catalog up to date with an archive.

    Example: reelmill run ~/videos --catalog catalog --sentences titles.csv
    """
    _run(sources or [], catalog, as_json=as_json, dry_run=dry_run, **options)


def use(
    model: Annotated[str, typer.Argument(description="A model that `reelmill train` made.")],
    catalog: CatalogOption = "catalog",
    accept_losses: Annotated[
        bool, typer.Option("--accept-losses", description="Even if some videos leave search.")
    ] = False,
    force: Annotated[bool, typer.Option("--force", description="Even if it failed its checks.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Put a trained model to work, from the stored features.

    Example: reelmill use w2vvpp
    """
    _run([], catalog, as_json=as_json, model=model, accept_losses=accept_losses, force=force)


def _run(sources: list[str], catalog: str, *, as_json: bool, dry_run: bool = False, **options: Any) -> None:
    if not dry_run:
        start_server_if_needed()  # it takes longer than all else that comes before the flow
    from reelmill.flows.runtime.progress import Progress

    progress = Progress()
    summary = progress.summary
    try:
        with showing(progress.stage_line):
            result = reelmill.Catalog(catalog).run(sources, **options, dry_run=dry_run, progress=progress)
    except BaseException as error:
        if as_json:
            print_json(
                asdict(summary)
                | {
                    "failures": summary.failures or [str(error)],
                    "outcome": summary.outcome.replace("running", "failed"),
                }
            )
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
    if not as_json and not any(note.startswith(NOT_SEARCHABLE) for note in summary.notes):
        where = "" if catalog == "catalog" else f" --catalog {shlex.quote(catalog)}"
        say()
        say(f'Next: reelmill search "a dog on a beach"{where}')
        say(f"      reelmill thumbnail VIDEO --out preview.mp4{where}")


def _print_summary(summary: RunSummary, *, aside: bool) -> None:
    took_s = seconds_taken(summary.steps_s)
    line = f"Processed {counted(summary.processed, 'video')} ({counted(summary.clips, 'clip')}"
    if summary.footage_s:
        line += f", {clock(summary.footage_s)} of footage, {summary.footage_s / took_s:,.1f}x real time"
    extras = [f"{name} {count:,}" for name in ("pending", "missing", "pruned") if (count := getattr(summary, name))]
    counts = ", ".join([f"{line})", f"skipped {summary.skipped:,}", f"rejected {summary.rejected:,}", *extras])
    if summary.had_sources or summary.failures:
        say(f"{counts}.", error=aside)
    elif not summary.metadata_rows:
        say(f"Ran recipe {summary.recipe} on the stored features.", error=aside)
    if summary.metadata_rows:
        say(f"Read {counted(summary.metadata_rows, 'row')} of metadata. `reelmill fields` lists it.", error=aside)
    if made := {step: count for step, count in summary.made.items() if step != "thumbnails"}:
        say(f"Added {_by_name(made)}.", error=aside)
    if summary.waiting:
        say(f"Left for a later run: {_by_name(summary.waiting)}.", error=aside)
    if summary.passed_over:
        say(f"Passed over large files that are not known as video: {_by_name(summary.passed_over)}.", error=aside)
    for kind, examples in summary.examples.items():
        say(f"{kind.replace('_', ' ').capitalize()} ({summary.total(kind):,}):", error=aside)
        shown = examples[: max(EXAMPLES_SHOWN, len(summary.reasons[kind]))]
        for example in shown:
            say(f"  {example}", error=aside)
        if more := summary.total(kind) - len(shown):
            say(f"  ... and {more:,} more", error=aside)
    print_scores(summary.scores, error=aside)
    for note in summary.notes:
        say(note, error=aside)
    if summary.report:
        say(f"Report: {summary.report}", error=aside)


def _by_name(counts: dict[str, int]) -> str:
    return ", ".join(f"{name or 'no suffix'} ({count:,})" for name, count in counts.items())


def _print_forecast(forecast: dict[str, Any], *, aside: bool) -> None:
    say(
        f"Would read {counted(forecast['files'], 'file')} ({forecast['bytes'] / 1e6:,.1f} MB) in about "
        f"{clock(forecast['estimated_s'])}, going by {forecast['estimated_from']}. {forecast['skipped']:,} are done, "
        f"{forecast['unusable']:,} are unusable and {forecast['vanished']:,} have gone from their paths. "
        "This leaves out pruning, previews, objects, subtitles and speech.",
        error=aside,
    )
