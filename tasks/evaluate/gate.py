"""Running a recipe's benchmarks, and deciding whether their scores are good enough."""

from collections.abc import Iterator

from reelmill.data_catalog import trec
from reelmill.data_catalog.captions import CaptionFile
from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.recipe import Benchmark, Recipe
from reelmill.data_catalog.runs import RunSummary
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.tally import tallied
from reelmill.data_catalog.writer import Writer
from reelmill.tasks.evaluate import history
from reelmill.tasks.evaluate.avs import score_run
from reelmill.tasks.evaluate.retrieval import evaluate_retrieval
from reelmill.tasks.evaluate.scores import MEDIAN_RANK, Scores, compare, finite, lowest
from reelmill.tasks.evaluate.stitched import evaluate_stitched
from reelmill.tasks.evaluate.thumbnails import evaluate_thumbnails
from reelmill.tasks.search import topics
from reelmill.tasks.search.recipe_features import encoder_of, space_of

FALSE_ALARMS = 0.05  # for a benchmark as a whole, so it is shared among the measures


def evaluate_recipe(writer: Writer, recipe: Recipe, summary: RunSummary) -> history.Results:
    """Scores go to the catalog, and what falls short goes to the summary's failures."""
    results = {}
    for benchmark in tallied(recipe.benchmarks, "benchmarks"):
        try:
            results[benchmark.name] = run_benchmark(writer.store, recipe, benchmark)
            problems = list(shortfalls(writer.store, benchmark, results[benchmark.name][0]))
        except InputError as error:  # the night's other work must go on
            problems = [str(error)]
        summary.failures += [f"benchmark {benchmark.name}: {problem}" for problem in problems]
    for name, (scores, *_) in results.items():
        if absent := scores.details.get("absent"):
            summary.notes.append(
                f"Benchmark {name}: {absent} queries count as misses, because their videos are absent."
            )
    if results:
        history.save(writer, summary.run_id, recipe.name, results)
    for figure in history.figures(results):
        summary.scores.append({key: finite(v) if isinstance(v, float) else v for key, v in figure.items()})
    return results


def run_benchmark(store: Store, recipe: Recipe, benchmark: Benchmark) -> list[Scores]:
    """Only the videos that the benchmark's own files name take part, so a growing archive moves no score."""
    encoder = encoder_of(recipe)
    captions = CaptionFile(benchmark.captions or "")
    match benchmark.kind:
        case "retrieval":
            return [evaluate_retrieval(store, space_of(recipe), captions, by=benchmark.by, frozen=True)]
        case "stitched":
            return evaluate_stitched(store, recipe, captions)
        case "thumbnails":
            return evaluate_thumbnails(
                str(benchmark.annotations), catalog=(store, recipe), train_file=benchmark.train_annotations
            )
        case "avs":
            qrels = trec.read_qrels(str(benchmark.qrels))
            run: trec.Run = {}
            for result in topics.rank_topics(store, encoder, str(benchmark.topics), shots_file=benchmark.shots):
                run.setdefault(result["topic"], {})[result["shot_id"]] = result["score"]
            return [
                score_run(
                    run, qrels, source=str(benchmark.topics), topic_prefix=benchmark.topic_prefix, method="search"
                )
            ]


def shortfalls(store: Store, benchmark: Benchmark, scores: Scores) -> Iterator[str]:
    measures = {measure.lower(): measure for measure in scores.values}
    for name, floor in benchmark.floor.items():
        if not (measure := measures.get(name.lower())):
            raise InputError(f"it has no measure {name}; set floors for {', '.join(scores.values)}")
        sign = -1 if measure == MEDIAN_RANK else 1
        value = scores.figures[measure].value
        if sign * value < sign * floor:
            culprits = lowest(scores.query_ids, sign * scores.values[measure], below=sign * floor)
            yield f"{measure} is {value:.4g}, worse than its floor of {floor:g}. Lowest: {' | '.join(culprits)}"
    if not benchmark.baseline:
        return
    (run_id,) = history.runs_named(store, benchmark.baseline, 1)
    if not (before := history.load(store, run_id).get((benchmark.name, scores.method))):
        raise InputError(f"run {run_id} did not score it; pin a run that did as its baseline")
    changes = compare(before, scores)
    if drops := [(change["p"], measure) for measure, change in changes.items() if change["difference"] < 0]:
        p, measure = min(drops)
        if p / 2 < FALSE_ALARMS / len(changes):  # one-sided
            change = changes[measure]
            yield (
                f"{measure} fell from {change['a']:.4g} in run {run_id} to {change['b']:.4g} (p = {p:.2g}). "
                f"{change['worse']} queries got worse: {' | '.join(change['most_worsened'])}"
            )
