"""The plug-in estimate of nested conditional means: each is a regression, whose predictions the next one averages."""

from collections.abc import Callable, Mapping
from functools import reduce
from typing import NamedTuple

import numpy as np

from doable.algebra.expression import variables_of
from doable.algebra.notation import events_text
from doable.core.arrays import Floats, Mask
from doable.core.notes import warning
from doable.estimation.arms import FEWEST_UNITS
from doable.estimation.diagnostics.dose_support import NoSupport, require_units_around
from doable.estimation.estimators.nesting import Cell, Mean, Node, OutcomeUnits, Slot, has_mean, in_order
from doable.estimation.findings import Findings
from doable.estimation.groups import rows_with
from doable.estimation.sample import Sample
from doable.estimation.smoothing import (
    SMOOTH,
    Axis,
    Conditions,
    kernel,
    local_quadratic,
    number_of,
    point_text,
    split_conditions,
)

_LEAST_DIVISOR = 0.05  # of its mean size; a learned probability or density can stray to zero or below

_NO_UNITS = warning("no_overlap", "The data have {amount} with {events}, which the formula needs.")

Columns = Mapping[Slot, str]  # the column that holds each slot's values


class LearnedMean(NamedTuple):
    """A mean's regression, learned from the `rows` that meet the events among its `conditions`.

    It found its slots in `columns`, and `predict` takes them from others. Both `predict` and the `residuals` are at
    the conditions' exact point. `drift` is what the regression gains from there to each row's own values.
    """

    columns: Columns
    conditions: Conditions
    rows: Mask
    predict: Callable[[Columns], Floats]
    residuals: Floats
    drift: Floats


class NestedRegressions:
    """Learns the means of one formula on a sample, with the outcome in some `units`.

    If the rows are of several studies, the column `study` tells them apart, and each mean is held to one.
    """

    def __init__(self, sample: Sample, units: OutcomeUnits, findings: Findings, study: str | None = None) -> None:
        self.sample, self.findings, self._study = sample, findings, study
        self._data, self._units = sample.data, units
        self._learned: dict[Mean, LearnedMean] = {}

    def values(self, node: Node, columns: Columns) -> Floats:
        """Give a node's value for each row, with its slots read from some columns."""
        if isinstance(node, Mean):
            return self.learned(node).predict(columns)
        if isinstance(node, Cell):
            return self._cell_values(node, columns)
        parts = [self.values(part, columns) for part in node.parts]
        if node.sign == "/":
            return np.asarray(1 / np.maximum(parts[0], _LEAST_DIVISOR * abs(parts[0]).mean() + 1e-300))
        operation = np.add if node.sign == "+" else np.multiply
        return np.asarray(reduce(operation, parts, np.full(len(self._data), node.constant)))

    def _cell_values(self, cell: Cell, columns: Columns) -> Floats:
        column, variable = self._data[columns[cell.slot]], cell.slot.variable
        if not cell.relation:
            return (column.values - self._units.centre) / self._units.scale
        if isinstance(cell.other, Slot):
            return self._density_between(variable, column.cells, self._data[columns[cell.other]].cells)
        if cell.relation != "=" or not self.sample.is_smoothed(variable):
            return column.where(cell.relation, cell.other)
        if (value := number_of(variable, cell.other)) in self._data.spikes(variable):
            return column.where(cell.relation, cell.other)
        return self._density_at(variable, column.cells, value)

    def _density_at(self, variable: str, cells: Floats, value: float) -> Floats:
        """Give numbers whose mean in any group is its density at a value, relative to that of all the units.

        They are the weights of a local quadratic, which has little bias even at the end of a range. In a formula
        that identifies a mean or a probability, the density of all the units cancels.
        """
        data, spread_out = self._data, ~np.isin(cells, self._data.spikes(variable))
        self.findings.add(SMOOTH.about(variable))
        axis = Axis(data, variable, spread_out)
        require_units_around(axis, value, point_text({variable: value}))
        distances = (cells[None] - value) / axis.bandwidth(value)
        return np.asarray(local_quadratic(spread_out * 1.0, distances, data.mass) * data.mass.sum())

    def _density_between(self, variable: str, cells: Floats, others: Floats) -> Floats:
        """Give a kernel of the fourth order, whose mean is the density of `cells` at `others` with little bias."""
        self.findings.add(SMOOTH.about(variable))
        distances = (cells - others) / Axis(self._data, variable, self._data.mass > 0).usual_bandwidth
        return np.asarray(kernel(distances) * (3 - distances**2) / 2)

    def learned(self, mean: Mean) -> LearnedMean:
        """Regress a mean's body on its arguments, once."""
        if mean not in self._learned:
            self._learned[mean] = self._learn(mean)
        return self._learned[mean]

    def _learn(self, mean: Mean) -> LearnedMean:
        data, arguments = self._data, in_order(mean.arguments)
        smoothed = set(filter(self.sample.is_smoothed, variables_of(mean.held)))
        events, point = conditions = split_conditions(data, mean.held, smoothed)
        self.findings.add(*map(SMOOTH.about, point))
        rows = rows_with(data, events)
        if (units := data.counts @ rows) == 0 or (units < FEWEST_UNITS and (arguments or point)):
            amount = f"fewer than {FEWEST_UNITS} units" if units else "no unit"
            raise NoSupport(_NO_UNITS.about(amount=amount, events=events_text(events)))

        columns = {slot: slot.variable for slot in mean.drawn + mean.given}
        for slot in in_order(mean.arguments.difference(columns)):
            columns[slot] = self._shuffled(slot.variable, set(columns.values()))
        y = self.values(mean.body, columns)
        if not has_mean(mean.body) and np.isin(y, (0, 1)).all():
            y = y.astype(bool)
        if not arguments and not point:
            average = np.full(len(data), np.average(y, weights=data.mass * rows))
            return LearnedMean(columns, conditions, rows, lambda _: average, y - average, np.zeros(len(data)))

        # The other states of a held variable help to learn the shape.
        pooled = [event for event in events if event.relation == "=" and event.variable != self._study]
        held = {v: float(data[v].cells[rows.argmax()]) for v in variables_of(pooled)} | point
        pooled_rows = rows_with(data, tuple(event for event in events if event not in pooled))
        regression = self.sample.cross_fit.regress_at(y, [columns[s] for s in arguments], pooled_rows, held, rows)
        predictions: dict[tuple[str, ...], Floats] = {}

        def predict(elsewhere: Columns) -> Floats:
            if (key := tuple(elsewhere[slot] for slot in arguments)) not in predictions:
                predictions[key] = regression({columns[slot]: data[elsewhere[slot]].cells for slot in arguments})
            return predictions[key]

        drift = regression({v: data[v].cells for v in held}) - predict(columns) if point else np.zeros(len(data))
        return LearnedMean(columns, conditions, rows, predict, y - predict(columns), drift)

    def _shuffled(self, variable: str, taken: set[str]) -> str:
        """Name a column that has a variable's values in random order.

        A body may depend on a slot that its mean is not conditioned on, which must be independent of those drawn.
        """
        data, name = self._data, f"{variable}\0"
        while name in taken:
            name += "\0"
        if name not in data.columns:
            rng = self.sample.shared(NestedRegressions, lambda: np.random.default_rng(self.sample.request.seed))
            data.columns[name] = data[variable].take(rng.permutation(len(data)))
            data.columns[name].name = name
        return name
