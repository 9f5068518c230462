"""A ridge regression that finds its own curves and interactions, and how much to shrink each.

It starts from straight lines. Parts that the residuals call for are added in a few rounds, and each
part's penalty is set by its marginal likelihood (MacKay 1992), which drops those that do not help.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from doable.core.arrays import Floats, Ints
from doable.stats.features import Basis, Part

_ROUNDS, _MOST_ADDED, _MOST_FUNCTIONS = 4, 12, 400
_MOST_SEARCH_ROWS = 20_000
_FREE, _DROPPED = 1e-2, 1e7  # penalties, in units of the information in one row


def logistic(score: Floats) -> Floats:
    """Turn log odds into probabilities."""
    return np.asarray(1 / (1 + np.exp(-np.clip(score, -30, 30))))


@dataclass
class Ridge:
    """Coefficients for the functions of some parts; on the scale of log odds if `binary`."""

    parts: list[Part]
    coefficients: Floats
    penalties: Floats  # one for each function
    binary: bool

    def score(self, basis: Basis) -> Floats:
        """Give the linear predictor."""
        total, at = np.zeros(basis.size), 0
        for part in self.parts:
            block = basis.part(part)
            total += self.coefficients[at : at + len(block)] @ block
            at += len(block)
        return total

    def refitted(self, basis: Basis, y: Floats, mass: Floats) -> "Ridge":
        """Fit the same parts with the same penalties to more rows."""
        design, beta = basis.design(self.parts)[0], self.coefficients
        for _ in range(2 if self.binary else 1):
            gram, moment = _normal_equations(design, y, mass, beta, self.binary)
            beta = np.linalg.solve(gram + np.diag(self.penalties), moment)
        return Ridge(self.parts, beta, self.penalties, self.binary)


def _normal_equations(design: Floats, y: Floats, mass: Floats, beta: Floats, binary: bool) -> tuple[Floats, Floats]:
    """Give the least-squares equations, or those of a Newton step from `beta` for a binary outcome."""
    if binary:
        p = logistic(score := beta @ design)
        curvature = np.maximum(p * (1 - p), 1e-6)
        y, mass = score + np.clip((y - p) / curvature, -1e4, 1e4), mass * curvature
    root = np.sqrt(mass)
    scaled = design * root
    return scaled @ scaled.T, scaled @ (y * root)


def _tune(basis: Basis, y: Floats, mass: Floats, parts: list[Part], free: int, start: Ridge) -> tuple[Ridge, Floats]:
    """Fit `parts`, of which `start` has the first; the first `free` are not shrunk. Give the residuals too."""
    design, widths = basis.design(parts)
    owner = np.repeat(np.arange(len(parts)), widths)
    extra = len(design) - len(start.coefficients)
    beta, penalties = (
        np.append(start.coefficients, np.zeros(extra)),
        np.append(start.penalties, np.full(extra, 4.0)),
    )
    shrunk, units, binary = owner >= free, mass.sum(), start.binary
    penalties[~shrunk] = _FREE if binary else 1e-8
    for _ in range(4 if binary else 1):
        gram, moment = _normal_equations(design, y, mass, beta, binary)
        for _ in range(2 if binary else 8):
            covariance = np.linalg.inv(gram + np.diag(penalties))
            fitted = covariance @ moment
            determined = np.clip(1 - penalties * covariance.diagonal(), 1e-9, 1)
            noise = 1.0
            if not binary:
                squares = (mass * y) @ y - 2 * fitted @ moment + fitted @ gram @ fitted
                noise = max(float(squares) / max(units - determined.sum(), 1), 1e-10)
            size = np.bincount(owner, fitted**2) + 1e-30
            best = (noise * np.bincount(owner, determined) / size)[owner]
            penalties[shrunk] = np.clip(best, 0.05 if binary else 1e-7, _DROPPED * units)[shrunk]
        fitted = np.linalg.solve(gram + np.diag(penalties), moment)
        change = np.sqrt(np.average(((fitted - beta) @ design) ** 2, weights=mass)) if binary else 0.0
        beta += (fitted - beta) * min(1, 2 / (change or 1))  # a long Newton step can overshoot
    useful = (np.bincount(owner, 1 - penalties / (penalties + gram.diagonal() + 1e-30)) > 0.02) | (
        np.arange(len(parts)) < free
    )
    kept = useful[owner]
    score = beta[kept] @ design[kept]
    fit = Ridge([part for part, use in zip(parts, useful, strict=True) if use], beta[kept], penalties[kept], binary)
    return fit, y - (logistic(score) if binary else score)


def _called_for(
    basis: Basis, pull: Floats, spread: Floats, parents: Sequence[Part], tried: Collection[Part]
) -> list[Part]:
    """Rank the products of a parent and an atom that a score test finds in the residuals."""
    atoms = basis.atoms
    left, heights = basis.design(parents)
    right, widths = basis.design([(i,) for i in range(len(atoms))])
    with np.errstate(all="ignore"):
        squares = np.nan_to_num(((left * pull) @ right.T) ** 2 / ((left**2 * spread) @ (right**2).T), posinf=0)
    totals = np.add.reduceat(np.add.reduceat(squares, np.cumsum([0, *heights[:-1]])), np.cumsum([0, *widths[:-1]]), 1)
    freedom = np.outer(heights, widths)
    z = ((totals / freedom) ** (1 / 3) - 1 + 2 / (9 * freedom)) / np.sqrt(2 / (9 * freedom))  # Wilson & Hilferty
    bar = np.full(len(parents), np.sqrt(2 * np.log(z.size + 1)) - 0.5)
    bar[0] = max(np.sqrt(2 * np.log(len(atoms) + 1)) - 1, 1)
    chosen: dict[Part, None] = {}
    for flat in np.argsort(-(z - bar[:, None]), axis=None):
        parent, atom = divmod(int(flat), len(atoms))
        if z[parent, atom] < bar[parent] or len(chosen) == _MOST_ADDED:
            break
        part = tuple(sorted((*parents[parent], atom)))
        distinct = len({atoms[i].variable for i in part}) == len(part)
        if distinct and part not in tried and freedom[parent, atom] <= _MOST_FUNCTIONS // 2:
            chosen[part] = None
    return list(chosen)


def fit_best_ridge(
    basis: Callable[[Ints], Basis],
    rows: Ints,
    y: Floats,
    mass: Floats,
    weights: Floats,
    focus: Collection[str],
    binary: bool,
) -> tuple[Ridge, Ridge]:
    """Fit straight lines alone, and then with whatever else helps. The `focus` variables are not shrunk.

    The form of the model is chosen on a bounded number of the `rows`, and all of them then fit it.
    """
    some = rows[np.linspace(0, len(rows) - 1, min(len(rows), _MOST_SEARCH_ROWS)).astype(int)]
    lines, best = _search(basis(some), y[some], mass[some], weights[some], focus, binary)
    if len(some) == len(rows):
        return lines, best
    whole = basis(rows)
    return lines.refitted(whole, y[rows], mass[rows]), best.refitted(whole, y[rows], mass[rows])


def _search(
    basis: Basis, y: Floats, mass: Floats, weights: Floats, focus: Collection[str], binary: bool
) -> tuple[Ridge, Ridge]:
    atoms = basis.atoms
    plain: dict[str, int] = {}
    factor: dict[str, int] = {}  # the form in which a covariate enters products
    for i, atom in enumerate(atoms):
        if atom.variable not in plain or (atom.variable in focus and atom.kind == "levels"):
            plain[atom.variable] = factor[atom.variable] = i
        elif atom.kind == "soft" and atoms[plain[atom.variable]].kind == "line":
            factor[atom.variable] = i
    free: list[Part] = [(), *((i,) for v, i in plain.items() if v in focus)]
    parts = free + [(i,) for v, i in plain.items() if v not in focus]
    rate = np.clip(np.average(y, weights=mass), 1e-6, 1 - 1e-6)
    start = Ridge([()], np.array([np.log(rate / (1 - rate)) if binary else 0.0]), np.array([_FREE]), binary)
    lines, residuals = fit, _ = _tune(basis, y, mass, parts, len(free), start)
    tried = set(parts)
    for _ in range(_ROUNDS if atoms else 0):
        narrow = [part for part in fit.parts if 0 < len(part) < 3 and len(basis.part(part)) <= 5]
        factors = [(i,) for i in factor.values() if len(basis.part((i,))) <= 20]
        parents = list(
            dict.fromkeys([(), *factors, *(part for part in narrow if atoms[part[0]].kind != "line" or len(part) > 1)])
        )
        variance = residuals**2 + np.average(residuals**2, weights=mass)
        added = _called_for(basis, mass * residuals, mass * weights * variance / 2, parents, tried)
        if not added or len(fit.coefficients) > min(_MOST_FUNCTIONS, mass.sum() / 4):
            break
        tried.update(added)
        fit, residuals = _tune(basis, y, mass, fit.parts + added, len(free), fit)
    return lines, fit
