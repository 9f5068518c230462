"""Quantiles from data, by inverting an estimated distribution function F(t) = P(Y<=t | do(...)).

F is estimated at a few thresholds like any other probability, so under adjustment it is doubly robust. As in Kallus,
Mao & Uehara 2024, a first fit finds the weighted sample's quantile (Firpo 2007), and the outcome is regressed only
near it. Between thresholds, F follows that weighted sample, with all its ties.

An interval inverts the confidence band of F (Woodruff 1952), and needs no density. That of a difference is the range
of the difference over the two distribution functions' joint confidence ellipse.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from math import hypot, inf
from typing import NamedTuple

import numpy as np

from doable.algebra.evaluation import evaluate
from doable.algebra.expression import Addition, Expression, Quantile, Term
from doable.algebra.influence import (
    Estimate,
    Influence,
    cell_gradients,
    combined_influence,
    normal_quantile,
    standard_error_of,
    standard_errors,
)
from doable.algebra.quantiles import ROUNDING, ordered_values
from doable.algebra.rewrite import cumulative, substitute
from doable.algebra.table import Span, ValueTable, add, multiply
from doable.core.arrays import Floats
from doable.core.errors import DoableError
from doable.core.names import quote, spell
from doable.core.notes import remark, warning
from doable.core.units import Units
from doable.data.column import Column
from doable.estimation.engine import fit_targets
from doable.estimation.estimands.estimand import Estimand
from doable.estimation.estimands.quantiles import QuantileTerm, quantile_term
from doable.estimation.fit import Fit, TermFit
from doable.estimation.plans import NoEstimator
from doable.estimation.plug_in import PlugIn
from doable.estimation.request import Request
from doable.estimation.tables import StudyTables
from doable.estimation.targets import Target

_MOST_ROUNDS = 12  # of fitting. Two suffice under adjustment; otherwise each round is a step of the secant method
# How many standard errors from a threshold F may be read. A weighted sample has F's shape; a raw one only roughly.
_REACH_IF_WEIGHTED, _REACH_IF_RAW = 1.5, 0.5
_ANGLES = np.linspace(0, 2 * np.pi, 120, endpoint=False)  # on the ellipse; its extent is then found to within 0.04%

_INVERTED = remark("quantiles", "quantiles by inverting the distribution function and its confidence band")
_UNSETTLED = warning("no_estimator", "There is no number, as the estimated distribution function is too erratic.")
_TOO_FAR_OUT = warning(
    "endless_quantile",
    "Too few units lie beyond the quantile of {variables} at {level:g} for its interval to end on that side.",
)


class Distribution(NamedTuple):
    """A quantile's `value`, the `heights` of F over its `support`, and the `fit` of F at the nearest threshold."""

    node: Quantile
    value: float
    support: Floats
    heights: Floats
    fit: TermFit


@dataclass(frozen=True, eq=False, repr=False)
class QuantileFit(Fit):
    """A fit that keeps the `distributions` of its single quantiles, where F is one term."""

    distributions: Mapping[Term, Distribution] = field(default_factory=dict)


def fit_quantiles(
    request: Request, estimand: Estimand, tables: StudyTables, identify: Callable[[Expression], Sequence[Target]]
) -> Fit:
    """Estimate a question that has quantiles. `identify` gives the targets of any expression in plain terms."""
    estimand = estimand.with_quantile_terms()
    terms = list(dict.fromkeys(estimand.question.terms()))
    wholes = [term for term in terms if isinstance(term, QuantileTerm)]
    nodes = dict.fromkeys(node for term in wholes for node in term.quantiles)
    inverses = {node: [_Inverse(cell, tables) for cell in _cells(node, tables)] for node in nodes}
    every = [inverse for cells in inverses.values() for inverse in cells]
    z = normal_quantile(request.level)
    for _ in range(_MOST_ROUNDS):
        needed = [inverse.at(threshold) for inverse in every for threshold in inverse.thresholds]
        plain = [term for term in terms if not isinstance(term, QuantileTerm)]
        fit = fit_targets(request, estimand, tables, identify(Addition((*needed, *plain))))
        for inverse in every:
            inverse.learn(fit)
        if not [inverse for inverse in every if inverse.refine(z)]:
            break
    else:
        raise NoEstimator(_UNSETTLED)
    fit.sample.findings.add(_INVERTED)
    for inverse in every:
        fit.sample.findings.add(*PlugIn(fit.sample).sparse_groups(inverse.table))
        if inverse.known and not np.isfinite(_projected([inverse], 0.0, z)).all():
            fit.sample.findings.add(_TOO_FAR_OUT.about(inverse.node.variable, level=inverse.node.level))
    fitted: dict[Term, TermFit] = {term: fit.terms[term] for term in plain}
    for term in (*wholes, *map(quantile_term, nodes)):
        parts = [inverses[node] for node in term.quantiles]
        arms = [arm for inverse in parts[0] if len(parts) == 1 and inverse.known for arm in inverse.arms]
        fitted[term] = TermFit(_estimate(term, list(zip(*parts, strict=True)), z, fit), arms)
    distributions: dict[Term, Distribution] = {
        quantile_term(node): distribution
        for node, cells in inverses.items()
        if not node.free and (distribution := cells[0].distribution)
    }
    return QuantileFit(**vars(replace(fit, terms=fitted)), distributions=distributions)


