"""Choosing a thumbnail's clips from a video's vectors, by the recipe's model, and only clips fit to publish."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import SupportsFloat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelmill.data_catalog.constants import CLIP_SECONDS
from reelmill.data_catalog.encoder_settings import EncoderSettings
from reelmill.data_catalog.model_store import find_model
from reelmill.data_catalog.recipe import Recipe
from reelmill.data_catalog.schemas import colour_grids
from reelmill.data_catalog.store import Store
from reelmill.models import flaws, zero_shot
from reelmill.models.encoders.contract import EncoderId
from reelmill.tasks.search import spaces
from reelmill.tasks.search.joined_features import joined_blocks
from reelmill.tasks.search.recipe_features import encoder_of, space_of

ZERO_SHOT = "zero-shot"
SLIVER_S = 0.5  # a shorter last clip only flickers in a preview


@dataclass(frozen=True)
class ClipSequence:
    """Clips in a row."""

    vectors: np.ndarray  # (clips, dim)
    severity: np.ndarray  # (clips,) of each one's flaw, or 0
    colours: np.ndarray  # (clips, cells), all zero for imported features

    def __len__(self) -> int:
        return len(self.vectors)

    def __getitem__(self, clips: slice | np.ndarray) -> "ClipSequence":
        return ClipSequence(self.vectors[clips], self.severity[clips], self.colours[clips])

    def unjudged(self) -> "ClipSequence":
        return ClipSequence(self.vectors, np.zeros_like(self.severity), np.zeros_like(self.colours))

    @classmethod
    def joined(cls, sequences: Sequence["ClipSequence"]) -> "ClipSequence":
        return cls(
            *(np.concatenate([getattr(sequence, part) for sequence in sequences]) for part in cls.__dataclass_fields__)
        )


@dataclass(frozen=True)
class Chooser:
    method: str  # as scores name it
    name: str  # as the `thumbnails` table records it
    features: list[str]
    text: EncoderId
    rank: Callable[[np.ndarray, np.ndarray, np.ndarray, int], np.ndarray]
    most: int
    cosine_scale: SupportsFloat = 0  # of its joint space, as a multiple of SigLIP's; 0 if it has none

    def choose(self, sequence: ClipSequence, sentence: np.ndarray | None, most: int = 0) -> list[int]:
        """Ascending. Without a sentence, or with one that the model cannot read, the most representative clips."""
        most = most or self.most
        vectors = np.asarray(sequence.vectors, np.float32)
        fit = sequence.severity == sequence.severity.min()
        if sentence is None or not sentence.any():
            ranked = zero_shot.representative(vectors, fit, most)
            reach = 0
        else:
            ranked = self.rank(vectors, sentence.astype(np.float32), fit, most)
            reach = most - 1
            if scale := float(self.cosine_scale):
                cosines = (vectors @ sentence.astype(np.float32))[ranked] / scale
                ranked = ranked[~zero_shot.lack_the_subject(cosines, sequence.colours[ranked], most)]
        chosen: list[int] = []
        while len(ranked) and len(chosen) < most:
            chosen.append(int(ranked[0]))
            ranked = ranked[1:]
            if sequence.colours[chosen[-1]].any() and len(ranked):
                ranked = ranked[~flaws.is_duplicate(sequence.colours, vectors, chosen[-1], ranked, reach)]
        return sorted(chosen)


def chooser_of(store: Store, recipe: Recipe) -> Chooser:
    settings = recipe.thumbnails
    most = settings.max_clips
    ending = f"top-{settings.max_clips}"
    if not settings.revision:
        space = encoder_of(recipe)
        name = f"{ZERO_SHOT}-{zero_shot.VERSION}/{space.name}/{ending}"
        scale = _CosineScale(store, space_of(recipe))

        def rank(vectors: np.ndarray, sentence: np.ndarray, allowed: np.ndarray, most: int) -> np.ndarray:
            return zero_shot.for_sentence(vectors, sentence, allowed, most, float(scale))

        return Chooser(ZERO_SHOT, name, [space.name], space, rank, most, scale)
    card = find_model(store, str(settings.model), settings.revision)
    model = EncoderId(card.kind, card.name, card.revision)
    joint = spaces.joint_features(card.features) if card.settings["variant"] == "joint" else None
    return Chooser(
        card.name,
        f"{model.name}/{ending}",
        [spaces.identity_of(features).name for features in card.features],
        spaces.identity_of(joint) if joint else model,
        lambda *arguments: spaces.trained(store, model)[1].rank(*arguments),
        most,
        _CosineScale(store, joint) if joint else 0,
    )


@dataclass(frozen=True)
class _CosineScale:
    """Looked up on use, so that a run with nothing to choose reads no trained model's weights."""

    store: Store
    space: EncoderSettings

    def __float__(self) -> float:
        return spaces.cosine_scale(self.store, self.space)


def clip_sequences(
    store: Store, features: Sequence[str], videos: pa.Table
) -> Iterator[tuple[str, float, ClipSequence]]:
    """Each video's id, duration and clips."""
    for block in joined_blocks(store, features, videos):
        looks = store.read_shard("looks", block.shard)
        kinds = pc.index_in(looks["flaw"], pa.array(list(flaws.SEVERITY))).to_numpy()
        severity = np.array(list(flaws.SEVERITY.values()))[kinds]
        colours = colour_grids(looks["colours"])
        firsts = pc.index_in(block.videos["video_id"], looks["video_id"]).to_pylist()
        for place, video in enumerate(block.videos.select(["video_id", "duration_s", "clips"]).to_pylist()):
            first = firsts[place]
            clips = video["clips"]
            seen = (np.zeros(clips, int), np.zeros((clips, colours.shape[1]), np.uint8))
            if first is not None:
                seen = severity[first : first + clips], colours[first : first + clips]
            if video["duration_s"] - (clips - 1) * CLIP_SECONDS < SLIVER_S:
                seen[0][-1] = max(seen[0][-1], flaws.SEVERITY["blurred"])
            yield video["video_id"], video["duration_s"], ClipSequence(block.of(place), *seen)
