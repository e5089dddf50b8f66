"""What each precision of SigLIP 2 costs and keeps on one core of this CPU, and which one reelmill chooses."""

import time

import numpy as np
from fidelity import frames_at
from measure import FILM, describe_machine
from peers.siglip_tower import Tower

from reelmill.data_catalog.encoder_settings import DEFAULT_MODEL, DEFAULT_REVISION
from reelmill.models.encoders import load_encoder
from reelmill.models.encoders.contract import EncoderId


def ours(encoder, path):
    run = encoder.cpu_tower(path)
    return lambda pictures: run(pictures[:, None])


if __name__ == "__main__":
    describe_machine()
    encoder = load_encoder(EncoderId("siglip", DEFAULT_MODEL, DEFAULT_REVISION))
    pictures = np.stack(list(frames_at(FILM, range(5, 80, 10))))
    truth = None
    towers = {f"torch {precision}": Tower(precision, threads=1) for precision in ("fp32", "bf16")}
    towers |= {f"reelmill {path}": ours(encoder, path) for path in ("fp32", *encoder.int8_paths())}
    for name, tower in towers.items():
        tower(pictures[:1])
        began = time.perf_counter()
        vectors = tower(pictures)
        each_ms = 1000 * (time.perf_counter() - began) / len(pictures)
        truth = vectors if truth is None else truth
        print(f"{name}: {each_ms:.0f} ms a frame, cosine {(vectors * truth).sum(axis=1).mean():.4f}", flush=True)
    print("chosen:", encoder.fastest_path())
