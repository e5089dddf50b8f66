"""The commands that read or tend a catalog without starting a flow."""

from enum import StrEnum
from typing import Annotated

import typer

import reelmill
from reelmill.cli.output import CatalogOption, JsonOption, clock, counted, print_json, print_table, say
from reelmill.data_catalog.errors import InputError

VideoArgument = Annotated[str, typer.Argument(help="Its id, path, file name or stem.")]


class By(StrEnum):
    clip = "clip"
    video = "video"


def search(
    query: Annotated[str | None, typer.Argument(help="What is on screen.")] = None,
    catalog: CatalogOption = "catalog",
    by: Annotated[By, typer.Option(case_sensitive=False, help="Rank clips, or videos with their best clip.")] = By.clip,
    top: Annotated[int | None, typer.Option(metavar="N", min=1, help="Default: 10, or 1000 with --queries.")] = None,
    queries: Annotated[str | None, typer.Option(metavar="FILE", help="Rank a file of `<id> sentence` topics.")] = None,
    out: Annotated[str | None, typer.Option(metavar="FILE", help="Write their run: .parquet, .trec or .xml.")] = None,
    shots: Annotated[str | None, typer.Option(metavar="FILE", help="Rank the shots of this reference.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Find clips or videos by a sentence.

    Example: reelmill search "a dog on a beach" --by video --top 5
    """
    if (query is None) == (queries is None) or (query and (out or shots)):
        raise InputError("give a query in quotes, or else --queries FILE, which --out and --shots go with")
    if queries:
        results = reelmill.Catalog(catalog).search_topics(queries, by=by.value, top=top or 1000, shots=shots, out=out)
        if as_json:
            print_json(results)
        elif out:
            say(f"Wrote {counted(len(results), 'result')} to {out}")
        else:
            from reelmill.data_catalog.trec import trec_line

            for result in results:
                say(trec_line(result))
        return
    hits = reelmill.Catalog(catalog).search(query or "", by=by.value, top=top or 10)
    if as_json:
        print_json(hits)
    elif hits:
        rows = ([f"{hit['score']:.3f}", clock(hit["start_s"]), hit["clip"], hit["path"]] for hit in hits)
        print_table(["score", "at", "clip", "video"], rows)
    else:
        say("The catalog has no videos to search. Add some with: reelmill run SOURCE")


def thumbnail(
    video: VideoArgument,
    sentence: Annotated[str | None, typer.Argument(help="Default: the video's own sentence, if it has one.")] = None,
    catalog: CatalogOption = "catalog",
    out: Annotated[str | None, typer.Option(metavar="FILE", help="Render to .mp4, .webp, .gif or .jpg.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Pick a video's thumbnail clips, and render them.

    Example: reelmill thumbnail holiday.mp4 "a dog on a beach" --out dog.webp
    """
    picked = reelmill.Catalog(catalog).thumbnail(video, sentence, out=out)
    if as_json:
        print_json(picked)
        return
    say(f"{picked['path']}: {picked['sentence'] or 'its most representative clips'}")
    rows = ([clip, *map(clock, span)] for clip, span in zip(picked["clips"], picked["spans_s"], strict=True))
    print_table(["clip", "from", "to"], rows)
    say(f"Wrote {out}" if out else "Add --out preview.mp4 (or .webp, .gif, .jpg) to render it.")


def status(catalog: CatalogOption = "catalog", as_json: JsonOption = False) -> None:
    """Show a catalog's totals, rejects and last runs.

    Example: reelmill status --catalog s3://bucket/catalog
    """
    state = reelmill.Catalog(catalog).status()
    if as_json:
        print_json(state)
        return
    say(f"{state['catalog']}: recipe {state['recipe']} ({state['encoder']})")
    totals = (counted(state[f"{noun}s"], noun) for noun in ("video", "file", "clip", "thumbnail"))
    say(f"{clock(state['hours'] * 3600)} of footage: {', '.join(totals)}")
    if state["missing"] or state["truncated"]:
        say(f"{state['missing']:,} missing, {state['truncated']:,} truncated")
    if upcoming := state["next_recipe"]:
        say(f"Recipe {upcoming['name']} is not live yet: {counted(upcoming['videos_left'], 'video')} to go")
    if state["rejects"]:
        say("Rejects: " + ", ".join(f"{count:,} {reason}" for reason, count in state["rejects"].items()))
    counts = ["processed", "skipped", "rejected", "pending"]
    say()
    print_table(
        ["run (UTC)", *counts, "outcome"],
        ([run["run_id"], *(run[name] for name in counts), "; ".join(run["failures"]) or "ok"] for run in state["runs"]),
    )


def verify(catalog: CatalogOption = "catalog", as_json: JsonOption = False) -> None:
    """Read a whole catalog and check it. Exits 1 if it is damaged.

    Example: reelmill verify --catalog catalog
    """
    verdict = reelmill.Catalog(catalog).verify()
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
    undo: Annotated[bool, typer.Option("--undo", help="Let the next run take a removed video again.")] = False,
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
