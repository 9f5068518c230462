"""Bounds as formulas over what can be identified, so that they are estimated like any other question.

An intervention gets Manski's (1990) bounds. Events in several worlds
are bounded by Fréchet's inequalities within each natural state of the treatment, which for the
probabilities of causation gives the sharp bounds of Tian & Pearl 2000.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from doable.algebra.expression import (
    Addition,
    Event,
    Events,
    Expectation,
    Expression,
    Logarithm,
    Maximum,
    Minimum,
    Negation,
    Number,
    Probability,
    Product,
    Quantile,
    Quotient,
    Sum,
    Term,
    difference,
    mentioned,
    variables_of,
)
from doable.algebra.proof import Regime
from doable.algebra.rewrite import ONE, product
from doable.core.names import Potential, base, inputs_of, spell, under
from doable.core.states import Domain
from doable.estimation.estimands.estimand import Estimand
from doable.estimation.request import Limits
from doable.graph.graph import Graph
from doable.identification.counterfactuals import in_one_world
from doable.identification.hedge import Undecided, Unidentified
from doable.identification.selection import identification

ZERO = Number(0.0)
_MOST_SUMMED = 5  # states of an outcome whose mean is written as a sum; each is a regression of its own
Ends = tuple[Expression, Expression]


class Unbounded(Exception):
    """No bounds are known for this expression."""


def bounding_formulas(estimand: Estimand, regimes: Sequence[Regime], limits: Limits) -> Ends | None:
    """Give formulas that bound a question, over terms that are identified; None if there are none."""

    @cache
    def identified(term: Term) -> bool:
        try:
            identification(term, estimand.graph, regimes, estimand.pairs, estimand.known)
        except (Unidentified, Undecided):
            return False
        return True

    try:
        ends = Bounder(estimand.graph, identified, estimand.domains or (lambda _: None), limits).ends(estimand.question)
    except Unbounded:
        return None
    return ends if all(identified(term) for end in ends for term in end.terms()) else None


class Bounder(NamedTuple):
    """Builds bounds, given a test of what is `identified` and each variable's states, if they are few, or `limits`."""

    graph: Graph
    identified: Callable[[Term], bool]
    domain: Callable[[str], Domain | None]
    limits: Limits

    def ends(self, expression: Expression) -> Ends:
        """Give a lower and an upper bound, or raise `Unbounded`."""
        if all(map(self.identified, expression.terms())):
            return expression, expression
        if isinstance(expression, Quantile):
            raise Unbounded
        if isinstance(expression, Term) and self.graph.missing and (found := self._around_gaps(expression)):
            return found
        if isinstance(expression, Term):
            return self._crossing(expression) if expression.counterfactual else self._natural(expression)
        ends = [self.ends(child) for child in expression.children]
        if isinstance(expression, Negation):
            return Negation((ends[0][1],)), Negation((ends[0][0],))
        if isinstance(expression, Quotient):
            ends[1] = ends[1][::-1]
        if isinstance(expression, Product | Quotient) and not all(map(self._never_negative, expression.children)):
            if len(ends) > 2 or (isinstance(expression, Quotient) and not self._never_negative(expression.children[1])):
                raise Unbounded
            corners = tuple(dict.fromkeys(type(expression)((a, b)) for a in ends[0] for b in ends[1]))
            return Minimum(corners), Maximum(corners)
        if isinstance(expression, Logarithm) and not self._never_negative(expression.operands[0]):
            raise Unbounded
        if isinstance(expression, Sum):
            return Sum(expression.over, ends[0][0]), Sum(expression.over, ends[0][1])
        lows, highs = zip(*ends, strict=True)
        return type(expression)(lows), type(expression)(highs)  # type: ignore[call-arg]

    def _never_negative(self, expression: Expression) -> bool:
        if isinstance(expression, Expectation):
            return self._range(expression)[0] >= 0
        match expression:
            case Addition((Number(most), Negation((Term() as term,)))):  # such as one minus a risk
                return self._range(term)[-1] <= most
            case Addition(operands) | Product(operands) | Quotient(operands):
                return all(map(self._never_negative, operands))
        return isinstance(expression, Probability) or (isinstance(expression, Number) and expression.value >= 0)

    def _range(self, term: Term) -> Sequence[float]:
        if not isinstance(term, Expectation):
            return 0.0, 1.0
        if base(term.outcome) in self.limits:
            return self.limits[base(term.outcome)]
        if (domain := self.domain(base(term.outcome))) is None:
            raise Unbounded
        return sorted(domain.values())

    def _are_identified(self, ends: Iterable[Expression]) -> bool:
        return all(self.identified(term) for end in ends for term in end.terms())

    def _around_gaps(self, term: Term) -> Ends | None:
        """Bound a term by its value among the units whose cells are seen; the others' outcomes may be any."""
        graph, named = self.graph, inputs_of(mentioned(term))
        outcomes, causes = inputs_of(map(base, variables_of(term.targets))), graph.sort(graph.ancestors(named))
        settings = dict(s for v in variables_of(term.targets) if isinstance(v, Potential) for s in v.settings)
        lost = [v for v in causes if v in graph.missing and not self.identified(Probability((Event(v),)))]
        for variables in (outcomes, *([v] for v in lost), lost, causes):
            nodes = [graph.missing[v] for v in variables if v in graph.missing and graph.missing[v] not in named]
            seen = tuple(Event(under(node, settings), "=", "0") for node in nodes)
            share = replace(Probability(seen, term.given, term.do), population=term.population)
            for part in self._seen_parts(term, seen, share) if seen else ():
                if self._are_identified([part, share]):
                    return self._with_the_unseen(term, part, share)
        if term.counterfactual:
            return None
        if term.do and self._are_identified(ends := self._natural(term)):
            return ends
        return self._natural(term, tuple(Event(graph.missing[v], "=", "0") for v in named if v in graph.missing))

    def _seen_parts(self, term: Term, seen: Events, share: Term) -> Iterator[Expression]:
        """Write in some ways what the units that are `seen` add to a term. Adjustment can give the joint ones."""
        if self.graph.descendants(variables_of(term.do)).isdisjoint(variables_of(seen)) and term.do:
            yield Product((replace(term, given=term.given + seen), share))
        if not isinstance(term, Expectation):
            yield replace(term, targets=term.targets + seen)
            return
        if (domain := self.domain(base(term.outcome))) is not None and len(domain) <= _MOST_SUMMED:
            states = ((state, value) for state, value in zip(domain.states, domain.values(), strict=True) if value)
            parts = [(replace(share, targets=(Event(term.outcome, "=", state), *seen)), y) for state, y in states]
            yield _sum([product([Number(y), joint]) for joint, y in parts])
        yield Product((replace(term, given=term.given + seen), share))

    def _with_the_unseen(self, term: Term, part: Expression, share: Term) -> Ends:
        """Add the other units. If they lack only a covariate, those who had the treatment still show its result."""
        unseen = tuple(event._replace(state="1") for event in share.targets)
        if term.do and len(unseen) == 1 and unseen[0].variable not in self.graph.descendants(variables_of(term.do)):
            shown = Probability(term.do + unseen, term.given)
            further = Product((type(term)(term.targets, term.do + unseen + term.given), shown))
            is_fixed = self.graph.descendants(variables_of(term.do)).isdisjoint(variables_of(term.given))
            if is_fixed and self._are_identified([further]):
                return self._padded(term, Addition((part, further)), Addition((share, shown)))
        return self._padded(term, part, share)

    def _natural(self, term: Term, complete: Events = ()) -> Ends:
        """Give Manski's bounds: the outcome is seen in those who had the treatment, and may be any in the others.

        With gaps, it is seen only where they are `complete` too.
        """
        affected = self.graph.descendants(variables_of(term.do)).union(self.graph.missing if complete else ())
        earlier = tuple(event for event in term.given if event.variable not in affected)
        later, took = tuple(event for event in term.given if event.variable in affected), term.do + complete
        if not took:
            raise Unbounded
        share: Expression = Probability(took + later, earlier)
        if later:  # at worst, all who did not take the treatment would join the group under it
            share = Quotient((share, Addition((share, difference(ONE, Probability(took, earlier))))))
        return self._padded(term, Product((type(term)(term.targets, took + term.given), share)), share)

    def _padded(self, term: Term, seen: Expression, share: Expression) -> Ends:
        """Add to what some `share` of the units contribute the least, and the most, that the others could."""
        values = self._range(term)
        low, high = (
            Addition((seen, product([Number(end), difference(ONE, share)]))) if end else seen
            for end in (values[0], values[-1])
        )
        return low, high

    def _crossing(self, term: Term) -> Ends:
        if isinstance(term, Expectation):  # a mean is a sum of tail probabilities
            if (domain := self.domain(base(term.outcome))) is None:
                return Number(self._range(term)[0]), Number(self._range(term)[-1])
            values = sorted(domain.values())
            steps = [
                Product(
                    (Number(high - low), Probability((Event(term.outcome, ">=", spell(high)),), term.given, term.do))
                )
                for low, high in pairwise(values)
            ]
            return self.ends(Addition((Number(values[0]), *steps)))
        settings = {event.variable.settings for event in term.events if isinstance(event.variable, Potential)}
        treatments = {v for world in settings for v, _ in world}
        nested = any(isinstance(state, Potential) for world in settings for _, state in world)
        if term.do or term.free or nested or len(treatments) != 1 or not (domain := self.domain(x := treatments.pop())):
            raise Unbounded
        affected = self.graph.descendants(x)
        group = tuple(event for event in term.given if base(event.variable) not in affected)
        rest = tuple(event for event in term.given if event not in group)
        top = self._joint(term.targets + rest, group, domain)
        if not rest:
            return top
        low, high = self.ends(Probability(rest, group))
        return Quotient((top[0], high)), Minimum((ONE, Quotient((top[1], low))))

    def _joint(self, events: Events, group: Events, treatment: Domain) -> Ends:
        """Bound the probability of events in several worlds, for each natural state of the treatment in turn."""
        x, allowed = treatment.variable, [True] * len(treatment)
        worlds: dict[int | None, list[Event]] = {}
        for event in events:
            v = event.variable
            if v == x:
                allowed = [
                    a and b for a, b in zip(allowed, treatment.where(event.relation, event.state or ""), strict=True)
                ]
            else:
                world = treatment.index(v.settings[0][1]) if isinstance(v, Potential) and v.settings else None
                worlds.setdefault(world, []).append(event._replace(variable=base(v)))
        lows: list[Expression] = []
        highs: list[Expression] = []
        for natural in (i for i, fits in enumerate(allowed) if fits):
            took = Event(x, "=", treatment.states[natural])
            share = Probability((took,), group)
            factual = Probability((*worlds.get(None, ()), *worlds.get(natural, ()), took), group)
            parts: list[Ends] = [(factual, factual)] if factual != share else []
            for world, in_world in worlds.items():
                if world is not None and world != natural:
                    other = {x: treatment.states[world]}
                    moved = tuple(event._replace(variable=under(event.variable, other)) for event in in_world)
                    part = in_one_world(Probability((*moved, took), group), self.graph)
                    parts.append((part, part) if self.identified(part) else (ZERO, share))
            excess = [Negation((share,))] * (len(parts) - 1)
            lows.append(
                _sum([low for low, _ in parts] or [share])
                if not excess
                else Maximum((ZERO, _sum([low for low, _ in parts] + excess)))
            )
            highs.append(Minimum(tuple(high for _, high in parts)) if excess else parts[0][1] if parts else share)
        return _sum(lows), _sum(highs)


def _sum(operands: Sequence[Expression]) -> Expression:
    operands = [operand for operand in operands if operand != ZERO]
    return Addition(tuple(operands)) if len(operands) > 1 else operands[0] if operands else ZERO
