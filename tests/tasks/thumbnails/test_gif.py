import numpy as np
from av.video.frame import VideoFrame

from reelmill.tasks.thumbnails.gif import FRAMES_A_PALETTE, with_palettes


def test_each_scene_keeps_its_own_colours_even_where_a_frame_is_held():
    scenes = np.random.default_rng(0).integers(256, size=(2, 15, 13, 3), dtype=np.uint8)  # 195 colours each
    first, second = (VideoFrame.from_ndarray(scene, "rgb24") for scene in scenes)
    shown = [np.asarray(image.convert("RGB")) for image in with_palettes([first] * FRAMES_A_PALETTE + [second] * 3)]
    expected = np.repeat(scenes, [FRAMES_A_PALETTE, 3], axis=0)
    assert np.abs(np.array(shown, int) - expected).max() <= 1
