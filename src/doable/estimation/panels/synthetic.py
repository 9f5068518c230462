"""Synthetic difference in differences, for one or a few treated units (Arkhangelsky et al. 2021).

So few cannot show their own noise. It is taken from placebos, in which untreated units stand in for them, and is
scaled by how well each was fitted before treatment.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from doable.core.arrays import Floats, Ints, Mask
from doable.core.notes import assumption, remark
from doable.core.units import group_sums
from doable.estimation.panels.effects import Contrast, Effects
from doable.estimation.panels.grid import Grid
from doable.learners.least_squares import least_squares

_FEWEST_DONORS = 4
_MOST_DONORS = 80  # the nearest; more add little precision beside the noise of a few treated units
_PLACEBOS = 200  # settle a standard error to about a twentieth
_PRIOR_PERIODS = 3  # the typical fit counts as so many periods of a unit's own, as few say little of its noise
_SCALE_NOISE = 0.5  # of a scale's error, as the placebos' spread shows the rest; with 0, intervals covered 94%
_DONORS_PER_TERM = 4  # for each fixed covariate to have a slope in each period
_SWEEPS = 100  # of alternating means, which settle a two-way fit unless the panel is barely connected

_METHOD = remark(
    "synthetic_difference_in_differences",
    "synthetic difference in differences, as so few are treated: {donors:,} untreated {series} are weighted to fit "
    "their past, and the interval comes from placebos among those",
)
_ALIKE = assumption(
    "placebo_noise", "The treated are as noisy as untreated {series} whose past is fitted equally well."
)


class _Block(NamedTuple):
    """Treated `series` with the same periods `before`, and the `mass` of each one's cells after."""

    series: Ints
    before: Mask
    mass: Floats


class _Fit(NamedTuple):
    """A block's `gaps` to its comparison in each period, and the `weights` of the donors and of the periods."""

    gaps: Floats
    weights: Floats
    periods: Floats


def synthetic(grid: Grid, seed: int) -> Effects | None:
    """Estimate the effects; None if too few series are never treated."""
    length = len(grid.mass)
    seen = grid.present & (grid.present & (grid.starts == length)).any(1)[:, None] & (grid.bases >= 0)
    targets = grid.targets & seen
    if not targets.any() or not (seen & ~grid.treated)[:, targets.any(0)].any(0).all():
        return None
    first = grid.starts[targets.any(0)].min()
    is_donor = (grid.starts == length) & seen[:first].any(0) & seen[first:].any(0)
    kept = np.flatnonzero(is_donor | targets.any(0))
    if is_donor.sum() < _FEWEST_DONORS:
        return None
    outcome, terms = _net_of_covariates(grid, seen & ~grid.treated, is_donor)

    # The series of a cluster that start together are not independent, so they count as one.
    keys = grid.starts[kept] * len(grid.units.counts) + (kept if grid.clusters is None else grid.clusters[kept])
    _, examples, groups = np.unique(keys, return_index=True, return_inverse=True)
    weights = (grid.mass * seen)[:, kept]
    mass, starts = group_sums(weights, groups), grid.starts[kept[examples]]
    paths = group_sums(weights * outcome[:, kept], groups) / np.where(mass > 0, mass, 1)
    donors, treated = np.flatnonzero(starts == length), np.flatnonzero(starts < length)
    if len(donors) < max(_FEWEST_DONORS, 2 * len(treated)):
        return None
    for donor in donors[~(mass[:, donors] > 0).all(0)]:
        known = np.flatnonzero(mass[:, donor])
        paths[:, donor] = np.interp(np.arange(length), known, paths[known, donor])

    before = (mass > 0) & (np.arange(length)[:, None] < starts)
    after = group_sums((grid.mass * targets)[:, kept], groups)
    sizes = group_sums((grid.sizes * (targets | (seen & ~grid.treated)))[:, kept], groups)
    kinds = np.unique(np.vstack([starts, before, after > 0])[:, treated], axis=1, return_inverse=True)[1].ravel()
    blocks = [
        _Block(series := treated[kinds == kind], before[:, series[0]], after[:, series]) for kind in np.unique(kinds)
    ]
    effects = _with_placebos(paths, blocks, starts, sizes, donors, terms, seed)
    assert effects.weights is not None
    of_series = np.array([effects.weights.get(group, 0.0) for group in groups]) * weights.sum(0) / mass.sum(0)[groups]
    series = "clusters" if grid.clusters is not None else "groups" if grid.sections else "units"
    return effects._replace(
        notes=[_METHOD.about(donors=len(donors), series=series), _ALIKE.about(series=series)],
        weights={int(kept[i]): float(of_series[i]) for i in np.flatnonzero(of_series)},
    )


