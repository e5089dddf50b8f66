"""Matching what is typed against the files' paths.

A guest sees only what lies below a source, but may open an address in which a local user typed more. The source's own
folder is then recognised by its name. What stands before that is ignored, so that a guest cannot test guesses at it.
"""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelmill.data_catalog.names import Copy, VideoNames, composed
from reelmill.data_catalog.store import Store

SUFFIX = r"\.[^./]*$"


class GuestNames:
    """Videos by the paths that a guest is shown."""

    def __init__(self, store: Store, files: pa.Table) -> None:
        self._copies: dict[str, list[Copy]] = defaultdict(list)
        for source, below, video_id in zip(
            *files.select(["source", "below", "video_id"]).to_pydict().values(), strict=True
        ):
            self._copies[source].append((below, video_id, False))
        self._names_in = functools.cache(lambda source: VideoNames(store, self._copies[source]))
        self._names = VideoNames(store, [copy for copies in self._copies.values() for copy in copies])

    def find(self, name: str) -> str | None:
        for source, rest in below_sources(composed(name), self._copies):
            if video_id := self._names_in(source).find(rest or folder_of(source)):
                return video_id
        return self._names.find(name)


def folder_of(source: str) -> str:
    return source.rstrip("/").rpartition("/")[2]


def below_sources(typed: str, sources: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each source whose folder the text names, with the text that follows."""
    for source in filter(folder_of, sources) if "/" in typed else ():
        folder = re.escape(composed(folder_of(source)))
        for found in re.finditer(rf"(?<![^/]){folder}(/|$)", typed, re.IGNORECASE):
            yield source, typed[found.end() :]


def having_path(files: pa.Table, typed: str, *, relative: bool) -> np.ndarray:
    """(files,) bool. Their `path` and `below` are in NFC."""
    typed = composed(typed)
    paths = pc.replace_substring_regex(files["below"], "^/*", "/", max_replacements=1) if relative else files["path"]
    if re.search(r"[.*?]", typed):
        fits = _like(paths, f"*{typed}*")
    else:  # a plain word is no part of a suffix, as `web` is of .webm
        fits = _like(pc.replace_substring_regex(paths, SUFFIX, ""), f"*{typed}*") | _like(paths, f"*.{typed}")
    for source, rest in below_sources(typed, files["source"].unique().to_pylist() if relative else ()):
        fits |= pc.equal(files["source"], source).to_numpy() & _like(files["below"], f"{rest}*")
    return fits


def _like(texts: pa.ChunkedArray, glob: str) -> np.ndarray:
    pattern = re.sub(r"([%_\\])", r"\\\1", glob).replace("**/", "*").replace("*", "%").replace("?", "_")
    return np.array(pc.match_like(texts, pattern, ignore_case=True).to_numpy(), bool)
