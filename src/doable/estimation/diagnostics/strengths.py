"""The size of a contrast's residuals and weights, and what each covariate does to them.

Without a covariate, the outcome regression and the weights (the Riesz representer) would be their own conditional
means given the other covariates. So its strength is found by projecting the kept predictions, and no learner is
fitted again.
"""

from collections.abc import Sequence
from math import sqrt
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from doable.algebra.expression import variables_of
from doable.core.arrays import Floats, Mask
from doable.core.fixed_effects import FixedEffects
from doable.data.dataset import Dataset
from doable.estimation.arms import ArmFit
from doable.estimation.diagnostics.projection import Projection
from doable.estimation.estimators.least_squares import LinearMean
from doable.estimation.fit import TermFit
from doable.estimation.parametric import symmetric_inverse
from doable.identification.adjustment import Adjustment

if TYPE_CHECKING:
    from doable.estimation.estimators.dose_response import CurvePoint

_SPLITS = np.linspace(0, 1, 101)  # of a bias between two means; a measure's extreme is flat, or at an end
_QUANTILES = (np.arange(16) + 0.5) / 16  # at which a covariate's part in a dose is averaged over


class Strengths(NamedTuple):
    """What bounds the bias of a difference. `scale` is the residuals' root mean square, times the weights'.

    `gains` has each covariate's partial R² with the outcome and with the treatment, for a hidden twin of it. `shifts`
    has a line for each mean, with its bias in each extreme case, for one unit of bias in the difference.
    `weights` is the mean square of the weights.
    """

    scale: float
    gains: dict[str, tuple[float, float]]
    shifts: Floats
    weights: float
    shifts_are_complete: bool = True


class _Squares(NamedTuple):
    """One mean's part in the mean squares of the `residuals`, in some `unit`, and of the `weights`.

    `losses` gives what the residuals' would gain without each covariate, and what the weights' would lose.
    """

    adjustment: Adjustment
    unit: float
    residuals: float
    weights: float
    losses: dict[str, tuple[float, float]]


def strengths_of(terms: Sequence[TermFit], data: Dataset) -> Strengths | None:
    """Give the strengths for one mean, or the difference of two; None if their fit kept no regressions."""
    if all(term.lines for term in terms):
        lines = [term.lines[0] for term in terms]
        return _of_lines(lines, data) if all(line.model is lines[0].model for line in lines) else None
    if not all(term.arms or term.point for term in terms):
        return None
    parts = [_of_point(term.point, data) if term.point else _of_arm(term.arms[0], data) for term in terms]
    unit = max(part.unit for part in parts)
    residuals = sum(part.residuals * (part.unit / unit) ** 2 for part in parts)
    weights, gains = sum(part.weights for part in parts), {}
    for covariate in dict.fromkeys(v for part in parts for v in part.losses):
        losses = [np.multiply(part.losses.get(covariate, 0.0), [(part.unit / unit) ** 2, 1]) for part in parts]
        outcome, treatment = np.sum(losses, 0)
        gains[covariate] = float(outcome / (residuals or 1)), float(treatment / max(weights - treatment, 1e-300))
    return Strengths(unit * sqrt(residuals * weights), gains, _splits([part.adjustment for part in parts]), weights)


def _splits(adjustments: Sequence[Adjustment]) -> Floats:
    """List the ways to split one unit of bias. The mean of the units that had the very treatment has none."""
    biased = [not a.among or set(a.among) != set(a.term.do) for a in adjustments]
    if len(biased) == 1 or not all(biased):
        return np.array(biased, float)[:, None]
    return np.array([np.tile(_SPLITS, 2), np.concatenate([1 - _SPLITS, _SPLITS - 1])])


def _benchmarked(adjustment: Adjustment) -> list[str]:
    return [v for v in adjustment.covariates if v not in variables_of(adjustment.term.given)]


def _of_lines(lines: Sequence[LinearMean], data: Dataset) -> Strengths:
    """Give the strengths under least squares, where leaving columns out takes only the Gram matrix.

    The benchmarks are those of Cinelli & Hazlett 2020, equation 22, for a confounder once as strong.
    """
    first, model = lines[0], lines[0].model
    as_observed = [np.average(model.design, 0, data.mass * line.target) for line in lines]
    changes = [line.direction - observed for line, observed in zip(lines, as_observed, strict=True)]
    direction = first.direction - lines[1].direction if len(lines) == 2 else changes[0]
    unit = float(abs(model.residuals).max()) or 1.0
    residuals = float(model.mass @ (model.residuals / unit) ** 2)
    weights, gains = float(direction @ model.inverse @ direction), {}
    for covariate in _benchmarked(first.adjustment):
        lost, kept, inverse = _line_without(covariate, first, unit)
        treatment = max(float(weights / (direction[kept] @ inverse @ direction[kept] or 1e-300) - 1), 0.0)
        # Given the treatment, which both affect, a covariate and its twin are correlated, and each hides the other.
        hidden = (1 + treatment) / max(1 - treatment, 1e-300)
        gains[covariate] = lost / (residuals or 1) * hidden, treatment
    shifts = np.array(changes) @ model.inverse @ direction / (weights or 1)
    has_one_slope = len(first.adjustment.treatments) == 1 or len(lines) == 1
    return Strengths(unit * sqrt(residuals * weights), gains, shifts[:, None], weights, has_one_slope)


