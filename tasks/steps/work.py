"""On a worker: running the steps of some videos, and leaving their rows in the run's scratch folder."""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import partial
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.filters import only
from reelmill.data_catalog.recipe import Recipe
from reelmill.data_catalog.schemas import conformed, rows
from reelmill.data_catalog.store import Store, again_if_replaced, open_store
from reelmill.data_catalog.table_files import stage
from reelmill.models.encoders.contract import EncoderId, ModelError
from reelmill.models.loading import loaded_once
from reelmill.models.runtime import devices
from reelmill.models.runtime.devices import Placement
from reelmill.tasks.steps.context import StepContext
from reelmill.tasks.steps.contract import Step, table_of
from reelmill.tasks.steps.finished import StepJob, marks_of
from reelmill.tasks.steps.inputs import Borrow, Inputs, ShardReader
from reelmill.tasks.steps.pace import paced_rows
from reelmill.tasks.steps.registry import make_step, turned_on
from reelmill.tasks.steps.tables import as_table, but_for, schema_of, stored_rows
from reelmill.tasks.steps.video import Video


@dataclass(frozen=True)
class StepConfig:
    catalog: str
    recipe: Recipe
    space: EncoderId | None
    made_with: dict[str, str]  # the mark that each step's new work gets
    scratch: str
    needed: dict[str, list[str]]  # by step: those whose rows it reads


@dataclass(frozen=True)
class Made:
    """What one step made of one video, but for its rows."""

    step: str
    video_id: str
    stale_files: list[str]
    filled: list[tuple[dict[str, Any], Any]]  # for a step that `fills`: each row as it was read, and its value
    note: str | None = None  # what the step wants to remember, as JSON
    is_whole: bool = True  # or else its rows are stored, and the next run tries again
    files: int = 0  # that it saved or kept


@dataclass
class StepResults:
    shard: str
    video_ids: list[str]
    tried: set[tuple[str, str]] = field(default_factory=set)  # a step, and a video
    made: list[Made] = field(default_factory=list)
    parts: dict[str, str] = field(default_factory=dict)  # by table: the file that holds its new rows
    problems: list[tuple[str, str]] = field(default_factory=list)  # a step, and why a video must wait for it
    warnings: list[tuple[str, str]] = field(default_factory=list)  # a step, and what it had to leave out
    broken: dict[str, str] = field(default_factory=dict)  # by step: why it can do no video at all
    notes: list[str] = field(default_factory=list)  # on the devices that did the work


@dataclass(frozen=True)
class Merged:
    """A shard's new files, ready to be put in place."""

    results: list[StepResults]
    files: dict[str, str]  # by table
    replaces: dict[str, str | None]  # by table: the stamp of the file that it was made from
    video_ids: set[str]  # those of `results` that were still in the catalog


def run_steps(
    jobs: Sequence[StepJob],
    config: StepConfig,
    gpu: bool,
    is_cancelled: Callable[[], bool],
    kept: Mapping[str, Borrow] = {},
) -> StepResults:
    store = open_store(config.catalog)
    results = StepResults(jobs[0].video["shard"], [job.video["video_id"] for job in jobs])
    placements = {}
    for name in dict.fromkeys(name for job in jobs for name in job.steps):
        try:
            placements[name] = _placed(store, name, config, gpu)
            results.notes += placements[name].notes
        except (Exception, SystemExit) as error:
            results.broken[name] = _explained(error)
    reader = ShardReader(store, results.shard)
    new_rows = defaultdict(list)
    for job in jobs:
        if is_cancelled():
            break
        due = [placements[name] for name in job.steps if name in placements and name not in results.broken]
        needs = [need for placement in due for need in next(iter(placement.models.values())).needs]
        with Inputs(reader, job.video, needs, config.recipe.limits, kept.get(job.video["video_id"])) as inputs:
            for placement in due:
                with placement.least_busy() as step:
                    _attempt(step, job, inputs, config, results)
        for step, table in inputs.fresh_rows.values():
            new_rows[table_of(step)].append(table)
    results.parts = {
        name: stage(store, config.scratch, name, [pa.concat_tables(each)]) for name, each in new_rows.items()
    }
    return results