def _cells(node: Quantile, tables: StudyTables) -> Iterator[Quantile]:
    """Yield a quantile for each state of its open variables."""
    listed = []
    for variable in node.free:
        if (domain := tables.domain(variable)) is None:
            raise DoableError(f"{quote(variable)} takes too many values to list beside a quantile; give it a state")
        listed.append(domain.states)
    for states in product(*listed):
        yield replace(node, body=substitute(node.body, dict(zip(node.free, states, strict=True))))


def weighted_distribution(column: Column, weights: Floats) -> tuple[Floats, Floats]:
    """Give the distinct numbers of a column that have some weight, and the share of the weight at or below each."""
    if column.labels is not None:
        ordered_values(column.domain)
    rows = column.present & (weights > 0)
    support, places = np.unique(column.values[rows], return_inverse=True)
    shares = np.bincount(places, weights[rows]).cumsum()
    return support, shares / shares[-1:]


class _Inverse:
    """The quantile function of one distribution, near the level of a `node`.

    `thresholds` are where F is to be estimated next. The `table` is its estimate nearest the level.
    """

    def __init__(self, node: Quantile, tables: StudyTables) -> None:
        self.node, column = node, tables.column(node.variable)
        self._range, self._estimates, self._weighted = column.span, dict[float, float](), False
        self._support, self._shape = weighted_distribution(column, np.ones(len(column.cells)))
        self._heights = self._shape
        self.thresholds = [self._threshold(node.level)]

    def at(self, threshold: float) -> Expression:
        """Write F at a threshold."""
        return cumulative(self.node, "<=", spell(threshold))

    def learn(self, fit: Fit) -> None:
        """Take the estimates at the `thresholds`, and the weighted sample if the fit has one."""
        tables = {threshold: evaluate(self.at(threshold), fit) for threshold in self.thresholds}
        self._nearest = min(tables, key=lambda threshold: abs(tables[threshold].value - self.node.level))
        self.table, self.known = tables[self._nearest], all(table.known for table in tables.values())
        self.error = standard_errors(self.table)
        self._fit = fit.terms[term] if isinstance(term := self.at(self._nearest), Term) else None
        self.arms = self._fit.arms if self._fit else ()
        if not self.known:
            return
        self._estimates |= {threshold: float(table.value) for threshold, table in tables.items()}
        self._weighted = len(self.arms) == 1
        if self._weighted:
            data, arm = fit.sample.data, self.arms[0]
            weights = data.mass * arm.arm.rows(data).in_arm * arm.predictions.weight
        else:
            data = fit.sample.holder(self.node.variable)
            weights = data.mass
        self._support, self._shape = weighted_distribution(data[self.node.variable], weights)
        thresholds = sorted(self._estimates)
        shares = np.append(0, self._shape)[np.searchsorted(self._support, thresholds, "right")]
        heights = np.sort([self._estimates[threshold] for threshold in thresholds]).clip(0, 1)
        inside = (shares > 0) & (shares < 1)
        self._heights = np.interp(self._shape, [0, *shares[inside], 1], [0, *heights[inside], 1])

    def refine(self, z: float) -> bool:
        """Choose the next `thresholds`, and tell whether the quantile or its interval needs any new one."""
        if not self.known:
            return False
        level, error, new = self.node.level, float(self.error.size), []
        reach = error * (_REACH_IF_WEIGHTED if self._weighted else _REACH_IF_RAW)
        for wanted in (level, level - z * error, level + z * error):
            seen = [self._estimates[self._nearest]] if wanted == level else list(self._estimates.values())
            if 0 < wanted < 1 and min(abs(height - wanted) for height in seen) > reach:
                place = self._place(wanted)
                jumps = place > 0 and self._heights[place] - self._heights[place - 1] > reach
                new += self._support[place - jumps : place + 1].tolist()
        # The estimate nearest the level gives the influence function, so it must be in the last fit.
        closest = min(self._estimates, key=lambda threshold: abs(self._estimates[threshold] - level))
        new = [threshold for threshold in dict.fromkeys(new) if threshold not in self._estimates]
        self.thresholds = [closest, *new]
        return bool(new)

    def _place(self, level: float) -> int:
        return min(int(np.searchsorted(self._heights, level - ROUNDING)), len(self._support) - 1)

    def _threshold(self, level: float) -> float:
        return float(self._support[self._place(level)])

    def at_levels(self, levels: Floats) -> Floats:
        """Give some quantiles. Beyond 0 and 1, they are the ends of the outcome's range."""
        places = np.searchsorted(self._heights, levels - ROUNDING)
        return np.where(levels <= 0, self._range[0], np.append(self._support, self._range[1])[places])

    @property
    def value(self) -> float:
        """The quantile."""
        return self._threshold(self.node.level)

    @property
    def distribution(self) -> Distribution | None:
        """The estimate of F, if it is known and is one term."""
        if not (self.known and self._fit):
            return None
        return Distribution(self.node, self.value, self._support, self._heights, self._fit)

    def slope(self, z: float) -> float:
        """Give the mean slope of the quantile function across the confidence band."""
        step = z * float(self.error.size)
        return (self._threshold(self.node.level + step) - self._threshold(self.node.level - step)) / (2 * step or inf)


