"""Plots under parallel trends: the event study, and what a departure would do to the effect."""

from functools import partial
from typing import TYPE_CHECKING

from doable.api.results.text import prose
from doable.render.panels import Plot
from doable.render.style import BLUE, DASHED, GREY, RED, SKY

if TYPE_CHECKING:
    from doable.estimation.panels.departures import TrendSensitivity
    from doable.estimation.panels.event_study import EventStudy
    from doable.render.chart import Chart

_SIZE = 380 + 220j
_MOST_TICKS = 8
_FULL_SIZE_MARKS = 25  # periods that fit side by side; more get thinner marks


def event_study_plot(study: "EventStudy | None") -> Plot | None:
    """Plot the effects by time since treatment."""
    return None if study is None else Plot("event_study", partial(_paint_event_study, study), _SIZE)


def _paint_event_study(study: "EventStudy", chart: "Chart") -> None:
    level, since = f"{100 * study.attrs['level']:g}%", study.index.to_numpy()
    scale = max(min(_FULL_SIZE_MARKS / len(study), 1), 0.25)
    chart.ax.axhline(0, color=GREY, linewidth=1, marker="", zorder=1.5)
    chart.reference_line(-0.5)
    for label, rows, colour, marker in (("before", since < 0, GREY, "s"), ("effect", since >= 0, chart.ink, "o")):
        marks = chart.markers(since[rows], study["value"][rows], colour, marker)
        marks.set_markersize(6 * scale)
        chart.explain(marks, label)
    for x, (low, high, own_low, own_high) in zip(
        since, study[["low", "high", "pointwise_low", "pointwise_high"]].to_numpy(), strict=True
    ):
        chart.explain(chart.line([x, x], [low, high], SKY, 8 * scale), f"{level} band, for all times at once")
        chart.explain(chart.line([x, x], [own_low, own_high], BLUE, 2 * scale), f"{level} interval")
    step = 1 + (since[-1] - since[0]) // _MOST_TICKS
    chart.ax.set_xticks([x for x in range(since[0], since[-1] + 1) if x % step == 0])
    chart.label("Event study", "periods since treatment began", prose(f"effect on {study.attrs['outcome']}"))


def departure_plot(found: "TrendSensitivity") -> Plot:
    """Plot the range of the effect against the size of a departure from parallel trends."""
    return Plot("sensitivity", partial(_paint_departures, found), _SIZE)


def _paint_departures(found: "TrendSensitivity", chart: "Chart") -> None:
    drifts = [0, 1.25 * max(found.robustness, found.earlier or 0) or 1]
    lows, highs = zip(*map(found.bounds, drifts), strict=True)
    for margin, alpha, label in ((0, 0.4, "the effect's bounds"), (found.margin, 0.16, "with sampling error")):
        ends = [low - margin for low in lows], [high + margin for high in highs]
        chart.explain(chart.ax.fill_between(drifts, *ends, facecolor=BLUE, edgecolor="none", alpha=alpha), label)
    chart.line(drifts, [0, 0], GREY, 1)
    if found.earlier is not None:
        earlier = chart.ax.axvline(found.earlier, color=RED, linewidth=1.8, linestyle=DASHED, marker="")
        chart.explain(earlier, "the largest before treatment")
    chart.ax.set_xlim(*drifts)
    chart.label("Sensitivity to trends that are not parallel", "departure in each period", "effect")
