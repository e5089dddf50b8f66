"""Simulating users, and analysing search logs."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from reelmill.api.handle import Handle
from reelmill.data_catalog.location import normalise
from reelmill.scoring import Location

if TYPE_CHECKING:
    from reelmill.flows.runtime.progress import Progress


class Studying(Handle):
    def simulate(
        self,
        captions: Location | None = None,
        *,
        targets: Location | None = None,
        strategies: Sequence[Location] = (),
        progress: "Progress | None" = None,
        **options: Any,
    ) -> dict[str, Any]:
        """`options` are named as the command's are: `tasks`, `steps`, `seed` and so on."""
        from reelmill.flows.runtime.launch import launch
        from reelmill.tasks.study.strategies import load_strategies, locate_strategy

        self._encoder()
        named = [
            locate_strategy(os.fspath(name)) for name in ([strategies] if isinstance(strategies, str) else strategies)
        ]
        load_strategies(named)  # a mistake shows before Prefect starts
        files = {"captions": captions and normalise(captions), "targets": targets and normalise(targets)}
        order = {"catalog": self._store.url, **files, "strategies": named, **options}
        return dict(launch("simulate.simulate_flow", order, progress))

    def analyse(self, simulation: str | None = None, *, progress: "Progress | None" = None) -> dict[str, Any]:
        from reelmill.flows.runtime.launch import launch

        self._encoder()
        order = {"catalog": self._store.url, "simulation": simulation and os.path.basename(simulation.rstrip("/"))}
        return dict(launch("simulate.analyse_flow", order, progress))
