"""Recovery by inverse probability weights.

Dividing by the propensity of `missing(X)=0` is an intervention on that node, so the rules of the do-calculus say when
it gives the question. A propensity may need weights of its own (Shpitser, Mohan & Pearl 2015; Bhattacharya, Nabi,
Shpitser & Robins 2019). With none that does, this is the factorisation of Mohan & Pearl 2021.
"""

from collections.abc import Callable, Iterator, Set
from functools import partial
from itertools import chain, combinations, islice
from typing import NamedTuple

from doable.algebra.expression import Expression, Product, Quotient, Sum
from doable.algebra.proof import Step
from doable.algebra.rewrite import product, summed
from doable.graph.separation import connected
from doable.identification.derivation import Derivation, by_probability, composed, then
from doable.identification.recovery.sampling import NOTHING, Nodes, Sampling

_MOST_CHOICES = 64  # of further indicators to intervene on, for one term: all the subsets of six


class Propensity(NamedTuple):
    """P(indicator=0 | causes), and the `weighting` that recovers it. The indicators in `seen` are in that state."""

    indicator: str
    causes: Nodes
    seen: Nodes
    weighting: "Weighting"


class Weighting(NamedTuple):
    """Keep the rows in which the `conditioned` indicators are seen, and weight them by the inverse of `propensities`.

    `variables` are all that this reads, apart from what the propensities need to be recovered themselves.
    """

    propensities: tuple[Propensity, ...]
    conditioned: Nodes
    variables: Nodes

    @property
    def fixed(self) -> Nodes:
        """The indicators that the weights intervene on."""
        return frozenset(propensity.indicator for propensity in self.propensities)


class _Obstacle(Exception):
    """The argument is an indicator that cannot be weighted for."""


