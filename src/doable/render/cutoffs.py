"""The binned plot of a cut-off: the outcome's means along the score, and the line on each side."""

from functools import partial
from typing import TYPE_CHECKING

from doable.algebra.expression import Effect
from doable.api.results.answer import Answer
from doable.api.results.text import prose
from doable.core.names import outcome_text
from doable.render.panels import Plot
from doable.render.style import BLUE, RED

if TYPE_CHECKING:
    from doable.estimation.cutoffs.result import Cutoff
    from doable.render.chart import Chart


def cutoff_plot(answer: Answer) -> Plot | None:
    """Plot the means in bins near a cut-off."""
    if answer.cutoff is None or not isinstance(answer.question, Effect):
        return None
    return Plot("cutoff", partial(_paint, answer.cutoff, prose(outcome_text(answer.question.outcome))), 380 + 220j)


def _paint(cutoff: "Cutoff", outcome: str, chart: "Chart") -> None:
    chart.reference_line(cutoff.at)
    means = chart.markers(cutoff.bins["score"], cutoff.bins["outcome"], BLUE, "o")
    means.set_markersize(4.5)
    chart.explain(means, "mean of a bin")
    for ends in (cutoff.lines[:2], cutoff.lines[2:]):
        chart.explain(chart.line(ends["score"], ends["outcome"], RED, 2.2), "local line")
    chart.label("At the cut-off", cutoff.score, outcome)
