"""Speech as timed text, by Whisper (Radford et al., 2022), with that paper's guards against invented words."""

import threading
import zlib
from collections.abc import Iterator

import numpy as np
import torch

from reelmill.models.encoders import hub
from reelmill.models.encoders.contract import ModelError

FILES = (
    "config.json",
    "generation_config.json",
    "preprocessor_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "model.safetensors",
)
RATE, WINDOW_S = 16_000, 30
SILENT_PEAK = 100  # of 32,768
NO_SPEECH, LOWEST_LOG_PROBABILITY, MOST_REPETITIVE = 0.6, -1.0, 2.4
MOST_TOKENS = 224


class Transcriber:
    def __init__(self, model: str, revision: str | None, device: str) -> None:
        folder, transformers = hub.model_folder(model, revision, FILES), hub.quiet_transformers()
        self._processor, self._name = transformers.WhisperProcessor.from_pretrained(folder), model
        self._network = transformers.WhisperForConditionalGeneration.from_pretrained(folder).to(device).eval()
        self._no_speech = self._network.generation_config.no_timestamps_token_id - 1
        self._tokenizing = threading.Lock()

    def transcribe(self, samples: np.ndarray, language: str | None) -> Iterator[tuple[float, float, str]]:
        """Mono int16 at RATE -> each utterance's start, end and text."""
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

    @torch.inference_mode()
    def _window(self, window: np.ndarray, language: str | None) -> list[tuple[float, float, str]]:
        network, config = self._network, self._network.generation_config
        mel = self._processor.feature_extractor(window / np.float32(32768), sampling_rate=RATE, return_tensors="pt")
        encoded = network.model.encoder(mel.input_features.to(network.device, network.dtype))
        start = torch.tensor([[config.decoder_start_token_id]], device=network.device)
        first = network(encoder_outputs=encoded, decoder_input_ids=start).logits[0, 0].softmax(dim=0)
        if first[self._no_speech] > NO_SPEECH:
            return []
        languages = getattr(config, "lang_to_id", {})
        spoken = {"language": language or max(languages, key=lambda name: first[languages[name]])} if languages else {}
        try:
            out = network.generate(
                encoder_outputs=encoded,
                return_timestamps=True,
                force_unique_generate_call=True,
                max_new_tokens=MOST_TOKENS,
                return_dict_in_generate=True,
                output_scores=True,
                **spoken,
            )
        except ValueError as error:
            raise ModelError(
                f"{self._name}: it does not know the language {language}; give a code such as en"
            ) from error
        sureness = torch.stack(out.scores)[:, 0].log_softmax(dim=1).amax(dim=1).mean()
        with self._tokenizing:
            decoded = self._processor.tokenizer.decode(out.sequences[0], skip_special_tokens=True, output_offsets=True)
        text = decoded["text"].encode()
        if sureness < LOWEST_LOG_PROBABILITY or len(text) > MOST_REPETITIVE * len(zlib.compress(text)):
            return []
        timed = [(*part["timestamp"], part["text"].strip()) for part in decoded["offsets"]]
        return timed or [(0, WINDOW_S, decoded["text"].strip())]
