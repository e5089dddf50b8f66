"""Figures as PNG bytes. They use no pyplot, which keeps global state and may open a window."""

import io
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

Curve = Sequence[Sequence[float]]  # (x, y) points

_drawing = threading.Lock()


@contextmanager
def figure(png: io.BytesIO, rows: int, columns: int, size: tuple[float, float], **shared: Any) -> Iterator[Any]:
    """Yields a flat array of axes, and writes them to `png`."""
    import matplotlib
    from matplotlib.figure import Figure

    style: Any = {
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
        "text.parse_math": False,
    }
    with _drawing, matplotlib.rc_context(style | {"grid.alpha": 0.3, "font.size": 9}):
        drawn = Figure(figsize=size, layout="constrained")
        yield drawn.subplots(rows, columns, squeeze=False, **shared).ravel()
        drawn.savefig(png, format="png", dpi=110)


def training(history: Sequence[Mapping[str, float]]) -> bytes:
    epochs = [row["epoch"] for row in history]
    png = io.BytesIO()
    with figure(png, 1, 2, (9, 3.4)) as (left, right):
        left.plot(epochs, [row["loss"] for row in history], marker=".")
        left.set(xlabel="epoch", ylabel="training loss, per example")
        for measure in [name for name in ("R@1", "R@10", "MRR", "F1", "IoU") if name in history[0]]:
            right.plot(epochs, [row[measure] for row in history], marker=".", label=measure)
        right.set(xlabel="epoch", ylabel="on the validation videos")
        right.legend()
    return png.getvalue()


def recall_by_rank(panels: Mapping[str, Mapping[str, Curve]]) -> bytes:
    png = io.BytesIO()
    with figure(png, 1, len(panels), (5.2 * len(panels), 4), sharey=True) as axes:
        for panel, (title, curves) in zip(axes, panels.items(), strict=True):
            colours: dict[str, str] = {}
            for label, curve in curves.items():  # "a, changed" is dashed, in the colour of "a"
                base, is_changed, _ = label.partition(",")
                colour = colours.setdefault(base, f"C{len(colours)}")
                panel.plot(*zip(*curve, strict=True), label=label, color=colour, linestyle="--" if is_changed else "-")
            panel.set(title=title, xlabel="rank", ylabel="recall", ylim=(0, 1))
            log_ranks(panel, "x")
            panel.grid()
            panel.legend(loc="lower right")
    return png.getvalue()


def log_ranks(panel: Any, axis: str) -> None:
    panel.set(**{f"{axis}scale": "log"})
    getattr(panel, f"{axis}axis").set_major_formatter("{x:,.0f}")
    getattr(panel, f"{axis}axis").set_minor_formatter("")
