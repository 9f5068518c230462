"""Ordinary least squares of the outcome on the treatments and covariates, within the subgroup that is asked about.

The estimate is the fitted line at the treatment's value and at the target's mean covariates, so an ATE is
a coefficient.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from doable.algebra.expression import Term, variables_of
from doable.algebra.influence import Estimate, Influence, added
from doable.algebra.notation import events_text
from doable.algebra.rewrite import assigned
from doable.algebra.table import ValueTable
from doable.core.arrays import Floats, Mask
from doable.core.leverage import Projection, Residuals
from doable.core.notes import remark
from doable.estimation.estimands.effects import LINEAR
from doable.estimation.fit import TermFit
from doable.estimation.groups import NO_UNITS, rows_with
from doable.estimation.linear import (
    COLLINEAR,
    NOT_A_MEAN,
    SLOPE,
    adjusted_for,
    cell_of,
    is_mean,
    outcome_numbers,
    split_conditions,
)
from doable.estimation.lone_unit import borrowing_factors
from doable.estimation.parametric import LinearModel, MainTerms
from doable.estimation.plans import Plan, Refusal
from doable.estimation.sample import Sample
from doable.estimation.targets import Target
from doable.identification.adjustment import Adjustment

_LEAST_SQUARES = remark("least_squares", "least squares")


class LinearMean(NamedTuple):
    """A mean that is `direction @ coefficients` of a `model` on some `terms`, averaged over the `target` rows."""

    model: LinearModel
    terms: MainTerms
    direction: Floats
    target: Mask
    adjustment: Adjustment


def plan(target: Target, sample: Sample) -> Plan | Refusal:
    """Plan a mean that adjustment identifies, or that is observed as it is."""
    adjustment, formula = target.adjustment, target.formula
    if adjustment is None and isinstance(formula, Term) and set(formula.free) <= set(target.term.free):
        adjustment = Adjustment(formula, variables_of(formula.given))
    if adjustment is None or not sample.observational:
        return Refusal("adjusting in the observational data does not identify it")
    if not is_mean(adjustment.term, sample):
        return Refusal(NOT_A_MEAN)
    return Plan(lambda sample: fit(adjustment, sample))


def fit(adjustment: Adjustment, sample: Sample) -> TermFit:
    """Estimate a term for each state of its open variables."""
    term = adjustment.term
    sample.findings.add(_LEAST_SQUARES, LINEAR)
    if adjustment.treatments:
        sample.findings.add(*adjusted_for(adjustment.covariates, term, sample))
    cells = [_line(adjustment, states, sample) for states in sample.cells(term.free)]
    shape, inputs = sample.shape(term.free), list[tuple[ValueTable, Callable[[Floats], Floats]]]()
    values, known = np.ones(len(cells)), np.array([cell is not None for cell in cells])
    # A cell is a common height, plus the slopes times a change. A contrast then never computes the height's error.
    for place, cell in enumerate(cells):
        if cell is not None:
            line, fitted, change = cell
            values[place] = fitted.height.value + change @ line.model.coefficients
            inputs += (
                (fitted.height, partial(_back, place, np.ones(()))),
                (fitted.slopes, partial(_back, place, change)),
            )
    low, high = (np.where(known, values, end).reshape(shape) for end in (-np.inf, np.inf))
    table = ValueTable(term.free, values.reshape(shape), None if known.all() else (low, high), tuple(inputs))
    return TermFit(table, lines=[cell[0] for cell in cells if cell])


def _back(place: int, factor: Floats, gradient: Floats) -> Floats:
    return np.asarray(np.ravel(gradient)[place] * factor)


class _Fitted:
    """A model's `slopes`, and the `height` of its line at the `centre` of some target rows, with the `held` variables
    fixed at their means.

    `unshifted` is that centre before fixed effects were taken out of the columns.
    """

    def __init__(
        self,
        adjustment: Adjustment,
        model: LinearModel,
        terms: MainTerms,
        held: tuple[str, ...],
        target: Mask,
        sample: Sample,
    ) -> None:
        term = adjustment.term
        self._data, self._model, self._target, self._outcome = sample.data, model, target, term.targets
        self._terms, self._held = terms, terms.places(held)
        self._borrowing = borrowing_factors(adjustment, model, terms, sample)
        self.shares = sample.data.mass * target
        self.shares /= self.shares.sum()
        self.centre, self.unshifted, height = model.means(self.shares)
        self.height = Estimate(term, ValueTable((), np.array(height)), sample.data.units, self._of_height)
        self.slopes = Estimate(term, ValueTable((SLOPE,), model.coefficients), sample.data.units, self._of_slopes)

    def _of_slopes(self, direction: Floats, shares: Floats | None = None) -> Influence:
        loadings = self._model.loadings(direction, shares)
        values = loadings * self._model.residuals
        if self._borrowing is not None:
            return Influence(values * self._borrowing)
        return Influence(values, residuals=(Residuals(self._outcome, values, loadings, self._model.projection),))

    def _of_height(self, gradient: Floats) -> Influence:
        """Give the influence through the coefficients, and through the target's rows."""
        data, model, averaging = self._data, self._model, self._target / (self._data.mass @ self._target)
        spread = self._terms.matrix({})[:, self._held] - self.unshifted[self._held]
        predictions = model.predict(model.design)[0] - spread @ model.coefficients[self._held]
        values = averaging * (predictions - self.height.value)
        mean = Projection(data.counts, data.weights * self._target, np.zeros(len(data), np.int64))
        part = Residuals(("predicted", self._outcome), values, averaging, mean)
        of_rows = Influence(values, 0.0, model.unfitted_effects(self.shares), (part,))
        return added(self._of_slopes(self.centre, self.shares), of_rows).scaled(float(gradient))


