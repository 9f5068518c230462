"""What the text and the pictures of an answer over time share: which times to show, and the follow-up at those."""

from collections.abc import Sequence
from math import isnan
from typing import TYPE_CHECKING, TypeAlias

from doable.api.results.answer import Answer
from doable.core.names import printable, spell
from doable.core.times import round_times
from doable.estimation.estimands.unrolling import OPEN_TIME

if TYPE_CHECKING:
    import pandas as pd

Time: TypeAlias = float | str  # a date is text
MOST_TIMES = 8  # of a curve, that are all shown
_FEW_TIMES = 6  # that stand for more


def is_curve(answer: Answer) -> bool:
    """Tell whether an answer's value runs over time, which is then the last level of its index."""
    value = answer.value
    return not (value is None or isinstance(value, float) or OPEN_TIME in answer.question.free) and (
        value.index.names[-1] == OPEN_TIME
    )


def has_band(answer: Answer) -> bool:
    """Tell whether an answer's interval holds at all times at once."""
    return answer.follow_up is not None and answer.follow_up.pointwise is not None


def interval_name(answer: Answer) -> str:
    """Name an answer's interval, with its level."""
    return f"{100 * (answer.level or 0):g}% {'simultaneous band' if has_band(answer) else 'interval'}"


def time_text(time: object) -> str:
    """Write a time: 6, not 6.0."""
    return spell(time) if isinstance(time, float) else printable(str(time))


def few_times(times: Sequence[Time]) -> list[Time]:
    """Choose the times that stand for all: round ones if they are there, or else at equal steps; and the last."""
    if len(times) <= MOST_TIMES:
        return list(times)
    if not isinstance(last := times[-1], str):
        wanted = [time for time in round_times(last) if time >= float(times[0])]
        if len(wanted) > _FEW_TIMES // 2 and set(wanted) <= set(times):
            return [time for time in times if time in wanted or time == last]
    return [times[round(i * (len(times) - 1) / (_FEW_TIMES - 1))] for i in range(_FEW_TIMES)]


def times_of(index: "pd.Index[float]") -> list[Time]:
    """List the times of some curves, in order."""
    return sorted(set(index.get_level_values(-1).tolist()))


def few_rows(index: "pd.Index[float]") -> list[int]:
    """Give the places of the rows that stand for some curves: a few times, the same for each, and each one's last."""
    cells = [cell if isinstance(cell, tuple) else (cell,) for cell in index.tolist()]
    chosen, lasts = set(few_times(times_of(index))), {cell[:-1]: cell for cell in cells}
    return [i for i, cell in enumerate(cells) if cell[-1] in chosen or lasts[cell[:-1]] == cell]


def at_risk(answer: Answer) -> "pd.DataFrame | None":
    """Give the units at risk under each strategy, in the order of time."""
    counts = answer.follow_up and answer.follow_up.at_risk
    return None if counts is None or counts.empty else counts.sort_index()


def count_text(count: float) -> str:
    """Write a number of units; nothing where they were not counted."""
    return "" if isnan(count) else f"{count:,.0f}"


def follow_up_rows(answer: Answer) -> list[list[str]]:
    """Give a header, and for each strategy its events, its person-time and its units at risk at a few times."""
    if answer.follow_up is None or (counts := at_risk(answer)) is None:
        return []
    totals, times = answer.follow_up.totals, few_times(counts.index.tolist())
    if is_curve(answer) and len(counts) > MOST_TIMES:  # the same times as those of the values
        of_values = few_times(times_of(answer.to_frame().index))
        times = [time for time in counts.index.tolist() if time == times[0] or time in of_values]
    first, *later = map(time_text, times)
    rows = [["", *["events", "person-time"] * (totals is not None), f"at risk at {first}", *later]]
    for name, column in counts.loc[times].items():
        cells = [] if totals is None else ["", ""]
        if totals is not None and name in totals.index:
            events, time = totals.loc[[name]].iloc[0]
            cells = [count_text(events), f"{time:,.0f}" if time >= 1000 else f"{time:.4g}"]
        rows.append([printable(str(name)), *cells, *map(count_text, column)])
    return rows


def at_risk_rows(answer: Answer) -> list[list[str]]:
    """Give a header, and the units at risk at each time; nothing if `follow_up_rows` has all the times."""
    if (counts := at_risk(answer)) is None or len(counts) <= MOST_TIMES:
        return []
    rows = zip(counts.index.tolist(), counts.to_numpy().tolist(), strict=True)
    return [[OPEN_TIME, *map(str, counts)], *([time_text(time), *map(count_text, row)] for time, row in rows)]


def follow_up_remark(answer: Answer) -> str:
    """Say whom the follow-up counts, and until when."""
    counts = at_risk(answer)
    assert counts is not None
    ends = {time_text(column.last_valid_index()) for _, column in counts.items()}
    until = f"the time {ends.pop()}" if len(ends) == 1 else "the last time of each"
    if not (answer.follow_up and answer.unrolled):
        return f"Raw counts up to {until}."
    periods = " Person-time is in periods." * (answer.follow_up.totals is not None)
    return f"Raw counts up to {until}, of the units that still follow each strategy.{periods}"
