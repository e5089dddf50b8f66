"""The cosine between a catalog's stored vectors and transformers' fp32 vectors of the same frames."""

import argparse
import os

import av
import numpy as np
import pandas as pd
from av.video.reformatter import Interpolation
from peers.siglip_tower import SIDE, Tower
from PIL import Image

EXACT = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT


def frames_at(path, times_s):
    """Decoded in full and resized by Pillow, as transformers' own preprocessing does."""
    with av.open(path) as container:
        frames = container.decode(video=0)
        frame = next(frames)
        zero_s = frame.time
        for time_s in times_s:
            while frame.time - zero_s < time_s - 1e-3:
                frame = next(frames)
            picture = Image.fromarray(frame.to_ndarray(format="rgb24", interpolation=EXACT))
            yield np.asarray(picture.resize((SIDE, SIDE), Image.Resampling.BILINEAR))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("catalog")
    parser.add_argument("--sample", type=int, default=300)
    parser.add_argument("--last-videos", type=int, help="take only this many, from the end by path")
    options = parser.parse_args()
    (encoder,) = os.listdir(f"{options.catalog}/features")
    videos = pd.read_parquet(f"{options.catalog}/videos", columns=["video_id", "path"]).sort_values("path")
    clips = pd.read_parquet(f"{options.catalog}/features/{encoder}").merge(
        videos.tail(options.last_videos or len(videos))
    )
    clips = clips.merge(pd.read_parquet(f"{options.catalog}/keyframes", columns=["video_id", "clip", "time_s"]))
    clips = clips.sort_values(["path", "clip"]).sample(min(options.sample, len(clips)), random_state=0)

    tower = Tower("fp32", os.cpu_count())
    cosines = []
    for path, rows in clips.groupby("path"):
        rows = rows.sort_values("time_s")
        reference = tower(np.stack(list(frames_at(path, rows.time_s))))
        cosines += list((reference * np.stack(rows.vector).astype(np.float32)).sum(axis=1))
    print(
        f"{len(cosines)} frames in {clips.precision.iloc[0]}: mean {np.mean(cosines):.4f}, "
        f"first percentile {np.percentile(cosines, 1):.4f}, lowest {min(cosines):.4f}"
    )


if __name__ == "__main__":
    main()
