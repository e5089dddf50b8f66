"""The decoder process: pickled requests on stdin, pickled clips on stdout."""

import os
import pickle
import signal
import sys
import time

from reelmill.tasks.decode.clips import read_clips
from reelmill.tasks.decode.contract import CoresWanted, DecoderCall, OfflineError, UnusableError

SIGN_OF_LIFE_S = 0.5


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, and must not look like a crash
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # so that a library that prints cannot garble a reply
    last_sent = 0.0

    def send(reply: object) -> None:
        nonlocal last_sent
        pickle.dump(reply, replies)
        replies.flush()
        last_sent = time.monotonic()

    def tick() -> None:
        if time.monotonic() - last_sent > SIGN_OF_LIFE_S:
            send(None)

    def cores() -> int:
        send(CoresWanted())
        return int(pickle.load(sys.stdin.buffer))

    send(None)
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        try:
            if isinstance(request := pickle.load(sys.stdin.buffer), DecoderCall):
                send(request.function(*request.arguments, tick=tick))
                continue
            for reply in read_clips(request, tick, cores):
                send(reply)
        except (UnusableError, OfflineError, ImportError) as error:
            send(error)
        except Exception as error:
            send(UnusableError("unreadable", f"decoding failed ({error}); check that it plays, or copy it again"))


if __name__ == "__main__":
    main()
