"""Making a thumbnail's files. The catalog says where to look, a decoder looks, and the model settles close calls."""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
from PIL import Image

from reelmill.data_catalog.constants import CLIP_SECONDS
from reelmill.data_catalog.filters import has_encoder
from reelmill.data_catalog.schemas import COLOUR_BYTES
from reelmill.data_catalog.store import Store
from reelmill.models import backdrops
from reelmill.models.expected_f1 import as_chances
from reelmill.tasks.decode.contract import Span
from reelmill.tasks.search.seeing import encode_frames, picture_sources
from reelmill.tasks.shots.boundaries import keyframe_times, stored_shots
from reelmill.tasks.shots.pieces import HAIR_S
from reelmill.tasks.thumbnails import picks
from reelmill.tasks.thumbnails.choosing import Choice, Chooser, clip_sequences
from reelmill.tasks.thumbnails.picks import Subject
from reelmill.tasks.thumbnails.selection import Exit, Run, Selection

# In merit, behind the best chosen clip.
DOUBTFUL = 0.04
WEAK = 0.05
HOPELESS = 0.07
LIKELY = 0.7  # as a share of another clip's chance
SECOND_LOOKS = 2
LOOKED_AT_SIDE = 448
TYPICAL = 0.4  # what a poster gains from being like the rest of its piece


@dataclass(frozen=True)
class Rendered:
    data: bytes
    pieces_s: list[Span]  # of the video; for a poster, its time twice


class Maker:
    def __init__(
        self,
        store: Store,
        chooser: Chooser,
        subject: Subject,
        choice: Choice,
        decode: Callable[..., Any],
    ) -> None:
        """`decode(function, *arguments)` calls it with the video's path first."""
        self._store = store
        self._subject = subject
        self._clips = choice.clips
        self._decode = decode
        videos = store.find("videos", "video_id", [subject.video_id])
        self._shard, self._duration_s, count = (videos[key][0].as_py() for key in ("shard", "duration_s", "clips"))
        under = picks.clips_under(subject.start_s, subject.end_s, self._duration_s, count)
        times = keyframe_times(store, self._shard, subject.video_id)
        self._seen_s = times[under] if len(times) else under * CLIP_SECONDS  # imported features have no keyframes
        self._sentence = choice.sentence
        self._colours = np.zeros((len(under), COLOUR_BYTES), np.uint8)
        self._worth = np.zeros(len(under))
        self._chances = np.ones(len(under))
        space = None
        # Clips that were chosen under another recipe may have no features of this one.
        for *_, sequence in clip_sequences(
            store, chooser.features, videos.filter(has_encoder(videos, *chooser.features))
        ):
            self._colours = sequence.colours[under]
            self._worth, odds = choice.weighed or chooser.weigh(sequence[under], choice.sentence)
            if chooser.space and odds is not None:
                space = chooser.space
                self._chances = as_chances(odds)
        can_see = space and not any(source.is_imported for source in picture_sources(store, space.settings))
        self._space = space if can_see else None

    def make(self, kind: str) -> Rendered:
        if kind == "jpg":
            return self._poster()
        from reelmill.tasks.thumbnails.render import render

        return Rendered(*self._decode(render, self._duration_s, self._selection(self._sure_clips), kind))

    def _poster(self) -> Rendered:
        from reelmill.tasks.thumbnails.poster import candidates, without_bars

        times, pictures = zip(*self._decode(candidates, self._duration_s, self._selection(self._clips)), strict=True)
        best = 0
        if self._space and self._sentence is not None and len(pictures) > 1:
            vectors = self._seen(pictures)
            typical = (vectors @ vectors.T).mean(axis=1)
            best = int(np.argmax(self._space.cosines(vectors, self._sentence) + TYPICAL * typical))
        without_bars(pictures[best]).save(data := io.BytesIO(), "JPEG", quality=88)
        return Rendered(data.getvalue(), [(times[best], times[best])])

    @cached_property
    def _sure_clips(self) -> list[int]:
        """A clip that was only just chosen is shown if its far end does not speak against it."""
        from reelmill.tasks.thumbnails.poster import frames_at

        best = self._worth[self._clips].max()
        clips = [clip for clip in self._likely_clips() if self._worth[clip] >= best - HOPELESS]
        weakest = sorted(clips, key=self._worth.__getitem__)[:SECOND_LOOKS]
        doubtful = sorted(clip for clip in weakest if self._worth[clip] < best - DOUBTFUL)
        if not (doubtful and self._space and self._sentence is not None):
            return clips
        times = [
            np.interp(0.85 if self._seen_s[clip] < np.mean(span) else 0.15, (0, 1), span)
            for clip, span in zip(doubtful, self._spans(doubtful), strict=True)
        ]
        pictures = self._decode(frames_at, self._duration_s, [(t, t + HAIR_S) for t in times], LOOKED_AT_SIDE)
        merits = (self._space.merits(self._seen(pictures), self._sentence) + self._worth[doubtful]) / 2
        return sorted(set(clips) - {c for c, merit in zip(doubtful, merits, strict=True) if merit < best - WEAK})

    def _likely_clips(self) -> list[int]:
        """The choice hedges between scenes. A viewer wants the likeliest, and the one with the best clip."""
        best, *others = self._runs(self._clips)
        likeliest = self._chances[self._clips].max()
        runs = [best, *(run for run in others if self._chances[run].max() >= LIKELY * likeliest)]
        likely = {clip for run in runs for clip in run if self._chances[clip] >= LIKELY * self._chances[run].max()}
        return sorted({*likely, max(best, key=self._worth.__getitem__)})

    def _runs(self, clips: list[int]) -> list[list[int]]:
        """The best first."""
        runs = ([clip for _, clip in run] for _, run in groupby(enumerate(clips), lambda each: each[1] - each[0]))
        return sorted(runs, key=lambda run: (-self._worth[run].max(), -len(run)))

    def _selection(self, clips: list[int]) -> Selection:
        runs = self._runs(clips)
        segment = self._subject.start_s, min(self._subject.end_s, self._duration_s)
        return Selection(
            list(map(self._run, runs)), segment, stored_shots(self._store, self._shard, self._subject.video_id)
        )

    def _run(self, clips: list[int]) -> Run:
        spans = self._spans(clips)
        seen_s = self._seen_s[sorted(clips, key=lambda clip: -self._worth[clip])].tolist()
        return Run((spans[0][0], spans[-1][1]), seen_s, self._exit(clips[0], -1), self._exit(clips[-1], 1))

    def _exit(self, clip: int, step: int) -> Exit | None:
        beside = clip + step
        if 0 <= beside < len(self._worth) and self._worth[beside] < self._worth[clip]:
            pair = self._colours[[clip, beside]]
            return Exit(*pair) if self._is_idle[clip] != self._is_idle[beside] and backdrops.same_set(*pair) else None
        return None

    @cached_property
    def _is_idle(self) -> np.ndarray:
        return backdrops.idle(self._colours)

    def _spans(self, clips: Sequence[int]) -> list[Span]:
        return picks.spans_of(self._subject, clips, self._duration_s)

    def _seen(self, pictures: Sequence[Image.Image]) -> np.ndarray:
        from av.video.frame import VideoFrame

        assert self._space
        return encode_frames(self._store, self._space.settings, list(map(VideoFrame.from_image, pictures)))
