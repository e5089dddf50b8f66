"""Reading a file so that a failing store is not taken for a damaged video."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any, cast

from reelmill.tasks.decode.container import open_file
from reelmill.tasks.decode.contract import OfflineError


class _WatchedFile(io.RawIOBase):
    """Keeps the store's failure, which FFmpeg and Pillow would report as damage, or as the file's end."""

    def __init__(self, file: IO[bytes], tick: Callable[[], None]) -> None:
        self._file = file
        self._tick = tick
        self.name = getattr(file, "name", "")  # FFmpeg's probe weighs the suffix
        self.failure: Exception | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        self._tick()
        try:
            data = b"" if self.failure else self._file.read(len(buffer))
        except Exception as error:  # botocore's and aiohttp's errors are no OSError
            self.failure = error
            return 0
        buffer[: len(data)] = data
        return len(data)


@contextmanager
def watched_file(path: str, tick: Callable[[], None], block_bytes: int) -> Iterator[IO[bytes]]:
    try:
        file = open_file(path, block_bytes)
    except Exception as error:
        raise offline(path, error) from error
    with file:
        watched = _WatchedFile(file, tick)
        try:
            yield cast(IO[bytes], watched)
        finally:
            if watched.failure:
                raise offline(path, watched.failure) from watched.failure


def offline(path: str, error: Exception) -> OfflineError:
    return OfflineError(f"{path}: it cannot be read now ({type(error).__name__}: {error}); bring it back online")
