"""Converted models in the cache: made once, proved at every load, and made again if they are damaged.

Hashing a model takes too long to do at every load. It is done whenever one of two quick checks fails:
- Before loading, the files must be unchanged since they last matched their checksums.
- Once loaded, the model must answer a fixed input exactly as it did then. This finds what a disk spoils silently.

Another CPU rounds differently. Its first answer is new, the checksums then hold, and that answer is kept as well.
So machines can share a cache, and the comparison needs no tolerance in which damage could hide.
"""

import hashlib
import json
import logging
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from filelock import FileLock

from reelmill.models.cache import cache_folder, writable_folder
from reelmill.models.encoders.contract import ModelError
from reelmill.models.runtime import receipts

FOLDER = "graphs-6"  # raise the number when a conversion changes, so that its results are made again
CHECKSUMS = ".checksums"
LOCK = ".lock"

log = logging.getLogger(__name__)


def load_converted[T](
    name: str, convert: Callable[[Path], object], load: Callable[[Path], T], answer: Callable[[T], Iterable[object]]
) -> T:
    """`convert` fills a folder with files, and `load` reads it. `answer` runs the model on a fixed input."""
    try:
        return _proved(cache_folder() / FOLDER / name, load, answer)
    except Exception as error:  # it is absent or damaged, and each runtime has errors of its own
        log.debug("%s: %r", name, error)
    folder = writable_folder(f"{FOLDER}/{name}")
    with FileLock(folder / LOCK):
        try:
            return _proved(folder, load, answer)  # another process may have made it meanwhile
        except Exception:
            if (folder / CHECKSUMS).exists():
                log.warning("%s: this cached model is damaged, so it is converted again", folder)
        _rebuild(folder, convert)
        return _proved(folder, load, answer)


def _proved[T](folder: Path, load: Callable[[Path], T], answer: Callable[[T], Iterable[object]]) -> T:
    files_receipt = receipts.receipt_for([folder / CHECKSUMS, *_files(folder)])
    unchanged = receipts.exists(files_receipt)
    if not unchanged:  # first, because a damaged file can crash a runtime
        _check(folder)
        receipts.keep(files_receipt)
    model = load(folder)
    digest = hashlib.sha256(b"".join(np.asarray(part).tobytes() for part in answer(model))).hexdigest()
    answer_receipt = f"{files_receipt}.{digest[:32]}"
    if not receipts.exists(answer_receipt):
        if unchanged:
            _check(folder)
        receipts.keep(answer_receipt)
    return model


def _rebuild(folder: Path, convert: Callable[[Path], object]) -> None:
    """Old files are unlinked, not overwritten, as other processes may have them mapped. The checksums come last."""
    try:
        for file in [folder / CHECKSUMS, *_files(folder)]:
            file.unlink(missing_ok=True)
        convert(folder)
        (folder / CHECKSUMS).write_text(json.dumps(_checksums(folder)))
    except OSError as error:
        raise ModelError(
            f"{folder}: the model could not be converted ({error}); "
            "if the disk is full, make room, or set REELMILL_CACHE to another folder"
        ) from error


def _check(folder: Path) -> None:
    if json.loads((folder / CHECKSUMS).read_text()) != _checksums(folder):
        raise ModelError(f"{folder}: the files do not match their checksums; check the disk")


def _checksums(folder: Path) -> dict[str, str]:
    return {file.name: receipts.checksum(file) for file in _files(folder)}


def _files(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!.]*"))
