"""reelmill turns a video archive into a Parquet catalog with search by sentence and thumbnails."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from reelmill.api import Catalog
    from reelmill.data_catalog.errors import InputError, SurroundingsError
    from reelmill.data_catalog.runs import RunFailedError
    from reelmill.deployments import alert, init
    from reelmill.models.encoders.base import Encoder
    from reelmill.models.encoders.contract import ModelError
    from reelmill.scoring import compare_runs, evaluate_avs, evaluate_thumbnails
    from reelmill.tasks.steps.context import StepContext
    from reelmill.tasks.steps.contract import Frames, Sidecars, Step
    from reelmill.tasks.steps.video import Video

__all__ = [
    "Catalog",
    "Encoder",
    "Frames",
    "InputError",
    "ModelError",
    "RunFailedError",
    "Sidecars",
    "Step",
    "StepContext",
    "SurroundingsError",
    "Video",
    "alert",
    "compare_runs",
    "evaluate_avs",
    "evaluate_thumbnails",
    "init",
]

# Imported on first use, so that `--help` and the decoder processes start quickly.
_HOMES = {
    "Catalog": "api",
    "Encoder": "models.encoders.base",
    "Frames": "tasks.steps.contract",
    "InputError": "data_catalog.errors",
    "ModelError": "models.encoders.contract",
    "RunFailedError": "data_catalog.runs",
    "Sidecars": "tasks.steps.contract",
    "Step": "tasks.steps.contract",
    "StepContext": "tasks.steps.context",
    "SurroundingsError": "data_catalog.errors",
    "Video": "tasks.steps.video",
    "alert": "deployments",
    "compare_runs": "scoring",
    "evaluate_avs": "scoring",
    "evaluate_thumbnails": "scoring",
    "init": "deployments",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("reelmill")
    if name not in _HOMES:
        raise AttributeError(f"module 'reelmill' has no attribute {name!r}")
    return getattr(importlib.import_module(f"reelmill.{_HOMES[name]}"), name)