def _line_without(covariate: str, line: LinearMean, unit: float) -> tuple[float, Mask, Floats]:
    """Give the sum of squares lost without a covariate, the columns that are left, and their inverse Gram matrix."""
    model, kept = line.model, np.ones(line.terms.width, bool)
    if covariate in line.terms.absorbed:  # it has fixed effects in place of columns
        design, fitted = line.terms.matrix({}), model.predict(model.design)[0] / unit
        if others := [g for v, g in zip(line.terms.absorbed, line.terms.groupings, strict=True) if v != covariate]:
            effects = FixedEffects(model.mass, others)
            design, fitted = design - np.transpose(list(map(effects.gaps, design.T))), fitted - effects.gaps(fitted)
        inverse = symmetric_inverse((design.T * model.mass) @ design)
        lost = fitted - design @ (inverse @ ((fitted * model.mass) @ design))
        return float(model.mass @ lost**2), kept, inverse
    kept[line.terms.columns[covariate]] = False
    inverse = symmetric_inverse(model.gram[np.ix_(kept, kept)])
    coefficients = ~kept * model.coefficients / unit
    moments = (model.gram @ coefficients)[kept]
    return float(coefficients @ model.gram @ coefficients - moments @ inverse @ moments), kept, inverse


def _of_arm(fit: ArmFit, data: Dataset) -> _Squares:
    adjustment, rows, predictions = fit.arm.adjustment, fit.arm.rows(data), fit.predictions
    unit, total, in_arm = float(abs(fit.arm.outcome.readout[0]).max()), data.mass.sum(), data.mass * rows.in_arm
    readout = fit.arm.outcome.readout[0] / unit
    residuals = float(in_arm @ (readout @ (rows.outcome - predictions.outcome)) ** 2 / total)
    weights = float(data.mass @ (rows.in_target * predictions.weight) * total / (data.mass @ rows.in_target) ** 2)
    projection, losses = Projection(data, adjustment.covariates, in_arm, fit.saturated), {}
    outcome, weight = readout @ predictions.outcome, predictions.weight
    for covariate in _benchmarked(adjustment):
        outcome_held, weight_held = np.zeros(len(data)), np.ones(len(data))
        if not fit.saturated:
            held = projection.at_median(covariate)
            is_confounder = covariate in adjustment.confounders
            propensity = fit.propensity.predict(held) if is_confounder else predictions.propensity
            outcome_held = readout @ fit.outcome.predict(held)
            weight_held = 1 / np.maximum(propensity * fit.response.predict(held), fit.floor)
        outcome_lost = projection.mean(projection.part_of(covariate, outcome - outcome_held) ** 2)
        weight_part = weight_held[projection.rows] * projection.part_of(covariate, weight / weight_held)
        weight_lost = projection.mean(weight_part**2) / projection.mean(weight[projection.rows] ** 2)
        losses[covariate] = outcome_lost * in_arm.sum() / total, weight_lost * weights
    return _Squares(adjustment, unit, residuals, weights, losses)


def _of_point(point: "CurvePoint", data: Dataset) -> _Squares:
    """Give the squares at a point of a curve: among the units near it, with the weights f(dose) / f(dose | Z)."""
    nuisances, dose, adjustment = point.nuisances, point.dose, point.nuisances.arm.adjustment
    nearby = Projection(data, adjustment.covariates, data.mass * point.closeness)
    everyone = Projection(data, adjustment.covariates, data.mass * point.population)
    rows, propensity, outcome = everyone.rows, nuisances.relative_propensity(dose), nuisances.predictions(dose)[0]

    def mean_weight(relative_propensity: Floats) -> float:
        return everyone.mean(1 / np.maximum(relative_propensity, point.floor))

    weights, losses = mean_weight(propensity[rows]), {}
    for covariate in _benchmarked(adjustment):
        outcome_held = nuisances.predictions({**dose, **nearby.at_median(covariate)})[0]
        outcome_lost = nearby.mean(nearby.part_of(covariate, outcome - outcome_held) ** 2)
        without = _propensity_without(covariate, point, everyone) if covariate in adjustment.confounders else None
        losses[covariate] = point.share * outcome_lost, 0.0 if without is None else weights - mean_weight(without)
    residuals = float(np.average(nuisances.residuals[0] ** 2, weights=data.mass * point.closeness))
    return _Squares(adjustment, abs(nuisances.outcome.scale), point.share * residuals, weights, losses)


def _propensity_without(covariate: str, point: "CurvePoint", everyone: Projection) -> Floats:
    """Average a point's propensity over a covariate. What that explains of a dose's mean joins the dose's noise."""
    nuisances, rows, held = point.nuisances, everyone.rows, everyone.at_median(covariate)
    discrete, discrete_held = (np.maximum(nuisances.propensity(setting), point.floor) for setting in ({}, held))
    part = discrete_held[rows] * everyone.part_of(covariate, discrete / discrete_held)
    relative = nuisances.response_at(point.dose)[rows] * (nuisances.propensity({})[rows] - part)
    for dose in point.dose.values():
        density = nuisances.density
        explained = np.zeros(len(discrete))
        explained[rows] = everyone.part_of(covariate, density.location({}) - density.location(held))
        others = everyone.quantiles(explained[rows], _QUANTILES)
        others *= sqrt(everyone.mean(explained[rows] ** 2) / (np.mean(others**2) or 1))  # quantiles leave the tails out
        relative = relative * np.mean([density.relative(dose, other - explained)[rows] for other in others], 0)
    return np.asarray(relative)
