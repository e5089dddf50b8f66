"""From the names in a recipe to steps. Only what is installed says which code a name stands for."""

import graphlib
import re
from importlib.metadata import EntryPoint, entry_points
from typing import Any, cast

import pyarrow as pa

from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.recipe import STEP_NAME_PATTERN, Recipe
from reelmill.data_catalog.schemas import SCHEMAS, VECTOR_TABLES
from reelmill.data_catalog.section import Section
from reelmill.data_catalog.side_files import SIDE_FOLDERS
from reelmill.data_catalog.store import Store
from reelmill.tasks.search.syntax import EXAMPLES, SPELLINGS
from reelmill.tasks.steps.contract import INPUTS, SHARED_TABLES, Step, steps_needed, table_of, tables_needed

GROUP = "reelmill.steps"
# Each with the recipe's key that turns it on.
BUILT_IN = {
    "shots": ("shots", "reelmill.tasks.shots.step:Shots"),
    "previews": ("previews", "reelmill.tasks.thumbnails.previews:Previews"),
    "sprites": ("previews", "reelmill.tasks.thumbnails.sprites:Sprites"),
    "objects": ("objects", "reelmill.tasks.steps.objects:Objects"),
    "sidecar_subtitles": ("subtitles", "reelmill.tasks.steps.subtitles:SidecarSubtitles"),
    "embedded_subtitles": ("subtitles", "reelmill.tasks.steps.subtitles:EmbeddedSubtitles"),
    "speech": ("speech", "reelmill.tasks.steps.speech:Speech"),
    "ocr": ("ocr", "reelmill.tasks.steps.ocr:Ocr"),
}
_FOLDERS = [*SIDE_FOLDERS, *"analysis metadata reports".split()]
_WORDS = "captured duration extract frames ocr steps subtitles text".split()
RESERVED = {*SCHEMAS, *VECTOR_TABLES, *INPUTS, *EXAMPLES, *SPELLINGS, *_FOLDERS, *_WORDS}
FILLABLE = ("thumbnails.preview",)


def turned_on(recipe: Recipe) -> dict[str, Any]:
    """Each step's settings, by its name. No step's code is imported."""
    built_in = {name: getattr(recipe, key) for name, (key, _) in BUILT_IN.items() if getattr(recipe, key)}
    if recipe.previews and not recipe.previews.sprites:
        del built_in["sprites"]
    return {
        name: {} if settings is True else settings.model_dump() for name, settings in built_in.items()
    } | recipe.steps


def steps_of(store: Store, recipe: Recipe) -> list[Step]:
    """Each after those that it needs."""
    for name in recipe.steps:
        if name in BUILT_IN:
            raise InputError(f"recipe {recipe.name}: {name} is built in; set `{BUILT_IN[name][0]}:` outside `steps:`")
    steps = {name: make_step(store, name, settings) for name, settings in turned_on(recipe).items()}
    needed = {name: steps_needed(step, steps.values()) for name, step in steps.items()}
    tables = {table_of(step) for step in steps.values() if step.schema is not None}
    for name, step in steps.items():
        for other in tables_needed(step):
            if other not in tables:
                raise InputError(
                    f"step {name} needs the rows of {other}, and recipe {recipe.name} makes none; turn that step on"
                )
    if len(filling := [name for name, step in steps.items() if step.fills]) > 1:
        raise InputError(f"steps {' and '.join(filling)} fill the same column; turn one off")
    try:
        return [steps[name] for name in graphlib.TopologicalSorter(needed).static_order()]
    except graphlib.CycleError as error:
        raise InputError(f"steps need each other ({', '.join(error.args[1])}); change the `needs` of one") from error


def pinned_steps(store: Store, recipe: Recipe) -> dict[str, Any]:
    """The recipe's fields for its steps, checked, and with every revision pinned."""
    pinned = {step.name: step.pinned_settings() for step in steps_of(store, recipe)}
    given = {name: pinned[name].model_dump(mode="json", by_alias=True, exclude_unset=True) for name in recipe.steps}
    return {key: pinned[key] for key, _ in BUILT_IN.values() if key in pinned} | {"steps": given}


def make_step(store: Store, name: str, settings: dict[str, Any]) -> Step:
    entry = _entry_point(store, name)
    try:
        kind = entry.load()
    except Exception as error:
        raise InputError(f"step {name}: {entry.value} cannot be imported ({error}); reinstall its package") from error
    if fault := _fault_of(kind, name):
        raise InputError(f"step {name} ({entry.value}): {fault}")
    if name in BUILT_IN:  # checked with the recipe, where paths were resolved too
        return cast(Step, kind(kind.Settings.model_validate(settings)))
    return cast(Step, kind(kind.Settings.checked(settings, f"the recipe's step {name}")))


def package_of(store: Store, name: str) -> str:
    distribution = _entry_point(store, name).dist
    return distribution.name if distribution else "reelmill"


def _entry_point(store: Store, name: str) -> EntryPoint:
    if name in BUILT_IN:
        return EntryPoint(name, BUILT_IN[name][1], GROUP)
    installed = entry_points(group=GROUP)
    found = list(installed.select(name=name))
    if len(found) > 1:
        raise InputError(f"step {name} is installed as {' and '.join(e.value for e in found)}; uninstall one")
    if not found:
        known = store.manifest().steps.get(name) if store.exists() else None
        package = known.package if known else "the package that provides it"
        others = f" (installed: {', '.join(sorted(installed.names))})" if installed.names else ""
        raise InputError(f"step {name} is not installed{others}; install {package}, or give a recipe without the step")
    return found[0]


def _fault_of(kind: Any, name: str) -> str | None:
    if not (isinstance(kind, type) and issubclass(kind, Step)) or kind.__abstractmethods__:
        return "this is no step; derive it from reelmill.Step, and give it a `process`"
    if getattr(kind, "name", None) != name:
        return f'its entry point has another name than it has; set `name = "{name}"`'
    if name not in BUILT_IN and (name in RESERVED or not re.fullmatch(STEP_NAME_PATTERN, name)):
        return "reelmill uses this name for a folder, an input or an operator of its own; rename the step"
    if not issubclass(kind.Settings, Section):
        return "its settings are of another kind; derive them from reelmill.Step.Settings"
    if isinstance(kind.needs, str):
        return f'its `needs` is one string; write ("{kind.needs}",)'
    if kind.schema is not None and not isinstance(kind.schema, pa.Schema):
        return "its `schema` is not Arrow's; make it with pyarrow.schema"
    if name not in BUILT_IN and kind.table and (kind.table not in SHARED_TABLES or kind.schema != SCHEMAS[kind.table]):
        return f"it cannot add rows to {kind.table}; a step may add to {', '.join(SHARED_TABLES)}, with its `schema`"
    if kind.fills and (kind.fills not in FILLABLE or kind.schema is not None):
        return f"it cannot fill {kind.fills}; a step with no `schema` may fill {', '.join(FILLABLE)}"
    if kind.text_column and kind.text_column not in [f.name for f in kind.schema or () if f.type == pa.string()]:
        return f"its `text_column` is no string column of its `schema`; add {kind.text_column} there"
    return None
