"""Searching a catalog, and making thumbnails."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from reelmill.api.handle import Handle
from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.names import VideoNames
from reelmill.scoring import Location, path_of

if TYPE_CHECKING:
    from reelmill.tasks.search import Hit


class Searching(Handle):
    def search(self, query: str, *, by: Literal["clip", "video"] = "clip", top: int = 10) -> list["Hit"]:
        from reelmill.tasks.search import search

        return search(self._store, self._encoder(), [query], by=by, top=top)[0]

    def search_topics(
        self,
        topics: Location,
        *,
        by: Literal["clip", "video"] = "clip",
        top: int = 1000,
        shots: Location | None = None,
        out: Location | None = None,
    ) -> list[dict[str, Any]]:
        """Rank every topic of a file, and write the run to `out` in the form that its suffix names."""
        from reelmill.data_catalog.trec import run_format, write_run
        from reelmill.tasks.topics import rank_topics

        if out:
            run_format(Path(out))
            if os.path.abspath(out) in [os.path.abspath(given) for given in (topics, shots) if given]:
                raise InputError(f"{out}: this is an input, and would be overwritten; choose another name")
        results = rank_topics(
            self._store, self._encoder(), os.fspath(topics), by=by, top=top, shots_file=path_of(shots)
        )
        if out:
            write_run(Path(out), results)
        return results

    def thumbnail(self, video: Location, sentence: str | None = None, *, out: Location | None = None) -> dict[str, Any]:
        """Without a sentence, the catalog's own for this video is used, if it has one."""
        from reelmill.tasks.one_thumbnail import thumbnail

        self._store.manifest()
        video_id = VideoNames(self._store).require(os.fspath(video))
        return thumbnail(self._store, video_id, sentence, Path(out).expanduser() if out else None)
