"""The rows of several tables as one, for regressions that tell them apart or carry a prediction across."""

from collections.abc import Mapping
from functools import reduce

import numpy as np

from doable.algebra.expression import Event
from doable.algebra.influence import Estimate, Influence
from doable.algebra.table import ValueTable, add
from doable.core.arrays import Floats
from doable.data.column import Column
from doable.data.dataset import Dataset
from doable.data.rules import Rules
from doable.estimation.crossfitting import CrossFit
from doable.learners.folds import assign_folds


class Stack:
    """Some named tables with aligned states, one after another. The column `study` says which a row is from.

    Each table is split into folds by its own design, with its `treatments` spread evenly. A row gets stand-ins for the
    variables that its table lacks, so that any regression can predict for it; nothing may be learned from those.
    """

    def __init__(self, tables: Mapping[str, Dataset], seed: int, learner: object, treatments: tuple[str, ...] = ()):
        self._tables = list(tables.values())
        splits = [
            assign_folds(data, data.strata(v for v in treatments if v in data.columns and data[v].discrete), seed)
            for data in self._tables
        ]
        self._rows = [rows for rows, _, _ in splits]
        ends = np.cumsum([0, *map(len, self._rows)])
        self._parts = list(map(slice, ends[:-1], ends[1:]))
        variables = dict.fromkeys(v for data in self._tables for v in data.columns)
        self.study = "study"
        while self.study in variables:
            self.study += "_"
        rng = np.random.default_rng(seed)
        columns = {v: self._column(v, rng) for v in sorted(variables)}
        columns[self.study] = Column(
            self.study, np.repeat(np.arange(len(tables), dtype=float), np.diff(ends)), [*tables]
        )
        counts = np.concatenate([counts for _, counts, _ in splits])
        weights = np.concatenate([data.weights[rows] for data, rows in zip(self._tables, self._rows, strict=True)])
        self.data = Dataset(columns, counts, weights, verbatim=False)
        repeats = min(len(folds) for _, _, folds in splits)
        self.folds = CrossFit(self.data, np.hstack([folds[:repeats] for _, _, folds in splits]), learner)

    def _column(self, variable: str, rng: np.random.Generator) -> Column:
        holders = [
            (data, rows) for data, rows in zip(self._tables, self._rows, strict=True) if variable in data.columns
        ]
        seen = np.concatenate([data[variable].cells[rows] for data, rows in holders])
        seen, parts = seen[~np.isnan(seen)], []
        for data, rows in zip(self._tables, self._rows, strict=True):
            cells = data[variable].cells[rows] if variable in data.columns else np.full(len(rows), np.nan)
            cells[np.isnan(cells)] = rng.choice(seen, np.isnan(cells).sum())
            parts.append(cells)
        column = holders[0][0][variable].with_cells(np.concatenate(parts))
        if not all(data.repeats(variable) for data, _ in holders):  # among the stand-ins, its values would seem to
            column.rules = Rules(continuous=True)
        return column

    def from_table(self, name: str) -> Event:
        """Give the event that a row is from one table."""
        return Event(self.study, "=", name)

    def unstacked(self, values: Floats, table: int) -> Floats:
        """Give each of a table's own rows its value. One that stands for units in several folds gets their mean."""
        data, part = self._tables[table], self._parts[table]
        return np.asarray(
            np.bincount(self._rows[table], self.data.counts[part] * values[part], len(data)) / data.counts
        )

    def split(self, estimate: Estimate) -> ValueTable:
        """Write an estimate from the stacked rows as a sum of one for each table, whose design gives its variance."""

        def part(table: int) -> Estimate:
            data = self._tables[table]

            def influence(gradient: Floats) -> Influence:
                whole = estimate.influence(gradient)
                values = self.unstacked(whole.values, table)
                values -= np.average(values, weights=data.mass)  # the size of each table was fixed
                return Influence(values) if table else whole._replace(values=values)

            cells = ValueTable(estimate.variables, np.zeros(estimate.value.shape)) if table else estimate
            result = Estimate(estimate.term, cells, data.units, influence)
            result.product_of_errors = self.folds.product_of_errors()
            return result

        return reduce(add, map(part, range(len(self._tables))), ValueTable((), np.zeros(())))
