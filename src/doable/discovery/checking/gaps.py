"""Tests of independence on a table with empty cells.

Among the rows that have its variables, a true independence can fail, as a gap may be a common effect of its two sides.
So one that fails there is tested again on all rows, imputed, with a variance that allows for the imputations. The
larger p-value counts, which is valid if the complete rows will do, and also if the imputation model is right.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from doable.data.dataset import Dataset
from doable.data.ordering import canonical_order
from doable.data.table import Table
from doable.discovery.checking.tester import MOST_ROWS, Result, Tester
from doable.graph.graph import Graph
from doable.graph.separators import Independence
from doable.imputation.completion import causal_order, completed, too_few_to_impute
from doable.imputation.forms import Focus
from doable.imputation.frequencies import expected_completions
from doable.imputation.inapplicable import find_rules, rows_under, with_arrows, with_stand_ins


class Gaps:
    """A diagram's table, in which some variables are missing `at_random`, and some `rules` say what does not apply.

    `graph` has an arrow from whatever makes a cell apply, so that each test holds that fixed.
    """

    def __init__(self, data: Dataset, graph: Graph) -> None:
        self._data, self._measured = data, [v for v in data.columns if v not in graph.missing.values()]
        rules = find_rules(replace(data, columns={v: data[v] for v in self._measured}), graph)
        self.rules = {v: its_rules for v, its_rules in rules.items() if v not in graph.missing}
        self.graph, filled = with_arrows(graph, self.rules), with_stand_ins(data, self.rules)
        incomplete = [v for v in self._measured if not (filled[v].present.all() if v in rules else data.gapless(v))]
        self.at_random = [v for v in incomplete if v not in graph.missing]

    def imputed(self) -> Dataset:
        """Give the table with the cells that are missing at random filled, and the others left empty."""
        data = replace(self._data, whole=None)
        if len(data) > MOST_ROWS:
            data = data.take(np.random.default_rng(0).choice(canonical_order(data), MOST_ROWS, replace=False))
        filled = with_stand_ins(data, self.rules)
        scarce = too_few_to_impute(filled, self._measured)
        order = causal_order(filled, [v for v in self._measured if v not in scarce], self.graph)
        stack, origins = expected_completions(filled, order, []) or completed(filled, order, order, Focus(), [])
        empty = {v: ~data[v].present[origins] for v in self.graph.missing if v in data.columns}
        empty |= {v: rows_under(stack, its_rules) for v, its_rules in self.rules.items()}
        emptied = {v: stack[v].with_cells(np.where(rows, np.nan, stack[v].cells)) for v, rows in empty.items()}
        return replace(stack, columns=stack.columns | emptied)


class GapTester(Tester):
    """Takes a second look, on imputed rows, at each independence that the complete rows reject or cannot test."""

    def __init__(self, data: Dataset, table: Table, seed: int, tests: int, gaps: Gaps) -> None:
        super().__init__(data, table, seed, tests)
        self._of_table, self._tests = gaps, tests

    @cached_property
    def _on_all_rows(self) -> Tester:
        return Tester(self._of_table.imputed(), self._table, self._seed, self._tests)

    def test(self, claim: Independence) -> Result | None:
        """Test one independence; None if too few rows have its variables, even imputed."""
        first = super().test(claim)
        is_complete = {claim.x, claim.y, *claim.given}.isdisjoint(self._of_table.at_random)
        if is_complete or (first and first[0] >= self._doubtful) or not (second := self._on_all_rows.test(claim)):
            return first
        self.methods["again on imputed rows, where the complete ones reject or are too few"] = None
        return max(first[0], second[0]) if first else second[0], second[1]
