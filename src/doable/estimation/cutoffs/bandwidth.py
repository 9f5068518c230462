"""The bandwidths of least mean squared error, by the three steps of Calonico, Cattaneo & Titiunik 2014.

The rows are summed in narrow bins first, so that each of the many local polynomials takes no pass over them.
"""

from typing import NamedTuple

import numpy as np

from doable.core.arrays import Floats, Ints, Mask
from doable.data.dataset import Dataset

_BINS_PER_FOLD = 50  # of the logarithm of the distance, so a bin is 2% wide at any scale
_NEAREST = 1e-12  # of the greatest distance; all nearer scores share a bin
_SILVERMAN = 2.576  # his rule's factor for the triangular kernel
_FURTHEST = 8  # pilot bandwidths; scores further out would decide the first, global, polynomial
_FEWEST_UNITS = 12  # on a side, within a bandwidth: four for each coefficient of a parabola
_REGULARISATION = 3  # variances of an estimated bias that are added to its square (Imbens & Kalyanaraman 2012)
_WIDEST_RATIO = 1.25  # of the bias's bandwidth to the estimate's; a wider one leaves more bias than it saves variance


class Bandwidths(NamedTuple):
    """How far from the cut-off the rows of the `estimate` reach, and those that correct its `bias`."""

    estimate: float
    bias: float


class _Side(NamedTuple):
    """The bins of one side, nearest first: their mean `distances`, their `units` and `mass`, and their place."""

    distances: Floats
    units: Floats
    mass: Floats
    bins: Ints

    def least(self, values: int) -> float:
        """Give the narrowest bandwidth that holds so many different scores, and some units."""
        place = max(values, int(np.searchsorted(self.units.cumsum(), _FEWEST_UNITS)) + 1)
        return float(self.distances[place] if place < len(self.distances) else 1.5 * self.distances[-1])


class Bins:
    """Rows in bins of their `distances` from the cut-off, which are at most 1. `pilot` is a first bandwidth."""

    def __init__(self, distances: Floats, above: Mask, data: Dataset) -> None:
        self._data, width = data, int(-np.log(_NEAREST) * _BINS_PER_FOLD) + 1
        self._bins = (np.log(distances / _NEAREST + 1) * _BINS_PER_FOLD).astype(np.int64).clip(0, width - 1)
        self._bins += width * above
        units, mass, sums = (
            np.bincount(self._bins, line, 2 * width) for line in (data.counts, data.mass, data.mass * distances)
        )
        filled = (start + np.flatnonzero(mass[start : start + width]) for start in (0, width))
        self.sides = below, over = [_Side(sums[bins] / mass[bins], units[bins], mass[bins], bins) for bins in filled]
        scores, mass = np.append(-below.distances[::-1], over.distances), np.append(below.mass[::-1], over.mass)
        quartiles = np.interp([0.25, 0.75], (mass.cumsum() - mass / 2) / mass.sum(), scores)
        spread = min(np.sqrt(np.cov(scores, aweights=mass, ddof=0)), np.ptp(quartiles) / 1.349)
        self.pilot = self._within_limits(_SILVERMAN * spread * units.sum() ** -0.2, 6)

    def _within_limits(self, bandwidth: float, values: int) -> float:
        return max(min(float(bandwidth), 1.0), *(side.least(values) for side in self.sides))

    def bandwidths(self, outcome: Floats, design_effect: float) -> Bandwidths:
        """Choose for an outcome in standard units, whose variances clusters multiply by a `design_effect`."""
        data = self._data
        squares = data.mass * data.weights
        lines = data.mass * outcome, squares, squares * outcome, squares * outcome**2
        sums = np.array([np.bincount(self._bins, line) for line in lines])
        sides = [(side, sums[:, side.bins]) for side in self.sides]

        def optimal(degree: int, derivative: int, wider: float, regularisation: float) -> float:
            """Give the bandwidth for the jump in a derivative, with the next coefficient from a `wider` one."""
            variance = bias = doubt = 0.0
            for sign, (side, its_sums) in zip((-1, 1), sides, strict=True):
                _, noise, leakage = _local_polynomial(side, its_sums, self.pilot, degree, derivative)
                curvature, its_noise, _ = _local_polynomial(side, its_sums, wider, degree + 1, degree + 1)
                leakage *= (self.pilot / wider) ** (degree + 1)
                variance, doubt = variance + noise, doubt + leakage**2 * its_noise
                bias += sign ** (derivative + 1) * leakage * curvature  # distances run backwards below the cut-off
            error = 2 * (degree + 1 - derivative) * (bias**2 + regularisation * design_effect * doubt)
            ratio = (2 * derivative + 1) * design_effect * variance / error if error > 1e-300 else np.inf
            return self._within_limits(self.pilot * ratio ** (1 / (2 * degree + 3)), degree + 2)

        wider = self._within_limits(_FURTHEST * self.pilot, 6)
        if all(len(side.bins) > 4 for side in self.sides):  # or else there are too few scores for a quartic
            wider = optimal(2, 2, optimal(3, 3, wider, 0), _REGULARISATION)
        estimate = optimal(1, 0, wider, _REGULARISATION)
        return Bandwidths(estimate, self._within_limits(float(np.clip(wider, estimate, _WIDEST_RATIO * estimate)), 4))


def _local_polynomial(
    side: _Side, sums: Floats, bandwidth: float, degree: int, power: int
) -> tuple[float, float, float]:
    """Give a coefficient, with distances in bandwidths; its variance; and how far the next power would move it."""
    near = side.distances < bandwidth
    places, mass = side.distances[near] / bandwidth, side.mass[near]
    totals, squares, firsts, seconds = sums[:, near]
    design = places ** np.arange(degree + 1)[:, None]
    weighted = design * (1 - places)
    loadings = np.linalg.pinv((weighted * mass) @ design.T, hermitian=True) @ weighted
    coefficients, units = loadings @ totals, side.units[near].sum()
    fitted = coefficients @ design
    noise = loadings[power] ** 2 @ (seconds - 2 * fitted * firsts + fitted**2 * squares)
    noise = max(noise, 0) * units / max(units - degree - 1, 1)
    return coefficients[power], noise, loadings[power] @ (mass * places ** (degree + 1))
