"""A time to an event as the outcome of a strategy: pseudo-outcomes that undo the censoring, and their regressions."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from doable.core.arrays import Floats, Ints
from doable.estimation.strategies.outcomes import Treatments
from doable.estimation.strategies.pooled import Learning
from doable.estimation.strategies.timeline import TREATMENT, Moment, Step
from doable.estimation.survival.follow_up import FollowUp
from doable.estimation.survival.functionals import Functionals
from doable.estimation.survival.hazards import LearnedHazards
from doable.estimation.survival.product_limit import ProductLimit

_MOST_GROUPS = 12  # levels of a treatment or a condition, each with a baseline hazard of its own


class Hazards:
    """The model of a time given some `covariates` and the last `treatment`. The `groups` among those have baselines."""

    def __init__(
        self,
        follow_up: FollowUp,
        learning: Learning,
        covariates: Sequence[str],
        treatment: str | None,
        groups: Sequence[str],
        breaks: Floats,
    ) -> None:
        units = learning.units
        columns = {v: units[v] for v in covariates} | ({TREATMENT: units[treatment]} if treatment else {})
        self.follow_up, self._data = follow_up, replace(units, columns=columns)
        groups = [v for v in (*groups, TREATMENT) if v in columns and columns[v].discrete]
        groups = [v for v in groups if len(columns[v].levels) <= _MOST_GROUPS]
        self.is_exact = len(groups) == len(columns) or learning.is_saturated(self._data, np.ones(len(units), bool))
        self._groups = list(columns) if self.is_exact else groups
        self._others = self._data.strata(v for v in self._groups if v != TREATMENT)
        strata = self.strata(None)
        self.model = (
            ProductLimit(follow_up, units.mass, strata)
            if self.is_exact
            else LearnedHazards(follow_up, learning, columns, strata, breaks)
        )

    def strata(self, treatments: Floats | None) -> Ints:
        """Give each unit's stratum, under its own treatment or another."""
        if TREATMENT not in self._groups:
            return self._others
        column, count = self._data[TREATMENT], self._others.max() + 1
        codes = column.codes if treatments is None else np.searchsorted(column.levels, treatments)
        return np.asarray(codes.clip(max=column.codes.max()) * count + self._others)

    def means(self, functionals: Functionals, treatments: Floats | None) -> Floats:
        """Give each unit's expected outcomes."""
        strata = self.strata(treatments).clip(max=self.strata(None).max())
        if isinstance(self.model, ProductLimit):
            return self.model.means(functionals, strata)
        return self.model.means(functionals, strata, treatments)


class TimeToEvent:
    """Some functionals of the time `node`. If the hazards depend on `mediators`, they are no regression on the history.

    `unchecked` is each unit's part that survives to each horizon with no observed unit to stand for it.
    """

    span = -np.inf, np.inf

    def __init__(self, node: str, hazards: Hazards, functionals: Functionals, mediators: bool) -> None:
        self.nodes, self.is_rough = [node] * functionals.count, mediators
        self.hazards, self.functionals = hazards, functionals
        self._pseudo_outcomes, self.unchecked = hazards.model.pseudo_outcomes(functionals)
        self._own = hazards.means(functionals, None)

    def observed(self, result: Moment) -> Floats:
        """Give each unit's pseudo-outcomes."""
        return self._pseudo_outcomes

    def predicted(self, treatments: Treatments) -> Callable[[Step, Moment], Floats]:
        """Give each unit's expected outcomes under the last treatment."""

        def predict(step: Step, result: Moment) -> Floats:
            if self.is_rough:  # a mean over the mediators, which the step's own regression then corrects
                return np.broadcast_to(self._own.mean(1, keepdims=True), self._own.shape)
            return self.hazards.means(self.functionals, treatments[step]) if treatments else self._own

        return predict
