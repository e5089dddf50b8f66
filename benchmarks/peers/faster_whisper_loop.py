"""A peer: faster-whisper in int8, with its detector and word times. faster_whisper_loop.py MODEL BEAM VIDEO..."""

import json
import os
import sys

from faster_whisper import WhisperModel

if __name__ == "__main__":
    folder, beam, *videos = sys.argv[1:]
    model = WhisperModel(folder, device="cpu", compute_type="int8", cpu_threads=os.cpu_count())
    for video in videos:
        segments, _ = model.transcribe(video, beam_size=int(beam), vad_filter=True, word_timestamps=True)
        print(json.dumps([{"start_s": w.start, "end_s": w.end, "text": w.word} for s in segments for w in s.words]))
