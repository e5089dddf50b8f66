"""Scoring a run of ad-hoc video search."""

import numpy as np

from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.trec import Qrels, Run, in_order
from reelmill.tasks.evaluate.infap import inferred_ap
from reelmill.tasks.evaluate.scores import Scores


def score_run(run: Run, qrels: Qrels, *, source: str, topic_prefix: str = "", method: str = "run") -> Scores:
    """The mean is over the run's topics, as NIST's is. `source` names the run in an error."""
    run = {topic_prefix + topic: shots for topic, shots in run.items()}
    if unknown := sorted(run.keys() - qrels.keys()):
        fits = [judged.removesuffix(unknown[0]) for judged in qrels if judged.endswith(unknown[0])]
        remedy = f"try the topic prefix {fits[0]} (--topic-prefix)" if fits else "use the qrels of the same edition"
        raise InputError(
            f"{source}: the qrels have no topic {', '.join(unknown[:5])} (theirs run from {min(qrels)} to "
            f"{max(qrels)}); {remedy}"
        )
    if not any(shot in qrels[topic] for topic, shots in run.items() for shot in shots):
        example = next(iter(qrels[min(run)]))
        raise InputError(f"{source}: none of its shots is in the qrels, whose ids look like {example}; use those ids")
    topics = {topic: inferred_ap(in_order(run[topic]), qrels[topic]) for topic in sorted(run)}
    details = {"topics": topics, "topics_not_in_run": sorted(qrels.keys() - run.keys())}
    return Scores(method, list(topics), list(topics), {"infAP": np.array(list(topics.values()))}, details)
