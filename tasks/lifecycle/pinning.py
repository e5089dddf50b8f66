"""Settling what a recipe leaves open about an encoder: its family, its revision, and whether it reads text."""

from collections.abc import Collection
from dataclasses import replace

from reelmill.data_catalog.encoder_settings import DEFAULT_FAMILY, DEFAULT_MODEL, DEFAULT_REVISION, EncoderSettings
from reelmill.data_catalog.errors import InputError
from reelmill.models.encoders import family_names, family_of, package_of, usable_family_of
from reelmill.models.encoders.contract import EncoderId, ModelError
from reelmill.models.runtime import hub
from reelmill.tasks.search.spaces import identity_of


def pinned_encoder(settings: EncoderSettings, stored: Collection[EncoderSettings]) -> EncoderSettings:
    """`stored` made the catalog's features. A model keeps the family that it has there, and so its vectors."""
    if not settings.is_extracted:
        return settings.model_copy(update={"revision": settings.revision or ""})
    if settings.model == DEFAULT_MODEL:
        known = {"family": settings.family or DEFAULT_FAMILY, "revision": settings.revision or DEFAULT_REVISION}
        settings = EncoderSettings.model_validate(settings.model_dump() | known)
        if (settings.family, settings.revision, settings.family_settings) == (DEFAULT_FAMILY, DEFAULT_REVISION, []):
            return settings  # with no look at the hub or the family's code
    settings = settings.model_copy(update={"revision": settings.revision or "main"})
    identity = identity_of(settings)
    if not identity.family:
        identity = replace(identity, family=_stored_family(identity, stored) or _inferred_family(identity))
    family = usable_family_of(identity)
    if strays := [name for name in settings.family_settings if name not in family.settings]:
        remedy = f"it takes {', '.join(family.settings)}" if family.settings else "leave it out"
        raise InputError(f"{settings.model}: the {identity.family} family has no setting `{strays[0]}`; {remedy}")
    identity = family.pin(identity)
    reads_text = family.reads_text(identity)
    if settings.cosine_scale and not reads_text:
        raise InputError(f"{settings.model}: it encodes no sentences, so it has no `cosine_scale`; leave that out")
    pinned = {
        "family": identity.family,
        "model": identity.model,
        "revision": identity.revision,
        "cosine_scale": float(settings.cosine_scale or family.cosine_scale) if reads_text else None,
        "package": package_of(identity.family),
    }
    return settings.model_copy(update=pinned)


def _stored_family(identity: EncoderId, stored: Collection[EncoderSettings]) -> str | None:
    for settings in stored:
        if settings.is_extracted and settings.model == identity.model:
            candidate = replace(identity, family=settings.family, package=settings.package)
            if usable_family_of(candidate).pin(candidate).revision == settings.revision:
                return settings.family
    return None


def _inferred_family(identity: EncoderId) -> str:
    for name in family_names():
        if family_of(candidate := replace(identity, family=name)).recognises(candidate):
            return name
    hub.current_revision(identity.model, identity.revision)  # a model that cannot be had at all says so
    raise ModelError(
        f"{identity.model}: its files are not those of a picture model that reelmill knows; "
        f"name another, or give its `family`, one of {', '.join(family_names())}"
    )
