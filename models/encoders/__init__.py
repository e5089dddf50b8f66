"""Finding a family of encoders by name. A new one is a file, and a line in BUILT_IN or an entry point."""

import pkgutil
from typing import TYPE_CHECKING

from reelmill.models import extras
from reelmill.models.encoders.contract import EncoderId, ModelError
from reelmill.models.loading import loaded_once

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

    from reelmill.models.encoders.base import Encoder

GROUP = "reelmill.encoders"
# In the order in which they are asked whether they recognise a model.
BUILT_IN = {
    "timm": "timm_model:TimmModel",
    "siglip": "siglip:Siglip",
    "transformers": "transformers_model:TransformersModel",
    "open_clip": "open_clip_model:OpenClipModel",
    "c3d": "c3d:C3d",
}


@loaded_once()
def load_encoder(identity: EncoderId) -> "Encoder":
    return usable_family_of(identity)(identity)


def usable_family_of(identity: EncoderId) -> "type[Encoder]":
    family = family_of(identity)
    extras.require(extras.Requirement(family.extra, f"the encoder {identity.model}"))
    return family


def family_of(identity: EncoderId) -> "type[Encoder]":
    from reelmill.models.encoders.base import Encoder

    name = identity.family
    if name in BUILT_IN:
        built_in: type[Encoder] = pkgutil.resolve_name(f"{__name__}.{BUILT_IN[name]}")
        return built_in
    if not (entry := _outside().get(name)):
        remedy = f"install the package that has it, or name one of {', '.join(family_names())}"
        remedy = f"install the package {identity.package}" if identity.package else remedy
        raise ModelError(f"{identity.model}: the encoder family {name} is not installed here; {remedy}")
    try:
        family = entry.load()
    except Exception as error:  # another package's code
        raise ModelError(
            f"{entry.value}: the encoder family {name} cannot be imported ({error}); repair {package_of(name)}"
        ) from error
    if not (isinstance(family, type) and issubclass(family, Encoder)):
        raise ModelError(f"{entry.value}: it is no subclass of reelmill.Encoder; repair {package_of(name)}")
    return family


def extra_of(identity: EncoderId) -> str | None:
    """None too for a family that is not installed, which says so itself once its model is needed."""
    return family_of(identity).extra if identity.family in BUILT_IN or identity.family in _outside() else None


def family_names() -> list[str]:
    return [*BUILT_IN, *sorted(_outside())]


def package_of(family: str) -> str | None:
    """None for a built-in family."""
    entry = None if family in BUILT_IN else _outside().get(family)
    return entry.dist.name if entry and entry.dist else None


def _outside() -> dict[str, "EntryPoint"]:
    from importlib.metadata import entry_points

    return {entry.name.lower(): entry for entry in entry_points(group=GROUP) if entry.name.lower() not in BUILT_IN}
