"""The order of a table's times, whether they are numbers, dates or labels."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from doable.core.errors import DoableError
from doable.core.names import listing, quote_state
from doable.data.cells import strings
from doable.data.column import Column
from doable.data.notation import date_notation_of

_DATE = re.compile(r"[0-9]{4}-[0-9]{2}[0-9T:. -]*")  # in this form, dates sort as text
_DIGITS = re.compile(r"(?:(?<![\w.])-)?[0-9]{1,18}")


def times_in_order(column: Column, kind: object) -> tuple[list[int], Sequence[float | str]]:
    """Give the places of a column's states from the earliest on, and those times. `kind` is its type in the table."""
    states, numbers = column.domain.states, column.domain.numbers
    if isinstance(kind, pd.CategoricalDtype) and kind.ordered and not is_numeric_dtype(kind.categories):
        order = _as_declared(states, kind) or _in_order(states)
    elif numbers:
        return np.argsort(numbers).tolist(), sorted(numbers)
    else:
        order = _in_order(states := _as_iso_dates(column.name, states) or states)
    return order, [states[i] for i in order]


def _as_declared(states: Sequence[str], kind: pd.CategoricalDtype) -> list[int] | None:
    """Order some states as the categories are; None if they are not spelled alike."""
    places = {str(category).strip(): k for k, category in enumerate(kind.categories)}
    return sorted(range(len(states)), key=lambda i: places[states[i]]) if places.keys() >= set(states) else None


def _as_iso_dates(name: str, states: Sequence[str]) -> tuple[str, ...] | None:
    """Write dates such as 15/11/2020 as 2020-11-15; None unless all are distinct dates, that read in only one way."""
    if all(map(_DATE.fullmatch, states)):
        return None
    try:
        notation = date_notation_of(name, states)
    except DoableError:
        return None
    if notation is None or np.isnan(days := notation.read(strings(list(states)))).any() or len(set(days)) < len(states):
        return None
    return tuple(str(pd.Timestamp(day, unit="D").round("s")).removesuffix(" 00:00:00") for day in days)


def _in_order(states: Sequence[str]) -> list[int]:
    """Order times that are ISO dates, or that differ only in a number, or only in a year and a number after it."""
    if all(map(_DATE.fullmatch, states)):
        return sorted(range(len(states)), key=states.__getitem__)
    numbers = [[int(digits) for digits in _DIGITS.findall(state)] for state in states]
    is_alike = len({_DIGITS.sub("0", state) for state in states}) == 1 and len({*map(tuple, numbers)}) == len(states)
    if not is_alike or not all(len(found) <= 1 or (len(found) == 2 and found[0] >= 1000) for found in numbers):
        raise DoableError(
            f"the times {listing(map(quote_state, states), 4)} have no order of their own; use numbers, ISO dates, "
            "labels such as V1 and V2, or an ordered Categorical"
        )
    return sorted(range(len(states)), key=numbers.__getitem__)
