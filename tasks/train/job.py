"""What a training is asked to do, settled and checked before a worker is given it."""

import hashlib
import re
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from reelmill.data_catalog.encoder_settings import EncoderSettings
from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.model_store import list_models
from reelmill.data_catalog.recipe import NAME_PATTERN, Recipe
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.training_settings import (
    ROBERTA,
    SENTENCE_BLIND,
    TEXT_PARTS,
    DvtgSettings,
    Kind,
    W2vvSettings,
)
from reelmill.tasks.search.recipe_features import features_needed, features_of, search_space
from reelmill.tasks.search.spaces import identity_of, joint_space
from reelmill.tasks.train.examples import Labels, Splits, read_splits
from reelmill.tasks.train.word_files import located, stamp_of


@dataclass(frozen=True)
class TrainingContext:
    threads: int = 1
    device: str = "cpu"
    report: Callable[[float, list[dict[str, float]]], None] = lambda epochs, history: None
    is_cancelled: Callable[[], bool] = lambda: False
    count: Callable[[str, float, int], None] = lambda unit, done, total: None  # of the work before the first epoch
    began: float = field(default_factory=time.monotonic)


@dataclass(frozen=True)
class TrainingJob:
    catalog: str
    kind: Kind
    name: str
    settings: W2vvSettings | DvtgSettings
    features: tuple[EncoderSettings, ...]
    splits: Splits
    stamps: tuple[object, ...]
    recipes: tuple[Recipe, ...] = ()  # whose models it is compared with
    asked: str | None = None  # see `Card`
    must_beat: str | None = None  # a revision among those models, in a paired test
    must_match: str | None = None

    @property
    def may_round(self) -> bool:
        """Its sentences' vectors. A run needs the exact ones for its thumbnails anyway, and they are cached."""
        return self.asked is None

    @property
    def folders(self) -> list[str]:
        return [identity_of(settings).name for settings in self.features]

    def fingerprint(self, *, with_stopping: bool) -> str:
        """Without the rules for stopping, a checkpoint also serves a run that is given longer."""
        left_out = {"device", "features", *(() if with_stopping else ("epochs", "patience", "max_minutes"))}
        facts = self.kind, self.settings.model_dump(exclude=left_out), self.folders, self.splits.digest, *self.stamps
        return hashlib.sha256(repr(facts).encode()).hexdigest()[:24]


def plan_training(
    store: Store,
    kind: Kind,
    labels: Labels,
    given: Mapping[str, Any],
    name: str | None,
    *,
    held_out: Collection[str] | None = None,
) -> TrainingJob:
    """What is not given comes from the `train` section of the catalog's recipe."""
    recipe = store.manifest().newest
    section = recipe.section_of(kind)
    preset = section.train.model_dump(exclude_defaults=True) if section and section.train else {}
    if kind == "guided-dvtg" and given.get("bert"):
        preset.pop("word_vectors", None)
    if preset.get("variant") == "joint" and (
        given.get("bert") or given.get("word_vectors") or not search_space(recipe)
    ):
        del preset["variant"]  # it reads no words, and needs a space to search
    settings, features = settle(store, kind, {**preset, **{k: v for k, v in given.items() if v is not None}})
    if given.get("bert_learning_rate") and not (isinstance(settings, W2vvSettings) and settings.tunes_bert):
        raise InputError("--bert-learning-rate is for a RoBERTa that learns; put bert in --text, without --freeze-bert")
    name = name or (section.model if section and section.train else None) or kind
    if not re.fullmatch(NAME_PATTERN, name):
        raise InputError(f"{name}: a model's name has up to 100 letters, digits, dots and hyphens; choose another")
    if any(card.kind != kind for card in list_models(store, name)):
        raise InputError(f"{name}: a model of another kind has this name; choose another")
    splits = read_splits(store, labels, [identity_of(settings).name for settings in features], held_out)
    return TrainingJob(
        store.url, kind, name, settings, features, splits, stamps_of(settings), (store.manifest().active, recipe)
    )


def stamps_of(settings: W2vvSettings | DvtgSettings) -> tuple[object, ...]:
    """Word vectors or a RoBERTa may be replaced under their old name."""
    return tuple(filter(None, map(stamp_of, (settings.word_vectors, settings.bert))))


