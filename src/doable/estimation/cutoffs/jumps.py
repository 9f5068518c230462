"""The jump of a mean at a cut-off, from a line on each side under a triangular kernel.

A parabola on each side estimates the lines' bias, and the interval allows for the noise in that (Calonico, Cattaneo &
Titiunik 2014). Covariates have the same slopes on both sides (Calonico, Cattaneo, Farrell & Titiunik 2019).
"""

from typing import NamedTuple

import numpy as np

from doable.algebra.influence import two_sided_tail
from doable.core.arrays import Floats, Mask
from doable.core.leverage import Projection, Residuals
from doable.core.small_samples import Variance, variance_of
from doable.core.units import Units
from doable.estimation.cutoffs.bandwidth import Bandwidths
from doable.estimation.parametric import orthonormal, symmetric_inverse

_ROUNDING = 1e-9  # in standard units


class Jump(NamedTuple):
    """A mean's jump, its value once `corrected` for bias, and the `residuals` about the parabolas."""

    value: float
    corrected: float
    residuals: Floats


class LocalLines:
    """Weighs the rows that lie within the `bandwidths`, at some `distances`. `controls` are standardised covariates.

    `loadings` say how far each row moves the corrected jump, and `uncorrected` the lines' own. The jump is `determined`
    unless some control jumps there without fail.
    """

    def __init__(self, distances: Floats, above: Mask, bandwidths: Bandwidths, units: Units, controls: Floats) -> None:
        self.units, self._mass, places = units, units.counts * units.weights, distances / bandwidths.bias
        design = np.empty((6 + len(controls), len(places)))  # each side's square, slope and height; and the controls
        design[4], design[5], design[6:] = ~above, above, controls
        design[2:4] = design[4:6] * places
        design[:2] = design[2:4] * places
        narrow, wide = np.maximum(1 - distances / bandwidths.estimate, 0), 1 - places
        weighted = design[2:] * narrow
        gram, jump = (weighted * self._mass) @ design.T, np.zeros(len(weighted))
        inverse, jump[2:4] = symmetric_inverse(gram[:, 2:]), (-1, 1)
        self.determined = bool(abs(gram[:, 2:] @ inverse @ jump - jump).max() < 1e-5)
        self._fit, self.uncorrected = (inverse, weighted), jump @ inverse @ weighted
        basis = orthonormal(design, self._mass * wide)
        self._projection = Projection(units.counts, units.weights * wide, basis=basis)
        self.rank = len(basis)
        # A parabola's coefficients are its coordinates on the basis, turned back.
        coordinates = np.linalg.pinv((basis * (self._mass * wide)) @ design.T)
        leakage = jump @ inverse @ gram[:, :2]
        self.loadings = self.uncorrected - wide * (leakage @ coordinates[:2] @ basis)

    def coefficients(self, values: Floats) -> Floats:
        """Give the slopes below and above, per bandwidth of the bias; both heights; and the controls' slopes."""
        inverse, weighted = self._fit
        return np.asarray(inverse @ (weighted @ (self._mass * values)))

    def jump(self, values: Floats) -> Jump:
        """Give the jump in the mean of some values."""
        weighted = self._mass * values
        return Jump(
            float(self.uncorrected @ weighted), float(self.loadings @ weighted), self._projection.residuals(values)
        )

    def variance(self, residuals: Floats) -> Variance:
        """Give the variance of a corrected jump."""
        values = self.loadings * residuals
        return variance_of(self.units, values, [Residuals(None, values, self.loadings, self._projection)])

    def p_value(self, values: Floats) -> float:
        """Test that the mean of some standardised values does not jump."""
        jump = self.jump(values)
        return 1.0 if abs(jump.corrected) < _ROUNDING else p_value(jump.corrected, self.variance(jump.residuals))


def p_value(estimate: float, variance: Variance) -> float:
    """Test by Student's t that an estimate stands for 0."""
    statistic = abs(estimate) / max(float(np.sqrt(variance.size)), 1e-150)
    if variance.degrees_of_freedom == np.inf:
        return two_sided_tail(statistic)
    from scipy.special import stdtr

    return float(2 * stdtr(variance.degrees_of_freedom, -statistic))
