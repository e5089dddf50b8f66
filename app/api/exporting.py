"""What leaves a catalog: its tables, query vectors, edit lists and cuts."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from reelmill.api.handle import Handle
from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.names import VideoNames
from reelmill.scoring import Location
from reelmill.tasks.search.spaces import encode_queries


class Exporting(Handle):
    def export(self, out: Location, *, after: str | None = None) -> dict[str, Any]:
        """Write the live videos' rows to a new folder or URL. With `after`, only what has changed since that run."""
        from reelmill.tasks.export.tables import export

        return asdict(export(self._store, os.fspath(out), after))

    def edit_list(
        self, spans: Iterable[Mapping[str, Any]], out: Location, *, handles: float = 0
    ) -> list[dict[str, Any]]:
        """Write your own spans as they are, in order. Each has a `video_id` or `path`, a `start_s` and an `end_s`."""
        from reelmill.tasks.export.edit_list import check_edit_list, write_spans

        file = Path(out).expanduser()
        self._store.check_exists()
        check_edit_list(self._store, file, handles)
        return write_spans(self._store, spans, file, handles)

    def cut(self, video: Location, *, start: float | str, end: float | str, out: Location) -> dict[str, Any]:
        """Write a span with its sound. A time is in seconds, or is text such as `0:01:30.5` or a source timecode."""
        from reelmill.tasks.export.cut import cut
        from reelmill.tasks.export.times import seconds_in

        self._store.check_exists()
        video_id = VideoNames(self._store).require(os.fspath(video))
        span = seconds_in(self._store, video_id, start), seconds_in(self._store, video_id, end)
        return cut(self._store, video_id, span, Path(out).expanduser())

    def embed(self, sentences: str | Iterable[str]) -> np.ndarray:
        """(sentences, dim) float32. A clip's score in a search by vectors is its own vector's dot product with one."""
        texts = [sentences] if isinstance(sentences, str) else list(sentences)
        if not (texts and all(isinstance(text, str) for text in texts)):
            raise InputError('there is nothing to embed; give a list of sentences, such as ["a dog on a beach"]')
        return np.asarray(
            encode_queries(self._store, self._encoder(), [" ".join(t.split()) for t in texts]), np.float32
        )
