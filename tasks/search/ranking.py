"""From a query to the best rows of a corpus."""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import ImageColor

from reelmill.data_catalog.errors import InputError
from reelmill.models.ranking import colour, feedback, pooling, temporal
from reelmill.models.vectors import evenly, spans, starts_of, unit
from reelmill.models.weak_match import is_weak
from reelmill.tasks.search import conditions, spaces
from reelmill.tasks.search.admitted import Admitted
from reelmill.tasks.search.corpus import Corpus
from reelmill.tasks.search.fields import Fields
from reelmill.tasks.search.mentions import Mention, Standing, best_clips, find_mentions
from reelmill.tasks.search.query import Query, QueryStep, Round
from reelmill.tasks.search.recipe_features import space_of
from reelmill.tasks.search.refine import Cap, best_exactly
from reelmill.tasks.search.required_words import RequiredWords
from reelmill.tasks.search.top_k import TopK, best_of_each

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
        mentions: bool,
    ) -> None:
        """A `guest` names videos, and filters, by the paths that they are shown.

        Without `mentions`, a sentence is matched to pictures alone.
        """
        self._corpus = corpus
        self._query = query
        self._guest = guest
        steps = query.parsed(has_picture=picture is not None, operators=corpus.text_columns, fields=fields.filterable)
        self.admitted = Admitted(corpus, query, steps, fields, relative=guest)
        self.steps = [] if picture is None and len(steps) == 1 and steps[0].only_filters else steps
        self._barred = ~self.admitted.videos
        self._picture = picture
        self._asked = (self.steps or [QueryStep()]) if corpus.size else []
        self._required = [RequiredWords(corpus, step) for step in self._asked]
        self._mentions = [
            find_mentions(corpus.words, step.text, fields.names, lambda found: self.admitted.videos[found["video"]])
            if mentions and self._is_a_sentence(number)
            else []
            for number, step in enumerate(self._asked)
        ]
        self._sentences = {
            step.text: self._sentence(step.text, encode, found)
            for step, found in itertools.zip_longest(self.steps, self._mentions[: len(self.steps)])
            if step.text
        }
        self._rounds: list[tuple[np.ndarray, np.ndarray]] = []
        for given in query.feedback if corpus.size else ():
            self._rounds.append(self._round(given))

    def best(self, top: int, *, capped: bool = True) -> Ranked:
        corpus = self._corpus
        query = self._query
        if not corpus.size:
            return np.empty(0, int), np.empty(0, np.float32)
        by_video = capped and query.by == "video"
        caps = [Cap(corpus.shots, query.per_shot)] if capped and query.per_shot else []
        if by_video or (capped and query.per_video):
            caps.append(Cap(corpus.video_of, 1 if by_video else query.per_video))
        if self._has_only_words:
            return self._required[0].best(top, caps, self._admits)
        encoded_step, *later = self._encoded_steps
        slope = [sum(feedback.direction(*each, query.sigma) for each in self._rounds)] if self._rounds else []
        products = corpus.estimate(np.stack([*(each.vector for each in self._encoded_steps), *slope]))
        estimates = self._combined(products[: len(self._encoded_steps)], slice(None))
        if slope:
            estimates = self.log_scores(estimates, with_feedback=False) + products[-1]
        if self._barred.any():
            estimates[np.repeat(self._barred, corpus.clips)] = -np.inf
        mentioning = self._mentioning(0, estimates) if self._is_one_step else []
        if by_video and not (later or slope or encoded_step.bonus is not None or encoded_step.met is not None):
            rows, scores = self._best_videos(estimates, top)
        else:
            rows, scores = best_exactly(estimates, self._exact, top, caps)
        if not mentioning:
            return rows, scores
        lifted_rows, lifted = self._lifted(mentioning, encoded_step.vector, scores[0])
        merged = TopK(top, caps)
        merged.add(*best_of_each(np.append(rows, lifted_rows), np.append(scores, lifted)))
        return merged.items, merged.scores

    @property
    def matches(self) -> list[np.ndarray]:
        """Of the first step's words, as far as ranking has looked."""
        return [*self._required[0].matches, *(each.matches for each in self._mentions[0])] if self._asked else []

    def is_weak(self, best_row: int) -> bool:
        """Only a sentence that stands alone is judged. It is not weak where its very words were found."""
        if not (self._is_one_step and self._is_a_sentence(0)) or self._required[0]:
            return False
        video = self._corpus.video_of[best_row]
        if any(each.standing > Standing.HINT and video in each.matches["video"] for each in self._mentions[0]):
            return False
        cosine = self._corpus.vectors(np.array([best_row]))[0] @ self._encoded_steps[0].vector
        return is_weak(float(cosine), self._scale, self._clips_searched)

    def log_scores(self, scores: np.ndarray, *, with_feedback: bool = True) -> np.ndarray:
        """SOMHunter's. After feedback, scores are these already."""
        return scores if with_feedback and self._rounds else (scores - 1) * np.float32(feedback.TEXT_SHARPNESS)

    @property
    def _is_one_step(self) -> bool:
        return len(self.steps) == 1 and not self._query.feedback

    @property
    def _has_only_words(self) -> bool:
        step = self._asked[0]
        has_more = step.text or step.like or step.sketch or step.objects or self._picture is not None
        return self._is_one_step and not has_more

    def _is_a_sentence(self, number: int) -> bool:
        """Then the step's scores are cosines to it."""
        step = self._asked[number]
        return bool(step.text) and not (step.like or step.sketch or (number == 0 and self._picture is not None))

    def _admits(self, rows: np.ndarray) -> np.ndarray:
        clips = self.admitted.clips[0]
        return np.asarray(self.admitted.videos[self._corpus.video_of[rows]] & (True if clips is None else clips[rows]))

    @functools.cached_property
    def _scale(self) -> float:
        return spaces.cosine_scale(self._corpus.store, space_of(self._corpus.recipe))

    @functools.cached_property
    def _clips_searched(self) -> int:
        return int(self._corpus.metadata.lengths @ self.admitted.stretches)

    def _sentence(self, text: str, encode: Callable[[str], np.ndarray], mentions: list[Mention] | None) -> np.ndarray:
        try:
            return encode(text)
        except spaces.UnknownWordsError:
            if not mentions:
                raise
            return np.zeros(self._corpus.segments[0].vectors.shape[1], np.float32)

    def _mentioning(self, number: int, estimates: np.ndarray) -> list[tuple[Mention, np.ndarray]]:
        """A step's mentions, each with the rows that it lifts."""
        found = []
        for mention in self._mentions[number]:
            firsts = self._corpus.first_rows[mention.matches["video"]]
            rows = [at + best_clips(match, estimates[at:]) for match, at in zip(mention.matches, firsts, strict=True)]
            found.append((mention, np.unique(np.concatenate(rows))))
        return [(mention, rows) for mention, rows in found if len(rows)]

    def _lifted(self, mentioning: list[tuple[Mention, np.ndarray]], sentence: np.ndarray, best: float) -> Ranked:
        scores = [
            mention.lifted(self._corpus.vectors(rows) @ sentence, best, self._scale, self._clips_searched)
            for mention, rows in mentioning
        ]
        return best_of_each(np.concatenate([rows for _, rows in mentioning]), np.concatenate(scores))

    @functools.cached_property
    def _encoded_steps(self) -> list[_EncodedStep]:
        steps = [self._encoded(number).within(self.admitted.clips[number]) for number in range(len(self._asked))]
        return steps if self._is_one_step else list(itertools.starmap(self._with_mentions, enumerate(steps)))

    def _with_mentions(self, number: int, step: _EncodedStep) -> _EncodedStep:
        """As a bonus, which a chain of steps and feedback then build on."""
        corpus = self._corpus
        if not self._mentions[number]:
            return step
        estimates = corpus.estimate(step.vector[None])[0]
        estimates[np.repeat(self._barred, corpus.clips) | (False if step.met is None else ~step.met)] = -np.inf
        if not (mentioning := self._mentioning(number, estimates)):
            return step
        best = best_exactly(estimates, lambda rows: corpus.vectors(rows) @ step.vector, 1, [])[1][0]
        rows, scores = self._lifted(mentioning, step.vector, best)
        bonus = np.zeros(corpus.size, np.float32)
        bonus[rows] = (scores - corpus.vectors(rows) @ step.vector).clip(0)
        return replace(step, bonus=bonus)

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

        peaks = estimates[starts]
        for offset in range(1, lengths.max()):
            np.maximum(peaks, estimates[starts + np.minimum(offset, lengths - 1)], out=peaks)
        windows, scores = best_exactly(peaks, exact, top, [Cap(corpus.video_of[starts], 1)], WINDOWS_AT_ONCE)
        return best_rows[windows], scores

    def _encoded(self, number: int) -> _EncodedStep:
        corpus = self._corpus
        step = self._asked[number]
        text = self._sentences.get(step.text)
        picture = self._picture if number == 0 else None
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
        sureness = conditions.sureness(corpus, step, self._required[number])  # it ranks only where nothing else does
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
        named = (self._corpus.rows_named(name, guest=self._guest) for name in names)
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
