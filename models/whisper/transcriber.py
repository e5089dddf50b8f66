"""Whisper over a whole recording, with its paper's guards against invented words."""

import zlib
from collections.abc import Iterator

import numpy as np

from reelmill.models.encoders.contract import EncoderId
from reelmill.models.runtime import hub
from reelmill.models.runtime.devices import CPU
from reelmill.models.whisper.window import FILES, RATE, SILENT_PEAK, WINDOW_S, TranscribeWindow, Utterance

LOWEST_LOG_PROBABILITY = -1.0
MOST_REPETITIVE = 2.4


class Transcriber:
    def __init__(self, identity: EncoderId, *, device: str, exact: bool) -> None:
        hub.check_unchanged(identity)
        folder = hub.model_folder(identity.model, identity.revision, FILES)
        self._transcribe_window: TranscribeWindow
        if device != CPU or exact:
            from reelmill.models.whisper.in_torch import TorchWhisper

            self._transcribe_window = TorchWhisper(identity.model, folder, device).transcribe_window
        else:
            from reelmill.models.whisper.on_cpu import CpuWhisper

            self._transcribe_window = CpuWhisper(identity, folder).transcribe_window

    def transcribe(self, samples: np.ndarray, language: str | None) -> Iterator[Utterance]:
        """From mono int16 at RATE."""
        at_s = 0.0
        while len(window := samples[int(at_s * RATE) :][: WINDOW_S * RATE]) > RATE / 4:
            # Whisper would count the silence before a sentence as part of it.
            if (silent := next(iter(np.flatnonzero(window > SILENT_PEAK)), len(window))) > RATE / 4:
                at_s += silent / RATE - 0.1
                continue
            length_s = len(window) / RATE
            utterances = self._credible_utterances(window, language)
            # The last utterance may be cut off, so the next window starts with it.
            again = len(utterances) > 1 and length_s == WINDOW_S and utterances[-1][0] > WINDOW_S / 3
            for start_s, end_s, text in utterances[:-1] if again else utterances:
                if start_s < length_s and any(map(str.isalnum, text)):
                    yield at_s + start_s, at_s + min(end_s, length_s), text
            at_s += utterances[-1][0] if again else length_s

    def _credible_utterances(self, window: np.ndarray, language: str | None) -> list[Utterance]:
        utterances, log_probability = self._transcribe_window(window / np.float32(32768), language)
        text = " ".join(text for *_, text in utterances).encode()
        is_repetitive = len(text) > MOST_REPETITIVE * len(zlib.compress(text))
        is_hallucinated = log_probability < LOWEST_LOG_PROBABILITY or is_repetitive
        return [] if is_hallucinated else utterances
