"""The names and rare phrases of a plain sentence, wherever they are said, shown or written of.

Pictures answer a description far better than words do, and a title may be wrong. So no weighted sum of the two is
used: each mention has a standing, which says when it may pass the best picture.
"""

import enum
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

import numpy as np

from reelmill.models.weak_match import is_weak
from reelmill.models.words import STOP_WORDS
from reelmill.tasks.search.lines import BUILT_IN, SCREEN_TEXT, SPEECH
from reelmill.tasks.search.postings import Phrase
from reelmill.tasks.search.tokens import is_unspaced, token_spans, tokens_of
from reelmill.tasks.search.words import NO_MATCHES, Words

MOST_TOKENS = 64  # of a sentence, whose parts are looked for
MOST_MATCHES = 1000  # of one phrase
RARE_VIDEOS = 3
RARE_SHARE = 0.01  # of the videos
QUOTATION_WORDS = 3  # that tell something. So many in a row, in what is said or shown, are no accident.
LONGEST_NAME = 3  # tokens
FEW_CLIPS = 100
SPELLINGS_READ = 8
CLIPS_OF_A_MATCH = 2  # or a title, or a logo that stays up, would fill the list with one video
MOST_RIVALS = 3  # clips next to the best picture
# In SigLIP's cosines.
LEAD = 0.01
BONUS = 0.04
BEHIND = 0.001

# A sentence that has one of these describes a scene. So does one with a verb in -ing after its first word.
_DESCRIBING = frozenset(
    "a an some two three several is are there someone somebody person people man men woman women guy guys lady girl "
    "girls boy boys kid kids child children".split()
)


class Standing(enum.IntEnum):
    HINT = 0  # part of the sentence: it gains on the best picture, and passes only one that shows nothing of the kind
    RIVAL = 1  # all of a description, or a name within one: next to the best picture, and ahead of a weak one
    ANSWER = 2  # a name or a quotation: ahead of every picture


@dataclass(frozen=True, eq=False)
class Mention:
    matches: np.ndarray
    standing: Standing
    share: float  # of the sentence's words

    def lifted(self, cosines: np.ndarray, best: float, scale: float, clips: int) -> np.ndarray:
        """The least scores of all the clips that have it. `best` is the best picture's, among that many `clips`."""
        if self._leads(best, scale, clips):
            scores = best + scale * LEAD * (1 + self.standing + self.share + cosines.clip(-1, 1))
        else:
            scores = np.minimum(cosines + scale * BONUS * self.share, best - scale * BEHIND * (3 + best - cosines))
            rivals = np.argsort(-cosines, kind="stable")[: MOST_RIVALS * (self.standing == Standing.RIVAL)]
            scores[rivals] = best - scale * BEHIND * (2 - self.share + best - cosines[rivals])
        return np.asarray(scores, np.float32)

    def _leads(self, best: float, scale: float, clips: int) -> bool:
        if self.standing == Standing.HINT:
            return self.share >= 1 / 3 and is_weak(best, scale)
        if self.matches["length"][0] > LONGEST_NAME:  # a fair picture of a description is likelier right than a title
            clips = min(clips, FEW_CLIPS)
        return self.standing == Standing.ANSWER or is_weak(best, scale, clips if self.share == 1 else 1)


def best_clips(match: np.void, scores: np.ndarray) -> np.ndarray:
    """Those of a match's clips that it lifts. `scores` are its video's, with -inf for a clip that is barred."""
    own = scores[match["first_clip"] : match["end_clip"]]
    best = np.argsort(-own, kind="stable")[: CLIPS_OF_A_MATCH if np.isfinite(match["end_s"]) else 1]
    return np.asarray(match["first_clip"] + best[np.isfinite(own[best])])


def find_mentions(
    words: Words, text: str, fields: Collection[str], counts: Callable[[np.ndarray], np.ndarray]
) -> list[Mention]:
    """Of metadata, only `fields` are searched. `counts` says which of some matches to take."""
    if not (tables := [table for table in BUILT_IN if words.has_lines(table)]):
        return []
    sentence = _Sentence(text)
    rare_videos = max(RARE_VIDEOS, RARE_SHARE * words.videos)
    found: dict[tuple[str, ...], np.ndarray] = {}
    mentions = []
    for part in sentence.parts():
        tokens = sentence.tokens[part]
        shorter = (tokens[:length] for length in range(1, len(tokens)))
        if tokens in found or any(start in found and not len(found[start]) for start in shorter):
            continue
        pages = (page[counts(page)] for table in tables for page in words.find(table, Phrase(tokens), fields))
        found[tokens] = matches = _at_most(pages, MOST_MATCHES)
        is_rare = len(matches) < MOST_MATCHES and len(np.unique(matches["video"])) <= rare_videos
        if len(matches) and (standing := _standing(sentence, part, words, matches, is_rare=is_rare)) is not None:
            mentions.append(Mention(matches, standing, sentence.share_of(part)))
    return mentions


