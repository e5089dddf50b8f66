"""From source files to keyframes and vectors, on one worker."""

import time
from collections import deque
from collections.abc import Callable, Collection, Generator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from reelmill.data_catalog.constants import CLIP_SECONDS, MISREAD
from reelmill.data_catalog.encoder_settings import EncoderSettings
from reelmill.data_catalog.errors import SurroundingsError
from reelmill.data_catalog.filters import only
from reelmill.data_catalog.location import Folder, is_url
from reelmill.data_catalog.recipe import Recipe
from reelmill.data_catalog.schemas import vector_column
from reelmill.data_catalog.store import open_store
from reelmill.models.encoders.batcher import PictureBatcher, shared_batcher
from reelmill.models.encoders.contract import ModelError
from reelmill.models.vectors import unit
from reelmill.tasks.decode.contract import DECODER_VERSION, Clip, Request, UnusableError, VideoFacts
from reelmill.tasks.decode.process import DecoderDiedError, decode
from reelmill.tasks.decode.stillness import Novelty
from reelmill.tasks.ingest import checkpoints
from reelmill.tasks.ingest.discover import look_again
from reelmill.tasks.ingest.fetch import content_id, local_copy
from reelmill.tasks.ingest.kept import Kept, Shelf, Wanted
from reelmill.tasks.ingest.moves import moved_from
from reelmill.tasks.ingest.outcomes import Duplicate, Extracted, Outcome, Pending, Rejected
from reelmill.tasks.ingest.plan import Job, tried_with
from reelmill.tasks.ingest.read_ahead import or_read_ahead
from reelmill.tasks.search.spaces import identity_of

BATCH_SECONDS = 20  # after this a batch starts no more files, so that results reach the catalog steadily
CHECKPOINT_SECONDS = 45
CHECKPOINT_CLIPS = 512
RECENT_SECONDS = 300
REPORT_EVERY_CLIPS = 8
GPU_BYTES_FOR_A_DECODER = 2 * 1024**3  # it takes a quarter to a half of this, and the models need the rest


@dataclass(frozen=True)
class ExtractConfig:
    """What every batch of a run has in common."""

    catalog: str
    recipe: Recipe
    encoders: dict[str, EncoderSettings]  # by folder
    scratch: str  # a folder of the catalog, for this run alone
    gpu: bool = False  # the batches go to workers that offer one
    wanted: Wanted | None = None  # by the steps, for which a new video's download is then kept
    rarity: int = 1  # results and progress are sent so many times more rarely


@dataclass(frozen=True)
class WorkerContext:
    """The worker, as a step sees it."""

    threads: int = 1
    report: Callable[[str, float, float], None] = lambda path, share_done, footage_s: None
    is_cancelled: Callable[[], bool] = lambda: False
    shelf: Shelf | None = None
    own_cores: Callable[[], int] = lambda: 1  # this task's share of the threads, as the others come and go


@dataclass(frozen=True)
class BatchResult:
    outcomes: list[Outcome]
    not_started: list[Job]
    notes: list[str]  # on the devices that did the work
    kept: Sequence[Kept] = ()


def load_model(config: ExtractConfig, name: str, host: WorkerContext) -> PictureBatcher:
    settings = config.encoders[name]
    device = config.recipe.device if config.gpu else "cpu"
    try:
        return shared_batcher(
            identity_of(settings), threads=host.threads, device=device, exact=settings.precision == "fp32"
        )
    except (ModelError, OSError, MemoryError):
        raise
    except Exception as error:  # it is no file's fault, and would recur with each
        raise ModelError(
            f"{settings.model}: the model cannot be loaded ({error}); check it, or name another"
        ) from error


def extract_batch(jobs: Sequence[Job], config: ExtractConfig, host: WorkerContext) -> BatchResult:
    waiting = deque(jobs)
    outcomes = []
    deadline = time.monotonic() + BATCH_SECONDS * config.rarity

    def has_done_enough() -> bool:
        return time.monotonic() > deadline or bool(host.shelf and host.shelf.is_full())

    def work(_: int) -> None:
        while waiting and (len(waiting) == len(jobs) or not has_done_enough()) and not host.is_cancelled():
            try:
                job = waiting.popleft()
            except IndexError:
                return
            outcomes.append(_Extraction(job, config, host).outcome())

    # A worker runs a task on each thread. It takes two files if it would idle while one is fetched, or waits for NVDEC.
    decoders = 2 if host.threads == 1 or config.gpu else 1
    with ThreadPoolExecutor(decoders, "reelmill-decode") as pool:
        list(pool.map(work, range(decoders)))
    used = {name for outcome in outcomes if isinstance(outcome, Extracted) for name in outcome.made_with}
    notes = [note for name in sorted(used) for note in load_model(config, name, host).notes]
    return BatchResult(outcomes, list(waiting), notes, host.shelf.kept if host.shelf else ())


