"""What is said in each video, and when."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from reelmill.data_catalog.recipe import SpeechSettings
from reelmill.data_catalog.schemas import SCHEMAS
from reelmill.models.loading import loaded_once
from reelmill.tasks.steps.context import StepContext
from reelmill.tasks.steps.contract import Row
from reelmill.tasks.steps.pretrained import PretrainedStep
from reelmill.tasks.steps.video import Video

if TYPE_CHECKING:
    from reelmill.models.whisper.transcriber import Transcriber


class Speech(PretrainedStep):
    name = "speech"
    Settings = SpeechSettings
    schema = SCHEMAS["speech"]
    needs = ("sound",)
    clips_in_a_batch = 128

    def made_with(self) -> list[str]:
        return self.made_with_options(f"language={self.settings.language or 'auto'}")

    def load(self, context: StepContext) -> None:
        @loaded_once()
        def transcriber() -> "Transcriber":  # not before the first video that has sound
            from reelmill.models.whisper.transcriber import Transcriber

            return Transcriber(self.identity, device=context.device, exact=self.is_exact)

        self._transcriber = transcriber
        if context.is_trial:
            transcriber()

    def process(self, video: Video) -> Iterator[Row]:
        if len(sound := video.sound()):
            for start_s, end_s, text in self._transcriber().transcribe(sound, self.settings.language):
                yield {"start_s": start_s, "end_s": end_s, "text": text}
