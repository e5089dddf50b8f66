"""Going back to a video's source file, and only if it still holds what was catalogued."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow.compute as pc

from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.filters import file_stamps, present
from reelmill.data_catalog.recipe import Limits
from reelmill.data_catalog.store import Store
from reelmill.tasks.decode.contract import DecoderCall, UnusableError
from reelmill.tasks.decode.process import call_in_decoder
from reelmill.tasks.ingest.discover import look_again
from reelmill.tasks.ingest.fetch import content_id, local_copy
from reelmill.tasks.ingest.source_files import SourceFile


def original(store: Store, video_id: str) -> str:
    for stamp in file_stamps(present(store.find("files", "video_id", [video_id]))):
        file = SourceFile("", *stamp)
        try:
            if (now := look_again(file)) == file:
                return file.path
            if now.size == file.size:
                with local_copy(file.path) as path:
                    if content_id(path) == video_id:
                        return file.path
        except FileNotFoundError:
            continue
    names = store.find("videos", "video_id", [video_id])["path"].to_pylist() or [video_id]
    if names == [video_id]:
        raise InputError(f"{video_id}: the catalog has no file of this video, so there is nothing to show")
    raise InputError(
        f"{names[0]}: the file has gone or changed since it was catalogued; restore it, or run reelmill again"
    )


def from_original[T](
    store: Store, video_id: str, apart: Limits | None, function: Callable[..., T], *arguments: Any
) -> T:
    """`function(path, *arguments)`. With `apart`, in a decoder process that is held to those limits."""
    path = original(store, video_id)
    return from_file(path, path, apart, function, *arguments)


def from_file[T](path: str, name: str, apart: Limits | None, function: Callable[..., T], *arguments: Any) -> T:
    """As `from_original`, for a file that may be a copy. Errors call it `name`."""
    try:
        if apart is None:
            return function(path, *arguments)
        call = DecoderCall(function, (path, *arguments))
        result: T = call_in_decoder(call, timeout_s=apart.decoder_timeout_s, memory_gib=apart.decoder_memory_gib)
        return result
    except UnusableError as error:
        raise InputError(f"{name}: {error.message}") from error


def refuse_to_overwrite(store: Store, out: Path) -> None:
    for files in map(store.read, ("files", "removed", "rejects") if out.exists() else ()):
        namesakes = files.filter(pc.equal(files["size"], out.stat().st_size))
        if any(os.path.exists(path) and out.samefile(path) for path in namesakes["path"].to_pylist()):
            raise InputError(f"{out}: this is a video of the archive, and would be overwritten; choose another name")
