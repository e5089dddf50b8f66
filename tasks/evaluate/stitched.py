"""The stitched benchmark, where position says nothing.

For each caption, a run of 2 to 5 clips from its video is joined with such runs from 7 other videos, in random
order. The right thumbnail is its own video's clips. That measures relevance to the sentence, not taste.
"""

from dataclasses import dataclass

import numpy as np

from reelmill.data_catalog.captions import CaptionFile
from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.recipe import Recipe
from reelmill.data_catalog.sentences import clips_of
from reelmill.data_catalog.store import Store
from reelmill.tasks.evaluate import baselines, overlap
from reelmill.tasks.evaluate.retrieval import absentees, captioned
from reelmill.tasks.evaluate.scores import Scores, distinct_ids
from reelmill.tasks.search.spaces import encode_texts
from reelmill.tasks.thumbnails.choosing import ClipSequence, chooser_of, clip_sequences

VIDEOS = 8
SHORTEST_RUN = 2
LONGEST_RUN = 5


@dataclass(frozen=True)
class Stitch:
    runs: list[tuple[int, slice]]  # a video's number, and its clips
    truth: set[int]
    length: int


def stitch(
    own: int, clips: np.ndarray, random: np.random.Generator, about: slice = slice(None), videos: int = VIDEOS
) -> Stitch:
    """`clips` is each video's number of clips, and `about` the part of its own that the caption is about."""
    others = random.choice(len(clips) - 1, videos - 1, replace=False)
    runs = []
    truth = set()
    position = 0
    for video in random.permutation([own, *(others + (others >= own))]).tolist():
        choice = (video == own and range(clips[video])[about]) or range(clips[video])
        length = min(int(random.integers(SHORTEST_RUN, LONGEST_RUN + 1)), len(choice))
        start = choice[random.integers(len(choice) - length + 1)]
        runs.append((video, slice(start, start + length)))
        if video == own:
            truth = set(range(position, position + length))
        position += length
    return Stitch(runs, truth, position)


def evaluate_stitched(
    store: Store, recipe: Recipe, file: CaptionFile, *, seed: int = 0, draws: int = 5
) -> list[Scores]:
    chooser = chooser_of(store, recipe)
    queries, videos = captioned(store, chooser.features, file)
    if len(videos) < VIDEOS or draws < 1:
        raise InputError(f"{file.path}: stitching needs {VIDEOS} catalogued videos and a draw; it names {len(videos)}")
    # In the order of their ids, so that the same videos give the same stitches in any catalog.
    ids, _, footage = zip(
        *sorted(clip_sequences(store, chooser.features, videos), key=lambda video: video[0]), strict=True
    )
    place = {video_id: n for n, video_id in enumerate(ids)}
    clips = np.array(list(map(len, footage)))
    usable = [(caption, video_id) for caption, video_id in queries if video_id]
    sentences = encode_texts(store, chooser.text, [caption.text for caption, _ in usable])

    random = np.random.default_rng(seed)
    picks = []
    relevant = []
    truths = []
    lengths = []
    for (caption, video_id), sentence in zip(usable, sentences, strict=True):
        for _ in range(draws):
            made = stitch(place[video_id], clips, random, clips_of(caption))
            sequence = ClipSequence.joined([footage[video][run] for video, run in made.runs])
            picks.append([set(chooser.choose(sequence, sentence).clips)])
            relevant.append([set(chooser.choose(sequence.unjudged(), sentence).clips)])
            truths.append([made.truth])
            lengths.append(made.length)

    query_ids = distinct_ids(f"{c.video}: {c.text}" for c, _ in queries)
    groups = [v or c.video for c, v in queries]
    found = [row for row, (_, video_id) in enumerate(queries) if video_id]
    # The truth has the flawed and repeated clips too, so leaving those out costs a little.
    own = {chooser.method: picks, f"{chooser.method}-unfiltered": relevant}
    results = []
    for method, tries in (own | baselines.content_free(lengths, seed)).items():
        values = {measure: np.zeros(len(queries)) for measure in overlap.MEASURES}
        for measure, per_draw in overlap.per_query(tries, truths).items():
            values[measure][found] = per_draw.reshape(-1, draws).mean(axis=1)
        results.append(Scores(method, query_ids, groups, values, absentees([c.video for c, v in queries if not v])))
    return results
