"""The cores and memory that this process may use."""

import psutil


def usable_cores(*, physical: bool = False) -> int:
    return psutil.cpu_count(logical=not physical) or 1


def available_memory_bytes() -> int:
    return int(psutil.virtual_memory().available)
