"""A SigLIP with random weights, in the real format and small enough to run in a millisecond."""

import io
import json

import sentencepiece
import torch
import transformers

WORDS = "a red green blue dark bright dog cat man woman car sky sea runs sleeps on the in".split()


def write_tiny_model(folder, seed, side=32, *, vision=None, text=None, dtype=torch.float32, **saving):
    torch.manual_seed(seed)
    shape = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 3, "num_attention_heads": 2}
    sentences = {"vocab_size": 300, "max_position_embeddings": 16, "bos_token_id": 2, "eos_token_id": 1}
    config = transformers.SiglipConfig(
        text_config=shape | sentences | (text or {}),
        vision_config=shape | {"image_size": side, "patch_size": 8} | (vision or {}),
    )
    model = transformers.SiglipModel(config)
    for name, parameter in model.named_parameters():
        if "bias" in name or "norm" in name:  # they start as zeros and ones, which would hide a mix-up
            parameter.data += 0.1 * torch.randn_like(parameter)
    model.to(dtype).save_pretrained(folder, **saving)
    tokenizer = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(WORDS),
        model_writer=tokenizer,
        model_type="bpe",
        vocab_size=300,
        byte_fallback=True,
        minloglevel=2,
        pad_id=0,
        eos_id=1,
        bos_id=2,
        unk_id=3,
    )
    (folder / "tokenizer.model").write_bytes(tokenizer.getvalue())
    recipe = folder.parent / f"{folder.name}.yaml"
    recipe.write_text(f"encoder:\n  model: {json.dumps(str(folder))}\n  precision: fp32\ndevice: cpu\n")
    return recipe
