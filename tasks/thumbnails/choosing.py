"""Choosing a thumbnail's clips from a video's vectors, by the recipe's model, and only clips fit to publish."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelmill.data_catalog.constants import CLIP_SECONDS
from reelmill.data_catalog.model_store import find_model
from reelmill.data_catalog.recipe import Recipe
from reelmill.data_catalog.schemas import colour_grids
from reelmill.data_catalog.store import Store
from reelmill.models import backdrops, flaws, scenes, zero_shot
from reelmill.models.encoders.contract import EncoderId
from reelmill.models.expected_f1 import how_many
from reelmill.tasks.search import spaces
from reelmill.tasks.search.joined_features import joined_blocks
from reelmill.tasks.search.recipe_features import encoder_of, space_of
from reelmill.tasks.thumbnails.joint_space import JointSpace

ZERO_SHOT = "zero-shot"
SLIVER_S = 0.5  # a shorter last clip only flickers in a preview
# In merit, behind the best clip of the same set: for one that is empty where that is not, or the reverse; for any.
BEHIND = 0.033
FAR_BEHIND = 0.06
TYPICAL = 0.01  # it only breaks ties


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


class Weighed(NamedTuple):
    """For each clip, what `Chooser.worth` and `Chooser.odds` give."""

    worth: np.ndarray
    odds: np.ndarray | None  # none without a sentence


@dataclass(frozen=True)
class Choice:
    clips: list[int]  # ascending
    matched: bool | None  # none without a sentence, or for a model that cannot tell
    sentence: np.ndarray | None  # if it chose them
    weighed: Weighed | None = None  # for that sentence


@dataclass(frozen=True)
class Chooser:
    method: str  # as scores name it
    name: str  # as the `thumbnails` table records it
    features: list[str]
    text: EncoderId
    most: int
    space: JointSpace | None  # of its features and sentences, if they have one
    trained_odds: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None

    def choose(self, sequence: ClipSequence, sentence: np.ndarray | None) -> Choice:
        """Without a sentence, or with one that nothing matches, the most representative clips."""
        vectors = np.asarray(sequence.vectors, np.float32)
        fit = sequence.severity == sequence.severity.min()
        matched = None
        if sentence is not None:
            sentence = sentence.astype(np.float32)
            merits = self.worth(sequence, sentence)
            odds = self.odds(sequence, sentence)
            matched = bool(sentence.any()) and (self.space.has_match(merits[fit]) if self.space else None)
        if sentence is None or matched is False:
            ranked = zero_shot.representative(vectors, fit & ~_idle(sequence, fit), self.most)
            return Choice(sorted(self._distinct(sequence, vectors, ranked, reach=0)), matched, None)
        ranked = np.flatnonzero(fit)[np.argsort(-odds[fit], kind="stable")]
        if self.space:
            ranked = ranked[~_lack_the_subject(sequence, merits, ranked, self.most)]
        chosen = self._distinct(sequence, vectors, ranked, reach=self.most - 1)
        clips = sorted(chosen[: how_many(odds, chosen)] if self.space else chosen)
        return Choice(clips, matched, sentence, Weighed(merits, odds))

    def weigh(self, sequence: ClipSequence, sentence: np.ndarray | None) -> Weighed:
        odds = self.odds(sequence, sentence) if self.space and sentence is not None else None
        return Weighed(self.worth(sequence, sentence), odds)

    def worth(self, sequence: ClipSequence, sentence: np.ndarray | None) -> np.ndarray:
        """Each clip's merit for the sentence. Failing that, something is worth more than an empty set."""
        vectors = np.asarray(sequence.vectors, np.float32)
        if self.space and sentence is not None:
            return self.space.merits(vectors, sentence)
        return np.asarray(TYPICAL * (vectors @ vectors.mean(axis=0)) - FAR_BEHIND * backdrops.idle(sequence.colours))

    def odds(self, sequence: ClipSequence, sentence: np.ndarray) -> np.ndarray:
        """For each clip, the logarithm of the odds that it belongs in the thumbnail."""
        vectors = np.asarray(sequence.vectors, np.float32)
        if self.trained_odds:
            return self.trained_odds(vectors, sentence)
        assert self.space
        chances = scenes.chances(
            vectors, sequence.colours, self.space.cosines(vectors, sentence), self.space.hubness(vectors)
        )
        return np.asarray(np.log(chances + 1e-30) - np.log(1 + 1e-9 - chances))

    def _distinct(self, sequence: ClipSequence, vectors: np.ndarray, ranked: np.ndarray, reach: int) -> list[int]:
        chosen: list[int] = []
        while len(ranked) and len(chosen) < self.most:
            chosen.append(int(ranked[0]))
            ranked = ranked[1:]
            if sequence.colours[chosen[-1]].any() and len(ranked):
                ranked = ranked[~flaws.is_duplicate(sequence.colours, vectors, chosen[-1], ranked, reach)]
        return chosen


def chooser_of(store: Store, recipe: Recipe) -> Chooser:
    settings = recipe.thumbnails
    most = settings.max_clips
    ending = f"top-{settings.max_clips}"
    if not settings.revision:
        space = encoder_of(recipe)
        name = f"{ZERO_SHOT}-{zero_shot.VERSION}/{space.name}/{ending}"
        return Chooser(ZERO_SHOT, name, [space.name], space, most, JointSpace(store, space_of(recipe)))
    card = find_model(store, str(settings.model), settings.revision)
    model = EncoderId(card.kind, card.name, card.revision)
    joint = spaces.joint_features(card.features) if card.settings["variant"] == "joint" else None
    return Chooser(
        card.name,
        f"{model.name}-{zero_shot.VERSION}/{ending}",
        [spaces.identity_of(features).name for features in card.features],
        spaces.identity_of(joint) if joint else model,
        most,
        JointSpace(store, joint) if joint else None,
        lambda *arguments: spaces.trained(store, model)[1].odds(*arguments),
    )


def _idle(sequence: ClipSequence, among: np.ndarray) -> np.ndarray:
    is_idle = np.zeros(len(sequence), bool)
    is_idle[among] = backdrops.idle(sequence.colours[among])
    return is_idle


def _lack_the_subject(sequence: ClipSequence, merits: np.ndarray, ranked: np.ndarray, most: int) -> np.ndarray:
    """Being next to a good clip is no merit in the empty road that the car has left."""
    best = ranked[merits[ranked[:most]].argmax()]
    same_set = backdrops.same_set(sequence.colours, sequence.colours[best])
    is_idle = _idle(sequence, same_set)
    leeway = np.where(is_idle == is_idle[best], FAR_BEHIND, BEHIND)
    return np.asarray((same_set & (merits < merits[best] - leeway))[ranked])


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