def _net_of_covariates(grid: Grid, untreated: Mask, is_donor: Mask) -> tuple[Floats, int]:
    """Take from the outcomes the effects of series, periods and covariates, as the donors show them.

    Also count the slopes that were fitted in each period.
    """
    of_donors = untreated & is_donor

    def residuals(cells: Floats) -> Floats:
        periods = np.zeros((len(cells), 1))
        for _ in range(_SWEEPS):
            levels = ((cells - periods) * untreated).sum(0) / untreated.sum(0).clip(1)
            step = (((cells - levels - periods) * of_donors).sum(1) / of_donors.sum(1).clip(1))[:, None]
            periods += step
            if np.ptp(step) <= 1e-12 * abs(periods).max():
                break
        return np.asarray(cells - periods - ((cells - periods) * untreated).sum(0) / untreated.sum(0).clip(1))

    outcome, length = residuals(grid.outcome), len(grid.mass)
    is_free = is_donor.sum() >= _DONORS_PER_TERM * (len(grid.fixed) + 1)
    shapes = np.eye(length)[1:] if is_free else np.arange(length)[None] / length  # or else a straight line in time
    terms = [*grid.varying, *(np.outer(shape, term) for term in grid.fixed for shape in shapes)]
    if terms:
        net = np.array([residuals(term) for term in terms])
        net[abs(net) < 1e-9] = 0
        outcome -= np.tensordot(least_squares(net[:, of_donors].T, outcome[of_donors]), net, 1)
    return outcome, len(grid.fixed)


def _simplex_weights(design: Floats, target: Floats, penalty: float) -> Floats:
    """Give the weights, none negative and in sum one, whose mix of columns is nearest a target but for a constant."""
    gaps = design - target[:, None]
    gaps = gaps - gaps.mean(0)
    scale = abs(gaps).max() or 1.0
    count = gaps.shape[1]
    ridge = max(np.sqrt(penalty) / scale, 1e-6) * np.eye(count)
    # The loss is homogeneous in the weights, so a soft constraint on their sum changes only their scale.
    system = np.vstack([gaps / scale, ridge, np.ones(count)])
    weights = nnls(system, np.eye(1, len(system), len(system) - 1)[0], maxiter=30 * count)[0]
    return np.asarray(weights / weights.sum())


def _fitted(paths: Floats, block: _Block, series: Ints, donors: Ints) -> _Fit:
    """Fit the weights of Algorithm 1, with `series` in the places of a block's own."""
    shares, after = block.mass.sum(0) / block.mass.sum(), block.mass.sum(1) / block.mass.sum()
    own, past = paths[:, series] @ shares, paths[np.ix_(block.before, donors)]
    nearest = np.arange(len(donors))
    if len(past) > 1 and len(donors) > _MOST_DONORS:
        nearest = np.argsort((past - own[block.before, None]).var(0), kind="stable")[:_MOST_DONORS]
    weights, periods = np.zeros(len(donors)), np.zeros(len(paths))
    if len(past) > 1:
        noise = np.diff(past, axis=0).var()
        penalty = np.sqrt(np.count_nonzero(block.mass)) * noise * len(past)
        weights[nearest] = _simplex_weights(past[:, nearest], own[block.before], penalty)
        periods[block.before] = _simplex_weights(past[:, nearest].T, after @ paths[:, donors[nearest]], 0.0)
    else:
        weights[:], periods[block.before] = 1 / len(donors), 1
    gaps = own - paths[:, donors] @ weights
    cells = block.mass.sum(1) > 0  # each treated cell has its own mass, which need not be its series' share
    own_gaps = paths[:, series] - periods @ paths[:, series] - (own - periods @ own)[:, None]
    gaps[cells] += (own_gaps * block.mass).sum(1)[cells] / block.mass.sum(1)[cells]
    return _Fit(gaps - periods @ gaps, weights, periods)


