"""`reelmill simulate` and `analyse`."""

from typing import Annotated, Any

import typer

from reelmill.cli.live import run_flow
from reelmill.cli.output import (
    CatalogOption,
    JsonOption,
    SchedulerOption,
    TextColumnOption,
    VideoColumnOption,
    WorkersOption,
    option,
    print_json,
    print_table,
    say,
)


def simulate(
    captions: Annotated[str | None, option("FILE", "Scenes with several captions. Default: the catalog's.")] = None,
    catalog: CatalogOption = "catalog",
    strategies: Annotated[
        list[str] | None,
        typer.Option("--strategy", metavar="NAME|FILE", description="Repeatable. Default: all built-in."),
    ] = None,
    tasks: Annotated[int | None, option("N", "For each strategy. Default: 200.")] = None,
    steps: Annotated[int | None, option("N", "Each task's budget. Default: 10.")] = None,
    seed: Annotated[int | None, option("N", "Default: 0.")] = None,
    targets: Annotated[str | None, option("FILE", "The rows of the captions whose scenes are sought.")] = None,
    video_column: VideoColumnOption = None,
    text_column: TextColumnOption = None,
    scheduler: SchedulerOption = None,
    workers: WorkersOption = None,
    as_json: JsonOption = False,
) -> None:
    """Let simulated users look for known scenes, and compare their strategies.

    Example: reelmill simulate --captions captions.csv --strategy scroll --strategy feedback
    """
    _show(run_flow("simulate", **locals()), as_json)


def analyse(
    simulation: Annotated[str | None, typer.Argument(description="Its id. Default: the tasks that people did.")] = None,
    catalog: CatalogOption = "catalog",
    as_json: JsonOption = False,
) -> None:
    """Write tables and a report from the logs of known-item tasks.

    Example: reelmill analyse --catalog catalog
    """
    _show(run_flow("analyse", **locals()), as_json)


def _show(result: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(result)
        return
    rows = (
        [r["user"], r["tasks"], f"{r['solved']:.3f}", f"{r['low']:.3f} to {r['high']:.3f}"] for r in result["solved"]
    )
    print_table(["user", "tasks", "solved", "95% interval"], rows)
    for note in result["notes"]:
        say(note)
    say(f"{'No people took part. ' * result['simulated']}Report: {result['report']}")
