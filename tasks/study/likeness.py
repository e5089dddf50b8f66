"""A simulated user's sense of what is like the wanted scene.

It must not come from the vectors that are searched, or feedback would be told its own answer. It comes from what
the captions say, and from the keyframes' colours.
"""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from reelmill.models.vectors import evenly, unit
from reelmill.models.words import telling_words
from reelmill.tasks.search.corpus import Corpus
from reelmill.tasks.study.scenes import Scene

COLOUR_WEIGHT = 0.1
COLOUR_SCALE = 30


class Likeness:
    def __init__(self, corpus: Corpus, scenes: Sequence[Scene]) -> None:
        self._corpus = corpus
        self._scene_of = np.full(corpus.size, len(scenes))
        self._numbers = {scene: number for number, scene in enumerate(scenes)}
        counts = [Counter(word for text in scene.captions for word in telling_words(text)) for scene in scenes]
        spread = Counter(word for words in counts for word in words)
        self._words: list[dict[str, float]] = []  # each scene's TF-IDF, at unit length
        for number, (scene, words) in enumerate(zip(scenes, counts, strict=True)):
            weights = np.array([(1 + math.log(n)) * math.log(1 + len(scenes) / spread[w]) for w, n in words.items()])
            self._words.append(dict(zip(words, unit(weights).tolist(), strict=True)))
            self._scene_of[scene.rows(corpus)] = number
        self._words.append({})

    def to(self, scene: Scene, rows: np.ndarray) -> np.ndarray:
        wanted = self._words[self._numbers.get(scene, -1)]
        theirs = (self._words[other] for other in self._scene_of[rows])
        said = np.array([sum(wanted[word] * words[word] for word in wanted.keys() & words) for words in theirs])
        own = scene.rows(self._corpus)
        colours, own_colours = (self._corpus.colours(np.array(some)) for some in (rows, evenly(own, 8)))
        apart = np.abs(colours[:, None] - own_colours).mean(axis=2).min(axis=1)
        return np.asarray(said + COLOUR_WEIGHT * np.exp(-apart / COLOUR_SCALE))
