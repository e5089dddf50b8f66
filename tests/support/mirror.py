"""Another system's copy of a catalog, kept in step by exports as the manual says."""

import shutil
from collections import Counter
from pathlib import Path

import pyarrow.parquet as pq


def rows_in(folder):
    """Each row of each table, with its video. Nulls are left out, as a column that came later is null before."""
    rows = Counter()
    for file in Path(folder).rglob("*.parquet"):
        table = str(file.parent.relative_to(folder))
        for row in pq.ParquetFile(file).read(use_threads=False).to_pylist():
            rows[table, row["video_id"], repr(sorted(item for item in row.items() if item[1] is not None))] += 1
    return rows


def ids_in(rows, table):
    return {video_id for name, video_id, _ in rows if name == table}


class Mirror:
    def __init__(self, catalog, folder):
        self.catalog = catalog
        self.folder = folder
        self.run_id, self.rows = self.export()

    def export(self, after=None):
        run_id = self.catalog.export(self.folder, after=after)["run_id"]
        rows = rows_in(self.folder)
        shutil.rmtree(self.folder)
        return run_id, rows

    def catch_up(self):
        """Returns the videos that the export named."""
        self.run_id, new = self.export(self.run_id)
        named = ids_in(new, "videos") | ids_in(new, "deleted")
        assert not ids_in(new, "videos") & ids_in(new, "deleted")
        self.rows = Counter({row: count for row, count in self.rows.items() if row[1] not in named})
        self.rows.update({row: count for row, count in new.items() if row[0] != "deleted"})
        return named

    def assert_equals_a_full_export(self):
        assert self.rows == self.export()[1]
