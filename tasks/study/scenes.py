"""Known scenes, which a person or a simulated user is asked to find."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from reelmill.data_catalog.captions import CaptionFile, read_captions
from reelmill.data_catalog.constants import CLIP_SECONDS
from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.sentences import clips_of, remembered
from reelmill.tasks.search.corpus import Corpus

VISUAL_CLIPS = 10  # 20 s, as at the Video Browser Showdown


@dataclass(frozen=True)
class Scene:
    video_id: str
    first_clip: int
    end_clip: int
    captions: tuple[str, ...] = field(default=(), compare=False)

    @property
    def span_s(self) -> tuple[float, float]:
        return float(self.first_clip * CLIP_SECONDS), float(self.end_clip * CLIP_SECONDS)

    def holds(self, video_id: str, clip: int) -> bool:
        return video_id == self.video_id and self.first_clip <= clip < self.end_clip

    def rows(self, corpus: Corpus) -> range:
        first = int(corpus.first_rows[corpus.video_numbered(self.video_id)])
        return range(first + self.first_clip, first + self.end_clip)


def described_scenes(corpus: Corpus, file: CaptionFile | None) -> list[Scene]:
    """In the order of videos and of time. Without a file, from the catalog's own sentences."""
    captions = read_captions(file) if file else remembered(corpus.store)
    videos = {name: corpus.find_video(name) for name in {caption.video for caption in captions}}
    texts: dict[tuple[str, int, int], list[str]] = defaultdict(list)
    for caption in captions:
        if (video := videos[caption.video]) is not None and (clips := range(corpus.clips[video])[clips_of(caption)]):
            texts[corpus.video_ids[video].as_py(), clips.start, clips.stop] += [caption.text] if caption.text else []
    scenes = [Scene(*key, tuple(dict.fromkeys(its_texts))) for key, its_texts in sorted(texts.items()) if its_texts]
    if file and not scenes:
        raise InputError(
            f"{file.path}: none of its captions is for a video in {corpus.store.url}; check the video column"
        )
    return scenes


def any_scene(corpus: Corpus, random: np.random.Generator) -> Scene:
    if not (weights := corpus.clips * corpus.is_live).any():
        raise InputError("the catalog has no video to find; add some with `reelmill run SOURCE`")
    video = random.choice(len(weights), p=weights / weights.sum())
    length = min(VISUAL_CLIPS, int(corpus.clips[video]))
    first = int(random.integers(corpus.clips[video] - length + 1))
    return Scene(corpus.video_ids[video].as_py(), first, first + length)
