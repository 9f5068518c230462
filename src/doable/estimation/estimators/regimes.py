"""A sequence of discrete treatments, each confounded by the history before it: the g-formula, doubly robust.

With the history H_k before treatment k, Q_k is the regression of Q_(k+1) on H_k among the units that followed the
regime through k, and the last Q is the outcome. With the weights w_k, one over the probability of following that far,

    mean(Q_1) + sum over k of mean(w_k * (Q_(k+1) - Q_k))

is the estimate (Bang & Robins 2005). It takes two regressions for each treatment, and no table of histories.
"""

from collections.abc import Sequence

import numpy as np

from doable.algebra.expression import Term, variables_of
from doable.algebra.influence import Influence
from doable.algebra.notation import events_text
from doable.core.arrays import Floats, Mask
from doable.core.names import counted
from doable.core.notes import remark, warning
from doable.estimation.arms import FEWEST_UNITS, Arm, arms_of
from doable.estimation.cell_estimates import CellEstimate, effective_size, estimate_from_cells, small_sample_variance
from doable.estimation.diagnostics.dose_support import LOST_SHARE, NoSupport, report_failures, unsupported_rows
from doable.estimation.diagnostics.overlap import ArmSupport, Comparison
from doable.estimation.findings import Findings
from doable.estimation.fit import TermFit
from doable.estimation.groups import rows_with
from doable.estimation.outcome_lines import OutcomeLines
from doable.estimation.plans import Plan, Refusal
from doable.estimation.sample import Sample
from doable.estimation.targets import Target
from doable.estimation.weighting import propensity_floor, truncated_share
from doable.identification.adjustment import Adjustment
from doable.identification.sequences import Decision, sequential_back_door

_POOLED_TREATMENTS = 3  # a regression also learns from those who left the regime at one of its latest treatments

_REGIME = remark("regime", "cross-fitted doubly robust sequential regression (g-formula) over {steps} treatments")
_FEW_FOLLOWERS = warning("no_overlap", "No overlap: {followers} had {regime}, too few to stand for all.")


def plan(target: Target, sample: Sample) -> Plan | Refusal:
    """Plan a term that sets several discrete treatments, and meets the sequential back-door criterion."""
    term = target.term
    if not sample.observational or len(term.do) < 2 or sample.exact_values(term) or target.graph is None:
        return Refusal("it is no sequence of discrete treatments in one observational study")
    measured = {v for part in target.formula.terms() for v in variables_of(part.events)}
    if (decisions := sequential_back_door(term, target.graph, measured)) is None:
        return Refusal("the history before each treatment does not block its back doors")
    return Plan(lambda sample: _fit(term, decisions, sample), cross_fitted=True, learns=True)


def _fit(term: Term, decisions: Sequence[Decision], sample: Sample) -> TermFit:
    sample.findings.add(_REGIME.about(steps=len(decisions)))
    axes, arms = arms_of(Adjustment(term, ()), sample)
    cells, failures = list[CellEstimate | None](), list[NoSupport]()
    for arm in arms:
        try:
            cells += _Regime(arm, decisions, sample).estimate()
        except NoSupport as failure:
            failures.append(failure)
            cells += [None] * len(arm.outcome.readout)
    report_failures(failures, sample.findings)
    return TermFit(estimate_from_cells(term, axes, cells, sample, arms[0].outcome.range))


