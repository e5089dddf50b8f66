"""Rendering every stored thumbnail into `previews/<video id>/`."""

import hashlib
from collections.abc import Iterator
from pathlib import PurePosixPath

from reelmill.data_catalog.recipe import PreviewSettings
from reelmill.data_catalog.store import open_store
from reelmill.tasks.steps.context import StepContext
from reelmill.tasks.steps.contract import Row, Step
from reelmill.tasks.steps.video import Video
from reelmill.tasks.thumbnails.choosing import chooser_of
from reelmill.tasks.thumbnails.one_thumbnail import poster_span
from reelmill.tasks.thumbnails.picks import Subject, spans_of


class Previews(Step):
    name = "previews"
    Settings = PreviewSettings
    needs = ("thumbnails", "source")
    files = "preview-*"
    fills = "thumbnails.preview"
    clips_in_a_batch = 512

    def made_with(self) -> list[str]:
        """A change in what is found shows in the thumbnails, so the queries count only where they choose rows."""
        return [self.settings.format] if self.settings.videos else super().made_with()

    def load(self, context: StepContext) -> None:
        self._store = open_store(context.catalog)
        self._queries = {" ".join(query.split()) for query in self.settings.queries}

    def process(self, video: Video) -> Iterator[Row]:
        for row in video.rows("thumbnails"):
            if self.settings.videos or row["sentence"] in self._queries:
                name = f"{_stem(row)}.{self.settings.format}"
                yield {"preview": video.keep(name) or video.save(name, self._rendered(video, row))}
            else:
                yield {"preview": row["preview"] and video.keep(PurePosixPath(row["preview"]).name)}

    def _rendered(self, video: Video, row: Row) -> bytes:
        from reelmill.tasks.thumbnails.render import render

        subject = Subject(*(row[key] for key in Subject._fields))
        spans = spans_of(subject, row["clips"], video.duration_s)
        if self.settings.format == "jpg":
            chooser = chooser_of(self._store, self._store.manifest().active)
            spans = [poster_span(self._store, chooser, subject, row["clips"])]
        return video.decode(render, video.duration_s, spans, self.settings.format)


def _stem(row: Row) -> str:
    shows = repr([row[key] for key in ("start_s", "end_s", "sentence", "clips")])
    return f"preview-{hashlib.sha256(shows.encode()).hexdigest()[:12]}"
