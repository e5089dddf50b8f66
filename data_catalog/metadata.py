"""The `metadata` table: a row for a video or a segment of it, and a typed column for each field."""

import difflib
import functools
import re
import unicodedata
from collections.abc import Collection

import pyarrow as pa

from reelmill.data_catalog.folding import folded
from reelmill.data_catalog.schemas import SCHEMAS
from reelmill.data_catalog.store import Store

TABLE = "metadata"
PREFIX = "meta_"  # for a header whose name is taken
KEYS = tuple(SCHEMAS[TABLE].names)


def read_metadata(store: Store) -> pa.Table:
    """It is one file, so that a new field or type reaches every row at once."""
    return store.read(TABLE).drop_columns("shard")


def fields_of(table: pa.Table) -> list[str]:
    return [name for name in table.column_names if name not in KEYS]


def field_name(header: str) -> str:
    return "_".join(unicodedata.normalize("NFC", header).lower().split())


def find_field(typed: str, names: Collection[str]) -> str | None:
    """An exact match wins. Otherwise accents and punctuation are ignored."""
    if (name := field_name(typed)) in names:
        return name
    key = loose_name(name)
    return next((name for name in names if key and loose_name(name) == key), None)


def closest_field(typed: str, names: Collection[str], likeness: float) -> str | None:
    by_key = {loose_name(name): name for name in names}
    return next((by_key[key] for key in difflib.get_close_matches(loose_name(typed), by_key, 1, likeness)), None)


@functools.lru_cache(4096)
def loose_name(name: str) -> str:
    return re.sub(r"[\W_]", "", folded(name))
