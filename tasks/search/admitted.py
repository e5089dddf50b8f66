"""The clips that a query's filters let through. They are known before anything is ranked."""

from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from reelmill.tasks.search.conditions import videos_admitted
from reelmill.tasks.search.corpus import Corpus
from reelmill.tasks.search.fields import Fields
from reelmill.tasks.search.query import Filter, Query, QueryStep


class Admitted:
    """`videos` is (videos,) bool. `clips` has, for each step, (rows,) bool, or None if `videos` says it all."""

    def __init__(
        self, corpus: Corpus, query: Query, steps: Sequence[QueryStep], fields: Fields, *, relative: bool
    ) -> None:
        self._corpus = corpus
        self._relative = relative
        index = fields.index
        filters = _filters_of_each(steps or [QueryStep()], fields)
        met = {each: fields.meeting(each) for each in filters}
        self.is_filtered = any(filters)
        self.stretches = met[filters[0]] & videos_admitted(corpus, query, relative=relative)[index.video_of]
        self.videos = np.zeros(len(corpus.clips), bool)
        self.videos[index.video_of[self.stretches]] = True
        in_play = self.videos[index.video_of]
        self.clips = [None if met[each][in_play].all() else np.repeat(met[each], index.lengths) for each in filters]

    def rows(self) -> np.ndarray:
        return np.flatnonzero(np.repeat(self.stretches, self._corpus.metadata.lengths))

    def listing(self, top: int) -> tuple[np.ndarray, np.ndarray]:
        """Each video's first clip that is let through, in the order of their paths, and scores of 0."""
        index = self._corpus.metadata
        videos, firsts = np.unique(index.video_of[self.stretches], return_index=True)
        order = pc.sort_indices(self._corpus.paths(relative=self._relative).take(videos)).to_numpy()[:top]
        return index.starts[self.stretches][firsts[order]], np.zeros(len(order), np.float32)


def _filters_of_each(steps: Sequence[QueryStep], fields: Fields) -> list[tuple[Filter, ...]]:
    """A filter holds for every step, but for one that has filters of its own on that field."""
    every = [each for step in steps for each in step.filters]
    own_fields = [{fields.require(each.field) for each in step.filters} for step in steps]
    return [
        (*step.filters, *(each for each in every if fields.require(each.field) not in own))
        for step, own in zip(steps, own_fields, strict=True)
    ]
