"""A recipe names the model at each step. docs/recipes.md describes each key."""

import os
from pathlib import Path, PurePath
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, StrictBool, model_validator

from reelmill.data_catalog.encoder_settings import EncoderSettings, Precision
from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.section import (
    AnyCase,
    Device,
    File,
    OneOrMore,
    Section,
    Weights,
    locate_settings,
    one_or_more,
    overlaid,
    read_yaml,
)
from reelmill.data_catalog.training_settings import DvtgSettings, Kind, W2vvSettings

BUILT_IN = {name: Path(__file__).with_name(f"{name}.yaml") for name in ("default", "paper", "lightweight")}
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,99}$"
STEP_NAME_PATTERN = r"^[a-z][a-z0-9_]{0,39}$"
AMBIGUOUS_SHARE = 5  # from here up, per cent may be meant

ADAPTER = {
    "model": "adapter",
    "train": {"features": ["encoder"], "text": "siglip", "loss": "symmetric", "hubness": True, "epochs": 15},
}

_FalseIsOff = BeforeValidator(lambda value: None if value is False else value)


def _steps_turned_on(given: Any) -> Any:
    """A step that takes every default may be `true`, or just named."""
    if isinstance(given, str | list):
        given = dict.fromkeys(map(str, one_or_more(given)), True)
    if not isinstance(given, dict):
        return given
    on = {str(name).lower(): value for name, value in given.items() if value not in (False, None)}
    return {name: {} if value is True else value for name, value in on.items()}


def _as_share(given: Any) -> Any:
    if isinstance(given, str) and given.endswith("%"):
        return float(given[:-1]) / 100
    if isinstance(given, int | float) and given >= AMBIGUOUS_SHARE:
        raise ValueError(f"write {given:g}% or {100 * given:g}%, whichever is meant")
    return given


PreviewFormat = Annotated[Literal["mp4", "webp", "gif", "jpg"], AnyCase]
StepName = Annotated[str, Field(pattern=STEP_NAME_PATTERN)]


class IndexSettings(Section):
    model: str = Field(pattern=NAME_PATTERN)
    revision: str | None = None  # none until the model is trained
    train: W2vvSettings | None = None


class ThumbnailSettings(Section):
    max_clips: int = Field(default=5, ge=1, le=5)
    model: str | None = Field(default=None, pattern=NAME_PATTERN)
    revision: str | None = None
    train: DvtgSettings | None = None


class PreviewSettings(Section):
    format: Annotated[tuple[PreviewFormat, ...], OneOrMore, Field(min_length=1)] = ("mp4",)
    videos: bool = True
    sprites: bool = True
    queries: Annotated[tuple[Annotated[str, Field(pattern=r"\S", max_length=10_000)], ...], OneOrMore] = ()
    hits: int = Field(default=3, ge=1, le=100)


class ObjectSettings(Section):
    model: Weights = "facebook/detr-resnet-50"
    revision: str | None = None
    precision: Precision = "auto"
    min_score: float = Field(default=0.7, ge=0, le=1)


class SpeechSettings(Section):
    model: Weights = "openai/whisper-base"
    revision: str | None = None
    precision: Precision = "auto"
    language: Annotated[str, AnyCase] | None = None


class OcrSettings(Section):
    every_s: float = Field(default=2, ge=0.1, le=60)
    side: int = Field(default=1920, ge=320, le=4096)


class Limits(Section):
    max_reject_share: float = Field(default=0.25, ge=0, le=1)
    rejects_always_allowed: int = Field(default=4, ge=0)
    decoder_timeout_s: float = Field(default=120, gt=0)
    decoder_memory_gib: float = Field(default=4, gt=0)


BENCHMARK_FILES = {
    "retrieval": ("captions",),
    "stitched": ("captions",),
    "thumbnails": ("annotations",),
    "avs": ("topics", "qrels", "shots"),
}


