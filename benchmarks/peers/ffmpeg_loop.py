"""A peer: ffmpeg for a preview of 10 s, a sprite sheet and the subtitles of each video. ffmpeg_loop.py VIDEOS OUT"""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av


def work(path, out):
    with av.open(path) as container:
        middle_s = container.duration / av.time_base / 2
        tracks = len(container.streams.subtitles)
    preview = ["-an", "-sn", "-vf", "scale=640:-2", "-preset", "veryfast", "-crf", 26, "-movflags", "+faststart"]
    commands = [
        ["-ss", middle_s - 5, "-t", 10, "-i", path, *preview, f"{out}.mp4"],
        ["-skip_frame", "noref", "-i", path, "-vf", "fps=1/2,scale=160:-2,tile=10x10", f"{out}-%d.jpg"],
        *(["-i", path, "-map", f"0:s:{track}", f"{out}-{track}.srt"] for track in range(tracks)),
    ]
    for command in commands:
        subprocess.run(["ffmpeg", "-v", "error", "-nostdin", *map(str, command)], check=True)


if __name__ == "__main__":
    (out := Path(sys.argv[2])).mkdir(parents=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda path: work(path, out / path.stem), sorted(Path(sys.argv[1]).iterdir())))
