"""A run's ending: its record in the catalog, its report, its Prefect artifact, and its verdict."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact

from reelmill.data_catalog import runs
from reelmill.data_catalog.runs import RunFailedError, RunSummary
from reelmill.data_catalog.writer import Writer
from reelmill.flows.runtime.interrupt import as_interrupt
from reelmill.tasks.evaluate.history import Results
from reelmill.tasks.evaluate.scores import Scores
from reelmill.tasks.report.run_report import finish_run


@contextmanager
def reported(writer: Writer, summary: RunSummary) -> Iterator[dict[str, Sequence[Scores]]]:
    """Scores that are put in what this yields go into the report."""
    results: dict[str, Sequence[Scores]] = {}
    try:
        with as_interrupt():
            yield results
    except BaseException as error:
        summary.failures.append(str(error) or "the run was interrupted")
        with suppress(Exception):  # what ended the run matters more, and may be why this fails
            _publish(writer, summary, results)
        raise
    _publish(writer, summary, results)
    if summary.failures:
        raise RunFailedError(summary)


def _publish(writer: Writer, summary: RunSummary, results: Results) -> None:
    finish_run(writer, summary, results)
    counts = {name: getattr(summary, name) for name in runs.COUNTS}
    get_run_logger().info(", ".join(f"{value} {name}" for name, value in counts.items()))
    parts = [
        f"# reelmill run {summary.run_id}",
        f"[Report](<{summary.report}>): {_text(str(summary.report))}",
        *(f"**Failed:** {_text(failure)}" for failure in summary.failures),
        *map(_text, summary.notes),
        markdown_table(list(counts), [list(counts.values())]),
        markdown_table(["step", "seconds"], [[step, f"{seconds:.1f}"] for step, seconds in summary.steps_s.items()]),
        *(
            [markdown_table(list(summary.scores[0]), [list(s.values()) for s in summary.scores])]
            if summary.scores
            else []
        ),
        *(markdown_table([kind], [[example] for example in examples]) for kind, examples in summary.examples.items()),
    ]
    create_markdown_artifact("\n\n".join(parts), key="reelmill-run", description="What the run did, step by step")


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    lines = [
        " | ".join(f"{cell:.4g}" if isinstance(cell, float) else _text(str(cell)) for cell in row)
        for row in (header, *rows)
    ]
    lines.insert(1, " | ".join("---" for _ in header))
    return "\n".join(f"| {line} |" for line in lines)


def _text(text: str) -> str:
    """File names stay text, whatever Markdown or HTML they spell."""
    return re.sub(r"[\\`*_\[\]<>|&!#~\n\r]|:(?=//)", lambda found: f"&#{ord(found[0])};", text)
