import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from reelmill.models.loading import loaded_once

FORK_DURING_A_LOAD = """
import os, signal, threading
from reelmill.models.loading import loaded_once

parent, started = os.getpid(), threading.Event()

@loaded_once()
def load(name):
    if name == "slow":
        started.set()
        threading.Event().wait()
    return os.getpid()

load("model")
threading.Thread(target=load, args=["slow"], daemon=True).start()
started.wait()
if not os.fork():
    signal.alarm(20)
    os._exit(load("model") == parent)
raise SystemExit(os.waitstatus_to_exitcode(os.wait()[1]))
"""


def test_threads_share_one_load():
    @loaded_once()
    def load(name):
        time.sleep(0.05)
        return object()

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(load, "aabb"))) == 2


def test_a_process_forked_during_a_load_loads_its_own_model():
    subprocess.run([sys.executable, "-c", FORK_DURING_A_LOAD], check=True)
