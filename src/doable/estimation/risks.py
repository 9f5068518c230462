"""Intervals for functions of risks that rest on few events, where the normal approximation fails.

One risk gets Clopper and Pearson's limits, on its effective sample size (Korn & Graubard 1998). For a function of
several, each risk moves to its score limit at some number of standard errors, and the interval is the function's
range over all such moves of total length z (the propagation of imprecision of Newcombe 2011). So it is the same
however the function is written, and it tends to Wald's or Fieller's as the counts grow.
"""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import combinations
from math import erfc, hypot, sqrt
from typing import NamedTuple

import numpy as np

from doable.algebra.influence import Estimate, combined_influence, standard_error_of, two_sided_tail
from doable.algebra.table import ValueTable
from doable.core.arrays import Floats

MOST_RISKS = 8  # in one function; its range is searched in so many dimensions
_MANY_EVENTS = 30  # with so many events, and as many units without one, Wald's interval covers 94% or more
_ONE_EVENT = 1.5  # an effective count below this is a single event
_EDGE = 1e-12  # risks are kept so far from 0 and 1 during the search, so that a ratio stays finite
_DIRECTIONS = 48  # for each dimension, to start from; with the steps that follow, an end is found to four digits
_GRID = 257  # values of a single risk, in case the function turns between its limits
_STEP = 1e-5  # standard errors, for a numerical derivative
_STRIDES = np.append(0, 0.6 ** np.arange(15))  # of the way to where the gradient points

_erfc = np.vectorize(erfc, otypes=[float])


class Risk(NamedTuple):
    """An estimated probability, with its `variance`, that variance with the imagined units, and its gradients.

    A further event would be the share `rise` of the sample's weight, and a further unit without one the share `fall`.
    """

    value: float
    variance: float
    padded_variance: float
    rise: float
    fall: float
    gradients: dict[Estimate, Floats]

    @property
    def has_few_events(self) -> bool:
        """Whether the events, or the units without one, are too few for the normal approximation."""
        return self.value < _MANY_EVENTS * self.rise or 1 - self.value < _MANY_EVENTS * self.fall

    def _side(self, upward: bool) -> tuple[float, float]:
        """Give the room that there is to move in, and the share of a unit that would move the risk that way."""
        return (1 - self.value, self.rise) if upward else (self.value, self.fall)

    def score_limits(self, scores: Floats) -> Floats:
        """Give the risks that lie these numbers of standard errors away, each error taken at the risk itself.

        For equal units that is Wilson's limit. Otherwise the variance grows with the weight of further units.
        """
        squares, moves = scores**2, []
        for upward in (False, True):
            room, share = self._side(upward)
            if room < _EDGE:
                moves.append(0 * scores)
                continue
            # The move d solves d**2 = score**2 * (1 - d / room) * (variance + d * room * share).
            leading, middle = 1 + squares * share, squares * (room * share - self.variance / room) / 2
            move = (middle + np.sqrt(middle**2 + leading * squares * self.variance)) / leading
            if room < 0.5 and room**2 * (1 - room) < _ONE_EVENT * self.variance:
                # Wilson's limit is far too high beside a single event, whose mid-p limit is its tail probability.
                move = np.maximum(move, room * (1 - _erfc(abs(scores) / sqrt(2))))
            moves.append(move)
        return np.asarray(np.clip(self.value + np.where(scores > 0, moves[1], -moves[0]), 0, 1))

    def exact_limit(self, z: float, upward: bool) -> float:
        """Give Clopper and Pearson's limit: a quantile of the beta distribution that has one further unit."""
        from scipy.special import betaincinv

        room, share = self._side(upward)
        if room < _EDGE:
            return self.value
        had = 1 - room + share
        size = had * room / (self.variance + share**2 * room)
        left = min(float(betaincinv(size * room, size * had, two_sided_tail(z) / 2)), room)
        return 1 - left if upward else left


