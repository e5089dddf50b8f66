"""A recipe names the model at each step. docs/recipes.md describes each key."""

import difflib
import os
import re
import typing
from pathlib import PurePath
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.location import is_url, normalise
from reelmill.data_catalog.text_file import read_text

DEFAULT_MODEL = "google/siglip2-base-patch16-224"
DEFAULT_REVISION = "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"
MAX_RECIPE_BYTES = 1024**2


def _beside_recipe(path: str, info: ValidationInfo) -> str:
    folder = (info.context or {}).get("folder", "")
    return normalise(path if is_url(path) else os.path.join(folder, os.path.expanduser(path)))


def _hub_name_or_folder(model: str, info: ValidationInfo) -> str:
    if not info.context:  # a stored recipe is resolved already
        return model
    folder = _beside_recipe(model, info)
    return folder if model.startswith((".", "~", "/")) or os.path.isdir(folder) else model


_AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
_File = Annotated[str, AfterValidator(_beside_recipe)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _keys_as_typed(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {re.sub("[- ]", "_", str(key).lower()): value for key, value in given.items() if value is not None}


class EncoderSettings(_Section):
    family: Annotated[Literal["siglip"], _AnyCase] = "siglip"
    model: Annotated[str, AfterValidator(_hub_name_or_folder)] = DEFAULT_MODEL
    revision: str | None = None
    precision: Annotated[Literal["auto", "fp32"], _AnyCase] = "auto"


class ThumbnailSettings(_Section):
    max_clips: int = Field(default=5, ge=1, le=5)


class Limits(_Section):
    max_reject_share: float = Field(default=0.25, ge=0, le=1)
    rejects_always_allowed: int = Field(default=4, ge=0)
    decoder_timeout_s: float = Field(default=120, gt=0)
    decoder_memory_gib: float = Field(default=4, gt=0)


BENCHMARK_FILES = {
    "retrieval": ("captions",),
    "stitched": ("captions",),
    "thumbnails": ("annotations",),
    "avs": ("topics", "qrels", "shots"),
}


class Benchmark(_Section):
    name: str = Field(pattern=r"^\w[\w.-]*$")
    kind: Annotated[Literal["retrieval", "stitched", "thumbnails", "avs"], _AnyCase] = "retrieval"
    captions: _File | None = None
    annotations: _File | None = None
    train_annotations: _File | None = None
    topics: _File | None = None
    qrels: _File | None = None
    shots: _File | None = None
    topic_prefix: str = ""
    by: Annotated[Literal["video", "clip"], _AnyCase] = "video"
    floor: dict[str, float] = {}
    baseline: str | None = None

    @model_validator(mode="after")
    def _has_its_files(self) -> Self:
        if lacking := [key for key in BENCHMARK_FILES[self.kind] if not getattr(self, key)]:
            raise ValueError(f"a benchmark of kind {self.kind} needs `{lacking[0]}: FILE`")
        return self


class Recipe(_Section):
    name: str = "default"
    encoder: EncoderSettings = EncoderSettings()
    decoder: Annotated[Literal["pyav", "decord"], _AnyCase] = "pyav"
    device: Annotated[Literal["auto", "cpu", "gpu"], _AnyCase] = "auto"
    thumbnails: ThumbnailSettings = ThumbnailSettings()
    limits: Limits = Limits()
    benchmarks: tuple[Benchmark, ...] = ()

    @model_validator(mode="after")
    def _benchmarks_differ(self) -> Self:
        if len({benchmark.name for benchmark in self.benchmarks}) < len(self.benchmarks):
            raise ValueError("two benchmarks have the same name; rename one")
        return self


BUILT_IN = {"default": Recipe()}


def locate_recipe(name_or_file: str) -> str:
    """The same recipe, named so that it is found from any working directory."""
    if name_or_file.lower() in BUILT_IN:
        return name_or_file.lower()
    if not is_url(name_or_file) and not os.path.exists(os.path.expanduser(name_or_file)):
        raise InputError(f"{name_or_file}: no such recipe; name a YAML file or one of: {', '.join(BUILT_IN)}")
    return normalise(name_or_file)


def load_recipe(name_or_file: str) -> Recipe:
    path = locate_recipe(name_or_file)
    if path in BUILT_IN:
        return BUILT_IN[path]
    try:
        settings = yaml.load(read_text(path, MAX_RECIPE_BYTES), _NoRepeatsLoader) or {}
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where, problem = (
            f", line {mark.line + 1}" if mark else "",
            getattr(error, "problem", "not valid YAML"),
        )
        raise InputError(f"{path}{where}: {problem}; write `key: value`, indented with spaces") from error
    if not isinstance(settings, dict):
        raise InputError(f"{path}: a recipe is lines of `key: value`, such as `decoder: pyav`")
    try:
        return Recipe.model_validate(
            {"name": PurePath(path).stem, **settings}, context={"folder": os.path.dirname(path)}
        )
    except ValidationError as error:
        problems = sorted(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        raise InputError(f"{path}: {_explain(problems[0])}") from error


class _NoRepeatsLoader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            name = str(key.value).lower() if isinstance(key, yaml.ScalarNode) else id(key)
            if name in seen:
                raise yaml.MarkedYAMLError(problem=f"`{key.value}` is set twice", problem_mark=key.start_mark)
            seen.add(name)
        return super().construct_mapping(node, deep)


def _explain(problem: Any) -> str:
    key = ".".join(part for part in problem["loc"] if isinstance(part, str))
    if problem["type"] == "extra_forbidden":
        known, leaf = _all_keys(Recipe), key.rpartition(".")[2]
        likely = [k for k in known if k.endswith(f".{leaf}")] or difflib.get_close_matches(key, known, 1)
        remedy = f"did you mean `{likely[0]}`?" if likely else f"the keys are {', '.join(Recipe.model_fields)}"
        return f"unknown key `{key}`; {remedy}"
    if problem["type"] == "model_type":
        return f"`{key}` takes keys of its own: {', '.join(k for k in _all_keys(Recipe) if k.startswith(f'{key}.'))}"
    given = f", not {problem['input']!r}" if isinstance(problem["input"], str | int | float) else ""
    return f"`{key or 'recipe'}`: {problem['msg'].removeprefix('Value error, ')}{given}"


def _all_keys(section: type[BaseModel]) -> list[str]:
    keys = []
    for name, field in section.model_fields.items():
        keys.append(name)
        for kind in (field.annotation, *typing.get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                keys += [f"{name}.{key}" for key in _all_keys(kind)]
    return keys
