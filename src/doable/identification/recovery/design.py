"""Which rows, under which weights, stand for the population as far as some terms go.

A recovered formula can be evaluated only by frequencies. Every other estimator takes rows and an ordinary formula, so
it needs rows in which each term of that formula is what it is in the population.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from doable.algebra.expression import Event, Events, Expression, Term, variables_of
from doable.core.names import indicator
from doable.core.shrinking import shrink
from doable.graph.graph import Graph
from doable.identification.adjustment import Adjustment
from doable.identification.recovery.sampling import NOTHING, Nodes, Sampling
from doable.identification.recovery.weighting import Propensity, Weigher, Weighting


class Recovery(NamedTuple):
    """How the rows of a table come to stand for the population, for all the targets of one question.

    Attributes
    ----------
    census
        The variables on which the rows must be reweighted to the population's distribution; empty if there is no
        need. None if no weights will do: the targets' formulas then have terms of the sample and of the population.
    contrast_only
        Whether only the question as a whole is recovered, and not its single terms.
    weighting
        Which rows to keep for their cells, and how to weight them. The cells that other rows lack are never read.
        None if the cells are missing at random, so that the rows may be imputed.
    """

    census: tuple[str, ...] | None
    contrast_only: bool = False
    weighting: Weighting | None = None


class Need(NamedTuple):
    """An estimator's need that P(y | do(x), z) be right in its rows. `seen` are the indicators that it holds so."""

    y: Nodes
    z: Nodes
    seen: Nodes
    x: Nodes = NOTHING


def in_sample(term: Term, graph: Graph) -> Term | None:
    """Give a term of a recovered formula without its selection; None if it is a term of the population."""
    selected = graph.marked("selected")
    events = {Event(node, "=", "1") for v in selected for node in (v, indicator("selected", v))}
    events -= {Event(v, "=", "1") for v in selected if Event(indicator("selected", v), "=", "1") in term.given}
    if selected and events.isdisjoint(term.given):
        return None
    return replace(term, given=tuple(event for event in term.given if event not in events))


def _need(sampling: Sampling, targets: Events, given: Events, do: Events = ()) -> Need:
    """A range among the conditions is an event, so the need is for its distribution too."""
    held = frozenset(event.variable for event in given if event.relation == "=")
    y, seen = frozenset(variables_of(targets + given)) - held, sampling.seen_in(given)
    seen |= sampling.seen_in(targets) - sampling.needs(variables_of(given + do))
    return Need(y, held, seen, frozenset(variables_of(do)))


def needs_of_formula(sampling: Sampling, formula: Expression) -> list[Need]:
    """List what an estimator of a formula needs."""
    return [_need(sampling, term.targets, term.given, term.do) for term in formula.terms()]


def needs_of_adjustment(sampling: Sampling, adjustment: Adjustment) -> list[Need]:
    """Give the need for the outcome regression, and that for the distribution of the covariates."""
    term = adjustment.term
    held = tuple(event for event in term.given if event.relation == "=")
    covariates = tuple(Event(v) for v in adjustment.covariates if v not in variables_of(held))
    return [
        _need(sampling, term.targets, term.do + held + covariates),
        _need(sampling, covariates, adjustment.among + term.given),
    ]


class Designer:
    """Finds the rows and weights that meet some needs."""

    def __init__(self, sampling: Sampling) -> None:
        self._sampling, self._weigher = sampling, Weigher(sampling)

    def unweighted(self, needs: Sequence[Need]) -> Recovery | None:
        """Meet the needs with the complete rows as they are, if they do."""
        return self._find(needs, (), weights=False)

    def weighted(self, needs: Sequence[Need]) -> Recovery | None:
        """Meet the needs with weights: for the missing cells, for a census, or both."""
        if any(need.x for need in needs):
            return None
        for census in self._censuses(needs):
            if found := self._find(needs, census):
                smallest = shrink(census, lambda fewer: self._find(needs, tuple(fewer)) is not None)
                return self._find(needs, tuple(smallest)) or found
        return None

    def standardised(self, adjustments: Sequence[Adjustment]) -> Recovery | None:
        """Serve adjustments in which only the regression is right in the complete rows, and not the covariates.

        That is so if the treatment hides itself. The rows that lack it still show the covariates, so the complete
        rows are weighted by their propensity given those, whatever else it depends on.
        """
        sampling = self._sampling
        pairs = [needs_of_adjustment(sampling, adjustment) for adjustment in adjustments]
        covariates = frozenset().union(*(need.y | need.z for _, need in pairs))
        if len({regression.z for regression, _ in pairs}) > 1 or not covariates <= pairs[0][0].z:
            return None
        nodes = frozenset().union(*(sampling.needs(need.y | need.z) for need, _ in pairs)) - sampling.needs(covariates)
        if not all(nodes.isdisjoint(y | z) and sampling.independent(y, nodes, z) for (y, z, *_), _ in pairs):
            return None
        needs = [regression._replace(z=regression.z | nodes, seen=regression.seen | nodes) for regression, _ in pairs]
        needs += [need for _, need in pairs]
        found = nodes and (self.unweighted(needs) or self.weighted(needs))
        if not found or found.weighting is None or not covariates.issuperset(found.census or ()):
            return None
        weighting = found.weighting
        for node in sampling.graph.sort(nodes - weighting.conditioned):
            propensities = (*weighting.propensities, Propensity(node, covariates, NOTHING, weighting))
            weighting = weighting._replace(propensities=propensities)
        return found._replace(weighting=weighting)

    def _censuses(self, needs: Sequence[Need]) -> Iterator[tuple[str, ...]]:
        sampling, graph = self._sampling, self._sampling.graph
        yield ()
        relevant = graph.ancestors(sampling.selected.union(*(need.y | need.z for need in needs))) & sampling.measured
        affected = graph.descendants(sampling.treatments)
        for known in sampling.known:
            yield from dict.fromkeys(graph.sort(pool & relevant) for pool in (known, known - affected))

    def _find(self, needs: Sequence[Need], census: tuple[str, ...], weights: bool = True) -> Recovery | None:
        sampling = self._sampling
        # A variable needs no complete rows on its account where a term holds its indicator already.
        exposed = frozenset(census).union(
            v
            for need in needs
            for v in need.y | need.z | need.x
            if not sampling.needs([v]) - sampling.selected <= need.seen
        )
        asked = frozenset().union(*(need.y | need.z - need.seen for need in needs)) & sampling.indicators
        suffices = partial(self._suffices, needs, frozenset(census), asked, weights)
        if (weighting := self._weigher.find(exposed, NOTHING, suffices)) is None:
            return None
        return Recovery(census, weighting=weighting if sampling.graph.missing else None)

    def _suffices(
        self, needs: Sequence[Need], census: Nodes, asked: Nodes, weights: bool, fixed: Nodes, conditioned: Nodes
    ) -> bool:
        sampling = self._sampling
        if (fixed and not weights) or not asked.isdisjoint(fixed | conditioned):
            return False

        def is_met(need: Need) -> bool:
            y, z, seen, x = need
            if not y:
                return True
            if not fixed.isdisjoint(seen) or not sampling.allows(3, y, fixed, z):
                return False
            do = x | fixed
            if y.isdisjoint(census) and sampling.independent(y, (conditioned | census) - z, z, do):
                return True
            return conditioned.isdisjoint(z) and sampling.independent((y | z) - census, conditioned, census, do)

        return all(map(is_met, needs))
