"""The effect at a cut-off: the outcome's jump over the treatment's.

Its interval holds the effects b for which Y - b X does not jump, so it covers however little the treatment does
(Feir, Lemieux & Marmer 2016). At a sharp cut-off that is the usual interval.
"""

from collections.abc import Sequence
from math import inf, sqrt
from typing import NamedTuple

import numpy as np
import pandas as pd

from doable.algebra.influence import normal_quantile
from doable.algebra.table import Span
from doable.core.arrays import Floats
from doable.core.errors import DoableError
from doable.core.names import counted, outcome_text, quote, spell
from doable.core.notes import remark, warning
from doable.core.units import Units
from doable.data.column import FEW_LEVELS
from doable.data.dataset import Dataset
from doable.estimation.anderson_rubin import Moments, PlausibleSlopes
from doable.estimation.cutoffs.bandwidth import Bandwidths, Bins
from doable.estimation.cutoffs.bunching import bunching
from doable.estimation.cutoffs.jumps import Jump, LocalLines
from doable.estimation.cutoffs.result import Cutoff
from doable.estimation.cutoffs.rows import Rows, read_rows, sharp_jump, where_it_jumps
from doable.estimation.findings import Findings
from doable.estimation.intervals import TableConfidence
from doable.estimation.linear import ADJUSTED
from doable.estimation.lone_clusters import LONE_CLUSTER, in_one_cluster
from doable.estimation.parametric import FEWEST_SPARE_UNITS, MainTerms
from doable.estimation.plans import NoEstimator
from doable.estimation.slopes import WEAK
from doable.estimation.summary import Summary
from doable.identification.cutoffs import Discontinuity

_UNITS_PER_CONTROL = 20  # within the pilot bandwidth; with fewer, a covariate costs more precision than it adds
_MOST_CONTROLS = 100  # columns, whose cost grows with their square
_DOUBTFUL_P = 0.01  # for the tests of the design, so that a sound one draws a warning in one sample of fifty
_SHOWN_JUMP = 0.95  # the level at which a treatment must jump; a stricter one refused a sixth of small, sound studies
_DENSITY_PILOTS = 1.5  # the bandwidth for the density, which a parabola follows less far than most outcomes
_PLOTTED_BANDWIDTHS, _PLOTTED_BINS = 2, 16  # on a side: enough to show the shape beyond the lines
_FEW_SCORES = 6  # on a side, within the bandwidth
_ROUNDING = 1e-9  # in standard units

_LOCAL_LINEAR = remark("local_linear", "a local line on each side of the cut-off, with a bias-corrected interval")
_WEAK_JUMP = warning("weak_instrument", "{variables} jumps little (F = {strength:.1f}), which the interval allows for.")
_UNBOUNDED = warning(
    "unbounded_slope", "{variables} jumps too little (F = {strength:.1f}) to bound its effect, which has no value."
)
_BUNCHING = warning(
    "bunching",
    "Units bunch just {side} the cut-off in {variables} (p = {p:.2g}). If they could choose their side, or the scores "
    "are heaped there, the two sides are not alike.",
)
_COVARIATE_JUMPS = warning(
    "covariate_jumps", "{variables} jumps at the cut-off too (p = {p:.2g}), which speaks against continuity."
)
_COARSE = warning(
    "coarse_score",
    "{variables} has only {count} values on one side near the cut-off, so the interval relies on a parabola.",
)
_NO_SPREAD = warning("no_spread", "There is no value, as {outcome} is the same in all the units near the cut-off.")


class Estimated(NamedTuple):
    """The numbers of an answer; the `units` that they are from; and the treatment's jump, if it is `sharp`."""

    summary: Summary
    cutoff: Cutoff
    units: float
    sharp: float | None


