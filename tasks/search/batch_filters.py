"""The filters in a file of topics, which are ranked without the index."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.metadata import read_metadata
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.stored_features import Block
from reelmill.models.vectors import spans, starts_of
from reelmill.tasks.search.fields import Fields
from reelmill.tasks.search.metadata_index import MetadataIndex
from reelmill.tasks.search.query import Filter, Query
from reelmill.tasks.search.syntax import split_filters


class BatchFilters:
    def __init__(self, store: Store, videos: pa.Table, topics: Sequence[str], where: str) -> None:
        """The filters of `where` hold for every topic."""
        clips = videos["clips"].to_numpy()
        self._video_ids = videos["video_id"].combine_chunks()
        self._first_rows = starts_of(clips)
        self._fields = Fields(MetadataIndex(read_metadata(store), self._video_ids, videos, clips))
        steps = Query.of(where).parsed(fields=self._fields.filterable)
        if len(steps) > 1 or not all(step.only_filters for step in steps):
            raise InputError("give a query in quotes, or else --queries FILE, beside which a query may only filter")
        shared = steps[0].filters if steps else ()
        self.sentences: list[str] = []
        self._filters: list[tuple[Filter, ...]] = []
        for topic in topics:
            sentence, own = self._split(topic)
            self.sentences.append(sentence)
            self._filters.append((*shared, *own))
        self._met = {filters: self._fields.meeting(filters) for filters in set(self._filters)}
        self.are_given = any(self._filters)

    def barred(self, block: Block, topics: slice) -> np.ndarray:
        """(the block's clips, topics) bool."""
        stretches = self._fields.index.stretches_of(spans(self._rows_of(block.videos["video_id"]), block.clips))
        return ~np.stack([self._met[filters][stretches] for filters in self._filters[topics]], axis=1)

    def metadata_at(self, video_ids: pa.ChunkedArray, clips: np.ndarray) -> list[dict[str, Any]]:
        return self._fields.at(self._rows_of(video_ids) + clips)

    def _rows_of(self, video_ids: pa.ChunkedArray) -> np.ndarray:
        return np.asarray(self._first_rows[pc.index_in(video_ids, self._video_ids).to_numpy()])

    def _split(self, topic: str) -> tuple[str, list[Filter]]:
        sentence, found = split_filters(topic, self._fields.filterable)
        if found and not sentence.strip():
            raise InputError(f"the topic {topic[:80]} has only filters; add what is on screen")
        filters = [Filter(field=each.name, value=each.value, negated=each.negated) for each in found]
        return " ".join(sentence.split()) if found else topic, filters
