"""The variance of an estimate that few sampling units carry, and its degrees of freedom.

The sandwich variance adds up the squared residual totals of the sampling units. Under a working model of the errors,
each square is scaled to be unbiased, and Satterthwaite's approximation gives the degrees of freedom of the sum
(Bell & McCaffrey 2002). Without clusters that is HC2. With clusters, the working model has a correlation within them,
which is estimated (Imbens & Kolesár 2016). As the sampling units grow many, the working model ceases to matter.
"""

from collections.abc import Hashable, Sequence
from functools import cached_property, reduce
from math import inf
from typing import NamedTuple

import numpy as np

from doable.core.arrays import Floats, Ints
from doable.core.leverage import Projection, Residuals
from doable.core.units import Units, group_sums

PLENTY = 1000  # degrees of freedom, or units for each coefficient, beyond which a correction is about a thousandth
_CLUSTERS_PER_COEFFICIENT = 20  # in effect; with more, leverage hides under a fortieth of a standard error
_FEW_CLUSTERS = 50  # in effect; with more, the degrees of freedom change a 95% interval by under a fortieth
_VANISHED = 1e-6  # of an error's variance; a residual that keeps less has been fitted exactly
_CANCELLED = 0.01  # of a part's loadings; if the sum has less, its errors are not what the estimate feels
_MOST_PAIRED = 200  # clusters, or groups; among more, the covariance of any two residual totals hardly matters
_FEW_DEGREES = 10  # below this, Satterthwaite's approximation makes the tails of unequal terms too heavy
_NEGLIGIBLE_SHARE = 1e-3  # of a sum of squares; a smaller term counts as constant
_CORRELATION_STEPS = 3  # of Fisher scoring; a working model needs no more than a digit
_FIRST_CORRELATION = 0.1  # from which those steps start


class Variance(NamedTuple):
    """An estimated variance, and the degrees of freedom behind it."""

    size: float
    degrees_of_freedom: float


def variance_of(units: Units, values: Floats, parts: Sequence[Residuals]) -> Variance:
    """Give the variance of the weighted sum of some influence `values`, of which `parts` are known to be residuals."""
    variance = _corrected(units, values, parts)
    if not (units.imputed and units.completions and units.completions.imputations and 0 < variance.size < inf):
        return variance
    # The variance between imputations is estimated from few of them (Barnard & Rubin 1999).
    share = min(float(units.imputed.between(values[None]).item()) / variance.size, 1.0)
    unsteadiness = share**2 / (units.completions.independent - 1) + 1 / variance.degrees_of_freedom
    return Variance(variance.size, 1 / unsteadiness if unsteadiness else inf)


def _corrected(units: Units, values: Floats, parts: Sequence[Residuals]) -> Variance:
    plain = max(float(units.covariance(values[None]).item()), 0.0)
    outcomes: dict[Hashable, list[Residuals]] = {}
    for part in parts:
        if part.loadings.any():
            outcomes.setdefault(part.outcome, []).append(part)
    if not np.isfinite(plain) or not values.any():
        return Variance(plain, units.degrees_of_freedom)
    errors = [outcome for alike in outcomes.values() if not (outcome := _Errors(units, alike)).cancelled]
    if units.clusters is None:
        return _of_single_units(units, plain, errors)
    errors = errors or [_Errors(units, [_as_one_mean(units, values)])]
    size, freedom = plain, inf
    for clusters in (units.clusters, units.second_clusters):
        if clusters is not None:
            addition, degrees = _of_clusters(units, clusters, values, errors)
            size, freedom = size + addition, min(freedom, degrees)
    return Variance(max(size, 0.0), float(np.clip(freedom, 1, units.degrees_of_freedom)))


