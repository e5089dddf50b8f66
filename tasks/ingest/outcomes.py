"""What can come of one source file."""

from dataclasses import dataclass

import pyarrow as pa

from reelmill.tasks.decode.contract import VideoFacts
from reelmill.tasks.ingest.source_files import SourceFile


@dataclass(frozen=True)
class Spilled:
    """The bytes of a scratch file that are one video's clips, as Parquet."""

    name: str
    start: int
    size: int


@dataclass(frozen=True)
class Extracted:
    file: SourceFile
    video_id: str
    facts: VideoFacts
    decoder: str
    made_with: dict[str, tuple[str, str]]  # encoder name -> device, precision
    # The clips, in order: checkpoint files in the catalog, then the rest.
    checkpoints: list[str]
    tail: pa.Table | Spilled | None
    moved_from: tuple[str, ...] = ()  # the places of this content that are now empty


@dataclass(frozen=True)
class Duplicate:
    """Its content is in the catalog, or another file of this run is putting it there."""

    file: SourceFile
    video_id: str
    moved_from: tuple[str, ...] = ()


@dataclass(frozen=True)
class Rejected:
    file: SourceFile
    reason: str
    message: str
    tried_with: str
    content: Duplicate | None = None  # which the catalog may know, from an encoder that it did not fail


@dataclass(frozen=True)
class Pending:
    """Left for the next run, and not blamed."""

    file: SourceFile
    reason: str
    message: str
    is_fault: bool = True  # false for a file that is still being written


Outcome = Extracted | Duplicate | Rejected | Pending
