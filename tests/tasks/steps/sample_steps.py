"""Outside steps that between them use the whole contract. A test steers them through files in STEPS_HOME."""

import os
import signal
from pathlib import Path

import numpy as np
import pyarrow as pa

import reelmill

SMALL = reelmill.Frames(side=32)
SPARSE = reelmill.Frames(side=64, every_s=2)


def is_set(flag):
    return Path(os.environ["STEPS_HOME"], flag).exists()


class Redness(reelmill.Step):
    name = "redness"
    needs = ("keyframes",)
    schema = pa.schema({"clip": pa.int32(), "red": pa.int32()})

    class Settings(reelmill.Step.Settings):
        offset: int = 0

    def load(self, context):
        if is_set("no model"):
            raise OSError("the model is absent")

    def process(self, video):
        for clip, keyframe in enumerate(video.keyframes()):
            yield {"clip": clip, "red": int(np.median(np.asarray(keyframe)[..., 0])) + self.settings.offset}
            if is_set(f"fail {Path(video.path).name}"):
                raise ZeroDivisionError("on purpose")
            if is_set(f"kill {Path(video.path).name}"):
                os.kill(os.getpid(), signal.SIGKILL)


class Reddest(reelmill.Step):
    name = "reddest"
    needs = ("redness",)
    schema = pa.schema({"red": pa.int32()})

    def process(self, video):
        yield {"red": max(row["red"] for row in video.rows("redness"))}


class Motion(reelmill.Step):
    name = "motion"
    needs = (SMALL, "sound")
    schema = pa.schema({"time_s": pa.float64(), "width": pa.int32(), "samples": pa.int64()})
    frames = SMALL

    def process(self, video):
        for time_s, frame in video.frames(self.frames):
            yield {"time_s": time_s, "width": frame.width, "samples": len(video.sound())}


class Slides(Motion):
    name = "slides"
    needs = (SPARSE, "sound")
    frames = SPARSE


class Header(reelmill.Step):
    name = "header"
    needs = ("source",)
    files = "header-*"

    class Settings(reelmill.Step.Settings):
        length: int = 8

    def process(self, video):
        video.save(f"header-{self.settings.length}", Path(video.source()).read_bytes()[: self.settings.length])


class Length(reelmill.Step):
    name = "length"
    needs = ("vectors",)
    schema = pa.schema({"first": pa.float32()})

    def process(self, video):
        yield {"first": video.vectors()[0, 0]}


class Clips(Length):
    name = "clips"
