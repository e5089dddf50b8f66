"""What leaves a catalog: its tables, query vectors, edit lists and cuts."""

import os
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

import numpy as np

from reelmill.api.handle import Handle
from reelmill.data_catalog.errors import InputError
from reelmill.scoring import Location
from reelmill.tasks.search.spaces import encode_queries


class Exporting(Handle):
    def export(self, out: Location, *, after: str | None = None) -> dict[str, Any]:
        """Write the live videos' rows to a new folder or URL. With `after`, only what has changed since that run."""
        from reelmill.tasks.export.tables import export

        return asdict(export(self._store, os.fspath(out), after))

    def embed(self, sentences: str | Iterable[str]) -> np.ndarray:
        """(sentences, dim) float32. A clip's score in a search by vectors is its own vector's dot product with one."""
        texts = [sentences] if isinstance(sentences, str) else list(sentences)
        if not (texts and all(isinstance(text, str) for text in texts)):
            raise InputError('there is nothing to embed; give a list of sentences, such as ["a dog on a beach"]')
        return np.asarray(
            encode_queries(self._store, self._encoder(), [" ".join(t.split()) for t in texts]), np.float32
        )
