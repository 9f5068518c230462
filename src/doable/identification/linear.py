"""Effects that instruments identify if the outcome is linear in the treatment."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations, permutations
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
    Quotient,
    Term,
    Value,
    difference,
    opened,
    variables_of,
)
from doable.algebra.rewrite import ONE, product, summed
from doable.core.states import TRUTH, as_number
from doable.graph.graph import Graph
from doable.identification.adjustment import as_intervention
from doable.identification.instrumental_sets import Equation, equations_for


def _slope_formula(equation: Equation, regressor: str, group: Events) -> Expression:
    """Write a slope as two-stage least squares finds it, by Cramer's rule. Each mean is a linear regression.

    For one instrument this is the Wald ratio. With more instruments than regressors, the first stages stand in.
    """
    covariates, instruments = opened(equation.covariates), opened(equation.instruments)
    is_exact = len(instruments) == len(equation.regressors)

    def mean(variable: str, conditions: Events) -> Expectation:
        return Expectation(opened([variable]), conditions + covariates + group)

    def response(variable: str, source: str) -> Expression:
        if is_exact and variable in equation.instruments:
            return Number(float(variable == source))
        if is_exact:
            others = opened(v for v in equation.instruments if v != source)
            over = others + covariates
            factors = [difference(*(mean(variable, (Event(source, "=", state), *others)) for state in "10"))]
        else:
            over = instruments + covariates
            own, fitted = (Value(v) if v in equation.instruments else mean(v, instruments) for v in (source, variable))
            factors = [difference(own, mean(source, ())), fitted]
        return summed(over, product([*factors, *[Probability(over, group)] * bool(over)]))

    def determinant(variables: list[str]) -> Expression:
        terms: list[Expression] = []
        for order in permutations(range(len(variables))):
            sources = equation.instruments if is_exact else equation.regressors
            factors = [response(variables[i], source) for i, source in zip(order, sources, strict=True)]
            if Number(0.0) not in factors:
                term = product([factor for factor in factors if factor != ONE])
                terms.append(Negation((term,)) if sum(a > b for a, b in combinations(order, 2)) % 2 else term)
        return _total(sorted(terms, key=lambda term: isinstance(term, Negation)))

    numerator = determinant([equation.outcome if v == regressor else v for v in equation.regressors])
    divisor = determinant(list(equation.regressors))
    return numerator if divisor == ONE else Quotient((numerator, divisor))


def _total(terms: list[Expression]) -> Expression:
    return Addition(tuple(terms)) if len(terms) > 1 else terms[0] if terms else Number(0.0)


def _dose(event: Event) -> float | None:
    """Give a treatment's value as a number, if it has a state that is one."""
    state = event.state or ""
    return TRUTH.get(state.casefold(), as_number(state))


class Instrumented(NamedTuple):
    """A `term` whose slopes some `equations` give. `among` is the treatment that its units had, if any."""

    term: Term
    equations: tuple[Equation, ...]
    among: Events

    def slope(self, treatment: str, outcome: str) -> Expression | None:
        """Write a treatment's effect on a variable, with the other treatments held; None if it has none."""
        if outcome == treatment:
            return ONE
        if (equation := next((e for e in self.equations if e.outcome == outcome), None)) is None:
            return None
        paths = [
            product([_slope_formula(equation, v, self.term.given), *[earlier] * (earlier != ONE)])
            for v in equation.regressors
            if (earlier := self.slope(treatment, v)) is not None
        ]
        return _total(paths) if paths else None

    def along(self, steps: Mapping[str, Expression]) -> list[Expression]:
        """Write what a step in each of some treatments adds to the outcome."""
        slopes = {treatment: self.slope(treatment, self.equations[-1].outcome) for treatment in steps}
        return [product([steps[treatment], slope]) for treatment, slope in slopes.items() if slope is not None]

    def formula(self) -> Expression:
        """Write E[Y | do(X=x)] as E[Y] + (x - E[X]) * slope."""
        group, distances = self.among + self.term.given, {}
        for event in self.term.do:
            dose = Value(event.variable) if (number := _dose(event)) is None else Number(number)
            distances[event.variable] = difference(dose, Expectation(opened([event.variable]), group))
        return Addition((Expectation(opened([self.equations[-1].outcome]), group), *self.along(distances)))


def instrumented(term: Term, graph: Graph, linear: bool = True) -> Instrumented | None:
    """Find instruments for a mean. Unless the whole model is `linear`, only the treatments have slopes."""
    if not isinstance(term, Expectation) or term.population or graph.undirected:
        return None
    if (intervention := as_intervention(term, graph)) is None or not intervention[0].do:
        return None
    plain, among = intervention
    x, conditions = frozenset(variables_of(plain.do)), frozenset(variables_of(plain.given))
    if not conditions.isdisjoint(graph.descendants(x)):
        return None
    if (found := equations_for(graph, x, plain.targets[0].variable, conditions, linear)) is None:
        return None
    held = {event.variable for event in plain.given if event.relation == "="}
    equations = tuple(e._replace(covariates=tuple(v for v in e.covariates if v not in held)) for e in found)
    return Instrumented(plain, equations, among)


def linear_formula(
    question: Expression, formulas: Mapping[Term, Expression], slopes: Mapping[Term, Instrumented]
) -> Expression:
    """Put formulas in place of a question's terms. The difference of two on one line is a multiple of its slope."""
    match question:
        case Term():
            return formulas[question]
        case Addition((Term() as first, Negation((Term() as second,)))) if first in slopes and second in slopes:
            high, low = slopes[first], slopes[second]
            pairs = list(zip(high.term.do, low.term.do, strict=False))
            is_one_line = high._replace(term=replace(high.term, do=low.term.do)) == low
            if is_one_line and all(a.variable == b.variable and None not in (a.state, b.state) for a, b in pairs):
                doses = {a.variable: (_dose(a), _dose(b)) for a, b in pairs if a != b}
                steps = {v: Number(1.0 if a is None or b is None else a - b) for v, (a, b) in doses.items()}
                if parts := high.along(steps):
                    return _total(parts)
    return question.map(lambda child: linear_formula(child, formulas, slopes))
