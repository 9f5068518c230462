"""What a fit does to the residuals from which a sandwich variance is taken.

A fit is drawn towards its heavy rows, so their residuals are smaller than their errors. The classes here say which
residuals an estimate is made of, and which fit left them; `core.small_samples` corrects the variance for it.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from doable.core.arrays import Floats, Ints
from doable.core.fixed_effects import FixedEffects
from doable.core.units import group_sums

_LEAST_KEPT = 0.25  # of a residual's variance; crossed groups that seem to take more share their leverage


@dataclass(eq=False)
class Projection:
    """Weighted least squares on a mean for each of some `groups`, and on the lines of a `basis`.

    Row i stands for `counts[i]` units, each of weight `weights[i]`, which is 0 outside the fit. Under those weights
    the lines are orthonormal, and have a mean of zero in each group. Further groupings may be `crossed` with the
    first. Their fit is exact; their leverage is taken to add up, as it does on average.
    """

    counts: Floats
    weights: Floats
    groups: Ints | None = None
    basis: Floats | None = None
    crossed: Sequence[Ints] = ()

    @cached_property
    def fixed_effects(self) -> FixedEffects:
        """The fit of all the groupings."""
        assert self.groups is not None
        return FixedEffects(self.counts * self.weights, [self.groups, *self.crossed])

    @cached_property
    def margins(self) -> "list[Projection]":
        """The fit of each crossed grouping by itself."""
        return [Projection(self.counts, self.weights, groups) for groups in self.crossed]

    @cached_property
    def lines(self) -> Floats:
        """The basis, which may have no lines."""
        return np.zeros((0, len(self.counts))) if self.basis is None else self.basis

    @cached_property
    def inverse_group_mass(self) -> Floats:
        """One over each group's weight; 0 for an empty group."""
        mass = np.zeros(0) if self.groups is None else np.bincount(self.groups, self.counts * self.weights)
        return np.asarray(np.divide(1, mass, out=np.zeros(len(mass)), where=mass > 0))

    @cached_property
    def rank(self) -> int:
        """The number of coefficients."""
        return int(np.count_nonzero(self.inverse_group_mass)) + len(self.lines) + sum(m.rank - 1 for m in self.margins)

    @cached_property
    def group_noise(self) -> Floats:
        """The variance of each group's mean, if the units' errors are independent with variance 1."""
        if self.groups is None:
            return np.zeros(0)
        return np.asarray(np.bincount(self.groups, self.counts * self.weights**2) * self.inverse_group_mass**2)

    @cached_property
    def line_noise(self) -> Floats:
        """The covariance of the lines' coefficients, under the same errors."""
        return np.asarray((self.lines * (self.counts * self.weights**2)) @ self.lines.T)

    @cached_property
    def residual_variances(self) -> Floats:
        """The variance of each unit's residual under the same errors: one less its leverage, if weights are equal."""
        leverage = np.einsum("ij,ij->j", self.lines, self.lines)
        noise = np.einsum("ij,ij->j", self.line_noise @ self.lines, self.lines)
        if self.groups is not None:
            leverage, noise = leverage + self.inverse_group_mass[self.groups], noise + self.group_noise[self.groups]
        kept = np.asarray(1 - 2 * self.weights * leverage + noise)
        if not self.crossed:
            return kept
        taken = sum(1 - margin.residual_variances for margin in self.margins)
        return np.asarray(np.maximum(kept - taken, _LEAST_KEPT * kept))

    def group_gaps(self, lines: Floats) -> Floats:
        """Give how far each row's group lies from the mean of all, on some lines; 0 for a group outside the fit."""
        if self.groups is None:
            return np.zeros((len(lines), 1))
        gaps = np.zeros(lines.shape)
        for place, line in enumerate(lines):
            if line.min() < line.max():
                gaps[place] = self.fixed_effects.gaps(line)
        return gaps

    def residuals(self, values: Floats) -> Floats:
        """Give what the fit leaves of some lines of values; 0 outside it."""
        mass, rest = self.counts * self.weights, np.atleast_2d(values)
        if self.crossed:
            rest = rest - self.group_gaps(rest) - (rest @ mass / mass.sum())[:, None]
        elif self.groups is not None:
            means = group_sums(mass * rest, self.groups) * self.inverse_group_mass
            rest = rest - means[:, self.groups]
        if self.basis is not None:
            rest = rest - ((rest * mass) @ self.basis.T) @ self.basis
        return np.asarray(rest * (mass > 0)).reshape(values.shape)


class Residuals(NamedTuple):
    """A part of an influence function: `values` are the residuals of a `projection` times the `loadings`.

    A row's loading is how far the estimate moves with its error, for each unit of its mass. Parts that name the same
    `outcome` are residuals of the same errors.
    """

    outcome: Hashable
    values: Floats
    loadings: Floats
    projection: Projection

    def scaled(self, factor: float) -> "Residuals":
        """Give the part of a multiple of the estimate."""
        return self._replace(values=factor * self.values, loadings=factor * self.loadings)


def merged(parts: Iterable[Residuals]) -> tuple[Residuals, ...]:
    """Add up the parts that come from one fit of one outcome."""
    totals: dict[tuple[Hashable, Projection], Residuals] = {}
    for part in parts:
        if (earlier := totals.get(key := (part.outcome, part.projection))) is not None:
            part = part._replace(values=earlier.values + part.values, loadings=earlier.loadings + part.loadings)
        totals[key] = part
    return tuple(totals.values())