class _Errors:
    """The `parts` of one outcome, with each unit's weighted `loadings`, the largest being 1.

    The parts have `cancelled` if hardly any loading is left.
    """

    def __init__(self, units: Units, parts: Sequence[Residuals]) -> None:
        self.parts, self._units = parts, units
        loadings = units.weights * reduce(np.add, (part.loadings for part in parts))
        self.scale = float(abs(loadings).max()) or 1.0
        self.cancelled = (
            len(parts) > 1 and abs(loadings).max() < _CANCELLED * abs(units.weights * parts[0].loadings).max()
        )
        self.loadings = loadings / self.scale

    @cached_property
    def values(self) -> Floats:
        """Each unit's weighted influence."""
        return np.asarray(self._units.weights * reduce(np.add, (part.values for part in self.parts)))

    @cached_property
    def squares(self) -> Floats:
        """The squared loadings."""
        return np.asarray(self.loadings**2)

    @cached_property
    def variance(self) -> float:
        """The variance of a unit's error, on the scale of the loadings."""
        return float(self._units.counts @ self.values**2 / (self._units.counts @ self.squares or 1))


def _as_one_mean(units: Units, values: Floats) -> Residuals:
    """Take influence values of unknown make for those of a weighted mean, whose weights are their size in a cluster."""
    assert units.clusters is not None
    counts = units.counts * (values != 0)
    squares, sizes = group_sums(np.array([counts * values**2, counts]), units.clusters)
    loadings = np.sqrt(squares / np.maximum(sizes, 1e-300))[units.clusters] * (values != 0)
    return Residuals(None, values, loadings, Projection(units.counts, units.weights * loadings, 0 * units.clusters))


def _satterthwaite(variances: Floats, kept: Floats, counts: Floats) -> float:
    """Give the degrees of freedom of a sum of squares, from their `variances` and the share that each residual `kept`.

    This is exact for the means of equal units, and a little low where they are unequal.
    """
    if not (total := counts @ variances):
        return inf
    freedom = float(1 / (counts @ ((variances / total) ** 2 / kept.clip(0.5, 1))))
    return freedom * _gain_from_unequal_terms(variances / total, counts) if freedom < _FEW_DEGREES else freedom


def _gain_from_unequal_terms(shares: Floats, counts: Floats) -> float:
    """Give a factor on the degrees of freedom of a sum of independent squares, which has these `shares` of its mean.

    Many small terms beside a large one keep the sum away from zero, which a chi-square with its variance ignores. The
    exact 95% point follows from Craig's integral for the normal tail. It relies wholly on the working model, so the
    factor goes half the way to it, on the scale of logarithms.
    """
    from scipy.special import stdtridf

    large = shares > _NEGLIGIBLE_SHARE
    points, angles = np.geomspace(1.96, 13, 24), (np.arange(16) + 0.5) * np.pi / 32
    ratios = (points[:, None] / np.sin(angles)) ** 2
    exponents = np.log1p(ratios[..., None] * shares[large]) @ counts[large] + ratios * (counts @ (shares * ~large))
    tails = np.exp(-exponents / 2).mean(1)
    point = np.exp(np.interp(-np.log(0.05), -np.log(np.maximum(tails, 1e-300)), np.log(points)))
    return float(np.sqrt(max(stdtridf(0.975, point) * (counts @ shares**2), 1)))


def _of_single_units(units: Units, plain: float, outcomes: Sequence[_Errors]) -> Variance:
    counts = units.counts
    if not outcomes:
        return Variance(plain, inf)
    variances = np.asarray(sum(errors.variance * errors.squares for errors in outcomes))
    parts = [part for errors in outcomes for part in errors.parts]
    spread_out = (counts @ variances) ** 2 > PLENTY * (counts @ variances**2)
    if spread_out and PLENTY * max(part.projection.rank for part in parts) < counts.sum():
        return Variance(plain, inf)
    seen = corrected = unseen = 0.0
    kept_variances = np.zeros(len(counts))
    for errors in outcomes:
        kept = np.min([np.where(p.loadings, p.projection.residual_variances, inf) for p in errors.parts], 0)
        kept[kept == inf] = 1
        vanished, squares = kept < _VANISHED, counts * errors.values**2
        restored = float(squares @ np.divide(1, kept, out=np.zeros(len(kept)), where=~vanished))
        seen, corrected = seen + squares.sum(), corrected + restored
        if others := counts @ (errors.squares * ~vanished):  # a unit that is fitted exactly borrows their variance
            unseen += restored / others * (counts @ (errors.squares * vanished))
        kept_variances += errors.variance * errors.squares * np.where(vanished, 1, kept)
    kept = np.divide(kept_variances, variances, out=np.ones(len(counts)), where=variances > 0)
    freedom = _satterthwaite(variances, kept, counts)
    if units.strata is not None:
        freedom *= 1 - (np.count_nonzero(units.sampling_units_by_stratum > 1) - 1) / counts.sum()
    return Variance(plain * (corrected / seen if seen else 1) + unseen, max(freedom, 1.0))


