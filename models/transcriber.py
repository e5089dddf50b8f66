"""Speech as timed text, by Whisper (Radford et al., 2022), with that paper's guards against invented words.

It runs on the CPU in CTranslate2, in int8 where the CPU has it, and so imports torch only to be converted.
"""

import zlib
from collections.abc import Iterator
from logging import ERROR
from pathlib import Path

import ctranslate2
import numpy as np
import psutil
import tokenizers
from numpy.lib.stride_tricks import sliding_window_view

from reelmill.models.cache import made_once
from reelmill.models.encoders import hub
from reelmill.models.encoders.contract import EncoderId, ModelError

FILES = (
    "config.json",
    "generation_config.json",
    "preprocessor_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "model.safetensors",
)
RATE, WINDOW_S = 16_000, 30
FFT_SAMPLES, HOP_SAMPLES, TIMESTAMP_S = 400, 160, 0.02
SILENT_PEAK = 100  # of 32,768
NO_SPEECH, LOWEST_LOG_PROBABILITY, MOST_REPETITIVE = 0.6, -1.0, 2.4
MOST_TOKENS = 448  # half of them are kept for a prompt

Utterance = tuple[float, float, str]  # its start, end and text


class Transcriber:
    def __init__(self, identity: EncoderId) -> None:
        hub.check_unchanged(identity)
        source, self._name = hub.model_folder(identity.model, identity.revision, FILES), identity.model
        folder = made_once(identity.name, lambda folder: _convert(source, folder))
        self._mel_filters = np.load(folder / "mel_filters.npy")
        self._tokenizer = tokenizers.Tokenizer.from_file(f"{source}/tokenizer.json")
        self._first_timestamp = self._tokenizer.token_to_id("<|notimestamps|>") + 1
        ctranslate2.set_log_level(ERROR)
        self._network = ctranslate2.models.Whisper(
            str(folder), compute_type="auto", intra_threads=1, inter_threads=psutil.cpu_count() or 1
        )

    def transcribe(self, samples: np.ndarray, language: str | None) -> Iterator[Utterance]:
        """From mono int16 at RATE."""
        at_s = 0.0
        while len(window := samples[int(at_s * RATE) :][: WINDOW_S * RATE]) > RATE / 4:
            # Whisper would count the silence before a sentence as part of it.
            if (silent := next(iter(np.flatnonzero(window > SILENT_PEAK)), len(window))) > RATE / 4:
                at_s += silent / RATE - 0.1
                continue
            length_s, heard = len(window) / RATE, self._window(window, language)
            # The last utterance may be cut off, so the next window starts with it.
            again = len(heard) > 1 and length_s == WINDOW_S and heard[-1][0] > WINDOW_S / 3
            for start_s, end_s, text in heard[:-1] if again else heard:
                if start_s < length_s and any(map(str.isalnum, text)):
                    yield at_s + start_s, at_s + min(end_s, length_s), text
            at_s += heard[-1][0] if again else length_s

    def log_mel(self, window: np.ndarray) -> np.ndarray:
        """(1, bands, 3000), as Whisper was trained on."""
        sound = np.pad(window / np.float32(32768), (0, WINDOW_S * RATE - len(window)))
        frames = sliding_window_view(np.pad(sound, FFT_SAMPLES // 2, "reflect"), FFT_SAMPLES)[:-1:HOP_SAMPLES]
        power = np.abs(np.fft.rfft(frames * np.hanning(FFT_SAMPLES + 1)[:-1].astype(np.float32))) ** 2
        levels = np.log10(np.maximum(np.einsum("fb,tf->bt", self._mel_filters, power), 1e-10))  # BLAS has threads
        return np.ascontiguousarray((np.maximum(levels, levels.max() - 8) + 4)[None] / 4, np.float32)

    def _window(self, window: np.ndarray, language: str | None) -> list[Utterance]:
        network, prompt = self._network, ["<|startoftranscript|>"]
        encoded = network.encode(ctranslate2.StorageView.from_array(self.log_mel(window)))
        if network.is_multilingual:
            prompt += [self._token_of(language) if language else network.detect_language(encoded)[0][0][0]]
            prompt += ["<|transcribe|>"]

        def generate(tokens: int) -> ctranslate2.models.WhisperGenerationResult:
            options = {"beam_size": 1, "max_length": tokens, "return_scores": True, "return_no_speech_prob": True}
            return network.generate(encoded, [prompt], **options)[0]

        if generate(2 * len(prompt) + 2).no_speech_prob > NO_SPEECH:  # music would be written out at length
            return []
        result = generate(MOST_TOKENS)
        heard = list(self._utterances(result.sequences_ids[0]))
        text = " ".join(text for *_, text in heard).encode()
        is_invented = result.scores[0] < LOWEST_LOG_PROBABILITY or len(text) > MOST_REPETITIVE * len(
            zlib.compress(text)
        )
        return [] if is_invented else heard

    def _token_of(self, language: str) -> str:
        if self._tokenizer.token_to_id(token := f"<|{language}|>") is None:
            codes = hub.quiet_transformers().models.whisper.tokenization_whisper.TO_LANGUAGE_CODE
            token = f"<|{codes.get(language)}|>"
        if self._tokenizer.token_to_id(token) is None:
            raise ModelError(f"{self._name}: it does not know the language {language}; give a code such as en")
        return token

    def _utterances(self, tokens: list[int]) -> Iterator[Utterance]:
        """Each stands between two timestamps. The last may run on to the window's end."""
        start_s, words = 0.0, list[int]()
        for token in [*tokens, self._first_timestamp + round(WINDOW_S / TIMESTAMP_S)]:
            if token < self._first_timestamp:
                words.append(token)
                continue
            time_s = (token - self._first_timestamp) * TIMESTAMP_S
            if words:
                yield start_s, time_s, self._tokenizer.decode(words).strip()
            start_s, words = time_s, []


def _convert(source: str, folder: Path) -> None:
    features = hub.quiet_transformers().WhisperFeatureExtractor.from_pretrained(source)
    ctranslate2.converters.TransformersConverter(source).convert(str(folder), force=True)
    np.save(folder / "mel_filters.npy", features.mel_filters.astype(np.float32))
