"""`shots: true`."""

from collections.abc import Sequence

from reelmill.data_catalog.schemas import SCHEMAS
from reelmill.tasks.steps.contract import Row, Step
from reelmill.tasks.steps.video import Video


class Shots(Step):
    name = "shots"
    schema = SCHEMAS["shots"]
    needs = ("source",)
    clips_in_a_batch = 256

    def process(self, video: Video) -> Sequence[Row]:
        from reelmill.tasks.shots.whole_video import find_shots

        return video.skim(find_shots, video.duration_s)
