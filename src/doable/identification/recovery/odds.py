"""The conditional odds ratio, which survives selection on the outcome by its symmetry (Bareinboim & Pearl 2012)."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from doable.algebra.expression import (
    Effect,
    Event,
    Events,
    Expression,
    Probability,
    Product,
    Quotient,
    Term,
    variables_of,
    without_log_or_exp,
)
from doable.algebra.proof import Step
from doable.algebra.rewrite import factors_of
from doable.identification.derivation import Derivation, by_probability
from doable.identification.recovery.sampling import NOTHING, Nodes, Sampling


class OddsRatio(NamedTuple):
    """The odds ratio of two `outcomes` between two `treatments`, which are set if it is `causal`, in a group."""

    outcomes: tuple[Event, Event]
    treatments: tuple[Event, Event]
    given: Events
    causal: bool

    def cells(self) -> list[tuple[Event, Event]]:
        """List the outcome and the treatment of each factor, the numerator's first."""
        return [(self.outcomes[i], self.treatments[j]) for i, j in ((0, 0), (1, 1), (1, 0), (0, 1))]

    def risks(self, causal: bool, more: Events = ()) -> list[Term]:
        """Write each factor as the probability of its outcome."""
        return [
            Probability((y,), self.given, (x,)) if causal else Probability((y,), (x, *self.given, *more))
            for y, x in self.cells()
        ]

    def exposures(self, more: Events = ()) -> list[Term]:
        """Write each factor as the probability of its treatment."""
        return [Probability((x,), (y, *self.given, *more)) for y, x in self.cells()]


def _cross_product(terms: list[Term]) -> Expression:
    return Quotient((Product(tuple(terms[:2])), Product(tuple(terms[2:]))))


def _powers(expression: Expression, sign: int = 1) -> Iterator[tuple[Expression, int]]:
    if isinstance(expression, Quotient):
        yield from _powers(expression.operands[0], sign)
        yield from _powers(expression.operands[1], -sign)
    elif isinstance(expression, Product):
        yield from (power for factor in factors_of(expression) for power in _powers(factor, sign))
    else:
        yield expression, sign


def as_odds_ratio(asked: Expression, question: Expression, pairs: Mapping[str, tuple[str, str]]) -> OddsRatio | None:
    """Recognise `OR(X -> Y | z)`, whose expansion is `question`, or a cross-product of four probabilities."""
    measure, terms = without_log_or_exp(asked), question.terms()
    if any(term.counterfactual or term.population for term in terms):
        return None
    if isinstance(measure, Effect):
        if measure.kind != "OR":
            return None
        occurs, absent = (Event(measure.outcome, "=", state) for state in pairs[measure.outcome])
        return OddsRatio((occurs, absent), (terms[0].do[0], terms[-1].do[0]), measure.given, True)
    powers = list(_powers(measure))
    above = [term for term, sign in powers if sign > 0 and isinstance(term, Probability)]
    if len(powers) != 4 or len(above) != 2 or any(len(term.targets) != 1 for term in above):
        return None
    shared = tuple(event for event in above[0].given if event in above[1].given)
    own = [[event for event in term.do + term.given if event not in shared] for term in above]
    if any(len(events) != 1 for events in own):
        return None
    found = OddsRatio((above[0].targets[0], above[1].targets[0]), (own[0][0], own[1][0]), shared, bool(above[0].do))

    def key(term: Expression) -> object:
        return isinstance(term, Probability) and (term.targets, frozenset(term.given), term.do)

    expected = set(zip(map(key, found.risks(found.causal)), (1, 1, -1, -1), strict=True))
    single = len(variables_of(found.outcomes)) == len(variables_of(found.treatments)) == 1
    return found if single and expected == {(key(term), sign) for term, sign in powers} else None


def by_symmetry(ratio: OddsRatio, sampling: Sampling) -> Derivation | None:
    """Recover an odds ratio, if each indicator is independent of the treatment given the outcome, or the reverse."""
    y, x, z = (frozenset(variables_of(events)) for events in (ratio.outcomes, ratio.treatments, ratio.given))
    needed = sampling.needs(y | x | z) - sampling.seen_in(ratio.given)
    if any(event.relation != "=" for event in ratio.treatments + ratio.outcomes + ratio.given):
        return None
    if len(y | x | z | needed) < 2 + len(z) + len(needed) or (ratio.causal and not sampling.allows(2, y, x, z)):
        return None
    by_outcome = frozenset(node for node in needed if sampling.independent(x, {node}, y | z))
    if not sampling.independent(y, needed - by_outcome, x | z | by_outcome):
        return None
    first, both = sampling.seen_events(by_outcome), sampling.seen_events(needed)

    def moved(
        rule: int, starts: list[Term], ends: list[Term], targets: Nodes, nodes: Nodes, w: Nodes
    ) -> Iterator[Step]:
        parts = [Derivation(end, [sampling.step(rule, end, targets, nodes, w, NOTHING)].copy) for end in ends]
        return by_probability(_cross_product(starts), parts if nodes else [])

    def steps() -> Iterator[Step]:
        yield from moved(2, ratio.risks(ratio.causal), ratio.risks(False), y, x if ratio.causal else NOTHING, z)
        yield from moved(1, ratio.exposures(), ratio.exposures(first), x, by_outcome, y | z)
        yield from moved(
            1, ratio.risks(False, first), ratio.risks(False, both), y, needed - by_outcome, x | z | by_outcome
        )

    return Derivation(_cross_product(ratio.risks(False, both)), steps)


def around(asked: Expression, inner: Derivation) -> Derivation:
    """Put the `log` and `exp` that a question has around it around each line of a derivation."""

    def wrapped(line: Expression, shell: Expression = asked) -> Expression:
        return line if without_log_or_exp(shell) is shell else shell.map(lambda child: wrapped(line, child))

    return Derivation(
        wrapped(inner.formula), lambda: (replace(s, expression=wrapped(s.expression)) for s in inner.steps())
    )
