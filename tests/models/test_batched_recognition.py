"""Objects and speech in batches, as on a GPU, beside one at a time."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import skimage.data
from PIL import Image
from support import pretend_gpus
from support.media import ffmpeg, needs_ffmpeg

from reelmill.models.detector import Detector
from reelmill.models.encoders.contract import EncoderId
from reelmill.models.runtime import hub
from reelmill.models.whisper import in_torch, window


@needs_ffmpeg
def test_windows_of_several_recordings_are_heard_together_as_they_are_alone(monkeypatch):
    def said(text):
        voice = f"flite=text='{text}':voice=slt"
        return np.frombuffer(ffmpeg("-f", "lavfi", "-i", voice, "-ar", window.RATE, "-f", "f32le", "-"), np.float32)

    pretend_gpus.install(monkeypatch, "sound")
    monkeypatch.setattr(in_torch, "GPU_LINGER_S", 2)
    model = "openai/whisper-tiny"
    whisper = in_torch.TorchWhisper(model, hub.model_folder(model, None, window.FILES), "cuda:0")
    sounds = [said("Good morning."), np.zeros(window.RATE, np.float32), said("The museum opens at nine every day.")]
    recordings = [window.Windows(sounds[:1], "en"), window.Windows(sounds[1:])]
    with ThreadPoolExecutor(2) as pool:
        together = [each.words for transcripts in pool.map(whisper.transcribe, recordings) for each in transcripts]
    alone = [each.words for windows in recordings for each in whisper._transcripts([windows])[0]]
    assert [[word[:3] for word in words] for words in together] == [[word[:3] for word in words] for words in alone]
    sureness = [[word.log_probability for words in heard for word in words] for heard in (together, alone)]
    assert sureness[0] == pytest.approx(sureness[1], abs=1e-3)
    assert " museum" in [word.text for word in together[2]]


def test_pictures_of_several_shapes_keep_their_own_objects(monkeypatch):
    pretend_gpus.install(monkeypatch, "sound")
    model = "facebook/detr-resnet-50"
    detector = Detector(EncoderId("", model, hub.current_revision(model)), device="cuda:0", exact=False)
    cat, cup = (Image.fromarray(photo).resize((450, 300)) for photo in (skimage.data.chelsea(), skimage.data.coffee()))
    found = detector.detect([cat, cup, Image.fromarray(skimage.data.astronaut())], 0.9)
    labels = [{each["label"] for each in objects} & {"cat", "cup", "person"} for objects in found]
    assert labels == [{"cat"}, {"cup"}, {"person"}]
