"""Sentences and pictures as vectors of a recipe's joint space, be it pretrained or trained in the catalog."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from reelmill.data_catalog.encoder_settings import EncoderSettings
from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.model_store import Card, find_model, read_weights
from reelmill.data_catalog.store import Store
from reelmill.models import extras
from reelmill.models.encoders import load_encoder
from reelmill.models.encoders.contract import EncoderId
from reelmill.models.loading import loaded_once
from reelmill.models.vectors import evenly, unit
from reelmill.models.w2vvpp.space import W2vvSpace
from reelmill.tasks.search import sentence_cache
from reelmill.tasks.search.model_requirements import of_trained_model

MAX_QUERY_CHARACTERS = 10_000
CACHED_FROM = 64  # sentences at once: a file of captions, not a person's query
W2VV_SCALE = 4  # its cosines spread about this much wider than SigLIP's
BIAS_SAMPLE = CACHED_FROM + 16


class UnknownWordsError(InputError):
    """The model knows no word of a query."""


def identity_of(settings: EncoderSettings) -> EncoderId:
    assert settings.revision is not None, "choose_recipe pins the revision"
    own = settings.crops, settings.pca, settings.options
    return EncoderId(settings.family, settings.model, settings.revision, *own, package=settings.package)


@loaded_once(4)
def trained(store: Store, model: EncoderId) -> tuple[Card, Any]:
    """With its `W2vvSpace` or `Picker`."""
    card = find_model(store, model.model, model.revision)
    if card.kind == "w2vvpp":
        return card, space_from(store, card, read_weights(store, card))
    extras.require(*of_trained_model(card))
    from reelmill.models.guided_dvtg.picker import Picker

    return card, Picker(card.settings["variant"], read_weights(store, card))


def cosine_scale(store: Store, space: EncoderSettings) -> float:
    """How widely a sentence's cosines spread there, as a multiple of SigLIP's. It reads a trained model's weights."""
    if space.cosine_scale:
        return space.cosine_scale
    card, model = trained(store, identity_of(space))
    return cosine_scale(store, card.features[0]) if model.keeps_scale else W2VV_SCALE


def space_from(store: Store, card: Card, weights: dict[str, np.ndarray]) -> W2vvSpace:
    has_siglip = "siglip" in card.settings["text"]
    return W2vvSpace(
        weights, functools.partial(encode_texts, store, joint_space(card.features)) if has_siglip else None
    )


def joint_features(features: Sequence[EncoderSettings]) -> EncoderSettings:
    """The first of them that also encodes sentences."""
    for settings in features:
        if settings.is_joint or settings.is_trained:
            return settings
    names = ", ".join(identity_of(settings).name for settings in features)
    raise InputError(f"{names}: this needs features that come with a text encoder; use SigLIP's, or a W2VV++ model's")


def joint_space(features: Sequence[EncoderSettings]) -> EncoderId:
    return identity_of(joint_features(features))


def encode_texts(
    store: Store, encoder: EncoderId, texts: Sequence[str], *, in_bulk: bool = False, cache: bool = True
) -> np.ndarray:
    """(texts, dim), with zeros for a text of which the model knows no word. `in_bulk` allows rounding, for training."""
    distinct = {text: row for row, text in enumerate(dict.fromkeys(texts))}
    short = [text[:MAX_QUERY_CHARACTERS] for text in distinct]
    if encoder.is_trained:
        extras.require(*of_trained_model(trained(store, encoder)[0]))
        model: Any = trained(store, encoder)[1]
        options = {"in_bulk": in_bulk, "cache": cache} if isinstance(model, W2vvSpace) else {}
        vectors = model.encode_sentences(short, **options)
    else:
        model = load_encoder(encoder)
        in_bulk = in_bulk and model.rounds_in_bulk
        encode = functools.partial(model.encode_sentences, **({"in_bulk": in_bulk} if model.rounds_in_bulk else {}))
        shelf = encoder.name + ("-int8" if in_bulk else "")
        worth_keeping = cache and len(short) >= CACHED_FROM
        vectors = sentence_cache.cached(store, shelf, encode, short) if worth_keeping else encode(short)
        if in_bulk:  # half of the rounding error is the same for every sentence, and a model would learn it
            errors = evenly(vectors, BIAS_SAMPLE) - encode_texts(store, encoder, evenly(short, BIAS_SAMPLE))
            vectors = unit(vectors - errors.mean(axis=0))
    return vectors[[distinct[text] for text in texts]]


def encode_queries(store: Store, encoder: EncoderId, queries: Sequence[str]) -> np.ndarray:
    """For what a person asks: a query that the model cannot read is an error, not an arbitrary ranking."""
    for query in queries:
        if not query.strip():
            raise InputError('the query is empty; describe what is on screen, as in "a dog on a beach"')
        if len(query) > MAX_QUERY_CHARACTERS:
            raise InputError(f"the query passes the limit of {MAX_QUERY_CHARACTERS:,} characters; shorten it")
    vectors = encode_texts(store, encoder, queries)
    for query, vector in zip(queries, vectors, strict=True):
        if not vector.any():
            raise UnknownWordsError(
                f"model {encoder.model} knows no word of {query[:80]!r}; use words like those of its training captions"
            )
    return vectors


@functools.lru_cache(64)
def inputs_of(store: Store, model: str, revision: str) -> tuple[EncoderSettings, ...]:
    """The features that a trained model takes. Its revision covers them, so its card is read once."""
    return tuple(find_model(store, model, revision).features)


def with_sources(store: Store, features: EncoderSettings) -> Iterator[EncoderSettings]:
    """These features, after all that they are made from."""
    if features.is_trained:
        for source in inputs_of(store, features.model, features.revision):
            yield from with_sources(store, source)
    yield features


def projected(store: Store, encoder: EncoderId, extracted: dict[EncoderId, np.ndarray]) -> np.ndarray:
    if encoder in extracted:
        return extracted[encoder]
    card, space = trained(store, encoder)
    return np.asarray(
        space.project(np.hstack([unit(projected(store, identity_of(f), extracted)) for f in card.features]))
    )
