"""A recipe's settings for one encoder. Once pinned, they say all that a catalog must know without the model."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PlainSerializer

from reelmill.data_catalog.section import AnyCase, File, Section, Weights

DEFAULT_MODEL = "google/siglip2-base-patch16-224"
DEFAULT_REVISION = "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"
DEFAULT_FAMILY = "siglip"
# Features of these two kinds have no encoder: they come from `import-features` and from `index`.
IMPORTED_FAMILY = "imported"
TRAINED_FAMILY = "w2vvpp"


def _as_pairs(given: Any) -> Any:
    if isinstance(given, tuple):
        return given
    if not isinstance(given, dict) or not all(isinstance(value, str | int | float) for value in given.values()):
        raise ValueError("write `key: value`, with a word or a number for each value")
    return tuple(sorted((str(key), value) for key, value in given.items()))


Precision = Annotated[Literal["auto", "fp32"], AnyCase]
# Written as a mapping, and held as pairs so that settings can be hashed.
Options = Annotated[tuple[tuple[str, bool | int | float | str], ...], BeforeValidator(_as_pairs), PlainSerializer(dict)]


class EncoderSettings(Section):
    family: Annotated[str, AnyCase] = ""  # pinning infers it from the model's files
    model: Weights = DEFAULT_MODEL
    revision: str | None = None
    precision: Precision = "auto"
    crops: Literal[1, 5, 10] = 1
    pca: File | None = None
    options: Options = ()
    cosine_scale: float | None = Field(default=None, gt=0, allow_inf_nan=False)  # none if it reads no text
    package: str | None = None  # that brought the family, if it is not built in

    @classmethod
    def _completed(cls, given: dict[str, Any]) -> dict[str, Any]:
        """The default family is the unit of the scale, and older catalogs do not record that."""
        return {"cosine_scale": 1, **given} if given.get("family") == DEFAULT_FAMILY else given

    @property
    def family_settings(self) -> list[str]:
        """The names of those that are set, and that only some families take."""
        return [*["crops"] * (self.crops > 1), *["pca"] * bool(self.pca), *dict(self.options)]

    @property
    def is_imported(self) -> bool:
        return self.family == IMPORTED_FAMILY

    @property
    def is_trained(self) -> bool:
        return self.family == TRAINED_FAMILY

    @property
    def is_extracted(self) -> bool:
        return not (self.is_imported or self.is_trained)

    @property
    def is_joint(self) -> bool:
        """Whether it is a pretrained model of pictures and text."""
        return self.is_extracted and self.cosine_scale is not None
