"""`said:`, `text:` and the operators of outside steps: the clips in which some words stand, in that order."""

import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from reelmill.data_catalog.errors import InputError
from reelmill.models.vectors import spans
from reelmill.tasks.search.corpus import Corpus
from reelmill.tasks.search.lines import SCREEN_TEXT, SPEECH
from reelmill.tasks.search.postings import Phrase
from reelmill.tasks.search.query import QueryStep, WordFilter
from reelmill.tasks.search.tokens import tokens_of
from reelmill.tasks.search.top_k import Cap, TopK, best_of_each

# Each with its table, what that holds, and the recipe's key that fills it.
OPERATORS = {"said": (SPEECH, "speech or subtitles", "speech"), "text": (SCREEN_TEXT, "text on screen", "ocr")}

Scored = tuple[np.ndarray, np.ndarray]  # rows, and their scores


class RequiredWords:
    def __init__(self, corpus: Corpus, step: QueryStep) -> None:
        self._corpus = corpus
        wanted = [WordFilter(step="said", phrase=step.said)] * bool(step.said) + list(step.words)
        self._phrases = [(_table_of(corpus, each.step), _phrase_of(each)) for each in dict.fromkeys(wanted)]
        self.matches: list[np.ndarray] = []  # the pages that were looked at

    def __bool__(self) -> bool:
        return bool(self._phrases)

    def everywhere(self) -> Scored:
        """The ascending rows that have every phrase. A row's score is the product of their best `score`s there."""
        return functools.reduce(_in_both, (_best_of_each(list(self._pages(*each))) for each in self._phrases))

    def best(self, top: int, caps: Sequence[Cap], admits: Callable[[np.ndarray], np.ndarray]) -> Scored:
        """With nothing else to rank by. Where all matches are equal, it stops at the first `top`."""
        (table, phrase), *others = self._phrases
        pages = (
            iter([self.everywhere()]) if others or self._corpus.words.has_scores(table) else self._pages(table, phrase)
        )
        found: list[Scored] = []
        count = 0
        enough = top
        for rows, scores in pages:
            rows, scores = _best_of_each([(rows[kept := admits(rows)], scores[kept])])
            found.append((rows, scores))
            if (count := count + len(rows)) >= enough:
                if len((best := _first_best(found, top, caps))[0]) == top:
                    return best
                enough = 2 * count
        return _first_best(found, top, caps)

    def _pages(self, table: str, phrase: Phrase) -> Iterator[Scored]:
        for matches in self._corpus.words.find(table, phrase):
            self.matches.append(matches)
            clips = matches["end_clip"] - matches["first_clip"]
            first_rows = self._corpus.first_rows[matches["video"]] + matches["first_clip"]
            yield spans(first_rows, clips), np.repeat(matches["score"], clips)


def _table_of(corpus: Corpus, operator: str) -> str:
    if operator in corpus.text_columns:
        return operator
    if operator not in OPERATORS:
        raise InputError(f"the catalog has no step {operator} to search; turn it on under `steps:`, and run again")
    table, content, key = OPERATORS[operator]
    if not getattr(corpus.recipe, key) and not corpus.words.has_lines(table):
        raise InputError(f"the catalog has no {content} to search; put `{key}: true` in its recipe, and run again")
    return table


def _phrase_of(wanted: WordFilter) -> Phrase:
    if not (tokens := tokens_of(wanted.phrase)):
        raise InputError(f"{wanted.step}:{wanted.phrase} has no word in it; give the words to look for")
    return Phrase(tuple(tokens))


def _joined(pages: Sequence[Scored]) -> Scored:
    rows = np.concatenate([np.zeros(0, int), *(rows for rows, _ in pages)])
    return rows, np.concatenate([np.zeros(0, np.float32), *(scores for _, scores in pages)])


def _best_of_each(pages: Sequence[Scored]) -> Scored:
    return best_of_each(*_joined(pages))


def _in_both(one: Scored, other: Scored) -> Scored:
    rows, here, there = np.intersect1d(one[0], other[0], assume_unique=True, return_indices=True)
    return rows, one[1][here] * other[1][there]


def _first_best(pages: Sequence[Scored], top: int, caps: Sequence[Cap]) -> Scored:
    """Of rows that tie, the one that was found first is ahead, so that a longer list begins as a shorter one does."""
    rows, scores = _joined(pages)
    firsts = np.sort(np.unique(rows, return_index=True)[1])
    best = TopK(top, [Cap(cap.group_of[rows], cap.most) for cap in caps])
    best.add(firsts, scores[firsts])
    return rows[best.items], best.scores
