"""Rendering every stored thumbnail into `previews/<video id>/`."""

import hashlib
from collections.abc import Iterator
from functools import cache, partial
from pathlib import PurePosixPath

from reelmill.data_catalog.recipe import PreviewSettings
from reelmill.data_catalog.store import open_store
from reelmill.tasks.steps.context import StepContext
from reelmill.tasks.steps.contract import Row, Step
from reelmill.tasks.steps.video import Video
from reelmill.tasks.thumbnails import picks
from reelmill.tasks.thumbnails.choosing import Choice, chooser_of
from reelmill.tasks.thumbnails.making import Maker


class Previews(Step):
    name = "previews"
    version = 2
    Settings = PreviewSettings
    needs = ("thumbnails", "source")
    files = "preview-*"
    fills = "thumbnails.preview"
    clips_in_a_batch = 512

    def made_with(self) -> list[str]:
        """A change in what is found shows in the thumbnails, so the queries count only where they choose rows."""
        return [",".join(self.settings.format)] if self.settings.videos else super().made_with()

    def load(self, context: StepContext) -> None:
        self._store = open_store(context.catalog)
        self._queries = {" ".join(query.split()) for query in self.settings.queries}

    def process(self, video: Video) -> Iterator[Row]:
        paths: list[str | None]
        for row in video.rows("thumbnails"):
            if self.settings.videos or row["sentence"] in self._queries:
                maker = cache(partial(self._maker, video, row))
                names = {kind: f"{self._stem(row)}.{kind}" for kind in self.settings.format}
                paths = [video.keep(name) or video.save(name, maker().make(kind).data) for kind, name in names.items()]
            else:
                stored = PurePosixPath(row["preview"] or "none")
                paths = [video.keep(stored.name), *(video.keep(f"{stored.stem}.{k}") for k in self.settings.format)]
            yield {"preview": paths[0]}

    def _maker(self, video: Video, row: Row) -> Maker:
        subject = picks.Subject(*(row[key] for key in picks.Subject._fields))
        chooser = chooser_of(self._store, self._store.manifest().active)
        is_followed = subject.sentence and row["matched"] is not False
        sentence = picks.stored_encoding(self._store, chooser, subject) if is_followed else None
        return Maker(self._store, chooser, subject, Choice(row["clips"], row["matched"], sentence), video.decode)

    def _stem(self, row: Row) -> str:
        shows = repr([self.version, *(row[key] for key in ("start_s", "end_s", "sentence", "clips"))])
        return f"preview-{hashlib.sha256(shows.encode()).hexdigest()[:12]}"