class Benchmark(Section):
    name: str = Field(pattern=r"^\w[\w.-]*$")
    kind: Annotated[Literal["retrieval", "stitched", "thumbnails", "avs"], AnyCase] = "retrieval"
    captions: File | None = None
    annotations: File | None = None
    train_annotations: File | None = None
    topics: File | None = None
    qrels: File | None = None
    shots: File | None = None
    topic_prefix: str = ""
    by: Annotated[Literal["video", "clip"], AnyCase] = "video"
    floor: dict[str, float] = Field(default_factory=dict)
    baseline: str | None = None

    @model_validator(mode="after")
    def _has_its_files(self) -> Self:
        if lacking := [key for key in BENCHMARK_FILES[self.kind] if not getattr(self, key)]:
            raise ValueError(f"a benchmark of kind {self.kind} needs `{lacking[0]}: FILE`")
        return self


class Recipe(Section):
    name: str = "default"
    encoder: EncoderSettings | None = None
    features: dict[str, Annotated[EncoderSettings | None, _FalseIsOff]] = Field(default_factory=dict)
    index: IndexSettings | None = None
    adapt: StrictBool = False
    as_published: StrictBool = False
    retrain_at_growth: Annotated[float, BeforeValidator(_as_share), Field(gt=0)] | None = None
    decoder: Annotated[Literal["pyav", "decord"], AnyCase] = "pyav"
    device: Device = "auto"
    thumbnails: ThumbnailSettings = ThumbnailSettings()
    shots: Annotated[Section | None, _FalseIsOff] = None
    previews: Annotated[PreviewSettings | None, _FalseIsOff] = None
    objects: Annotated[ObjectSettings | None, _FalseIsOff] = None
    subtitles: StrictBool = True
    speech: Annotated[SpeechSettings | None, _FalseIsOff] = None
    ocr: Annotated[OcrSettings | None, _FalseIsOff] = None
    # Each step checks its own settings, so that a catalog opens where the step is not installed.
    steps: Annotated[dict[StepName, dict[str, Any]], BeforeValidator(_steps_turned_on)] = Field(default_factory=dict)
    limits: Limits = Limits()
    benchmarks: tuple[Benchmark, ...] = ()

    @classmethod
    def _completed(cls, given: dict[str, Any]) -> dict[str, Any]:
        if "index" in given:
            return given
        adapter = {"index": ADAPTER} if given.get("adapt") is True else {}
        return {"encoder": {}, **adapter, **given}

    @model_validator(mode="after")
    def _benchmarks_differ(self) -> Self:
        if len({benchmark.name for benchmark in self.benchmarks}) < len(self.benchmarks):
            raise ValueError("two benchmarks have the same name; rename one")
        return self

    def section_of(self, kind: Kind) -> IndexSettings | ThumbnailSettings | None:
        return self.index if kind == "w2vvpp" else self.thumbnails

    @model_validator(mode="after")
    def _adapts_its_encoder(self) -> Self:
        if self.adapt and not self.encoder:
            raise ValueError("`adapt` is for a recipe that searches with its `encoder`, not an index; leave it out")
        return self

    @property
    def trains(self) -> bool:
        return bool(self.thumbnails.train or (self.index and self.index.train))

    @property
    def encoders(self) -> dict[str, EncoderSettings]:
        """By label."""
        return {label: encoder for label, encoder in {"encoder": self.encoder, **self.features}.items() if encoder}


def locate_recipe(name_or_file: str) -> str:
    return locate_settings(name_or_file, BUILT_IN, "recipe")


def load_recipe(name_or_file: str) -> Recipe:
    path = locate_recipe(name_or_file)
    settings = {"extends": path} if path in BUILT_IN else read_yaml(path)
    if (base := str(settings.pop("extends", "default")).lower()) not in BUILT_IN:
        raise InputError(f"{path}: it extends {base!r}; name one of: {', '.join(BUILT_IN)}")
    defaults = read_yaml(str(BUILT_IN[base]))
    published = defaults.pop("published", {})
    if settings.get("as_published") is True and not published:
        raise InputError(f"{path}: `as_published` is for the papers' recipes; add `extends: paper`, or leave it out")
    settings = overlaid(defaults | (published if settings.get("as_published") is True else {}), settings)
    return Recipe.checked({"name": PurePath(path).stem, **settings}, path, os.path.dirname(path))
