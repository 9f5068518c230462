"""Any other identified mean under linearity, such as a front door or a natural effect: least squares throughout.

In a linear model a mean depends on the first two moments alone, so it is the one that a normal distribution with
the sample's moments would have. There each conditional is a least-squares regression, and its density is a
quadratic form: a product adds the forms, a quotient subtracts them, and a sum takes a Schur complement.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from doable.algebra.expression import (
    Events,
    Expectation,
    Expression,
    Probability,
    Product,
    Quotient,
    Sum,
    Term,
    Value,
    mentioned,
    variables_of,
)
from doable.algebra.influence import Influence
from doable.algebra.rewrite import assigned, factors_of, substitute
from doable.core.arrays import Floats
from doable.core.errors import DoableError
from doable.core.leverage import Residuals
from doable.core.names import base, counted
from doable.core.notes import remark, warning
from doable.estimation.cell_estimates import estimate_from_cells
from doable.estimation.estimands.effects import LINEAR
from doable.estimation.estimands.scale import treatments_of
from doable.estimation.fit import TermFit
from doable.estimation.groups import rows_with
from doable.estimation.linear import NOT_A_MEAN, cell_of, is_mean, outcome_numbers, split_conditions
from doable.estimation.parametric import FEWEST_SPARE_UNITS, MainTerms, fixed_effects_on, projection_on
from doable.estimation.plans import Plan, Refusal
from doable.estimation.sample import Sample
from doable.estimation.subgroups import within_subgroup
from doable.estimation.targets import Target

_MOST_COLUMNS = 60  # the derivative by every moment takes time and memory in the fourth power of this
_STEP = 1e-5  # of a standardised moment, for a numerical derivative
_RIDGE = 1e-10  # on the diagonal of the moments, so that collinear covariates still have a density

_LEAST_SQUARES = remark("linear_formula", "least squares for each conditional mean of the formula")
_CONSTANT = warning("collinear", "There is no slope, as {variables} does not vary in a group that is asked about.")


def plan(target: Target, sample: Sample) -> Plan | Refusal:
    """Plan a mean whose formula is made of sums, products and quotients."""
    term, formula = target.term, target.formula
    if not sample.observational:
        return Refusal("it takes the data of several studies")
    if not is_mean(term, sample):
        return Refusal(NOT_A_MEAN)
    events = [event for node in formula.walk() if isinstance(node, Sum) for event in node.over]
    events += [event for part in formula.terms() for event in part.events]
    is_density = all(isinstance(node, Term | Sum | Product | Quotient | Value) for node in formula.walk())
    if not is_density or any(event.relation != "=" for event in events):
        return Refusal("its formula is no chain of regressions")
    # Within each state of a variable that has no causes, the formula holds with the same slopes.
    roots = [v for v in mentioned(formula) if v not in {*mentioned(term), *formula.free} and _is_root(v, target)]
    terms = MainTerms(sample.data, mentioned(formula), absorbable=roots, most=_MOST_COLUMNS // 3)
    if terms.width > _MOST_COLUMNS:
        return Refusal(
            f"its formula has {terms.width - 1} numbers and indicators, and at most {_MOST_COLUMNS} are taken"
        )
    return Plan(lambda sample: _fit(term, formula, terms, sample))


def _is_root(variable: str, target: Target) -> bool:
    graph = target.graph
    return graph is not None and not graph.parents(variable) and not any(variable in pair for pair in graph.bidirected)


def _fit(term: Term, formula: Expression, terms: MainTerms, sample: Sample) -> TermFit:
    axes = tuple(map(base, term.free))
    sample.findings.add(_LEAST_SQUARES, LINEAR)
    cells = [_cell(term, formula, states, terms, sample) for states in sample.cells(axes)]
    return TermFit(estimate_from_cells(term, axes, cells, sample))


def _cell(
    term: Term, formula: Expression, states: dict[str, str], terms: MainTerms, sample: Sample
) -> tuple[float, Influence] | None:
    """Give one cell's value and influence function. As under adjustment, a subgroup has lines of its own."""
    data, outcome, name = sample.data, term.targets[0], base(term.targets[0].variable)
    subgroup = split_conditions(assigned(term.given, states), sample)[0]
    narrowed = within_subgroup(formula, frozenset(variables_of(subgroup)), treatments_of(term), sample.request.graph)
    formula, subgroup = (formula, ()) if narrowed is None else (narrowed, subgroup)
    rows = rows_with(data, subgroup)
    fixed_effects = fixed_effects_on(terms.groupings, data, rows)
    units, rank = float(data.counts @ rows), terms.width + max(fixed_effects.rank - 1, 0)
    if units - rank < FEWEST_SPARE_UNITS:
        raise DoableError(f"{counted(units, 'row')} are too few for {counted(rank, 'coefficient')}")
    if constant := [v for v in treatments_of(term) if v in terms.columns and not np.ptp(data[v].cells[rows])]:
        sample.findings.add(_CONSTANT.about(*constant))
        return None
    matrix, total = terms.matrix({}), data.mass @ rows
    gaps = fixed_effects.group_gaps(matrix.T).T
    design = matrix - gaps
    moments = (design.T * (data.mass * rows)) @ design / total + _RIDGE * np.eye(terms.width)
    upper = np.triu_indices(terms.width)
    steps = np.zeros((len(upper[0]), *moments.shape))
    steps[np.arange(len(steps)), upper[0], upper[1]] = steps[np.arange(len(steps)), upper[1], upper[0]] = _STEP
    normal = _Normal(np.concatenate([[moments], moments + steps, moments - steps]), terms, name, sample)
    means = normal.mean(substitute(formula, states))
    gradient = np.zeros(moments.shape)
    gradient[upper] = np.subtract(*means[1:].reshape(2, -1)) / (2 * _STEP)
    influence = rows * (((design @ gradient) * design).sum(1) - (gradient * moments).sum()) / total
    curvature = (gradient + gradient.T) / total
    if terms.absorbed:  # the fixed effects still move the means
        influence += rows * (gaps @ (curvature @ moments[0]))
    # The outcome's column in the design is a rescaling of the number that is asked for.
    numbers = outcome_numbers(term, outcome._replace(state=states.get(name, outcome.state)), sample)
    column = matrix[:, terms.columns[name]][:, 0]
    low, high = column.argmin(), column.argmax()
    scale = (numbers[high] - numbers[low]) / (column[high] - column[low] or 1)
    parts = tuple(_regression_residuals(formula, subgroup, design, curvature, terms, sample))
    return float(numbers[low] + scale * (means[0] - column[low])), Influence(influence, residuals=parts).scaled(scale)


