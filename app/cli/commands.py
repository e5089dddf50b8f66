"""The commands that read or tend a catalog without starting a flow."""

from typing import Annotated, Any

import typer

import reelmill
from reelmill.cli.output import CatalogOption, JsonOption, OverdueOption, fail, print_json, print_table, say
from reelmill.cli.reading import catalog_to_read
from reelmill.data_catalog.constants import OVERDUE_HOURS
from reelmill.data_catalog.wording import clock, counted

VideoArgument = Annotated[str, typer.Argument(description="Its id, path, file name or stem.")]


def thumbnail(
    video: VideoArgument,
    sentence: Annotated[
        str | None, typer.Argument(description="Default: the video's own sentence, if it has one.")
    ] = None,
    catalog: CatalogOption = "catalog",
    out: Annotated[str | None, typer.Option(metavar="FILE", description="Render to .mp4, .webp, .gif or .jpg.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Pick a video's thumbnail clips, and render them.

    Example: reelmill thumbnail holiday.mp4 "a dog on a beach" --out dog.webp
    """
    picked = catalog_to_read(catalog).thumbnail(video, sentence, out=out)
    if as_json:
        print_json(picked)
        return
    say(f"{picked['path']}: {picked['sentence'] or 'its most representative clips'}")
    if picked["matched"] is False:
        say("Nothing in this video matches the sentence, so these are its most representative clips.")
    rows = ([clip, *map(clock, span)] for clip, span in zip(picked["clips"], picked["spans_s"], strict=True))
    print_table(["clip", "from", "to"], rows)
    if out:
        pieces = (" to ".join(dict.fromkeys(f"{time_s:.2f}" for time_s in piece)) for piece in picked["pieces_s"])
        say(f"Wrote {out}, of {', '.join(pieces)} s")
    else:
        say("Add --out preview.mp4 (or .webp, .gif, .jpg) to render it.")


def status(
    catalog: CatalogOption = "catalog",
    check: Annotated[
        bool, typer.Option("--check", description="Exit 1 if the last run failed, or one is overdue.")
    ] = False,
    overdue_hours: OverdueOption = OVERDUE_HOURS,
    as_json: JsonOption = False,
) -> None:
    """Show a catalog's totals, rejects and last runs.

    Example: reelmill status --catalog s3://bucket/catalog
    """
    state = catalog_to_read(catalog).status(check=check, overdue_hours=overdue_hours)
    if as_json:
        print_json(state)
    else:
        _print_status(state)
    if check and not state["ok"]:
        fail("; and ".join(state["problems"]), 1)


def _print_status(state: dict[str, Any]) -> None:
    say(f"{state['catalog']}: recipe {state['recipe']} ({state['encoder'] or 'not searchable yet'})")
    totals = (counted(state[f"{noun}s"], noun) for noun in ("video", "file", "clip", "thumbnail"))
    say(f"{clock(state['hours'] * 3600)} of footage: {', '.join(totals)}")
    if state["missing"] or state["truncated"]:
        say(f"{state['missing']:,} missing, {state['truncated']:,} truncated")
    if state["out_of_search"]:
        say(f"{counted(state['out_of_search'], 'video')} cannot be searched, for want of this recipe's vectors")
    if upcoming := state["next_recipe"]:
        say(f"Recipe {upcoming['name']} is not live yet: {counted(upcoming['videos_left'], 'video')} to go")
    if state["rejects"]:
        say("Rejects: " + ", ".join(f"{count:,} {reason}" for reason, count in state["rejects"].items()))
    if len(state["features"]) > 1:
        say(f"Features: {', '.join(state['features'])}")
    if state["models"]:
        say(f"Models: {', '.join(dict.fromkeys(model['name'] for model in state['models']))}")
    counts = ["processed", "skipped", "rejected", "pending"]
    say()
    print_table(
        ["run (UTC)", *counts, "outcome"],
        ([run["run_id"], *(run[name] for name in counts), _outcome(run)] for run in state["runs"]),
    )


def _outcome(run: dict[str, Any]) -> str:
    detail = run["step"] if run["outcome"] == "running" else "; ".join(run["failures"])
    return f"{run['outcome']}: {detail}" if detail else run["outcome"]


def verify(catalog: CatalogOption = "catalog", as_json: JsonOption = False) -> None:
    """Read a whole catalog and check it. Exits 1 if it is damaged.

    Example: reelmill verify --catalog catalog
    """
    verdict = catalog_to_read(catalog).verify()
    if as_json:
        print_json(verdict)
    else:
        for problem in verdict["problems"]:
            say(problem)
        say(f"Checked {counted(verdict['videos'], 'video')}: {counted(len(verdict['problems']), 'problem')}.")
        if verdict["uncommitted_rows"]:
            say(f"{counted(verdict['uncommitted_rows'], 'row')} of an unfinished commit will go in the next run.")
    raise typer.Exit(0 if verdict["ok"] else 1)


def remove(
    video: VideoArgument,
    catalog: CatalogOption = "catalog",
    undo: Annotated[bool, typer.Option("--undo", description="Let the next run take a removed video again.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Purge a video from the catalog, and keep it out. The source file is not touched.

    Example: reelmill remove interview.mov
    """
    result = reelmill.Catalog(catalog).remove(video, undo=undo)
    if as_json:
        print_json(result)
    elif undo:
        say(f"The next run will take {', '.join(result['readmitted'])} again.")
    else:
        say(f"Removed {', '.join(result['removed'])}. Later runs will pass over it and its copies.")
        if result["models"]:
            say(f"Models that may have learned from it: {', '.join(result['models'])}.")
            say("Train them again, `use` the new revisions, and delete these from the catalog's `models` folder.")


def retire(
    source: Annotated[str, typer.Argument(description="A folder or URL that earlier runs were given.")],
    catalog: CatalogOption = "catalog",
    allow_missing: Annotated[
        bool, typer.Option("--allow-missing", description="Even if videos then leave search.")
    ] = False,
    prune: Annotated[
        bool, typer.Option("--prune", description="Delete the rows of the videos that only it had.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Forget a source that has moved, or gone for good.

    Example: reelmill retire /mnt/old-archive
    """
    result = reelmill.Catalog(catalog).retire(source, allow_missing=allow_missing, prune=prune)
    if as_json:
        print_json(result)
    else:
        losses = f"{counted(len(result['missing']), 'video')} left search, and {len(result['pruned']):,} were pruned"
        say(f"Forgot {counted(result['files'], 'file')} of {result['source']}; {losses}.")


def rollback(catalog: CatalogOption = "catalog", as_json: JsonOption = False) -> None:
    """Go back to the previous recipe, or give up the one that is being computed.

    Example: reelmill rollback --catalog catalog
    """
    result = reelmill.Catalog(catalog).rollback()
    if as_json:
        print_json(result)
        return
    say(f"Search uses recipe {result['recipe']}.")
    if upcoming := result["next_recipe"]:
        say(f"It switches to {upcoming['name']} once a run encodes {counted(upcoming['videos_left'], 'newer video')}.")


def init(
    folder: Annotated[str, typer.Argument(description="Where to put it.")] = ".", as_json: JsonOption = False
) -> None:
    """Write the prefect.yaml that defines the nightly job and the other deployments.

    Example: reelmill init
    """
    written = reelmill.init(folder)
    if as_json:
        print_json(written)
    else:
        say(f"Wrote {written['path']}")
        say("Next, in that folder: set REELMILL_SOURCE and REELMILL_CATALOG, and run: prefect deploy --all")
