"""What can be asked of the engine, and what it answers. docs/search.md describes the syntax."""

import itertools
import re
from collections.abc import Collection
from datetime import datetime
from typing import Annotated, Any, Literal, NotRequired, TypedDict

from pydantic import AfterValidator, BeforeValidator, Field

from reelmill.data_catalog.constants import CLIP_SECONDS
from reelmill.data_catalog.dates import moment
from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.section import AnyCase, OneOrMore, Section
from reelmill.models.ranking import temporal
from reelmill.models.ranking.feedback import SIGMA
from reelmill.tasks.search.spaces import MAX_QUERY_CHARACTERS
from reelmill.tasks.search.syntax import split_operators, split_steps
from reelmill.tasks.search.top_k import MAX_TOP

MOST_ROUNDS = 20

Context = Annotated[int, Field(ge=1, le=30)]
Sigma = Annotated[float, Field(ge=0.01, le=10)]
By = Literal["clip", "video"]
Box = tuple[float, float, float, float]  # left, top, right and bottom, as shares of the picture

MAX_STEPS = 8
WHOLE: Box = (0, 0, 1, 1)
_PLACES = {"left": (0, 0), "right": (0, 2), "top": (1, 0), "bottom": (1, 2), "centre": (-1, 1), "center": (-1, 1)}


class MatchedWords(TypedDict):
    source: str  # speech, screen_text, sentences, metadata, or a step's name
    field: NotRequired[str]  # of metadata
    text: str  # the line, or as much of it as stands near
    matched: str  # the part of `text`
    start_s: float
    end_s: float


class Hit(TypedDict):
    video_id: str
    path: str
    clip: int
    start_s: float
    end_s: float
    score: float
    timecode: str | None  # of its first frame
    metadata: dict[str, Any]
    words: NotRequired[list[MatchedWords]]  # this and the next, for a hit of `search`
    weak: NotRequired[bool]  # even the search's best match is
    clips: NotRequired[list[int]]  # of a span


def hit(
    video_id: str, path: str, duration_s: float, clip: int, score: float, timecode: str | None, metadata: dict[str, Any]
) -> Hit:
    start_s = float(clip * CLIP_SECONDS)
    end_s = min(start_s + CLIP_SECONDS, duration_s)
    return {
        "video_id": video_id,
        "path": path,
        "clip": clip,
        "start_s": start_s,
        "end_s": end_s,
        "score": score,
        "timecode": timecode,
        "metadata": metadata,
    }


def _clip_name(given: Any) -> Any:
    """`video#clip`, from that, from a hit, or from a pair."""
    if isinstance(given, dict) and {"video_id", "clip"} <= given.keys():
        given = given["video_id"], given["clip"]
    return "#".join(map(str, given)) if isinstance(given, tuple | list) else given


def _box(given: Any) -> Any:
    """From four shares, from a point's two, or from words such as `top-left`."""
    words = re.split(r"[-\s]+", given.lower()) if isinstance(given, str) else []
    if words and all(word in _PLACES for word in words):
        box = [0.0, 0.0, 1.0, 1.0]
        for axis, third in sorted(_PLACES[word] for word in words):
            for each in (0, 1) if axis < 0 else (axis,):
                box[each] = third / 3
                box[each + 2] = (third + 1) / 3
        return tuple(box)
    try:
        shares = [float(share) for share in (given.split(",") if words else given)]
    except (ValueError, TypeError):
        shares = []
    shares = shares * 2 if len(shares) == 2 else shares
    if len(shares) != 4 or not (0 <= shares[0] <= shares[2] <= 1 and 0 <= shares[1] <= shares[3] <= 1):
        raise ValueError("a place is left, right, top, bottom, centre, a pair like top-left, or shares like 0,0,0.5,1")
    return tuple(shares)


ClipName = Annotated[str, BeforeValidator(_clip_name), Field(max_length=4096)]
Place = Annotated[Box, BeforeValidator(_box)]


class ObjectFilter(Section):
    label: Annotated[str, AnyCase, Field(max_length=100)]
    box: Place = WHOLE


class WordFilter(Section):
    step: str = Field(max_length=100)
    phrase: str = Field(max_length=500)


class Filter(Section):
    field: str = Field(max_length=500)
    value: str = Field(max_length=MAX_QUERY_CHARACTERS)  # as it follows the colon
    negated: bool = False


class ColourPatch(Section):
    colour: str = Field(max_length=40)
    box: Place = WHOLE