class _Totals:
    """The clusters' totals of one outcome's errors and residuals, under the working model.

    A unit's error is its own noise, plus an effect of its cluster in the direction that the estimate feels: a random
    intercept if whole clusters are compared, and a random slope if units are compared within them.
    `errors` holds the variances of the totals of the errors, and `residuals` those of the residuals.
    """

    def __init__(self, units: Units, clusters: Ints, outcome: _Errors) -> None:
        counts, loadings = units.counts, outcome.loadings
        noise, reach, totals = group_sums(counts * np.array([outcome.squares, abs(loadings), outcome.values]), clusters)
        blocks = [_Block(units, clusters, outcome, part) for part in outcome.parts]
        self._fitted = np.hstack([block.fitted for block in blocks])
        effects = np.hstack([block.effects for block in blocks])
        # The covariance of the residual totals is diag(errors) + fitted @ pull.T + pull @ fitted.T.
        noise_pull = np.hstack([block.pull for block in blocks])
        effect_pull = self._fitted @ (effects.T @ effects) / 2 - reach[:, None] * effects
        kept = 1 - sum(block.absorbed for block in blocks) / np.maximum(noise, 1e-300)
        without, full = (
            np.maximum(kept * variances + 2 * (self._fitted * pull).sum(1), 0)
            for variances, pull in ((noise, noise_pull), (reach**2, effect_pull))
        )
        visible = without > _VANISHED * noise
        share = _correlation(totals[visible] ** 2 / (outcome.variance or 1), without[visible], full[visible])
        self.errors = outcome.variance * ((1 - share) * noise + share * reach**2)
        self.residuals = outcome.variance * ((1 - share) * without + share * full) * visible
        self._pull = outcome.variance * ((1 - share) * noise_pull + share * effect_pull)

    def covariances(self) -> Floats:
        """Give the covariance of the residual totals of each two clusters."""
        one_way = self._fitted @ self._pull.T
        covariances = one_way + one_way.T
        np.fill_diagonal(covariances, self.residuals)
        return np.asarray(covariances)


class _Block:
    """One projection's coefficients, with a column for each and a row for each cluster.

    `fitted` is how a coefficient moves the cluster's total, and `effects` how the cluster's effect moves the
    coefficient. Many groups get no columns; `absorbed` is then the variance that their means take from each total.
    """

    def __init__(self, units: Units, clusters: Ints, outcome: _Errors, part: Residuals) -> None:
        projection, count = part.projection, clusters.max() + 1
        loadings, mass = units.counts * units.weights * part.loadings / outcome.scale, units.counts * projection.weights
        lines = loadings, mass * outcome.loadings, mass * np.sign(outcome.loadings)
        self.fitted, shared, self.effects = (group_sums(projection.lines * line, clusters).T for line in lines)
        self.pull, self.absorbed = self.fitted @ projection.line_noise / 2 - shared, np.zeros(count)
        if projection.groups is None:
            return
        for margin in projection.margins:
            self.absorbed += _absorbed(margin, clusters, lines[:2])
        width, inverse = len(projection.group_noise), projection.inverse_group_mass
        if width > _MOST_PAIRED or count * width > max(len(clusters), _MOST_PAIRED**2):
            self.absorbed += _absorbed(projection, clusters, lines[:2])
            return
        pairs = clusters * width + projection.groups
        fitted, shared, effects = (np.bincount(pairs, line, count * width).reshape(count, width) for line in lines)
        self.fitted = np.hstack([self.fitted, fitted])
        self.effects = np.hstack([self.effects, effects * inverse])
        self.pull = np.hstack([self.pull, fitted * projection.group_noise / 2 - shared * inverse])


