"""`reelmill evaluate ...`"""

from collections.abc import Mapping
from typing import Annotated, Any

import typer

import reelmill
from reelmill.cli.output import (
    CatalogOption,
    JsonOption,
    TextColumnOption,
    VideoColumnOption,
    print_json,
    print_scores,
    print_table,
    say,
)
from reelmill.cli.search import By

app = typer.Typer(
    description="Score search and thumbnails against labels.\n\n"
    "Example: reelmill evaluate retrieval --captions captions.csv",
    no_args_is_help=True,
)

CaptionsOption = Annotated[str, typer.Option(metavar="FILE", description="A table of videos and captions.")]
SaveOption = Annotated[bool, typer.Option(description="Keep the scores in the catalog's metrics.")]
SeedOption = Annotated[int, typer.Option(metavar="N", ge=0, description="For what is drawn at random.")]
PrefixOption = Annotated[
    str, typer.Option(metavar="TEXT", description="Put before each topic id, as in 1 for 661 to be 1661.")
]


@app.command()
def retrieval(
    captions: CaptionsOption,
    catalog: CatalogOption = "catalog",
    by: Annotated[By, typer.Option(case_sensitive=False, description="Rank videos, or single frames.")] = By.video,
    frozen: Annotated[
        bool, typer.Option("--frozen", description="Let only the videos that the file names compete.")
    ] = False,
    video_column: VideoColumnOption = None,
    text_column: TextColumnOption = None,
    save: SaveOption = True,
    as_json: JsonOption = False,
) -> None:
    """R@k: where each caption's own video ranks.

    Example: reelmill evaluate retrieval --captions captions.csv
    """
    result = reelmill.Catalog(catalog).evaluate_retrieval(
        captions, by=by.value, frozen=frozen, video_column=video_column, text_column=text_column, save=save
    )
    _show(result, {"search": result}, as_json)


@app.command()
def avs(
    qrels: Annotated[str, typer.Option(metavar="FILE", description="The judgements.")],
    run: Annotated[str, typer.Option(metavar="FILE", description="In trec, NIST XML or Parquet form.")],
    topic_prefix: PrefixOption = "",
    as_json: JsonOption = False,
) -> None:
    """infAP of an ad-hoc video search run, as NIST computes it.

    Example: reelmill evaluate avs --qrels avs.qrels.main.tv21 --run run.trec
    """
    result = reelmill.evaluate_avs(qrels, run, topic_prefix=topic_prefix)
    if not as_json:
        print_table(["topic", "infAP"], ([topic, f"{value:.4f}"] for topic, value in result["topics"].items()))
        say()
    _show(result, {"run": result}, as_json)
    if left_out := result["topics_not_in_run"]:
        say(f"The mean leaves out judged topics that the run lacks: {', '.join(left_out)}", error=True)


@app.command()
def thumbnails(
    annotations: Annotated[str, typer.Option(metavar="FILE", description="The annotators' choices.")],
    catalog: Annotated[str | None, typer.Option(metavar="DIR", description="Score this catalog's choices.")] = None,
    predictions: Annotated[
        str | None, typer.Option(metavar="FILE", description="Score a table like `thumbnails/`.")
    ] = None,
    train_annotations: Annotated[str | None, typer.Option(metavar="FILE", description="Adds position-prior.")] = None,
    seed: SeedOption = 0,
    save: SaveOption = True,
    as_json: JsonOption = False,
) -> None:
    """F1 and IoU of thumbnails, beside baselines that never see the video.

    Example: reelmill evaluate thumbnails --annotations test.txt --predictions mine.parquet
    """
    options: dict[str, Any] = {"predictions": predictions, "train_annotations": train_annotations, "seed": seed}
    if catalog:
        result = reelmill.Catalog(catalog).evaluate_thumbnails(annotations, save=save, **options)
    else:
        result = reelmill.evaluate_thumbnails(annotations, **options)
    _show(result, result["methods"], as_json)


@app.command()
def stitched(
    captions: CaptionsOption,
    catalog: CatalogOption = "catalog",
    seed: SeedOption = 0,
    draws: Annotated[int, typer.Option(metavar="N", ge=1, le=100, description="Stitched videos for each caption.")] = 5,
    video_column: VideoColumnOption = None,
    text_column: TextColumnOption = None,
    save: SaveOption = True,
    as_json: JsonOption = False,
) -> None:
    """F1 and IoU of thumbnails on videos stitched from captioned ones. Needs no annotations.

    Example: reelmill evaluate stitched --captions captions.csv
    """
    result = reelmill.Catalog(catalog).evaluate_stitched(
        captions, seed=seed, draws=draws, video_column=video_column, text_column=text_column, save=save
    )
    _show(result, result["methods"], as_json)


@app.command()
def gate(
    catalog: CatalogOption = "catalog",
    recipe: Annotated[str | None, typer.Option(metavar="NAME|FILE", description="Default: the catalog's own.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Run a recipe's benchmarks and write a report. Exits 1 if a score falls short.

    Example: reelmill evaluate gate --recipe nightly.yaml
    """
    result = reelmill.Catalog(catalog).evaluate_gate(recipe)
    if as_json:
        print_json(result)
    else:
        print_scores(result["scores"])
        for line in (*result["notes"], f"Report: {result['report']}"):
            say(line)
    for failure in result["failures"]:
        say(f"error: {failure}", error=True)
    raise typer.Exit(1 if result["failures"] else 0)


@app.command()
def compare(
    a: Annotated[
        str, typer.Argument(description="A run's id, a recipe's name or a catalog; with --qrels, a run file.")
    ],
    b: Annotated[str, typer.Argument(description="Likewise.")],
    catalog: CatalogOption = "catalog",
    qrels: Annotated[str | None, typer.Option(metavar="FILE", description="Compare two run files by infAP.")] = None,
    topic_prefix: PrefixOption = "",
    as_json: JsonOption = False,
) -> None:
    """A paired test of B against A.

    Example: reelmill evaluate compare old-catalog new-catalog
    """
    result = reelmill.compare_runs(a, b, catalog=catalog, qrels=qrels, topic_prefix=topic_prefix)
    if as_json:
        print_json(result)
        return
    print_table(
        ["benchmark", "method", "measure", "A", "B", "B - A", "95% interval", "p", "worse", "better"],
        (
            [
                *(row[key] for key in ("benchmark", "method", "measure")),
                *(f"{row[key]:.4f}" for key in ("a", "b", "difference")),
                "{:.4f} to {:.4f}".format(*row["interval"]),
                f"{row['p']:.2g}",
                row["worse"],
                row["better"],
            ]
            for row in result["comparisons"]
        ),
    )


def _show(result: Mapping[str, Any], methods: Mapping[str, Mapping[str, Any]], as_json: bool) -> None:
    if as_json:
        print_json(result)
    else:
        print_scores(
            [
                {"method": method, "measure": measure, "value": scores[measure], "low": low, "high": high}
                for method, scores in methods.items()
                for measure, (low, high) in scores["intervals"].items()
            ]
        )
        if result.get("run_id"):
            say(f"Saved as run {result['run_id']}.")
    first = next(iter(methods.values()))
    if first.get("absent"):
        examples = ", ".join(first["absent_videos"][:5])
        say(f"{first['absent']:,} of {first['queries']:,} queries count as misses; absent: {examples}", error=True)
