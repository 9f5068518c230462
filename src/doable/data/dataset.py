"""Clean columns of equal length, and how many units each row stands for."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from doable.core.arrays import Floats, Ints, Mask, Units
from doable.core.errors import DoableError
from doable.core.names import quote
from doable.data.column import Column


@dataclass(eq=False)
class Dataset:
    """Clean columns of equal length. Row i stands for `counts[i]` units, each of weight `weights[i]`."""

    columns: dict[str, Column]
    counts: Floats
    weights: Floats
    clusters: Ints | None = None

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, variable: str) -> Column:
        return self.columns[variable]

    @cached_property
    def units(self) -> Units:
        """The rows as independent units, for intervals."""
        return Units(self.counts, self.weights, self.clusters)

    @cached_property
    def mass(self) -> Floats:
        """Each row's share of the population, up to a constant."""
        return self.counts * self.weights

    @cached_property
    def originals(self) -> Ints | None:
        """Number the distinct rows, if some are copies: rows that agree even on a finely measured variable.

        Copies are no further evidence for the shape of a regression, or for a gap in the data.
        """
        finest = max((len(c.levels) for c in self.columns.values() if not c.discrete), default=0)
        if finest < 100 or finest > 0.9 * self.counts.sum():
            return None
        distinct = self.strata(self.columns)
        return distinct if 2 * finest > distinct.max() + 1 < 0.9 * self.counts.sum() else None

    @cached_property
    def evidence(self) -> Floats:
        """The counts, scaled down so that copies count once."""
        return self.counts if self.originals is None else self.counts * ((self.originals.max() + 1) / self.counts.sum())

    def take(self, rows: Mask | Ints) -> "Dataset":
        """Keep some rows."""
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        return Dataset(
            columns, self.counts[rows], self.weights[rows], None if self.clusters is None else self.clusters[rows]
        )

    def complete(self, variables: Iterable[str]) -> Mask:
        """Tell for each row whether it has all the variables."""
        rows = np.ones(len(self), bool)
        for variable in variables:
            rows &= self.columns[variable].present
        return rows

    def repeats(self, variable: str) -> bool:
        """Tell whether a variable's values recur often enough to be counted as states."""
        column = self.columns[variable]
        return column.discrete or len(column.levels) <= min(self.counts.sum() / 20, 1000)

    def states(self, variables: Iterable[str], row: int) -> dict[str, str]:
        """Give one row's states."""
        return {v: self.columns[v].domain.states[self.columns[v].codes[row]] for v in variables}

    def strata(self, variables: Iterable[str]) -> Ints:
        """Number the combinations of states that occur, in the order of the states."""
        codes = np.zeros(len(self), np.int64)
        for variable in variables:
            column = self.columns[variable]
            codes = pd.factorize(codes * len(column.levels) + column.codes, sort=True)[0]
        return codes


def aligned(datasets: Sequence[Dataset]) -> list[Dataset]:
    """Give each variable the same states in all the data sets."""
    columns = [dict(data.columns) for data in datasets]
    for name in {name for own in columns for name in own}:
        holders = [own for own in columns if name in own]
        if len(holders) < 2:
            continue
        worded = [own[name].labels is not None for own in holders]
        if any(worded) != all(worded):
            raise DoableError(f"{quote(name)} holds words in one table and numbers in another; code it alike")
        labels = list(dict.fromkeys(label for own in holders for label in own[name].labels or ()))
        for own in holders if labels else ():
            positions = np.array([*map(labels.index, own[name].labels or ()), np.nan])
            own[name] = Column(name, positions[np.nan_to_num(own[name].cells, nan=-1).astype(int)], labels)
        levels = np.unique(np.concatenate([own[name].levels for own in holders]))
        for own in holders:
            own[name] = own[name].take(np.arange(len(own[name].cells)))
            own[name].levels = levels
    return [replace(data, columns=own) for data, own in zip(datasets, columns, strict=True)]
