"""Whisper in transformers, for a GPU and for fp32. CTranslate2's wheels need another CUDA than torch's."""

import threading
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

from reelmill.models.runtime import cuda, hub
from reelmill.models.runtime.batching import GPU_LINGER_S, Batcher
from reelmill.models.runtime.devices import CPU
from reelmill.models.whisper.window import (
    MOST_TOKENS,
    PROMPT_TOKENS,
    RATE,
    STEP_S,
    SURELY_NO_SPEECH,
    Transcript,
    Windows,
    Word,
    languages_of,
    timed_words,
    unknown_language,
)

GPU_BATCH_SIZE = 8  # recordings, each with several windows
MEDIAN_STEPS = 7


class TorchWhisper:
    def __init__(self, model: str, folder: str, device: str) -> None:
        torch.set_num_threads(1)  # a worker runs a batch on each core
        transformers = hub.quiet_transformers()
        self._processor = transformers.WhisperProcessor.from_pretrained(folder)
        self._name = model
        self._network = transformers.WhisperForConditionalGeneration.from_pretrained(
            folder,
            dtype=torch.float32,
            attn_implementation="eager",  # whose weights time the words
        ).eval()
        self._config = self._network.generation_config
        self._languages = {token.strip("<|>"): n for token, n in getattr(self._config, "lang_to_id", {}).items()}
        self._tokenizing = threading.Lock()
        chirp = np.sin(np.linspace(0, 100, RATE, dtype=np.float32) ** 2)
        cuda.move_checked(self._network, device, lambda: self._first_logits(self._encoded([chirp])))
        self._batcher = None if device == CPU else Batcher([self._transcripts], GPU_BATCH_SIZE, GPU_LINGER_S)

    def transcribe(self, windows: Windows) -> list[Transcript]:
        if self._languages and windows.language and windows.language not in self._languages:
            raise unknown_language(self._name, windows.language)
        (transcripts,) = (self._batcher.map if self._batcher else self._transcripts)([windows])
        return transcripts

    def _encoded(self, sounds: list[np.ndarray]) -> torch.Tensor:
        """(windows, steps, width). One at a time, since the attention's weights of many would fill a GPU."""
        mels = self._processor.feature_extractor(sounds, sampling_rate=RATE, return_tensors="pt").input_features
        encoder = self._network.model.encoder
        return torch.cat([encoder(mel[None].to(self._network.device)).last_hidden_state for mel in mels])

    def _decoded(self, encoded: torch.Tensor, tokens: list[int], **options: bool) -> Any:
        given = torch.tensor([tokens] * len(encoded), device=self._network.device)
        return self._network(encoder_outputs=(encoded,), decoder_input_ids=given, use_cache=False, **options)

    def _first_logits(self, encoded: torch.Tensor) -> torch.Tensor:
        return self._decoded(encoded, [self._config.decoder_start_token_id]).logits[:, 0]

    @torch.inference_mode()
    def _transcripts(self, recordings: list[Windows]) -> list[list[Transcript]]:
        sounds = [sound for windows in recordings for sound in windows.sounds]
        encoded = self._encoded(sounds)
        logits = self._first_logits(encoded)
        no_speech = logits.softmax(dim=1).cpu()[:, self._config.no_timestamps_token_id - 1].tolist()
        languages = list(self._spoken_languages(recordings, logits.cpu()))
        ways = [(windows.beams, windows.before) for windows in recordings for _ in windows.sounds]
        transcripts = [Transcript([], *each) for each in zip(languages, no_speech, strict=True)]
        for way in set(ways):
            rows = [row for row, each in enumerate(ways) if each == way and no_speech[row] <= SURELY_NO_SPEECH]
            for row, tokens in zip(rows, self._tokens(encoded, languages, rows, *way), strict=True):
                words = self._words(encoded[row : row + 1], len(sounds[row]), languages[row], tokens) if tokens else []
                transcripts[row] = transcripts[row]._replace(words=words)
        in_order = iter(transcripts)
        return [list(islice(in_order, len(windows.sounds))) for windows in recordings]

    def _spoken_languages(self, recordings: list[Windows], logits: torch.Tensor) -> Iterator[str]:
        for windows, own in zip(recordings, logits.split([len(each.sounds) for each in recordings]), strict=True):
            if known := windows.language if self._languages else "en":
                yield from [known] * len(own)
            else:
                shares = own[:, list(self._languages.values())].softmax(dim=1).numpy()
                yield from languages_of(windows, list(self._languages), shares)

    def _tokens(
        self, encoded: torch.Tensor, languages: list[str], rows: list[int], beams: int, before: str
    ) -> list[list[int]]:
        if not rows:
            return []
        spoken = {"language": [f"<|{languages[row]}|>" for row in rows], "task": "transcribe"}
        prompt = {}
        if before:
            with self._tokenizing:
                marker, *tokens = self._processor.tokenizer.get_prompt_ids(before).tolist()
            prompt = {"prompt_ids": torch.tensor([marker, *tokens[-PROMPT_TOKENS:]], device=encoded.device)}
        sequences = self._network.generate(
            encoder_outputs=hub.quiet_transformers().modeling_outputs.BaseModelOutput(encoded[rows]),
            return_timestamps=False,
            force_unique_generate_call=True,
            max_new_tokens=MOST_TOKENS,
            num_beams=beams,
            **prompt,
            **(spoken if self._languages else {}),
        )
        said = (tokens[tokens.index(self._config.no_timestamps_token_id) :] for tokens in sequences.tolist())
        return [[token for token in tokens if token < self._config.eos_token_id] for tokens in said]

    def _words(self, encoded: torch.Tensor, samples: int, language: str, tokens: list[int]) -> list[Word]:
        """Timed by the heads of the decoder that follow the sound, as in Whisper's own code."""
        config = self._config
        task = [self._languages[language], config.task_to_id["transcribe"]] if self._languages else []
        start = [config.decoder_start_token_id, *task]
        out = self._decoded(encoded, [*start, config.no_timestamps_token_id, *tokens], output_attentions=True)
        layers = out.cross_attentions
        later = [(layer, head) for layer in range(len(layers) // 2, len(layers)) for head in range(layers[0].shape[1])]
        weights = torch.stack([layers[layer][0, head] for layer, head in getattr(config, "alignment_heads", later)])
        weights = weights[:, len(start) :, : round(samples / RATE / STEP_S)].cpu().numpy()
        chosen = torch.tensor(tokens, device=encoded.device)[:, None]
        logits = out.logits[0, len(start) : -1, : config.eos_token_id]
        log_probabilities = logits.log_softmax(dim=1).gather(1, chosen)[:, 0].cpu().tolist()
        edges_s = (_first_steps(weights) * STEP_S).tolist()
        with self._tokenizing:
            return timed_words(tokens, edges_s, log_probabilities, language, self._processor.tokenizer.decode)


def _first_steps(weights: np.ndarray) -> np.ndarray:
    """Where each token starts, on the path forward through (heads, tokens, steps) that gathers the most attention."""
    weights = (weights - weights.mean(axis=1, keepdims=True)) / (weights.std(axis=1, keepdims=True) + 1e-9)
    padded = np.pad(weights, ((0, 0), (0, 0), (MEDIAN_STEPS // 2,) * 2), "reflect")
    gains = np.median(sliding_window_view(padded, MEDIAN_STEPS, axis=2), axis=3).mean(axis=0)
    totals = np.pad(gains.cumsum(axis=1), ((0, 0), (1, 0)))
    best = totals[0]  # for each step: the most that the tokens so far gather, if they end there
    leads = []
    for total in totals[1:]:
        leads.append(best - total)
        best = np.maximum.accumulate(leads[-1]) + total
    firsts = [gains.shape[1]]
    for lead in reversed(leads):
        firsts.append(int(lead[: firsts[-1] + 1].argmax()))
    return np.array([0, *firsts[:0:-1]])
