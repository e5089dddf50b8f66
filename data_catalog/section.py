"""What all settings have in common: keys as people type them, paths beside their file, and plain errors."""

import difflib
import os
import re
import typing
from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.location import is_url, normalise
from reelmill.data_catalog.text_file import read_text
from reelmill.data_catalog.validation import in_plain_words

MAX_YAML_BYTES = 1024**2


def _beside_settings(path: str, info: ValidationInfo) -> str:
    folder = (info.context or {}).get("folder", "")
    return normalise(path if is_url(path) else os.path.join(folder, os.path.expanduser(path)))


def _hub_name_or_path(model: str, info: ValidationInfo) -> str:
    if not info.context:  # stored settings are resolved already
        return model
    path = _beside_settings(model, info)
    return path if model.startswith((".", "~", "/")) or os.path.exists(path) else model


def one_or_more(given: Any) -> Any:
    """Where a list is wanted, its one item may stand alone."""
    return [given] if isinstance(given, str | os.PathLike | dict) else given


AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
OneOrMore = BeforeValidator(one_or_more)
Device = Annotated[Literal["auto", "cpu", "gpu"], AnyCase]
File = Annotated[str, AfterValidator(_beside_settings)]
Weights = Annotated[str, AfterValidator(_hub_name_or_path)]


def _as_key(typed: object) -> str:
    return re.sub("[- ]", "_", str(typed).lower())


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _as_typed(cls, given: Any) -> Any:
        """A section with a `model` may be just that model's name, and `true` takes every default."""
        if isinstance(given, str) and "model" in cls.model_fields:
            given = {"model": given}
        if not isinstance(given, dict):
            return {} if given is True else given
        return cls._completed({_as_key(key): value for key, value in given.items() if value is not None})

    @classmethod
    def _completed(cls, given: dict[str, Any]) -> dict[str, Any]:
        """For defaults that depend on other keys."""
        return given

    @classmethod
    def checked(cls, given: Mapping[str, Any], origin: str, folder: str = "") -> Self:
        try:
            return cls.model_validate(dict(given), context={"folder": folder})
        except ValidationError as error:
            problems = sorted(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
            raise InputError(f"{origin}: {_explain(cls, problems[0])}") from error


def locate_settings(name_or_file: str, built_in: Collection[str], noun: str) -> str:
    """The same settings, named so that they are found from any working directory."""
    if name_or_file.lower() in built_in:
        return name_or_file.lower()
    if not is_url(name_or_file) and not os.path.exists(os.path.expanduser(name_or_file)):
        raise InputError(f"{name_or_file}: no such {noun}; name a YAML file or one of: {', '.join(built_in)}")
    return normalise(name_or_file)


def read_yaml(path: str) -> dict[str, Any]:
    try:
        settings = yaml.load(read_text(path, MAX_YAML_BYTES), _NoRepeatsLoader) or {}
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", "not valid YAML")
        where = f", line {mark.line + 1}" if mark else ""
        raise InputError(f"{path}{where}: {problem}; write `key: value`, indented with spaces") from error
    if not isinstance(settings, dict):
        raise InputError(f"{path}: settings are lines of `key: value`, such as `device: cpu`")
    return {_as_key(key): value for key, value in settings.items()}


def overlaid(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    keys = {_as_key(key): key for key in base}
    for typed, value in changes.items():
        key = keys.get(_as_key(typed), typed)
        if isinstance(old := base.get(key), dict) and isinstance(value, str) and "model" in old:
            value = {"model": value}
        merged[key] = overlaid(old, value) if isinstance(old, dict) and isinstance(value, dict) else value
    return merged


class _NoRepeatsLoader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            name = str(key.value).lower() if isinstance(key, yaml.ScalarNode) else id(key)
            if name in seen:
                raise yaml.MarkedYAMLError(problem=f"`{key.value}` is set twice", problem_mark=key.start_mark)
            seen.add(name)
        return super().construct_mapping(node, deep)


def _explain(section: type[Section], problem: Any) -> str:
    key = ".".join(part for part in problem["loc"] if isinstance(part, str))
    known = _all_keys(section)
    if problem["type"] == "extra_forbidden":
        leaf = key.rpartition(".")[2]
        likely = [k for k in known if k.endswith(f".{leaf}")] or difflib.get_close_matches(key, known, 1)
        remedy = f"did you mean `{likely[0]}`?" if likely else f"the keys are {', '.join(section.model_fields)}"
        return f"unknown key `{key}`; {remedy}"
    if problem["type"] == "model_type":
        return f"`{key}` takes keys of its own: {', '.join(k for k in known if k.rpartition('.')[0] == key)}"
    return f"{f'`{key}`: ' if key else ''}{in_plain_words(problem)}"


def _all_keys(section: type[BaseModel]) -> list[str]:
    keys = []
    for name, field in section.model_fields.items():
        keys.append(name)
        for kind in (field.annotation, *typing.get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                keys += [f"{name}.{key}" for key in _all_keys(kind)]
    return keys
