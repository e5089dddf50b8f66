"""Which of a recipe's models a run trains, and what becomes of them."""

import hashlib
from dataclasses import replace

from reelmill.data_catalog.model_store import Card, find_model, held_out_of, list_models
from reelmill.data_catalog.recipe import Recipe
from reelmill.data_catalog.runs import RunSummary
from reelmill.data_catalog.sentences import remembered
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.training_settings import Kind
from reelmill.tasks.search.recipe_features import search_space
from reelmill.tasks.train.examples import FEWEST_CAPTIONED, Labels
from reelmill.tasks.train.job import TrainingJob, plan_training

GROWTH_AFTER_A_FAILURE = 0.1  # of the captions, or every night would repeat a training that gave nothing


def is_due(store: Store, recipe: Recipe, kind: Kind) -> bool:
    section = recipe.section_of(kind)
    if not (section and section.train):
        return False
    if kind == "guided-dvtg" and recipe.index and not search_space(recipe):
        return False  # nothing of this recipe can serve yet
    incumbent = _incumbent(store, recipe, kind)
    growth = recipe.retrain_at_growth or (None if incumbent else GROWTH_AFTER_A_FAILURE)
    if growth is None:
        return False
    captions = [caption for caption in remembered(store) if caption.text]  # as a training counts them
    if len({caption.video for caption in captions}) < FEWEST_CAPTIONED:
        return False
    asked = _asked(recipe, kind)
    last = next((card for card in list_models(store, section.model) if card.asked == asked), incumbent)
    if last is None or not (incumbent or last.objections):
        return True
    before = sum(last.data.get(split, 0) for split in ("train", "validation", "test", "absent"))
    return len(captions) >= before * (1 + growth)


def job_for(store: Store, recipe: Recipe, kind: Kind) -> TrainingJob:
    """The recipe is the catalog's newest."""
    incumbent = _incumbent(store, recipe, kind)
    job = plan_training(store, kind, Labels(), {}, None, held_out=held_out_of(store, incumbent) if incumbent else None)
    plain = recipe.encoder.revision if recipe.adapt and recipe.encoder and kind == "w2vvpp" else None
    return replace(
        job, asked=_asked(recipe, kind), must_beat=incumbent.revision if incumbent else None, must_match=plain
    )


def tell_outcome(recipe: Recipe, card: Card, summary: RunSummary) -> None:
    trained = f"Trained {card.name} ({card.revision}) on {card.data['train']:,} sentences"
    summary.count_step("models", made=1)
    if not card.objections:
        scores = ", ".join(
            f"{name} {card.validation[name]:.3f}" for name in ("R@1", "R@10", "F1") if name in card.validation
        )
        summary.notes.append(f"{trained}. On validation: {scores}.")
        return
    refusal = f"{trained}, and it is not used: {card.objections[0]}"
    if card.kind == "w2vvpp" and not search_space(recipe):
        summary.failures.append(f"{refusal}; add captions, or give `reelmill use {card.name} --force`")
    else:
        summary.notes.append(f"{refusal}.")


def _incumbent(store: Store, recipe: Recipe, kind: Kind) -> Card | None:
    """The recipe's revision, unless the recipe has been edited since a run trained it."""
    section = recipe.section_of(kind)
    card = find_model(store, str(section.model), section.revision) if section and section.revision else None
    return card if card and card.asked in (None, _asked(recipe, kind)) else None


def _asked(recipe: Recipe, kind: Kind) -> str:
    """What the recipe asks of this model. Where it is trained makes no difference."""
    section = recipe.section_of(kind)
    assert section and section.train
    encoders = {
        label: (settings.model, settings.revision, settings.crops) for label, settings in recipe.encoders.items()
    }
    facts = section.train.model_dump(exclude_defaults=True, exclude={"device"}), encoders
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]
