"""The optional steps that fill `objects`, from the stored keyframes, and `speech`, from the source files."""

import io
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from PIL import Image

from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.filters import only
from reelmill.data_catalog.keyframes import keyframes_of
from reelmill.data_catalog.recipe import ObjectSettings, Recipe, SpeechSettings
from reelmill.data_catalog.schemas import rows
from reelmill.data_catalog.store import Store
from reelmill.models.encoders.contract import EncoderId
from reelmill.models.loading import loaded_once
from reelmill.tasks.decode.stillness import Novelty, Stillness
from reelmill.tasks.ingest.originals import from_original
from reelmill.tasks.steps import finished

T = TypeVar("T")
OBJECT_CLIPS_IN_A_BATCH = 64
SPEECH_CLIPS_IN_A_BATCH = 128


def outdated_objects(store: Store, recipe: Recipe) -> Iterator[finished.Batch]:
    assert recipe.objects
    made_with = _made_with(recipe.objects, f"min_score={recipe.objects.min_score}")
    return finished.unfinished(store, "objects", made_with, OBJECT_CLIPS_IN_A_BATCH)


def find_objects(store: Store, recipe: Recipe, batch: finished.Batch) -> finished.Batch:
    from reelmill.models.detector import Detector

    settings = recipe.objects
    assert settings
    detector = _model(Detector, settings, recipe)
    found = []
    for video_id, jpegs in keyframes_of(store, batch.shard, batch.video_ids):
        stillness = Stillness(allow_noise=settings.precision != "fp32")
        for clip, jpeg in enumerate(jpegs):
            picture = Image.open(io.BytesIO(jpeg))
            if stillness.judge(clip, [np.asarray(picture)[None]]) is not Novelty.SEEN:
                objects = detector.detect(picture, settings.min_score)
            found += [{"video_id": video_id, "clip": clip, **each} for each in objects]
    return replace(batch, rows=rows("objects", found))


def outdated_speech(store: Store, recipe: Recipe) -> Iterator[finished.Batch]:
    assert recipe.speech
    made_with = _made_with(recipe.speech, f"language={recipe.speech.language or 'auto'}")
    return finished.unfinished(store, "speech", made_with, SPEECH_CLIPS_IN_A_BATCH)


def transcribe(store: Store, recipe: Recipe, batch: finished.Batch) -> finished.Batch:
    from reelmill.models.whisper.transcriber import Transcriber
    from reelmill.models.whisper.window import RATE
    from reelmill.tasks.decode.sound import write_sound

    assert recipe.speech
    utterances = list[dict[str, Any]]()
    problems = {}
    for video in only(store.read_shard("videos", batch.shard), "video_id", batch.video_ids).to_pylist():
        video_id = video["video_id"]
        with tempfile.TemporaryDirectory(prefix="reelmill-") as folder:
            try:
                if not from_original(
                    store, video_id, recipe.limits, write_sound, video["duration_s"], f"{folder}/sound", RATE
                ):
                    continue
            except (InputError, OSError) as error:
                problems[video_id] = str(error)
                continue
            samples = np.memmap(f"{folder}/sound", np.int16, "r")
            model = _model(Transcriber, recipe.speech, recipe)
            for start_s, end_s, text in model.transcribe(samples, recipe.speech.language):
                utterances.append({"video_id": video_id, "start_s": start_s, "end_s": end_s, "text": text})
    return replace(batch, rows=rows("speech", utterances), problems=problems)


def _made_with(settings: ObjectSettings | SpeechSettings, options: str) -> list[str]:
    exact = f"{settings.revision} {options}"
    return [exact] if settings.precision == "fp32" else [exact, f"{exact} auto"]


def _model(kind: Callable[..., T], settings: ObjectSettings | SpeechSettings, recipe: Recipe) -> T:
    identity = EncoderId("", settings.model, str(settings.revision))
    return _loaded(kind, identity, gpu=recipe.device == "gpu", exact=settings.precision == "fp32")


@loaded_once(2)
def _loaded(kind: Callable[..., T], identity: EncoderId, **options: bool) -> T:
    return kind(identity, **options)
