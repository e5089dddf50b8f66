"""Trying the catalog and the sources from this machine, and changing neither."""

import os
import tempfile
import uuid
from pathlib import Path

from reelmill.data_catalog.errors import SurroundingsError
from reelmill.data_catalog.filters import present
from reelmill.data_catalog.location import Folder, filesystem, is_url
from reelmill.data_catalog.lock import WRITERS
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.wording import counted
from reelmill.data_catalog.writer import check_can_hold_catalog
from reelmill.tasks.ingest.discover import discover, wants_images
from reelmill.tasks.ingest.source_files import SourceFile
from reelmill.tasks.ingest.stalls import with_stall_timeout
from reelmill.tasks.report.findings import Finding, Findings

ACCESS_REMEDY = "check the mount and its permissions, or the network and the credentials"


def try_writing(catalog: str) -> None:
    """A catalog that is yet to be made is not made by this."""
    if is_url(catalog):
        probe = f"{WRITERS}/.{uuid.uuid4().hex}"
        Folder(catalog).write(probe)
        Folder(catalog).delete(probe)
        return
    writers = Path(catalog, WRITERS)
    tempfile.TemporaryFile(dir=next(filter(os.path.exists, (writers, *writers.parents)))).close()


def check_catalog(findings: Findings, store: Store, *, must_exist: bool = False) -> bool:
    """Whether there is a catalog that can be read."""
    is_readable = False

    def tried() -> str:
        nonlocal is_readable
        if store.exists():
            store.check_exists()
            store.check_nothing_lost()
            state = counted(len(present(store.read("videos"))), "video")
            is_readable = True
        elif must_exist:
            raise SurroundingsError(f"{store.url}: this machine sees no catalog there; give it the same mounts")
        else:
            check_can_hold_catalog(store)
            state = "no catalog yet"
        try_writing(store.url)
        return f"{state}, and it can be written"

    findings.attempt("catalog", store.url, ACCESS_REMEDY, tried)
    return is_readable


def check_source(findings: Findings, store: Store | None, source: str, *, images: bool) -> SourceFile | None:
    """One of its files, for the workers to try."""

    def tried() -> tuple[int, list[str], SourceFile | None]:
        listing = discover(source, images or bool(store and wants_images(store, source)))
        sample = next((file for file in listing.files if file.size and file.path not in listing.archived), None)
        if sample:
            _read(sample)
        return len(listing.files), listing.unreadable, sample

    found = findings.attempt("source", source, ACCESS_REMEDY, tried, lambda found: counted(found[0], "file"))
    _, unreadable, sample = found or (0, [], None)
    if unreadable:
        detail = f"{unreadable[0]} ({len(unreadable):,} in all): cannot be read; check its permissions or link"
        findings.append(Finding("source", "warning", detail))
    return sample


def check_sample(findings: Findings, sample: SourceFile) -> None:
    findings.attempt("source", sample.source, "give it the same mounts and credentials", lambda: _read(sample))


def _read(file: SourceFile) -> str:
    fs, path = filesystem(file.path)
    with_stall_timeout(file.path, lambda _: fs.cat_file(path, start=0, end=1))
    return "it can be read"