def merge(results: Sequence[StepResults], config: StepConfig) -> Merged:
    """Join the new rows of one shard with those that it keeps. This takes no lock."""
    store = open_store(config.catalog)
    shard = results[0].shard
    committed = store.read_shard("videos", shard)["video_id"].to_pylist()
    video_ids = {video_id for each in results for video_id in each.video_ids}.intersection(committed)
    names = {name for each in results for name in each.parts}
    replaces = {name: store.stamp(name, shard) for name in names}

    done = defaultdict(list)
    for made in (made for each in results for made in each.made):
        done[made.step].append(made.video_id)
    steps = [make_step(store, name, turned_on(config.recipe)[name]) for name in done]

    def merged_file(name: str) -> str:
        makers = [step for step in steps if table_of(step) == name]

        def kept(piece: pa.Table) -> pa.Table:
            for step in makers:
                piece = but_for(piece, step, done[step.name])
            return piece

        parts = (pq.read_table(store.map(each.parts[name])) for each in results if name in each.parts)
        new = (only(conformed(part, schema_of(makers[0])), "video_id", video_ids) for part in parts)
        return stage(store, config.scratch, name, chain(map(kept, stored_rows(store, makers[0], shard)), new))

    files = {name: again_if_replaced(partial(merged_file, name)) for name in names}
    return Merged(list(results), files, replaces, video_ids)


def _attempt(step: Step, job: StepJob, inputs: Inputs, config: StepConfig, results: StepResults) -> None:
    path = job.video["path"]
    results.tried.add((step.name, job.video["video_id"]))
    if lacking := [name for name in config.needed[step.name] if name in job.steps and name not in inputs.fresh_rows]:
        results.problems.append((step.name, f"{path}: it waits for {lacking[0]}"))
        return
    video = Video(inputs, step, config.space, config.scratch)
    try:
        results.made.append(_process(step, video, inputs))
        results.warnings += [(step.name, warning) for warning in video.warnings]
    except ModelError as error:
        results.broken[step.name] = str(error)
    except (Exception, SystemExit) as error:
        results.problems.append((step.name, f"{path}: {_explained(error).removeprefix(f'{path}: ')}"))


def _process(step: Step, video: Video, inputs: Inputs) -> Made:
    given = list(paced_rows(step, video))
    own_files = [name for name in inputs.stored_files if fnmatchcase(name, step.files)] if step.files else []
    stale_files = [f"{inputs.folder}/{name}" for name in own_files if name not in video.files]
    filled = []
    if step.fills:
        table, column = step.fills.split(".")
        filled = list(zip(video.rows(table), rows(table, given)[column].to_pylist(), strict=True))
    elif step.schema is not None:
        inputs.fresh_rows[step.name] = step, as_table(step, video.id, given)
    elif given:
        raise InputError(f"{step.name} gives rows, and has no table for them; give it a `schema`")
    return Made(step.name, video.id, stale_files, filled, video.note, video.is_whole, len(video.files))


def loaded_on(step: Step, catalog: str, space: EncoderId | None, device: str, *, is_trial: bool = False) -> Step:
    """Another instance of the step, with its model on that device."""
    loaded = type(step)(step.settings)
    loaded.load(StepContext(catalog, device, space, is_trial or device != devices.CPU))
    return loaded


def _placed(store: Store, name: str, config: StepConfig, gpu: bool) -> Placement[Step]:
    settings = turned_on(config.recipe)[name]
    step = make_step(store, name, settings)
    if marks_of(step, config.space)[-1] != config.made_with[name]:
        raise InputError("a worker has another version of it than this machine; install the same on both")
    wanted = config.recipe.device if gpu and step.wants_gpu else devices.CPU
    space = config.space if "vectors" in step.needs else None
    written = json.dumps(settings, sort_keys=True)
    return _placer_of(name)(type(step), step.version, written, store.url, space, wanted, devices.lost_gpus())


@loaded_once()
def _placer_of(name: str) -> Callable[..., Placement[Step]]:
    """A process keeps each step's model once for each device."""

    @loaded_once(1)
    def place(
        kind: type[Step], version: int, settings: str, catalog: str, space: EncoderId | None, wanted: str, lost: object
    ) -> Placement[Step]:
        step = kind(kind.Settings.model_validate(json.loads(settings)))
        return devices.place(f"the step {name}", partial(loaded_on, step, catalog, space), wanted)

    return place


def _explained(error: BaseException) -> str:
    return str(error) if isinstance(error, InputError | ModelError) else f"{type(error).__name__}: {error}"
