"""Signs that a writer lives, which hold in containers and when a clock is set."""

import hashlib
import json
import os
import socket
import time
import uuid
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import psutil


def _identity(namespace: str) -> str:
    """This boot of this kernel, and one of this process's namespaces. Containers often share a host name."""
    facts = [socket.gethostname()] if namespace == "pid" or not psutil.LINUX else []
    with suppress(OSError):
        facts.append(Path("/proc/sys/kernel/random/boot_id").read_text())
        facts.append(os.readlink(f"/proc/self/ns/{namespace}"))
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:12]


_PIDS = _identity("pid")  # the same wherever a process id names the same process
_CLOCK = _identity("time")  # the same wherever `time.monotonic` reads the same


def new_writer_id() -> str:
    return f"{_PIDS}-{os.getpid()}-{uuid.uuid4().hex[:12]}"


def has_exited(writer: str) -> bool:
    """False unless it is certain. Start times are not compared, since they move when the clock is set."""
    if not writer.startswith(f"{_PIDS}-"):
        return False
    pid = int(writer.split("-")[1])
    try:
        os.kill(pid, 0)  # which, unlike /proc, also finds other users' processes
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except (OSError, psutil.Error) as error:
        return isinstance(error, ProcessLookupError)


@dataclass(frozen=True)
class Heartbeat:
    clock: str
    monotonic_s: float

    @staticmethod
    def now() -> bytes:
        return json.dumps(asdict(Heartbeat(_CLOCK, time.monotonic()))).encode()

    @staticmethod
    def parse(data: bytes) -> "Heartbeat | None":
        try:
            return Heartbeat(**json.loads(data))
        except (ValueError, TypeError):  # half written, or from a release that wrote none
            return None

    def age_s(self) -> float | None:
        """None if it beat on another machine."""
        return abs(time.monotonic() - self.monotonic_s) if self.clock == _CLOCK else None
