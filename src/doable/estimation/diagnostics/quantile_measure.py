"""A contrast of two quantiles, and how far it moves when their distribution functions are biased.

If t is an arm's true quantile at the level p, then the adjusted F(t) differs from p by its bias alone. F is a mean,
of the indicator of Y <= t, so the bound for two means holds: the true quantiles are among the pairs with

    |F1(t1) - p| + |F0(t0) - p| <= strength * (root mean square of the weights) * (that of the indicators' residuals).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from doable.algebra.expression import Expression, Term, difference
from doable.algebra.quantiles import ROUNDING
from doable.core.arrays import Floats, Ints
from doable.data.column import Column
from doable.data.dataset import Dataset
from doable.estimation.diagnostics.measure import Measure
from doable.estimation.diagnostics.strengths import Strengths
from doable.estimation.estimands.quantiles import QuantileTerm, quantile_term
from doable.estimation.quantiles import Distribution, weighted_distribution

_CANDIDATES = 300  # on each side of an estimate, in steps of about 3% of their distance from it; rounded outwards
_MOST_GROUPS, _UNITS_PER_GROUP = 20, 50  # of like predictions; the means of so few take 2% off the residual variance


class _Candidates(NamedTuple):
    """Some `values` that a quantile could have, with the `biases` of F that they need, and the `variances` of the
    residuals there, as their part in the mean square of both arms."""

    values: Floats
    biases: Floats
    variances: Floats


@dataclass(frozen=True)
class QuantileMeasure(Measure):
    """A measure whose `means` are two quantiles. Each pair of their `candidates` needs one of the `biases`."""

    candidates: Mapping[Term, Floats]
    biases: Floats

    @property
    def typical_bias(self) -> float:
        return 1.0  # it is one of probabilities

    def moved(self, bias: float) -> dict[Term, Floats]:
        """Pair each candidate for the first quantile with the least, and the greatest, that it leaves the second."""
        (first, firsts), (second, seconds) = self.candidates.items()
        allowed = self.biases <= bias
        allowed = allowed[possible := allowed.any(1)]
        ends = np.append(allowed.argmax(1), len(seconds) - 1 - allowed[:, ::-1].argmax(1))
        return {first: np.tile(firsts[possible], 2), second: seconds[ends]}

    def gap_to_cross(self, gaps: Floats) -> float:
        """Give the least of some `gaps`, one for each pair of candidates, at which the quantiles change their order."""
        (first, firsts), (second, seconds) = self.candidates.items()
        crossed = np.sign(self.means[first] - self.means[second]) * (firsts[:, None] - seconds) <= 0
        return float(gaps[crossed].min(initial=np.inf))


def in_single_quantiles(expression: Expression) -> Expression:
    """Write each difference of two quantiles, which is estimated as one term, as two."""
    if isinstance(expression, QuantileTerm) and len(expression.quantiles) == 2:
        return difference(*map(quantile_term, expression.quantiles))
    return expression if isinstance(expression, Term) else expression.map(in_single_quantiles)


def quantile_measure(
    plain: Measure, distributions: Sequence[Distribution], strengths: Strengths, margin: float, data: Dataset
) -> tuple[QuantileMeasure, float, float]:
    """Give the measure, the bias that could erase it, and the bias that could bring its interval to no effect.

    `margin` is that of the difference of the two distribution functions. Biases are in units of the strengths' scale.
    """
    first, second = (
        _candidates(distribution, data, bool(shifts.any()))
        for distribution, shifts in zip(distributions, strengths.shifts, strict=True)
    )
    gaps = first.biases[:, None] + second.biases
    scales = np.sqrt(strengths.weights * (first.variances[:, None] + second.variances))
    per_gap = strengths.scale / np.maximum(scales, 1e-150)
    candidates = dict(zip(plain.shifts, (first.values, second.values), strict=True))
    measure = QuantileMeasure(plain.question, plain.means, plain.shifts, plain.span, candidates, gaps * per_gap)
    return measure, measure.gap_to_cross(measure.biases), measure.gap_to_cross((gaps - margin).clip(0) * per_gap)


def _candidates(distribution: Distribution, data: Dataset, is_biased: bool) -> _Candidates:
    """Give values on both sides of a quantile. Each stands for all those up to its inner neighbour."""
    column, level = data[distribution.node.variable], distribution.node.level
    support, heights = distribution.support, distribution.heights
    if point := distribution.fit.point:  # the rows near the dose, weighted to stand for all, give F its shape there
        mass = data.mass * point.closeness
        weights = mass / np.maximum(point.nuisances.observed_propensity, point.floor)
        support, heights = _anchored(column, weights, distribution.value, level)
        mass, predictions = mass * point.share / mass.sum(), point.nuisances.predictions({})[0]
    else:
        [arm] = distribution.fit.arms
        mass, predictions = data.mass * arm.arm.rows(data).in_arm / data.mass.sum(), arm.predictions.outcome[0]
    centre = min(int(np.searchsorted(heights, level - ROUNDING)), len(support) - 1)
    steps = np.geomspace(1, len(support), _CANDIDATES * is_biased).round().astype(np.int64)
    places = np.unique(np.concatenate([centre - steps, [centre], centre + steps]).clip(0, len(support) - 1))
    # To lower a quantile, F must reach the level sooner; to raise it, F must fall short just before.
    thresholds = np.where(places < centre, np.roll(places, -1) - 1, np.roll(places, 1))
    thresholds[places == centre] = centre
    biases = abs(heights[thresholds] - level) * (places != centre)
    rows = mass > 0
    groups = _groups(predictions[rows], mass[rows], data.counts[rows])
    return _Candidates(
        support[places], biases, _variances(column.values[rows], mass[rows], groups, support[thresholds])
    )


def _anchored(column: Column, weights: Floats, value: float, level: float) -> tuple[Floats, Floats]:
    """Give a weighted sample's distribution function, stretched as little as it takes to have a given quantile."""
    support, heights = weighted_distribution(column, weights)
    place = min(int(np.searchsorted(support, value)), len(support) - 1)
    below, at = np.append(0, heights)[place : place + 2]
    if not below < level <= at:
        heights = np.interp(heights, [0, (below + at) / 2, 1], [0, level, 1])
    return support, heights


def _groups(predictions: Floats, mass: Floats, counts: Floats) -> Ints:
    """Group the rows by their predictions at the estimated quantile, which stand in for those at other thresholds."""
    units = mass.sum() ** 2 / (mass**2 / counts).sum()
    size = int(np.clip(units / _UNITS_PER_GROUP, 1, _MOST_GROUPS))
    return np.searchsorted(
        np.quantile(predictions, np.arange(size) / size, method="inverted_cdf", weights=mass), predictions
    )


def _variances(values: Floats, mass: Floats, groups: Ints, thresholds: Floats) -> Floats:
    """Give the indicator's sum of squares within groups, at each threshold. That given all covariates is no larger."""
    edges, place_of = np.unique(thresholds, return_inverse=True)
    table = np.zeros((groups.max() + 1, len(edges) + 1))
    np.add.at(table, (groups, np.searchsorted(edges, values)), mass)
    below = table.cumsum(1)
    totals = below[:, -1:]
    return np.asarray((below * (totals - below) / np.maximum(totals, 1e-300)).sum(0)[place_of])
