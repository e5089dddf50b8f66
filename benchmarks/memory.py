"""Peak memory of all of a run's processes, for a 1-minute and a 3-hour video."""

import argparse
import shutil
from pathlib import Path

from measure import FILM, describe_machine, ffmpeg, reelmill

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a scratch folder, with 3 GB free")
    parser.add_argument("--minutes", type=int, nargs="+", default=[1, 180])
    parser.add_argument("--recipe", default="default")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    describe_machine()
    for minutes in options.minutes:
        video, catalog = options.work / f"{minutes}-minutes.mp4", options.work / f"{minutes}-minutes"
        ffmpeg("-stream_loop", -1, "-i", FILM, "-t", minutes * 60, "-an", "-c", "copy", video)
        shutil.rmtree(catalog, ignore_errors=True)
        run = reelmill("run", video, "--catalog", catalog, "--recipe", options.recipe, "--workers", 2, poll_s=0.1)
        print(f"{minutes} minutes: {run.peak_gib:.2f} GiB, {run.seconds:.0f} s, {run.json['clips']} clips", flush=True)
        video.unlink()
