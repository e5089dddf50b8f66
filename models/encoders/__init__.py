"""Encoders turn pictures and sentences into unit vectors. A new one is a file and a line in FAMILIES."""

import importlib
from typing import cast

from reelmill.models.encoders.contract import Encoder, EncoderId
from reelmill.models.loading import loaded_once

# Named, not imported, so that a run with nothing to do loads no inference library.
FAMILIES = {"siglip": "siglip:Siglip", "timm": "timm_model:TimmModel", "c3d": "c3d:C3d"}


@loaded_once()
def load_encoder(identity: EncoderId) -> Encoder:
    module, name = FAMILIES[identity.family].split(":")
    return cast(Encoder, getattr(importlib.import_module(f"{__name__}.{module}"), name)(identity))
