"""The times of a cut's frames."""

from dataclasses import dataclass
from fractions import Fraction

from reelmill.data_catalog.timecode import SAME_TIME_S

FEWEST_TICKS = 12_000  # in a second


@dataclass(frozen=True)
class CutClock:
    """Frames keep their spacing, so a variable rate stays one. Times that a container has rounded are made exact."""

    rate: Fraction
    start_s: float  # in the source

    @property
    def time_base(self) -> Fraction:
        return Fraction(1, self.rate.numerator * -(-FEWEST_TICKS // self.rate.numerator))

    def ticks(self, source_s: float) -> int:
        time_s = max(0, source_s - self.start_s)
        on_the_beat = round(time_s * self.rate) / self.rate
        return round((on_the_beat if abs(on_the_beat - time_s) <= SAME_TIME_S else time_s) / self.time_base)
