"""Prefect's settings go with each task. Packing and unpacking them cost more than many a task, so each is done once."""

import pickle
from collections.abc import Iterator, Mapping
from typing import Any

from prefect.context import SettingsContext, get_settings_context

from reelmill.models.loading import loaded_once


class SentSettings(Mapping[str, Any]):
    """The current ones, as Prefect packs them. They are unpacked where they are read, which fills in the rest."""

    def __init__(self) -> None:
        self._packed = pickle.dumps(get_settings_context().serialize())

    def sending(self) -> SettingsContext:
        """Tasks that are submitted within this take these along."""
        now = get_settings_context()
        return _Sending(profile=now.profile, settings=now.settings, sent=self)

    def __getitem__(self, field: str) -> Any:
        return getattr(_unpacked(self._packed), field)

    def __iter__(self) -> Iterator[str]:
        return iter(SettingsContext.model_fields)

    def __len__(self) -> int:
        return len(SettingsContext.model_fields)


class _Sending(SettingsContext):
    sent: SentSettings

    def serialize(self, include_secrets: bool = True) -> Any:
        return self.sent


@loaded_once(8)
def _unpacked(packed: bytes) -> SettingsContext:
    return SettingsContext(**pickle.loads(packed))
