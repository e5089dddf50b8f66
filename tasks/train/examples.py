"""Captions or annotations, tied to catalogued videos and split so that no video is on two sides."""

import functools
import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from reelmill.data_catalog.annotations import read_annotations
from reelmill.data_catalog.captions import Caption, CaptionFile, read_captions, read_video_list
from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.filters import only
from reelmill.data_catalog.names import VideoNames
from reelmill.data_catalog.sentences import none_remembered, remembered
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.stored_features import searchable
from reelmill.data_catalog.text_file import read_text
from reelmill.data_catalog.typed_table import NoHeaderError, is_binary
from reelmill.tasks.search.joined_features import joined_blocks

VALIDATION_SHARE = 0.1
VALIDATION_AT_MOST = 2000
FEWEST_VIDEOS = 2
FEWEST_CAPTIONED = 2 * FEWEST_VIDEOS  # to train on, and to validate on
TELLING_VIDEOS = 10  # with many fewer, no test could show that a model beats chance


@dataclass(frozen=True)
class Labels:
    """Each split is a file like the main one, or a list of the videos in that which belong to it."""

    captions: str | None = None
    annotations: str | None = None
    train: str | None = None
    validation: str | None = None
    test: str | None = None
    video_column: str | None = None
    text_column: str | None = None


@dataclass(frozen=True)
class Example:
    caption: Caption  # its `video` is the id
    choices: tuple[frozenset[int], ...] = ()  # one for each annotator


@dataclass(frozen=True)
class Splits:
    train: list[Example]
    validation: list[Example]
    test: list[Example]
    absent: int  # rows left out, because their video has no such features

    @functools.cached_property
    def digest(self) -> str:
        return hashlib.sha256(repr((self.train, self.validation, self.test)).encode()).hexdigest()

    def sentences(self) -> list[str]:
        return [example.caption.text for example in (*self.train, *self.validation, *self.test)]

    def counts(self) -> dict[str, int]:
        parts = {name: getattr(self, name) for name in ("train", "validation", "test")}
        videos = {f"{name}_videos": len(videos_of(examples)) for name, examples in parts.items()}
        return {"absent": self.absent, **{name: len(examples) for name, examples in parts.items()}, **videos}


def read_splits(
    store: Store, labels: Labels, features: Sequence[str], held_out: Collection[str] | None = None
) -> Splits:
    """`held_out` are the videos to validate on, if the labels name none and enough of these have captions."""
    if labels.captions and labels.annotations:
        raise InputError("give --captions or --annotations, not both")
    names = VideoNames(store)
    videos = searchable(store, *features)
    durations = dict(zip(videos["video_id"].to_pylist(), videos["duration_s"].to_pylist(), strict=True))
    find = functools.cache(names.find)
    main_file = labels.captions or labels.annotations
    absent = 0

    uncatalogued: set[str] = set()

    def usable(examples: list[Example], source: str) -> list[Example]:
        nonlocal absent
        examples = [example for example in examples if example.caption.text]
        tied = [replace(e, caption=replace(e.caption, video=find(e.caption.video) or "")) for e in examples]
        found = [e for e in tied if (e.caption.start_s or 0) < durations.get(e.caption.video, 0)]
        if not found:
            first = f" (the first names {examples[0].caption.video!r})" if examples else ""
            raise InputError(
                f"{source}: it has no sentence for a video with the features {', '.join(features)}{first}; "
                "check the video column, or run reelmill on those videos"
            )
        absent += len(tied) - len(found)
        uncatalogued.update(example.caption.video for example in examples if not find(example.caption.video))
        return found

    def split(path: str | None) -> list[Example]:
        if path and (listed := _listed_videos(path, labels)) is not None:
            # A held-out video under a name that is not recognised would be trained on.
            if strays := [name for name in listed if not find(name) and name not in uncatalogued]:
                raise InputError(
                    f"{path}: {strays[0]!r} names no video of the catalog or the captions; correct or delete it"
                )
            wanted = {find(name) for name in listed}
            return usable([example for example in everything if example.caption.video in wanted], path)
        return usable(_read(path, labels), path) if path else []

    everything = usable(_read(main_file, labels) if main_file else _remembered(store), main_file or store.url)
    test = split(labels.test)
    validation = _apart(split(labels.validation), test)
    train = _apart(split(labels.train) or everything, test)
    if not labels.validation:
        shuffled = sorted(videos_of(train), key=lambda video: hashlib.sha256(video.encode()).digest())
        held = set(shuffled).intersection(held_out or ())
        if len(held) < FEWEST_VIDEOS:
            fewest = np.clip(len(shuffled) // 4, FEWEST_VIDEOS, TELLING_VIDEOS)
            held = set(shuffled[: int(np.clip(VALIDATION_SHARE * len(shuffled), fewest, VALIDATION_AT_MOST))])
        validation = [example for example in train if example.caption.video in held]
    train = _apart(train, validation)
    if min(len(videos_of(train)), len(videos_of(validation))) < FEWEST_VIDEOS:
        raise InputError(
            f"{main_file or store.url}: it leaves {len(videos_of(train))} videos to train on and "
            f"{len(videos_of(validation))} others to validate on; each needs {FEWEST_VIDEOS} at least, so add some"
        )
    return Splits(train, validation, test, absent)


def videos_of(examples: Sequence[Example]) -> list[str]:
    return sorted({example.caption.video for example in examples})


def with_features(
    store: Store, features: Sequence[str], examples: Sequence[Example]
) -> Iterator[tuple[list[int], float, np.ndarray]]:
    """For each video: its places in `examples`, its duration, and its (clips, dim) features."""
    places = defaultdict(list)
    for place, example in enumerate(examples):
        places[example.caption.video].append(place)
    for block in joined_blocks(store, features, only(searchable(store, *features), "video_id", places)):
        for number, video in enumerate(block.videos.select(["video_id", "duration_s"]).to_pylist()):
            yield places.pop(video["video_id"]), video["duration_s"], block.of(number)
    if places:
        raise InputError(f"{store.url}: video {min(places)} left the catalog a moment ago; train again")


def _apart(examples: list[Example], others: list[Example]) -> list[Example]:
    taken = set(videos_of(others))
    return [example for example in examples if example.caption.video not in taken]


def _read(path: str, labels: Labels) -> list[Example]:
    if not labels.annotations:
        return [Example(c) for c in read_captions(CaptionFile(path, labels.video_column, labels.text_column))]
    return [
        Example(Caption((s := a.segment).video, s.sentence, s.start_s, s.end_s), tuple(a.choices))
        for a in read_annotations(path)
    ]


def _listed_videos(path: str, labels: Labels) -> list[str] | None:
    """The names in a file that has nothing else."""
    if not labels.annotations:
        with suppress(NoHeaderError):
            _read(path, labels)
            return None
    elif not is_binary(path) and "[" in read_text(path):
        return None
    return read_video_list(path, labels.video_column)


def _remembered(store: Store) -> list[Example]:
    if not (captions := remembered(store)):
        raise none_remembered(store)
    return list(map(Example, captions))
