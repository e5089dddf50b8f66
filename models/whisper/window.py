"""What Whisper is given at a time, and what it makes of it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from reelmill.models.encoders.contract import ModelError

FILES = (
    "config.json",
    "generation_config.json",
    "preprocessor_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "model.safetensors",
)
RATE = 16_000
WINDOW_S = 30
NO_SPEECH = 0.6  # a probability above which nothing is written out
MOST_TOKENS = 224
SILENT_PEAK = 100  # of 32,768

Utterance = tuple[float, float, str]  # its start, end and text


class Transcript(NamedTuple):
    utterances: list[Utterance]
    log_probability: float = 0  # of the average token


# From samples between -1 and 1, and their language if it is known.
TranscribeWindow = Callable[[np.ndarray, str | None], Transcript]


def unknown_language(model: str, language: str | None) -> ModelError:
    return ModelError(f"{model}: it does not know the language {language}; give a code such as en")
