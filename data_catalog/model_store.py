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


def save_model(store: Store, card: Card, weights: dict[str, np.ndarray], plot: bytes, video_ids: Iterable[str]) -> Card:
    """Needs no lock: the files are new, and the card, which makes them a model, comes last."""
    data = safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in weights.items()})
    card = card.model_copy(update={"revision": _revision(data, card)})
    files = {"safetensors": data, "png": plot, "videos": "\n".join(_hashed(video_ids)).encode()}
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


def _hashed(video_ids: Iterable[str]) -> list[str]:
    """So that the list does not name a video that was removed."""
    return [hashlib.sha256(video_id.encode()).hexdigest()[:16] for video_id in video_ids]


def _revision(weights: bytes, card: Card) -> str:
    digest = hashlib.sha256(weights)
    digest.update(repr([feature.revision for feature in card.features]).encode())
    return digest.hexdigest()[:16]
