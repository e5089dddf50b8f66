"""The `metadata` table: a row for a video or a segment of it, and a typed column for each field."""

import pyarrow as pa

from reelmill.data_catalog.schemas import SCHEMAS
from reelmill.data_catalog.store import Store

TABLE = "metadata"
KEYS = tuple(SCHEMAS[TABLE].names)


def read_metadata(store: Store) -> pa.Table:
    """It is one file, so that a new field or type reaches every row at once."""
    return store.read(TABLE).drop_columns("shard")


def fields_of(table: pa.Table) -> list[str]:
    return [name for name in table.column_names if name not in KEYS]
