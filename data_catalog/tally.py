"""Counting work as it gets done, for whoever watches the run."""

import threading
import time
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import Any


class Tally:
    """`weights` says how much work each item is, in any unit. Telling it the same news twice does no harm."""

    def __init__(self, name: str, weights: Mapping[Any, float]) -> None:
        self.name = name  # what follows the count, as in "3/7 videos"
        self.total = len(weights)  # 0 while it is not known
        self.done = 0
        self.work_left = float(sum(weights.values()))
        self.work_done = 0.0
        self.effort = 0.0  # that `work_done` took, in a unit that tallies which run side by side share
        self.began = time.monotonic()
        self.first_news: tuple[float, float] | None = None  # when it came, and the effort that it told of
        self._open = {item: (weight, 0.0) for item, weight in weights.items()}  # with the share that is done
        self._lock = threading.Lock()

    def advance(self, item: Hashable, share: float = 1, effort: float | None = None) -> None:
        """`effort` is what it took since the last news of this item. By default, work is its own measure."""
        with self._lock:
            weight, before = self._open.get(item, (0, 1))
            if share <= before:
                return
            work = weight * (min(share, 1) - before)
            self.work_left -= work
            self.work_done += work
            self.effort += work if effort is None else effort
            self.first_news = self.first_news or (time.monotonic(), self.effort)
            self._open[item] = weight, share
        if share >= 1:
            self.close(item)

    def __str__(self) -> str:
        return f"{self.done:,}/{self.total:,} {self.name}" if self.total else f"{self.done:,} {self.name}"

    def end(self) -> None:
        """The work stopped short of its total, as a training may."""
        with self._lock:
            self.total = self.done
            self._open = {}

    def close(self, item: Hashable) -> None:
        """The rest of this item needs no work, so it says nothing about the pace."""
        with self._lock:
            if item in self._open:
                weight, share = self._open.pop(item)
                self.work_left -= weight * max(1 - share, 0)
                self.done += 1


def time_left_s(tallies: Sequence[Tally], now: float) -> float | None:
    """Of the tallies that are under way side by side. None until each has shown its pace."""
    # One whose items have all been passed over so far, as when its model is broken, is not waited for.
    going = [tally for tally in tallies if tally.done < tally.total and (tally.effort or not tally.done)]
    if not going or not all(tally.effort and tally.work_done for tally in going):
        return None
    effort_left = sum(tally.work_left * tally.effort / tally.work_done for tally in going)
    since = min(tally.began for tally in going)
    beside = [tally for tally in tallies if tally.first_news and tally.first_news[0] >= since]
    effort = sum(tally.effort for tally in beside)
    # The first news also waited for a model to load, so it is left out as soon as there is as much again.
    first_at, first_effort = min(tally.first_news for tally in beside if tally.first_news)
    if effort >= 2 * first_effort:
        since = first_at
        effort -= first_effort
    return max(effort_left * (now - since) / effort, 0)


# Of the stage that is running. Not an argument, because the loops that count lie deep in code that search shares.
shown_tallies: ContextVar[list[Tally]] = ContextVar("reelmill_tallies")


def start_tally(name: str, weights: Mapping[Any, float]) -> Tally:
    tally = Tally(name, weights)
    shown_tallies.get([]).append(tally)
    return tally


def tallied[T](items: Collection[T], name: str) -> Iterator[T]:
    """For a loop whose rounds take about as long as each other."""
    tally = start_tally(name, dict.fromkeys(range(len(items)), 1))
    for number, item in enumerate(items):
        yield item
        tally.advance(number)
