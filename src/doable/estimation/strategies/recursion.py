"""The sequentially doubly robust estimator of a strategy's mean outcome (Díaz, Williams, Hoffman & Schenck 2023).

From the last step back to the first, Q(a, h) is the regression, on a step's treatment a and its history h, of what
follows: the outcome, or the next step's Q under the strategy plus the later residuals under their density ratios. With
the weights w, the products of the ratios so far, the estimate is

    the mean of the first Q under the strategy + the sum over the steps of the mean of w * (what follows - Q).

It is right if at each step either Q or the ratio is. Each Q is fitted in two parts with penalties of their own, as the
later residuals are far noisier than the next Q.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from doable.core.arrays import Floats, Mask
from doable.estimation.cell_estimates import effective_size, small_sample_variance
from doable.estimation.strategies.outcomes import Outcome, Treatments, own_treatment
from doable.estimation.strategies.pooled import Learning
from doable.estimation.strategies.ratios import Assigned
from doable.estimation.strategies.ridge import HeldOutRidge, design_of
from doable.estimation.strategies.timeline import Moment, Step, Timeline
from doable.estimation.weighting import propensity_floor

_LARGEST_RATIO = 20.0  # of one step, in the target of a regression; the estimate itself takes the ratios as they are
_FOLLOWERS_WEIGHT = 10.0  # up to this weight, a unit that follows the strategy counts for more in a regression
# A product of ratios has a longer tail than any one, while each step's regression still learns from all units. So the
# cap on a weight falls with each treatment, up to this many. In the campaign that takes a fifth off the error.
_LONGEST_CHAIN = 5

Predictor = Callable[[Treatments], Callable[[Step, Moment], Floats]]


class Following(NamedTuple):
    """Those who followed a strategy through a step: how many `units`, and the `effective` number under the `weights`.

    `lost` is the share of the population, so far, that no weight stands for, and `at_risk` the share still there.
    `chain` counts the treatments so far, up to a limit.
    """

    weights: Floats
    ratio: Floats
    units: float
    effective: float
    lost: float
    at_risk: float
    chain: int


def followers(
    timeline: Timeline, staying: Mapping[Step, Floats], assigned: Mapping[Step, Assigned], in_target: Mask
) -> dict[Step, Following]:
    """Weight those who follow a strategy, step by step, so that they stand for all who would still be at risk."""
    units, found, lost = timeline.cohort.units, {}, 0.0
    weights, population, chain = 1.0 * in_target, 0.0, 0
    for step in timeline.steps:
        reach = step.start.reach
        before, ratio, wanted = weights * reach, step.stay / staying[step], weights * reach
        if treatment := assigned.get(step):
            ratio[reach] *= treatment.ratio
            wanted[reach] *= sum(option.chance for option in treatment.options)
        mass, count = float(units.mass @ wanted), float(units.counts @ (before * ratio > 0))
        population = population or mass
        chain = min(chain + bool(treatment), _LONGEST_CHAIN)
        most = 1 / propensity_floor(count, mass) / max(chain, 1) if count else 0.0
        would_be = (before / staying[step])[reach]
        choices = (
            zip((o.chance for o in treatment.options), treatment.of_options, strict=True) if treatment else [(1.0, 1.0)]
        )
        for chance, of_option in choices:
            beyond = 1 - most / np.maximum(np.where(would_be > 0, of_option, 0) * would_be, most + 1e-300)
            lost += float((units.mass * before)[reach] @ (chance * beyond)) / (population or 1)
        weights = np.minimum(before * ratio, most)
        weights *= mass / (units.mass @ weights or 1)
        at_risk = mass / (population or 1)
        found[step] = Following(weights, ratio, count, effective_size(units, weights), lost, at_risk, max(chain, 1))
    return found


class Means(NamedTuple):
    """The estimate at each horizon, with a line of `scores` over the units, and a further variance for each.

    `spread` is that of the last residuals. `steps` gives the step in which each horizon is settled, if any does.
    """

    values: Floats
    scores: Floats
    unseen: Floats
    spread: Floats
    steps: Sequence[Step | None]


class Recursion:
    """Runs back over a timeline under one strategy. `hazards` predicts each event from the history before its step."""

    def __init__(
        self,
        timeline: Timeline,
        learning: Learning,
        outcome: Outcome,
        hazards: Predictor,
        assigned: Mapping[Step, Assigned],
    ) -> None:
        self._timeline, self._learning, self._outcome, self._assigned = timeline, learning, outcome, assigned
        self._nodes, self._places = np.array(outcome.nodes), np.full(len(outcome.nodes), -1)
        for result in (result for step in timeline.steps for result in step.results):
            self._places[self._nodes == result.node] = result.place
        count = max((len(treatment.options) for treatment in assigned.values()), default=0)
        settings: list[Treatments] = [None]
        settings += [
            {s: t.options[min(j, len(t.options) - 1)].cells for s, t in assigned.items()} for j in range(count)
        ]
        self._hazards, self._outcomes = (
            [predict(cells) for cells in settings] for predict in (hazards, outcome.predicted)
        )

    def means(self, following: Mapping[Step, Following], in_target: Mask) -> Means:
        """Give the mean outcome of some units at each horizon."""
        timeline, units, shape = self._timeline, self._timeline.cohort.units, (len(self._nodes), len(in_target))
        value, carried, scores = np.zeros(shape), np.zeros(shape), np.zeros(shape)
        unseen, spread, settled = np.zeros(shape[0]), np.zeros(shape[0]), list[Step | None]([None] * shape[0])
        corrections, first = np.zeros(shape[0]), timeline.steps[0]
        target = 1.0 * in_target
        if first in self._assigned:
            target *= sum(option.chance for option in self._assigned[first].options)
        population = float(units.mass @ target) or 1.0
        for step in reversed(timeline.steps):
            live, rows = np.flatnonzero(self._places >= step.start.place), np.flatnonzero(step.start.reach)
            if not len(live) or not len(rows):
                continue
            cells, weights = np.ix_(live, rows), following[step].weights[rows] / population
            residuals, value[cells] = self._step(step, live, value[cells], carried[cells], following[step])
            carried[cells] = np.minimum(following[step].ratio[rows], _LARGEST_RATIO) * (residuals + carried[cells])
            mass = units.mass[rows] * weights
            means = residuals @ mass / (mass.sum() or 1)
            corrections[live] += means * mass.sum()
            scores[cells] += weights * (residuals - means[:, None])
            unseen[live] += small_sample_variance(replace(units, columns={}).take(rows), weights, residuals)
            spread[live] += (variance := residuals**2 @ mass)
            # Where weights are truncated, no unit checks the regressions. One in a chain may be off by a residual.
            unseen[live] += (following[step].lost / following[step].chain) ** 2 * variance
            for horizon in live[self._places[live] <= max((result.place for result in step.results), default=-1)]:
                settled[horizon] = step
        plug_in = (value * in_target) @ units.mass / population
        scores += (value * in_target - plug_in[:, None] * target) / population
        return Means(plug_in + corrections, scores, unseen, np.sqrt(spread), settled)

    def _step(
        self, step: Step, live: Floats, ahead: Floats, carried: Floats, following: Following
    ) -> tuple[Floats, Floats]:
        """Give a step's residuals, and its Q under the strategy, for those who reach it, at the `live` horizons."""
        timeline, cohort, rows = self._timeline, self._timeline.cohort, np.flatnonzero(step.start.reach)
        stay, survives = step.stay[rows], step.stay[rows].copy()
        for result in (result for result in step.results if result.node in timeline.roles.events):
            survives &= cohort[result.node].cells[rows] != 1
        options = self._assigned[step].options if step in self._assigned else []
        treatment = own_treatment(cohort, step) if options else None
        doses = [treatment.cells if treatment else None, *(option.cells for option in options)]
        predictions = [[self._predicted(step, result, j) for result in step.results] for j in range(len(doses))]
        actual = self._through(step, live, ahead, [self._observed(result)[:, rows] for result in step.results])

        later = self._places[live] > max((result.place for result in step.results), default=-1)
        is_corrected = len(timeline.steps) > 1 or self._outcome.is_rough
        if later.any() or is_corrected:
            learned = [[lines[len(lines) // 2] for lines in found] for found in predictions]
            design = design_of(timeline.features(step.start, rows), treatment, learned[0], len(rows))
            designs = [design(cells, lines) for cells, lines in zip(doses, learned, strict=True)]
            mass = cohort.units.mass[rows] * np.sqrt(1 + np.minimum(following.weights[rows], _FOLLOWERS_WEIGHT))
            folds = self._learning.folds[rows]
        onward = [np.zeros(ahead.shape) for _ in doses]
        if later.any():
            ridge = HeldOutRidge(designs[0], ahead[later], mass * survives, folds, centred=True)
            for lines, at_dose in zip(onward, designs, strict=True):
                lines[later] = ridge.predict(at_dose).clip(*self._outcome.span)
        fitted = [self._through(step, live, *pair) for pair in zip(onward, predictions, strict=True)]
        if is_corrected:
            ridge = HeldOutRidge(designs[0], actual + carried * survives - fitted[0], mass * stay, folds, centred=False)
            fitted = [(q + ridge.predict(at)).clip(*self._outcome.span) for q, at in zip(fitted, designs, strict=True)]
        value = sum(option.chance * q for option, q in zip(options, fitted[1:], strict=True)) if options else fitted[0]
        return (actual - fitted[0]) * stay, np.asarray(value)

    def _predicted(self, step: Step, result: Moment, option: int) -> Floats:
        return (self._hazards if result.node in self._timeline.roles.events else self._outcomes)[option](step, result)

    def _observed(self, result: Moment) -> Floats:
        if result.node in self._timeline.roles.events:
            return np.where(self._timeline.cohort[result.node].cells == 1, 1.0, 0.0)[None]
        return self._outcome.observed(result)

    def _through(self, step: Step, live: Floats, onward: Floats, results: Sequence[Floats]) -> Floats:
        """Give the outcomes at a step's start, from those `onward` and its `results`, seen or predicted."""
        timeline, values, nodes, places = self._timeline, onward.copy(), self._nodes[live], self._places[live]
        for result, lines in zip(reversed(step.results), reversed(results), strict=True):
            if result.node not in timeline.roles.events:
                values[nodes == result.node] = lines
                continue
            values[nodes == result.node] = 0
            is_asked = timeline.kind(result) == timeline.kind(result._replace(node=self._outcome.nodes[0]))
            values[places >= result.place] = is_asked * lines + (1 - lines) * values[places >= result.place]
        return values
