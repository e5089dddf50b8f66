"""How a simulated user goes about a task. docs/logs.md describes each key."""

from pathlib import PurePath
from typing import Annotated, Literal

from pydantic import Field

from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.recipe import NAME_PATTERN
from reelmill.data_catalog.section import AnyCase, OneOrMore, Section, locate_settings, read_yaml
from reelmill.models.ranking.feedback import SIGMA
from reelmill.models.ranking.temporal import CONTEXT
from reelmill.tasks.search.query import Context, Sigma

Move = Annotated[Literal["text", "temporal", "scroll", "feedback", "map"], AnyCase]


class Strategy(Section):
    name: str = Field(pattern=NAME_PATTERN)
    first: Annotated[Literal["text", "temporal"], AnyCase] = "text"
    then: Annotated[tuple[Move, ...], OneOrMore] = Field(default=("text",), min_length=1)  # in turn, over and over
    depth: int = Field(default=20, ge=1, le=1000)  # clips looked at in a step
    overlook: float = Field(default=0.2, ge=0, le=1)
    likes: int = Field(default=2, ge=1, le=64)
    per_video: int = Field(default=3, ge=0)
    per_shot: int = Field(default=1, ge=0)
    context: Context = CONTEXT
    sigma: Sigma = SIGMA


BUILT_IN = {
    strategy.name: strategy
    for strategy in (
        Strategy(name="scroll", then=("scroll",)),
        Strategy(name="reformulate"),
        Strategy(name="feedback", then=("feedback",)),
        Strategy(name="map", then=("feedback", "map")),
        Strategy(name="temporal", first="temporal", then=("temporal",)),
        Strategy(name="mixed", then=("feedback", "temporal", "feedback", "text")),
    )
}


def locate_strategy(name_or_file: str) -> str:
    return locate_settings(name_or_file, BUILT_IN, "strategy")


def load_strategies(names: list[str]) -> list[Strategy]:
    paths = list(map(locate_strategy, names or BUILT_IN))
    loaded = [BUILT_IN.get(p) or Strategy.checked({"name": PurePath(p).stem, **read_yaml(p)}, p) for p in paths]
    if len({strategy.name for strategy in loaded}) < len(loaded):
        raise InputError("two strategies have the same name; rename one")
    return loaded
