"""Finding voices and timing their words, with the real Silero and Whisper."""

from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import distribution

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from support.media import ffmpeg, needs_ffmpeg

from reelmill.models.encoders.contract import EncoderId, ModelError
from reelmill.models.runtime import hub
from reelmill.models.runtime.cpu import session_of
from reelmill.models.voice import silero
from reelmill.models.voice.finding import RATE, find_voices
from reelmill.models.voice.sound_track import SoundTrack
from reelmill.models.whisper.on_cpu import CpuWhisper
from reelmill.models.whisper.transcriber import FILES, Transcriber
from reelmill.models.whisper.window import timed_words
from reelmill.models.words import words_of
from reelmill.tasks.decode.sound import write_sound_tracks

pytestmark = needs_ffmpeg
MODEL = "openai/whisper-tiny"
WELCOME = "Good morning and welcome to the museum."
SECONDS = np.arange(24 * RATE) / RATE
NOISE = np.random.default_rng(0).normal(size=len(SECONDS))
TONE = np.sin(2 * np.pi * 1000 * SECONDS)
CHORDS = sum(np.sin(2 * np.pi * 220 * SECONDS * 2 ** ((step + SECONDS // 0.5 % 5) / 12)) for step in (0, 4, 7)) / 3


@pytest.fixture(scope="module")
def at():
    """A line of 2.5 s at these times, in silence."""
    spoken = ffmpeg("-f", "lavfi", "-i", f"flite=text='{WELCOME}':voice=slt", "-ar", RATE, "-f", "f32le", "-")
    line = np.frombuffer(spoken, np.float32)
    return lambda *times_s: sum(np.pad(line, (t * RATE, len(SECONDS) - t * RATE - len(line))) for t in times_s)


@pytest.fixture(scope="module")
def voices_in():
    detector = silero.Silero()

    def find(*tracks, languages=(None, None)):
        given = [
            SoundTrack(f"a:{number}", languages[number], (np.stack(channels, axis=1) * 32767).astype(np.int16))
            for number, channels in enumerate(tracks)
        ]
        with ThreadPoolExecutor(1) as pool:
            return find_voices(given, detector, pool)

    return find


@pytest.fixture(scope="module")
def identity():
    return EncoderId("", MODEL, hub.current_revision(MODEL))


def test_our_graph_of_the_detector_agrees_with_its_own(at):
    sound = (at(1) + CHORDS / 20).astype(np.float32)[: 200 * silero.FRAME]
    frames = sliding_window_view(np.pad(sound, (64, 0)), 576)[::512].copy()
    state = np.zeros((1, 1, 128), np.float32)
    theirs = session_of(distribution("silero-vad").locate_file(silero.GRAPH))
    expected = theirs.run(None, {"input": frames, "h": state, "c": state})[0]
    np.testing.assert_allclose(silero.Silero().probabilities(sound), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("case", "track"),
    [
        (lambda voice: [[voice / 200]], "a:0"),
        (lambda voice: [[voice, -voice]], "a:0"),
        (lambda voice: [[NOISE / 8 + voice / 9, NOISE / 8 - voice / 9]], "a:0"),
        (lambda voice: [[NOISE / 6, voice / 9]], "a:0"),
        (lambda voice: [[0 * voice, voice]], "a:0"),
        (lambda voice: [[TONE / 2, TONE / 2, NOISE / 6, 0 * voice, voice / 20, CHORDS]], "a:0"),
        (lambda voice: [[TONE / 2], [voice]], "a:1"),
        (lambda voice: [[NOISE / 30], [voice, voice]], "a:1"),
        (lambda voice: [[voice], [voice / 2]], "a:0"),
    ],
    ids=["faint", "cancels", "cancels in noise", "by noise", "right", "fifth", "after tone", "after room", "twice"],
)
def test_a_voice_is_found_wherever_it_is_and_given_clean(at, voices_in, case, track):
    voice = at(15)  # across two of the detector's blocks
    (found,) = voices_in(*case(voice))
    assert (found.track.name, found.start_s, found.end_s) == (
        track,
        pytest.approx(15, abs=0.5),
        pytest.approx(17.5, abs=0.5),
    )
    assert abs(np.corrcoef(found.samples(), voice[found.first * 512 : found.end * 512])[0, 1]) > 0.95


def test_each_microphone_is_heard_but_no_dubbing(at, voices_in):
    tracks = [at(2) + at(9) / 30], [at(9, 18) + at(2) / 30]
    assert [round(voice.start_s) for voice in voices_in(*tracks)] == [2, 9, 18]
    assert [voice.track.name for voice in voices_in([at(2)], [at(9, 18)], languages=("en", "de"))] == ["a:0"]


def test_music_tone_noise_and_silence_have_no_voice(voices_in):
    assert voices_in([CHORDS / 2, TONE / 2], [NOISE / 10, 0 * NOISE]) == []


@pytest.mark.parametrize("exact", [False, True], ids=["ctranslate2", "torch"])
def test_both_runtimes_time_each_word_of_a_line_that_is_said_again(at, voices_in, identity, exact):
    whisper = Transcriber(identity, device="cpu", exact=exact)
    voices = voices_in([at(3, 19) + CHORDS / 30])
    lines = list(whisper.transcribe(voices, None))
    assert [(words_of(line.text), line.language) for line in lines] == [(words_of(WELCOME), "en")] * 2
    for line, start_s in zip(lines, (3, 19), strict=True):
        times_s = np.array([word[:2] for word in line.words]).ravel() - start_s
        assert (np.diff(times_s) >= 0).all()
        assert times_s[[0, -2, -1]] == pytest.approx([0.2, 1.7, 2.3], abs=0.4)
    (prompted,) = whisper._hear([voices[:1]], "en", 2, "The gallery opens at nine.")
    assert words_of(prompted.text) == words_of(WELCOME)
    with pytest.raises(ModelError, match="does not know the language klingon"):
        list(whisper.transcribe(voices, "klingon"))


def test_our_spectrogram_is_whispers(at, identity):
    sound = at(1)[: 4 * RATE]
    theirs = hub.quiet_transformers().WhisperFeatureExtractor()(sound, sampling_rate=RATE).input_features
    ours = CpuWhisper(identity, hub.model_folder(MODEL, identity.revision, FILES)).log_mel(sound)
    np.testing.assert_allclose(ours, theirs, atol=1e-3)


def test_a_language_without_spaces_is_timed_by_its_characters():
    pieces = ["東".encode()[:2], "東".encode()[2:], "京".encode(), "、".encode(), b"J", b"R"]
    words = timed_words(
        range(6), range(7), [0] * 6, "ja", lambda ts: b"".join(pieces[t] for t in ts).decode(errors="replace")
    )
    assert [word[:3] for word in words] == [(0, 2, "東"), (2, 3, "京、"), (4, 6, "JR")]


@pytest.mark.parametrize(("codec", "channels"), [("pcm_s24le", 16), ("pcm_s16le", 3), ("aac", 8)])
def test_every_channel_of_every_track_is_decoded_on_the_videos_clock(tmp_path, codec, channels):
    last = "|".join(["0"] * (channels - 1) + ["sin(880*PI*t)/2"])
    sources = ["-f", "lavfi", "-i", "color=s=32x32:r=1:d=2", "-f", "lavfi", "-i", "anullsrc=d=2"]
    late = ["-itsoffset", 1, "-f", "lavfi", "-i", f"aevalsrc={last}:d=1"]
    ffmpeg(*sources, *late, "-map", 0, "-map", 1, "-map", 2, "-c:a", codec, video := tmp_path / "camera.mkv")
    files = {file.track: file for file in write_sound_tracks(str(video), 2, str(tmp_path / "track"), RATE)}
    assert {track: file.channels for track, file in files.items()} == {"a:0": 2, "a:1": channels}
    is_loud = np.abs(np.fromfile(files["a:1"].path, np.int16).reshape(-1, channels)) > 8000
    assert is_loud.any(axis=0).sum() == 1
    assert is_loud.any(axis=1).argmax() / RATE == pytest.approx(1, abs=0.06)