def estimate_at_cutoff(
    design: Discontinuity, data: Dataset, level: float, chosen: bool, findings: Findings
) -> Estimated:
    """Estimate an effect and test its design. Covariates that the user has `chosen` are used, or else refused."""
    rows = read_rows(design, data, findings)
    complete = rows.complete()
    bins, sharp = Bins(complete.distances, complete.above, complete.data), sharp_jump(complete)
    covariates = _usable(design.covariates, rows, bins.pilot, chosen)
    (x_centre, x_scale), (y_centre, y_scale) = map(_centre_and_scale, (complete.treatment, complete.outcome))
    rows.treatment, rows.outcome = (rows.treatment - x_centre) / x_scale, (rows.outcome - y_centre) / y_scale
    complete = rows.complete()
    bandwidths = _bandwidths(complete, bins, covariates, sharp is None)
    window = rows.within(bandwidths.bias)
    near = window.reweighted(covariates, bandwidths.bias)
    lines = _lines(near, bandwidths, covariates)
    _review_window(design, near, lines, bandwidths, findings)
    findings.add(_LOCAL_LINEAR, *[ADJUSTED.about(*covariates)] * bool(covariates))

    y = lines.jump(near.outcome)
    x = (
        lines.jump(near.treatment)
        if sharp is None
        else Jump(sharp / x_scale, sharp / x_scale, np.zeros(len(near.data)))
    )
    ratio = _Ratio(y, x, lines, y_scale / x_scale) if abs(x.value) > _ROUNDING else None
    if ratio is None or (ratio.strength < WEAK and not ratio.is_bounded(normal_quantile(_SHOWN_JUMP))):
        complete.treatment = (complete.treatment * x_scale + x_centre).round(9)
        raise DoableError(
            f"the data show no jump in {quote(design.effect.treatment)} at {quote(design.score)}={spell(design.cutoff)}"
            f"{where_it_jumps(design, complete)}"
        )
    summary, strength = ratio.summary(level), ratio.strength if x.residuals.any() and ratio.strength < 1e12 else None
    if summary.value is None or ratio.strength < WEAK:
        note = _UNBOUNDED if summary.value is None else _WEAK_JUMP
        findings.add(note.about(design.effect.treatment, strength=ratio.strength))

    density = bunching(rows.distances, rows.above, _DENSITY_PILOTS * bins.pilot, rows.data)
    if density and density[1] < _DOUBTFUL_P:
        findings.add(_BUNCHING.about(design.score, side="above" if density[0] > 0 else "below", p=density[1]))
    jumps = {v: p for v in design.predetermined if (p := _test_covariate(v, window, bandwidths)) is not None}
    findings.add(*(_COVARIATE_JUMPS.about(v, p=p) for v, p in jumps.items() if p * len(jumps) < _DOUBTFUL_P))

    inside = near.data.counts * (near.distances < bandwidths.estimate)
    binned, fitted = _binned(complete, bandwidths.estimate), _fitted(near, lines, bandwidths, covariates)
    for table in (binned, fitted):
        table["score"], table["outcome"] = design.cutoff + rows.reach * table[0], y_centre + y_scale * table[1]
    binned["treatment"] = x_centre + x_scale * binned[2]
    cutoff = Cutoff(
        design.score,
        design.cutoff,
        rows.reach * bandwidths.estimate,
        rows.reach * bandwidths.bias,
        (float(inside @ ~near.above), float(inside @ near.above)),
        x.value * x_scale,
        strength,
        density and density[1],
        jumps,
        binned[["score", "outcome", "treatment", "units"]],
        fitted[["score", "outcome"]],
    )
    return Estimated(summary, cutoff, complete.data.size, sharp)


def _centre_and_scale(values: Floats) -> tuple[float, float]:
    low, high = float(values.min()), float(values.max())
    return float(values.mean()), high - low or 1.0


