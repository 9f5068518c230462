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
class Descent:
    """The way from a regime down to some Q[T].

    `districts` shrink, and each is a district among some ancestors within the one before. The first
    is one within `window`: the stretch of the causal order that it spans.
    """

    regime: Regime
    window: Nodes = frozenset()
    districts: tuple[Nodes, ...] = ()

    def up(self) -> "Descent":
        """Drop the last district."""
        return Descent(self.regime, self.window, self.districts[:-1])


def identify_term(graph: Graph, y: Nodes, z: Nodes, x: Nodes, regimes: Sequence[Regime], first: Nodes) -> Derivation:
    """Derive P(y | do(x), z) from the regimes, or raise `Unidentified`. Conditions are written with `first` first."""
    return _Kernel(graph, regimes, first).conditional(y, z, x)


class _Kernel(Calculus):
    def __init__(self, graph: Graph, regimes: Sequence[Regime], treatments: Nodes) -> None:
        super().__init__(graph, treatments)
        self.graph, self.regimes = graph, regimes

    def moved(self, start: Term, end: Term, rest: Derivation | None = None, regime: Regime = OBSERVATION) -> Derivation:
        return then(partial(self.move, start, end, regime), rest or Derivation(end))

    def conditional(self, y: Nodes, z: Nodes, x: Nodes) -> Derivation:
        """IDC: keep only the conditions that are reached by a back door, and treat the others as set."""
        start = self.term(y, z, x)
        if short := self.shortcut(start):
            return short
        if z:
            reached = connected(self.graph, y, z, x)
            z, x = z & reached.by_head, x | z & reached.nodes - reached.by_head
        x = self.causes(y | z, x)
        reduced = self.term(y, z, x)
        if reduced != start and (short := self.shortcut(reduced)):
            return self.moved(start, reduced, short)
        try:
            top = self.marginal(y | z, x)
        except Unidentified as failure:
            raise Unidentified(reduced, failure.district, failure.hedges) from None
        if z:
            top = self.ratio(reduced, top, self.conditional(z, frozenset(), x))
        return self.moved(start, reduced, top)

    def causes(self, y: Nodes, x: Nodes) -> Nodes:
        """Give the members of `x` that reach `y` without passing another."""
        return x & self.graph.walk(y, UP, (x, END)).nodes

    def shortcut(self, start: Probability) -> Derivation | None:
        """Use an experiment that matches, or adjust for covariates: the shortest formulas there are."""
        y, z, x = parts_of(start)
        x = self.causes(y | z, x)
        for regime in self.regimes:
            if (
                x <= regime.do
                and not regime.population
                and regime.do.isdisjoint(y | z)
                and self.causes(y | z, regime.do) == x
            ):
                return self.moved(start, self.term(y, z, regime.do))
        if self.regimes[0] != OBSERVATION or (w := back_door_set(self.graph, x, y, z)) is None:
            return None
        if not w:
            return self.moved(start, self.term(y, z | x))
        causal = self.term(y, z | w, x), self.term(w, z, x)
        seen = self.term(y, z | w | x), self.term(w, z)
        outline, formula = (summed(self.events(w), product(terms)) for terms in (causal, seen))
        parts = [self.moved(*pair) for pair in zip(causal, seen, strict=True)]
        return self.moved(start, self.term(y, z, x), composed(outline, parts, formula))

    def ratio(self, term: Probability, top: Derivation, bottom: Derivation) -> Derivation:
        y, z, x = parts_of(term)
        outline = Quotient((self.term(y | z, (), x, term.population), self.term(z, (), x, term.population)))
        return composed(outline, (top, bottom), quotient(top.formula, bottom.formula))

    def marginal(self, y: Nodes, x: Nodes) -> Derivation:
        """ID: P(y | do(x)) is a sum of the product of Q[C], over the districts C of y's causes."""
        graph = self.graph
        causes = graph.walk(y, UP, (x, END)).nodes - x - graph.latent
        worlds = {
            regime: Part(graph, graph.walk(causes - regime.do, UP, (regime.do, END)).nodes - regime.do - graph.latent)
            for regime in self.regimes
        }
        direct = {regime: Descent(regime) for regime in self.regimes}
        descents: dict[str, Descent] = {}
        for district in Part(graph, causes).districts():
            usable = [r for r in self.regimes if district.isdisjoint(r.do) and district.isdisjoint(r.differs)]
            around = {regime: worlds[regime].district(district) for regime in usable}
            descent = next((direct[regime] for regime in usable if around[regime] == district), None)
            descents.update(dict.fromkeys(district, descent or self.descend(district, around, x)))
        return self.factorise(self.term(y, (), x), graph.ancestors(causes), descents, self.whole)

    def descend(self, district: Nodes, around: Mapping[Regime, Nodes], x: Nodes) -> Descent:
        """Tian's IDENTIFY: cut down to the ancestors of the district, then to its district among them."""
        graph, hedges = self.graph, []
        for regime, outer in around.items():
            ranks = [graph.rank[v] for v in outer]
            window = frozenset(graph.order[min(ranks) : max(ranks) + 1]) - regime.do - graph.latent
            districts = [Part(graph, Part(graph, window).ancestors(district) & outer).district(district)]
            while (inner := Part(graph, districts[-1]).ancestors(district)) != districts[-1] and inner != district:
                districts.append(Part(graph, inner).district(district))
            if inner == district:
                return Descent(regime, window, tuple(districts))
            hedges.append(Hedge(graph.sort(inner), graph.sort(district), graph.sort(inner & x), regime))
        raise Unidentified(self.term(district), district, tuple(hedges))

    def whole(self, term: Probability, descent: Descent) -> Derivation:
        """Derive a margin of Q[C] for a district C that takes a descent."""
        y, _, x = parts_of(term)
        there = self.term(y, (), x, descent.regime.population)
        return self.moved(term, there, self.within(there, descent), descent.regime)

    def within(self, term: Probability, descent: Descent) -> Derivation:
        """Derive a margin or a conditional of Q[T], for the last district T of a descent."""
        y, z, x = parts_of(term)
        where = term.population
        if z:
            top, bottom = (self.within(self.term(own, (), x, where), descent) for own in (y | z, z))
            return self.ratio(term, top, bottom)
        *above, last = descent.window, *descent.districts
        scope = Part(self.graph, above[-1]).ancestors(y)
        part = Part(self.graph, scope & last)
        widened = self.term(y, (), part.parents(part.members), where)
        return self.moved(term, widened, self.factorise(widened, scope, dict.fromkeys(part.members, descent.up())))

    def factorise(
        self,
        term: Probability,
        scope: Nodes,
        descents: Mapping[str, Descent],
        whole: Callable[[Probability, Descent], Derivation] | None = None,
    ) -> Derivation:
        """Apply the chain rule to the nodes of `descents`, in as few blocks as the arrows in `scope` allow.

        A block is read off the distribution that its descent leads to. With `whole`, a descent with
        districts gives only the joint of all its blocks, which is derived that way.
        """
        y, _, x = parts_of(term)
        part = Part(self.graph, descents.keys())
        needed = set(y)
        chain: list[tuple[Nodes, Descent, Probability | None]] = []
        joined: dict[Descent, list[Nodes]] = defaultdict(list)
        parents: dict[Descent, Nodes] = {}
        factors: list[Derivation] = []
        for block, descent in reversed(_blocks(self.graph, scope, descents)):
            kept = block & needed
            screen = part.peel(block, kept)
            end = None
            if whole and descent.districts:
                if descent not in parents:
                    parents[descent] = part.parents(descent.districts[-1] & part.members)
                    needed |= parents[descent]
                joined[descent].append(kept)
            elif kept:
                needed |= screen
                end, factor = self.read(kept, screen, descent)
                factors.append(factor)
            if kept:
                chain.append((kept, descent, end))
        margins = {d: self.term(frozenset().union(*own), (), parents[d]) for d, own in joined.items()}
        wholes = [whole(margin, descent) for descent, margin in margins.items()] if whole else []
        over = self.events(needed.intersection(descents) - y)

        def steps() -> Iterator[Step]:
            earlier: Nodes = frozenset()
            links, moves, ends = [], [], []
            for kept, descent, end in reversed(chain):
                links.append(self.term(kept, earlier, x, term.population))
                if end:
                    ends.append(end)
                else:
                    own = earlier.intersection(margins[descent].free) - parents[descent]
                    end = self.term(kept, own, parents[descent])
                moves.append(self.moved(links[-1], end, regime=descent.regime))
                earlier |= kept
            yield from by_probability(_sum(over, links[::-1]), moves[::-1])
            yield from by_probability(_sum(over, [*ends[::-1], *margins.values()]), factors + wholes)
            yield Step("probability", formula)

        formula = summed(over, product(factor.formula for factor in factors + wholes))
        return Derivation(formula, steps)

    def read(self, kept: Nodes, screen: Nodes, descent: Descent) -> tuple[Probability, Derivation]:
        """Write P(kept | screen) in the distribution that a descent leads to, and derive it."""
        regime = descent.regime
        if not descent.districts:
            term = self.term(kept, screen - regime.do, regime.do, regime.population)
            return term, Derivation(term)
        last = descent.districts[-1]
        term = self.term(kept, screen & last, Part(self.graph, last).parents(last), regime.population)
        return term, self.within(term, descent)


def _sum(over: Events, terms: Sequence[Expression]) -> Expression:
    body = product(terms)
    return Sum(over, body) if over else body


def _blocks(graph: Graph, scope: Nodes, descents: Mapping[str, Descent]) -> list[tuple[Nodes, Descent]]:
    """Group the nodes of `descents` into blocks with one descent each, and put those in causal order.

    A node's level counts the changes of descent on the way to it.
    """
    hidden = graph.walk(scope, END, (scope, UP), (graph.latent, UP)).nodes & graph.latent if graph.latent else ()
    usual = next((descent for descent in descents.values() if not descent.districts), None)
    labels: dict[str, Descent | None] = {
        **dict.fromkeys(hidden, usual or next(iter(descents.values()))),
        **descents,
    }
    level: dict[str, int] = {}
    blocks: dict[tuple[int, Descent], list[str]] = defaultdict(list)
    for v in graph.sort(scope.union(hidden)):
        label = labels.get(v)
        level[v] = max([level[u] + (labels.get(u) is not label) for u in graph.parents(v) if u in level], default=0)
        if v in descents:
            blocks[level[v], descents[v]].append(v)
    return [(frozenset(blocks[key]), key[1]) for key in sorted(blocks, key=lambda key: key[0])]
