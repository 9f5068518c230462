"""Choosing a test from the columns, and running each only once."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from math import prod
from zlib import crc32

import numpy as np

from doable.core.arrays import Floats, Ints
from doable.core.names import names
from doable.core.progress import shown
from doable.data.column import Column
from doable.data.dataset import Dataset
from doable.data.design import FEWEST_CLUSTERS
from doable.data.ordering import canonical_order
from doable.data.table import Table
from doable.discovery.checking.residuals import Residuals, functions_of
from doable.discovery.checking.survey import SurveyResiduals
from doable.discovery.checking.tables import table_test
from doable.discovery.design import Design, design_columns
from doable.graph.separators import Independence

FEWEST_ROWS = 20
MOST_ROWS = 20_000  # for a test on residuals; with more, the misfit of the regressions would pass for dependence
_UNITS_PER_STRATUM = 8  # on average; a sparser table has less power than the test on residuals
_MOST_CELLS = 20_000  # in one table, as hundreds of random ones are drawn
_CELLS_PER_PASS = 2**22  # of all the tables that are counted in one pass over a large file

Result = tuple[float, float]  # the p-value, and the dependence as a correlation


class Tester:
    """Tests independences on the rows that have their variables. `methods` gathers what was used."""

    def __init__(self, data: Dataset, table: Table, seed: int, tests: int) -> None:
        self._doubtful = min(0.05, 1 / max(tests, 1))  # among so many tests, a larger p is far from failing
        self._functions: dict[str, tuple[Ints, Column, Floats]] = {}
        data = data.reordered(canonical_order(data)) if len(data) > MOST_ROWS else data
        self._data, self._seed, self.units = data, seed, data.size
        self._gaps = {v for v in data.columns if not data.gapless(v)}
        self._results: dict[Independence, Result | None] = {}
        self._context: object = None  # tests come in runs that share y and the conditions
        self.methods: dict[str, None] = {}
        self._design = Design(data) if tests and (design_columns(table) or data.completions) else None
        self._table = table
        self._clusters = dict.fromkeys(data.columns, np.inf)  # how many, for a variable that is constant within them
        if self._design:
            self._clusters = {v: self._design.clusters_behind(data[v].cells) for v in data.columns}

    def test_all(self, claims: Sequence[Independence]) -> list[Result | None]:
        """Test some independences. If the data are a sample, those that a table can test get all rows."""
        data, tables, room = self._data, {}, _CELLS_PER_PASS
        for claim in claims if data.whole else ():
            axes = (*sorted(claim.given), claim.y, claim.x)
            small = all(data[v].discrete for v in axes) and prod(data.shape(axes)) <= _MOST_CELLS
            if small and claim not in self._results:
                tables[claim], room = axes, room - prod(data.shape(axes))
            if tables and (room < 0 or claim is claims[-1]):
                counts = data.totals(partial(_tables, list(tables.values())), sorted(set().union(*tables.values())))
                for waiting, table in zip(tables, counts, strict=True):
                    self._results[waiting] = self._by_table(waiting, table)
                tables, room = {}, _CELLS_PER_PASS
        return [self.test(claim) for claim in shown(claims, "testing")]

    def test(self, claim: Independence) -> Result | None:
        """Test one independence; None if too few rows have its variables."""
        if claim not in self._results:
            self._results[claim] = self._run(claim)
        return self._results[claim]

    def _by_table(self, claim: Independence, table: Floats, rows: str = "") -> Result | None:
        if table.sum() < FEWEST_ROWS:
            return None
        self.methods[f"G-squared, against random tables with the same margins{rows}"] = None
        rng = np.random.default_rng([self._seed, crc32(ascii((claim.x, claim.y, sorted(claim.given))).encode())])
        return table_test(table.round().astype(np.int64), rng)

    def _run(self, claim: Independence) -> Result | None:
        x, y, given = claim.x, claim.y, sorted(claim.given)
        clusters = min(self._clusters[x], self._clusters[y])
        if self._context != (context := (y, given, x if x in self._gaps else None, clusters)):
            self._context, self._rows = context, np.flatnonzero(self._data.complete([x, y, *given]))
            self._complete = self._part([y, *given], self._rows)
            tabular = not self._design and all(column.discrete for column in self._complete.columns.values())
            self._strata = self._complete.strata(given) if tabular else None
            self._residuals: Residuals | None = None
        data = self._complete
        if (n := data.counts.sum()) < FEWEST_ROWS or (self._design and data.units.groups < FEWEST_CLUSTERS):
            return None
        if self._strata is not None and self._data[x].discrete:
            shape = self._strata.max() + 1, len(data[y].levels), len(self._data[x].levels)
            if shape[0] <= n / _UNITS_PER_STRATUM and prod(shape) <= _MOST_CELLS:
                cells = np.ravel_multi_index((self._strata, data[y].codes, self._data[x].codes[self._rows]), shape)
                table = np.bincount(cells, data.counts, prod(shape)).reshape(shape)
                return self._by_table(claim, table, ", on a random sample" if self._data.whole else "")
        if self._residuals is None:
            self._residuals = self._regressed(y, given, clusters)
        capped = f", on {MOST_ROWS:,} random rows" if len(data) > MOST_ROWS or self._data.whole else ""
        corrected = f", with Rao-Scott corrections for {names(design_columns(self._table))}" if self._design else ""
        self.methods[f"covariances of the residuals of non-linear regressions{capped}{corrected}"] = None
        if x not in self._functions or not np.array_equal(self._functions[x][0], self._drawn):
            column = self._data[x].take(self._drawn)
            self._functions[x] = self._drawn, column, functions_of(column)
        return self._residuals.test(*self._functions[x][1:], self._doubtful)

    def _regressed(self, y: str, given: list[str], clusters: float) -> Residuals:
        """Regress y on the conditions, on the complete rows or on a random part of them."""
        self._drawn, counts = self._rows, self._complete.counts
        if len(counts) > MOST_ROWS and not self._data.completions:
            # Units are drawn, as a whole row of them is no independent draw.
            n = int(counts.sum())
            units = np.random.default_rng(self._seed).choice(n, min(MOST_ROWS, n), replace=False)
            rows, counts = np.unique(np.searchsorted(counts.cumsum(), units, "right"), return_counts=True)
            self._drawn = self._rows[rows]
        data = replace(self._part([y, *given], self._drawn), counts=1.0 * counts)
        if self._design:
            return SurveyResiduals(data, y, given, self._table.cluster_columns, clusters)
        return Residuals(data, y, given)

    def _part(self, variables: list[str], rows: Ints) -> Dataset:
        return replace(self._data, columns={v: self._data[v] for v in variables}).take(rows)


def _tables(wanted: Sequence[Sequence[str]], piece: Dataset) -> list[Floats]:
    """Count tables of strata by the last two variables. Those that differ only in the last share their work."""
    tables = []
    for shared, run in groupby(wanted, lambda axes: axes[:-1]):
        places, counts = piece.places(shared), piece.counts * piece.complete(shared)
        for axes in run:
            x, shape = piece[axes[-1]], piece.shape(axes)
            table = np.bincount(places * shape[-1] + x.codes, counts * x.present, prod(shape))
            tables.append(1.0 * table.reshape(-1, *shape[-2:]))
    return tables
