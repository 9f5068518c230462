"""Aalen and Johansen's estimator, which for one kind of event is Kaplan and Meier's, with each unit's influence."""

import numpy as np

from doable.core.arrays import Floats, Ints
from doable.estimation.survival.follow_up import FollowUp
from doable.estimation.survival.functionals import Functionals

_LEAST_SURVIVAL = 0.02  # to a unit's entry; one that seems rarer stands for no more units than this allows
_CELLS_AT_ONCE = 2**22


class ProductLimit:
    """The hazards within each of some `strata`. A unit that entered late stands for `survivors` units at time 0."""

    def __init__(self, follow_up: FollowUp, mass: Floats, strata: Ints) -> None:
        self._strata, self._groups = strata, [np.flatnonzero(strata == s) for s in np.unique(strata)]
        self._tables = [_Table(follow_up, mass, rows) for rows in self._groups]
        self.survivors = np.ones(len(strata))
        for rows, table in zip(self._groups, self._tables, strict=True):
            self.survivors[rows] = table.survivors

    def means(self, functionals: Functionals, strata: Ints) -> Floats:
        """Give each functional's mean in each of some strata."""
        means = np.zeros((functionals.count, max(strata.max(), self._strata.max()) + 1))
        for rows, table in zip(self._groups, self._tables, strict=True):
            for some in functionals.in_runs(_CELLS_AT_ONCE // (len(table.times) + 1)):
                means[some, self._strata[rows[0]]] = table.onward(functionals.at(table.times, some))[:, 0]
        return np.asarray(means[:, strata] + functionals.beyond[:, None])

    def pseudo_outcomes(self, functionals: Functionals) -> tuple[Floats, Floats]:
        """Give each unit its stratum's mean plus its influence on that; and the part that outlives the follow-up."""
        outcomes, unchecked = np.empty((2, functionals.count, len(self._strata)))
        for rows, table in zip(self._groups, self._tables, strict=True):
            unchecked[:, rows] = table.outliving(functionals.horizons)[:, None]
            for some in functionals.in_runs(_CELLS_AT_ONCE // (len(table.times) + 1)):
                outcomes[np.ix_(some, rows)] = table.pseudo_outcomes(functionals.at(table.times, some))
        return outcomes + functionals.beyond[:, None], unchecked


class _Table:
    """The life table of some rows, with a column for each time at which one had an event."""

    def __init__(self, follow_up: FollowUp, mass: Floats, rows: Ints) -> None:
        self._kinds, mass, exits = follow_up.kinds[rows], mass[rows], follow_up.exit[rows]
        self._ended = (self._kinds >= 0) & (exits > follow_up.entry[rows])
        self._last = exits.max()
        self.times = np.unique(exits[self._ended])
        # A unit is at risk in the columns from its start up to, and not including, its end.
        self._starts, self._ends = (np.searchsorted(self.times, x, "right") for x in (follow_up.entry[rows], exits))
        size = len(self.times)
        self._at_risk = (np.bincount(self._starts, mass, size + 1) - np.bincount(self._ends, mass, size + 1)).cumsum()[
            :-1
        ]
        places = (self._kinds * size + self._ends - 1)[self._ended]
        events = np.bincount(places, mass[self._ended], follow_up.count * size).reshape(follow_up.count, size)
        self._hazards = events / np.maximum(self._at_risk, events.sum(0))
        self._survival = np.append(1, (1 - self._hazards.sum(0)).clip(0).cumprod())
        self.survivors = 1 / np.maximum(self._survival[self._starts], _LEAST_SURVIVAL)
        self._population = mass @ self.survivors

    def outliving(self, horizons: Floats) -> Floats:
        """Give the share that is still without an event when the follow-up ends, for each horizon that is past that."""
        return np.asarray((horizons > self._last) * self._survival[-1].round(12))

    def onward(self, gains: Floats) -> Floats:
        """Give the mean of some `gains`, by functional, kind and time, from each time on."""
        parts = (gains * self._hazards).sum(1) * self._survival[:-1]
        return np.pad(parts[:, ::-1].cumsum(1)[:, ::-1], ((0, 0), (0, 1)))

    def pseudo_outcomes(self, gains: Floats) -> Floats:
        """Give the mean of the `gains`, plus each unit's sum of martingale residuals."""
        onward = self.onward(gains)
        surprises = gains - (onward[:, 1:] / np.maximum(self._survival[1:], 1e-300))[:, None]
        surprises *= self._population * self._survival[:-1] / self._at_risk
        expected = np.pad((surprises * self._hazards).sum(1).cumsum(1), ((0, 0), (1, 0)))
        residuals = expected[:, self._starts] - expected[:, self._ends]
        residuals[:, self._ended] += surprises[:, self._kinds[self._ended], self._ends[self._ended] - 1]
        return np.asarray(onward[:, :1] + residuals / self.survivors)
