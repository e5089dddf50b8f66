"""Whether a sentence's best cosine says that it was found, or only that something had to come first."""

import math

# In SigLIP's cosines, checked on MSR-VTT's first 700 videos. benchmarks/words.py reports on the others.
IN_ONE_SCENE = 0.075
RISE = 0.007  # with the logarithm of the scenes: among more, one comes closer by chance
HIGHEST = 0.12  # above this, too many true matches would be called weak
SCENE_CLIPS = 8


def is_weak(best_cosine: float, scale: float, clips: int = 1) -> bool:
    """`best_cosine` is the best of that many `clips`, and `scale` is the encoder's `cosine_scale`."""
    return best_cosine < scale * min(IN_ONE_SCENE + RISE * math.log(max(1, clips / SCENE_CLIPS)), HIGHEST)
