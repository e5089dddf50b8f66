"""The objects in each clip's keyframe."""

import itertools
from collections.abc import Iterator

import numpy as np

from reelmill.data_catalog.recipe import ObjectSettings
from reelmill.data_catalog.schemas import SCHEMAS
from reelmill.tasks.decode.stillness import Novelty, Stillness
from reelmill.tasks.steps.context import StepContext
from reelmill.tasks.steps.contract import Row
from reelmill.tasks.steps.pretrained import PretrainedStep
from reelmill.tasks.steps.video import Video

KEYFRAMES_AT_ONCE = 16


class Objects(PretrainedStep):
    name = "objects"
    Settings = ObjectSettings
    schema = SCHEMAS["objects"]
    needs = ("keyframes",)
    clips_in_a_batch = 64

    def made_with(self) -> list[str]:
        return self.made_with_options(f"min_score={self.settings.min_score}")

    def load(self, context: StepContext) -> None:
        from reelmill.models.detector import Detector

        self._detector = Detector(self.identity, device=context.device, exact=self.is_exact)

    def process(self, video: Video) -> Iterator[Row]:
        stillness = Stillness(allow_noise=not self.is_exact)
        for clips in map(dict, itertools.batched(enumerate(video.keyframes()), KEYFRAMES_AT_ONCE)):
            new = [clip for clip in clips if stillness.judge(clip, [np.asarray(clips[clip])[None]]) is not Novelty.SEEN]
            found = self._detector.detect([clips[clip] for clip in new], self.settings.min_score)
            for clip in clips:
                if clip in new:
                    objects = next(found)
                yield from ({"clip": clip, **each} for each in objects)
