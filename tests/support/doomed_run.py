"""Runs of the real command line that can be killed at a chosen point, without each paying for the imports.

Each line of stdin is JSON: [arguments, kill at the n-th write or null, kill after seconds or null].
The run's exit status comes back on stdout.
"""

import itertools
import json
import os
import signal
import sys
import threading

import reelmill.flows.catalog
import reelmill.models.encoders.siglip
from reelmill.cli import main
from reelmill.data_catalog import stamps, writer
from reelmill.data_catalog.location import Folder
from reelmill.flows.runtime import dispatch
from reelmill.tasks.ingest import batches, commit_buffer, extract

assert reelmill.flows.catalog and reelmill.models.encoders.siglip
# Many shards, commits and checkpoints from a little footage.
batches.SHARD_CLIPS = 12
stamps.FEW_SHARDS = 0
writer.SUMMARISE_EVERY = 5
commit_buffer.COMMIT_EVERY_S = 0
dispatch.BATCH_FILES = 2
extract.CHECKPOINT_CLIPS = 4


def die():
    os.killpg(0, signal.SIGKILL)


def doom(at_write):
    """Every table file is put in place by `move`, so the points before and after each cover a whole commit."""
    points = itertools.count()
    real = Folder.move

    def move(self, name, to):
        counted = not to.startswith(("_writers", "_runs", "reports"))
        if counted and next(points) == at_write:
            die()
        real(self, name, to)
        if counted and next(points) == at_write:
            die()

    Folder.move = move


for line in sys.stdin:
    arguments, at_write, after_s = json.loads(line)
    if pid := os.fork():
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
        continue
    os.setpgid(0, 0)
    os.dup2(2, 1)
    doom(at_write)
    if after_s:
        threading.Timer(after_s, die).start()
    sys.argv = ["reelmill", *arguments]
    try:
        main()
    except SystemExit as ending:
        os._exit(ending.code)
