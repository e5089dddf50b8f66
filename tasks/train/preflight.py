"""Everything that a recipe's extraction and training will need, checked together before any video is decoded."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from reelmill.data_catalog.captions import CaptionFile, read_captions
from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.location import filesystem, is_url
from reelmill.data_catalog.model_store import list_models
from reelmill.data_catalog.recipe import Recipe, load_recipe
from reelmill.data_catalog.run_options import RunOptions
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.training_settings import KINDS, DvtgSettings, W2vvSettings
from reelmill.data_catalog.word_vectors import split_member
from reelmill.models import extras
from reelmill.models.encoders.contract import ModelError, UnmetNeedsError
from reelmill.models.runtime import hub
from reelmill.tasks.lifecycle.pinning import pinned_encoder
from reelmill.tasks.lifecycle.survey import runnable_recipe
from reelmill.tasks.train.examples import FEWEST_CAPTIONED
from reelmill.tasks.train.job import ROBERTA

WORD_VECTORS = "GloVe is at nlp.stanford.edu/projects/glove; give its path as `word_vectors` under `train`"


def ready_recipe(store: Store, options: RunOptions) -> Recipe:
    check_ready(store, options)
    return runnable_recipe(store, options)


def check_ready(store: Store, options: RunOptions, *, warn: bool = False) -> None:
    """A recipe without captions may still extract, for a training by hand. With `warn`, the user is told so now."""
    is_new = options.recipe or not store.exists()
    recipe = load_recipe(options.recipe or "default") if is_new else store.manifest().newest
    sections = (recipe.section_of(kind) for kind in KINDS)
    lacking = [s.train for s in sections if s and s.train and not (s.revision or list_models(store, s.model))]
    if not lacking or options.model:  # a run that is given a model trains none
        return
    videos = set(store.read("given_sentences")["name"].to_pylist())
    if options.sentences:
        file = CaptionFile(options.sentences, options.video_column, options.text_column)
        videos |= {caption.video for caption in read_captions(file) if caption.text}
    stored = store.manifest().encoders.values() if store.exists() else ()
    missing = [
        f"for `{label}`, {problem}"
        for label, encoder in (recipe.encoders.items() if is_new else ())
        for problem in _problems([partial(pinned_encoder, encoder, stored)])
    ]
    too_few = (
        f"captions for at least {FEWEST_CAPTIONED} videos, to train on, and better for hundreds; "
        "give --sentences a table of videos and captions"
    )
    has_captions = len(videos) >= FEWEST_CAPTIONED
    if missing or has_captions:
        missing += [
            *_problems(check for each in lacking for check in _checks(each)),
            *([] if has_captions else [too_few]),
        ]
    if missing:
        raise UnmetNeedsError(f"recipe {recipe.name} lacks what it needs", list(dict.fromkeys(missing)))
    if warn and not has_captions and recipe.index and recipe.index.train in lacking and not recipe.adapt:
        warnings.warn(f"recipe {recipe.name} can only extract features, as it lacks {too_few}", stacklevel=1)


def _checks(settings: W2vvSettings | DvtgSettings) -> Iterator[Callable[[], object]]:
    yield partial(extras.require, extras.TRAINING)
    if settings.word_vectors and settings.reads_word_vectors:
        yield partial(_check_word_vectors, settings.word_vectors)
    if settings.reads_bert:
        yield partial(hub.current_revision, settings.bert or ROBERTA)


def _check_word_vectors(name: str) -> None:
    """They are gigabytes, so they are not downloaded until a training reads them."""
    file = split_member(name)[0]
    if os.path.isabs(file) or is_url(file):
        fs, path = filesystem(file)
        is_there = fs.exists(path)
    else:
        is_there = hub.offers_word_vectors(file)
    if not is_there:
        raise ModelError(f"{name}: no such file of word vectors can be reached; {WORD_VECTORS}")


def _problems(checks: Iterable[Callable[[], object]]) -> Iterator[str]:
    for check in checks:
        try:
            check()
        except (ModelError, InputError) as error:
            yield str(error)
