"""PySceneDetect: python scene_detect.py VIDEO [SETTING]

With a setting, it prints that one's cuts and seconds. Without, it prints the cuts of each, from one decoding.
"""

import json
import sys
import time

import cv2
from scenedetect import AdaptiveDetector, ContentDetector, HashDetector, HistogramDetector, SceneManager, open_video

SETTINGS = {
    **{f"adaptive {t}": lambda t=t: AdaptiveDetector(t) for t in (2, 3, 4)},
    **{f"adaptive {t}, short shots": lambda t=t: AdaptiveDetector(t, min_scene_len=5) for t in (2, 3, 4)},
    **{f"adaptive {t}, low floor": lambda t=t: AdaptiveDetector(t, 5, min_content_val=8) for t in (3, 5)},
    **{f"content {t}": lambda t=t: ContentDetector(t) for t in (15, 21, 27, 33)},
    **{f"hash {t}": lambda t=t: HashDetector(t) for t in (0.3, 0.395)},
    **{f"histogram {t}": lambda t=t: HistogramDetector(t) for t in (0.05, 0.15)},
}


def timed(path, setting):
    began = time.perf_counter()
    manager = SceneManager()
    manager.add_detector(SETTINGS[setting]())
    manager.detect_scenes(open_video(path))
    cuts = [start.frame_num for start, _ in manager.get_scene_list()[1:]]
    return {"cuts": cuts, "seconds": time.perf_counter() - began}


def every_setting(path):
    video = open_video(path)
    detectors = {setting: make() for setting, make in SETTINGS.items()}
    cuts = {setting: [] for setting in SETTINGS}
    while (frame := video.read()) is not False:
        small = cv2.resize(frame, (256, 256 * frame.shape[0] // frame.shape[1]))  # as its manager does
        for setting, detector in detectors.items():
            cuts[setting] += [cut.frame_num for cut in detector.process_frame(video.position, small)]
    return cuts


print(json.dumps(timed(*sys.argv[1:]) if sys.argv[2:] else every_setting(sys.argv[1])))
