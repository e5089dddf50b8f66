"""Whisper in CTranslate2, in int8 where the CPU has it. It imports torch only to be converted."""

from collections.abc import Iterator
from logging import ERROR
from pathlib import Path

import ctranslate2
import numpy as np
import tokenizers
from numpy.lib.stride_tricks import sliding_window_view

from reelmill.models.encoders.contract import EncoderId
from reelmill.models.runtime import hub
from reelmill.models.runtime.conversions import load_converted
from reelmill.models.runtime.machine import usable_cores
from reelmill.models.whisper.window import (
    FILES,
    MOST_TOKENS,
    NO_SPEECH,
    RATE,
    WINDOW_S,
    Transcript,
    Utterance,
    unknown_language,
)

FFT_SAMPLES = 400
HOP_SAMPLES = 160
TIMESTAMP_S = 0.02


class CpuWhisper:
    def __init__(self, identity: EncoderId, source: str) -> None:
        self._name = identity.model
        self._tokenizer = tokenizers.Tokenizer.from_file(f"{source}/tokenizer.json")
        self._first_timestamp = self._tokenizer.get_vocab()["<|notimestamps|>"] + 1
        ctranslate2.set_log_level(ERROR)
        self._network, self._mel_filters = load_converted(
            identity.name, lambda folder: _convert(identity, source, folder), _load, lambda loaded: _answer(*loaded)
        )

    def log_mel(self, window: np.ndarray) -> np.ndarray:
        """(1, bands, 3000), as Whisper was trained on."""
        sound = np.pad(window, (0, WINDOW_S * RATE - len(window)))
        frames = sliding_window_view(np.pad(sound, FFT_SAMPLES // 2, "reflect"), FFT_SAMPLES)[:-1:HOP_SAMPLES]
        power = np.abs(np.fft.rfft(frames * np.hanning(FFT_SAMPLES + 1)[:-1].astype(np.float32))) ** 2
        bands = np.einsum("fb,tf->bt", self._mel_filters, power)  # a matrix product would wake BLAS threads
        levels = np.log10(np.maximum(bands, 1e-10))
        return np.ascontiguousarray((np.maximum(levels, levels.max() - 8) + 4)[None] / 4, np.float32)

    def transcribe_window(self, window: np.ndarray, language: str | None) -> Transcript:
        network = self._network
        prompt = ["<|startoftranscript|>"]
        encoded = network.encode(ctranslate2.StorageView.from_array(self.log_mel(window)))
        if network.is_multilingual:
            prompt += [self._token_of(language) if language else network.detect_language(encoded)[0][0][0]]
            prompt += ["<|transcribe|>"]

        def generate(tokens: int) -> ctranslate2.models.WhisperGenerationResult:
            # It keeps half of `max_length` for a prompt.
            options = {"beam_size": 1, "max_length": 2 * tokens, "return_scores": True, "return_no_speech_prob": True}
            return network.generate(encoded, [prompt], **options)[0]

        if generate(len(prompt) + 1).no_speech_prob > NO_SPEECH:  # music would be written out at length
            return Transcript([])
        result = generate(MOST_TOKENS)
        return Transcript(list(self._utterances(result.sequences_ids[0])), result.scores[0])

    def _token_of(self, language: str) -> str:
        if self._tokenizer.token_to_id(token := f"<|{language}|>") is None:
            codes = hub.quiet_transformers().models.whisper.tokenization_whisper.TO_LANGUAGE_CODE
            token = f"<|{codes.get(language)}|>"
        if self._tokenizer.token_to_id(token) is None:
            raise unknown_language(self._name, language)
        return token

    def _utterances(self, tokens: list[int]) -> Iterator[Utterance]:
        """Each stands between two timestamps. The last may run on to the window's end."""
        start_s = 0.0
        words = list[int]()
        for token in [*tokens, self._first_timestamp + round(WINDOW_S / TIMESTAMP_S)]:
            if token < self._first_timestamp:
                words.append(token)
                continue
            time_s = (token - self._first_timestamp) * TIMESTAMP_S
            if words:
                yield start_s, time_s, self._tokenizer.decode(words).strip()
            start_s = time_s
            words = []


def _load(folder: Path) -> tuple[ctranslate2.models.Whisper, np.ndarray]:
    network = ctranslate2.models.Whisper(
        str(folder), compute_type="auto", intra_threads=1, inter_threads=usable_cores()
    )
    return network, np.load(folder / "mel_filters.npy")


def _answer(network: ctranslate2.models.Whisper, mel_filters: np.ndarray) -> list[object]:
    """It passes through the encoder and the decoder. The score is a share among all tokens, so it needs them all."""
    levels = np.sin(np.arange(mel_filters.shape[1] * WINDOW_S * RATE // HOP_SAMPLES, dtype=np.float32))
    mel = ctranslate2.StorageView.from_array(levels.reshape(1, mel_filters.shape[1], -1))
    (result,) = network.generate(mel, [["<|startoftranscript|>"]], beam_size=1, max_length=8, return_scores=True)
    return [mel_filters, result.sequences_ids, result.scores]


def _convert(identity: EncoderId, source: str, folder: Path) -> None:
    hub.check_downloads(identity, FILES)
    features = hub.quiet_transformers().WhisperFeatureExtractor.from_pretrained(source)
    # The converter deletes the folder that it is given, and `folder` holds the lock.
    ctranslate2.converters.TransformersConverter(source).convert(str(made := folder / ".converting"), force=True)
    for file in list(made.iterdir()):
        file.rename(folder / file.name)
    made.rmdir()
    np.save(folder / "mel_filters.npy", features.mel_filters.astype(np.float32))
