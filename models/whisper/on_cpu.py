"""Whisper in CTranslate2, in int8 where the CPU has it. It imports torch only to be converted."""

import math
from logging import ERROR
from pathlib import Path
from typing import cast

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
    PROMPT_TOKENS,
    RATE,
    STEP_S,
    SURELY_NO_SPEECH,
    WINDOW_S,
    Transcript,
    Windows,
    languages_of,
    timed_words,
    unknown_language,
)

FFT_SAMPLES = 400
HOP_SAMPLES = 160
SILENCE_S = 2  # after the last word, or it does not know when to stop
SHORTEST_S = 15


class CpuWhisper:
    def __init__(self, identity: EncoderId, source: str) -> None:
        self._name = identity.model
        self._tokenizer = tokenizers.Tokenizer.from_file(f"{source}/tokenizer.json")
        self._end_of_text = self._tokenizer.token_to_id("<|endoftext|>")
        self._no_timestamps = self._tokenizer.token_to_id("<|notimestamps|>")
        ctranslate2.set_log_level(ERROR)
        self._network, self._mel_filters = load_converted(
            identity.name, lambda folder: _convert(identity, source, folder), _load, lambda loaded: _answer(*loaded)
        )

    def log_mel(self, samples: np.ndarray, length_s: int = WINDOW_S) -> np.ndarray:
        """(1, bands, 100 * length_s)."""
        sound = np.pad(samples, (0, length_s * RATE - len(samples)))
        frames = sliding_window_view(np.pad(sound, FFT_SAMPLES // 2, "reflect"), FFT_SAMPLES)[:-1:HOP_SAMPLES]
        taper = np.hanning(FFT_SAMPLES + 1)[:-1].astype(np.float32)
        spectra = np.fft.rfft(frames * taper)
        power = np.abs(spectra) ** 2
        bands = np.einsum("fb,tf->bt", self._mel_filters, power)  # a matrix product would wake BLAS threads
        levels = np.log10(np.maximum(bands, 1e-10))
        return np.ascontiguousarray((np.maximum(levels, levels.max() - 8) + 4)[None] / 4, np.float32)

    def transcribe(self, windows: Windows) -> list[Transcript]:
        """Attention costs the square of the length, so most of the padding to 30 s is left out.

        The encoder is quickest with one window, which fits the cache. The decoder reads its weights once for them all.
        """
        longest_s = max(map(len, windows.sounds)) / RATE
        length_s = min(max(math.ceil(longest_s + SILENCE_S), SHORTEST_S), WINDOW_S)
        encoded = [self._network.encode(_stored(self.log_mel(sound, length_s))) for sound in windows.sounds]
        languages = self._languages(windows, encoded)
        starts = list(map(self._start, languages))
        before = self._tokenizer.encode(f" {windows.before}", add_special_tokens=False).ids[-PROMPT_TOKENS:]
        prompt = [self._tokenizer.token_to_id("<|startofprev|>"), *before] if windows.before else []
        results = self._network.generate(
            _stored(np.concatenate([np.asarray(each) for each in encoded])),
            [[*prompt, *start, self._no_timestamps] for start in starts],
            beam_size=windows.beams,
            max_length=2 * MOST_TOKENS,  # it keeps half for a prompt
            return_no_speech_prob=True,
        )
        return list(map(self._transcript, windows.sounds, encoded, languages, results))

    def _languages(self, windows: Windows, encoded: list[ctranslate2.StorageView]) -> list[str]:
        if not self._network.is_multilingual:
            return ["en"] * len(encoded)
        if windows.language:
            return [windows.language] * len(encoded)
        ranked = [sorted(self._network.detect_language(each)[0]) for each in encoded]
        codes = [token.strip("<|>") for token, _ in ranked[0]]
        return languages_of(windows, codes, np.array([[share for _, share in each] for each in ranked]))

    def _start(self, language: str) -> list[int]:
        task = [f"<|{language}|>", "<|transcribe|>"] if self._network.is_multilingual else []
        if None in (tokens := list(map(self._tokenizer.token_to_id, ["<|startoftranscript|>", *task]))):
            raise unknown_language(self._name, language)
        return cast(list[int], tokens)

    def _transcript(
        self,
        sound: np.ndarray,
        encoded: ctranslate2.StorageView,
        language: str,
        result: ctranslate2.models.WhisperGenerationResult,
    ) -> Transcript:
        tokens = [token for token in result.sequences_ids[0] if token < self._end_of_text]
        if not tokens or result.no_speech_prob > SURELY_NO_SPEECH:
            return Transcript([], language, result.no_speech_prob)
        (aligned,) = self._network.align(encoded, self._start(language), [tokens], len(sound) // HOP_SAMPLES)
        token_numbers, steps = np.array(aligned.alignments).T
        edges_s = steps[np.searchsorted(token_numbers, np.arange(len(tokens) + 1)).clip(max=len(steps) - 1)] * STEP_S
        log_probabilities = np.log(np.maximum(aligned.text_token_probs, 1e-9)).tolist()
        words = timed_words(tokens, edges_s.tolist(), log_probabilities, language, self._tokenizer.decode)
        return Transcript(words, language, result.no_speech_prob)


def _stored(array: np.ndarray) -> ctranslate2.StorageView:
    return ctranslate2.StorageView.from_array(array)


def _load(folder: Path) -> tuple[ctranslate2.models.Whisper, np.ndarray]:
    network = ctranslate2.models.Whisper(
        str(folder), compute_type="auto", intra_threads=1, inter_threads=usable_cores()
    )
    return network, np.load(folder / "mel_filters.npy")


def _answer(network: ctranslate2.models.Whisper, mel_filters: np.ndarray) -> list[object]:
    """It passes through the encoder and the decoder. The score is a share among all tokens, so it needs them all."""
    levels = np.sin(np.arange(mel_filters.shape[1] * RATE // HOP_SAMPLES, dtype=np.float32))
    mel = _stored(levels.reshape(1, mel_filters.shape[1], -1))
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
