"""Scoring a catalog by its recipe's benchmarks, apart from the nightly job."""

from prefect import flow

from reelmill.data_catalog.runs import RunSummary
from reelmill.data_catalog.writer import open_writer
from reelmill.flows.runtime.deployed import lasting_store
from reelmill.flows.runtime.progress import current_progress
from reelmill.flows.runtime.reporting import reported
from reelmill.tasks.evaluate.gate import evaluate_recipe
from reelmill.tasks.lifecycle.recipes import recipe_to_score


@flow(name="evaluate", persist_result=False)
def evaluate_flow(catalog: str = "catalog", recipe: str | None = None) -> RunSummary:
    """Run the benchmarks of `recipe`, or of the catalog's own, and fail if a score falls short."""
    store = lasting_store(catalog)
    with reported(store, current_progress()) as stage, open_writer(store) as writer:
        summary = stage.progress.summary
        chosen = recipe_to_score(store, recipe)
        summary.recipe = chosen.name
        stage.recorder.results.update(stage("evaluate", evaluate_recipe, writer, chosen, summary))
    return summary
