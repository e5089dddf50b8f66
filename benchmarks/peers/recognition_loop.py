"""A peer: transformers' own pipelines, with a process for each core. recognition_loop.py VIDEOS objects|speech"""

import multiprocessing
import os
import subprocess
import sys
from pathlib import Path

import torch
from PIL import Image, ImageOps
from transformers import pipeline


def objects(paths):
    detect = pipeline("object-detection", "facebook/detr-resnet-50")
    detect.image_processor.do_resize = False  # so that it sees as many pixels as in reelmill
    import decord  # after torch, or their thread pools clash

    for path in paths:
        reader = decord.VideoReader(str(path), num_threads=1)
        for number in range(0, len(reader), round(2 * reader.get_avg_fps())):
            detect(ImageOps.contain(Image.fromarray(reader[number].asnumpy()), (512, 512)), threshold=0.7)


def speech(paths):
    transcribe = pipeline("automatic-speech-recognition", "openai/whisper-base")
    for path in paths:
        sound = subprocess.check_output(["ffmpeg", "-v", "error", "-i", path, "-f", "wav", "-"])
        transcribe(sound, return_timestamps=True, generate_kwargs={"num_beams": 1})


if __name__ == "__main__":
    videos = sorted(Path(sys.argv[1]).iterdir())
    cores = os.cpu_count()
    with multiprocessing.get_context("fork").Pool(cores, torch.set_num_threads, [1]) as pool:
        pool.map({"objects": objects, "speech": speech}[sys.argv[2]], [videos[n::cores] for n in range(cores)])
