"""One video, as a step sees it."""

import io
import json
import uuid
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.schemas import vector_matrix
from reelmill.models.encoders.contract import EncoderId
from reelmill.models.voice.sound_track import SoundTrack
from reelmill.tasks.ingest.sidecars import Sidecar
from reelmill.tasks.steps.contract import Frames, Need, Sidecars, Step
from reelmill.tasks.steps.finished import SIDECAR_FILES, marks_of
from reelmill.tasks.steps.inputs import Inputs

if TYPE_CHECKING:
    from reelmill.tasks.decode.text_tracks import TextTrack


class Video:
    """A step gets only what it names in `needs`, since those decide when its rows are outdated."""

    def __init__(self, inputs: Inputs, step: Step, space: EncoderId | None, scratch: str) -> None:
        self.id: str = inputs.video["video_id"]
        self.path: str = inputs.video["path"]  # to name it by; `source` gives a file to read
        self.duration_s: float = inputs.video["duration_s"]
        self.clips: int = inputs.video["clips"]
        self.files: set[str] = set()  # saved or kept so far
        self.warnings: list[str] = []
        self.is_whole = True
        self.note: str | None = None
        self._inputs = inputs
        self._step = step
        self._space = space
        self._scratch = scratch

    def keyframes(self) -> Iterator[Image.Image]:
        """One for each clip, in order."""
        self._require("keyframes")
        pieces = self._inputs.pieces("keyframes")
        return (Image.open(io.BytesIO(jpeg)) for piece in pieces for jpeg in piece["jpeg"].to_pylist())

    def vectors(self) -> np.ndarray:
        """(clips, dim) unit vectors, in the space that the recipe searches."""
        self._require("vectors")
        assert self._space
        pieces = self._inputs.pieces(f"features/{self._space.name}")
        return np.concatenate([vector_matrix(piece["vector"]) for piece in pieces], dtype=np.float32)

    def rows(self, table: str) -> list[dict[str, Any]]:
        """Its rows of another step's table, or of `thumbnails`. In a shared table, the step's earlier ones too."""
        self._require(table)
        return self._inputs.rows(table)

    def frames(self, wanted: Frames) -> Iterator[tuple[float, Image.Image]]:
        """Each with its time in seconds."""
        from reelmill.tasks.steps.frames import read_frames

        self._require(wanted)
        return read_frames(self._inputs.frame_file(wanted))

    def sound(self) -> np.ndarray:
        """(samples,) int16, mono at 16 kHz. Empty if the video is silent."""
        self._require("sound")
        return self._inputs.sound

    def sound_tracks(self) -> list[SoundTrack]:
        """Each with all its channels, the main one first."""
        self._require("sound_tracks")
        return self._inputs.sound_tracks

    def text_tracks(self) -> "list[TextTrack]":
        """The subtitles inside its file."""
        self._require("text_tracks")
        return self._inputs.text_tracks

    def sidecars(self, wanted: Sidecars) -> list[Sidecar]:
        """Those beside any copy of it. None are left when the last was deleted."""
        self._require(wanted)
        found = (
            Sidecar(r["path"], r["beside"], r["size"]) for r in self._inputs.few_rows(SIDECAR_FILES) if not r["missing"]
        )
        return sorted(sidecar for sidecar in found if sidecar.path.lower().endswith(wanted.suffixes))

    def source(self) -> str:
        """The path of its file on this machine."""
        self._require("source")
        return self._inputs.local_path

    def decode[T](self, function: Callable[..., T], *arguments: Any) -> T:
        """`function(path or URL, *arguments, tick=...)`, in a process that is held to the recipe's `limits`.

        The function must be importable, call `tick` as a sign of life, and not return None.
        """
        self._require("source")
        return self._inputs.decode(function, *arguments)

    def skim[T](self, function: Callable[..., T], *arguments: Any) -> T:
        """As `decode`, for a function that goes through the whole video, and can decode other steps' frames on its way.

        It opens the file with its keyword `reader`, which defaults to `PyAvVideo`, and reads that one's `skim`.
        """
        self._require("source")
        return self._inputs.skim(function, *arguments)

    def save(self, name: str, data: bytes) -> str:
        """Returns the file's path from the catalog's root. The step's files that it neither saves nor keeps go."""
        path = self._claim(name)
        folder = self._inputs.store.side_files
        folder.write(staged := f"{self._scratch}/{uuid.uuid4().hex}", data)
        folder.move(staged, path)
        return path

    def keep(self, name: str) -> str | None:
        """As `save`, for a file that an earlier run made. None if there is none."""
        return self._claim(name) if name in self._inputs.stored_files else None

    def warn(self, text: str, *, try_again: bool = False) -> None:
        """Tell the run's summary of something that was left out. The rows are stored all the same."""
        self.warnings.append(text)
        self.is_whole &= not try_again

    def remember(self, note: Any) -> None:
        """A little JSON, for when the video is due again only because an input has changed."""
        self.note = json.dumps(note)

    def remembered(self) -> Any:
        """None, unless this version of the step has done the video with the same settings."""
        current = marks_of(self._step, self._space)
        marks = (mark for mark in self._inputs.few_rows("finished") if mark["step"] == self._step.name)
        return next((json.loads(mark["note"] or "null") for mark in marks if mark["made_with"] in current), None)

    def _claim(self, name: str) -> str:
        if "/" in name or name.startswith(".") or not fnmatchcase(name, self._step.files):
            raise InputError(f"{self._step.name} saves {name!r}; give a plain name that matches the glob in `files`")
        self.files.add(name)
        return f"{self._inputs.folder}/{name}"

    def _require(self, need: Need) -> None:
        if need not in self._step.needs:
            raise InputError(f"{self._step.name} reads {need!r} without asking for it; add that to its `needs`")