def _with_placebos(
    paths: Floats, blocks: list[_Block], starts: Ints, sizes: Floats, donors: Ints, terms: int, seed: int
) -> Effects:
    """Fit the treated, and then donors in their places (Algorithm 4)."""
    length, treated = len(paths), np.concatenate([block.series for block in blocks])
    lines = [np.arange(length) - starts[block.series[0]] + length for block in blocks]
    mass, rows = np.zeros((2, len(blocks), 2 * length))
    for k, block in enumerate(blocks):
        mass[k, lines[k]] = block.mass.sum(1) + block.before * block.mass.sum()
        rows[k, lines[k]] = sizes[:, block.series].sum(1)
    shown = np.flatnonzero(mass.any(0))
    after, shares = shown >= length, np.array([block.mass.sum() for block in blocks]) / mass[:, length:].sum()
    freedom = np.array([block.before.sum() - 1 for block in blocks])

    def estimate(roles: Ints, others: Ints) -> tuple[Floats, float, list[_Fit]]:
        """Give the event study, and the variance of the gaps before treatment."""
        parts = np.split(roles, np.cumsum([len(block.series) for block in blocks])[:-1])
        fits = [_fitted(paths, block, part, others) for block, part in zip(blocks, parts, strict=True)]
        totals, misfit = np.zeros(2 * length), 0.0
        for k, fit in enumerate(fits):
            totals[lines[k]] += mass[k, lines[k]] * fit.gaps
            misfit += shares[k] ** 2 * fit.gaps[blocks[k].before].var()
        return totals[shown] / mass.sum(0)[shown], misfit, fits

    rng = np.random.default_rng(seed)
    donors = donors[np.lexsort(paths[:, donors].round(9))]  # so that the order of the rows does not matter
    if len(treated) == 1:
        draws = rng.permutation(len(donors))[:_PLACEBOS, None]
    else:
        draws = np.array([rng.choice(len(donors), len(treated), replace=False) for _ in range(_PLACEBOS)])
    values, misfit, fits = estimate(treated, donors)
    placebos = [estimate(donors[draw], np.delete(donors, draw))[:2] for draw in draws]
    errors, misfits = np.array([one[0] for one in placebos]), np.array([one[1] for one in placebos])

    prior = _PRIOR_PERIODS * float(np.median([misfit, *misfits])) or 1e-300
    scales = np.sqrt((prior + freedom.sum() * misfit) / (prior + freedom.sum() * misfits))
    errors *= scales[:, None]
    left = max(len(donors) - 1 - terms, 1)  # slopes that were fitted to the donors shrink their placebos
    covariance = errors.T @ errors / len(errors) * (len(donors) - 1 + terms) / left
    average = mass.sum(0)[shown] * after / mass[:, length:].sum()
    degrees = float(min(left, len(errors)))
    if freedom.any():  # the scale is itself an estimate, which makes the tails heavier
        degrees = 1 / (1 / degrees + _SCALE_NOISE / (freedom.sum() + _PRIOR_PERIODS))
    overall = Contrast(float(average @ values), float(np.sqrt(max(average @ covariance @ average, 0))), degrees)
    rank = (1 + np.count_nonzero(misfits >= misfit * (1 - 1e-9))) / (1 + len(misfits))
    span = sum(
        share * (block.mass.sum(1) / block.mass.sum() - fit.periods) @ np.arange(length)
        for share, block, fit in zip(shares, blocks, fits, strict=True)
    )
    weights = shares @ np.array([fit.weights for fit in fits])
    return Effects(
        overall,
        shown - length,
        values,
        covariance,
        np.full(len(shown), degrees),
        rows.sum(0)[shown],
        float(span),
        rank if freedom.any() else None,
        [],
        dict(zip(donors.tolist(), weights.tolist(), strict=True)),
    )
