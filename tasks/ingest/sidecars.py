"""Which video a file belongs to, by its name: `talk.de.srt` and `talk.mp4.srt` lie beside `talk.mp4`."""

import os
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from reelmill.data_catalog.location import filesystem
from reelmill.data_catalog.names import composed
from reelmill.tasks.decode.contract import is_image
from reelmill.tasks.ingest.discover import Listing
from reelmill.tasks.ingest.source_files import SourceFile


class Sidecar(NamedTuple):
    path: str
    beside: str  # the path of a copy of its video
    size: int

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def tags(self) -> list[str]:
        """What its name adds to the video's: `de` and `forced`, of `talk.de.forced.srt`."""
        *stem, suffix = self.beside.rpartition("/")[2].split(".")
        return [tag for tag in self.name.split(".")[max(len(stem), 1) : -1] if tag.lower() != suffix.lower()]

    def read(self) -> bytes:
        fs, path = filesystem(self.path)
        return bytes(fs.cat_file(path))


def paired(listing: Listing) -> Iterator[tuple[SourceFile, str]]:
    """Each sidecar with the path of its video. The longest name that fits wins, and case does not count."""
    videos = defaultdict(list)
    folders = {sidecar.path.rpartition("/")[0] for sidecar in listing.sidecars}
    for path in [*(file.path for file in listing.files), *listing.namesakes] if folders else ():
        folder, _, name = path.rpartition("/")
        if folder in folders and not is_image(name):
            name = composed(name).lower()
            for stem in {name, os.path.splitext(name)[0]}:
                videos[folder, stem].append(path)
    for sidecar in listing.sidecars:
        folder, _, name = sidecar.path.rpartition("/")
        stem = composed(name).lower().rpartition(".")[0]
        while stem and (folder, stem) not in videos:
            stem = stem.rpartition(".")[0]
        yield from ((sidecar, path) for path in videos.get((folder, stem), ()) if path not in listing.namesakes)
