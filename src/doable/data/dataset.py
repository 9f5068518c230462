"""A user's table: its columns matched to variables, and how many units each row stands for."""

import os
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from doable.core.arrays import Floats, Ints, Mask, Units
from doable.core.errors import DoableError, nearest
from doable.core.files import place, suffix
from doable.core.names import names, quote
from doable.data.column import Column, clean
from doable.data.delimited import read_delimited

_TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", "")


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


class Sheet:
    """A table as the user gave it. Columns are cleaned only when they are needed."""

    def __init__(self, data: object, expected: Collection[str], verbatim: bool = False) -> None:
        """Take a path, or a pandas, Polars or Arrow table.

        `expected` names help to find a file's header. With `verbatim`, a file's cells stay text.
        """
        self.source, self._unit = "the data", "row"
        if isinstance(data, str | os.PathLike):
            if suffix(data) not in _TEXT_SUFFIXES:
                raise DoableError(f"{place(data)} is not a kind of table that can be read; save it as .csv or .tsv")
            self.source, self._unit = place(data), "line"
            data = read_delimited(data, expected, verbatim)
        header = getattr(data, "column_names", None) if not isinstance(data, pd.DataFrame) else None
        if (header := getattr(data, "columns", None) if header is None else header) is None:
            raise DoableError(f"data must be a path or a pandas, Polars or Arrow table, not a {type(data).__name__}")
        self._table: Any = data
        self.header = [str(name).strip() for name in header]
        self._expected = set(expected)
        self.notes: list[str] = []
        self._columns: dict[str, Column] = {}
        if not verbatim and not len(self):
            raise DoableError(f"{self.source} has no rows")

    def __len__(self) -> int:
        return len(self._table)

    def find(self, name: str) -> int | None:
        """Find the column with this name or, if nothing else claims it, this name in another case."""
        found = [i for i, own in enumerate(self.header) if own == name]
        if not found and sum(other.casefold() == name.casefold() for other in self._expected | {name}) == 1:
            found = [i for i, own in enumerate(self.header) if own.casefold() == name.casefold()]
        if len(found) > 1:
            raise DoableError(f"{self.source} has {len(found)} columns named {quote(name)}; rename all but one")
        return found[0] if found else None

    def require(self, name: str, fix: str = "") -> int:
        """Find a column that must be there."""
        if (found := self.find(name)) is not None:
            return found
        close = nearest(name, [own for own in self.header if own not in self._expected])
        hint = f"did you mean {quote(close)}?" if close else f"its columns are {names(self.header)}."
        raise DoableError(f"{self.source} has no column {quote(name)}; {hint} {fix}".rstrip())

    def require_measured(self, variable: str) -> None:
        """Insist on a column for a variable of a diagram."""
        self.require(variable, f"If it was not measured, say so in the diagram: latent {quote(variable)}")

    def raw(self, name: str) -> "pd.Series[Any]":
        """Give a column's cells as they are."""
        position = self.require(name)
        if isinstance(self._table, pd.DataFrame):
            return self._table.iloc[:, position]
        if hasattr(self._table, "column_names"):  # Arrow
            cells: pd.Series[Any] = self._table.column(position).to_pandas()
            return cells
        return pd.Series(self._table.to_series(position).to_numpy())

    def row(self, position: int) -> str:
        """Name a row for a message: by its line in a file, or its index in a table."""
        label = self._table.index[position] if isinstance(self._table, pd.DataFrame) else position
        return f"{self.source}, {self._unit} {label}"

    def column(self, name: str) -> Column:
        """Give a column, cleaned."""
        if name not in self._columns:
            self._columns[name] = clean(name, self.raw(name), self.row, self.notes)
        return self._columns[name]

    def dataset(
        self,
        variables: Iterable[str],
        counts: str | None = None,
        weights: str | None = None,
        clusters: str | None = None,
    ) -> Dataset:
        """Clean some columns, and drop the rows that stand for nobody."""
        columns = {variable: self.column(variable) for variable in variables}
        data = Dataset(columns, self._amounts(counts, "count"), self._amounts(weights, "weight"))
        if clusters is not None:
            data.clusters = pd.factorize(self.raw(clusters), sort=True)[0]
            if data.clusters.min() < 0:
                raise DoableError(f"{self.row(int(data.clusters.argmin()))}: the cluster {quote(clusters)} is empty")
            if data.clusters.max() < 4:
                raise DoableError(
                    f"{quote(clusters)} has {data.clusters.max() + 1} clusters; an interval takes at least 5"
                )
        if not data.mass.any():
            raise DoableError(f"every row of {self.source} has a count or a weight of zero")
        data = data if data.mass.all() else data.take(data.mass > 0)
        return replace(data, weights=data.weights / np.average(data.weights, weights=data.counts))

    def _amounts(self, name: str | None, noun: str) -> Floats:
        if name is None:
            return np.ones(len(self))
        column = self.column(name)
        bad = ~(column.cells >= 0) | (column.labels is not None)
        if bad.any():
            raise DoableError(f"{self.row(int(bad.argmax()))}: the {noun} {quote(name)} must be a number, zero or more")
        return column.cells
