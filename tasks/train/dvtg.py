"""How Guided-DVTG learns: from annotators' thumbnails, or from videos stitched together around a captioned one."""

from collections.abc import Callable, Sequence, Set
from dataclasses import asdict, dataclass
from functools import partial

import numpy as np
import torch

from reelmill.data_catalog.annotations import MAX_CLIPS
from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.sentences import clips_of
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.training_settings import SENTENCE_BLIND, DvtgSettings
from reelmill.models.guided_dvtg import picker
from reelmill.models.guided_dvtg.adapter import fit_adapter
from reelmill.models.guided_dvtg.fcsn import Fcsn
from reelmill.models.guided_dvtg.joint import Joint
from reelmill.models.guided_dvtg.sentence import WordVectors
from reelmill.models.layers import arrays_of, load_arrays, padded, seeded
from reelmill.models.vectors import evenly, unit
from reelmill.tasks.evaluate import overlap, stitched
from reelmill.tasks.search import spaces
from reelmill.tasks.thumbnails.picks import clips_under
from reelmill.tasks.train.examples import Example, with_features
from reelmill.tasks.train.job import TrainingContext, TrainingJob
from reelmill.tasks.train.loop import TrainingSetup
from reelmill.tasks.train.time_limit import encoded_in_time
from reelmill.tasks.train.word_table import word_table

RATE = 1e-4
JOINT_RATE = 2e-3
JOINT_DECAY_AN_EPOCH = 0.85
BATCH = 32
FEWEST_STITCHED = 2
MOST_STITCHED = 14
DISSOLVED_SHARE = 0.15  # of the joins, so that the model does not come to depend on hard cuts
SCORED_AT_LEAST = 1000  # a small split is stitched several times over
CALIBRATION_CLIPS = 4096


@dataclass(frozen=True)
class Sample:
    clips: np.ndarray  # (clips, dim)
    choices: Sequence[Set[int]]


def most_consistent(choices: Sequence[Set[int]]) -> Set[int]:
    """The annotation that overlaps most with the others."""
    given = [choice for choice in choices if choice]
    return max(given, key=lambda choice: sum(overlap.best_overlap(choice, [other])[1] for other in given))


class Samples:
    def __init__(self, store: Store, folders: Sequence[str], examples: Sequence[Example]) -> None:
        self.examples = examples
        self.videos = list[np.ndarray]()
        self._durations = list[float]()
        self.video_of = np.empty(len(examples), int)
        for places, duration_s, vectors in with_features(store, folders, examples):
            self.video_of[places] = len(self.videos)
            self.videos.append(vectors.astype(np.float16))
            self._durations.append(duration_s)
        self._clips = np.array(list(map(len, self.videos)))

    def marked(self) -> list[tuple[int, Sequence[Set[int]]]]:
        """Each annotated segment's length, and its annotators' choices."""
        random = np.random.default_rng(0)
        samples = (self.get(row, random, varied=False) for row in range(len(self.examples)))
        return [(len(sample.clips), sample.choices) for sample in samples]

    def subjects(self) -> np.ndarray:
        """(examples, dim): the mean of the clips that each sentence is about."""
        random = np.random.default_rng(0)
        means = []
        for row, example in enumerate(self.examples):
            clips = self.videos[self.video_of[row]]
            if example.choices:
                clips = self.get(row, random, varied=False).clips
                clips = clips[[min(clip, len(clips) - 1) for clip in most_consistent(example.choices)]]
            elif len(about := clips[clips_of(example.caption)]):
                clips = about
            means.append(clips.mean(axis=0, dtype=np.float32))
        return unit(np.stack(means))

    def get(self, row: int, random: np.random.Generator, *, varied: bool) -> Sample:
        example = self.examples[row]
        own = int(self.video_of[row])
        caption = example.caption
        if example.choices:
            under = clips_under(caption.start_s or 0, caption.end_s or 0, self._durations[own], len(self.videos[own]))
            return Sample(self.videos[own][under], example.choices)
        count = int(random.integers(FEWEST_STITCHED, MOST_STITCHED + 1)) if varied else stitched.VIDEOS
        made = stitched.stitch(own, self._clips, random, clips_of(caption), min(count, len(self.videos)))
        runs = [self.videos[video][run] for video, run in made.runs]
        clips = np.concatenate(runs)
        for join in np.cumsum([len(run) for run in runs[:-1]]) if varied else ():
            if random.random() < DISSOLVED_SHARE:
                pair = clips[join - 1 : join + 1].astype(np.float32)
                clips[join - 1 : join + 1] = unit(pair + pair[::-1] / 2) * np.linalg.norm(pair[0])
        return Sample(clips, [made.truth])


