"""ResNet-50 and C3D beside a decord and fp32 loop: python benchmarks/extraction.py WORK [resnet c3d]"""

import shutil
import sys

import torch
from measure import DATA, measure, reelmill, run_stages
from nightly import PEERS, films
from peers.convnet_loop import c3d_network

from reelmill.models.encoders.c3d import LAYOUTS


def compare(work, videos, encoder, model):
    shutil.rmtree(out := work / "extraction", ignore_errors=True)
    (recipe := work / "extraction.yaml").write_text(f"encoder: {encoder}")
    reelmill("run", DATA / "formats" / "vp9.webm", "--recipe", recipe, "--catalog", out / "warm-up")
    ours = reelmill("run", videos, "--recipe", recipe, "--catalog", out / "reelmill")
    peer = measure([sys.executable, PEERS / "convnet_loop.py", videos, out / "peer", model])
    print(f"reelmill: {ours.seconds:.1f} s for {ours.json['clips']} clips, {ours.json['steps_s']}")
    print(f"the loop: {peer.seconds:.1f} s ({peer.seconds / ours.seconds:.2f}x)", flush=True)


def resnet(work):
    compare(work, films(work, 12), "timm/resnet50.a1_in1k", "resnet50.a1_in1k")


def c3d(work):
    """Random weights of the real size take as long as the real ones."""
    if not (weights := work / "c3d-random.pth").exists():
        names = [f"{layer}.{part}" for layer in LAYOUTS["DavideA"].layers for part in ("weight", "bias")]
        torch.save(dict(zip(names, c3d_network().state_dict().values(), strict=True)), weights)
    compare(work, films(work, 4), f"{{family: c3d, model: {weights}}}", "c3d")


if __name__ == "__main__":
    run_stages(__doc__, resnet, c3d)
