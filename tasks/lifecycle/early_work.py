"""Bringing new videos as far as their steps, ahead of the stages that do so for the whole catalog.

Those stages still judge every video, so whatever turns out to be outdated by then is done again.
"""

from collections import deque
from collections.abc import Collection, Iterable, Sequence

import pyarrow as pa

from reelmill.data_catalog.filters import has_encoder
from reelmill.data_catalog.recipe import Recipe
from reelmill.data_catalog.runs import RunSummary
from reelmill.data_catalog.stored_features import by_shard
from reelmill.data_catalog.writer import Writer
from reelmill.tasks.ingest.kept import Wanted
from reelmill.tasks.lifecycle import sentences
from reelmill.tasks.lifecycle.survey import Survey
from reelmill.tasks.steps.contract import Frames, Step
from reelmill.tasks.steps.runner import Failed, StepRunner
from reelmill.tasks.steps.sidecar_files import follow_sidecars
from reelmill.tasks.thumbnails import picks
from reelmill.tasks.thumbnails.choosing import chooser_of
from reelmill.tasks.thumbnails.picks import Picked, SubjectBatch


def wanted_by(steps: Iterable[Step]) -> Wanted | None:
    needs = {need for step in steps for need in step.needs}
    reads_all = any(isinstance(need, Frames) or need in ("source", "sound", "sound_tracks") for need in needs)
    return Wanted(reads_all, "text_tracks" in needs) if reads_all or "text_tracks" in needs else None


class EarlyWork:
    def __init__(self, writer: Writer, survey: Survey, recipe: Recipe, summary: RunSummary, failed: Failed) -> None:
        """`recipe` is the run's, which may not be live yet. Thumbnails are chosen by the one that is."""
        self.runner = StepRunner(writer, summary, recipe, failed)
        self.live_recipe = writer.store.manifest().active
        self.to_pick: deque[SubjectBatch] = deque()
        self._writer = writer
        self._survey = survey
        self._summary = summary
        self._picking: dict[str, pa.Table] = {}  # by video: its row

    @property
    def unfinished(self) -> set[str]:
        return self.runner.unfinished.union(self._picking)

    def begin(self, video_ids: Collection[str]) -> None:
        """Those that are not committed are passed over."""
        store = self._writer.store
        videos = store.find("videos", "video_id", video_ids)
        if self._survey.sidecar_suffixes:
            follow_sidecars(self._writer, self._survey.listings)
        if picks.has_chooser(self.live_recipe) and any("thumbnails" in step.needs for step in self.runner.steps):
            can_pick = has_encoder(videos, *chooser_of(store, self.live_recipe).features)
            self._queue_picks(videos.filter(can_pick))
            videos = videos.filter(~can_pick)
        self.runner.add_new(videos)

    def take_picks(self, batches: Sequence[SubjectBatch], picked: Sequence[Picked] = ()) -> None:
        """With none, the videos go on to their other steps."""
        for each in picked:
            picks.store_picks(self._writer, each, self._summary)
        video_ids = dict.fromkeys(subject.video_id for batch in batches for subject in batch.subjects)
        self.runner.add_new(pa.concat_tables(map(self._picking.pop, video_ids)))

    def _queue_picks(self, videos: pa.Table) -> None:
        store = self._writer.store
        subjects = picks.subjects_of(store, videos, sentences.foreseen(store))
        for shard, here in by_shard(videos):
            video_ids = here["video_id"].to_pylist()
            self._picking.update({video_id: here.slice(place, 1) for place, video_id in enumerate(video_ids)})
            self.to_pick.append(SubjectBatch(shard, [each for video_id in video_ids for each in subjects[video_id]]))
