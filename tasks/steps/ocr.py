"""The text on screen in each video, and when it is up."""

from collections.abc import Iterator

import numpy as np

from reelmill.data_catalog.recipe import OcrSettings
from reelmill.data_catalog.schemas import SCHEMAS
from reelmill.tasks.steps.context import StepContext
from reelmill.tasks.steps.contract import Frames, Row, Step
from reelmill.tasks.steps.video import Video


class Ocr(Step):
    name = "ocr"
    table = "screen_text"
    Settings = OcrSettings
    schema = SCHEMAS["screen_text"]
    text_column = "text"
    extra = "ocr"
    clips_in_a_batch = 256

    def __init__(self, settings: OcrSettings) -> None:
        super().__init__(settings)
        # From the middle of each clip, so that a row's times are off by half a clip at most, and are those of clips.
        self._frames = Frames(settings.side, settings.every_s, from_s=settings.every_s / 2)
        self.needs = (self._frames,)

    def load(self, context: StepContext) -> None:
        from reelmill.models.ocr.networks import Networks

        self._networks = Networks()

    def process(self, video: Video) -> Iterator[Row]:
        from reelmill.models.ocr.appearances import appearances
        from reelmill.models.ocr.reader import Reader

        reader = Reader(self._networks)
        every_s = self._frames.every_s
        frames = (
            (time_s // every_s * every_s, reader.read(np.asarray(picture)))
            for time_s, picture in video.frames(self._frames)
        )
        for each in appearances(frames, video.duration_s):
            reading = each.line.reading
            yield {"start_s": each.start_s, "end_s": each.end_s, "text": reading.text, "confidence": reading.confidence}