def _line(adjustment: Adjustment, states: dict[str, str], sample: Sample) -> tuple[LinearMean, _Fitted, Floats] | None:
    """Fit one cell's line, and give the change in its columns that the cell sets; None if the data do not settle it."""
    term, data = adjustment.term, sample.data
    subgroup, points = split_conditions(assigned(term.given, states), sample)
    outcome = term.targets[0]._replace(state=states.get(term.targets[0].variable, term.targets[0].state))
    in_subgroup = rows_with(data, subgroup)
    observed, target = in_subgroup & data.complete([outcome.variable]), in_subgroup & rows_with(data, adjustment.among)
    if not observed.any() or not target.any():
        sample.findings.add(NO_UNITS.about(events=events_text(adjustment.among + subgroup)))
        return None
    variables = adjustment.treatments + adjustment.covariates
    terms = sample.shared(
        ("terms of a line", adjustment.treatments, adjustment.covariates),
        lambda: MainTerms(data, variables, absorbable=adjustment.covariates),
    )
    model = sample.shared(
        ("line", type(term), outcome, terms, subgroup),
        lambda: LinearModel(terms.matrix({}), outcome_numbers(term, outcome, sample), data, observed, terms.groupings),
    )
    setting = {variable: cell_of(data[variable], state) for variable, _, state in assigned(term.do, states)} | points
    held = tuple(v for v in setting if v in terms.columns)
    fitted = sample.shared(
        ("fitted", model, adjustment.among, held), lambda: _Fitted(adjustment, model, terms, held, target, sample)
    )
    change = np.zeros(terms.width)
    for variable in held:
        change[terms.columns[variable]] = terms.block(variable, setting[variable])[0]
        change[terms.columns[variable]] -= fitted.unshifted[terms.columns[variable]]
    # A state whose rows all lack the outcome leaves the height in doubt, as an absorbed one does, but not the slopes.
    if not (model.determines(fitted.centre + change) or (held and model.determines(change))):
        where = f" among those with {events_text(subgroup)}" if subgroup else ""
        sample.findings.add(COLLINEAR.about(*setting, where=where))
        return None
    return LinearMean(model, terms, fitted.centre + change, target, adjustment), fitted, change