def _absorbed(projection: Projection, clusters: Ints, lines: Sequence[Floats]) -> Floats:
    """Give the variance that the means of a projection's groups take from each cluster's total."""
    assert projection.groups is not None
    width, inverse = len(projection.group_noise), projection.inverse_group_mass
    pairs, numbers = np.unique(clusters * width + projection.groups, return_inverse=True)
    (cluster, group), (fitted, shared) = np.divmod(pairs, width), group_sums(np.array(lines), numbers)
    taken = fitted * (2 * shared * inverse[group] - fitted * projection.group_noise[group])
    return np.bincount(cluster, taken, clusters.max() + 1).astype(float)


def _felt_rank(units: Units, clusters: Ints, part: Residuals) -> int:
    """Count a fit's coefficients, but for the effects of groups within clusters that the estimate does not feel."""
    projection = part.projection
    if (groups := projection.groups) is None or (count := len(projection.inverse_group_mass)) <= _FEW_CLUSTERS:
        return projection.rank
    cluster_of, loadings = np.zeros(count, np.int64), units.counts * units.weights * part.loadings
    cluster_of[groups] = clusters
    if abs(np.bincount(groups, loadings)).max() > _VANISHED * loadings.max() or (cluster_of[groups] != clusters).any():
        return projection.rank
    return projection.rank - int(np.count_nonzero(projection.inverse_group_mass))


def _correlation(squares: Floats, without: Floats, full: Floats) -> float:
    """Estimate the correlation within clusters from squared totals, which are expected to be `without` if it is 0
    and `full` if it is 1. One standard error is added, as totals that are small by chance would otherwise narrow the
    interval twice."""
    share, slope, information = _FIRST_CORRELATION, full - without, 0.0
    for _ in range(_CORRELATION_STEPS):
        expected = np.maximum(without + share * slope, _VANISHED * without)
        if (information := float(((slope / expected) ** 2).sum())) < _VANISHED:
            return 0.0
        share = float(np.clip((slope / expected) @ ((squares - without) / expected) / information, 0, 1))
    return min(share + float(np.sqrt(2 / information)), 1.0)


def _of_clusters(units: Units, clusters: Ints, values: Floats, outcomes: Sequence[_Errors]) -> Variance:
    """Give what to add to the plain variance between some clusters, and the degrees of freedom."""
    reaches = (np.bincount(clusters, units.counts * abs(errors.loadings)) ** 2 for errors in outcomes)
    effective = min(float(reach.sum() ** 2 / (reach @ reach or 1)) for reach in reaches)
    rank = max(_felt_rank(units, clusters, part) for errors in outcomes for part in errors.parts)
    if effective > max(_FEW_CLUSTERS, _CLUSTERS_PER_COEFFICIENT * rank):
        return Variance(0.0, effective - 1)
    models = [_Totals(units, clusters, errors) for errors in outcomes]
    errors = np.sum([model.errors * (model.residuals > 0) for model in models], 0)
    residuals = np.sum([model.residuals for model in models], 0)
    factors = np.maximum(np.divide(errors, residuals, out=np.ones(len(errors)), where=residuals > 0), 1)
    # The errors of a cluster that is fitted exactly are borrowed from the others, unless they show in another part:
    # where the cluster is a confounder, they show in the spread of the clusters' own effects.
    unseen = np.maximum(np.sum([model.errors for model in models], 0) - errors - residuals, 0)
    squares, count = units.squared_totals(values, clusters), np.count_nonzero(np.bincount(clusters))
    addition = float(squares @ (factors * (count - 1) / count - 1) + unseen.sum())
    variances = factors * residuals + unseen
    if len(factors) > _MOST_PAIRED or not variances.any():
        freedom = _satterthwaite(variances, 1 / factors, np.ones(len(factors)))
    else:
        roots = np.sqrt(factors / variances.sum())
        covariances = np.sum([model.covariances() for model in models], 0) * roots * roots[:, None]
        np.fill_diagonal(covariances, variances / variances.sum())
        if (freedom := float(1 / (covariances**2).sum())) < _FEW_DEGREES:
            freedom *= _gain_from_unequal_terms(np.linalg.eigvalsh(covariances).clip(0), np.ones(len(factors)))
    if units.strata is not None and clusters is units.clusters:
        freedom *= units.stratified_degrees_of_freedom / max(int(count) - 1, 1)
    return Variance(addition, freedom)
