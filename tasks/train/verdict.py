"""Whether a trained model works, and how it compares with those that it may replace. It is judged as it would serve."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np

from reelmill.data_catalog.annotations import MAX_CLIPS
from reelmill.data_catalog.encoder_settings import EncoderSettings
from reelmill.data_catalog.model_store import Card, Comparison, find_model
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.stored_features import searchable
from reelmill.models.encoders.contract import EncoderId
from reelmill.models.guided_dvtg.picker import Picker, best_clips
from reelmill.models.vectors import evenly, unit
from reelmill.tasks.evaluate import baselines, overlap
from reelmill.tasks.evaluate.statistics import paired_p
from reelmill.tasks.search import spaces
from reelmill.tasks.search.recipe_features import search_space
from reelmill.tasks.train.dvtg import Sample, Samples
from reelmill.tasks.train.examples import Example, videos_of
from reelmill.tasks.train.job import TrainingJob
from reelmill.tasks.train.w2vvpp import Pairs, pairs_of, ranks_among

JUDGED_SENTENCES = {"w2vvpp": 2000, "guided-dvtg": 500}  # enough to tell, in a few seconds
MOST_DRAWS = 10  # stitches for each sentence of a small split
FALSE_PASSES = 0.05


@dataclass(frozen=True)
class _Results:
    """Each array has a score for each judged sentence."""

    measure: str
    ours: np.ndarray
    baselines: dict[str, np.ndarray]
    rivals: dict[str, tuple[str, np.ndarray]]  # by revision, with its name


def judged(store: Store, job: TrainingJob, card: Card, arrays: dict[str, np.ndarray]) -> Card:
    examples = evenly(job.splits.validation, JUDGED_SENTENCES[job.kind])
    results = (_index_results if job.kind == "w2vvpp" else _thumbnail_results)(store, job, card, arrays, examples)
    groups = [f"{example.caption.video} {example.caption.start_s}" for example in examples]

    def compared(name: str, theirs: np.ndarray) -> Comparison:
        gains = results.ours - theirs
        p = paired_p(gains, groups) / 2
        means = {"ours": float(results.ours.mean()), "theirs": float(theirs.mean())}
        return Comparison(rival=name, measure=results.measure, p=p if gains.sum() > 0 else 1 - p, **means)

    comparisons = {revision: compared(*rival) for revision, rival in results.rivals.items()}
    hurdles = [compared(name, scores) for name, scores in results.baselines.items()]
    problems = [f"it does not clearly beat {hurdle}" for hurdle in hurdles if hurdle.p >= FALSE_PASSES]
    losses = []
    if job.must_beat and job.must_beat not in comparisons:
        losses.append(f"it cannot be compared with revision {job.must_beat}, whose features some videos lack")
    elif job.must_beat and comparisons[job.must_beat].p >= FALSE_PASSES:
        losses.append(f"it does not clearly beat {comparisons[job.must_beat]}")
    if (plain := comparisons.get(job.must_match or "")) and plain.ours < plain.theirs:
        losses.append(f"it does worse than {plain}")
    return card.model_copy(update={"problems": problems, "losses": losses, "comparisons": comparisons})


def _index_results(
    store: Store, job: TrainingJob, card: Card, arrays: dict[str, np.ndarray], examples: Sequence[Example]
) -> _Results:
    def reciprocal_ranks(pairs: Pairs, project: Callable[..., np.ndarray], queries: np.ndarray) -> np.ndarray:
        return 1 / ranks_among(queries, project(pairs.features), pairs.items)

    sentences = [example.caption.text for example in examples]
    space = spaces.space_from(store, card, arrays)
    pairs = pairs_of(store, job.folders, examples)
    ours = reciprocal_ranks(pairs, space.project, space.encode_sentences(sentences, in_bulk=job.may_round))
    chance = np.full(len(examples), np.mean(1 / np.arange(1, len(pairs.features) + 1)))
    rivals = {}
    named = [each for recipe in job.recipes for each in (search_space(recipe), recipe.encoder)]
    for rival in dict.fromkeys(each for each in named if each and (each.is_trained or each.is_joint)):
        identity = spaces.identity_of(rival)
        folders = _folders(spaces.inputs_of(store, rival.model, rival.revision) if rival.is_trained else [rival])
        if _covers(store, folders, examples):
            project = spaces.trained(store, identity)[1].project if rival.is_trained else unit
            queries = spaces.encode_texts(store, identity, sentences, in_bulk=job.may_round)
            scores = reciprocal_ranks(pairs_of(store, folders, examples), project, queries)
            rivals[identity.revision] = (
                _title(rival.model, identity.revision) if rival.is_trained else rival.model,
                scores,
            )
    return _Results("MRR", ours, {"chance": chance}, rivals)


def _thumbnail_results(
    store: Store, job: TrainingJob, card: Card, arrays: dict[str, np.ndarray], examples: Sequence[Example]
) -> _Results:
    sentences = [example.caption.text for example in examples]
    draws = 1 if examples[0].choices else min(JUDGED_SENTENCES[job.kind] // len(examples), MOST_DRAWS)

    def stitches(its_card: Card) -> Iterator[Sample]:
        """The same for every model, in its own features. They are not those that chose the best epoch."""
        samples = Samples(store, _folders(its_card.features), examples)
        random = np.random.default_rng(1)
        return (samples.get(row, random, varied=False) for _ in range(draws) for row in range(len(examples)))

    lengths, truths = zip(*((len(sample.clips), sample.choices) for sample in stitches(card)), strict=True)

    def f1(tries: baselines.Tries) -> np.ndarray:
        return np.asarray(overlap.per_query(tries, truths)["F1"].reshape(draws, -1).mean(axis=0))

    def scores(its_card: Card, picker: Picker, given: list[str]) -> np.ndarray:
        if its_card.settings["variant"] == "joint":
            vectors = spaces.encode_texts(store, spaces.joint_space(its_card.features), given, in_bulk=job.may_round)
        else:
            vectors = picker.encode_sentences(given)
        odds = (
            picker.odds(sample.clips.astype(np.float32), vector)
            for sample, vector in zip(stitches(its_card), cycle(vectors.astype(np.float32)))
        )
        return f1([[set(best_clips(picker.network, each, MAX_CLIPS))] for each in odds])

    picker = Picker(card.settings["variant"], arrays)
    blind = baselines.content_free(lengths, 0)
    if examples[0].choices:
        marked = Samples(store, job.folders, job.splits.train).marked()
        blind["position-prior"] = baselines.position_prior(lengths, marked)
    hurdles = {f"the baseline {name}": f1(tries) for name, tries in blind.items()}
    shuffled = [sentences[row] for row in np.random.default_rng(0).permutation(len(sentences)).tolist()]
    hurdles["its own choices for shuffled sentences"] = scores(card, picker, shuffled)
    rivals = {}
    for settings in {recipe.thumbnails for recipe in job.recipes if recipe.thumbnails.revision}:
        rival = find_model(store, str(settings.model), settings.revision)
        if _covers(store, _folders(rival.features), examples):
            theirs = spaces.trained(store, EncoderId(rival.kind, rival.name, rival.revision))[1]
            rivals[rival.revision] = _title(rival.name, rival.revision), scores(rival, theirs, sentences)
    return _Results("F1", scores(card, picker, sentences), hurdles, rivals)


def _folders(features: Sequence[EncoderSettings]) -> list[str]:
    return [spaces.identity_of(settings).name for settings in features]


def _covers(store: Store, folders: list[str], examples: Sequence[Example]) -> bool:
    return set(searchable(store, *folders)["video_id"].to_pylist()).issuperset(videos_of(examples))


def _title(model: str, revision: str) -> str:
    return f"{model} ({revision})"
