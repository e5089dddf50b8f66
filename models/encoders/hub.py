"""Finding a model's files, in a folder or on the Hugging Face hub."""

import hashlib
import os
from pathlib import Path

from reelmill.models.encoders.contract import EncoderId, ModelError


def current_revision(model: str, branch: str = "main") -> str:
    if not os.path.isabs(model):
        return _from_hub(model, branch, "config.json").parent.name
    files = sorted(p for p in Path(model).glob("*") if p.suffix in {".safetensors", ".json", ".model"})
    if not files:
        raise ModelError(f"{model}: no model files here; name a folder written by save_pretrained()")
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:40]


def check_unchanged(identity: EncoderId) -> None:
    """A hub commit cannot change, but a folder can, and its vectors would then not match the stored ones."""
    if os.path.isabs(identity.model) and current_revision(identity.model) != identity.revision:
        raise ModelError(
            f"{identity.model}: the model's files changed after the catalog was built with them; "
            "put the old files back, or index again with `reelmill run --recipe`"
        )


def model_file(identity: EncoderId, name: str) -> Path:
    if not os.path.isabs(identity.model):
        return _from_hub(identity.model, identity.revision, name)
    path = Path(identity.model, name)
    if not path.is_file():
        raise ModelError(f"{path}: no such file; the folder must hold the whole model, with its tokenizer")
    return path


def _from_hub(model: str, revision: str, name: str) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    import huggingface_hub

    try:
        cached = huggingface_hub.try_to_load_from_cache(model, name, revision=revision)
        if isinstance(cached, str):
            return Path(cached)
        return Path(huggingface_hub.hf_hub_download(model, name, revision=revision))
    except Exception as error:  # the client raises its HTTP library's errors as well as its own
        raise ModelError(
            f"{model}: could not download {name} from huggingface.co ({type(error).__name__}); check the "
            "name and the network, or copy the model to a folder and give that as the recipe's encoder.model"
        ) from error
