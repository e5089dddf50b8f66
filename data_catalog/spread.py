"""Who writes a catalog's bulky files: this process, or a cluster's workers."""

from collections.abc import Callable, Collection
from typing import Protocol

AT_ONCE = 8  # items, which are put in place before more are begun


class Spread(Protocol):
    """Like `map`. The function and the items may be pickled."""

    def __call__[T, R](self, function: Callable[[T], R], items: Collection[T], /) -> list[R]: ...


def in_turn[T, R](function: Callable[[T], R], items: Collection[T]) -> list[R]:
    return list(map(function, items))