def _usable(covariates: Sequence[str], rows: Rows, pilot: float, chosen: bool) -> list[str]:
    """Keep the covariates that are complete, as far as there are units enough for their columns."""
    data, kept = rows.data, []
    room = inf if chosen else min(data.counts @ (rows.distances < pilot) / _UNITS_PER_CONTROL, _MOST_CONTROLS)
    for variable in covariates:
        is_complete = variable in data.columns and data.gapless(variable)
        if chosen and not is_complete:
            raise DoableError(f"adjust lists {quote(variable)}, which some rows lack; at a cut-off it may be left out")
        if is_complete and (width := len(data[variable].levels) - 1 if data[variable].labels else 1) <= room:
            kept.append(variable)
            room -= width
    return kept


def _lines(near: Rows, bandwidths: Bandwidths, covariates: list[str]) -> LocalLines:
    return LocalLines(near.distances, near.above, bandwidths, near.data.units, near.controls(covariates))


def _bandwidths(rows: Rows, bins: Bins, covariates: list[str], fuzzy: bool) -> Bandwidths:
    """Choose the bandwidths for what a pilot fit's covariates and treatment leave of the outcome."""
    data = rows.data
    if not (covariates or fuzzy or data.clusters is not None):
        return bins.bandwidths(rows.outcome, 1.0)
    inside, controls = np.flatnonzero(rows.distances < bins.pilot), rows.controls(covariates)
    near, outcome = rows.take(inside), rows.outcome
    pilot = Bandwidths(bins.pilot, bins.pilot)
    lines = LocalLines(near.distances, near.above, pilot, near.data.units, controls[:, inside])
    rivals = []
    if fuzzy:
        x = lines.jump(near.treatment)
        if x.value**2 > max(WEAK * lines.variance(x.residuals).size / 2, _ROUNDING):  # a line has half that variance
            outcome = outcome - lines.jump(near.outcome).value / x.value * rows.treatment
        else:  # over a wide window, a bend in the treatment might pass for a jump
            rivals.append(rows.treatment)
    design_effect = 1.0
    if data.clusters is not None:
        values = (lines.loadings * lines.jump(outcome[inside]).residuals)[None]
        alone = Units(near.data.counts, near.data.weights).covariance(values).item()
        design_effect = max(near.data.units.covariance(values).item() / (alone or inf), 1.0)
    outcome = outcome - lines.coefficients(outcome[inside])[4:] @ controls
    return min(bins.bandwidths(values, design_effect) for values in (outcome, *rivals))


def _review_window(
    design: Discontinuity, near: Rows, lines: LocalLines, widths: Bandwidths, findings: Findings
) -> None:
    """Refuse rows that cannot give a jump and its error, and warn of scores that are far apart."""
    if (units := near.data.size) - lines.rank < FEWEST_SPARE_UNITS:
        raise DoableError(
            f"{counted(units, 'row')} near the cut-off are too few for {counted(lines.rank, 'coefficient')}"
        )
    if not lines.determined:
        raise DoableError("some covariate tells which side of the cut-off a unit is on; leave it out of adjust")
    if not np.ptp(near.outcome):
        raise NoEstimator(_NO_SPREAD.about(outcome=outcome_text(design.effect.outcome)))
    fewest = _FEW_SCORES
    for side, relation in ((near.above, ">"), (~near.above, "<")):
        inside = side & (near.distances < widths.estimate)
        if near.data.clusters is not None and in_one_cluster(near.data, inside):
            events = f"{quote(design.score)}{relation}{spell(design.cutoff)} near the cut-off"
            raise NoEstimator(LONE_CLUSTER.about(design.score, events=events))
        fewest = min(fewest, len(pd.unique(near.distances[inside])))
    if fewest < _FEW_SCORES:
        findings.add(_COARSE.about(design.score, count=fewest))


