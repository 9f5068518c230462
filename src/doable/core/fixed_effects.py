"""Least squares on an effect for each group of several groupings that cross, such as firms and years.

The first grouping is eliminated exactly. What is left of the normal equations is solved by conjugate gradients, which
take one step on a balanced panel, and far fewer than alternating projections where few units link the groups.
"""

from collections.abc import Sequence
from functools import cached_property, reduce
from operator import iadd
from typing import Any

import numpy as np

from doable.core.arrays import Floats, Ints

_RIDGE = 1e-11  # of a group's weight; it picks one solution where groupings nest, or fall into unconnected sets
_TOLERANCE = 1e-9  # of the right-hand side; a slope errs by about the square of what is left
_STEPS_PER_GROUP = 10  # one would do but for rounding


class FixedEffects:
    """The normal equations of rows that have some `mass`, and a number from 0 in each of the `groupings`."""

    def __init__(self, mass: Floats, groupings: Sequence[Ints]) -> None:
        self._mass, self._groupings = mass, groupings
        self.masses = [np.bincount(groups, mass) for groups in groupings]
        self.inverses = [np.divide(1, m, out=np.zeros(len(m)), where=m > 0) for m in self.masses]

    def gaps(self, values: Floats) -> Floats:
        """Give the sum of each row's effects on some values. Effects average 0, and an empty group's is 0."""
        return self.of_totals(self._mass * values)

    def of_totals(self, amounts: Floats) -> Floats:
        """Give the same for values that are weighted already. Those in an empty group do not count."""
        totals = []
        for groups, mass in zip(self._groupings, self.masses, strict=True):
            total = np.bincount(groups, amounts) * (mass > 0)
            totals.append(total - mass * (total.sum() / mass.sum()))
        parts = zip(self._solve(totals), self._groupings, self.masses, strict=True)
        rows = (((effects - mass @ effects / mass.sum()) * (mass > 0))[groups] for effects, groups, mass in parts)
        return np.asarray(reduce(iadd, rows))

    @cached_property
    def _cross_tables(self) -> tuple[Any, Any]:
        """The mass that each further group shares with each group of the first grouping, and with each further one."""
        from scipy.sparse import block_array, coo_array, diags_array

        def table(i: int, j: int) -> Any:
            if i == j:
                return diags_array(self.masses[i])
            shape = len(self.masses[i]), len(self.masses[j])
            return coo_array((self._mass, (self._groupings[i], self._groupings[j])), shape)

        if len(further := range(1, len(self._groupings))) == 1:
            return table(0, 1), table(1, 1)
        blocks = [[table(i, j) for j in further] for i in (0, *further)]
        return block_array(blocks[:1], format="csr"), block_array(blocks[1:], format="csr")

    def _solve(self, totals: Sequence[Floats]) -> list[Floats]:
        if len(totals) == 1:
            return [totals[0] * self.inverses[0]]
        (shared, further), inverse = self._cross_tables, self.inverses[0]
        transposed, masses, inverses = shared.T, np.concatenate(self.masses[1:]), np.concatenate(self.inverses[1:])
        unit = max(float(abs(total).max()) for total in totals) or 1.0  # keeps squares within a float's range
        own, first = np.concatenate(totals[1:]) / unit, totals[0] / unit
        enough = _TOLERANCE**2 * (own**2 @ inverses + first**2 @ inverse)
        rest, effects = own - transposed @ (inverse * first), np.zeros(len(own))
        direction, size = inverses * rest, rest**2 @ inverses
        for _ in range(_STEPS_PER_GROUP * len(own)):
            if size <= enough:
                break
            image = further @ direction - transposed @ (inverse * (shared @ direction)) + _RIDGE * masses * direction
            step = size / (direction @ image)
            effects, rest = effects + step * direction, rest - step * image
            size, earlier = rest**2 @ inverses, size
            direction = inverses * rest + size / earlier * direction
        ends = np.cumsum([len(total) for total in totals[1:-1]], dtype=int)
        return [unit * inverse * (first - shared @ effects), *np.split(unit * effects, ends)]
