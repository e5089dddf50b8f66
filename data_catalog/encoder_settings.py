"""A recipe's settings for one encoder."""

from typing import Annotated, Any, Literal, Self

from pydantic import model_validator

from reelmill.data_catalog.section import AnyCase, File, Section, Weights

DEFAULT_MODEL = "google/siglip2-base-patch16-224"
DEFAULT_REVISION = "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"

Precision = Annotated[Literal["auto", "fp32"], AnyCase]


class EncoderSettings(Section):
    # The last two come from `import-features` and from `index`, and are never extracted.
    family: Annotated[Literal["siglip", "timm", "c3d", "imported", "w2vvpp"], AnyCase] = "siglip"
    model: Weights = DEFAULT_MODEL
    revision: str | None = None
    precision: Precision = "auto"
    crops: Literal[1, 5, 10] = 1
    pca: File | None = None

    @classmethod
    def _completed(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {"family": "timm", **given} if str(given.get("model")).startswith("timm/") else given

    @model_validator(mode="after")
    def _suits_its_family(self) -> Self:
        if self.crops > 1 and self.family != "timm":
            raise ValueError("only the timm family takes `crops`")
        if self.pca and self.family != "c3d":
            raise ValueError("only the c3d family takes `pca`")
        return self

    @property
    def is_extracted(self) -> bool:
        return self.family not in ("imported", "w2vvpp")
