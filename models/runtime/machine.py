"""The cores and memory that this process may use: the host's, cut by affinity and by every cgroup above it.

Dask's and loky's functions miss a limit on a parent cgroup, which is where systemd and Slurm put theirs.
"""

import functools
import math
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

MEMBERSHIPS = Path("/proc/self/cgroup")
CGROUPS = Path("/sys/fs/cgroup")
# The files of the limit and the usage, and the prefix in `memory.stat`. Version 2 comes first.
MEMORY_FILES = (
    ("memory.max", "memory.current", ""),
    ("memory.high", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)


def usable_cores(*, physical: bool = False) -> int:
    limits = [psutil.cpu_count(logical=not physical) or psutil.cpu_count() or 1, *_cpu_quotas()]
    if hasattr(process := psutil.Process(), "cpu_affinity"):  # macOS has none
        limits.append(len(process.cpu_affinity()))
    return int(min(limits))


def available_memory_bytes() -> int:
    """What can be taken now. Cached files count as free, as they do for the host."""
    limits = [psutil.virtual_memory().available]
    for group in _cgroups("memory"):
        for limit, usage, prefix in MEMORY_FILES:
            with suppress(OSError, ValueError):  # the other version's file, or `max`
                free = int((group / limit).read_text()) - int((group / usage).read_text())
                counts = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
                cached = sum(int(counts.get(f"{prefix}{kind}_file", 0)) for kind in ("active", "inactive"))
                limits.append(max(0, free + cached))
    return int(min(limits))


@functools.cache  # each query asks
def _cpu_quotas() -> list[int]:
    quotas = []
    for group in _cgroups("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):  # the other version's file, or `max`
                quota, period = (int(word) for name in names for word in (group / name).read_text().split())
                if quota > 0:
                    quotas.append(math.ceil(quota / period))
    return quotas


def _cgroups(controller: str) -> list[Path]:
    """This process's own, and those above it. A container may see its own at the top, and no others."""
    groups = []
    for line in MEMBERSHIPS.read_text().splitlines() if MEMBERSHIPS.exists() else []:
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            top = CGROUPS / controller if controllers else CGROUPS
            own = PurePosixPath(path.lstrip("/"))
            groups += [top / group for group in (own, *own.parents)]
    return groups
