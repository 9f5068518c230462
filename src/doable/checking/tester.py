"""Choosing a test from the columns, and running each only once."""

from dataclasses import replace
from zlib import crc32

import numpy as np

from doable.checking.residuals import Residuals
from doable.checking.tables import table_test
from doable.core.arrays import Ints
from doable.data.dataset import Dataset
from doable.graph.separators import Independence

FEWEST_ROWS, MOST_ROWS = 20, 20_000
_UNITS_PER_CELL, _MOST_CELLS = 2, 20_000


class Tester:
    """Tests independences on the rows that have their variables. `methods` gathers what was used."""

    def __init__(self, data: Dataset, seed: int) -> None:
        self._data, self._seed, self.units = data, seed, float(data.counts.sum())
        self._gaps = {v for v, column in data.columns.items() if not column.present.all()}
        self._results: dict[Independence, tuple[float, float] | None] = {}
        self._context: object = None  # tests come in runs that share y and the conditions
        self.methods: dict[str, None] = {}

    def test(self, claim: Independence) -> tuple[float, float] | None:
        """Give the p-value, and the dependence as a correlation; None if too few rows have the variables."""
        if claim not in self._results:
            self._results[claim] = self._run(claim.x, claim.y, sorted(claim.given))
        return self._results[claim]

    def _run(self, x: str, y: str, given: list[str]) -> tuple[float, float] | None:
        if self._context != (context := (y, given, x if x in self._gaps else None)):
            self._context, self._rows = context, np.flatnonzero(self._data.complete([x, y, *given]))
            self._own = self._part([y, *given], self._rows)
            self._strata = self._own.strata(given) if all(c.discrete for c in self._own.columns.values()) else None
            self._residuals: Residuals | None = None
        own, rng = self._own, np.random.default_rng([self._seed, crc32(ascii((x, y, given)).encode())])
        if (n := own.counts.sum()) < FEWEST_ROWS:
            return None
        if self._strata is not None and self._data[x].discrete:
            shape = self._strata.max() + 1, len(own[y].levels), len(self._data[x].levels)
            if shape[0] <= n / _UNITS_PER_CELL / 4 and np.prod(shape) <= _MOST_CELLS:
                self.methods["G-squared, against random tables with the same margins"] = None
                cells = np.ravel_multi_index((self._strata, own[y].codes, self._data[x].codes[self._rows]), shape)
                table = np.bincount(cells, own.counts, int(np.prod(shape))).reshape(shape)
                return table_test(table.round().astype(np.int64), rng)
        if self._residuals is None:
            some = np.random.default_rng(self._seed).permutation(len(self._rows))[:MOST_ROWS]
            self._some = self._rows[np.sort(some)]
            self._residuals = Residuals(self._part([y, *given], self._some), y, given)
        capped = f", on {MOST_ROWS:,} random rows" if len(self._rows) > MOST_ROWS else ""
        self.methods[f"covariances of the residuals of non-linear regressions{capped}"] = None
        return self._residuals.test(self._data[x].take(self._some))

    def _part(self, variables: list[str], rows: Ints) -> Dataset:
        return replace(self._data, columns={v: self._data[v] for v in variables}).take(rows)
