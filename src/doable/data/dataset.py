"""Clean columns of equal length, and how many units each row stands for."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from doable.core.arrays import Floats, Ints, Mask
from doable.core.completions import Completions
from doable.core.errors import DoableError
from doable.core.names import quote
from doable.core.units import Units
from doable.data.column import MANY_LEVELS, Column

if TYPE_CHECKING:
    from doable.data.stream import Stream

_SPIKE_UNITS, _SPIKE_SHARE = 30, 0.05  # a point mass has enough units for a mean, and more than rounding gives
_UNITS_PER_STATE = 20  # on average, for a number's values to be counted as states
_FINE_LEVELS = 100  # a variable with so many values seldom agrees in two rows by chance
_DISTINCT_SHARE = 0.9  # of the rows; if more are distinct, the copies do not matter


@dataclass(eq=False)
class Dataset:
    """Clean columns of equal length. Row i stands for `counts[i]` units, each of weight `weights[i]`.

    If the rows are a sample of a table that is too large to hold, that is the `whole`. Rows that are not
    `verbatim` only stand in for the table's rows, so they are not searched for copies. `row_numbers` gives
    each row's position in the user's table; None if the rows are a tally of it. `clusters`, `second_clusters`,
    `sampling_strata` and `stratum_sizes` are the sampling design, as `Units` takes it. If gaps were filled, the
    rows are `completions` of those of the table.
    """

    columns: dict[str, Column]
    counts: Floats
    weights: Floats
    clusters: Ints | None = None
    whole: "Stream | None" = None
    verbatim: bool = True
    row_numbers: Ints | None = None
    second_clusters: Ints | None = None
    sampling_strata: Ints | None = None
    stratum_sizes: Floats | None = None
    completions: Completions | None = None

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, variable: str) -> Column:
        return self.columns[variable]

    @cached_property
    def units(self) -> Units:
        """The rows with their sampling design, for intervals."""
        design = self.clusters, self.second_clusters, self.sampling_strata, self.stratum_sizes
        return Units(self.counts, self.weights, *design, self.completions)

    @cached_property
    def mass(self) -> Floats:
        """Each row's share of the population, up to a constant."""
        return self.counts * self.weights

    @cached_property
    def originals(self) -> Ints | None:
        """Number the distinct rows, if some are copies: rows that agree even on a finely measured variable.

        Copies are no further evidence for the shape of a regression, or for a gap in the data.
        """
        if not self.verbatim or self.completions:
            return None
        levels = [len(column.levels) for column in self.columns.values() if not column.discrete]
        finest = max(levels, default=0)
        if finest < _FINE_LEVELS or finest > _DISTINCT_SHARE * self.counts.sum():
            return None
        distinct = self.strata(self.columns)
        # A lone such variable may be the code of a site, whose units often agree on a few states by chance.
        rows_per_level = 2 if len(levels) > 1 else 1.15
        return distinct if rows_per_level * finest > distinct.max() + 1 < _DISTINCT_SHARE * self.counts.sum() else None

    @cached_property
    def evidence(self) -> Floats:
        """The counts, scaled down so that copies count once, and so do the imputations of a row."""
        if self.completions:
            return self.completions.one_imputation(self.counts)
        return self.counts if self.originals is None else self.counts * ((self.originals.max() + 1) / self.counts.sum())

    def take(self, rows: Mask | Ints) -> "Dataset":
        """Keep some rows, which then stand for no larger table."""

        def kept(numbers: Ints | None) -> Ints | None:
            return None if numbers is None else numbers[rows]

        return Dataset(
            {name: column.take(rows) for name, column in self.columns.items()},
            self.counts[rows],
            self.weights[rows],
            kept(self.clusters),
            verbatim=self.verbatim,
            row_numbers=kept(self.row_numbers),
            second_clusters=kept(self.second_clusters),
            sampling_strata=kept(self.sampling_strata),
            stratum_sizes=self.stratum_sizes,
            completions=self.completions and self.completions.take(rows),
        )

    @property
    def size(self) -> float:
        """The units of the whole table."""
        return self.whole.units if self.whole else float(self.counts.sum())

    def totals(
        self, function: Callable[["Dataset"], list[Floats]], variables: Sequence[str] | None = None
    ) -> list[Floats]:
        """Give sums over the rows of the whole table, from a function that gives them for a piece with `variables`."""
        if self.whole is None:
            return function(self)
        totals = self.whole.total(function, variables)
        if self.whole.representatives is None:
            return totals
        return [total + more for total, more in zip(totals, function(self.whole.representing(self)), strict=True)]

    def reordered(self, rows: Ints) -> "Dataset":
        """Give the same table with its rows in another order."""
        return replace(self.take(rows), whole=self.whole)

    def without(self, variables: Collection[str]) -> "Dataset":
        """Leave some columns out, of the whole table too."""
        if (self.whole or self).columns.keys().isdisjoint(variables):
            return self
        kept = [v for v in self.columns if v not in variables]
        kept += [v for v in self.whole.balanced if v in variables] if self.whole else []  # they weigh the sample
        whole = self.whole and replace(self.whole, columns={v: self.whole.columns[v] for v in kept})
        return replace(self, columns={v: self.columns[v] for v in kept}, whole=whole)

    def gapless(self, variable: str) -> bool:
        """Tell whether every row of the whole table has a variable."""
        return bool((self.whole or self).columns[variable].present.all())

    def having(self, variables: Iterable[str]) -> "Dataset":
        """Keep the rows that have all the variables, in the whole table too."""
        if not (gappy := tuple(v for v in variables if not self.gapless(v))):
            return self
        part = self.take(np.flatnonzero(self.complete(gappy)))
        if self.whole:
            part.whole = replace(self.whole, required=self.whole.required + gappy)
        return part

    def filled(self, cells: Mapping[str, float]) -> "Dataset":
        """Put one cell into all the gaps of each of some variables, in the whole table too."""
        columns = dict(self.columns)
        for variable in cells.keys() & columns.keys():
            column = columns[variable]
            columns[variable] = column.with_cells(np.where(column.present, column.cells, cells[variable]))
        whole = self.whole and replace(self.whole, fillers={**self.whole.fillers, **cells})
        return replace(self, columns=columns, whole=whole)

    def complete(self, variables: Iterable[str]) -> Mask:
        """Tell for each row whether it has all the variables."""
        rows = np.ones(len(self), bool)
        for variable in variables:
            rows &= self.columns[variable].present
        return rows

    def repeats(self, variable: str) -> bool:
        """Tell whether a variable's values recur often enough to be counted as states."""
        column = self.columns[variable]
        if column.rules.continuous:
            return False
        return column.discrete or not column.exceeds(min(self.size / _UNITS_PER_STATE, MANY_LEVELS))

    def spikes(self, variable: str) -> list[float]:
        """List the values of a continuous variable that a good share of the units have exactly.

        The common values of a count are no spikes, unless they stand out from their neighbours or end its range.
        """
        column = self.columns[variable]
        units = np.bincount(column.codes, self.evidence * column.present, len(column.levels))
        neighbours = np.zeros(len(units))
        neighbours[1:-1] = units[:-2] + units[2:]
        least = np.maximum(max(_SPIKE_UNITS, _SPIKE_SHARE * units.sum()), neighbours)
        return list(column.levels[units >= least].tolist())

    def level_sizes(self, variable: str) -> Floats:
        """Count the units at each level of a variable; if the rows are a sample, as the whole table would have them."""
        column = self.columns[variable]
        units = np.bincount(column.codes, self.counts * column.present, len(column.levels))
        return np.asarray(units * (self.size / self.counts.sum()))

    def states(self, variables: Iterable[str], row: int) -> dict[str, str]:
        """Give one row's states."""
        return {v: self.columns[v].domain.states[self.columns[v].codes[row]] for v in variables}

    def shape(self, variables: Iterable[str]) -> tuple[int, ...]:
        """Count the states of each variable."""
        return tuple(len(self.columns[v].levels) for v in variables)

    def places(self, variables: Sequence[str]) -> Ints:
        """Give each row's place in the flat table over some variables."""
        cells = self.columns[variables[0]].codes if variables else np.zeros(len(self), np.int64)
        for variable in variables[1:]:
            cells = cells * len(self.columns[variable].levels) + self.columns[variable].codes
        return cells

    def strata(self, variables: Iterable[str]) -> Ints:
        """Number the combinations of states that occur, in the order of the states."""
        codes, count = np.zeros(len(self), np.int64), 1
        for variable in variables:
            column = self.columns[variable]
            codes, count = codes * len(column.levels) + column.codes, count * len(column.levels)
            if count > len(self):  # most combinations cannot occur, so number those that do before going on
                codes, occurring = pd.factorize(codes, sort=True)
                count = len(occurring)
        occurs = np.bincount(codes) > 0
        return codes if occurs.all() else np.asarray((occurs.cumsum() - 1)[codes])


