"""Sketches, pictures, objects and speech, with the real DETR and Whisper."""

import numpy as np
import pytest
import skimage.data
from PIL import Image
from support.media import aged, ffmpeg, needs_ffmpeg, write_video
from support.tables import read

import reelmill
from reelmill.tasks.decode.sound import write_sound

RED = (210, 30, 30)
BLUE = (30, 30, 210)
GREEN = (30, 180, 30)


def places(hits):
    return [(hit["path"].rpartition("/")[2], hit["clip"]) for hit in hits]


def test_a_sketch_and_a_picture_find_their_clip_and_combine_with_text_and_time(catalog, tmp_path, tiny):
    write_video(tmp_path / "archive" / "x.mp4", [GREEN, RED, BLUE, BLUE])
    write_video(tmp_path / "archive" / "y.mp4", [BLUE, RED, GREEN, GREEN])
    catalog.run(tmp_path / "archive", recipe=tiny)
    assert set(places(catalog.search("colour:red@bottom colour:white@0.05,0.1", top=2))) == {("x.mp4", 1), ("y.mp4", 1)}
    assert places(catalog.search("colour:red@right >> a dog Color:#1eb41e@right", context=1, top=1)) == [("y.mp4", 1)]
    assert places(catalog.search(steps=[{"sketch": [{"colour": "blue"}]}, {"sketch": [{"colour": "red"}]}], top=1)) == [
        ("y.mp4", 0)
    ]
    picture = np.full((108, 192, 3), RED, np.uint8)
    picture[:36, :36] = 255
    Image.fromarray(picture).save(tmp_path / "example.png")
    assert {clip for _, clip in places(catalog.search(image=tmp_path / "example.png", top=2))} == {1}
    assert (
        places(catalog.search(">> colour:#1eb41e", image=tmp_path / "example.png", context=1, top=1))[0][0] == "y.mp4"
    )
    with pytest.raises(reelmill.InputError, match="picture cannot be used"):
        catalog.search(image=b"not a picture")


@needs_ffmpeg
def test_objects_and_speech_are_found_where_they_are_and_made_once(catalog, folder, tmp_path, tiny):
    scene = Image.new("RGB", (640, 256), "grey")
    scene.paste(Image.fromarray(skimage.data.astronaut()).resize((256, 256)))
    scene.save(tmp_path / "scene.png")
    (archive := tmp_path / "archive").mkdir()
    voice = "flite=text='Good morning and welcome to the museum.':voice=slt,adelay=4200,apad"
    inputs = ["-loop", 1, "-r", 2, "-i", tmp_path / "scene.png", "-f", "lavfi", "-i", voice]
    ffmpeg(*inputs, "-t", 10, "-pix_fmt", "yuv420p", "-qp", 0, archive / "talk.mkv")
    aged(archive / "talk.mkv")
    write_video(archive / "silent.mp4", [1])
    (recipe := tmp_path / "modes.yaml").write_text(tiny.read_text() + "objects: true\nspeech: openai/whisper-tiny\n")
    assert catalog.run(archive, recipe=recipe)["made"] == {"thumbnails": 2, "objects": 2, "speech": 2}
    assert catalog.run(archive)["made"] == {}

    assert "welcome to the museum" in " ".join(read(folder, "speech").text).lower()
    spoken = sorted(places(catalog.search('a dog said:"The Museum"')))
    assert (spoken[0], len(spoken) < 4) == (("talk.mkv", 2), True)
    assert sorted(places(catalog.search("object:person@left"))) == [("talk.mkv", clip) for clip in range(5)]
    assert (
        catalog.search("object:person@right")
        == catalog.search("object:person object:person")
        == catalog.search("said:muse")
        == []
    )
    assert min(places(catalog.search("object:person >> said:museum", context=1))) == ("talk.mkv", 1)
    with pytest.raises(reelmill.InputError, match="did you mean person"):
        catalog.search("object:persons")

    catalog.remove("talk")
    assert len(read(folder, "speech")) == len(read(folder, "objects").query("label == 'person'")) == 0


@needs_ffmpeg
def test_a_silent_first_track_is_passed_over(tmp_path):
    inputs = [
        part for source in ("color=s=32x32", "anullsrc=cl=mono", "sine") for part in ("-f", "lavfi", "-i", source)
    ]
    ffmpeg(*inputs, "-map", 0, "-map", 1, "-map", 2, "-t", 1, "-c:a", "pcm_s16le", video := tmp_path / "camera.mov")
    assert write_sound(str(video), 1, str(tmp_path / "sound"), 16_000) > 15_000
    assert np.abs(np.fft.rfft(np.fromfile(tmp_path / "sound", np.int16), 16_000)).argmax() == 440
