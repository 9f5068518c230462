"""Complete identification of P(y | do(x), z), by Tian's reduction of c-factors.

Tian & Pearl 2002 and Shpitser & Pearl 2006 (ID, IDC); with several regimes, Lee, Correa & Bareinboim
2019 and 2020. Q[T] below is the distribution of T when everything outside T is set.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from doable.algebra.expression import Events, Expression, Probability, Quotient, Sum, Term
from doable.algebra.proof import OBSERVATION, Regime, Step
from doable.algebra.rewrite import product, quotient, summed
from doable.graph.adjustment import back_door_set
from doable.graph.districts import Part
from doable.graph.graph import Graph
from doable.graph.reach import END, UP
from doable.graph.separation import connected
from doable.identification.calculus import Calculus, parts_of
from doable.identification.derivation import Derivation, by_probability, composed, then
from doable.identification.hedge import Hedge, Unidentified

Nodes = frozenset[str]


@dataclass(frozen=True, eq=False)
class Reduction:
    """The chain of c-factors by which some Q[T] is computed from a regime's distribution.

    `districts` shrink, and each is a district among some ancestors within the one before. The first
    is a district within `window`: the stretch of the topological order that it spans. With no districts,
    Q[T] is read directly from the regime.
    """

    regime: Regime
    window: Nodes = frozenset()
    districts: tuple[Nodes, ...] = ()

    def previous(self) -> "Reduction":
        """Drop the last district."""
        return Reduction(self.regime, self.window, self.districts[:-1])


def identify_term(graph: Graph, y: Nodes, z: Nodes, x: Nodes, regimes: Sequence[Regime], first: Nodes) -> Derivation:
    """Derive P(y | do(x), z) from the regimes, or raise `Unidentified`. Terms list the variables in `first` first."""
    return _Kernel(graph, regimes, first).conditional(y, z, x)


def c_factors(graph: Graph, y: Nodes, z: Nodes, x: Nodes, first: Nodes) -> Derivation:
    """Write P(y | do(x), z) in the c-factors Q[C] that it rests on, each with its parents set."""
    return _Factoriser(graph, (), first).conditional(y, z, x)


class _Kernel(Calculus):
    """The recursion of ID and IDC. Each method gives a formula together with its derivation."""

    def __init__(self, graph: Graph, regimes: Sequence[Regime], treatments: Nodes) -> None:
        super().__init__(graph, treatments)
        self.graph, self.regimes = graph, regimes

    def moved(self, start: Term, end: Term, rest: Derivation | None = None, regime: Regime = OBSERVATION) -> Derivation:
        """Go from `start` to `end` by the rules of the do-calculus, and continue with `rest`."""
        return then(partial(self.move, start, end, regime), rest or Derivation(end))

    def conditional(self, y: Nodes, z: Nodes, x: Nodes) -> Derivation:
        """IDC: keep only the conditions that a back-door path reaches, and turn the others into interventions."""
        start = self.term(y, z, x)
        if simple := self.shortcut(start):
            return simple
        if z:
            reached = connected(self.graph, y, z, x)
            z, x = z & reached.by_head, x | z & reached.nodes - reached.by_head
        x = self.causes(y | z, x)
        reduced = self.term(y, z, x)
        if reduced != start and (simple := self.shortcut(reduced)):
            return self.moved(start, reduced, simple)
        try:
            joint = self.marginal(y | z, x)
        except Unidentified as failure:
            raise Unidentified(reduced, failure.district, failure.hedges) from None
        if z:
            joint = self.ratio(reduced, joint, self.conditional(z, frozenset(), x))
        return self.moved(start, reduced, joint)

    def causes(self, y: Nodes, x: Nodes) -> Nodes:
        """Give the members of `x` that reach `y` without passing another."""
        return x & self.graph.walk(y, UP, (x, END)).nodes

    def shortcut(self, start: Probability) -> Derivation | None:
        """Use a matching experiment, or back-door adjustment, since these give the shortest formulas."""
        y, z, x = parts_of(start)
        x = self.causes(y | z, x)
        for regime in self.regimes:
            if (
                x <= regime.do
                and not regime.population
                and (regime.do | regime.lacks).isdisjoint(y | z)
                and self.causes(y | z, regime.do) == x
            ):
                return self.moved(start, self.term(y, z, regime.do))
        if self.regimes[0] != OBSERVATION or (w := back_door_set(self.graph, x, y, z)) is None:
            return None
        if not self.regimes[0].lacks.isdisjoint(y | z | x | w):
            return None
        if not w:
            return self.moved(start, self.term(y, z | x))
        causal = self.term(y, z | w, x), self.term(w, z, x)
        observational = self.term(y, z | w | x), self.term(w, z)
        outline, formula = (summed(self.events(w), product(terms)) for terms in (causal, observational))
        parts = [self.moved(*pair) for pair in zip(causal, observational, strict=True)]
        return self.moved(start, self.term(y, z, x), composed(outline, parts, formula))

    def ratio(self, term: Probability, joint: Derivation, margin: Derivation) -> Derivation:
        """Derive a conditional probability as its joint over its margin."""
        y, z, x = parts_of(term)
        outline = Quotient((self.term(y | z, (), x, term.population), self.term(z, (), x, term.population)))
        return composed(outline, (joint, margin), quotient(joint.formula, margin.formula))

    def marginal(self, y: Nodes, x: Nodes) -> Derivation:
        """ID: P(y | do(x)) is a sum of the product of Q[C], over the districts C of y's causes."""
        graph = self.graph
        causes = graph.walk(y, UP, (x, END)).nodes - x - graph.latent
        subgraphs = {
            regime: Part(graph, graph.walk(causes - regime.do, UP, (regime.do, END)).nodes - regime.do - graph.latent)
            for regime in self.regimes
        }
        direct = {regime: Reduction(regime) for regime in self.regimes}
        reductions: dict[str, Reduction] = {}
        for district in Part(graph, causes).districts():
            usable = [r for r in self.regimes if district.isdisjoint(r.do) and district.isdisjoint(r.differs)]
            enclosing = {regime: subgraphs[regime].district(district) for regime in usable}
            for regime in [regime for regime in usable if regime.lacks]:
                if regime.lacks & (enclosing[regime] | Part(graph, enclosing[regime]).parents(enclosing[regime])):
                    usable.remove(regime)
                    del enclosing[regime]
            reduction = next((direct[regime] for regime in usable if enclosing[regime] == district), None)
            reductions.update(dict.fromkeys(district, reduction or self.reduce(district, enclosing, x)))
        return self.factorise(self.term(y, (), x), graph.ancestors(causes), reductions, self.reduced_margin)

    def reduce(self, district: Nodes, enclosing: Mapping[Regime, Nodes], x: Nodes) -> Reduction:
        """Tian's IDENTIFY: restrict to the district's ancestors, then to its district among them, and repeat."""
        graph, hedges = self.graph, []
        for regime, outer in enclosing.items():
            ranks = [graph.rank[v] for v in outer]
            window = frozenset(graph.order[min(ranks) : max(ranks) + 1]) - regime.do - graph.latent
            districts = [Part(graph, Part(graph, window).ancestors(district) & outer).district(district)]
            while (inner := Part(graph, districts[-1]).ancestors(district)) != districts[-1] and inner != district:
                districts.append(Part(graph, inner).district(district))
            if inner == district:
                return Reduction(regime, window, tuple(districts))
            hedges.append(Hedge(graph.sort(inner), graph.sort(district), graph.sort(inner & x), regime))
        raise Unidentified(self.term(district), district, tuple(hedges))

    def reduced_margin(self, term: Probability, reduction: Reduction) -> Derivation:
        """Derive a margin of Q[C], for a district C that cannot be read directly from a regime."""
        y, _, x = parts_of(term)
        in_source = self.term(y, (), x, reduction.regime.population)
        return self.moved(term, in_source, self.within(in_source, reduction), reduction.regime)

    def within(self, term: Probability, reduction: Reduction) -> Derivation:
        """Derive a margin or a conditional of Q[T], for the last district T of a reduction."""
        y, z, x = parts_of(term)
        population = term.population
        if z:
            joint, margin = (self.within(self.term(targets, (), x, population), reduction) for targets in (y | z, z))
            return self.ratio(term, joint, margin)
        *above, last = reduction.window, *reduction.districts
        scope = Part(self.graph, above[-1]).ancestors(y)
        part = Part(self.graph, scope & last)
        widened = self.term(y, (), part.parents(part.members), population)
        return self.moved(
            term, widened, self.factorise(widened, scope, dict.fromkeys(part.members, reduction.previous()))
        )

    def factorise(
        self,
        term: Probability,
        scope: Nodes,
        reductions: Mapping[str, Reduction],
        derive_margin: Callable[[Probability, Reduction], Derivation] | None = None,
    ) -> Derivation:
        """Apply the chain rule to the nodes of `reductions`, in as few blocks as the arrows in `scope` allow.

        A block is read from the distribution that its reduction ends in. With `derive_margin`, a reduction that
        has districts gives only the joint of all its blocks, which that function derives.
        """
        y, _, x = parts_of(term)
        part = Part(self.graph, reductions.keys())
        needed = set(y)
        chain: list[tuple[Nodes, Reduction, Probability | None]] = []
        joined: dict[Reduction, list[Nodes]] = defaultdict(list)
        parents: dict[Reduction, Nodes] = {}
        factors: list[Derivation] = []
        # From the last block to the first: a block that nothing later needs sums to 1, and is left out.
        for block, reduction in reversed(_blocks(self.graph, scope, reductions)):
            kept = block & needed
            pillow = part.peel(block, kept)
            end = None
            if derive_margin and reduction.districts:
                if reduction not in parents:
                    parents[reduction] = part.parents(reduction.districts[-1] & part.members)
                    needed |= parents[reduction]
                joined[reduction].append(kept)
            elif kept:
                needed |= pillow
                end, factor = self.read(kept, pillow, reduction)
                factors.append(factor)
            if kept:
                chain.append((kept, reduction, end))
        margins = {d: self.term(frozenset().union(*blocks), (), parents[d]) for d, blocks in joined.items()}
        derived_margins = (
            [derive_margin(margin, reduction) for reduction, margin in margins.items()] if derive_margin else []
        )
        over = self.events(needed.intersection(reductions) - y)

        def steps() -> Iterator[Step]:
            earlier: Nodes = frozenset()
            links, moves, ends = [], [], []
            for kept, reduction, end in reversed(chain):
                links.append(self.term(kept, earlier, x, term.population))
                if end:
                    ends.append(end)
                else:
                    conditions = earlier.intersection(margins[reduction].free) - parents[reduction]
                    end = self.term(kept, conditions, parents[reduction])
                moves.append(self.moved(links[-1], end, regime=reduction.regime))
                earlier |= kept
            yield from by_probability(_sum(over, links[::-1]), moves[::-1])
            yield from by_probability(_sum(over, [*ends[::-1], *margins.values()]), factors + derived_margins)
            yield Step("probability", formula)

        formula = summed(over, product(factor.formula for factor in factors + derived_margins))
        return Derivation(formula, steps)

    def read(self, kept: Nodes, pillow: Nodes, reduction: Reduction) -> tuple[Probability, Derivation]:
        """Write P(kept | pillow) in the distribution that a reduction leads to, and derive it."""
        regime = reduction.regime
        if not reduction.districts:
            term = self.term(kept, pillow - regime.do, regime.do, regime.population)
            return term, Derivation(term)
        last = reduction.districts[-1]
        term = self.term(kept, pillow & last, Part(self.graph, last).parents(last), regime.population)
        return term, self.within(term, reduction)


