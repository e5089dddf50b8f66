"""`reelmill search`, `browse`, `prompts` and `serve`."""

import json
import sys
from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Annotated, Any

import typer

import reelmill
from reelmill.cli.commands import VideoArgument
from reelmill.cli.output import CatalogOption, JsonOption, option, print_json, print_table, say
from reelmill.cli.reading import catalog_to_read
from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.wording import clock, counted

FIELDS_SHOWN = 3
FIELD_WIDTH = 30


class By(StrEnum):
    clip = "clip"
    video = "video"


def search(
    query: Annotated[str | None, typer.Argument(description="What is on screen. `a >> b` finds a, then b.")] = None,
    catalog: CatalogOption = "catalog",
    by: Annotated[
        By, typer.Option(case_sensitive=False, description="Rank clips, or videos with their best clip.")
    ] = By.clip,
    top: Annotated[
        int | None, typer.Option(metavar="N", ge=1, description="Default: 10, or 1000 with --queries.")
    ] = None,
    diverse: Annotated[bool, typer.Option("--diverse", description="Short for --per-video 3 --per-shot 1.")] = False,
    per_video: Annotated[int | None, option("N", "At most this many clips of a video.")] = None,
    per_shot: Annotated[int | None, option("N", "At most this many clips of a shot.")] = None,
    spans: Annotated[bool, typer.Option("--spans", description="Merge hits that are neighbours.")] = False,
    context: Annotated[
        int | None, option("N", "Each step of a >> b follows within this many clips. Default: 10.")
    ] = None,
    path: Annotated[str | None, option("GLOB", "Only files whose path has this in it.")] = None,
    since: Annotated[str | None, option("DATE", "Only files modified since this.")] = None,
    until: Annotated[str | None, option("DATE", "Only files modified before this.")] = None,
    image: Annotated[str | None, option("FILE", "Find clips that look like this picture.")] = None,
    liked: Annotated[list[str] | None, option("VIDEO#CLIP", "Feedback: a result that was near. Repeatable.")] = None,
    shown: Annotated[list[str] | None, option("VIDEO#CLIP", "What else was seen. Default: the top 64.")] = None,
    as_map: Annotated[bool, typer.Option("--map", description="Arrange the best clips by likeness, 8 by 8.")] = False,
    queries: Annotated[str | None, option("FILE", "Rank a file of `<id> sentence` topics.")] = None,
    out: Annotated[
        str | None,
        option(
            "FILE", "Write an edit list: .otio, .edl, .xml or .csv. With --queries, a run: .parquet, .trec or .xml."
        ),
    ] = None,
    handles: Annotated[float, option("SECONDS", "Lengthen each span of the edit list by this at both ends.")] = 0,
    shots: Annotated[str | None, option("FILE", "Rank the shots of this reference.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Find clips or videos. A step may hold like:VIDEO#CLIP, colour:red@top, object:dog, said:"words" and text:"words".

    Filter on metadata with field:value, field:"two words", field:low..high and -field:value.

    Example: reelmill search "a dog on a beach >> a man throws a ball" --diverse
    """
    limits = {
        "per_video": 3 * diverse if per_video is None else per_video,
        "per_shot": int(diverse) if per_shot is None else per_shot,
    }
    feedback = [{"liked": liked, "shown": shown}] if liked else []
    options: dict[str, Any] = {
        **limits,
        "context": context,
        "path": path,
        "since": since,
        "until": until,
        "feedback": feedback,
    }
    options["spans"] = spans
    asks = query is not None or image or liked or as_map
    if (queries and (image or liked or as_map or handles or any(options.values()))) or (
        not queries and (shots or not asks)
    ):
        raise InputError(
            "give a query in quotes, or else --queries FILE, which goes with --by, --top, --out and --shots"
        )
    if as_map and (out or handles or spans):
        raise InputError("a map has neither spans nor an edit list; leave out --map")
    if queries:
        _topics(
            reelmill.Catalog(catalog).search_topics(
                queries, by=by.value, top=top or 1000, shots=shots, out=out, where=query or ""
            ),
            out,
            as_json,
        )
        return
    hits: Sequence[Mapping[str, Any]]
    if as_map:
        hits = catalog_to_read(catalog).map(query or "", image=image, **options)
        _show(hits, ["row", "column", "size", "score"], as_json, query or "")
    else:
        options |= {"by": by.value, "top": top, "out": out, "handles": handles}
        hits = catalog_to_read(catalog).search(query or "", image=image, **options)
        _show(hits, ["score"], as_json, query or "")
        if out and not as_json:
            say(f"Wrote {counted(len(hits), 'span')} to {out}")
    if not (hits or as_json):
        _explain_labels(catalog, query or "")


def browse(
    video: VideoArgument,
    clip: Annotated[int | None, typer.Argument(ge=0, description="Default: a summary of the whole video.")] = None,
    catalog: CatalogOption = "catalog",
    around: Annotated[int, option("N", "Clips on each side.")] = 5,
    as_json: JsonOption = False,
) -> None:
    """List a video's summary, or the clips around one.

    Example: reelmill browse holiday.mp4 12
    """
    opened = catalog_to_read(catalog)
    _show(opened.summary(video) if clip is None else opened.context(video, clip, around=around), [], as_json)


def prompts(
    start: Annotated[str, typer.Argument(description="The first letters of a word.")],
    catalog: CatalogOption = "catalog",
    as_json: JsonOption = False,
) -> None:
    """Suggest words to search for, each with its best clips.

    Example: reelmill prompts bea
    """
    found = catalog_to_read(catalog).prompts(start)
    _show(
        found if as_json else [{**prompt, **hit} for prompt in found for hit in prompt["hits"]],
        ["word", "score"],
        as_json,
    )


def serve(
    catalog: CatalogOption = "catalog",
    port: Annotated[int, option("N", "0 takes any free one.")] = 8765,
    host: Annotated[str, option("ADDRESS", "Listen on this address.")] = "127.0.0.1",
    token: Annotated[
        str | None, typer.Option(envvar="REELMILL_TOKEN", description="Default: a random one, kept for you.")
    ] = None,
    no_token: Annotated[
        bool, typer.Option("--no-token", description="Let in anyone on this machine. Loopback only.")
    ] = False,
    hide_paths: Annotated[
        bool, typer.Option("--hide-paths", description="Show everyone paths below their source.")
    ] = False,
    fields: Annotated[
        list[str] | None,
        typer.Option(
            metavar="A,B", envvar="REELMILL_FIELDS", description="Show only this metadata. Default: none to guests."
        ),
    ] = None,
    tasks: Annotated[str | None, option("FILE", "Captions, as hints for known-item tasks.")] = None,
    log_searches: Annotated[bool, typer.Option("--log-searches", description="Log ordinary searches too.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Serve the search page.

    Example: reelmill serve --catalog catalog --port 8765
    """

    def ready(address: dict[str, str]) -> None:
        if as_json:
            print_json(address if token is None else {"url": address["url"]})
        else:
            say(f"Serving at {address['url']} (Ctrl-C stops it)")
            if token:
                say("The page asks for the token that you gave.")
            if "note" in address:
                say(address["note"])
        sys.stdout.flush()

    reelmill.Catalog(catalog).serve(
        host=host,
        port=port,
        token=token,
        no_token=no_token,
        hide_paths=hide_paths,
        fields=fields,
        tasks=tasks,
        log_searches=log_searches,
        ready=ready,
    )


def _show(hits: Sequence[Mapping[str, Any]], first: list[str], as_json: bool, query: str = "") -> None:
    if as_json:
        print_json(hits)
    elif hits:
        optional = {
            "to": "clips" in hits[0],
            "timecode": any(map(_has_own_timecode, hits)),
            "words": any(hit.get("words") for hit in hits),
        }
        header = [key for key in (*first, "at", "to", "timecode", "clip", "video", "words") if optional.get(key, True)]
        fields = _fields_to_show(hits, query)
        rows = (
            [*(cells[key] for key in header), *(_field_cell(cells["metadata"].get(name)) for name in fields)]
            for cells in map(_cells, hits)
        )
        print_table([*header, *fields], rows)
        if hits[0].get("weak"):
            say("Even the best match is weak. The catalog may have nothing of the kind.", error=True)
    else:
        say("Nothing was found. Loosen the filters, or add videos with: reelmill run SOURCE")


def _explain_labels(catalog: str, query: str) -> None:
    """After an empty search, and only for a label that no clip has at all."""
    from reelmill.tasks.search.syntax import split_operators, split_steps

    operators = (operator for step in split_steps(query) for operator in split_operators(step, strict=False)[1])
    for label in dict.fromkeys(operator.value for operator in operators if operator.name == "object"):
        if not catalog_to_read(catalog).search(steps=[{"objects": [{"label": label}]}], top=1):
            say(f"No clip has the object {label}. It goes by its detector's label, such as person, car or cell_phone.")


def _cells(hit: Mapping[str, Any]) -> dict[str, Any]:
    times = {"at": clock(hit["start_s"]), "to": clock(hit["end_s"]), "timecode": hit["timecode"] or "-"}
    return {**hit, **times, "score": f"{hit['score']:.3f}", "video": hit["path"], "words": _words(hit)}


def _fields_to_show(hits: Sequence[Mapping[str, Any]], query: str) -> list[str]:
    """All that the query filters on, and then the hits' first few: an export may have hundreds."""
    from reelmill.tasks.search.syntax import split_operators, split_steps

    names = dict.fromkeys(name for hit in hits for name in hit["metadata"])
    operators = (each for step in split_steps(query) for each in split_operators(step, strict=False, fields=names)[1])
    filtered = dict.fromkeys(operator.name for operator in operators if operator.is_filter)
    return list(filtered | names)[: max(FIELDS_SHOWN, len(filtered))]


def _field_cell(value: Any) -> str:
    items = value if isinstance(value, list) else ["-" if value is None else value]
    text = " ".join("; ".join(item if isinstance(item, str) else json.dumps(item) for item in items).split())
    return text if len(text) <= FIELD_WIDTH else f"{text[: FIELD_WIDTH - 1]}…"


def _has_own_timecode(hit: Mapping[str, Any]) -> bool:
    """One that does not only repeat its time."""
    return bool(hit["timecode"]) and hit["timecode"][:8] != clock(hit["start_s"] // 1).zfill(8)


def _words(hit: Mapping[str, Any]) -> str:
    """The first match, in brackets within its line."""
    if not hit.get("words"):
        return ""
    words = hit["words"][0]
    line = words["text"].replace(words["matched"], f"[{words['matched']}]", 1)
    return f"{words.get('field', words['source'])}: {' '.join(line.split())}"


def _topics(results: list[dict[str, Any]], out: str | None, as_json: bool) -> None:
    from reelmill.data_catalog.trec import trec_line

    if as_json:
        print_json(results)
    elif out:
        say(f"Wrote {counted(len(results), 'result')} to {out}")
    else:
        for result in results:
            say(trec_line(result))
