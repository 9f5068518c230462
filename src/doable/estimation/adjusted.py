"""Adjustment for mixed covariates: the cross-fitted doubly robust estimator.

Robins, Rotnitzky & Zhao 1994; Chernozhukov et al. 2018. The correction is applied to the predictions
(van der Laan & Rubin 2006), which keeps probabilities between 0 and 1.
"""

from collections.abc import Callable, Sequence
from math import prod

import numpy as np

from doable.algebra.expression import Events, Expectation, Term, variables_of
from doable.algebra.notation import events_text
from doable.algebra.rewrite import assigned
from doable.algebra.table import Table
from doable.core.arrays import Floats, Mask
from doable.core.errors import DoableError
from doable.core.names import counted, listing, names
from doable.estimation.findings import Findings
from doable.estimation.frequencies import cells_of, open_variables, rows_with
from doable.estimation.overlap import describe, find_gaps
from doable.stats.crossfit import CrossFit, Regression
from doable.stats.influence import PRIOR_UNITS, Estimate, Influence

FEWEST_UNITS = 10  # of each treatment, for there to be anything to learn from


class Adjuster:
    """Estimates terms by adjustment, fitting each regression once however many terms need it."""

    def __init__(self, learner: CrossFit, findings: Findings) -> None:
        self._learner, self._data, self._findings = learner, learner.data, findings
        self._fits: dict[object, Regression] = {}

    def estimate(self, term: Term, covariates: Sequence[str]) -> Estimate:
        """Estimate a term whose treatments are unconfounded given `covariates`, its conditions among them."""
        data = self._data
        self._findings.used(f"cross-fitted doubly robust adjustment for {names(covariates)}")
        settings, groups = open_variables(term.do), open_variables(term.given)
        axes = settings + groups + tuple(v for v in term.free if v not in settings + groups)
        shape = tuple(len(data[v].levels) for v in axes)
        group_of, group_shape = cells_of(data, groups)
        asked = rows_with(data, term.given)
        outcome = _Outcome(term, self, axes[len(settings) + len(groups) :])
        cells = []
        for setting in np.ndindex(shape[: len(settings)]):
            do = self._filled(term.do, dict(zip(settings, setting, strict=True)))
            for g, group in enumerate(np.ndindex(group_shape)):
                given = self._filled(term.given, dict(zip(groups, group, strict=True)))
                cells.append(self._cell(do, given, asked & (group_of == g), covariates, outcome))
        value, low, high = (np.reshape([cell[i] for cell in cells], shape) for i in range(3))

        def influence(gradient: Floats) -> Influence:
            pulls = zip(cells, gradient.reshape(len(cells), -1), strict=True)
            parts = [cell[3](pull) for cell, pull in pulls if pull.any()]
            return Influence(np.sum([part.values for part in parts], 0), sum(part.unseen for part in parts))

        return Estimate(term, Table(axes, value, None if (low == high).all() else (low, high)), data.units, influence)

    def _filled(self, events: Events, codes: dict[str, int]) -> Events:
        return assigned(events, {v: self._data[v].domain.states[code] for v, code in codes.items()})

    def regress(
        self, y: Floats | Mask, on: Sequence[str], rows: Mask | None, focus: Sequence[str]
    ) -> Callable[[dict[str, float]], Floats]:
        """Learn E[y | on], and give the function that predicts it with some cells replaced."""
        flip = y.dtype == bool and bool(y[0 if rows is None else rows.argmax()])  # an event shares its opposite's fit
        target = (~y.astype(bool) if flip else y) * (True if rows is None else rows)
        key = target.tobytes(), tuple(on), None if rows is None else rows.tobytes()
        if key not in self._fits:
            self._fits[key] = self._learner.regress(target, on, rows, focus)
        fit = self._fits[key]
        return lambda setting: (
            (1.0 if flip else 0.0) + (-1 if flip else 1) * (fit.at(setting) if setting else fit.fitted)
        )

    def _cell(
        self, do: Events, given: Events, group: Mask, covariates: Sequence[str], outcome: "_Outcome"
    ) -> tuple[Floats, Floats, Floats, Callable[[Floats], Influence]]:
        """Estimate the outcome's mean under one treatment in one group: values, bounds and influence."""
        data, findings = self._data, self._findings
        treatments, label = variables_of(do), events_text(do)
        treated = rows_with(data, do)
        arm = treated & outcome.observed
        floor, ceiling = (np.full(len(outcome.readout), end) for end in outcome.span)
        if not (arm & group).any():
            findings.warn(f"The data have no unit with {events_text(do + given)}, a group that the formula needs.")
            return np.ones(len(floor)), floor, ceiling, lambda pull: Influence(np.zeros(len(data)))
        if (units := data.counts[arm].sum()) < FEWEST_UNITS:
            raise DoableError(
                f"only {counted(units, 'row')} with {label} can be used, too few to adjust for "
                f"{names(covariates)}; it takes at least {FEWEST_UNITS}"
            )
        setting = {v: float(data[v].cells[treated.argmax()]) for v in treatments}
        chance = self.regress(treated, covariates, None, ())({})
        if not outcome.observed.all():
            chance = chance * self.regress(outcome.observed, [*treatments, *covariates], None, ())(setting)

        whole = data.mass @ group
        gaps = find_gaps(data, arm, group, chance, covariates)
        if real := [gap for gap in gaps if gap.real]:
            lacking = np.any([gap.rows for gap in real], 0)
            findings.warn(
                f"The data have no unit with {label} where {listing((gap.where for gap in real), 3)}: no overlap "
                f"for {data.mass @ lacking / whole:.1%} of the units."
            )
            group = group & ~lacking
        elif gaps:
            beyond = np.any([gap.rows for gap in gaps], 0)
            findings.warn(
                f"No unit with {label} has {listing((gap.where for gap in gaps), 3)}; with no overlap there, the "
                f"outcome model is extrapolated to {data.mass @ beyond / whole:.1%} of the units."
            )
        name = events_text(do + given)
        findings.overlap[name], thin = describe(
            data, name, arm, group, np.maximum(chance, 1 / data.counts.sum()), covariates
        )
        findings.warn(*thin)

        # No one unit may stand for more than this share of the group, on a chance that is itself estimated.
        total = data.mass @ group
        least = 1 / (0.25 * total)
        weight = (arm & group) / np.maximum(chance, least)
        weight *= total / (data.mass @ weight)
        predicted = outcome.corrected(outcome.predict(setting, covariates), data.mass * weight)
        means = predicted @ (data.mass * group) / total
        scores = (weight * (outcome.cells - predicted) + group * (predicted - means[:, None])) / total
        effective = total**2 / (data.counts @ (data.weights * weight) ** 2)

        def influence(pull: Floats) -> Influence:
            pull = pull @ outcome.readout
            unseen = ((pull - pull @ means) ** 2).mean() / effective**2 if outcome.categorical else 0.0
            return Influence(pull @ scores, PRIOR_UNITS * float(unseen))

        value = outcome.readout @ means
        if not real:
            return value, value, value, influence
        share = total / whole
        return value, share * value + (1 - share) * floor, share * value + (1 - share) * ceiling, influence


class _Outcome:
    """A term's targets as rows of `cells`: one number, or one indicator for each category.

    `readout` maps the means of those rows to the term's values.
    """

    def __init__(self, term: Term, adjuster: Adjuster, axes: tuple[str, ...]) -> None:
        data = adjuster._data
        self._adjuster = adjuster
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

    def predict(self, setting: dict[str, float], covariates: Sequence[str]) -> Floats:
        on, focus = [*setting, *covariates], list(setting)
        rows = [row.astype(bool) if self.categorical else row for row in self.cells]
        return np.array([self._adjuster.regress(row, on, self.observed, focus)(setting) for row in rows])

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