def risk_of(value: float, gradients: dict[Estimate, Floats]) -> Risk | None:
    """Describe an estimate of a probability; None if its estimator does not say what a further unit would weigh."""
    by_units = combined_influence(gradients)
    influences, observed = (
        by_units.values(),
        min((u.completions.observed for u in by_units if u.completions), default=1),
    )
    rise, fall = (sum(influence.further[side] for influence in influences) / observed for side in (0, 1))
    if not (rise and fall and -_EDGE < value < 1 + _EDGE) or not all(estimate.is_normal for estimate in gradients):
        return None
    value, padded = min(max(value, 0.0), 1.0), float(standard_error_of(gradients).size) ** 2
    variance = max(padded - sum(influence.further.imagined**2 for influence in influences), 0.0)
    seen = padded - sum(hypot(influence.unseen, influence.bias) ** 2 for influence in influences)
    # Events that come in clusters, or that are heavy, are fewer than they look.
    spread = value * (1 - value)
    design = seen / spread if spread > _EDGE else 0.0
    return Risk(value, variance, padded, min(max(rise, design), 1.0), min(max(fall, design), 1.0), gradients)


def range_over(
    function: Callable[[Floats], ValueTable], risks: Sequence[Risk]
) -> Callable[[float], tuple[float, float]]:
    """Give the interval of a `function`, which takes a line of trial values for each risk, by its critical value."""
    root = _root_of_correlations(risks)

    def at(points: Floats) -> Floats:
        return np.array([risk.score_limits(scores) for risk, scores in zip(risks, root @ points, strict=True)])

    def inside(trials: Floats) -> Floats:
        return function(trials.clip(_EDGE, 1 - _EDGE)).value

    def ends(critical: float) -> tuple[float, float]:
        if len(risks) == 1:
            limits = [risks[0].exact_limit(critical, upward) for upward in (False, True)]
            trials = np.append(np.linspace(limits[0], limits[1], _GRID), risks[0].value)[None]
        else:
            trials = at(_extreme_points(lambda points: inside(at(points)), len(risks), critical))
        values = inside(trials)
        best = trials[:, [values.argmin(), values.argmax()]]
        low, high = function(np.where(best < _EDGE, 0, best)).bounds  # infinite where a divisor may be zero
        return float(low[0]), float(high[1])

    return ends


def _root_of_correlations(risks: Sequence[Risk]) -> Floats:
    """The imagined units are in the variances, so that risks that agree in every unit seen may still differ."""
    correlations = np.eye(len(risks))
    for i, j in combinations(range(len(risks)), 2):
        both: dict[Estimate, Floats] = {}
        for risk in (risks[i], risks[j]):
            for estimate, gradient in risk.gradients.items():
                both[estimate] = both.get(estimate, 0) + gradient / sqrt(risk.padded_variance)
        correlations[i, j] = correlations[j, i] = np.clip(float(standard_error_of(both).size) ** 2 / 2 - 1, -1, 1)
    variances, axes = np.linalg.eigh(correlations)
    root = (axes * np.sqrt(np.maximum(variances, 0))) @ axes.T
    return np.asarray(root / np.linalg.norm(root, axis=1, keepdims=True))


@cache
def _starts(dimensions: int) -> Floats:
    """Give the centre of the unit ball, and points all over its surface."""
    points = np.random.default_rng(0).standard_normal((dimensions, _DIRECTIONS * (dimensions - 1)))
    points = np.hstack([np.eye(dimensions), points / np.linalg.norm(points, axis=0)])
    return np.hstack([np.zeros((dimensions, 1)), points, -points])


def _extreme_points(function: Callable[[Floats], Floats], dimensions: int, radius: float) -> Floats:
    """Give some columns within a ball, among which a function is least and greatest, by Frank and Wolfe's steps."""
    nudges = _STEP * np.eye(dimensions, dimensions + 1, 1)
    points = radius * _starts(dimensions)
    for _ in range(dimensions):
        values = function((points[:, :, None] + nudges[:, None]).reshape(dimensions, -1)).reshape(-1, dimensions + 1)
        best = [values[:, 0].argmin(), values[:, 0].argmax()]
        uphill = (values[best, 1:] - values[best, :1]).T * [-1, 1]
        start = points[:, best, None]
        chords = (start + (_with_length(uphill, radius)[..., None] - start) * _STRIDES).reshape(dimensions, -1)
        points = np.hstack([chords, _with_length(chords, radius)])
    return points


def _with_length(columns: Floats, length: float) -> Floats:
    return np.asarray(columns / np.maximum(np.linalg.norm(columns, axis=0), 1e-300) * length)
