"""Extended inferred average precision (Yilmaz, Kanoulas and Aslam, 2008), with NIST's constants.

precision(k) = (1 + sum over strata of pooled * (relevant + 1e-5) / (judged + 3e-5), above rank k) / k
infAP = sum over relevant shots found of precision(k) / sampling rate of the shot's stratum
        / min(estimated number of relevant shots, 1000)
"""

from collections import Counter
from collections.abc import Mapping, Sequence

from reelmill.data_catalog.trec import DEPTH


def inferred_ap(ranking: Sequence[str], pool: Mapping[str, tuple[str, int]]) -> float:
    """`pool` maps a shot to its stratum and judgement, where -1 means pooled but not judged."""
    whole = _Tally()
    above = _Tally()
    for (stratum, judgement), count in Counter(pool.values()).items():
        whole.add(stratum, judgement, count)
    estimated_relevant = sum(count * whole.stands_for(stratum) for stratum, count in whole.relevant.items())
    total = 0.0
    for rank, shot in enumerate(ranking[:DEPTH], 1):
        if shot in pool:
            stratum, judgement = pool[shot]
            if judgement > 0:
                total += (1 + above.expected_relevant()) / rank * whole.stands_for(stratum)
            above.add(stratum, judgement)
    return total / min(estimated_relevant, DEPTH) if estimated_relevant else 0.0


class _Tally:
    def __init__(self) -> None:
        self.pooled: Counter[str] = Counter()
        self.judged: Counter[str] = Counter()
        self.relevant: Counter[str] = Counter()

    def add(self, stratum: str, judgement: int, count: int = 1) -> None:
        self.pooled[stratum] += count
        if judgement >= 0:
            self.judged[stratum] += count
        if judgement > 0:
            self.relevant[stratum] += count

    def stands_for(self, stratum: str) -> float:
        return self.pooled[stratum] / self.judged[stratum]

    def expected_relevant(self) -> float:
        return sum(count * (self.relevant[s] + 1e-5) / (self.judged[s] + 3e-5) for s, count in self.pooled.items())
