"""Where a model runs: on each GPU that passes a trial, or else on the CPU."""

import socket
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from reelmill.models.encoders.contract import ModelError
from reelmill.models.runtime.batching import is_out_of_memory

CPU = "cpu"  # the others are "cuda:0" and so on

_in_use: set[str] = set()
_lost: set[str] = set()
_tasks_on: Counter[str] = Counter()
_choosing = threading.Lock()


@dataclass(frozen=True)
class DeviceTrial:
    model: str
    device: str
    problem: str | None  # with the remedy


@dataclass(frozen=True)
class Placement[T]:
    models: dict[str, T]  # by device
    notes: list[str]  # for the run's summary: what did the work, and why

    @contextmanager
    def least_busy(self) -> Iterator[T]:
        with _choosing:
            device = min(self.models, key=_tasks_on.__getitem__)
            _tasks_on[device] += 1
        try:
            yield self.models[device]
        finally:
            with _choosing:
                _tasks_on[device] -= 1


def place[T](name: str, load: Callable[[str], T], wanted: str) -> Placement[T]:
    """`wanted` is a recipe's `device`. `load` raises if the model cannot run on a device, or answers wrongly there."""
    if wanted == CPU:
        return Placement({CPU: load(CPU)}, [])
    from reelmill.models.runtime import cuda

    models, trials = try_gpus(name, load)
    host = socket.gethostname()
    failed = [trial for trial in trials if trial.problem]
    if failed and wanted == "gpu":
        raise ModelError(
            f"{failed[0].device} of {host} cannot run {name}, and the device is set to `gpu`: {failed[0].problem}"
        )
    _in_use.update(models)
    notes = [f"{cuda.name_of(gpu)} ran {name}, after it agreed with the CPU." for gpu in models]
    instead = "another GPU" if models else "the CPU"
    notes += [
        f"{trial.device} of {host} was left alone, and {instead} ran {name}: {trial.problem}." for trial in failed
    ]
    return Placement(models or {CPU: load(CPU)}, list(dict.fromkeys(notes)))


def try_gpus[T](name: str, load: Callable[[str], T]) -> tuple[dict[str, T], list[DeviceTrial]]:
    from reelmill.models.runtime import cuda

    models = {}
    trials = []
    for gpu in cuda.gpus():
        try:
            cuda.check(gpu)
            models[gpu] = load(gpu)
        except Exception as error:  # torch has no one class for what a GPU can do wrong
            trials.append(DeviceTrial(name, gpu, _explained(error, gpu)))
        else:
            trials.append(DeviceTrial(name, gpu, None))
    return models, trials


def lost_gpus(*, look_again: bool = False) -> frozenset[str]:
    """Those on which every call fails until the process ends. Whoever keeps a `Placement` keys it by this."""
    if look_again and _in_use:
        from reelmill.models.runtime import cuda

        _lost.update([gpu for gpu in _in_use - _lost if not cuda.is_alive(gpu)])
    return frozenset(_lost)


def outlasting_gpus[T](work: Callable[[], T], on_loss: Callable[[], None]) -> T:
    """If a GPU is lost meanwhile, nothing that `work` made or blamed can be trusted, so it is done again."""
    while True:
        before = lost_gpus()
        try:
            result = work()
        except Exception:
            if lost_gpus(look_again=True) == before:
                raise
        else:
            if lost_gpus(look_again=True) == before:
                return result
        on_loss()


def _explained(error: Exception, gpu: str) -> str:
    if isinstance(error, ModelError):
        return str(error)
    cause = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".") or type(error).__name__
    if gpu in _lost:
        return f"it failed during the work ({cause}); check it with `nvidia-smi -q`, and start again"
    if is_out_of_memory(error):
        return "it is out of memory; stop what else uses it, and start again"
    return f"{cause}; install a build of torch that suits this GPU and its driver, or update the driver"