class _Ratio:
    """The ratio of the jumps in an outcome and a treatment, in standard units of which one is `unit`."""

    def __init__(self, y: Jump, x: Jump, lines: LocalLines, unit: float) -> None:
        self._value, self._unit = y.value / x.value, unit
        # The bias of Y - b X is taken at the estimate. It changes little with b, and is noisy.
        self._centre = self._value + (y.corrected - self._value * x.corrected) / x.value
        errors = y.residuals - self._centre * x.residuals
        variance = lines.variance(errors)
        covariance = lines.units.covariance(np.array([lines.loadings * errors, lines.uncorrected * x.residuals]))
        if covariance[0, 0] > 0:
            covariance *= variance.size / covariance[0, 0]
        moments = Moments(np.zeros(1), np.array([x.value]), covariance, variance.degrees_of_freedom)
        self._plausible, self._error = PlausibleSlopes(moments), sqrt(variance.size) / abs(x.value)
        self.strength = self._plausible.strength

    def _confidence(self, z: float) -> Span:
        low, high = self._centre + np.array(self._plausible.interval(z))
        return np.array(self._unit * min(low, self._value)), np.array(self._unit * max(high, self._value))

    def is_bounded(self, z: float) -> bool:
        return bool(np.isfinite(self._confidence(z)).all())

    def summary(self, level: float) -> Summary:
        low, high = map(float, self._confidence(z := normal_quantile(level)))
        if not self.is_bounded(z):
            return Summary(interval=(low, high))
        confidence = TableConfidence([self._confidence], ())
        return Summary(
            self._unit * self._value,
            self._unit * self._error,
            (low, high),
            p_value=lambda: float(confidence.p_values(0)),
        )


def _test_covariate(variable: str, window: Rows, bandwidths: Bandwidths) -> float | None:
    """Test that a variable does not jump, in any of its states; None if it has too many, or too few cells."""
    column = window.data.columns.get(variable)
    if column is None or (column.labels is not None and len(column.levels) > FEW_LEVELS):
        return None
    near = window if column.present.all() else window.take(column.present)
    inside = near.data.counts * (near.distances < bandwidths.estimate)
    if min(inside @ near.above, inside @ ~near.above) < 2 * FEWEST_SPARE_UNITS:
        return None
    lines, values = _lines(near, bandwidths, []), MainTerms(near.data, [variable]).matrix({}).T[1:]
    if len(values) > 1:
        values = np.vstack([values, 1 - values.sum(0)])
    return min(len(values) * min(map(lines.p_value, values), default=1.0), 1.0)  # by Bonferroni's correction


def _binned(rows: Rows, bandwidth: float) -> pd.DataFrame:
    """Give the mean signed distance, outcome and treatment in equal bins near the cut-off, and their units."""
    reach = min(_PLOTTED_BANDWIDTHS * bandwidth, 1 + _ROUNDING)
    steps = np.minimum(rows.distances * (_PLOTTED_BINS / reach), _PLOTTED_BINS).astype(np.int64)
    bins = np.where(rows.above, _PLOTTED_BINS + 1 + steps, _PLOTTED_BINS - steps)  # the first and last are beyond reach
    mass = rows.data.mass
    lines = mass * rows.distances, mass * rows.outcome, mass * rows.treatment, mass, rows.data.counts
    sums = np.array([np.bincount(bins, line, 2 * _PLOTTED_BINS + 2)[1:-1] for line in lines])
    sums[0, :_PLOTTED_BINS] *= -1
    sums = sums[:, sums[3] > 0]
    return pd.DataFrame((sums[:3] / sums[3]).T).assign(units=sums[4])


def _fitted(near: Rows, lines: LocalLines, bandwidths: Bandwidths, covariates: list[str]) -> pd.DataFrame:
    """Give the signed distance and the outcome at the ends of both lines, at the covariates' means."""
    coefficients = lines.coefficients(near.outcome)
    heights = coefficients[2:4] + np.average(coefficients[4:] @ near.controls(covariates), weights=near.data.mass)
    ends = np.minimum([near.distances[side].max() for side in (~near.above, near.above)], bandwidths.estimate)
    far = heights + coefficients[:2] * ends / bandwidths.bias
    return pd.DataFrame([(-ends[0], far[0]), (0, heights[0]), (0, heights[1]), (ends[1], far[1])])
