"""Running one of SigLIP's paths in a process of its own first, since faulty machine code ends its process."""

import pickle
import signal
import subprocess
import sys

from reelmill.models.encoders.contract import EncoderId

CRASHES = {"SIGILL", "SIGSEGV", "SIGBUS", "SIGFPE", "SIGABRT"}


def rehearse(identity: EncoderId, path: str) -> None:
    """It leaves the converted model in the cache. Any failure but a crash recurs in the caller, with its message."""
    command = [sys.executable, "-P", "-m", "reelmill.models.encoders.rehearsal"]
    child = subprocess.run(command, input=pickle.dumps((identity, path)), capture_output=True, check=False)
    if child.returncode < 0 and (name := signal.Signals(-child.returncode).name) in CRASHES:
        raise RuntimeError(f"it crashed with {name}")


if __name__ == "__main__":
    from reelmill.models.encoders.siglip import Siglip

    identity, path = pickle.load(sys.stdin.buffer)
    Siglip(identity).cpu_tower(path)
