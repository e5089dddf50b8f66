"""From a query to the best rows of a corpus."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import ImageColor

from reelmill.data_catalog.errors import InputError
from reelmill.models.ranking import colour, feedback, pooling, temporal
from reelmill.models.vectors import evenly, spans, starts_of, unit
from reelmill.tasks.search import conditions
from reelmill.tasks.search.admitted import Admitted
from reelmill.tasks.search.corpus import Corpus
from reelmill.tasks.search.fields import Fields
from reelmill.tasks.search.query import Query, QueryStep, Round
from reelmill.tasks.search.refine import Cap, best_exactly

SKETCH_DEVIATIONS = 6  # a perfect sketch is worth this many of the text's standard deviations
CLIPS_FOR_A_VIDEO = 64  # stand for it as an example
WINDOWS_AT_ONCE = 256

Ranked = tuple[np.ndarray, np.ndarray]  # rows, and their scores


@dataclass(frozen=True)
class _EncodedStep:
    """A step, as numbers. A clip's relevance is its dot product with `vector`, plus its `bonus`."""

    vector: np.ndarray
    bonus: np.ndarray | None  # (rows,)
    met: np.ndarray | None  # (rows,) bool

    def within(self, admitted: np.ndarray | None) -> "_EncodedStep":
        return self if admitted is None else replace(self, met=admitted if self.met is None else self.met & admitted)


