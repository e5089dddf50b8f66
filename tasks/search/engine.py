"""Everything that can be asked of a catalog interactively."""

import functools
import io
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from reelmill.data_catalog.encoder_settings import EncoderSettings
from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.store import Store
from reelmill.models import zero_shot
from reelmill.models.encoders.contract import EncoderId
from reelmill.models.ranking import som
from reelmill.models.vectors import evenly
from reelmill.tasks.search import spaces
from reelmill.tasks.search.corpus import Corpus
from reelmill.tasks.search.fields import EVERY_FIELD, Fields
from reelmill.tasks.search.matched_words import words_at
from reelmill.tasks.search.query import Hit, Query
from reelmill.tasks.search.ranking import Ranker
from reelmill.tasks.search.recipe_features import space_of
from reelmill.tasks.search.seeing import encode_frames
from reelmill.tasks.search.spans import merged
from reelmill.tasks.search.threads import one_blas_thread

LISTED_VIDEOS = 1000
MAP_CLIPS = 2000
SUMMARY_CLIPS = 24
CONTEXT_CLIPS = 5
PROMPTS = 5
PROMPT_PICTURES = 3
MAX_PICTURE_BYTES = 20 * 1024**2
MAX_PICTURE_PIXELS = 64_000_000


class Engine:
    def __init__(
        self,
        corpus: Corpus,
        *,
        guest: bool = False,
        fields: Sequence[str] | None = None,
        vectors: Mapping[str, np.ndarray] | None = None,
        mentions: bool = True,
    ) -> None:
        """A `guest` sees paths below their source, and names videos by those. `vectors` replace the text model.

        `fields` are the metadata that may be seen: by default, none for a guest, and otherwise all. Without `mentions`,
        a sentence is matched to pictures alone.
        """
        self.corpus = corpus
        self.fields = Fields(corpus.metadata, (() if guest else EVERY_FIELD) if fields is None else fields)
        self.guest = guest
        self._mentions = mentions
        self._encode = (
            functools.partial(_encoded, corpus.store, corpus.encoder) if vectors is None else vectors.__getitem__
        )

    def search(self, query: Query, picture: bytes | None = None) -> list[Hit]:
        return self.answer(query, picture)[1]

    @one_blas_thread()
    def answer(self, query: Query, picture: bytes | None = None) -> tuple[np.ndarray, list[Hit]]:
        """Rows of the corpus, and their hits, or the spans that those make."""
        rows, scores = _best(ranker := self._ranker(query, picture), query)
        hits = self._hits(rows, scores)
        is_weak = bool(hits) and ranker.is_weak(rows[0])
        for hit, words in zip(hits, words_at(self.corpus, rows, ranker.matches), strict=True):
            hit["words"] = words
            hit["weak"] = is_weak
        return rows, merged(hits) if query.spans else hits

    @one_blas_thread()
    def rank(self, query: Query, picture: bytes | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Rows of the corpus, and their scores."""
        return _best(self._ranker(query, picture), query)

    def map(self, query: Query, picture: bytes | None = None) -> list[dict[str, Any]]:
        """The best clip of each cell that has any, with the cell's place and how many clips it stands for."""
        rows, scores, cells, sizes = self.map_rows(query, picture)
        places = zip(self._hits(rows, scores), cells.tolist(), sizes.tolist(), strict=True)
        return [{**hit, "row": cell // som.SIDE, "column": cell % som.SIDE, "size": size} for hit, cell, size in places]

    def map_group(self, query: Query, picture: bytes | None, cell: int) -> list[Hit]:
        """The clips that one cell stands for, best first. Cells are numbered row by row."""
        rows, scores, cells = self._arranged(query, picture)
        return self._hits(rows[cells == cell], scores[cells == cell])

    def map_rows(self, query: Query, picture: bytes | None = None) -> tuple[np.ndarray, ...]:
        rows, scores, cells = self._arranged(query, picture)
        cells, best, sizes = np.unique(cells, return_index=True, return_counts=True)
        return rows[best], scores[best], cells, sizes

    @one_blas_thread()
    def _arranged(self, query: Query, picture: bytes | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        ranker = self._ranker(query, picture)
        if ranker.steps or query.feedback:
            rows, scores = ranker.best(MAP_CLIPS, capped=False)
        else:
            rows = ranker.admitted.rows()
            rows = evenly(rows, MAP_CLIPS)
            scores = np.zeros(len(rows), np.float32)
        cells = som.arrange(self.corpus.vectors(rows), ranker.log_scores(scores)) if len(rows) else rows
        return rows, scores, cells

    @one_blas_thread()
    def summary(self, video: str) -> list[Hit]:
        """Clips that between them show the whole video, in order."""
        rows = self.corpus.rows_named(video, guest=self.guest)
        rows = evenly(rows, zero_shot.SAMPLE_CLIPS)
        if len(rows) > SUMMARY_CLIPS:
            rows = rows[
                np.sort(zero_shot.representative(self.corpus.vectors(rows), np.ones(len(rows), bool), SUMMARY_CLIPS))
            ]
        return self._hits(rows, np.zeros(len(rows)))

    def context(self, video: str, clip: int, around: int = CONTEXT_CLIPS) -> list[Hit]:
        """A clip with those before and after it. Each one's score is its cosine to that clip."""
        if clip < 0 or not 0 <= around <= 1000:
            raise InputError(f"give a clip from 0 up, and from 0 to 1,000 clips around it, not {clip} and {around}")
        (row,) = self.corpus.rows_named(f"{video}#{clip}", guest=self.guest)
        rows = np.arange(
            row - min(around, clip), row + min(around + 1, self.corpus.clips[self.corpus.video_of[row]] - clip)
        )
        vectors = self.corpus.vectors(rows)
        return self._hits(rows, vectors @ vectors[row - rows[0]])

    def prompts(self, start: str) -> list[dict[str, Any]]:
        """Words that begin so, each with its best clips, and with the text to `insert` in a query."""
        from reelmill.tasks.search.keywords import keywords

        start = " ".join(re.sub('["“”_]', " ", start).lower().split())
        return [
            {
                "word": word,
                "insert": f'"{word}"' if " " in word else word,  # or an operator would take only its first word
                "hits": self.search(Query.plain(word, top=PROMPT_PICTURES, per_video=1)),
            }
            for word in [word for word in keywords(self.corpus) if word.startswith(start)][:PROMPTS]
        ]

    def _ranker(self, query: Query, picture: bytes | None) -> Ranker:
        if len(picture or b"") > MAX_PICTURE_BYTES:
            raise InputError(f"the picture passes the limit of {MAX_PICTURE_BYTES >> 20} MiB; scale it down")
        vector = _seen(self.corpus.store, space_of(self.corpus.recipe), picture) if picture is not None else None
        return Ranker(
            self.corpus, query, self._encode, vector, guest=self.guest, fields=self.fields, mentions=self._mentions
        )

    def _hits(self, rows: np.ndarray, scores: np.ndarray) -> list[Hit]:
        return self.corpus.hits(rows, scores, relative=self.guest, fields=self.fields)


def _best(ranker: Ranker, query: Query) -> tuple[np.ndarray, np.ndarray]:
    if ranker.steps or query.feedback:
        return ranker.best(query.top)
    if ranker.admitted.is_filtered:
        return ranker.admitted.listing(query.top if "top" in query.model_fields_set else LISTED_VIDEOS)
    raise InputError('the query is empty; describe what is on screen, as in "a dog on a beach"')


@functools.lru_cache(1024)
def _encoded(store: Store, encoder: EncoderId, text: str) -> np.ndarray:
    return np.asarray(spaces.encode_queries(store, encoder, [text])[0], np.float32)


@functools.lru_cache(2)
def _seen(store: Store, space: EncoderSettings, picture: bytes) -> np.ndarray:
    from reelmill.tasks.decode.contract import UnusableError
    from reelmill.tasks.decode.still import read_still

    try:
        frame, _ = read_still(io.BytesIO(picture), MAX_PICTURE_PIXELS)
    except UnusableError as error:
        raise InputError(f"the picture cannot be used: {error.message}") from error
    return np.asarray(encode_frames(store, space, [frame])[0])
