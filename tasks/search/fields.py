"""The metadata that one caller may see and filter on. To that caller, no other field exists."""

import fnmatch
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.metadata import field_name, find_field
from reelmill.tasks.search.metadata_index import BUILT_IN, MetadataIndex
from reelmill.tasks.search.query import Filter

EVERY_FIELD = ("*",)


class Fields:
    def __init__(self, index: MetadataIndex, patterns: Sequence[str] = EVERY_FIELD) -> None:
        self.index = index
        self.names = named_by(patterns, index.names)
        self.filterable = [*self.names, *BUILT_IN]

    def meeting(self, filters: Iterable[Filter]) -> np.ndarray:
        """(stretches,) bool."""
        met = np.ones(len(self.index.starts), bool)
        for each in filters:
            met &= self.index.field(self.require(each.field)).meets(each.value, negated=each.negated)
        return met

    def require(self, typed: str) -> str:
        if not (name := find_field(typed, self.filterable)):
            raise InputError(f"there is no field {typed}; the fields are {', '.join(self.filterable)}")
        return name

    def at(self, rows: np.ndarray) -> list[dict[str, Any]]:
        """The fields that each of these rows of the corpus has."""
        stretches = self.index.stretches_of(rows)
        found: list[dict[str, Any]] = [{} for _ in range(len(rows))]
        for name in self.names:
            for own, value in zip(found, self.index.field(name).at(stretches), strict=True):
                if value is not None:
                    own[name] = value
        return found

    def rows_of(self, name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Rows of the index's table, each with a first row of the corpus and a count of rows where its value holds."""
        field = self.index.field(self.require(name))
        return field.rows, self.index.starts[field.stretches], self.index.lengths[field.stretches]


def named_by(patterns: Sequence[str], names: Sequence[str]) -> list[str]:
    """Each pattern is a field's name or header, in which * stands for any text."""
    globs = [field_name(pattern).replace("[", "[[]").replace("?", "[?]") for pattern in patterns]
    return [name for name in names if any(fnmatch.fnmatchcase(name, glob) for glob in globs)]
