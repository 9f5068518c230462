"""Cells that do not apply: those that are empty because an earlier variable has some state, such as death."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from math import log
from typing import NamedTuple

import numpy as np

from doable.core.arrays import Mask
from doable.core.completions import Completions
from doable.core.names import quote, quote_state
from doable.core.notes import assumption
from doable.data.column import FEW_LEVELS
from doable.data.dataset import Dataset
from doable.data.ordering import canonical_order
from doable.graph.graph import Graph

_FEWEST_UNITS = 3  # in a state, for its empty cells to be a rule
_BY_CHANCE = 1e-4  # that gaps would empty some state, if they were twice as common in it as elsewhere
_SPLIT_VALUES = 5  # of a continuous treatment, over which a unit that it does not apply to is shared out

OWN_STATE = assumption(
    "does_not_apply",
    "{variables} is empty wherever {states}. That is read as a state of its own, not as a gap, and do() leaves it so.",
)


class Rule(NamedTuple):
    """A variable is empty whenever the `indicator` has this `state`, which is held as `cell`."""

    indicator: str
    state: str
    cell: float

    def __str__(self) -> str:
        return f"{quote(self.indicator)}={quote_state(self.state)}"


Rules = Mapping[str, Sequence[Rule]]  # for each variable that does not always apply


def in_words(rules: Iterable[Rule]) -> str:
    """Say where one of some rules holds."""
    return " or ".join(map(str, rules))


def rows_under(data: Dataset, rules: Iterable[Rule]) -> Mask:
    """Tell for each row whether one of some rules holds in it."""
    return np.asarray(np.any([np.zeros(len(data), bool), *(data[r.indicator].cells == r.cell for r in rules)], 0))


def find_rules(data: Dataset, graph: Graph | None) -> dict[str, list[Rule]]:
    """Find the states of earlier variables in which a variable is always empty.

    Those of its causes count even if it has other gaps too. Other variables, and all if there is no `graph`, count
    only if they explain every empty cell.
    """
    indicators = [v for v, column in data.columns.items() if column.discrete and 1 < len(column.levels) <= FEW_LEVELS]
    found = {}
    for variable, column in data.columns.items():
        if column.present.all() or not column.present.any():
            continue
        causes = graph.ancestors([variable]) if graph else frozenset()
        later = graph.descendants([variable]) if graph else frozenset([variable])
        empty = ~column.present
        rules = [rule for v in indicators if v not in later for rule in _emptying(data, v, empty)]
        rules.sort(key=lambda rule: (rule.indicator not in causes, -data.counts @ rows_under(data, [rule])))
        if (empty & ~rows_under(data, rules) & data.complete(rule.indicator for rule in rules)).any():
            rules = [rule for rule in rules if rule.indicator in causes]
        if rules := _beyond_chance(data, rules, empty, len(indicators)):
            found[variable] = rules
    return found


def _emptying(data: Dataset, indicator: str, empty: Mask) -> list[Rule]:
    column = data[indicator]
    units, filled = (np.bincount(column.codes, data.counts * column.present * rows) for rows in (True, ~empty))
    states = np.flatnonzero((units >= _FEWEST_UNITS) & (filled == 0))
    return [Rule(indicator, column.domain.states[i], float(column.levels[i])) for i in states]


def _beyond_chance(data: Dataset, rules: Sequence[Rule], empty: Mask, candidates: int) -> list[Rule]:
    """Keep, in order, the rules that each explain more empty cells than the other gaps would by chance."""
    rest = ~rows_under(data, rules)
    rate = float(data.counts @ (empty & rest) / (data.counts @ rest))
    fewest = log(_BY_CHANCE / candidates) / log(min(2 * rate, (1 + rate) / 2)) if rules and rate else 1.0
    kept: list[Rule] = []
    for rule in rules:
        if data.counts @ (rows_under(data, [rule]) & ~rows_under(data, kept)) >= fewest:
            kept.append(rule)
    return kept


def with_arrows(graph: Graph, rules: Rules) -> Graph:
    """Draw each indicator as a cause of the variable that it empties, and of that variable's effects.

    Together with the indicator, any one value in the empty cells then says what a state of their own would.
    """
    for variable, its_rules in rules.items():
        for indicator in dict.fromkeys(rule.indicator for rule in its_rules):
            above = graph.ancestors([indicator])
            heads = [v for v in (variable, *graph.children(variable)) if v not in above]
            if new := [(indicator, v) for v in heads if indicator not in graph.parents(v)]:
                loose = [pair for pair in graph.undirected if pair not in new and pair[::-1] not in new]
                graph = graph.changed(edges=[*graph.edges, *new], undirected=loose)
    return graph


def with_stand_ins(data: Dataset, rules: Rules) -> Dataset:
    """Put one typical value into the cells that do not apply."""
    columns = dict(data.columns)
    for variable in rules:
        column = data[variable]
        cells = np.where(rows_under(data, rules[variable]), column.typical_cell, column.cells)
        columns[variable] = column.with_cells(cells)
    return replace(data, columns=columns)


def with_drawn_stand_ins(data: Dataset, empty: Mapping[str, Mask]) -> Dataset:
    """Put values into some rows of each variable, drawn from its other rows, so that none looks commoner than it is."""
    if not empty:
        return data
    columns, order = dict(data.columns), canonical_order(data)
    for place, (variable, rows) in enumerate(sorted(empty.items())):
        column, gaps = columns[variable], order[rows[order]]
        cells, seen = column.cells.copy(), np.sort(column.cells[column.present & ~rows])
        cells[gaps] = np.random.default_rng(place).choice(seen if len(seen) else column.levels, len(gaps))
        columns[variable] = column.with_cells(cells)
    return replace(data, columns=columns)


def under_every_treatment(data: Dataset, inapplicable: Mapping[str, Mask]) -> Dataset:
    """Share each unit out over the values of the treatments that do not apply to it, as it follows every strategy."""
    rows = np.arange(len(data))
    for treatment, empty in inapplicable.items():
        column, empty = data[treatment], empty[rows]
        if empty.all() or not empty.any():
            continue
        values = np.unique(column.cells[~empty])
        shares = np.bincount(np.searchsorted(values, column.cells[~empty]), data.mass[~empty]) / data.mass[~empty].sum()
        if column.discrete:
            cells, parts = np.tile(values, empty.sum()), np.tile(shares, empty.sum())
        else:  # the golden ratio spreads the values evenly
            points = np.arange(_SPLIT_VALUES * empty.sum()) * 0.6180339887 % 1
            cells = values[np.searchsorted(shares.cumsum()[:-1], points)]
            parts = np.full(len(cells), 1 / _SPLIT_VALUES)
        copied = np.repeat(np.arange(len(data)), np.where(empty, len(cells) // empty.sum(), 1))
        data = replace(data, completions=data.completions or Completions(np.arange(len(data)))).take(copied)
        data[treatment].cells[empty[copied]] = cells
        data.counts[empty[copied]] *= parts
        rows = rows[copied]
    return data