class Ranker:
    def __init__(
        self,
        corpus: Corpus,
        query: Query,
        encode: Callable[[str], np.ndarray],
        picture: np.ndarray | None,
        *,
        guest: bool,
        fields: Fields,
    ) -> None:
        """A `guest` names videos by id alone, and filters on the paths that they are shown."""
        self._corpus = corpus
        self._query = query
        self._guest = guest
        steps = query.parsed(has_picture=picture is not None, operators=corpus.text_columns, fields=fields.filterable)
        self.admitted = Admitted(corpus, query, steps, fields, relative=guest)
        self.steps = [] if picture is None and len(steps) == 1 and steps[0].only_filters else steps
        encoded = {step.text: encode(step.text) for step in self.steps if step.text}
        self._barred = ~self.admitted.videos
        self._encoded_steps = [
            self._encoded(step, encoded.get(step.text), picture if number == 0 else None).within(
                self.admitted.clips[number]
            )
            for number, step in enumerate((self.steps or [QueryStep()]) if corpus.size else [])
        ]
        self._rounds: list[tuple[np.ndarray, np.ndarray]] = []
        for given in query.feedback if corpus.size else ():
            self._rounds.append(self._round(given))

    def best(self, top: int, *, capped: bool = True) -> Ranked:
        corpus = self._corpus
        query = self._query
        caps = []
        if not corpus.size:
            return np.empty(0, int), np.empty(0, np.float32)
        encoded_step, *later = self._encoded_steps
        by_video = capped and query.by == "video"
        slope = [sum(feedback.direction(*each, query.sigma) for each in self._rounds)] if self._rounds else []
        products = corpus.estimate(np.stack([*(each.vector for each in self._encoded_steps), *slope]))
        estimates = self._combined(products[: len(self._encoded_steps)], slice(None))
        if slope:
            estimates = self.log_scores(estimates, with_feedback=False) + products[-1]
        if self._barred.any():
            estimates[np.repeat(self._barred, corpus.clips)] = -np.inf
        if by_video and not (later or slope or encoded_step.bonus is not None or encoded_step.met is not None):
            return self._best_videos(estimates, top)
        if capped and query.per_shot:
            caps.append(Cap(corpus.shots, query.per_shot))
        if by_video or (capped and query.per_video):
            caps.append(Cap(corpus.video_of, 1 if by_video else query.per_video))
        return best_exactly(estimates, self._exact, top, caps)

    def log_scores(self, scores: np.ndarray, *, with_feedback: bool = True) -> np.ndarray:
        """SOMHunter's. After feedback, scores are these already."""
        return scores if with_feedback and self._rounds else (scores - 1) * np.float32(feedback.TEXT_SHARPNESS)

    def _combined(self, products: np.ndarray, rows: slice | np.ndarray) -> np.ndarray:
        """(steps, rows) -> (rows,): the relevance for one step, and the temporal score for several."""
        for values, encoded_step in zip(products, self._encoded_steps, strict=True):
            if encoded_step.bonus is not None:
                values += encoded_step.bonus[rows]
            if encoded_step.met is not None:
                values[~encoded_step.met[rows]] = -np.inf
        if len(products) == 1:
            return np.asarray(products[0])
        products += 1
        required = [encoded_step.met is not None for encoded_step in self._encoded_steps]
        scores = temporal.chain(
            products.clip(0, out=products), self._corpus.clips_after[rows], self._query.context, required
        )
        return np.where(scores > 0, scores, np.float32(-np.inf)) if any(required) else scores

    def _exact(self, rows: np.ndarray) -> np.ndarray:
        corpus = self._corpus
        sigma = self._query.sigma
        seen = rows
        queries = np.stack([encoded_step.vector for encoded_step in self._encoded_steps])
        if len(queries) > 1:  # each row comes with all that its chain can reach
            reach = np.minimum(corpus.clips_after[rows].astype(int), (len(queries) - 1) * self._query.context) + 1
            seen = spans(rows, np.minimum(reach, np.diff(rows, append=corpus.size)))
        scores = self._combined(corpus.over(seen, lambda vectors: vectors @ queries.T).T, seen)
        scores = scores[np.searchsorted(seen, rows)] if len(queries) > 1 else scores
        if not self._rounds:
            return scores
        factors = corpus.over(
            rows, lambda v: np.sum([feedback.log_factor(v, *each, sigma) for each in self._rounds], axis=0)
        )
        return np.asarray(self.log_scores(scores, with_feedback=False) + factors)

    def _best_videos(self, estimates: np.ndarray, top: int) -> Ranked:
        """By the pooled score of their best window. The row is that window's best clip."""
        corpus = self._corpus
        query = self._encoded_steps[0].vector
        starts, lengths = self._corpus.windows
        best_rows = starts.copy()
        offsets = np.arange(pooling.WINDOW_CLIPS)

        def exact(windows: np.ndarray) -> np.ndarray:
            scores = []
            for some in np.array_split(windows, -(-len(windows) // WINDOWS_AT_ONCE)):
                vectors = corpus.vectors(spans(starts[some], lengths[some]))
                firsts = starts_of(lengths[some])
                cosines = vectors @ query
                lasts = lengths[some, None] - 1
                within = np.minimum(offsets, lasts)
                best_rows[some] = starts[some] + cosines[firsts[:, None] + within].argmax(axis=1)
                scores.append(pooling.pooled(vectors, cosines[:, None], firsts, lengths[some])[:, 0])
            return np.concatenate(scores)

        within = np.minimum(offsets[:, None], lengths - 1)
        windows, scores = best_exactly(
            estimates[starts + within].max(axis=0), exact, top, [Cap(corpus.video_of[starts], 1)], WINDOWS_AT_ONCE
        )
        return best_rows[windows], scores

    def _encoded(self, step: QueryStep, text: np.ndarray | None, picture: np.ndarray | None) -> _EncodedStep:
        corpus = self._corpus
        examples = [corpus.vectors(self._rows([name])).mean(axis=0) for name in step.like]
        examples += [picture] if picture is not None else []
        vectors = [*([text] if text is not None else []), *([unit(np.mean(examples, axis=0))] if examples else [])]
        # Pictures are far more alike than a text and a picture are, so each part counts by its own spread.
        spreads = [(corpus.sample @ v).std() + 1e-6 for v in vectors] if len(vectors) + bool(step.sketch) > 1 else [1]
        vector = np.zeros(corpus.segments[0].vectors.shape[1], np.float32)
        for part, spread in zip(vectors, spreads, strict=False):
            vector += part * np.float32(spreads[0] / spread)
        bonus = (
            self._sketched(step) * np.float32(SKETCH_DEVIATIONS * spreads[0] if vectors else 1) if step.sketch else None
        )
        if not step.is_required:
            return _EncodedStep(vector, bonus, None)
        sureness = conditions.sureness(corpus, step)  # it ranks only where nothing else does
        return _EncodedStep(vector, sureness if bonus is None and not vectors else bonus, sureness > 0)

    def _sketched(self, step: QueryStep) -> np.ndarray:
        if self._corpus.is_imported:
            raise InputError("imported features have no colours; search without a sketch")
        painted: dict[int, tuple[int, int, int]] = {}
        for patch in step.sketch:
            try:
                red, green, blue = np.clip(ImageColor.getrgb(patch.colour.replace(" ", ""))[:3], 0, 255).tolist()
            except ValueError as error:
                raise InputError(
                    f"{patch.colour} is no colour; give a name such as red, or a code such as #ff8800"
                ) from error
            painted |= dict.fromkeys(colour.cells_under(*patch.box), (red, green, blue))
        return np.concatenate(self._corpus.each_segment(lambda segment, _: colour.likeness(segment.colours, painted)))

    def _rows(self, names: Sequence[str]) -> np.ndarray:
        named = (self._corpus.rows_named(name, only_ids=self._guest) for name in names)
        return np.concatenate([evenly(rows, CLIPS_FOR_A_VIDEO) for rows in named])

    def _round(self, given: Round) -> tuple[np.ndarray, np.ndarray]:
        """The vectors of what was liked and passed over. Unless told, it takes the top of the ranking as shown."""
        corpus = self._corpus
        most = feedback.MOST_PASSED_OVER
        liked = [self._rows([name]) for name in dict.fromkeys(given.liked)]
        names = [name for name in given.shown if not corpus.has_left(name)]  # as in an address that was shared
        shown = self._rows(names) if names else self.best(most)[0] if self.steps or self._rounds else liked[0]
        passed = shown[~np.isin(shown, np.concatenate(liked))]
        passed = passed[np.linspace(0, len(passed) - 1, min(len(passed), most)).astype(int)]
        others = corpus.vectors(passed) if len(passed) else evenly(corpus.sample, most)
        return unit(np.stack([corpus.vectors(rows).mean(axis=0) for rows in liked])), others
