"""A figure of how a solve went: its error estimate, its loss terms and their weights."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pdesym.results.panels import label, set_out
from pdesym.training.monitor import Record

Traces = dict[str, list[tuple[float, float]]]


@dataclass(frozen=True)
class Progress:
    traces: Traces
    labels: tuple[str, str]
    goal: float | None = None
    aspect = 1.3
    extra = 0.0

    def draw(self, axes: Axes) -> None:
        for name, trace in self.traces.items():
            axes.semilogy(*np.transpose(trace), marker="." if len(trace) < 60 else "", linewidth=1, label=name)
        if self.goal:
            axes.axhline(self.goal, color="0.4", linestyle="--", linewidth=1, label="tolerance")
        low, high = np.log10(axes.get_ylim())
        powers = MaxNLocator(6, integer=True).tick_values(np.floor(low), np.ceil(high))
        axes.set(yticks=np.power(10.0, powers), ylim=(10 ** np.floor(low), 10 ** np.ceil(high)))
        axes.grid(alpha=0.25)
        axes.legend(fontsize=8, frameon=False, ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1), columnspacing=1)
        label(axes, *self.labels, "")


def draw_history(history: Sequence[Record], tol: float) -> Figure | None:
    """None if the history holds nothing to draw. Weights are shown only if they were not all 1."""
    errors = traces(history, "seconds", ["estimate", "residual"])
    losses = traces(history, "step", ["losses"]) or traces(history, "step", ["loss"])
    weights = traces(history, "step", ["weights"])
    panels = [Progress(errors, ("seconds", "relative size"), tol), Progress(losses, ("step", "loss"))]
    if any(weight != 1 for trace in weights.values() for _, weight in trace):
        panels.append(Progress(weights, ("step", "weight")))
    if not (panels := [panel for panel in panels if panel.traces]):
        return None
    figure = Figure()
    set_out(figure, [panels])
    return figure


def traces(history: Sequence[Record], clock: str, keys: Sequence[str]) -> Traces:
    """The values that a logarithmic axis can show. A key that holds a dict gives a trace for each of its entries."""
    lines: Traces = defaultdict(list)
    for record in history:
        for key in keys:
            found = record.get(key)
            for name, value in (found if isinstance(found, dict) else {key: found}).items():
                if value is not None and 1e-200 < value < 1e200:
                    lines[name].append((record[clock], value))
    return dict(lines)
