"""The decoder process, but a file's name can make it crash, hang or eat memory."""

import os
import signal
import time
from pathlib import Path

from reelmill.tasks.decode import child

real_read_clips = child.read_clips


def read_clips(request, *callbacks):
    path = Path(request.path)
    for reply in real_read_clips(request, *callbacks):
        yield reply
        marker = path.with_suffix(".crashed")
        if path.stem == "crash" or (path.stem == "once" and not marker.exists()):
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        if path.stem == "grow":
            with path.open("ab") as file:
                file.write(b"more")
        hoard = b"x" * (600 * 1024**2 * (path.stem == "greedy"))
        if hoard or path.stem == "hang":
            time.sleep(60)


child.read_clips = read_clips
child.main()
