"""What can come of one source file."""

from dataclasses import dataclass

import pyarrow as pa

from reelmill.tasks.decode.contract import VideoFacts
from reelmill.tasks.ingest.discover import SourceFile


@dataclass(frozen=True)
class Extracted:
    file: SourceFile
    video_id: str
    facts: VideoFacts
    decoder: str
    made_with: dict[str, tuple[str, str]]  # encoder name -> device, precision
    # The clips, in order: checkpoint files in the catalog, then those still in memory.
    checkpoints: list[str]
    tail: pa.Table | None


@dataclass(frozen=True)
class Duplicate:
    """Its content is in the catalog, or another file of this run is putting it there."""

    file: SourceFile
    video_id: str


@dataclass(frozen=True)
class Rejected:
    file: SourceFile
    reason: str
    message: str


@dataclass(frozen=True)
class Pending:
    """Left for the next run, and not blamed."""

    file: SourceFile
    message: str
    is_fault: bool = True  # false for a file that is still being written


Outcome = Extracted | Duplicate | Rejected | Pending
