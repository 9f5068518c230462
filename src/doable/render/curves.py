"""Curves over time, with their bands, and the numbers at risk under the axis."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from doable.algebra.expression import Effect, Expression, Probability, variables_of
from doable.api.results import curves
from doable.api.results.answer import Answer
from doable.api.results.curves import Time
from doable.api.results.text import prose
from doable.core.arrays import Floats, Mask
from doable.core.names import Derived, inputs_of, quote, quote_state
from doable.estimation.estimands.scale import null_value
from doable.estimation.estimands.unrolling import OPEN_TIME
from doable.estimation.request import declared
from doable.graph.graph import Graph
from doable.graph.repeating import slices_of
from doable.render.panels import Plot
from doable.render.style import GREY, SERIES

if TYPE_CHECKING:
    import pandas as pd

    from doable.render.chart import Chart

_MOST_MARKERS = 16  # that stay apart along a line
_LAST_STEP = 0.02  # of the axis
_CLOSEST_TICKS = 0.09  # of the axis, for a count of five digits under each
_WIDEST_RATIOS = 10  # a band is cut at this factor beyond the ratios themselves, which it would otherwise flatten


def curve_plot(answer: Answer) -> Plot:
    """Plot an answer whose value runs over time."""
    return Plot("effect", partial(_paint, answer), 440 + 240j)


def _paint(answer: Answer, chart: "Chart") -> None:
    frame, counts = answer.to_frame()[["value", "low", "high"]], curves.at_risk(answer)
    times = curves.times_of(frame.index)
    known = sorted({*times, *([] if counts is None else counts.index.tolist())})
    places = {time: float(k if isinstance(time, str) else time) for k, time in enumerate(known)}
    groups, is_stepped = _groups(frame), _is_about_events(answer)
    limits = _frame_values(answer, frame, chart)
    band = None
    for (label, group), series in zip(groups.items(), SERIES, strict=False):
        xs, numbers = np.array([places[time] for time in times]), group.reindex(times).to_numpy().T
        if (start := _value_at_zero(answer)) is not None and xs[0] > 0:
            xs, numbers = np.append(0, xs), np.insert(numbers, 0, start, 1)
        points = np.ones(len(xs), bool)
        if is_stepped:
            xs, numbers, points = _with_last_steps(xs, numbers)
        line = chart.trace(xs, numbers[0].clip(*limits), series)
        line.set(
            linewidth=1.8, markersize=5, markevery=points.tolist(), drawstyle="steps-post" if is_stepped else "default"
        )
        if len(times) > _MOST_MARKERS:
            line.set_marker("")
        chart.explain(line, label or "value")
        if not np.isnan(numbers[1]).all():
            low, high = numbers[1:].clip(*limits)
            shading = {"facecolor": series.colour, "edgecolor": "none", "alpha": 0.16, "linewidth": 0}
            drawn = chart.ax.fill_between(xs, low, high, step="post" if is_stepped else None, **shading)  # type: ignore[arg-type]
            band = band or drawn
    if band:
        chart.explain(band, curves.interval_name(answer))
    if (frame < limits[0]).any(axis=None):  # a band that is cut runs off the plot
        chart.ax.set_ylim(bottom=limits[0])
    if (frame > limits[1]).any(axis=None):
        chart.ax.set_ylim(top=limits[1])
    title = prose(str(answer.question))
    if len(groups) > len(SERIES):
        title += f": the first {len(SERIES)} of {len(groups)} curves"
    chart.label(title, _time_name(answer))
    ticks = _ticks(known, places)
    chart.name_places([places[time] for time in ticks], list(map(curves.time_text, ticks)))
    if counts is not None:
        rows = {
            prose(str(name)): list(map(curves.count_text, column)) for name, column in counts.reindex(ticks).items()
        }
        heading = "at risk, and still following" if answer.unrolled else "at risk"
        chart.table_below(heading, [places[time] for time in ticks], dict(list(rows.items())[: len(SERIES)]))


def _groups(frame: "pd.DataFrame") -> "dict[str, pd.DataFrame]":
    """Give the rows of each curve by their times, under a label of its states."""
    *variables, _ = frame.index.names
    rows: dict[str, list[int]] = {}
    for i, cell in enumerate(frame.index.tolist()):
        states = (f"{quote(str(v))}={quote_state(str(cell[j]))}" for j, v in enumerate(variables))
        rows.setdefault(prose(", ".join(states)), []).append(i)
    by_time = frame.set_axis(frame.index.get_level_values(-1))
    return {label: by_time.iloc[places] for label, places in rows.items()}


def _outcomes(question: Expression) -> tuple[str, ...]:
    named = [node.outcome for node in question.walk() if isinstance(node, Effect)]
    return inputs_of([*named, *(v for term in question.terms() for v in variables_of(term.targets))])


def _is_about_events(answer: Answer) -> bool:
    """Tell whether a curve moves only by events, and so in steps; a measurement's is joined by straight lines."""
    if not (isinstance(graph := answer.graph, Graph) and graph.repeats):
        return True
    slices = slices_of(graph)
    return all(slices.variable_of(v) in slices.events for v in _outcomes(answer.question))


