"""The training loop of every model: validation, early stopping, and checkpoints that resume at the very step."""

import io
import math
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import asdict, dataclass, field

import numpy as np
import torch

from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.location import Folder
from reelmill.data_catalog.training_settings import Training
from reelmill.models.layers import Dropout
from reelmill.tasks.train.job import TrainingContext

CHECKPOINT_EVERY_S = 60
CHECKPOINT_SHARE = 0.05  # of the time, at most: a large model is saved less often


@dataclass(frozen=True)
class TrainingSetup:
    network: torch.nn.Module
    optimiser: torch.optim.Optimizer
    examples: int
    batch_size: int
    loss: Callable[[np.ndarray, np.random.Generator], torch.Tensor]  # summed over these examples
    rate: Callable[[float], float]  # the learning rate after so many epochs
    validate: Callable[[], dict[str, float]]
    merit: Callable[[dict[str, float]], float]  # of validation scores; the higher the better
    export: Callable[[], dict[str, np.ndarray]]


@dataclass
class TrainingState:
    steps: int = 0
    seconds: float = 0
    loss: float = 0  # summed over this epoch so far
    history: list[dict[str, float]] = field(default_factory=list)
    best: int = 0  # its place in `history`
    best_weights: dict[str, torch.Tensor] = field(default_factory=dict)
    stopped_by: str = ""


def train(
    setup: TrainingSetup, settings: Training, folder: Folder, checkpoint: str, context: TrainingContext
) -> TrainingState:
    """Leaves the network with its best weights."""
    record = _resumed(setup, folder, checkpoint)
    per_epoch = math.ceil(setup.examples / setup.batch_size)
    # What came before the first step counts too, and so does every validation.
    until = context.began + 60 * (settings.max_minutes or math.inf) - record.seconds
    save_at = time.monotonic() + CHECKPOINT_EVERY_S
    while not record.stopped_by:
        epoch, done = divmod(record.steps, per_epoch)
        order = np.random.default_rng([settings.seed, epoch]).permutation(setup.examples)
        batches = np.array_split(order, per_epoch)
        began = time.monotonic()
        setup.network.train()
        for number in range(done, per_epoch):
            record.loss += _step(
                setup, batches[number], [settings.seed, epoch, number], epoch + (number + 1) / per_epoch
            )
            record.steps += 1
            record.seconds -= began - (began := time.monotonic())
            context.report(record.steps / per_epoch, record.history)
            if (is_late := time.monotonic() > until) or number + 1 == per_epoch:
                _judge(setup, settings, record, record.steps / per_epoch, sum(map(len, batches[: number + 1])))
                if is_late or time.monotonic() > until:
                    record.stopped_by = record.stopped_by or "max_minutes"
            if (cancelled := context.is_cancelled()) or time.monotonic() > save_at:
                took_s = _save(setup, record, folder, checkpoint)
                save_at = time.monotonic() + max(CHECKPOINT_EVERY_S, took_s / CHECKPOINT_SHARE)
            if cancelled:
                raise CancelledError
            if record.stopped_by:
                break
    setup.network.load_state_dict(record.best_weights)
    setup.network.eval()
    return record


def _step(setup: TrainingSetup, rows: np.ndarray, seed: list[int], epochs: float) -> float:
    random = np.random.default_rng(seed)
    for module in setup.network.modules():
        if isinstance(module, Dropout):
            module.random = random
    for group in setup.optimiser.param_groups:
        group["lr"] = setup.rate(epochs) * group.get("share", 1)
    setup.optimiser.zero_grad()
    (loss := setup.loss(rows, random)).backward()
    if not math.isfinite(value := loss.item()):
        raise InputError("the training diverged; lower --learning-rate")
    setup.optimiser.step()
    return value


def _judge(setup: TrainingSetup, settings: Training, record: TrainingState, epochs: float, examples: int) -> None:
    setup.network.eval()
    with torch.no_grad():
        scores = setup.validate()
    if not record.history or setup.merit(scores) > setup.merit(record.history[record.best]):
        record.best = len(record.history)
        record.best_weights = {name: tensor.clone() for name, tensor in setup.network.state_dict().items()}
    record.history.append({"epoch": epochs, "seconds": record.seconds, "loss": record.loss / examples, **scores})
    record.loss = 0
    if len(record.history) - 1 - record.best >= settings.patience:
        record.stopped_by = "patience"
    elif epochs >= settings.epochs:
        record.stopped_by = "epochs"


def _save(setup: TrainingSetup, record: TrainingState, folder: Folder, checkpoint: str) -> float:
    began = time.monotonic()
    data = io.BytesIO()
    torch.save([setup.network.state_dict(), setup.optimiser.state_dict(), asdict(record)], data)
    folder.write_whole(checkpoint, data.getvalue())
    return time.monotonic() - began


def _resumed(setup: TrainingSetup, folder: Folder, checkpoint: str) -> TrainingState:
    if not folder.exists(checkpoint):
        return TrainingState()
    weights, optimiser, record = torch.load(io.BytesIO(folder.read(checkpoint)), "cpu", weights_only=True)
    setup.network.load_state_dict(weights)
    setup.optimiser.load_state_dict(optimiser)
    return TrainingState(**record)