def _regression_residuals(
    formula: Expression, subgroup: Events, design: Floats, curvature: Floats, terms: MainTerms, sample: Sample
) -> Iterator[Residuals]:
    """Yield each regression's part in an estimate whose derivative by the `design` is `design @ curvature`."""
    data, rows = sample.data, rows_with(sample.data, subgroup)
    regressors = {
        v: variables_of(term.given) for term in formula.terms() if term.given for v in variables_of(term.targets)
    }
    for variable, given in regressors.items():
        fit = partial(projection_on, design.T[[0, *terms.places(given)]], data, rows, terms.groupings)
        projection = sample.shared(("regression on", given, subgroup, *terms.absorbed), fit)
        for place in terms.places([variable]):
            derivative = design @ curvature[place]
            loadings = rows * (derivative - projection.residuals(derivative))
            scores = loadings * projection.residuals(design[:, place])
            yield Residuals((variable, place, subgroup), scores, loadings, projection)


class _Normal:
    """Formulas under a stack of normal distributions, each given by the `moments` of some main terms.

    A quadratic form is over the main terms and one place more, which holds the outcome whose mean is wanted.
    """

    def __init__(self, moments: Floats, terms: MainTerms, outcome: str, sample: Sample) -> None:
        self._moments, self._terms, self._outcome, self._data = moments, terms, outcome, sample.data

    def mean(self, formula: Expression) -> Floats:
        """Give the outcome's mean. Any variable that the formula leaves open does not matter, and is held at 0."""
        form = self._form(formula, averaged=False)
        return np.asarray(-form[:, -1, 0] / form[:, -1, -1])

    def _form(self, expression: Expression, averaged: bool) -> Floats:
        """Give minus twice the log density. `averaged` says that an enclosing sum takes the outcome's mean."""
        if isinstance(expression, Term):
            return self._conditional(expression, averaged)
        if isinstance(expression, Quotient):
            return np.asarray(np.subtract(*(self._form(part, averaged) for part in expression.children)))
        if not isinstance(expression, Sum):
            factors = [factor for factor in expression.children if not isinstance(factor, Value)]
            return np.asarray(np.sum([self._form(factor, averaged) for factor in factors], 0))
        over, averages = variables_of(expression.over), Value(self._outcome) in factors_of(expression.body)
        form = self._form(expression.body, averages or (averaged and self._outcome not in over))
        gone = self._terms.places([v for v in over if not (averages and v == self._outcome)])
        return np.asarray(form - form[:, :, gone] @ np.linalg.solve(form[:, gone][:, :, gone], form[:, gone]))

    def _conditional(self, term: Term, averaged: bool) -> Floats:
        moments, width = self._moments, self._terms.width
        targets, given = (
            self._terms.places(variables_of(term.targets)),
            [0, *self._terms.places(variables_of(term.given))],
        )
        slopes = np.linalg.solve(moments[:, given][:, :, given], moments[:, given][:, :, targets])
        covariance = moments[:, targets][:, :, targets] - moments[:, targets][:, :, given] @ slopes
        residual = np.zeros((len(moments), len(targets), width + 1))
        residual[:, np.arange(len(targets)), targets] = 1
        residual[:, :, given] -= slopes.transpose(0, 2, 1)
        for variable, _, state in term.events:
            columns = self._terms.columns[variable]
            is_asked = isinstance(term, Expectation) or (isinstance(term, Probability) and state is not None)
            if variable == self._outcome and (averaged or is_asked):
                residual[:, :, -1:] += residual[:, :, columns]
            elif state is not None:
                held = self._terms.block(variable, cell_of(self._data[variable], state))[0]
                residual[:, :, 0] += residual[:, :, columns] @ held
            else:
                continue
            residual[:, :, columns] = 0
        return np.asarray(residual.transpose(0, 2, 1) @ np.linalg.solve(covariance, residual))
