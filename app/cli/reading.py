"""Opening a catalog for a command that only reads it, and answers in a second or two."""

import sys

import reelmill


class _NoPandas:
    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def catalog_to_read(location: str) -> reelmill.Catalog:
    """Arrow imports pandas with its first array, only to see whether that is one of pandas's, which takes 0.2 s.

    Once it has been told that there is no pandas, it asks again only for `to_pandas`.
    """
    import pyarrow as pa

    sys.meta_path.insert(0, finder := _NoPandas())
    try:
        pa.array([])
    finally:
        sys.meta_path.remove(finder)
    return reelmill.Catalog(location)
