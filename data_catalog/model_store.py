"""Trained models: `models/<name>/<revision>.safetensors`, with a JSON card and a plot of its training.

A revision is a hash of the weights, so it never changes. Training under the same name adds another.
"""

import hashlib
from collections.abc import Collection, Iterable
from datetime import UTC, datetime
from typing import Any

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, Field

from reelmill.data_catalog.encoder_settings import EncoderSettings
from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.side_files import MODELS
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.training_settings import Kind


class Comparison(BaseModel):
    """With another model or a baseline, on the validation data."""

    rival: str
    measure: str
    ours: float
    theirs: float
    p: float  # one-sided: the chance of so large a gain, if there is none

    def __str__(self) -> str:
        return f"{self.rival} ({self.measure} {self.ours:.3f} against {self.theirs:.3f}, p = {self.p:.2g})"


class Card(BaseModel):
    name: str
    kind: Kind
    revision: str = ""
    trained_at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    features: list[EncoderSettings]  # joined in this order
    settings: dict[str, Any]
    data: dict[str, Any]
    validation: dict[str, float]
    test: dict[str, float] = {}
    zero_shot: dict[str, float] = {}  # on the validation videos, of the SigLIP that it adapts
    history: list[dict[str, float]]
    stopped_by: str
    problems: list[str] = []  # why it does not work
    losses: list[str] = []  # why it should not take the place of what served when a run trained it
    comparisons: dict[str, Comparison] = {}  # by the revision of what served when it was trained
    asked: str | None = None  # stands for the recipe's settings, if a run trained it

    @property
    def objections(self) -> list[str]:
        """To its going live unasked."""
        return [*self.problems, *self.losses]


def save_model(
    store: Store,
    card: Card,
    weights: dict[str, np.ndarray],
    plot: bytes,
    trained_on: Collection[str],
    held_out: Collection[str],
) -> Card:
    """Needs no lock: the files are new, and the card, which makes them a model, comes last."""
    data = safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in weights.items()})
    card = card.model_copy(update={"revision": _revision(data, card)})
    lists = {"videos": [*trained_on, *held_out], "validation": held_out}
    files = {
        "safetensors": data,
        "png": plot,
        **{name: "\n".join(_hashed(ids)).encode() for name, ids in lists.items()},
    }
    for suffix, contents in {**files, "json": card.model_dump_json(indent=2).encode()}.items():
        store.side_files.write_whole(f"{MODELS}/{card.name}/{card.revision}.{suffix}", contents)
    return card


def list_models(store: Store, name: str | None = None) -> list[Card]:
    """Newest first."""
    files = [
        f"{MODELS}/{model}/{file}"
        for model in ([name] if name else store.side_files.listing(MODELS))
        for file in store.side_files.listing(f"{MODELS}/{model}")
        if file.endswith(".json")
    ]
    cards = [Card.model_validate_json(store.side_files.read(file)) for file in files]
    return sorted(cards, key=lambda card: card.trained_at, reverse=True)


def find_model(store: Store, name: str, revision: str | None = None) -> Card:
    for card in list_models(store, name):
        if revision in (None, card.revision):
            return card
    known = ", ".join(dict.fromkeys(card.name for card in list_models(store)))
    raise InputError(
        f"{store.url}: it has no model {name}{f' of revision {revision}' if revision else ''}; "
        f"{f'name one of {known}, or ' if known else ''}make it with `reelmill train`"
    )


def read_weights(store: Store, card: Card) -> dict[str, np.ndarray]:
    name = f"{MODELS}/{card.name}/{card.revision}.safetensors"
    data = store.side_files.read(name) if store.side_files.exists(name) else b""
    if _revision(data, card) != card.revision:
        raise InputError(f"{store.url}/{name}: these are not the weights that were trained; restore them from a backup")
    return safetensors.numpy.load(data)


def may_have_learned_from(store: Store, card: Card, video_ids: Collection[str]) -> bool:
    """A model of format 1 has no list of its videos, so any may be among them."""
    name = f"{MODELS}/{card.name}/{card.revision}.videos"
    if not (video_ids and store.side_files.exists(name)):
        return bool(video_ids)
    return not set(store.side_files.read(name).decode().split()).isdisjoint(_hashed(video_ids))


def held_out_of(store: Store, card: Card) -> list[str] | None:
    """The catalog's videos that it was validated on, if it has a list of them."""
    if not store.side_files.exists(name := f"{MODELS}/{card.name}/{card.revision}.validation"):
        return None
    listed = set(store.side_files.read(name).decode().split())
    ids = store.read("videos")["video_id"].to_pylist()
    return [video_id for video_id, hashed in zip(ids, _hashed(ids), strict=True) if hashed in listed]


def _hashed(video_ids: Iterable[str]) -> list[str]:
    """So that the list does not name a video that was removed."""
    return [hashlib.sha256(video_id.encode()).hexdigest()[:16] for video_id in video_ids]


def _revision(weights: bytes, card: Card) -> str:
    digest = hashlib.sha256(weights)
    digest.update(repr([feature.revision for feature in card.features]).encode())
    return digest.hexdigest()[:16]