class DvtgTrainer:
    def __init__(self, store: Store, job: TrainingJob, device: torch.device, context: TrainingContext) -> None:
        settings = job.settings
        assert isinstance(settings, DvtgSettings)
        self._store = store
        self._job = job
        self._device = device
        self._variant = str(settings.variant)
        splits, encoded = encoded_in_time(job.splits, self._text_encoders(in_bulk=job.may_round), settings, context)
        self._train = Samples(store, job.folders, splits.train)
        self._validation = Samples(store, job.folders, splits.validation)
        if not job.splits.train[0].choices and max(map(len, self._train.videos)) == 1:
            raise InputError(
                f"{store.url}: every captioned video is one clip, which leaves no choice to learn; add longer ones"
            )
        self._extras: dict[str, np.ndarray] = {}
        self._words = self._read_words(settings)
        sample = np.concatenate([evenly(video, 4) for video in self._train.videos[:CALIBRATION_CLIPS]])
        clips = torch.tensor(evenly(sample, CALIBRATION_CLIPS)).float()
        self._adapter = None
        if self._variant == "joint":
            learnt = len(splits.train)
            self._adapter, moved = fit_adapter(encoded[:learnt], self._train.subjects(), self._train.video_of)
            if self._adapter:
                self._extras |= {f"adapter.{name}": array for name, array in asdict(self._adapter).items()}
                encoded = np.concatenate([moved, self._adapter(encoded[learnt:])])
        self._encode = self._encoder([*splits.train, *splits.validation], encoded)
        with seeded(settings.seed):
            if self._variant == "joint":
                self._network: Joint | Fcsn = Joint(clips.shape[1])
                self._network.calibrate(clips, torch.tensor(encoded[: len(splits.train)]))
            else:
                self._network = Fcsn(
                    self._variant, clips.shape[1], self._words.dim if self._words else 1, settings.width
                )
                self._network.centre.copy_(clips.mean(dim=0))
        self._network.to(device)

    def setup(self) -> TrainingSetup:
        settings = self._job.settings
        is_joint = self._variant == "joint"
        rate, decay = (JOINT_RATE, JOINT_DECAY_AN_EPOCH) if is_joint else (RATE, 1)
        return TrainingSetup(
            self._network,
            torch.optim.Adam(self._network.parameters(), fused=True),
            len(self._train.examples),
            settings.batch_size or BATCH,
            self._loss,
            lambda epochs: (settings.learning_rate or rate) * decay**epochs,
            lambda: self._scored(self._validation, self._encode),
            lambda scores: scores["F1"],
            lambda: arrays_of(self._network) | self._extras,
        )

    def score(self, arrays: dict[str, np.ndarray], examples: Sequence[Example]) -> dict[str, float]:
        load_arrays(self._network.eval(), arrays)
        sentences = [example.caption.text for example in examples]
        encoded = [encode(sentences) for encode in self._text_encoders(in_bulk=False)]
        vectors = np.hstack(encoded or [np.empty(0)])
        encode = self._encoder(examples, self._adapter(vectors) if self._adapter else vectors)
        with torch.no_grad():
            return self._scored(Samples(self._store, self._job.folders, examples), encode)

    def _read_words(self, settings: DvtgSettings) -> torch.nn.Module | None:
        if self._variant in ("joint", *SENTENCE_BLIND):
            return None
        if settings.bert:
            from reelmill.models.roberta import Roberta

            bert = Roberta.pretrained(settings.bert).to(self._device).eval()
            self._extras |= {f"bert.{name}": array for name, array in arrays_of(bert).items()}
            return bert
        known, table = word_table(str(settings.word_vectors), self._job.splits)
        self._extras |= {"w2v_words": known.packed(), "w2v": table}
        return WordVectors(known, table)

    def _text_encoders(self, *, in_bulk: bool) -> list[Callable[[list[str]], np.ndarray]]:
        """The joint variant's, which does not learn."""
        if self._variant != "joint":
            return []
        return [partial(spaces.encode_texts, self._store, spaces.joint_space(self._job.features), in_bulk=in_bulk)]

    def _encoder(self, examples: Sequence[Example], encoded: np.ndarray) -> Callable[[Sequence[str]], torch.Tensor]:
        if self._variant != "joint":
            return lambda sentences: picker.encode(self._network, self._words, sentences)
        vectors = {example.caption.text: vector for example, vector in zip(examples, encoded, strict=True)}
        return lambda sentences: torch.tensor(np.stack([vectors[s] for s in sentences])).to(self._device)

    def _forward(self, samples: list[Sample], z: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        clips, mask = padded([sample.clips for sample in samples], self._device)
        return self._network(clips.float(), mask, z), mask

    def _loss(self, rows: np.ndarray, random: np.random.Generator) -> torch.Tensor:
        samples = [self._train.get(row, random, varied=True) for row in rows.tolist()]
        z = self._encode([self._train.examples[row].caption.text for row in rows])
        labels = [np.isin(np.arange(len(s.clips)), list(most_consistent(s.choices))).astype(int) for s in samples]
        return self._network.loss(*self._forward(samples, z), z, padded(labels, self._device)[0])

    def _scored(self, split: Samples, encode: Callable[[Sequence[str]], torch.Tensor]) -> dict[str, float]:
        count = len(split.examples)
        random = np.random.default_rng(0)
        picks = []
        truths = []
        draws = 1 if split.examples[0].choices else min(-(-SCORED_AT_LEAST // count), 10)
        for rows in np.array_split(np.tile(np.arange(count), draws), -(-count * draws // BATCH)):
            samples = [split.get(row, random, varied=False) for row in rows.tolist()]
            scores, mask = self._forward(samples, encode([split.examples[row].caption.text for row in rows.tolist()]))
            for odds, own in zip(scores.diff()[..., 0].cpu().numpy(), mask.cpu().numpy(), strict=True):
                picks.append([set(picker.best_clips(self._network, odds[own], MAX_CLIPS))])
            truths += [sample.choices for sample in samples]
        return {measure: float(values.mean()) for measure, values in overlap.per_query(picks, truths).items()}
