"""Adjustment for mixed covariates: the cross-fitted doubly robust estimator.

Robins, Rotnitzky & Zhao 1994; Chernozhukov et al. 2018. The correction is applied to the predictions
(van der Laan & Rubin 2006), which keeps probabilities between 0 and 1.
"""

from collections.abc import Callable, Sequence
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from doable.algebra.expression import Events, Expectation, Term, variables_of
from doable.algebra.notation import events_text
from doable.algebra.rewrite import assigned
from doable.algebra.table import Table
from doable.core.arrays import Floats, Mask
from doable.core.errors import DoableError
from doable.core.names import counted, names
from doable.estimation.findings import Findings
from doable.estimation.frequencies import cells_of, open_variables, rows_with
from doable.estimation.overlap import review_support
from doable.estimation.weighting import inverse, relative_chance
from doable.stats.crossfit import CrossFit
from doable.stats.influence import PRIOR_UNITS, Estimate, Influence

FEWEST_UNITS = 10  # of each treatment, for there to be anything to learn from


class Adjustment(NamedTuple):
    """A term with `do`, and `confounders`, its conditions among them, that identify it.

    `predictors` are further causes of the outcome, which add precision. If the term is about those who
    had some treatment, as in ATT, `among` says which.
    """

    term: Term
    confounders: tuple[str, ...]
    predictors: tuple[str, ...] = ()
    among: Events = ()

    @property
    def treatments(self) -> tuple[str, ...]:
        """The variables that the term sets."""
        return variables_of(self.term.do)

    @property
    def covariates(self) -> tuple[str, ...]:
        """All the variables that are adjusted for."""
        return self.confounders + self.predictors


class Cell(NamedTuple):
    """The outcome's mean under one treatment in one group, with its bounds and influence.

    `noise` is the outcome's variance about its regression, and `spread` the mean square of the weights.
    """

    value: Floats
    low: Floats
    high: Floats
    influence: Callable[[Floats], Influence]
    noise: float = 0.0
    spread: float = 0.0


class Adjuster:
    """Estimates terms by adjustment. `lacking` gathers the rows for which some treatment has no support."""

    def __init__(self, learner: CrossFit, findings: Findings) -> None:
        self._learner, self._data, self._findings = learner, learner.data, findings
        self.lacking = np.zeros(len(self._data), bool)

    def estimate(self, adjustment: Adjustment) -> Estimate:
        """Estimate a term for each state of its open variables."""
        axes, cells = self.cells(adjustment)
        shape = tuple(len(self._data[v].levels) for v in axes)
        value, low, high = (np.reshape([cell[i] for cell in cells], shape) for i in range(3))

        def influence(gradient: Floats) -> Influence:
            pulls = zip(cells, gradient.reshape(len(cells), -1), strict=True)
            parts = [cell.influence(pull) for cell, pull in pulls if pull.any()]
            return Influence(np.sum([part.values for part in parts], 0), sum(part.unseen for part in parts))

        table = Table(axes, value, None if (low == high).all() else (low, high))
        return Estimate(adjustment.term, table, self._data.units, influence)

    def cells(self, adjustment: Adjustment) -> tuple[tuple[str, ...], list[Cell]]:
        """Give a term's open variables, and a cell for each state of its open treatments and conditions."""
        term = adjustment.term
        self._findings.used(f"cross-fitted doubly robust adjustment for {names(adjustment.covariates)}")
        outer = open_variables(term.do + term.given)
        inner = tuple(v for v in term.free if v not in outer)
        outcome, cells = _Outcome(term, self._learner, inner), []
        for states in product(*(self._data[v].domain.states for v in outer)):
            do, given = (assigned(events, dict(zip(outer, states, strict=True))) for events in (term.do, term.given))
            cells.append(self._cell(do, given, adjustment, outcome))
        return outer + inner, cells

    def _cell(self, do: Events, given: Events, adjustment: Adjustment, outcome: "_Outcome") -> Cell:
        data, regress, (_, confounders, _, among) = self._data, self._learner.regress, adjustment
        treated, asked, label = rows_with(data, do), rows_with(data, given), events_text(do)
        arm, group = treated & outcome.observed & asked, asked & rows_with(data, among)
        floor, ceiling = (np.full(len(outcome.readout), end) for end in outcome.span)
        unknown = Cell(np.ones(len(floor)), floor, ceiling, lambda pull: Influence(np.zeros(len(data))))
        if not arm.any() or not group.any():
            self._findings.warn(
                f"The formula needs units with {events_text((among if arm.any() else do) + given)}, and there are none."
            )
            return unknown
        if (units := data.counts[treated & outcome.observed].sum()) < FEWEST_UNITS:
            raise DoableError(
                f"only {counted(units, 'row')} with {label} can be used, too few to adjust for "
                f"{names(adjustment.covariates)}; it takes at least {FEWEST_UNITS}"
            )
        setting = {v: float(data[v].cells[treated.argmax()]) for v in adjustment.treatments}
        chance = relative_chance(self._learner, treated, rows_with(data, among), confounders)
        chance = chance * regress(outcome.observed, [*setting, *adjustment.covariates])(setting)

        whole, name = (
            data.mass @ group,
            events_text(do + given) + (f", for those with {events_text(among)}" if among else ""),
        )
        lacking = review_support(data, self._findings, label, name, arm, group, chance, confounders)
        self.lacking |= lacking
        if not (total := float(data.mass @ (group := group & ~lacking))):
            return unknown
        weights = inverse(chance, arm, data.mass, total)
        weight = arm * weights * (total / (data.mass @ (arm * weights)))
        predicted = outcome.corrected(outcome.predict(setting, treated, adjustment.covariates), data.mass * weight)
        means = predicted @ (data.mass * group) / total
        scores = (weight * (outcome.cells - predicted) + group * (predicted - means[:, None])) / total
        effective = total**2 / (data.counts @ (data.weights * weight) ** 2)
        expected = float(data.mass @ (group * data.weights * weights)) / total**2

        def influence(pull: Floats) -> Influence:
            pull = pull @ outcome.readout
            unseen = ((pull - pull @ means) ** 2).mean() / effective**2 if outcome.categorical else 0.0
            # Where the arm is rare, a sample usually lacks the heaviest weights, and their share of the error.
            residual = np.average((pull @ (outcome.cells - predicted)) ** 2, weights=data.mass * weight)
            return Influence(
                pull @ scores, PRIOR_UNITS * float(unseen) + float(residual) * max(expected - 1 / effective, 0)
            )

        value, share = outcome.readout @ means, total / whole
        low, high = (share * value + (1 - share) * end if lacking.any() else value for end in (floor, ceiling))
        noise = np.average(arm * (outcome.readout[0] @ (outcome.cells - predicted)) ** 2, weights=data.mass)
        spread = data.mass @ (group * weights) * data.mass.sum() / total**2
        return Cell(value, low, high, influence, float(noise), float(spread))


