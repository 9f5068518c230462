"""Slopes that are identified only if the model is linear."""

from typing import NamedTuple

from doable.algebra.expression import (
    Effect,
    Event,
    Expectation,
    Expression,
    Number,
    Probability,
    Quotient,
    difference,
    opened,
)
from doable.algebra.rewrite import product, summed
from doable.core.states import as_number
from doable.graph.adjustment import back_door_set
from doable.graph.criteria import instrument_covariates, instruments
from doable.graph.graph import Graph

LINEAR = "The outcome is linear in the treatment and the covariates, with the same slope for all (linear)."


class Slope(NamedTuple):
    """The slope of `outcome` on `treatment`, from `instruments` given `covariates`. A treatment may be its own."""

    treatment: str
    outcome: str
    instruments: tuple[str, ...]
    covariates: tuple[str, ...]

    def formula(self, contrast: Expression) -> Expression:
        """Write a contrast of two treatments as a multiple of the Wald ratio of the first instrument."""
        over = opened(self.covariates)

        def shift(variable: str) -> Expression:
            means = (Expectation(opened([variable]), (Event(self.instruments[0], "=", state), *over)) for state in "10")
            return summed(over, product([difference(*means), *[Probability(over)] * bool(over)]))

        return product([Number(step_of(contrast)), Quotient((shift(self.outcome), shift(self.treatment)))])


def step_of(contrast: Expression) -> float:
    """Give the distance between the two treatments of a contrast; 1 if they are words."""
    high, low = (as_number(term.do[0].state or "") for term in contrast.terms())
    return 1.0 if high is None or low is None else high - low


def _plain_effect(question: Expression, graph: Graph) -> Effect | None:
    plain = isinstance(question, Effect) and question.kind == "ATE" and not question.given
    return (
        question
        if plain and isinstance(question, Effect) and not (graph.marked("selected") or graph.undirected)
        else None
    )


def adjusted(question: Expression, graph: Graph) -> Slope | None:
    """Find the covariates with which least squares gives an ATE."""
    if (effect := _plain_effect(question, graph)) is None:
        return None
    x, y = effect.treatment, effect.outcome
    found = back_door_set(graph, {x}, {y}, set(), efficient=True) if y in graph.descendants(x) else None
    return None if found is None else Slope(x, y, (x,), graph.sort(found))


def instrumented(question: Expression, graph: Graph) -> Slope | None:
    """Find the instrument for an ATE that needs the fewest covariates, and all others that are valid with those."""
    if (effect := _plain_effect(question, graph)) is None:
        return None
    x, y = frozenset([effect.treatment]), frozenset([effect.outcome])
    if not (found := list(instruments(graph, x, y))):
        return None
    given = min((own for _, own in found), key=len)
    valid = [z for z, _ in found if z not in given and instrument_covariates(graph, z, x, y, given) == frozenset()]
    return Slope(effect.treatment, effect.outcome, graph.sort(valid)[::-1], graph.sort(given))
