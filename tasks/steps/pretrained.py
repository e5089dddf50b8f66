"""What the steps that run a model from the hub have in common."""

from typing import Any

from reelmill.data_catalog.encoder_settings import DEFAULT_REVISION
from reelmill.models.encoders.contract import EncoderId
from reelmill.models.runtime import hub
from reelmill.tasks.steps.contract import Step


class PretrainedStep(Step):
    """Its settings have a `model`, a `revision` and a `precision`."""

    wants_gpu = True
    extra = "torch"  # which converts the model

    @property
    def identity(self) -> EncoderId:
        return EncoderId("", self.settings.model, str(self.settings.revision))

    @property
    def is_exact(self) -> bool:
        return bool(self.settings.precision == "fp32")

    def pinned_settings(self) -> Any:
        revision = self.settings.revision or "main"
        if len(revision) != len(DEFAULT_REVISION):
            revision = hub.current_revision(self.settings.model, revision)
        return self.settings.model_copy(update={"revision": revision})

    def made_with_options(self, options: str) -> list[str]:
        """What was made in fp32 is good enough for any precision."""
        exact = f"{self.settings.revision} {options}"
        return [exact] if self.is_exact else [exact, f"{exact} auto"]