class _Outcome:
    """A term's targets as rows of `cells`: one number, or one indicator for each category.

    `readout` maps the means of those rows to the term's values.
    """

    def __init__(self, term: Term, learner: CrossFit, axes: tuple[str, ...]) -> None:
        data, self._learner = learner.data, learner
        self.observed = data.complete(variables_of(term.targets))
        self.span = data[term.outcome].span if isinstance(term, Expectation) else (0.0, 1.0)
        self.categorical = not isinstance(term, Expectation) or len(data[term.outcome].levels) == 2
        if not isinstance(term, Expectation):
            cell, shape = cells_of(data, axes)
            limited = any(event.state is not None for event in term.targets)
            category = np.where(rows_with(data, term.targets), cell, prod(shape))
            self.readout = np.eye(prod(shape), prod(shape) + limited)
        elif self.categorical:
            category, self.readout = data[term.outcome].codes, np.array([data[term.outcome].domain.values()])
        else:
            self.cells, self.readout = data[term.outcome].values[None], np.ones((1, 1))
            return
        self.cells = (category == np.arange(self.readout.shape[1])[:, None]).astype(float)

    def predict(self, setting: dict[str, float], treated: Mask, covariates: Sequence[str]) -> Floats:
        rows = [row.astype(bool) if self.categorical else row for row in self.cells]
        predicted = np.array(
            [self._learner.regress_at(row, covariates, self.observed, setting, treated)({}) for row in rows]
        )
        return predicted.clip(1e-9, 1) if self.categorical else predicted

    def corrected(self, predicted: Floats, mass: Floats) -> Floats:
        """Shift the predictions until their weighted mean among an arm's units is that of the outcomes."""
        rows = np.flatnonzero(mass)
        mass, own = mass[rows] / mass.sum(), predicted[:, rows]
        goal = self.cells[:, rows] @ mass
        if not self.categorical:
            return np.asarray(predicted + (goal - own @ mass)[:, None])
        odds = np.ones((len(goal), 1))
        for _ in range(500):
            now = (own * odds / (own * odds).sum(0)) @ mass
            if abs(now - goal).max() < 1e-9:
                break
            odds *= (goal / np.maximum(now, 1e-300))[:, None]
        return np.asarray(predicted * odds / (predicted * odds).sum(0))