class _Regime:
    """One state of each treatment, in one subgroup."""

    def __init__(self, arm: Arm, decisions: Sequence[Decision], sample: Sample) -> None:
        self._arm, self._decisions, self._sample = arm, decisions, sample
        self._data, self._folds = sample.data, sample.cross_fit
        self._in_target = rows_with(sample.data, arm.given)
        self._events = [tuple(e for e in arm.do if e.variable == decision.treatment) for decision in decisions]
        self._takes = [rows_with(sample.data, events) for events in self._events]
        # followed[k] marks those who had the first k treatments of the regime.
        self._followed = np.logical_and.accumulate([np.ones(len(sample.data), bool), *self._takes])

    def estimate(self) -> list[CellEstimate]:
        """Give the estimate of each of the outcome's values; or raise `NoSupport`."""
        data, name = self._data, self._arm.name
        followers = float(data.counts @ (self._followed[-1] & self._in_target))
        if followers < FEWEST_UNITS:
            amount = f"only {counted(followers, 'unit')}" if followers else "no unit"
            raise NoSupport(_FEW_FOLLOWERS.about(followers=amount, regime=name))
        weights, lost = self._weights()
        if (effective := effective_size(data, weights[-1])) < FEWEST_UNITS:
            amount = f"{counted(followers, 'unit')}, with an effective sample size of {int(effective)},"
            raise NoSupport(_FEW_FOLLOWERS.about(followers=amount, regime=name))
        if lost > LOST_SHARE:
            raise NoSupport.out_of_reach(name, lost, self._decisions[-1].history)
        self._sample.findings.support[name] = ArmSupport(name, followers, effective)

        outcome, cells = OutcomeLines(self._arm.outcome, data), []
        target = self._in_target / (data.mass @ self._in_target)
        for line in outcome.lines:
            regressions = self._regressions(line)
            residuals = np.diff(regressions, axis=0)
            corrections = (weights * residuals) @ data.mass
            plug_in = float(data.mass @ (target * regressions[0]))
            value = plug_in + float(corrections.sum())
            scores = target * (regressions[0] - plug_in) + (weights * (residuals - corrections[:, None])).sum(0)
            unseen = float(sum(small_sample_variance(data, *step) for step in zip(weights, residuals, strict=True)))
            # Where weights are truncated, no unit checks the regressions. They may be off by a residual's size.
            unseen += lost**2 * float(data.mass @ (weights[-1] * residuals[-1] ** 2))
            cell = CellEstimate(value, Influence(scores, float(np.sqrt(unseen))))
            cells.append(outcome.restored(outcome.with_rare_events(cell, effective)))
        return cells

    def _weights(self) -> tuple[Floats, float]:
        """Give the weights of those who followed through each treatment, and the share that truncation loses."""
        data, population = self._data, float(self._data.mass @ self._in_target)
        probability, lines, kept = np.ones(len(data)), [], 1.0
        for k in range(len(self._decisions)):
            before, after = self._followed[k : k + 2] & self._in_target
            propensity = self._propensity(k)
            self._require_overlap(k, before, after, propensity)
            floor = propensity_floor(float(data.mass @ after), population)
            kept *= 1 - truncated_share(probability * propensity, floor, data.mass * before / probability)
            probability = np.maximum(probability * propensity, floor)
            lines.append(after / probability / (data.mass @ (after / probability)))
        return np.array(lines), 1 - kept

    def _propensity(self, k: int) -> Floats:
        """Learn the probability of the regime's treatment k from its causes, among those whose earlier ones fit."""
        causes = self._decisions[k].causes
        earlier = {d.treatment: takes for d, takes in zip(self._decisions[:k], self._takes, strict=False)}
        alike = np.all([self._followed[0], *(earlier[v] for v in causes if v in earlier)], 0)
        return self._folds.regress(self._takes[k], [v for v in causes if v not in earlier], alike)({})

    def _require_overlap(self, k: int, before: Mask, after: Mask, propensity: Floats) -> None:
        """Insist that no kind of history rules treatment k out, among those who followed the regime until then."""
        decision, events = self._decisions[k], events_text(sum(self._events[: k + 1], ()))
        covariates = [v for v in decision.causes if v in decision.history]
        comparison = Comparison(events, events, events_text(sum(self._events[:k], ())), after, before, covariates)
        gaps, failure = unsupported_rows(self._data, Findings(), comparison, propensity)
        if gaps.any():
            raise failure

    def _regressions(self, outcome: Floats | Mask) -> Floats:
        """Give Q_1 to Q_K and then the outcome, for each row, from the last treatment back to the first."""
        data, follower, lines = self._data, self._followed[-1].argmax(), [outcome]
        for k in reversed(range(len(self._decisions))):
            first_held = max(k + 1 - _POOLED_TREATMENTS, 0)
            held = {d.treatment: float(data[d.treatment].cells[follower]) for d in self._decisions[first_held : k + 1]}
            history, rows = self._decisions[k].history, self._followed[first_held]
            lines.append(self._folds.regress_at(lines[-1], history, rows, held, self._followed[k + 1])({}))
        return np.array(lines[::-1], float)
