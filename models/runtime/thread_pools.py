"""BLAS and Arrow start a thread for each of the host's cores, and a container's quota then throttles them all."""

import functools
import os

import pyarrow as pa
from threadpoolctl import ThreadpoolController

from reelmill.models.runtime.machine import usable_cores


@functools.cache
def fit_thread_pools() -> None:
    """For the whole process. A pool that is smaller already stays as it is."""
    cores = usable_cores()
    if cores >= (os.cpu_count() or 1):
        return
    pa.set_cpu_count(min(cores, pa.cpu_count()))
    for library in ThreadpoolController().select(user_api="blas").lib_controllers:
        library.set_num_threads(min(cores, library.num_threads))
