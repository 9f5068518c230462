"""The slopes of one equation, once its covariates are partialled out (Frisch & Waugh 1933; Theil 1953)."""

from collections.abc import Hashable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from doable.algebra.influence import Influence
from doable.core.arrays import Floats
from doable.core.leverage import Projection, Residuals
from doable.core.small_samples import variance_of
from doable.core.units import Units
from doable.estimation.anderson_rubin import Moments, PlausibleSlopes
from doable.estimation.parametric import orthonormal, symmetric_inverse

_UNMOVED = 1e-9  # in standard units; a smaller first stage is rounding error
_UNITS_PER_RESTRICTION = 3  # sampling units, without which the moments' covariance cannot be inverted


class Partialled(NamedTuple):
    """What the covariates leave of an equation's `outcome`, `regressors` and standardised `instruments`.

    All are 0 outside the rows of the `projection`, which is the linear part of that fit. If the fit was learned,
    `product_of_errors` measures how much it may have missed, and `completed` stands in for an outcome with gaps.
    """

    outcome: Floats
    regressors: Floats
    instruments: Floats
    projection: Projection
    product_of_errors: float = 0.0
    completed: Floats | None = None


class SecondStage:
    """Two-stage least squares. There are `slopes` only if the instruments `determine` them."""

    def __init__(self, lines: Partialled, units: Units, outcome: Hashable) -> None:
        self._units, self._name, covariates = units, outcome, lines.projection
        self._mass = mass = covariates.counts * covariates.weights
        self._instruments = instruments = orthonormal(lines.instruments, mass)
        self.projection = replace(covariates, basis=np.vstack([covariates.lines, instruments]))
        both = np.vstack([lines.regressors, lines.outcome])
        scales = np.maximum(abs(both).max(1), 1e-300)  # work in standard units
        both /= scales[:, None]
        self._regressors, self._unit = both[:-1], scales[-1] / scales[:-1]
        moments = (instruments * mass) @ both.T
        self._first_stage, count = moments[:, :-1], len(self._unit)
        least = _UNMOVED * np.sqrt(mass.sum())
        self.determine = len(instruments) >= count and np.linalg.svdvals(self._first_stage).min() > least
        self._inverse = np.linalg.pinv(self._first_stage) if self.determine else np.zeros((count, len(instruments)))
        estimates = self._inverse @ moments[:, -1]
        self.slopes, self._residuals = estimates * self._unit, both[-1] - estimates @ both[:-1]
        self._misfit = moments[:, -1] - self._first_stage @ estimates
        self._plausible: dict[bytes, PlausibleSlopes] = {}

    def influence(self, direction: Floats) -> Influence:
        """Give the influence function of `direction @ slopes`."""
        direction, size = self._standard(direction)
        return self._of_errors(direction, self._residuals).scaled(size)

    def _standard(self, direction: Floats) -> tuple[Floats, float]:
        """Split a direction into one in standard units, whose largest part is 1, and its size."""
        direction = direction * self._unit
        size = float(direction[abs(direction).argmax()])
        return direction / (size or 1), size

    def _of_errors(self, direction: Floats, errors: Floats) -> Influence:
        loadings = direction @ self._inverse @ self._instruments
        values = loadings * errors
        return Influence(values, residuals=(Residuals(self._name, values, loadings, self.projection),))

    def plausible(self, direction: Floats) -> PlausibleSlopes:
        """Test values of `direction @ slopes`, with the slopes across it at their estimates under each value.

        The strength is then the conditional one of Sanderson & Windmeijer 2016.
        """
        direction = self._standard(direction)[0].round(12) + 0.0
        if (key := direction.tobytes()) not in self._plausible:
            across, along = _complement(direction[:, None]), direction / (direction @ direction)
            others = self._first_stage @ across
            along = along - across @ (np.linalg.pinv(others) @ (self._first_stage @ along))
            free = _complement(others).T  # the combinations of instruments that the other slopes do not use up
            first_stage, instruments = free @ self._first_stage @ along, free @ self._instruments
            lines = np.array([self._residuals, along @ self._regressors])
            errors = lines - (lines * self._mass) @ self._instruments.T @ self._instruments
            covariance = self._units.covariance(np.vstack([instruments * line for line in errors]))
            # The correction for small samples is taken along the first stage, where it decides the interval.
            influence, count = self._of_errors(direction, errors[0]), len(instruments)
            corrected = variance_of(self._units, influence.values, influence.residuals)
            if (plain := first_stage @ covariance[:count, :count] @ first_stage / (first_stage @ first_stage) ** 2) > 0:
                covariance *= corrected.size / plain
            moments = Moments(free @ self._misfit, first_stage, covariance, corrected.degrees_of_freedom)
            self._plausible[key] = PlausibleSlopes(moments)
        return self._plausible[key]

    def margins(self, direction: Floats, z: float) -> Floats:
        """Give how far below and above `direction @ slopes` the plausible values reach."""
        low, high = np.sort(self._standard(direction)[1] * np.array(self.plausible(direction).interval(z)))
        return np.array([-low, high])

    def overidentification(self) -> float | None:
        """Give the p-value of Hansen's (1982) J; None if no instrument is spare, or the clusters are too few."""
        from scipy.special import chdtrc

        spare = _complement(self._first_stage).T
        if not 0 < _UNITS_PER_RESTRICTION * len(spare) <= self._units.groups:
            return None
        misfit, covariance = spare @ self._misfit, self._units.covariance(spare @ self._instruments * self._residuals)
        is_exact = abs(self._residuals).max() < _UNMOVED
        return 1.0 if is_exact else float(chdtrc(len(spare), misfit @ symmetric_inverse(covariance) @ misfit))


def _complement(columns: Floats) -> Floats:
    """Give orthonormal columns that span what some independent ones do not."""
    return np.asarray(np.linalg.qr(columns, "complete").Q[:, columns.shape[1] :])
