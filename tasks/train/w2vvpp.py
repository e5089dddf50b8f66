"""How W2VV++ learns: the paper's vocabulary, optimisers and batches."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.sentences import clips_of
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.training_settings import W2vvSettings
from reelmill.models.layers import arrays_of, seeded
from reelmill.models.vectors import Pca, evenly, unit
from reelmill.models.w2vvpp import hubness
from reelmill.models.w2vvpp import network as w2vv
from reelmill.models.w2vvpp.rmsprop import ClippedRmsprop
from reelmill.models.w2vvpp.space import W2vvSpace, pca_arrays, read_frozen
from reelmill.models.w2vvpp.text import bag_of_words, mean_word_vectors
from reelmill.models.words import Vocabulary
from reelmill.tasks.evaluate import recall
from reelmill.tasks.evaluate.scores import central
from reelmill.tasks.search import spaces
from reelmill.tasks.train.examples import Example, with_features
from reelmill.tasks.train.job import TrainingContext, TrainingJob
from reelmill.tasks.train.loop import TrainingSetup
from reelmill.tasks.train.time_limit import encoded_in_time
from reelmill.tasks.train.word_table import word_table

RATE = 1e-4
DECAY_AN_EPOCH = 0.99
MAX_NORM = 2
BATCH = 128
BERT_RATE = 1e-5
BERT_WARM_UP_EPOCHS = 0.5
BERT_BATCH = 96
ADAPTING_RATE = 1e-4
ADAPTING_BATCH = 1024
PCA_SAMPLE = 50_000
QUERIES_AT_ONCE = 512


@dataclass(frozen=True)
class Pairs:
    sentences: list[str]
    items: np.ndarray  # (sentences,) each one's row of `features`
    videos: np.ndarray  # (sentences,) a number for each one's video
    features: np.ndarray  # (videos or segments, dim): the mean of the clips


def pairs_of(store: Store, folders: Sequence[str], examples: Sequence[Example]) -> Pairs:
    items = np.empty(len(examples), int)
    videos = np.empty(len(examples), int)
    features = list[np.ndarray]()
    for number, (places, _, vectors) in enumerate(with_features(store, folders, examples)):
        rows: dict[range, int] = {}
        for place in places:
            if (clips := range(len(vectors))[clips_of(examples[place].caption)] or range(len(vectors))) not in rows:
                rows[clips] = len(features)
                features.append(vectors[clips.start : clips.stop].mean(axis=0))
            items[place] = rows[clips]
            videos[place] = number
    return Pairs([example.caption.text for example in examples], items, videos, np.stack(features))


def ranks_among(queries: np.ndarray, items: np.ndarray, right: np.ndarray) -> np.ndarray:
    ranks = []
    for start in range(0, len(queries), QUERIES_AT_ONCE):
        scores = items @ queries[start : start + QUERIES_AT_ONCE].T
        rows = right[start : start + QUERIES_AT_ONCE]
        ranks.append(recall.rivals(scores, scores[rows, np.arange(len(rows))]))  # the right one counts itself
    return np.concatenate(ranks)


def recalls(ranks: np.ndarray) -> dict[str, float]:
    return {measure: central(measure, values) for measure, values in recall.per_query(ranks).items()}


class W2vvTrainer:
    def __init__(self, store: Store, job: TrainingJob, device: torch.device, context: TrainingContext) -> None:
        assert isinstance(job.settings, W2vvSettings)
        self._store = store
        self._job = job
        self._settings = job.settings
        self._device = device
        bert = None
        frozen: list[Callable[[list[str]], np.ndarray]] = []  # text encoders, whose vectors are made once
        if "siglip" in job.settings.parts:
            frozen.append(functools.partial(self._siglip, in_bulk=job.may_round))
        if job.settings.bert:
            from reelmill.models.roberta import Roberta

            bert = Roberta.pretrained(job.settings.bert).to(device)
            if job.settings.freeze_bert:
                frozen.append(functools.partial(read_frozen, bert.eval()))
        splits, encoded = encoded_in_time(job.splits, frozen, job.settings, context)
        self.train = pairs_of(store, job.folders, splits.train)
        self._validation = pairs_of(store, job.folders, splits.validation)
        # It is then a correction to a pretrained joint space. The weights record that, for all who use the model.
        self._adapts = job.settings.text == "siglip" and len(job.features) == 1
        self._centre = self.train.features.mean(axis=0)
        self._extras: dict[str, np.ndarray] = {"adapts": np.array([self._adapts])}
        with seeded(job.settings.seed):
            self._network = self._build(bert, encoded).to(device)
        self._network.feature_dropout.share = job.settings.feature_dropout

    def setup(self) -> TrainingSetup:
        settings = self._settings
        network = self._network
        if "bert" in network.readers or self._adapts:
            rate, batch = (ADAPTING_RATE, ADAPTING_BATCH) if self._adapts else (BERT_RATE, BERT_BATCH)
            optimiser: torch.optim.Optimizer = torch.optim.Adam(self._groups(rate), fused=True)
            optimiser.register_step_pre_hook(lambda *_: self._make_gradients_dense())
            shape = lambda epochs: min(1, epochs / BERT_WARM_UP_EPOCHS)  # noqa: E731
        else:
            rate = RATE
            batch = BATCH
            optimiser = ClippedRmsprop(network.parameters(), RATE, MAX_NORM)
            shape = lambda epochs: DECAY_AN_EPOCH ** (np.ceil(epochs) - 1)  # noqa: E731
        return TrainingSetup(
            network,
            optimiser,
            len(self.train.sentences),
            settings.batch_size or batch,
            self._loss,
            lambda epochs: float((settings.learning_rate or rate) * shape(epochs)),
            self._validate,
            lambda scores: scores["MRR"],
            self._export,
        )

    def score(self, arrays: dict[str, np.ndarray], examples: Sequence[Example]) -> dict[str, float]:
        return recalls(self.ranks(self.space(arrays), examples))

    def space(self, arrays: dict[str, np.ndarray]) -> W2vvSpace:
        return W2vvSpace(arrays, self._siglip if "siglip" in self._settings.parts else None)

    def ranks(self, space: W2vvSpace, examples: Sequence[Example]) -> np.ndarray:
        pairs = pairs_of(self._store, self._job.folders, examples)
        return ranks_among(space.encode_sentences(pairs.sentences), space.project(pairs.features), pairs.items)

    def fit_pca(self, space: W2vvSpace, kept: int) -> Pca:
        """SigLIP's sentences lie apart from its pictures, so the pictures' mean is no centre for them."""
        return Pca.fit(space.project(evenly(self.train.features, PCA_SAMPLE)), kept, centre=not self._adapts)

    def _better_pca(self, space: W2vvSpace, kept: int) -> Pca:
        """The paper's, or else an uncentred one.

        After a short training the videos' mean is long, and little of a sentence lies along their axes. Taking that
        mean away then makes all sentences alike.
        """
        pairs = self._validation
        with torch.no_grad():
            queries = self._validation_queries()
        items = space.project(pairs.features)
        right = pairs.items[np.concatenate(self._validation_batches)]
        plain = Pca.fit(space.project(evenly(self.train.features, PCA_SAMPLE)), kept, centre=False)
        choices = [self.fit_pca(space, kept), plain]
        return max(choices, key=lambda pca: np.mean(1 / ranks_among(unit(pca(queries)), unit(pca(items)), right)))

    def zero_shot(self) -> dict[str, float]:
        """What SigLIP scores on the validation videos by itself, if this model is to take its place."""
        if not self._adapts:
            return {}
        queries = (self._fixed[len(self.train.sentences) :] + self._text_centre).numpy()
        return recalls(ranks_among(queries, unit(self._validation.features), self._validation.items))

    def _siglip(self, sentences: Sequence[str], *, in_bulk: bool = False) -> np.ndarray:
        return spaces.encode_texts(self._store, spaces.joint_space(self._job.features), sentences, in_bulk=in_bulk)

    def _build(self, bert: Any, encoded: np.ndarray) -> w2vv.W2vvpp:
        settings = self._settings
        parts = self._settings.parts
        readers = dict[str, torch.nn.Module]()
        sentences = self.train.sentences + self._validation.sentences
        fixed = [np.zeros((len(sentences), 0), np.float32)]
        bow = Vocabulary([])
        if "bow" in parts:
            bow = self._counted("bow", stop_words=False)
        if settings.word_vectors and {"w2v", "gru"} & set(parts):
            known, table = word_table(settings.word_vectors, self._job.splits)
        if "w2v" in parts:
            self._extras |= {"w2v_words": known.packed(), "w2v": table}
            fixed.append(mean_word_vectors(known, table, sentences))
        fixed.append(encoded)
        if bert and settings.freeze_bert:
            self._extras |= {f"readers.bert.{name}": array for name, array in arrays_of(bert).items()}
        elif bert:
            readers["bert"] = bert
        if "gru" in parts:
            words = self._counted("gru", stop_words=True)
            width = table.shape[1] if settings.word_vectors else w2vv.GRU_EMBEDDING
            readers["gru"] = gru = w2vv.Gru(words, width, min(w2vv.GRU_UNITS, settings.dim))
            if settings.word_vectors:
                shared = [word for word in words.words if word in known]
                gru.embedding.weight.data *= float(table.std(dtype=np.float32))
                gru.embedding.weight.data[words.numbers(shared)] = torch.tensor(table[known.numbers(shared)]).float()
        self._sentences = sentences
        self._bags = [bag_of_words(bow, sentence) for sentence in sentences]
        self._fixed = torch.from_numpy(np.hstack(fixed))
        self._text_centre = self._fixed[: len(self.train.sentences)].mean(dim=0) * self._adapts
        self._fixed -= self._text_centre
        sizes = {"fixed_dim": self._fixed.shape[1], "feature_dim": self.train.features.shape[1], "dim": settings.dim}
        network = w2vv.W2vvpp(words=len(bow), readers=readers, adapts=self._adapts, **sizes)
        if self._adapts:  # the biases give back what centring took, so that both sides start as the identity
            network.text_bias.data += self._text_centre
            network.video_bias.data += torch.from_numpy(self._centre)
        return network

    def _counted(self, part: str, *, stop_words: bool) -> Vocabulary:
        least = self._settings.min_count
        if not len(vocabulary := Vocabulary.counted(self.train.sentences, least, stop_words=stop_words)):
            raise InputError(f"no word occurs {least} times in the training captions; add some, or lower --min-count")
        self._extras[f"{part}_words"] = vocabulary.packed()
        return vocabulary

    def _texts(self, rows: np.ndarray) -> torch.Tensor:
        sentences = [self._sentences[row] for row in rows]
        bags = [self._bags[row] for row in rows]
        return self._network.encode_text(sentences, bags, self._fixed[rows].to(self._device))

    def _videos(self, features: np.ndarray) -> torch.Tensor:
        return self._network.encode_video(torch.from_numpy(features - self._centre).to(self._device))

    def _loss(self, rows: np.ndarray, _: np.random.Generator) -> torch.Tensor:
        videos = torch.from_numpy(self.train.videos[rows]).to(self._device)
        kind = self._settings.loss or ("softmax" if self._adapts else "margin")
        features = self.train.features[self.train.items[rows]]
        return self._network.loss(self._texts(rows), self._videos(features), videos == videos[:, None], kind)

    def _groups(self, usual_rate: float) -> list[dict[str, Any]]:
        """RoBERTa may learn more slowly than the new layers, which a short training needs."""
        settings = self._settings
        named = dict(self._network.named_parameters())
        if not settings.bert_learning_rate:
            return [{"params": named.values()}]
        bert = [named.pop(name) for name in list(named) if name.startswith("readers.bert.")]
        share = settings.bert_learning_rate / (settings.learning_rate or usual_rate)
        return [{"params": named.values()}, {"params": bert, "share": share}]

    def _make_gradients_dense(self) -> None:
        if (gradient := self._network.bow.grad) is not None:
            self._network.bow.grad = gradient.to_dense()

    @functools.cached_property
    def _validation_batches(self) -> list[np.ndarray]:
        by_length = np.argsort([len(s) for s in self._validation.sentences], kind="stable")
        return np.array_split(by_length, -(-len(by_length) // QUERIES_AT_ONCE))

    def _validation_queries(self) -> np.ndarray:
        """In the order of `_validation_batches`."""
        batches = self._validation_batches
        return np.asarray(torch.cat([self._texts(len(self.train.sentences) + rows) for rows in batches]).cpu().numpy())

    def _validate(self) -> dict[str, float]:
        pairs = self._validation
        items = self._videos(pairs.features).cpu().numpy()
        right = pairs.items[np.concatenate(self._validation_batches)]
        return recalls(ranks_among(self._validation_queries(), items, right))

    def _export(self) -> dict[str, np.ndarray]:
        arrays = arrays_of(self._network) | self._extras
        arrays["video_bias"] -= self._centre @ arrays["video"]
        arrays["text_bias"] -= self._text_centre.numpy() @ arrays["text"][: len(self._text_centre)]
        if self._settings.pca:
            arrays |= pca_arrays(self._better_pca(self.space(arrays), self._settings.pca))
        if self._settings.hubness:
            rows = evenly(np.arange(len(self.train.sentences)), hubness.BANK_SENTENCES)
            with torch.no_grad():
                texts = torch.cat(
                    [self._texts(part) for part in np.array_split(rows, len(rows) // QUERIES_AT_ONCE + 1)]
                )
            space = self.space(arrays)
            clips = space.project(evenly(self.train.features, hubness.BANK_SENTENCES))
            arrays |= hubness.fitted(space.reduced(texts.cpu().numpy()), clips)
        return arrays