class Weigher:
    """Finds weightings in one diagram, and derives their formulas."""

    def __init__(self, sampling: Sampling) -> None:
        self._sampling, self._graph = sampling, sampling.graph
        self._propensities: dict[tuple[str, Nodes, Nodes], Propensity | None] = {}
        self._unfinished: set[str] = set()

    def for_term(self, y: Nodes, z: Nodes, seen: Nodes) -> Weighting | None:
        """Find a weighting that recovers P(y | z), in which the indicators of `z` that are `seen` have that state."""
        sampling = self._sampling

        def suffices(fixed: Nodes, conditioned: Nodes) -> bool:
            return sampling.independent(y, conditioned, z, fixed) and sampling.allows(3, y, fixed, z)

        return self.find(y | z, seen, suffices, self._graph.descendants(y) & sampling.indicators - y - z)

    def find(
        self, variables: Nodes, seen: Nodes, suffices: Callable[[Nodes, Nodes], bool], optional: Nodes = NOTHING
    ) -> Weighting | None:
        """Find a weighting that shows some variables, and for whose fixed and conditioned indicators it `suffices`.

        No weights are tried first. Then each indicator is weighted for if it can be, with any of the `optional` ones.
        """
        sampling = self._sampling
        if not (needed := sampling.needs(variables) - seen).isdisjoint(variables):
            return None
        if suffices(NOTHING, needed):
            return Weighting((), needed, variables | needed)
        spare = self._graph.sort(optional - sampling.selected - needed)
        choices = chain.from_iterable(combinations(spare, size) for size in range(len(spare) + 1))
        for further in islice(choices, _MOST_CHOICES):
            conditioned = sampling.selected - seen
            while conditioned.isdisjoint(further):
                try:
                    found = self._closure(variables, seen, conditioned, frozenset(further))
                except _Obstacle as obstacle:
                    conditioned |= set(obstacle.args)
                    continue
                if found.propensities and suffices(found.fixed, found.conditioned):
                    return found
                break
        return None

    def _closure(self, variables: Nodes, seen: Nodes, conditioned: Nodes, fixed: Nodes) -> Weighting:
        """Add the causes of each indicator that is weighted for, and their indicators in turn."""
        sampling, graph, scope = self._sampling, self._graph, variables
        while True:
            needed = sampling.needs(scope) - seen
            fixed |= needed - conditioned
            scope |= fixed | needed
            order, causes = graph.sort(fixed), {}
            measured = graph.ancestors(scope) - graph.latent | sampling.selected
            for i, indicator in enumerate(order):
                later, affected = frozenset(order[i + 1 :]), graph.descendants(indicator)
                earlier = measured - affected - later
                causes[indicator] = earlier & connected(graph, [indicator], earlier, later).nodes
                clashes = sampling.needs(causes[indicator]) & variables - seen
                if clashes or not affected.isdisjoint(sampling.selected):
                    raise _Obstacle(indicator)
            if (wider := scope.union(*causes.values())) == scope:
                break
            scope = wider
        pinned, propensities = seen | fixed | needed, []
        for i, indicator in enumerate(order):
            later, blanket = frozenset(order[i + 1 :]), causes[indicator]
            affected = graph.descendants(indicator) & scope - later
            propensity = self._propensity(indicator, blanket, blanket & pinned)
            if (
                propensity is None
                or not sampling.allows(2, affected - {indicator}, {indicator}, scope - affected - later, later)
                or not sampling.allows(3, {indicator}, later, blanket)
            ):
                raise _Obstacle(indicator)
            propensities.append(propensity)
        return Weighting(tuple(propensities), needed - fixed, scope)

    def _propensity(self, indicator: str, causes: Nodes, seen: Nodes) -> Propensity | None:
        if (key := (indicator, causes, seen)) in self._propensities:
            return self._propensities[key]
        if indicator in self._unfinished:
            return None
        self._unfinished.add(indicator)
        weighting = self.for_term(frozenset([indicator]), causes, seen)
        self._unfinished.remove(indicator)
        found = self._propensities[key] = weighting and Propensity(indicator, causes, seen, weighting)
        return found

    def derivation(self, y: Nodes, z: Nodes, seen: Nodes, weighting: Weighting) -> Derivation:
        """Derive P(y | z) as a weighted margin of the complete rows, over the same without `y`."""
        sampling, fixed, conditioned = self._sampling, weighting.fixed, weighting.conditioned
        pinned, given = seen | fixed | conditioned, z | conditioned
        within = sampling.term(y, given, pinned, fixed)

        def entering() -> Iterator[Step]:
            if fixed:
                yield sampling.step(3, sampling.term(y, z, pinned, fixed), y, fixed, z, NOTHING)
            if conditioned:
                yield sampling.step(1, within, y, conditioned, z, fixed)

        if not fixed:
            return Derivation(within, entering)
        joint = weighting.variables - fixed - sampling.selected
        start = sampling.term(joint, sampling.selected, pinned, fixed)
        weighted = self._weighted(joint, weighting.propensities, pinned)
        sums = [sampling.term(over).targets for over in (joint - given - y, joint - given)]
        if given <= sampling.selected:
            outline: Expression = Sum(sums[0], start) if sums[0] else start
            return then(entering, composed(outline, [weighted], summed(sums[0], weighted.formula)))
        outline = Quotient(tuple(Sum(over, start) if over else start for over in sums))
        formula = Quotient(tuple(Sum(over, weighted.formula) if over else weighted.formula for over in sums))
        return then(entering, composed(outline, [weighted] * 2, formula))

    def _weighted(self, joint: Nodes, propensities: tuple[Propensity, ...], pinned: Nodes) -> Derivation:
        """Derive P(joint | do(indicators=0)), turning the first indicator from an action into a weight."""
        sampling, selected = self._sampling, self._sampling.selected
        if not propensities:
            return Derivation(sampling.term(joint, selected, pinned))
        first, later = propensities[0], frozenset(p.indicator for p in propensities[1:])
        node = frozenset([first.indicator])
        after = joint & self._graph.descendants(node)
        before = joint - after | selected
        term = partial(sampling.term, seen=pinned)
        rest = self._weighted(joint | node, propensities[1:], pinned)
        propensity = sampling.pinned(self.derivation(node, first.causes, first.seen, first.weighting), node)

        def to_propensity() -> Iterator[Step]:
            if idle := before - first.causes:
                yield sampling.step(1, term(node, first.causes, do=later), node, idle, first.causes, later)
            if later:
                yield sampling.step(3, term(node, first.causes), node, later, first.causes, NOTHING)

        def as_observed(rule: int, y: Set[str], z: Nodes, given: Nodes) -> Derivation:
            end = term(y, z | given, do=later)
            return Derivation(end, lambda: (sampling.step(rule, end, y, node, z, later),))

        def steps() -> Iterator[Step]:
            factors = [(3, joint - after, selected, NOTHING), (2, after, before, node)]
            factors = [factor for factor in factors if factor[1]]
            split = tuple(term(y, z, do=later | node) for _, y, z, _ in factors)
            yield from by_probability(Product(split) if split[1:] else split[0], [as_observed(*f) for f in factors])
            ratio = Quotient((term(joint | node, selected, do=later), term(node, before, do=later)))
            yield from by_probability(ratio, [rest, then(to_propensity, propensity)])
            yield Step("probability", formula)

        numerator, *divisors = rest.formula.operands if isinstance(rest.formula, Quotient) else [rest.formula]
        formula = Quotient((numerator, product([propensity.formula, *divisors])))
        return Derivation(formula, steps)
