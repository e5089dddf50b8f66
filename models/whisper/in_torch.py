"""Whisper in transformers, for a GPU and for fp32. CTranslate2's wheels need another CUDA than torch's."""

import threading

import numpy as np
import torch

from reelmill.models.runtime import cuda, hub
from reelmill.models.whisper.window import MOST_TOKENS, NO_SPEECH, RATE, WINDOW_S, Transcript, unknown_language


class TorchWhisper:
    def __init__(self, model: str, folder: str, *, gpu: bool) -> None:
        torch.set_num_threads(1)  # a worker runs a batch on each core
        transformers = hub.quiet_transformers()
        self._processor = transformers.WhisperProcessor.from_pretrained(folder)
        self._name = model
        network = transformers.WhisperForConditionalGeneration.from_pretrained(folder, dtype=torch.float32)
        self._network = network.to(cuda.usable_device(gpu=gpu)).eval()
        self._no_speech = self._network.generation_config.no_timestamps_token_id - 1
        self._tokenizing = threading.Lock()

    @torch.inference_mode()
    def transcribe_window(self, window: np.ndarray, language: str | None) -> Transcript:
        network = self._network
        config = self._network.generation_config
        mel = self._processor.feature_extractor(window, sampling_rate=RATE, return_tensors="pt")
        encoded = network.model.encoder(mel.input_features.to(network.device, network.dtype))
        start = torch.tensor([[config.decoder_start_token_id]], device=network.device)
        first = network(encoder_outputs=encoded, decoder_input_ids=start).logits[0, 0].softmax(dim=0)
        if first[self._no_speech] > NO_SPEECH:
            return Transcript([])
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
            raise unknown_language(self._name, language) from error
        log_probability = torch.stack(out.scores)[:, 0].log_softmax(dim=1).amax(dim=1).mean()
        with self._tokenizing:
            decoded = self._processor.tokenizer.decode(
                out.sequences[0].tolist(), skip_special_tokens=True, output_offsets=True
            )
        timed = [(*part["timestamp"], part["text"].strip()) for part in decoded["offsets"]]
        return Transcript(timed or [(0, WINDOW_S, decoded["text"].strip())], float(log_probability))
