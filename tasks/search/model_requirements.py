"""The extras that a catalog's models need."""

from reelmill.data_catalog.model_store import Card
from reelmill.models.extras import Requirement

TEXT_PARTS_IN_TORCH = ("gru", "bert")


def of_trained_model(card: Card) -> list[Requirement]:
    """To read a sentence or choose a thumbnail. Projecting a clip's features needs none."""
    if card.kind != "w2vvpp":
        return [Requirement("torch", f"the thumbnail model {card.name}")]
    parts = [part for part in TEXT_PARTS_IN_TORCH if part in card.settings["text"]]
    return [Requirement("torch", f"the {part} text encoder of model {card.name}") for part in parts]
