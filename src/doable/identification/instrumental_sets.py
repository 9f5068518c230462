"""Linear equations that instruments identify (Brito & Pearl 2002; Henckel, Buttenschoen & Maathuis 2024).

An equation gives the joint effect of some regressors on an outcome. Its instruments are separated from its error, and
move the regressors in as many directions as there are regressors. A regressor may be its own instrument.
"""

from collections.abc import Iterator
from itertools import chain, combinations, islice
from typing import NamedTuple

from doable.graph.graph import Graph
from doable.graph.reach import END, UP
from doable.graph.separation import connected
from doable.graph.separators import Nodes, Separators
from doable.graph.treks import generic_rank

MOST_REGRESSORS = 5  # the formula of a coefficient has a term for each of their orders
_MOST_TRIED = 300  # sets of regressors for one outcome; about a second on a diagram of a hundred variables


class Equation(NamedTuple):
    """The slopes of an `outcome` on some `regressors`, from `instruments` given `covariates`."""

    outcome: str
    regressors: tuple[str, ...]
    instruments: tuple[str, ...]
    covariates: tuple[str, ...]


def equations_for(graph: Graph, x: Nodes, outcome: str, given: Nodes, linear: bool) -> tuple[Equation, ...] | None:
    """Find equations whose slopes multiply out to the effects of `x`, each before those that use its outcome.

    If the whole model is `linear`, other causes of the outcome may be regressors too: those that the instruments
    also move, and mediators, on which the effect of `x` then needs an equation of its own.
    """
    affected, known = graph.descendants(x), dict[str, tuple[Equation, ...] | None]()

    def search(y: str) -> tuple[Equation, ...] | None:
        for regressors in islice(_regressors(graph, x, y, given, linear), _MOST_TRIED):
            if (equation := _equation(graph, regressors, y, given)) is None:
                continue
            mediators = graph.sort((regressors & affected) - x)
            known.update({mediator: search(mediator) for mediator in mediators if mediator not in known})
            if all(known[mediator] for mediator in mediators):
                return *dict.fromkeys(earlier for v in mediators for earlier in known[v] or ()), equation
        return None

    return search(outcome)


def _regressors(graph: Graph, x: Nodes, y: str, given: Nodes, linear: bool) -> Iterator[Nodes]:
    """Yield sets that intercept every directed path from `x` to `y`, the treatments themselves first."""
    causes = graph.ancestors(y) - x - {y} - given - graph.latent if linear else frozenset()
    confounded = {v for pair in graph.bidirected for v in pair}
    causes = frozenset(v for v in causes if v in confounded or graph.parents(v))  # another serves as a covariate
    parents = causes.intersection(graph.project().parents(y)) if y in graph.observed else frozenset()
    others = [*graph.sort(parents), *graph.sort(causes - parents)]
    larger = (combinations(others, size) for size in range(2, MOST_REGRESSORS))
    for further in chain([()], combinations(others, 1), [tuple(parents)], *larger):
        stops = x.union(further)
        if 0 < len(regressors := stops & graph.walk([y], UP, (stops, END)).nodes) <= MOST_REGRESSORS:
            yield regressors


def _equation(graph: Graph, regressors: Nodes, y: str, given: Nodes) -> Equation | None:
    """Find the instruments that need the fewest covariates, with all others that are valid given those."""
    affected = graph.descendants(regressors | {y})
    if not affected.isdisjoint(given):
        return None
    on_paths = (graph.walk([y], UP, (regressors, END)).nodes | {y}) & affected - regressors
    # Without the regressors' own effects, the outcome is the equation's error.
    cut = graph.changed(edges=[(a, b) for a, b in graph.edges if a not in regressors or b not in on_paths])
    barred = graph.descendants(on_paths) | given
    candidates = [v for v in graph.observed if v not in barred]

    def valid(covariates: Nodes) -> Nodes | None:
        """Give the instruments that are valid with some covariates, if they are enough."""
        linked = connected(cut, [y], covariates, frozenset()).nodes
        free = frozenset(v for v in candidates if v not in covariates and v not in linked)
        own = free & regressors
        relevant = connected(graph, regressors - own, covariates | own, frozenset()).nodes
        instruments = own | (free & relevant)
        if len(instruments) < len(regressors):
            return None
        rank = generic_rank(graph, instruments | covariates, regressors | covariates)
        return instruments if rank == len(regressors | covariates) else None

    needs = []
    for candidate in candidates:
        search = Separators(cut, {candidate}, frozenset([y]), given)
        needed = search.nearest(search.allowed(affected))
        if needed is not None and regressors & connected(graph, [candidate], needed | given, frozenset()).nodes:
            needs.append(needed | given)
    tried = dict.fromkeys([*sorted(needs, key=len), given.union(*needs)])
    if (covariates := next(filter(valid, tried), None)) is None:
        return None
    # The outcome's other causes add precision.
    instruments, projected = valid(covariates) or frozenset(), graph.project()
    causes = {v for node in on_paths - graph.latent for v in projected.parents(node)} - affected - instruments
    causes -= graph.missing.keys()  # their gaps might leave the slope unrecoverable
    for further in (causes, *({v} for v in graph.sort(causes))):
        if not further <= covariates and (more := valid(covariates | further)) and more >= instruments:
            covariates, instruments = covariates | further, more
    return Equation(y, graph.sort(regressors), graph.sort(instruments)[::-1], graph.sort(covariates))