def _estimate(term: QuantileTerm, cells: Sequence[Sequence[_Inverse]], z: float, fit: Fit) -> Estimate:
    """Give a quantile, or a difference of two, in each cell."""
    axes = term.quantiles[0].free
    shape, signs = fit.sample.shape(axes), (1, -1)
    known = np.reshape([all(inverse.known for inverse in cell) for cell in cells], shape)
    value = np.reshape(
        [sum(s * inverse.value for s, inverse in zip(signs, cell, strict=False)) for cell in cells], shape
    )
    span = None if known.all() else (np.where(known, value, -inf), np.where(known, value, inf))
    units = next(iter(fit.sample.datasets.values())).units
    for gradients in cell_gradients(cells[0][0].table):
        units = next((estimate.units for estimate in gradients), units)
    correlations = [_correlation(*cell) if len(cell) > 1 else 0.0 for cell in cells]

    def influence(gradient: Floats) -> Influence:
        total = ValueTable((), np.zeros(()))
        for cell, weight in zip(cells, gradient.ravel(), strict=True):
            for sign, inverse in zip(signs, cell, strict=False):
                total = add(total, _scaled(inverse.table, -sign * weight * inverse.slope(z)))
        return _within(units, total)

    def confidence(z: float) -> Span:
        ends = np.array([_projected(cell, rho, z) for cell, rho in zip(cells, correlations, strict=True)])
        return ends[:, 0].reshape(shape), ends[:, 1].reshape(shape)

    return Estimate(term, ValueTable(axes, value, span), units, influence, confidence)


def _scaled(table: ValueTable, factor: float) -> ValueTable:
    return multiply(table, ValueTable((), np.array(factor)))


def _within(units: Units, table: ValueTable) -> Influence:
    """Give a number's influence function in one sample. The error from any other sample is added as a whole."""
    gradients = next(cell_gradients(table))
    influence = combined_influence(gradients).get(units, Influence(np.zeros(len(units.counts))))
    elsewhere = standard_error_of({part: gradient for part, gradient in gradients.items() if part.units is not units})
    return influence._replace(unseen=hypot(influence.unseen, float(elsewhere.size)))


def _correlation(first: _Inverse, second: _Inverse) -> float:
    """Give the correlation of the errors of two distribution functions."""
    a, b = float(first.error.size), float(second.error.size)
    both = float(standard_errors(add(first.table, second.table)).size)
    return float(np.clip((both**2 - a**2 - b**2) / (2 * a * b), -1, 1)) if a and b else 0.0


def _projected(cell: Sequence[_Inverse], correlation: float, z: float) -> tuple[float, float]:
    """Give the range of a quantile, or of a difference of two, over the confidence ellipse of their levels."""
    directions = np.cos(_ANGLES), np.cos(_ANGLES - np.arccos(correlation))
    first, *rest = (
        inverse.at_levels(inverse.node.level + float(inverse.error.margin(z)) * direction)
        for inverse, direction in zip(cell, directions, strict=False)
    )
    with np.errstate(invalid="ignore"):
        values = first - sum(rest)
    estimate = cell[0].value - sum(inverse.value for inverse in cell[1:])
    if np.isnan(values).any():  # both are endless
        return -inf, inf
    return min(float(values.min()), estimate), max(float(values.max()), estimate)