class QueryStep(Section):
    """What one clip shows. Objects, speech and other words must be there; the rest is weighed."""

    text: str = Field(default="", max_length=MAX_QUERY_CHARACTERS)
    like: Annotated[tuple[ClipName, ...], OneOrMore] = Field(default=(), max_length=16)
    objects: tuple[ObjectFilter, ...] = Field(default=(), max_length=16)
    said: str = Field(default="", max_length=500)
    words: tuple[WordFilter, ...] = Field(default=(), max_length=16)
    sketch: tuple[ColourPatch, ...] = Field(default=(), max_length=256)
    filters: tuple[Filter, ...] = Field(default=(), max_length=32)

    @property
    def only_filters(self) -> bool:
        return self == QueryStep(filters=self.filters)

    @property
    def is_required(self) -> bool:
        return bool(self.objects or self.said or self.words)


class Round(Section):
    liked: Annotated[tuple[ClipName, ...], OneOrMore] = Field(min_length=1, max_length=64)
    shown: tuple[ClipName, ...] = Field(default=(), max_length=1000)


class Query(Section):
    q: str = Field(default="", max_length=MAX_QUERY_CHARACTERS)
    steps: tuple[QueryStep, ...] = Field(default=(), max_length=MAX_STEPS)  # each adds to the same step of `q`
    feedback: tuple[Round, ...] = Field(default=(), max_length=MOST_ROUNDS)
    sigma: Sigma = SIGMA
    by: Annotated[By, AnyCase] = "clip"
    top: int = Field(default=10, ge=1, le=MAX_TOP)
    context: Context = temporal.CONTEXT
    per_video: int = Field(default=0, ge=0, le=MAX_TOP)  # 0 sets no limit
    per_shot: int = Field(default=0, ge=0, le=MAX_TOP)
    spans: bool = False  # neighbours among the hits are merged
    path: Annotated[str, Field(max_length=1000), AfterValidator(str.strip)] = ""
    since: Annotated[datetime | None, BeforeValidator(moment)] = None
    until: Annotated[datetime | None, BeforeValidator(moment)] = None

    @classmethod
    def of(cls, text: str, /, **options: Any) -> "Query":
        if len(text) > MAX_QUERY_CHARACTERS:
            raise InputError(f"the query passes the limit of {MAX_QUERY_CHARACTERS:,} characters; shorten it")
        return cls.checked({"q": text, **options}, "the search")

    @classmethod
    def plain(cls, *sentences: str, **options: Any) -> "Query":
        """A step for each sentence, in which nothing is an operator."""
        return cls(steps=tuple(QueryStep(text=sentence) for sentence in sentences), **options)

    def parsed(
        self,
        *,
        has_picture: bool = False,
        strict: bool = True,
        operators: Collection[str] = (),
        fields: Collection[str] = (),
    ) -> list[QueryStep]:
        """No step at all if nothing is asked. Unless `strict`, an unknown operator is text.

        `operators` are those of the catalog's own steps, and `fields` are those that may be filtered on.
        """
        parts = split_steps(self.q)
        if len(parts) > MAX_STEPS:
            raise InputError(f"the query has {len(parts)} steps, and the limit is {MAX_STEPS}; leave some out")
        pairs = itertools.zip_longest(parts, self.steps)
        steps = [_step(text or "", more or QueryStep(), strict, operators, fields) for text, more in pairs]
        if len(steps) > 1 and QueryStep() in steps[has_picture:]:
            raise InputError("a step of the query is empty; describe a scene on each side of >>")
        return [] if steps == [QueryStep()] and not has_picture else steps


def _step(text: str, more: QueryStep, strict: bool, of_steps: Collection[str], fields: Collection[str]) -> QueryStep:
    step = {name: list(getattr(more, name)) for name in ("like", "objects", "words", "sketch", "filters")}
    said = more.said
    sentence, operators = split_operators(text, strict=strict, also=of_steps, fields=fields)
    for operator in operators:
        value = operator.value
        place = operator.place
        where = {"box": place} if place else {}
        match operator.name:
            case field if operator.is_filter:
                step["filters"].append({"field": field, "value": value, "negated": operator.negated})
            case "object":
                step["objects"].append({"label": value, **where})
            case "said" if not said:
                said = f"{value} {place}".strip()
            case "like":
                step["like"].append(f"{value}@{place}" if place else value)
            case "colour":
                step["sketch"].append({"colour": value, **where})
            case name:
                step["words"].append({"step": name, "phrase": f"{value} {place}".strip()})
    words = " ".join(f"{sentence} {more.text}".split())
    return QueryStep.checked({**step, "text": words, "said": said}, "the query")