def settle(
    store: Store, kind: Kind, given: Mapping[str, Any]
) -> tuple[W2vvSettings | DvtgSettings, tuple[EncoderSettings, ...]]:
    """Settings with no choice left open, and the features that they name."""
    recipe = store.manifest().newest
    origin = f"train {kind}"
    if kind == "w2vvpp":
        w2vv = W2vvSettings.checked(given, origin)
        features = _features(store, recipe, w2vv.features) or _all_features(store, recipe)
        usual = ["siglip" if len(features) == 1 and features[0].is_joint else "bow"]
        usual += ["w2v"] * bool(w2vv.word_vectors) + ["bert"] * bool(w2vv.bert or w2vv.freeze_bert)
        text = w2vv.text or "-".join(part for part in TEXT_PARTS if part in usual)
        if "siglip" in text and not any(f.is_joint for f in features):
            raise InputError(
                f"{origin}: the siglip text encoder needs SigLIP, or another model of pictures and text, "
                "among --features; add one, or use bow"
            )
        _check_word_vectors(origin, w2vv.word_vectors, needed="w2v" in text, used="w2v" in text or "gru" in text)
        if w2vv.hubness and (text != "siglip" or len(features) > 1):
            raise InputError(f"{origin}: --hubness is for a correction to SigLIP, and harms other models; leave it out")
        if w2vv.pca and w2vv.pca >= w2vv.dim:
            raise InputError(f"{origin}: --pca {w2vv.pca} is not below the {w2vv.dim} dimensions it reduces; lower it")
        bert = (w2vv.bert or ROBERTA) if "bert" in text else None
        return w2vv.model_copy(update={"text": text, "bert": bert}), features
    dvtg = DvtgSettings.checked(given, origin)
    space = search_space(recipe)
    variant = dvtg.variant or ("guided" if dvtg.word_vectors or dvtg.bert or not space else "joint")
    features = _features(store, recipe, dvtg.features)
    if variant == "joint":
        features = features or ((space,) if space else _all_features(store, recipe))
        if joint_space(features) and len(features) > 1:
            raise InputError(f"{origin}: the joint variant works in one space; name one in --features")
    reads_words = variant not in ("joint", *SENTENCE_BLIND) and not dvtg.bert
    _check_word_vectors(origin, dvtg.word_vectors, needed=reads_words, used=reads_words)
    return dvtg.model_copy(update={"variant": variant}), features or _all_features(store, recipe)


def _check_word_vectors(origin: str, name: str | None, *, needed: bool, used: bool) -> None:
    if needed and not name:
        raise InputError(
            f"{origin}: this model reads word vectors; give --word-vectors a GloVe or word2vec file, "
            "or choose a text encoder or variant that needs none (`joint` does once search works)"
        )
    if name and used:
        located(name)


def _all_features(store: Store, recipe: Recipe) -> tuple[EncoderSettings, ...]:
    if recipe.encoder and recipe.encoder.is_imported:
        return tuple(f for f in store.manifest().encoders.values() if f.is_imported)
    named = recipe.encoders.values() or features_of(store, recipe).values()
    return tuple(settings for settings in named if not settings.is_trained)


def _features(store: Store, recipe: Recipe, names: Sequence[str]) -> tuple[EncoderSettings, ...]:
    """Each name is a label in a recipe, a folder of `features`, or the start of just one."""
    manifest = store.manifest()
    folders = manifest.encoders | features_needed(store, recipe)
    labels = {label.lower(): settings for r in (manifest.active, recipe) for label, settings in r.encoders.items()}

    def find(name: str) -> EncoderSettings:
        fits = [folder for folder in folders if folder.startswith(re.sub("[^a-z0-9]+", "-", name))]
        if found := labels.get(name) or folders.get(name) or (folders[fits[0]] if len(fits) == 1 else None):
            return found
        raise InputError(
            f"{store.url}: it has {len(fits) or 'no'} sets of features called {name}; "
            f"name one of {', '.join(fits or folders)}"
        )

    return tuple(dict.fromkeys(find(name.lower()) for name in names))
