"""A first run: demo.py FOLDER [VIDEOS]. Without VIDEOS, it films the sample photographs of scikit-image."""

import shlex
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import skimage.data
from PIL import Image, ImageOps

import reelmill

FILMS = {
    "space.mp4": ["astronaut", "rocket", "hubble_deep_field"],
    "morning.mp4": ["coffee", "chelsea", "page"],
    "things.mp4": ["camera", "coins", "immunohistochemistry"],
}
QUERY = "a cat"
WIDTH = 640
HEIGHT = 360
RATE = 24
SCENE_SECONDS = 4


def film(path: Path, photographs: list[str]) -> None:
    """A slow pan across each photograph."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", RATE, {"preset": "veryfast"})
        stream.codec_context.width = WIDTH
        stream.codec_context.height = HEIGHT
        for name in photographs:
            photograph = Image.fromarray(getattr(skimage.data, name)()).convert("RGB")
            scene = np.asarray(ImageOps.fit(photograph, (WIDTH + RATE * SCENE_SECONDS, HEIGHT), centering=(0.5, 0.2)))
            for left in range(RATE * SCENE_SECONDS):
                picture = np.ascontiguousarray(scene[:, left : left + WIDTH])
                container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(stream.encode(None))


def show(*arguments: object) -> None:
    words = list(map(str, arguments))
    print(f"\n$ reelmill {shlex.join(words)}", flush=True)
    if status := subprocess.call([sys.executable, "-m", "reelmill", *words]):
        sys.exit(status)


def main(folder: Path, own_videos: str = "") -> None:
    videos = Path(own_videos).expanduser() if own_videos else folder / "videos"
    catalog = folder / ("own-catalog" if own_videos else "catalog")
    if not own_videos:
        videos.mkdir(parents=True, exist_ok=True)
        for name, photographs in FILMS.items():
            if not (videos / name).exists():
                film(videos / name, photographs)
    show("run", videos, "--catalog", catalog)
    show("search", QUERY, "--catalog", catalog, "--top", 5)
    best = reelmill.Catalog(catalog).search(QUERY, top=1)[0]["path"]
    show("thumbnail", best, QUERY, "--catalog", catalog, "--out", folder / "thumbnail.webp")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
