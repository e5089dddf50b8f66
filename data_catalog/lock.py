"""Who may write to a catalog, on a disk or in an object store.

Runs work side by side and hold the lock only while they commit. Each announces itself under `_writers/`:
`<id>.alive` is its heartbeat, `<id>.lock` its bid for the lock, `<id>.claims` the files that it will process,
and `<id>.staged` the file that it is about to put in place. A bid wins when no other live bid is listed.
"""

import json
import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, Self

from reelmill.data_catalog.errors import SurroundingsError
from reelmill.data_catalog.liveness import Heartbeat, has_exited, new_writer_id
from reelmill.data_catalog.location import Folder, modified_at

WRITERS = "_writers"
HEARTBEAT_S = 10
DEAD_AFTER_S = 60
PATIENCE_S = 900
WATCHED_BEATS = 2.5

Listing = dict[str, dict[str, Any]]


class LockLostError(SurroundingsError):
    def __init__(self, url: str) -> None:
        super().__init__(f"{url}: this run stalled and another took its lock, so it committed nothing more; run again")


class Lock:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._leaving = threading.Event()
        self.id = new_writer_id()
        self._first_seen: dict[tuple[str, Heartbeat], float] = {}
        self._heart = threading.Thread(target=self._beat, daemon=True, name="reelmill-heartbeat")

    def __enter__(self) -> Self:
        self._folder.write(self._file("alive"), Heartbeat.now())
        self._heart.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._leaving.set()
        self._heart.join()
        with suppress(Exception):  # the next run tidies up, and the error that ended this one matters more
            self._evict(self.id)

    @contextmanager
    def held(self) -> Iterator[None]:
        deadline = time.monotonic() + PATIENCE_S
        try:
            while not self._bid():
                self._folder.delete(self._file("lock"))
                if time.monotonic() > deadline:
                    raise SurroundingsError(f"{self._folder.url}: another run keeps the lock; stop it, or wait")
                time.sleep(random.uniform(0.02, 0.4))
            yield
        finally:
            self._folder.delete(self._file("lock"))

    @contextmanager
    def replacing(self, name: str) -> Iterator[IO[bytes]]:
        """Write a file whole or not at all, and only while the lock is ours.

        The order is the fence: stage, check the lock, move. Whoever takes the lock from us deletes our bid and
        then the staged file, so a move that was already decided on finds nothing to move.
        """
        staged = self._file("staged")
        try:
            with self._folder.creating(staged) as file:
                yield file
            self.check()
            try:
                self._folder.move(staged, name)
            except FileNotFoundError as error:
                raise LockLostError(self._folder.url) from error
        except BaseException:
            with suppress(Exception):
                self._folder.delete(staged)
            raise

    def check(self) -> None:
        if not self._folder.exists(self._file("lock")):
            raise LockLostError(self._folder.url)

    def claim(self, paths: list[str]) -> set[str]:
        """With the lock held: claim those that no other live run has, and return the rest."""
        taken: set[str] = set()
        for name in self._folder.listing(WRITERS):
            if name.endswith(".claims") and not name.startswith(self.id):
                with suppress(FileNotFoundError):
                    taken.update(json.loads(self._folder.read(f"{WRITERS}/{name}")))
        with self.replacing(self._file("claims")) as file:
            file.write(json.dumps([path for path in paths if path not in taken]).encode())
        return taken.intersection(paths)

    def _bid(self) -> bool:
        self._folder.write(self._file("lock"))
        listing = self._folder.listing(WRITERS)
        if f"{self.id}.lock" not in listing:
            return False
        now = modified_at(listing[f"{self.id}.lock"])  # the store's clock, which every machine shares
        won = True
        for other in _writers_in(listing) - {self.id}:
            if _is_alive(self._folder, other, listing, now, self._may_beat_again):
                won &= f"{other}.lock" not in listing
            else:
                self._evict(other)
        return won

    def _may_beat_again(self, writer: str, beat: Heartbeat) -> bool:
        first_seen = self._first_seen.setdefault((writer, beat), time.monotonic())
        return time.monotonic() - first_seen < WATCHED_BEATS * HEARTBEAT_S

    def _evict(self, writer: str) -> None:
        for kind in ("lock", "staged", "claims", "alive"):
            self._folder.delete(f"{WRITERS}/{writer}.{kind}")
        self._folder.delete_tree(scratch_of(writer))

    def _beat(self) -> None:
        while not self._leaving.wait(HEARTBEAT_S):
            with suppress(Exception):  # a missed beat is safe, and the next commit reports the cause
                self._folder.write(self._file("alive"), Heartbeat.now())

    def _file(self, kind: str) -> str:
        return f"{WRITERS}/{self.id}.{kind}"


def scratch_of(writer: str) -> str:
    """A folder that lasts as long as the writer does."""
    return f"{WRITERS}/{writer}.scratch"


def live_writers(folder: Folder) -> set[str]:
    """The ids of the writers that are alive now. Nothing is written."""
    listing = folder.listing(WRITERS)
    return {writer for writer in _writers_in(listing) if _is_alive(folder, writer, listing, time.time())}


def _writers_in(listing: Listing) -> set[str]:
    return {name.partition(".")[0] for name in listing} - {""}


def _is_alive(
    folder: Folder, writer: str, listing: Listing, now: float, watch: Callable[[str, Heartbeat], bool] | None = None
) -> bool:
    """`watch` decides for another machine's bid, when the files' times cannot be trusted."""
    signs = [listing[name] for kind in ("alive", "lock") if (name := f"{writer}.{kind}") in listing]
    if not signs or has_exited(writer):
        return False
    silent_s = now - max(map(modified_at, signs))
    if abs(silent_s) <= DEAD_AFTER_S:
        return True
    # It has fallen silent, or the store's clock was set.
    with suppress(FileNotFoundError):
        if beat := Heartbeat.parse(folder.read(f"{WRITERS}/{writer}.alive")):
            if (age_s := beat.age_s()) is not None:
                return age_s <= DEAD_AFTER_S
            if watch and f"{writer}.lock" in listing:
                return watch(writer, beat)
    return silent_s < 0