def _standing(
    sentence: "_Sentence", part: slice, words: Words, matches: np.ndarray, *, is_rare: bool
) -> Standing | None:
    is_whole = sentence.share_of(part) == 1
    is_several = sentence.size_of(part) > 1 or len(sentence.tokens[part]) > 1
    if sentence.is_quoted(part) or (sentence.is_name(part) and (is_rare or is_several)):
        return Standing.ANSWER
    if is_whole and is_several and is_rare and not sentence.describes:
        return Standing.RIVAL if all(_is_a_caption(words, match) for match in matches) else Standing.ANSWER
    if not (is_rare or is_whole):
        return None
    spellings = [_is_written_as_a_name(*words.written(match)) for match in matches[:SPELLINGS_READ]]
    if 2 * sum(spellings) > len(spellings):
        return Standing.ANSWER if is_whole and not sentence.describes else Standing.RIVAL
    if not is_rare:
        return Standing.HINT if is_several and not sentence.describes else None
    is_heard_or_seen = all(words.table_of(match) in (SPEECH, SCREEN_TEXT) for match in matches[:SPELLINGS_READ])
    if is_heard_or_seen and sentence.size_of(part) >= QUOTATION_WORDS:
        return Standing.ANSWER if is_whole else Standing.RIVAL
    return Standing.RIVAL if is_whole else Standing.HINT


class _Sentence:
    def __init__(self, text: str) -> None:
        self.tokens = tuple(tokens_of(text))
        spans = token_spans(text)
        if len(spans) != len(self.tokens):  # a mark that folds into a letter
            spans = [(0, 0)] * len(self.tokens)
        # Two characters of Chinese tell about as much as a word.
        self._sizes = [0 if token in STOP_WORDS else 0.5 if is_unspaced(token) else 1 for token in self.tokens]
        if not any(self._sizes):  # as in "you and me"
            self._sizes = [0.5] * len(self.tokens)
        self._is_capital = [_is_capital(text[start:end]) for start, end in spans]
        self._quoted = []
        for quote in re.finditer(r'(?<!\w)["“「][^"“”」]+["”」](?!\w)', text):
            if inside := [n for n, (start, _) in enumerate(spans) if quote.start() < start < quote.end()]:
                self._quoted.append(slice(inside[0], inside[-1] + 1))
        self.describes = bool(_DESCRIBING.intersection(self.tokens)) or any(
            len(token) > 5 and token.endswith("ing") for token in self.tokens[1:]
        )

    def parts(self) -> Iterator[slice]:
        """What is in quotes, all of it, and from each word that tells something, the runs of up to a few such."""
        yield from self._quoted[:MOST_TOKENS]
        if not (telling := [number for number, size in enumerate(self._sizes) if size]):
            return
        yield slice(0, len(self.tokens))
        yield slice(telling[0], telling[-1] + 1)
        for first in (number for number in telling if number < MOST_TOKENS):
            for last in (number for number in telling if number >= first):
                if (size := self.size_of(part := slice(first, last + 1))) > QUOTATION_WORDS:
                    break
                if size >= 1:
                    yield part

    def size_of(self, part: slice) -> float:
        return sum(self._sizes[part])

    def share_of(self, part: slice) -> float:
        return self.size_of(part) / sum(self._sizes)

    def is_quoted(self, part: slice) -> bool:
        return part in self._quoted

    def is_name(self, part: slice) -> bool:
        """As it was typed. One capital word is none if it only begins the sentence, or is part of a longer name."""
        capitals = [
            is_capital for is_capital, size in zip(self._is_capital[part], self._sizes[part], strict=True) if size
        ]
        if (number := "".join(self.tokens[part])).isdecimal():  # a code, and not a count or a year in passing
            return len(number) > 4 or (len(number) > 2 and self.share_of(part) == 1)
        if not all(capitals):
            return False
        if len(capitals) > 1 or self.share_of(part) == 1:
            return not self.describes or not all(self._is_capital)
        neighbours = self._is_capital[max(1, part.start - 1) : part.start] + self._is_capital[part.stop :][:1]
        return part.start > 0 and not any(neighbours) and len(self.tokens[part][0]) > 1


def _is_capital(word: str) -> bool:
    return word[:1].isupper() or word[:1].isdecimal()


def _is_a_caption(words: Words, match: np.void) -> bool:
    """The match is all of a title or given sentence that is too long for a name, and has no capital."""
    if words.table_of(match) in (SPEECH, SCREEN_TEXT) or match["length"] <= LONGEST_NAME:
        return False
    text = words.written(match)[0]
    return text.islower() and len(tokens_of(text)) == int(match["length"])


def _is_written_as_a_name(text: str, start: int, end: int) -> bool:
    """With capitals that neither the start of a sentence nor a heading's style explains."""
    words = [word for word in re.findall(r"[^\W\d]+", text[start:end]) if word.lower() not in STOP_WORDS]
    others = [word for word in re.findall(r"[^\W\d]+", f"{text[:start]} {text[end:]}") if len(word) > 1]
    begins_a_sentence = not re.search(r"[\w,][\s\"“'(]*$", text[:start])
    has_capitals = bool(words) and all(word[0].isupper() for word in words)
    return has_capitals and (len(words) > 1 or (not begins_a_sentence and any(map(str.islower, others))))


def _at_most(pages: Iterator[np.ndarray], most: int) -> np.ndarray:
    taken = []
    for page in pages:
        taken.append(page[:most])
        if not (most := most - len(taken[-1])):
            break
    return np.concatenate(taken, dtype=NO_MATCHES.dtype) if taken else NO_MATCHES
