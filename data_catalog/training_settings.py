"""How a model is trained. docs/training.md describes each key."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from reelmill.data_catalog.section import AnyCase, Device, Section, Weights, one_or_more

TEXT_PARTS = ("bow", "w2v", "gru", "bert", "siglip")
ROBERTA = "FacebookAI/roberta-base"

Kind = Literal["w2vvpp", "guided-dvtg"]
KINDS: tuple[Kind, ...] = ("w2vvpp", "guided-dvtg")  # in the order of training
Variant = Literal[
    "joint",
    "guided",
    "guided-no-aux",
    "guided-unsupervised",
    "guided-fine",
    "fcsn",
    "in-fcsn",
    "in-fcsn-fixed",
    "in-fcsn-concat",
    "in-fcsn-concat-fixed",
]
SENTENCE_BLIND = ("fcsn", "in-fcsn", "in-fcsn-fixed")


def _names(given: Any) -> Any:
    return tuple(name.strip() for item in one_or_more(given) for name in re.split("[,+]", str(item)) if name.strip())


def _text_parts(given: Any) -> str:
    parts = set(re.findall(r"[a-z0-9]+", str(given).lower().replace("roberta", "bert")))
    if not parts or not parts <= set(TEXT_PARTS):
        raise ValueError(f"join some of {', '.join(TEXT_PARTS)} with hyphens, as in bow-w2v")
    return "-".join(part for part in TEXT_PARTS if part in parts)


class Training(Section):
    features: Annotated[tuple[str, ...], BeforeValidator(_names)] = ()
    word_vectors: Weights | None = None
    bert: Weights | None = None
    seed: int = Field(default=0, ge=0, lt=2**32)
    epochs: int = Field(default=50, ge=1)
    patience: int = Field(default=5, ge=1)
    max_minutes: float | None = Field(default=None, gt=0)
    batch_size: int | None = Field(default=None, ge=2)
    learning_rate: float | None = Field(default=None, gt=0)
    device: Device = "auto"


class W2vvSettings(Training):
    text: Annotated[str, BeforeValidator(_text_parts)] | None = None
    loss: Annotated[Literal["margin", "softmax", "symmetric"], AnyCase] | None = None
    feature_dropout: float = Field(default=0, ge=0, le=0.9)
    freeze_bert: bool = False
    bert_learning_rate: float | None = Field(default=None, gt=0)
    dim: int = Field(default=2048, ge=2, le=16384)
    pca: int | None = Field(default=None, ge=2)
    min_count: int = Field(default=5, ge=1)
    hubness: bool = False

    @property
    def parts(self) -> list[str]:
        return str(self.text).split("-")

    @property
    def reads_word_vectors(self) -> bool:
        return self.text is None or not {"w2v", "gru"}.isdisjoint(self.parts)

    @property
    def reads_bert(self) -> bool:
        return "bert" in self.parts if self.text else bool(self.bert or self.freeze_bert)

    @property
    def tunes_bert(self) -> bool:
        return "bert" in self.parts and not self.freeze_bert


class DvtgSettings(Training):
    variant: Annotated[Variant, AnyCase] | None = None
    width: float = Field(default=1, gt=0, le=2)

    @property
    def reads_word_vectors(self) -> bool:
        return self.variant not in ("joint", *SENTENCE_BLIND)

    @property
    def reads_bert(self) -> bool:
        return bool(self.bert) and self.reads_word_vectors

    @model_validator(mode="after")
    def _one_kind_of_word(self) -> Self:
        if self.word_vectors and self.bert:
            raise ValueError("`word_vectors` and `bert` both give the words' vectors; set one")
        return self


SETTINGS: dict[str, type[W2vvSettings] | type[DvtgSettings]] = {"w2vvpp": W2vvSettings, "guided-dvtg": DvtgSettings}
