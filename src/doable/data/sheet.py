"""A user's table as it came, with its columns matched to variables."""

import os
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from doable.core.arrays import Floats
from doable.core.errors import DoableError, nearest
from doable.core.files import place, suffix
from doable.core.names import names, quote
from doable.data.cleaning import clean
from doable.data.column import Column
from doable.data.dataset import Dataset
from doable.data.delimited import read_delimited

_TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", "")


class Sheet:
    """A table as the user gave it. Columns are cleaned only when they are needed."""

    def __init__(self, data: object, expected: Collection[str], verbatim: bool = False) -> None:
        """Take a path, or a pandas, Polars or Arrow table.

        `expected` names help to find a file's header. With `verbatim`, a file's cells stay text.
        """
        self.source, self._unit, self._comma = "the data", "row", False
        if isinstance(data, str | os.PathLike):
            if suffix(data) not in _TEXT_SUFFIXES:
                raise DoableError(f"{place(data)} is not a kind of table that can be read; save it as .csv or .tsv")
            self.source, self._unit = place(data), "line"
            data, self._comma = read_delimited(data, expected, verbatim)
        header = getattr(data, "column_names", None) if not isinstance(data, pd.DataFrame) else None
        if (header := getattr(data, "columns", None) if header is None else header) is None:
            raise DoableError(f"data must be a path or a pandas, Polars or Arrow table, not a {type(data).__name__}")
        self._table: Any = data
        self.header = [str(name).strip() for name in header]
        self._expected = set(expected)
        self._positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.header):
            self._positions.setdefault(name, []).append(position)
        self.notes: list[str] = []
        self._columns: dict[str, Column] = {}
        if not verbatim and not len(self):
            raise DoableError(f"{self.source} has no rows")

    def __len__(self) -> int:
        return len(self._table)

    def find(self, name: str) -> int | None:
        """Find the column with this name or, if nothing else claims it, this name in another case."""
        found = self._positions.get(name, [])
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
            self._columns[name] = clean(name, self.raw(name), self.row, self.notes, self._comma)
        return self._columns[name]

    def columns(self, wanted: Collection[str]) -> list[Column]:
        """Give most of the columns, cleaned. pandas hands them over faster in one go."""
        if isinstance(self._table, pd.DataFrame):
            for name, (_, raw) in zip(self.header, self._table.items(), strict=True):
                if name in wanted and len(self._positions[name]) == 1:
                    self._columns[name] = clean(name, raw, self.row, self.notes, self._comma)
        return [self.column(name) for name in wanted]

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
