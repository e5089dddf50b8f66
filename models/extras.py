"""What a plain install leaves out, and the one check that says so."""

import importlib.util
import shlex
import sys
from dataclasses import dataclass

from reelmill.models.encoders.contract import ModelError

# The modules that each extra in pyproject.toml installs.
MODULES: dict[str | None, tuple[str, ...]] = {
    "torch": ("torch", "transformers", "tokenizers", "timm", "open_clip", "ctranslate2", "silero_vad"),
    "ocr": ("rapidocr", "cv2"),
}


@dataclass(frozen=True)
class Requirement:
    extra: str | None  # none if a plain install will do
    needed_by: str  # as a message names it


TRAINING = Requirement("torch", "training")
GPU = Requirement("torch", "running on a GPU")


def require(*requirements: Requirement) -> None:
    if problem := unmet(*requirements):
        raise ModelError(problem)


def unmet(*requirements: Requirement) -> str | None:
    """The first that this install does not meet, with the remedy. Nothing is imported."""
    for requirement in requirements:
        if missing := [name for name in MODULES.get(requirement.extra, ()) if not _is_installed(name)]:
            # pip reads the extra from the reelmill that is installed, wherever that came from.
            command = shlex.join([sys.executable, "-m", "pip", "install", f"reelmill[{requirement.extra}]"])
            return (
                f"{requirement.needed_by} needs reelmill's `{requirement.extra}` extra, and {missing[0]} is not "
                f"installed; add it with `{command}`"
            )
    return None


def _is_installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ImportError:  # an import hook refuses it
        return False
