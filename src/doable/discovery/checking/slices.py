"""Testing a diagram that repeats: each independence on the rows of all times together, given the time.

A row holds a unit's slice at some time, with a window of the slices before it. Only units at risk have a row, so each
test holds the earlier events and censorings at 0. Whatever came before the window counts as one hidden cause.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from doable.core.errors import DoableError
from doable.core.names import at_time, names, timed
from doable.data.cohort import Cohort
from doable.data.column import Column
from doable.data.dataset import Dataset
from doable.data.table import Table
from doable.discovery.checking.implied import implied
from doable.discovery.checking.tester import Result, Tester
from doable.graph.graph import Graph
from doable.graph.repeating import Slices, relative, slices_of
from doable.graph.separators import Independence, Separators

_PAST, _TIME = "\0past", "\0time"  # names that no variable can have
_MOST_ROWS = 100_000  # that are laid out; a test draws its own rows from them


def _lags(depth: int) -> list[str]:
    return [f"t-{lag}" for lag in range(depth, -1, -1)]


def baseline(slices: Slices) -> list[str]:
    """List the fixed variables that nothing which repeats is a cause of."""
    later = slices.graph.descendants(v for v in slices.graph.nodes if v not in slices.fixed)
    return [v for v in slices.fixed if v not in later]


def require_testable(graph: Graph) -> None:
    """Refuse a diagram whose slices are not all alike, or that says more of its rows than that they end."""
    if odd := [v for v in graph.nodes if timed(v) and not relative(v)]:
        raise DoableError(f"a check takes all times together, and {names(odd)} is at one; copy it to a fixed variable")
    if graph.missing or graph.marked("selected"):
        raise DoableError("a check of a diagram that repeats takes no selected or missing(...) node; remove those")


class SliceTests:
    """The independences of a diagram that repeats, and their tests on a cohort. Lags go one past the diagram's."""

    def __init__(self, graph: Graph, cohort: Cohort, table: Table, seed: int) -> None:
        slices, self._cohort, self._table, self._seed = slices_of(graph), cohort, table, seed
        self._endings = slices.events | slices.censoring
        self._depth = min(slices.longest_lag + 1, len(cohort.times) - 1)
        self._order = self._order_of(slices)
        self._count = sum(1 for _ in self.implied(graph))
        self.units = float(cohort.units.counts @ cohort.present.sum(0))

    def _order_of(self, slices: Slices) -> list[str]:
        """Order a slice's variables: those that censored rows still have, censoring, the others, and the events."""
        grids, graph = self._cohort.grids, slices.unrolled(["t"], endings=False)

        def stage(variable: str) -> int:
            if variable in self._endings:
                return 3 if variable in slices.events else 1
            left = (grids[variable][grids[censoring] == 1] for censoring in slices.censoring)
            return 2 * any(len(cells) and np.isnan(cells).mean() > 0.5 for cells in left)

        staged = sorted(grids, key=lambda v: (stage(v), graph.rank[at_time(v, "t")]))
        causes = (u for v in staged for u in graph.sort(graph.ancestors([at_time(v, "t")])))
        return [v for v in filter(None, map(slices.variable_of, dict.fromkeys(causes))) if v in grids]

    def _window(self, slices: Slices, fixed: Sequence[str]) -> Graph:
        """Give the diagram of a row's columns."""
        beyond = slices.longest_lag if self._depth < len(self._cohort.times) - 1 else 0
        graph = slices.unrolled(_lags(self._depth + beyond), endings=False)
        nodes = [*fixed, *(at_time(v, time) for time in _lags(self._depth) for v in slices.variables)]
        inside, pairs = set(nodes), [*graph.edges, *graph.bidirected, *(pair[::-1] for pair in graph.bidirected)]
        edges = [edge for edge in graph.edges if inside.issuperset(edge)]
        entered = dict.fromkeys(b for a, b in pairs if b in inside and a not in inside and relative(a) and relative(b))
        if beyond or self._endings:
            causes = [v for v in fixed if any(a == v and relative(b) for a, b in pairs)]
            edges += [*((_PAST, v) for v in (*causes, *entered)), *((v, w) for v in causes for w in entered)]
        bidirected = [pair for pair in graph.bidirected if inside.issuperset(pair)]
        return Graph([_PAST, *nodes], edges, bidirected, latent={_PAST, *(graph.latent & inside)}).project()

    def implied(self, graph: Graph) -> Iterator[Independence]:
        """Separate each variable at the time t from each earlier one, and the fixed ones from each other."""
        slices = slices_of(graph)
        fixed = [v for v in baseline(slices) if v in self._cohort.units.columns or v in graph.latent]
        yield from implied(graph.changed(latent=graph.latent.union(set(graph.nodes).difference(fixed))).project())
        window = self._window(slices, fixed)
        confounded = {v for pair in window.bidirected for v in pair}
        lagged = {at_time(v, time): v for time in _lags(self._depth)[:-1] for v in self._order}
        held = frozenset(node for node, v in lagged.items() if v in self._endings)
        earlier = [v for v in (*fixed, *lagged) if v in window.index and v not in held]
        for variable in self._order:
            parents = frozenset(window.parents(y := at_time(variable, "t")))
            later = window.descendants([y])  # a repair may have turned the order
            for x in (x for x in earlier if x not in parents and x not in later and later.isdisjoint(held)):
                search = Separators(window, {x}, {y}, held)
                given = search.nearest(search.allowed(frozenset())) if y in confounded else parents
                if given is not None:
                    yield Independence(x, y, given - held)
            if variable in self._endings:
                held |= {y}
            else:
                earlier.append(y)

    def _rows(self) -> Dataset:
        """Lay out a row for each unit and time at risk. An ending empties what follows it in its slice."""
        cohort = self._cohort
        at_risk = cohort.present.copy()
        for ending in self._endings:
            at_risk[1:] &= ~np.logical_or.accumulate(cohort.grids[ending] == 1)[:-1]
        if (share := _MOST_ROWS / at_risk.sum()) < 1:
            at_risk &= np.random.default_rng(self._seed).random(len(cohort)) < share
        places, units = np.nonzero(at_risk)
        data, ended = cohort.units.take(units), np.zeros(len(units), bool)
        columns = data.columns | {_TIME: Column(_TIME, 1.0 * places)}
        for variable in self._order:
            for lag in range(self._depth + 1):
                is_empty = places < lag if lag else ended
                cells = np.where(is_empty, np.nan, cohort.grids[variable][places - lag, units])
                columns[name := at_time(variable, f"t-{lag}")] = cohort.kinds[variable].with_cells(cells)
                columns[name].name = name
            if variable in self._endings:
                ended = ended | (cohort.grids[variable][places, units] == 1)
        return replace(data, columns=columns, clusters=units if data.clusters is None else data.clusters)

    @cached_property
    def _on_rows(self) -> Tester:
        return Tester(self._rows(), self._table, self._seed, self._count)

    @cached_property
    def _on_units(self) -> Tester:
        return Tester(self._cohort.units, replace(self._table, id=None), self._seed, self._count)

    @property
    def methods(self) -> dict[str, None]:
        """The tests that were used."""
        pooled = (f"{method}, over all times among the units at risk" for method in self._on_rows.methods)
        return dict.fromkeys([*pooled, *self._on_units.methods])

    def test(self, claim: Independence) -> Result | None:
        """Test one independence; None if too few rows have its variables."""
        if not relative(claim.y):
            return self._on_units.test(claim)
        return self._on_rows.test(claim._replace(given=claim.given | {_TIME}))

    def test_all(self, claims: Sequence[Independence]) -> list[Result | None]:
        """Test some independences."""
        return list(map(self.test, claims))
