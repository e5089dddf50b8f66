"""Every transition in a run of glances."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from reelmill.models.shots.blends import blends_in
from reelmill.models.shots.cuts import cuts_in
from reelmill.models.shots.fades import fades_in

KINDS = ("cut", "dissolve", "wipe", "fade")  # of two that run together, the later here names both
SHORTEST_SHOT = 5  # frames, between two gradual transitions


@dataclass(frozen=True, order=True)
class Transition:
    start: int  # the first frame that the shot before does not have to itself
    end: int  # the first frame of the shot after; the same, at a cut
    kind: str


def transitions_in(glances: np.ndarray, numbers: np.ndarray, rate: float) -> list[Transition]:
    """In order. `numbers` are the glances' frames. Where some were left out, a transition takes in the gap."""
    known, parts = abrupt_and_faded(glances, numbers, rate)
    edges = np.concatenate([numbers[:1] - 1, numbers, numbers[-1:] + 1]).tolist()
    found: list[Transition] = []
    for before, after, kind in sorted(known + blends_in(glances, numbers, rate, parts)):
        start = edges[before + 1] + 1
        end = edges[after + 1]
        kind = kind if after - before > 1 else "cut"
        if found and start - found[-1].end < (1 if "cut" in (kind, found[-1].kind) else SHORTEST_SHOT):
            earlier = found.pop()
            kind = max(kind, earlier.kind, key=KINDS.index)
            start, end = earlier.start, max(earlier.end, end)
        found.append(Transition(start, end, kind))
    return found


def between(transitions: Sequence[Transition], frames: int) -> list[tuple[int, int, str | None]]:
    """Each shot's first frame, the one after its last, and the kind of transition that leads into it."""
    starts = [(0, None), *((each.end, each.kind) for each in transitions)]
    ends = [*(each.start for each in transitions), frames]
    shots = [(start, end, kind) for (start, kind), end in zip(starts, ends, strict=True) if start < end]
    return shots or [(0, frames, None)]


def abrupt_and_faded(
    glances: np.ndarray, numbers: np.ndarray, rate: float
) -> tuple[list[tuple[int, int, str]], np.ndarray]:
    """Those transitions by their places, and each glance's stretch between them, which is -1 within one."""
    fades = fades_in(glances, numbers, rate)
    starts_part = np.zeros(len(glances) + 1, bool)
    is_within = np.zeros(len(glances) + 1, bool)
    for before, after, _ in fades:
        starts_part[before + 1 : after + 1] = is_within[before + 1 : after] = True
    cuts = [place for place in cuts_in(glances, numbers, rate).tolist() if not starts_part[place]]
    starts_part[cuts] = True
    known = [fade for fade in fades if fade[2] == "fade"] + [(place - 1, place, "cut") for place in cuts]
    return known, np.where(is_within, -1, np.cumsum(starts_part))[:-1]
