"""Importing features, and training models on stored ones."""

import os
from collections.abc import Sequence
from dataclasses import asdict, fields
from typing import TYPE_CHECKING, Any

from reelmill.api.handle import Handle
from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.location import normalise
from reelmill.data_catalog.section import one_or_more
from reelmill.data_catalog.training_settings import SETTINGS, Kind
from reelmill.models import extras
from reelmill.scoring import Location

if TYPE_CHECKING:
    from reelmill.flows.runtime.progress import Progress
    from reelmill.tasks.train.examples import Labels


class Training(Handle):
    def import_features(
        self, path: Location, *, name: str | None = None, durations: Sequence[Location] = (), fps: float | None = None
    ) -> dict[str, Any]:
        """From a BigFile's folder, or from ActivityNet's HDF5 file."""
        from reelmill.tasks.ingest.import_features import import_features

        return asdict(import_features(self._store, normalise(path), name, _paths(durations), fps))

    def train(
        self,
        kind: Kind,
        *,
        name: str | None = None,
        scheduler: str | None = None,
        workers: int | None = None,
        progress: "Progress | None" = None,
        **options: Any,
    ) -> dict[str, Any]:
        """`options` are the files of labels and the settings, named as the command's options are."""
        from reelmill.flows.runtime.launch import launch
        from reelmill.flows.runtime.planned import planned
        from reelmill.tasks.train.job import plan_training

        extras.require(extras.TRAINING)
        labels, settings = _sorted_out(kind, options)
        job = plan_training(self._store, kind, labels, settings, name)  # a mistake shows before Prefect starts
        order = {"kind": kind, "catalog": self._store.url, "labels": labels, "settings": settings, "name": name}
        with planned(job):
            return dict(launch("train.train_flow", {**order, "scheduler": scheduler, "workers": workers}, progress))

    def ablate(
        self,
        kind: Kind,
        *,
        features: Sequence[str] = (),
        variants: Sequence[str] = (),
        seeds: int = 3,
        topics: Sequence[Location] = (),
        qrels: Sequence[Location] = (),
        collections: Sequence[Location] = (),
        topic_prefix: str = "",
        scheduler: str | None = None,
        workers: int | None = None,
        progress: "Progress | None" = None,
        **options: Any,
    ) -> dict[str, Any]:
        """Train and score a grid: the paper's, unless `variants` names text encoders or thumbnail variants."""
        from reelmill.flows.runtime.launch import launch
        from reelmill.tasks.train.ablation import Grid

        self._store.check_exists()
        if seeds < 1:
            raise InputError(f"seeds is {seeds}; give 1 or more")
        extras.require(extras.TRAINING)
        labels, settings = _sorted_out(kind, options)
        grid = Grid(
            _listed(features),
            _listed(variants),
            seeds,
            _paths(topics),
            _paths(qrels),
            _paths(collections),
            topic_prefix,
        )
        order = {"kind": kind, "catalog": self._store.url, "labels": labels, "grid": grid, "settings": settings}
        return dict(launch("train.ablate_flow", {**order, "scheduler": scheduler, "workers": workers}, progress))


def _sorted_out(kind: str, options: dict[str, Any]) -> tuple["Labels", dict[str, Any]]:
    from reelmill.tasks.train.examples import Labels

    if kind not in SETTINGS:
        raise InputError(f"{kind}: no such kind of model; give one of {', '.join(SETTINGS)}")
    given = {k: os.fspath(v) if isinstance(v, os.PathLike) else v for k, v in options.items() if v not in (None, [])}
    labels = {field.name: given.pop(field.name) for field in fields(Labels) if field.name in given}
    checked = SETTINGS[kind].checked(given, f"train {kind}", os.getcwd())
    files = {key: value if key.endswith("_column") else normalise(value) for key, value in labels.items()}
    return Labels(**files), checked.model_dump(mode="json", exclude_unset=True)


def _paths(given: Location | Sequence[Location]) -> list[str]:
    return [normalise(path) for path in one_or_more(given)]


def _listed(given: Sequence[str]) -> list[str]:
    return [name.strip() for names in one_or_more(given) for name in names.split(",")]
