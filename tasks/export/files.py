"""The file that a user names for an edit list or a cut."""

import os
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.store import Store
from reelmill.tasks.ingest.originals import refuse_to_overwrite


def check_out(store: Store, out: Path, suffixes: Collection[str]) -> None:
    """Before any work is done."""
    if out.suffix.lower() not in suffixes:
        raise InputError(f"{out}: cannot write this format; end the name with {', '.join(suffixes)}")
    if not out.parent.is_dir() or out.is_dir():
        raise InputError(f"{out}: its folder does not exist, or it is a folder itself; give a local file's path")
    if not os.access(out.parent, os.W_OK):
        raise InputError(f"{out}: its folder cannot be written to; choose another")
    refuse_to_overwrite(store, out)


@contextmanager
def written_whole(out: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `out` only if all goes well."""
    staged = out.absolute().with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield staged
        staged.replace(out)
    finally:
        staged.unlink(missing_ok=True)
