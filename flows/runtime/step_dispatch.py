"""Handing the steps that follow extraction to the workers."""

from itertools import chain

from reelmill.data_catalog.runs import RunSummary
from reelmill.data_catalog.writer import Writer
from reelmill.flows.runtime import worker
from reelmill.flows.runtime.dispatch import LazyCluster
from reelmill.tasks.lifecycle.follow_ups import FOLLOW_UPS


def follow_up(writer: Writer, name: str, cluster: LazyCluster, summary: RunSummary) -> None:
    step, active = FOLLOW_UPS[name], writer.store.manifest().active
    batches = step.outdated(writer.store, active)
    if first := next(batches, None):
        gpu, task = step.wants_gpu and cluster().gpu, worker.follow_up.with_options(name=name, task_run_name=name)
        config = {"name": name, "catalog": writer.store.url, "recipe": active, "gpu": gpu, "on_gpu": gpu}
        for result in cluster().work_off(task, chain([first], batches), **config):
            step.keep(writer, result, summary)