def _value_at_zero(answer: Answer) -> float | None:
    """Give the value that a risk, or a chance to be spared, has before any time has passed; None if it is not known."""
    question = answer.question
    if not isinstance(question, Probability) or any(note.code == "late_entry" for note in answer.notes):
        return None
    relations = {event.relation for event in question.targets if event.state == OPEN_TIME}
    if relations in ({"<"}, {"<="}):
        return 0.0
    return 1.0 if relations in ({">"}, {">="}) and len(question.targets) == 1 else None


def _time_name(answer: Answer) -> str:
    """Name the axis by the column of times."""
    events = [event for term in answer.question.terms() for event in term.targets]
    outcomes = [node.outcome for node in answer.question.walk() if isinstance(node, Effect)]
    comparisons = [v.comparison for v in (*outcomes, *variables_of(events)) if isinstance(v, Derived) and v.comparison]
    timed = [variable for variable, _, state in (*events, *comparisons) if state == OPEN_TIME]
    tables = answer.request.tables.values() if answer.request else ()
    return next(iter(timed), None) or next(filter(None, (declared(table).time for table in tables)), "time")


def _frame_values(answer: Answer, frame: "pd.DataFrame", chart: "Chart") -> tuple[float, float]:
    """Mark no effect, and put ratios on a logarithmic scale. Give the range at which infinite bands are cut."""
    numbers, values, null = frame.to_numpy(), frame["value"].dropna().to_numpy(), null_value(answer.question)
    finite = np.append(numbers[np.isfinite(numbers)], [n for n in (null, _value_at_zero(answer)) if n is not None])
    low, high = float(finite.min()), float(finite.max())
    spare = ((high - low) or abs(high) or 1) / 10
    low, high = low - spare * np.isneginf(numbers).any(), high + spare * np.isposinf(numbers).any()
    if null is not None:
        chart.ax.axhline(null, color=GREY, linewidth=1, linestyle=(0, (3, 4)), marker="", zorder=1.5)
    if null == 1 and values.min() >= 0:
        ratios = np.append(values[np.isfinite(values) & (values > 0)], 1)
        low, high = max(low, ratios.min() / _WIDEST_RATIOS), min(high, ratios.max() * _WIDEST_RATIOS)
        if values.min() > 0:
            chart.show_ratios(low, high)
        else:  # a ratio of 0 has no place on that scale
            low = 0
    return low, high


def _with_last_steps(xs: Floats, numbers: Floats) -> tuple[Floats, Floats, Mask]:
    """Hold each last value for a short while, so that its band is seen; and tell which points are the estimates."""
    known = ~np.isnan(numbers[0])
    lasts = np.flatnonzero(known & ~np.append(known[1:], False))
    gaps = np.append(np.diff(xs), np.inf)[lasts]
    ends = xs[lasts] + np.minimum(gaps / 2, _LAST_STEP * (np.ptp(xs) or 1))
    # A step would run on to the next point even if that has no value, so one without follows each end at once.
    where, added = np.repeat(lasts + 1, 2), np.repeat(numbers[:, lasts], 2, 1)
    added[:, 1::2] = np.nan
    return (
        np.insert(xs, where, ends.repeat(2)),
        np.insert(numbers, where, added, 1),
        np.insert(np.ones(len(xs), bool), where, False),
    )


def _ticks(times: Sequence[Time], places: Mapping[Time, float]) -> list[Time]:
    """Choose the times under which counts have room."""
    chosen = curves.few_times(times)
    characters = max(len(curves.time_text(time)) for time in chosen)
    room = max(_CLOSEST_TICKS, characters / 50) * (places[times[-1]] - places[times[0]])  # 50 characters fit across
    ticks = chosen[:1]
    for time in chosen[1:]:
        if places[time] - places[ticks[-1]] >= room:
            ticks.append(time)
    return ticks
