"""Reading a catalog as an outsider would: with pandas and no help from reelmill."""

import fsspec
import pandas as pd

KEYS = {
    "files": ["path"],
    "videos": ["video_id"],
    "clips": ["video_id", "clip"],
    "looks": ["video_id", "clip"],
    "keyframes": ["video_id", "clip"],
    "features": ["video_id", "clip"],
    "sentences": ["video_id", "sentence"],
    "thumbnails": ["video_id", "start_s", "end_s", "sentence"],
    "rejects": ["path"],
}


def read(catalog, table):
    fs, root = fsspec.url_to_fs(str(catalog), use_listings_cache=False)
    return (
        pd.read_parquet(f"{root}/{table}", filesystem=fs)
        if "://" in str(catalog)
        else pd.read_parquet(f"{root}/{table}")
    )


def every_table(catalog):
    """Each folder's rows, sorted. Fails if one is unreadable or holds a row twice."""
    fs, root = fsspec.url_to_fs(str(catalog), use_listings_cache=False)
    tables = {}
    for kind, keys in KEYS.items():
        if fs.exists(f"{root}/{kind}"):
            nested = kind in ("features", "sentences")
            for name in (
                [f"{kind}/{p.rpartition('/')[2]}" for p in fs.ls(f"{root}/{kind}", detail=False)] if nested else [kind]
            ):
                if len(rows := read(catalog, name)):
                    assert not rows.duplicated(keys).any(), f"{name} has a row twice"
                    tables[name] = rows.sort_values(keys, ignore_index=True)
    return tables


def assert_same_rows(catalog, expected):
    found = every_table(catalog)
    assert found.keys() == expected.keys()
    for name, rows in expected.items():
        pd.testing.assert_frame_equal(found[name], rows, obj=name)


def counts(summary):
    return tuple(summary[key] for key in ("processed", "skipped", "rejected"))


def names(paths):
    return sorted(path.rpartition("/")[2] for path in paths)
