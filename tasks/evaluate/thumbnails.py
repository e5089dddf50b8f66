"""Scoring thumbnails against annotators' choices, beside the content-free baselines."""

from collections.abc import Sequence, Set

from reelmill.data_catalog.annotations import Annotation, Segment, read_annotations, read_predictions
from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.names import VideoNames
from reelmill.data_catalog.recipe import Recipe
from reelmill.data_catalog.store import Store
from reelmill.tasks.evaluate import baselines, overlap
from reelmill.tasks.evaluate.retrieval import WORST_SHOWN, absentees, naming_removed
from reelmill.tasks.evaluate.scores import Exhibit, Scores, distinct_ids
from reelmill.tasks.thumbnails import picks
from reelmill.tasks.thumbnails.choosing import chooser_of
from reelmill.tasks.thumbnails.picks import Subject, first_clip_under, segment_clips


def evaluate_thumbnails(
    annotations_file: str,
    *,
    catalog: tuple[Store, Recipe] | None = None,
    predictions_file: str | None = None,
    train_file: str | None = None,
    seed: int = 0,
) -> list[Scores]:
    """The methods under test come first. An annotation that one of them does not answer scores 0."""
    annotations = read_annotations(annotations_file)
    if catalog and (gone := naming_removed(catalog[0], {annotation.segment.video for annotation in annotations})):
        annotations = [annotation for annotation in annotations if annotation.segment.video not in gone]
    if not annotations:
        raise InputError(f"{annotations_file}: every video that it names has been removed; give other annotations")
    segments = [a.segment for a in annotations]
    choices = [a.choices for a in annotations]
    names = VideoNames(catalog[0]) if catalog else None
    video_ids = [(names and names.find(segment.video)) or segment.video for segment in segments]
    query_ids = distinct_ids(f"{s.video} [{s.start_s:g},{s.end_s:g}]: {s.sentence}" for s in segments)

    def scored(method: str, answers: Sequence[Set[int] | None], source: str) -> Scores:
        if all(answer is None for answer in answers):
            raise InputError(f"{source}: it answers none of {annotations_file}, which starts with {query_ids[0]!r}")
        values = overlap.per_query([[answer or set()] for answer in answers], choices)
        absent = [segment.video for segment, answer in zip(segments, answers, strict=True) if answer is None]
        return Scores(method, query_ids, video_ids, values, absentees(absent))

    results = []
    if predictions_file:
        by_key = {segment.key: clips for segment, clips in read_predictions(predictions_file)}
        answers = [by_key.get(s.key, by_key.get((v, *s.key[1:]))) for s, v in zip(segments, video_ids, strict=True)]
        results.append(scored("predictions", answers, predictions_file))
    if catalog:
        subjects = [Subject(v, s.start_s, s.end_s, s.sentence) for s, v in zip(segments, video_ids, strict=True)]
        chooser = chooser_of(*catalog)
        picked = picks.pick_for(catalog[0], chooser, subjects)
        if picked or not predictions_file:
            results.append(
                scored(chooser.method, [set(picked[s]) if s in picked else None for s in subjects], catalog[0].url)
            )
            results[-1].worst.extend(_worst(results[-1], annotations, subjects, picked))
    lengths = list(map(_length, segments))
    blind = baselines.content_free(lengths, seed)
    if train_file:
        training = ((_length(a.segment), a.choices) for a in read_annotations(train_file))
        blind["position-prior"] = baselines.position_prior(lengths, training)
    return results + [
        Scores(name, query_ids, video_ids, overlap.per_query(tries, choices)) for name, tries in blind.items()
    ]


def _length(segment: Segment) -> int:
    return segment_clips(segment.start_s, segment.end_s)


def _worst(
    scores: Scores, annotations: list[Annotation], subjects: list[Subject], picked: dict[Subject, list[int]]
) -> list[Exhibit]:
    f1 = scores.values["F1"]
    exhibits = []
    for row in [row for row in f1.argsort(kind="stable") if subjects[row] in picked and f1[row] < 1][:WORST_SHOWN]:
        subject = subjects[row]
        shown = {"wanted": sorted(max(annotations[row].choices, key=len))[:2], "picked": picked[subject][:2]}
        pictures = [
            (label, subject.video_id, first_clip_under(subject.start_s) + c)
            for label, clips in shown.items()
            for c in clips
        ]
        exhibits.append(Exhibit(subject.sentence, f"F1 {f1[row]:.2f}", pictures))
    return exhibits
