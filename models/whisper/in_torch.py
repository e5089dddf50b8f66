"""Whisper in transformers, for a GPU and for fp32. CTranslate2's wheels need another CUDA than torch's."""

import threading
from typing import Any, NamedTuple

import numpy as np
import torch

from reelmill.models.runtime import cuda, hub
from reelmill.models.runtime.batching import GPU_LINGER_S, Batcher
from reelmill.models.runtime.devices import CPU
from reelmill.models.whisper.window import MOST_TOKENS, NO_SPEECH, RATE, WINDOW_S, Transcript, unknown_language

GPU_BATCH_SIZE = 32


class _Window(NamedTuple):
    mel: torch.Tensor  # (1, bands, frames)
    language: str | None


class TorchWhisper:
    def __init__(self, model: str, folder: str, device: str) -> None:
        torch.set_num_threads(1)  # a worker runs a batch on each core
        transformers = hub.quiet_transformers()
        self._processor = transformers.WhisperProcessor.from_pretrained(folder)
        self._name = model
        self._network = transformers.WhisperForConditionalGeneration.from_pretrained(folder, dtype=torch.float32).eval()
        self._tokenizing = threading.Lock()
        chirp = np.sin(np.linspace(0, 100, RATE, dtype=np.float32) ** 2)
        cuda.move_checked(self._network, device, lambda: self._encoded(self._mel(chirp))[1])
        # A window starts where the last one's words ended, so a batch has one from each recording.
        self._batcher = None if device == CPU else Batcher([self._transcripts], GPU_BATCH_SIZE, GPU_LINGER_S)

    def transcribe_window(self, window: np.ndarray, language: str | None) -> Transcript:
        (transcript,) = (self._batcher.map if self._batcher else self._transcripts)(
            [_Window(self._mel(window), language)]
        )
        return transcript

    def _mel(self, window: np.ndarray) -> torch.Tensor:
        return self._processor.feature_extractor(window, sampling_rate=RATE, return_tensors="pt").input_features

    def _encoded(self, mels: torch.Tensor) -> tuple[Any, torch.Tensor]:
        """With the logits of the first token, (windows, tokens)."""
        network = self._network
        encoded = network.model.encoder(mels.to(network.device))
        start = torch.full((len(mels), 1), network.generation_config.decoder_start_token_id, device=network.device)
        return encoded, network(encoder_outputs=encoded, decoder_input_ids=start).logits[:, 0]

    @torch.inference_mode()
    def _transcripts(self, windows: list[_Window]) -> list[Transcript]:
        config = self._network.generation_config
        encoded, logits = self._encoded(torch.cat([window.mel for window in windows]))
        first = logits.softmax(dim=1).cpu().numpy()
        rows = np.flatnonzero(first[:, config.no_timestamps_token_id - 1] <= NO_SPEECH).tolist()
        if not rows:
            return [Transcript([])] * len(windows)
        known = getattr(config, "lang_to_id", {})
        likeliest = np.array(list(known))[first[:, list(known.values())].argmax(axis=1)].tolist() if known else []
        spoken = {"language": [windows[row].language or likeliest[row] for row in rows]} if known else {}
        try:
            out = self._network.generate(
                encoder_outputs=type(encoded)(encoded.last_hidden_state[rows]),
                return_timestamps=True,
                force_unique_generate_call=True,
                max_new_tokens=MOST_TOKENS,
                return_dict_in_generate=True,
                output_scores=True,
                **spoken,
            )
        except ValueError as error:
            raise unknown_language(self._name, windows[0].language) from error
        best = torch.stack([scores.log_softmax(dim=1).amax(dim=1) for scores in out.scores], dim=1).cpu()
        heard = dict(zip(rows, map(self._transcript, out.sequences.tolist(), best), strict=True))
        return [heard.get(row, Transcript([])) for row in range(len(windows))]

    def _transcript(self, tokens: list[int], log_probabilities: torch.Tensor) -> Transcript:
        """In a batch, the shorter texts are padded after their end."""
        end = self._network.generation_config.eos_token_id
        length = tokens.index(end) + 1 if end in tokens else len(tokens)
        with self._tokenizing:
            decoded = self._processor.tokenizer.decode(tokens[:length], skip_special_tokens=True, output_offsets=True)
        timed = [(*part["timestamp"], part["text"].strip()) for part in decoded["offsets"]]
        log_probability = log_probabilities[: len(log_probabilities) - (len(tokens) - length)].mean()
        return Transcript(timed or [(0, WINDOW_S, decoded["text"].strip())], float(log_probability))
