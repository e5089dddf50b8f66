"""reelmill beside Daft and a decord loop, as whole commands on the same files. Needs the ffmpeg program."""

import argparse
import shutil
import sys
from pathlib import Path

import pyarrow.parquet as pq
from measure import DATA, FILM, describe_machine, distinct_copies, ffmpeg, measure, reelmill

PEERS = Path(__file__).parent / "peers"


def films(work: Path, copies: int) -> Path:
    """Half as the film is (a keyframe every 2 s), half re-encoded with x264's defaults."""
    long_gop = work / "long_gop.mp4"
    folder = work / f"films-{copies}"
    if not long_gop.exists():
        ffmpeg("-i", FILM, "-c:v", "libx264", "-c:a", "copy", long_gop)
    for original in (FILM, long_gop):
        distinct_copies(original, folder, copies // 2)
    return folder


def small_files(work: Path, count: int) -> Path:
    folder = work / f"msrvtt-{count}"
    folder.mkdir(exist_ok=True)
    for path in sorted((DATA / "msrvtt" / "videos").iterdir())[-count:]:
        shutil.copyfile(path, folder / path.name)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a scratch folder")
    parser.add_argument("--daft-python", required=True, help="a Python that has daft, av, torch and transformers")
    parser.add_argument("--films", type=int, default=24, help="how many 80 s files")
    parser.add_argument("--msrvtt", type=int, help="time this many MSR-VTT videos instead")
    parser.add_argument("--precisions", nargs="+", default=["fp32", "bf16"])
    parser.add_argument("--peers", nargs="+", default=["decord_loop", "daft_job"])
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    videos = small_files(options.work, options.msrvtt) if options.msrvtt else films(options.work, options.films)
    out = options.work / "out"
    shutil.rmtree(out, ignore_errors=True)

    describe_machine()
    reelmill("run", DATA / "formats" / "vp9.webm", "--catalog", out / "warm-up")  # downloads and converts the model
    ours = reelmill("run", videos, "--catalog", out / "reelmill")
    print(
        f"reelmill: {ours.seconds:.1f} s, {ours.peak_gib:.2f} GiB, {ours.json['clips']} clips, {ours.json['steps_s']}",
        flush=True,
    )
    fastest_s = float("inf")
    for precision in options.precisions:
        for script in options.peers:
            python = options.daft_python if script == "daft_job" else sys.executable
            target = out / f"{script}-{precision}"
            # Where bf16 is not native it takes hours, so it is stopped once it cannot be the fastest peer.
            limit_s = fastest_s if precision == "bf16" else float("inf")
            peer = measure([python, PEERS / f"{script}.py", videos, target, precision], give_up_s=limit_s)
            if not peer.finished:
                print(f"{script} {precision}: stopped unfinished after {peer.seconds:.0f} s", flush=True)
                continue
            fastest_s = min(fastest_s, peer.seconds)
            clips = sum(pq.read_metadata(f).num_rows for f in target.glob("*.parquet"))
            ratio = peer.seconds / ours.seconds
            print(
                f"{script} {precision}: {peer.seconds:.1f} s ({ratio:.2f}x), {peer.peak_gib:.2f} GiB, {clips} clips",
                flush=True,
            )


if __name__ == "__main__":
    main()