class _Extraction:
    def __init__(self, job: Job, config: ExtractConfig, host: WorkerContext) -> None:
        self._job = job
        self._file = job.file
        self._config = config
        self._host = host
        self._store = open_store(config.catalog)

    def outcome(self) -> Outcome:
        try:
            self._check_unchanged()
            with local_copy(self._file.path) as path:
                outcome = self._read(path)
                self._keep(outcome, path)
                return outcome
        except _ChangedError:
            return Pending(self._file, "changed", "it changed during the run", is_fault=False)
        except (ModelError, CancelledError):
            raise
        except SurroundingsError as error:
            return Pending(self._file, "out_of_reach", str(error).removeprefix(f"{self._file.path}: "))
        except Exception as error:  # whatever is the file's own fault is an UnusableError, and caught below
            return Pending(self._file, type(error).__name__, f"{type(error).__name__}: {error}")

    def _read(self, path: str) -> Outcome:
        video_id = content_id(path)
        encoders, decoder = self._still_needed(video_id)
        moved = moved_from(self._store, self._job, video_id) if self._job.may_be_known else ()
        content = Duplicate(self._file, video_id, moved)
        result: Duplicate | Extracted = content
        if encoders:
            try:
                try:
                    result = self._encode(path, video_id, encoders, decoder, with_help=True)
                except DecoderDiedError:
                    result = self._encode(path, video_id, encoders, decoder, with_help=False)
            except UnusableError as error:
                checkpoints.discard(self._store.side_files, video_id)
                self._check_unchanged()
                if content_id(path) != video_id:  # a failing disk or mount looks like damage to a decoder
                    raise OSError("it reads differently each time; check the disk") from error
                settings = tried_with(self._config.recipe, error.reason)
                return Rejected(self._file, error.reason, error.message, settings, content)
        try:
            self._check_unchanged()
        except _ChangedError:
            checkpoints.discard(self._store.side_files, video_id)
            raise
        recent = abs(time.time() - self._file.mtime / 1e9) < RECENT_SECONDS
        if isinstance(result, Extracted) and result.facts.truncated and recent:
            return Pending(self._file, "arriving", "it is new and ends early, so it may still be arriving", False)
        return replace(result, moved_from=moved)

    def _keep(self, outcome: Outcome, path: str) -> None:
        """A video that needs only some of the encoders is an old one, which has had its steps."""
        shelf = self._host.shelf
        wanted = self._config.wanted
        if not (shelf and wanted and is_url(self._file.path) and isinstance(outcome, Extracted)):
            return
        if wanted.includes(outcome.facts) and outcome.made_with.keys() == self._config.encoders.keys():
            with suppress(OSError):  # the steps then fetch it again
                shelf.put(outcome.video_id, path)

    def _check_unchanged(self) -> None:
        try:
            if look_again(self._file) != self._file:
                raise _ChangedError
        except FileNotFoundError:
            if Folder(self._file.path.rpartition("/")[0]).listing():  # else its whole mount may have dropped
                raise _ChangedError from None
            raise

    def _still_needed(self, video_id: str) -> tuple[list[str], str]:
        """The encoders that this content lacks, and the decoder that will pick the same frames as before."""
        encoders = list(self._config.encoders)
        decoder = self._config.recipe.decoder
        if not self._job.may_be_known:
            return encoders, decoder
        if len(only(self._store.read("removed"), "video_id", [video_id])):
            return [], decoder
        for video in self._store.find("videos", "video_id", [video_id]).to_pylist():
            if video["decoder_version"] != MISREAD:
                encoders = [name for name in encoders if name not in video["encoders"]]
                decoder = video["decoder"]
        return (encoders if encoders and self._is_first_copy(video_id) else []), decoder

    def _is_first_copy(self, video_id: str) -> bool:
        marker = f"{self._config.scratch}/{video_id}"
        path = self._file.path.encode()
        with suppress(FileExistsError):
            self._store.side_files.write(marker, path, exclusive=True)
            return True
        return self._store.side_files.read(marker) == path

    def _encode(self, path: str, video_id: str, encoders: list[str], decoder: str, *, with_help: bool) -> Extracted:
        models = {name: load_model(self._config, name, self._host) for name in encoders}
        made_with = {name: batcher.made_with for name, batcher in models.items()}
        request = request_for(path, models.values(), decoder)
        settings = [DECODER_VERSION, decoder, made_with, request.exact]
        saved = checkpoints.Checkpoints(self._store.side_files, video_id, settings)
        request = replace(request, first_clip=saved.clips)
        saved_at = time.monotonic()
        clips: list[_Encoding] = []
        stretch: list[_Vectors] = []
        cores = self._host.own_cores
        anew = decoding(request, self._config.recipe, models.values(), cores if with_help else None)
        with closing(or_read_ahead(request, cores, anew)) as replies:
            while isinstance(reply := next(replies), Clip):
                if self._host.is_cancelled():
                    raise CancelledError
                is_due = len(clips) >= CHECKPOINT_CLIPS or time.monotonic() - saved_at > CHECKPOINT_SECONDS
                # Where the picture changes, if that comes soon: a resumed run then encodes the same pictures.
                if clips and is_due and (reply.novelty is Novelty.NEW or len(clips) >= 2 * CHECKPOINT_CLIPS):
                    saved.save(_clip_table(clips))
                    clips = []
                    saved_at = time.monotonic()
                if reply.inputs:
                    own = {name: model.submit(reply.inputs[model.view]) for name, model in models.items()}
                    stretch = [own] if reply.novelty is Novelty.NEW else [*stretch, own]
                clips.append((replace(reply, inputs={}), stretch[-1:] if reply.inputs else stretch))
                if (done := reply.index + 1) % (REPORT_EVERY_CLIPS * self._config.rarity) == 0:
                    self._host.report(self._file.path, done / reply.expected_clips, done * CLIP_SECONDS)
        tail = _clip_table(clips) if clips else None
        self._host.report(self._file.path, 1, reply.duration_s)
        return Extracted(self._file, video_id, reply, decoder, made_with, saved.names, tail)


