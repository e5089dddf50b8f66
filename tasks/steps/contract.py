"""What a step declares and implements. docs/extending.md has a worked example."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from reelmill.data_catalog.section import Section

if TYPE_CHECKING:
    import pyarrow as pa

    from reelmill.tasks.steps.context import StepContext
    from reelmill.tasks.steps.video import Video

Row = Mapping[str, Any]
# Any other name among `needs` is that of a step's table.
INPUTS = ("keyframes", "vectors", "thumbnails", "sound", "sound_tracks", "text_tracks", "source")
SHARED_TABLES = ("speech",)  # a row's `origin` names the step that made it


@dataclass(frozen=True)
class Frames:
    """Among a step's `needs`: frames with no side longer than `side`, one in each `every_s` seconds, or all."""

    side: int
    every_s: float = 0
    from_s: float = 0  # when the first of those periods begins


@dataclass(frozen=True)
class Sidecars:
    """Among a step's `needs`: the files that lie beside a video, are named after it, and end in one of these."""

    suffixes: tuple[str, ...]  # in lower case: (".srt",)


Need = str | Frames | Sidecars


class Step(ABC):
    """Turns one video into rows."""

    name: ClassVar[str]  # of its entry point, its key under `steps:`, its table and its search operator
    version: ClassVar[int] = 1  # raise it to have every video done again
    Settings: ClassVar[Any] = Section  # a pydantic model, derived from this one
    schema: ClassVar["pa.Schema | None"] = None  # `video_id` is added
    table: ClassVar[str | None] = None  # "speech", to add its rows there in place of a table of its own
    needs: Sequence[Need] = ()
    text_column: ClassVar[str | None] = None
    wants_gpu: ClassVar[bool] = False
    extra: ClassVar[str | None] = None  # of reelmill, such as "torch", without which it cannot run
    files: ClassVar[str] = ""  # a glob for the names that it gives to `Video.save`
    fills: ClassVar[str | None] = None  # "thumbnails.preview", in place of a table of its own
    clips_in_a_batch: ClassVar[int] = 1024

    def __init__(self, settings: Any) -> None:
        self.settings = settings

    def load(self, context: "StepContext") -> None:  # noqa: B027
        """Called once for each device of a worker, before its first video. A GPU on which it raises is left alone."""

    @abstractmethod
    def process(self, video: "Video") -> Iterable[Row]:
        """Called from several threads at once. An exception costs this video, which the next run tries again."""

    def pinned_settings(self) -> Any:
        """The settings for the catalog to remember. This is the place to turn a model's name into a revision."""
        return self.settings

    def made_with(self) -> list[str]:
        """Names for these settings. What was made with any of them will do, and new work gets the last."""
        settings = json.dumps(self.settings.model_dump(), sort_keys=True, default=_as_json)
        return [hashlib.sha256(settings.encode()).hexdigest()[:12]]


def table_of(step: Step) -> str:
    return type(step).table or step.name


def tables_needed(step: Step) -> list[str]:
    """Those that steps make."""
    return [need for need in step.needs if isinstance(need, str) and need not in INPUTS]


def steps_needed(step: Step, steps: Iterable[Step]) -> list[str]:
    """Those that make these tables. A step that reads a table which it shares comes after the others."""
    makers = [other.name for other in steps if table_of(other) in tables_needed(step)]
    return [name for name in makers if name != step.name or table_of(step) not in SHARED_TABLES]


def sidecar_suffixes(steps: Iterable[Step]) -> frozenset[str]:
    return frozenset(
        suffix for s in steps for need in s.needs if isinstance(need, Sidecars) for suffix in need.suffixes
    )


def _as_json(value: object) -> object:
    """A set's order differs from one process to the next."""
    return sorted(map(str, value)) if isinstance(value, set | frozenset) else str(value)
