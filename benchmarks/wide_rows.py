"""The wide benchmark's inputs, and how it times and prints a row."""

import ctypes
import os
import shutil
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import footage
import psutil
from measure import REELMILL, measure

PR_SET_CHILD_SUBREAPER = 36


@dataclass(frozen=True, order=True)
class Took:
    seconds: float
    cpu_s: float

    def __str__(self) -> str:
        return f"{self.seconds:.3g} s ({self.cpu_s:.3g})"


class Bench:
    def __init__(self, work: Path, size: int, peer_limit_s: float) -> None:
        self.work = work
        self.size = size
        self.peer_limit_s = peer_limit_s

    def archive(self, name: str) -> Path:
        def make(folder: Path) -> None:
            folder.mkdir()
            getattr(footage, name)(folder, self.size)

        return self.kept(f"archives/{name}", make)

    def kept(self, name: str, make) -> Path:
        """A folder that is made only once."""
        folder = self.work / f"{name}-{self.size}"
        if not (made := Path(f"{folder}.made")).exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            make(self.fresh(name))
            made.touch()
        return folder

    def fresh(self, name: str) -> Path:
        shutil.rmtree(folder := self.work / f"{name}-{self.size}", ignore_errors=True)
        return folder

    def copy(self, folder: Path, name: str) -> Path:
        """By links, or the copy's index would be built again. A catalog's files are only ever replaced."""
        return shutil.copytree(folder, self.fresh(name), copy_function=os.link)

    def compare(self, name: str, *, command=None, warm: bool = False, beside: dict | None = None, **calls) -> None:
        """`calls` are by interface. `beside` has the peers and limits by name, each a call or a whole command line.

        A command always starts cold. `warm` calls are made once first, and then give their median of three.
        """
        ours = {**calls, "command": command and [*REELMILL, *command]}  # last, so that it fills no cache on disk
        took = {interface: timed(call, warm) for interface, call in ours.items() if call}
        figures = [f"{interface} {each}" for interface, each in took.items()]
        self.row(name, *figures, *(self.beside(max(took.values()), *peer, warm) for peer in (beside or {}).items()))

    def beside(self, ours: Took, name: str, call, warm: bool = False) -> str:
        if ours.seconds > self.peer_limit_s:
            return f"{name} not run"
        try:
            return f"{name} {timed(call, warm, give_up_s=60 * max(1, ours.seconds))}"
        except (SystemExit, FileNotFoundError) as error:
            print(error, file=sys.stderr)
            return f"{name} failed"

    def row(self, name: str, *figures: str) -> None:
        print(f"| {name} | x{self.size} | {' | '.join(figures)} |", flush=True)


def timed(call, warm: bool = False, **options) -> Took:
    if callable(call):
        return sorted([_once(call) for _ in range(4)][1:])[1] if warm else _once(call)
    return _once(lambda: measure(call, **options).finished or sys.exit(f"{call} took too long"))


def adopt_orphans() -> None:
    """A command's decoders end just after it, and their CPU seconds would go with them."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)


def _once(call) -> Took:
    others_s = _descendants_cpu_s()
    own_s = time.process_time()
    began = time.perf_counter()
    if hasattr(answer := call(), "raise_for_status"):
        answer.raise_for_status()
    seconds = time.perf_counter() - began
    own_s = time.process_time() - own_s
    return Took(seconds, own_s + _descendants_cpu_s() - others_s)


def _descendants_cpu_s() -> float:
    total_s = sum((own := psutil.Process()).cpu_times()[2:4])
    for process in own.children(recursive=True):
        with suppress(psutil.Error):
            total_s += sum(process.cpu_times()[:4])
    return total_s