def request_for(path: str, models: Collection[PictureBatcher], decoder: str) -> Request:
    exact = not all(model.shares_stills for model in models)
    return Request(path, tuple({model.view for model in models}), decoder, exact=exact)


def decoding(
    request: Request, recipe: Recipe, models: Collection[PictureBatcher], cores: Callable[[], int] | None
) -> Generator[Clip | VideoFacts]:
    """With no `cores`, it has help neither from other cores nor from a GPU."""
    return decode(
        request,
        timeout_s=recipe.limits.decoder_timeout_s,
        memory_gib=recipe.limits.decoder_memory_gib,
        gpu_seats=_decoder_seats({gpu for model in models for gpu in model.gpus}) if cores else {},
        cores=cores or (lambda: 1),
    )


def _decoder_seats(gpus: set[str]) -> dict[int, int]:
    if not gpus:
        return {}
    from reelmill.models.runtime.cuda import memory_bytes

    return {int(gpu.removeprefix("cuda:")): memory_bytes(gpu) // GPU_BYTES_FOR_A_DECODER for gpu in gpus}


class _ChangedError(Exception):
    pass


_Vectors = dict[str, Future[np.ndarray]]  # of one picture, by encoder
_Encoding = tuple[Clip, list[_Vectors]]  # the clip's vector is the mean of these


def _clip_table(clips: list[_Encoding]) -> pa.Table:
    columns = {
        "clip": pa.array([clip.index for clip, _ in clips], pa.int32()),
        "time_s": pa.array([clip.time_s for clip, _ in clips], pa.float64()),
        "jpeg": [clip.look.jpeg for clip, _ in clips],
        "palette": [clip.look.palette for clip, _ in clips],
        "contrast": pa.array([clip.look.contrast for clip, _ in clips], pa.float32()),
        "measures": pa.array([clip.look.measures for clip, _ in clips], pa.list_(pa.float32())),
    }
    for name in clips[0][1][0]:
        columns[name] = vector_column(np.stack([_mean([v[name].result() for v in stretch]) for _, stretch in clips]))
    return pa.table(columns)


def _mean(vectors: list[np.ndarray]) -> np.ndarray:
    return vectors[0] if len(vectors) == 1 else unit(np.stack(vectors).astype(np.float32).sum(axis=0))