def aligned(datasets: Sequence[Dataset]) -> list[Dataset]:
    """Give each variable the same states in all the data sets."""
    tables = [dict(data.columns) for data in datasets]
    for name in {name for columns in tables for name in columns}:
        holders = [columns for columns in tables if name in columns]
        if len(holders) > 1:
            for columns, column in zip(holders, _with_same_states([h[name] for h in holders]), strict=True):
                columns[name] = column
    return [replace(data, columns=columns) for data, columns in zip(datasets, tables, strict=True)]


def _with_same_states(columns: Sequence[Column]) -> list[Column]:
    """Recode one variable's columns from several tables. What one table declares of its kind holds for all."""
    name = columns[0].name
    declared = [column.rules for column in columns if column.rules.categorical or column.rules.continuous]
    if len({rules.categorical for rules in declared}) > 1:
        raise DoableError(f"{quote(name)} is categorical in one table and continuous in another; declare it alike")
    numbered = any(rules.categorical for rules in declared)
    worded = [column.labels is not None for column in columns]
    if any(worded) and not all(worded) and not numbered:
        raise DoableError(f"{quote(name)} holds words in one table and numbers in another; code it alike")
    labels, cells = None, [column.cells for column in columns]
    if any(worded):
        labels = list(dict.fromkeys(label for column in columns for label in column.labels or column.domain.states))
        position = {label: i for i, label in enumerate(labels)}
        positions = (np.array([position[state] for state in column.domain.states]) for column in columns)
        cells = [np.where(c.present, new[c.codes], np.nan) for c, new in zip(columns, positions, strict=True)]
        levels = np.unique([position[state] for column in columns for state in column.domain.states]).astype(float)
    else:
        levels = np.unique(np.concatenate([column.levels for column in columns]))
    recoded = []
    for column, new_cells in zip(columns, cells, strict=True):
        recoded.append(Column(name, new_cells, labels, declared[0] if declared else column.rules))
        recoded[-1].levels, recoded[-1].limits = levels, column.limits
    return recoded