class _Factoriser(_Kernel):
    """The first step of the kernel alone, as if there were an experiment for each district."""

    def shortcut(self, start: Probability) -> None:
        return None

    def marginal(self, y: Nodes, x: Nodes) -> Derivation:
        graph = self.graph
        part = Part(graph, graph.walk(y, UP, (x, END)).nodes - x - graph.latent)
        reductions: dict[str, Reduction] = {}
        for district in part.districts():
            reductions.update(dict.fromkeys(district, Reduction(Regime(part.parents(district)))))
        return self.factorise(self.term(y, (), x), graph.ancestors(part.members), reductions)


def _sum(over: Events, terms: Sequence[Expression]) -> Expression:
    body = product(terms)
    return Sum(over, body) if over else body


def _blocks(graph: Graph, scope: Nodes, reductions: Mapping[str, Reduction]) -> list[tuple[Nodes, Reduction]]:
    """Group the nodes of `reductions` into blocks that share a reduction, and put those in topological order.

    A node's level is the greatest number of times that the reduction changes along a directed path to it.
    """
    hidden = graph.walk(scope, END, (scope, UP), (graph.latent, UP)).nodes & graph.latent if graph.latent else ()
    direct = next((reduction for reduction in reductions.values() if not reduction.districts), None)
    labels: dict[str, Reduction | None] = {
        **dict.fromkeys(hidden, direct or next(iter(reductions.values()))),
        **reductions,
    }
    level: dict[str, int] = {}
    blocks: dict[tuple[int, Reduction], list[str]] = defaultdict(list)
    for v in graph.sort(scope.union(hidden)):
        label = labels.get(v)
        level[v] = max([level[u] + (labels.get(u) is not label) for u in graph.parents(v) if u in level], default=0)
        if v in reductions:
            blocks[level[v], reductions[v]].append(v)
    return [(frozenset(blocks[key]), key[1]) for key in sorted(blocks, key=lambda key: key[0])]
