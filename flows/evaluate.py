"""Scoring a catalog by its recipe's benchmarks, apart from the nightly job."""

from prefect import flow

from reelmill.data_catalog.runs import RunSummary, timed
from reelmill.data_catalog.writer import open_writer
from reelmill.flows.runtime.artifact import reported
from reelmill.flows.runtime.deployed import lasting_store
from reelmill.flows.runtime.steps import local_step
from reelmill.tasks.evaluate.gate import evaluate_recipe
from reelmill.tasks.lifecycle.recipes import recipe_to_score

evaluate = local_step(evaluate_recipe)


@flow(name="evaluate", persist_result=False)
def evaluate_flow(catalog: str = "catalog", recipe: str | None = None) -> RunSummary:
    """Run the benchmarks of `recipe`, or of the catalog's own, and fail if a score falls short."""
    store = lasting_store(catalog)
    chosen = recipe_to_score(store, recipe)
    summary = RunSummary(recipe=chosen.name)
    with open_writer(store) as writer, reported(writer, summary) as results, timed(summary, "evaluate"):
        results.update(evaluate(writer, chosen, summary))
    return summary
