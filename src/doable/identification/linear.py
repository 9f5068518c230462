"""Effects that an instrument identifies if the outcome is linear in the treatment."""

from collections.abc import Mapping
from typing import NamedTuple

from doable.algebra.expression import (
    Addition,
    Event,
    Events,
    Expectation,
    Expression,
    Negation,
    Number,
    Probability,
    Product,
    Quotient,
    Term,
    Value,
    difference,
    opened,
    variables_of,
)
from doable.algebra.rewrite import product, summed
from doable.core.states import TRUTH, as_number
from doable.graph.criteria import instrument_covariates
from doable.graph.graph import Graph
from doable.identification.adjustment import as_intervention


class Slope(NamedTuple):
    """The slope of `outcome` on `treatment` in a `group`, from `instruments` given `covariates`."""

    treatment: str
    outcome: str
    instruments: tuple[str, ...]
    covariates: tuple[str, ...]
    group: Events

    def formula(self) -> Expression:
        """Write the slope as two-stage least squares finds it, each mean being a linear regression.

        For one instrument this is the Wald ratio. For several, the first stage is the one instrument.
        """
        covariates, instruments = opened(self.covariates), opened(self.instruments)

        def mean(variable: str, conditions: Events) -> Expectation:
            return Expectation(opened([variable]), conditions + covariates + self.group)

        def response(variable: str) -> Expression:
            if len(instruments) == 1:
                over = covariates
                factors = [difference(*(mean(variable, (Event(self.instruments[0], "=", state),)) for state in "10"))]
            else:
                over = instruments + covariates
                first_stage = difference(mean(self.treatment, instruments), mean(self.treatment, ()))
                factors = [first_stage, mean(variable, instruments)]
            return summed(over, product([*factors, *[Probability(over, self.group)] * bool(over)]))

        return Quotient((response(self.outcome), response(self.treatment)))


class Instrumented(NamedTuple):
    """A `term` that sets the treatment of a `slope`. `among` is the treatment that its units had, if any."""

    term: Term
    slope: Slope
    among: Events

    @property
    def dose(self) -> float | None:
        """The treatment's value as a number, if it has a state that is one."""
        state = self.term.do[0].state or ""
        return TRUTH.get(state.casefold(), as_number(state))

    def formula(self) -> Expression:
        """Write E[Y | do(X=x)] as E[Y] + (x - E[X]) * slope."""
        slope, group = self.slope, self.among + self.slope.group
        dose = Value(slope.treatment) if self.dose is None else Number(self.dose)
        distance = difference(dose, Expectation(opened([slope.treatment]), group))
        return Addition((Expectation(opened([slope.outcome]), group), Product((distance, slope.formula()))))


def instrumented(term: Term, graph: Graph) -> Instrumented | None:
    """Find the instrument for a mean that needs the fewest covariates, and all others that are valid with those."""
    if not isinstance(term, Expectation) or term.population or graph.undirected:
        return None
    if (intervention := as_intervention(term, graph)) is None or len(intervention[0].do) != 1:
        return None
    plain, among = intervention
    treatment, outcome = plain.do[0].variable, plain.targets[0].variable
    x, y, conditions = frozenset([treatment]), frozenset([outcome]), frozenset(variables_of(plain.given))
    candidates = [v for v in graph.observed if v not in x | y | conditions]
    needs = {z: needed for z in candidates if (needed := instrument_covariates(graph, z, x, y, conditions)) is not None}
    if not needs:
        return None
    covariates = min(needs.values(), key=len) | conditions
    valid = [
        z for z in needs if z not in covariates and instrument_covariates(graph, z, x, y, covariates) == frozenset()
    ]
    held = {event.variable for event in plain.given if event.relation == "="}
    slope = Slope(treatment, outcome, graph.sort(valid)[::-1], graph.sort(covariates - held), plain.given)
    return Instrumented(plain, slope, among)


def linear_formula(
    question: Expression, formulas: Mapping[Term, Expression], slopes: Mapping[Term, Instrumented]
) -> Expression:
    """Put formulas in place of a question's terms. The difference of two on one line is a multiple of its slope."""
    match question:
        case Term():
            return formulas[question]
        case Addition((Term() as first, Negation((Term() as second,)))) if first in slopes and second in slopes:
            high, low = slopes[first], slopes[second]
            if (high.slope, high.among) == (low.slope, low.among) and None not in (
                high.term.do[0].state,
                low.term.do[0].state,
            ):
                step = 1.0 if high.dose is None or low.dose is None else high.dose - low.dose
                return product([Number(step), high.slope.formula()])
    return question.map(lambda child: linear_formula(child, formulas, slopes))
