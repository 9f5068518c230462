"""Curves and cross-fitted scores of the covariates, which join their main terms, so that no model need be a line."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from math import comb

import numpy as np

from doable.core.arrays import Floats, Ints, Mask
from doable.data.column import HEAD_ROWS, Column
from doable.data.dataset import Dataset
from doable.estimation.crossfitting import CrossFit, make_folds
from doable.estimation.panels.grid import Grid, Sections

FEWEST_UNITS = 40  # untreated ones; from fewer, a learner finds nothing that the main terms miss
_MOST_ROWS = 30_000  # to learn from; a score only has to find the shape, as each comparison fits its slope anew
_LEAST_CHANCE = 0.01  # keeps a few extreme odds from setting the scale of their term
_CONTROLS_PER_TERM, _MOST_TERMS = 6, 40  # so that the further terms widen an interval by a tenth at most
_AMPLE = 5000  # controls, from which the learner needs no such help
_FAR, _BUMPS = 3.0, (-1.0, 0.0, 1.0)  # standard deviations; beyond the first, a square goes on as a straight line


class _Folds:
    """Some rows' folds, which keep the `clusters` whole. `lines` tell the rows apart, in any order."""

    def __init__(self, lines: Floats, mass: Floats, clusters: Ints | None, learner: object, seed: int) -> None:
        ones, rows = np.ones(len(mass)), np.arange(len(mass))
        data = Dataset(_columns(lines), ones, mass / mass.mean(), clusters, verbatim=False, row_numbers=rows)
        dealt = make_folds(data, np.zeros(len(mass), np.int64), seed)
        assert dealt.data.row_numbers is not None
        self._order, self._folds = dealt.data.row_numbers, np.atleast_2d(dealt.fold_of)[0]
        self._weights, self._learner = dealt.data.weights, learner

    def predicted(self, y: Floats | Mask, terms: Floats, known: Mask, settings: Sequence[float] = ()) -> Floats:
        """Learn from the `known` cells of `y`, which has one or more lines of the rows.

        Give a prediction for each cell or, if there are `settings` of the first term, one for each of those.
        """
        lines, count = len(y) // len(self._order), len(self._order)
        order = (self._order[:, None] + count * np.arange(lines)).ravel()
        data = Dataset(_columns(terms[:, order]), np.ones(len(y)), self._weights.repeat(lines), verbatim=False)
        known = known[order]
        known &= (np.random.default_rng(0).random(count) * known.sum() < _MOST_ROWS).repeat(lines)
        fit = CrossFit(data, self._folds.repeat(lines)[None], self._learner)
        predict, first = fit.regress(y[order], list(data.columns), known), next(iter(data.columns))
        predictions = np.empty((len(settings) or 1, len(y)))
        predictions[:, order] = [predict({first: setting}) for setting in settings] or [predict({})]
        return predictions

    def log_odds(self, treated: Mask, terms: Floats, known: Mask) -> Floats:
        """Learn the log odds of being among the `treated`, if there are enough of those and of the others."""
        if min((treated & known).sum(), (~treated & known).sum()) < FEWEST_UNITS:
            return np.zeros((0, len(treated)))
        chance = self.predicted(treated, terms, known).clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)
        return np.asarray(np.log(chance / (1 - chance)))


def _columns(lines: Floats) -> dict[str, Column]:
    return {f"term {k}": Column(f"term {k}", line) for k, line in enumerate(lines)}


def can_learn(grid: Grid) -> bool:
    """Tell whether a grid has covariates of single units, which a learner could take."""
    return bool(len(grid.sections.terms)) if grid.sections else grid.has_covariates


def is_worth_learning(grid: Grid) -> bool:
    """Tell whether the last to be treated are many enough to learn from."""
    return can_learn(grid) and _controls(grid) >= FEWEST_UNITS


def _controls(grid: Grid) -> float:
    """Count the last to be treated, in a typical period. Units of one cluster may share their covariates."""
    last = grid.starts == grid.starts[-1]
    rows = float(np.median(grid.sizes[:, last].sum(1)))
    return rows if grid.sections or grid.clusters is None else min(rows, len(np.unique(grid.clusters[last])))


def _curves(terms: Floats, controls: float) -> Floats:
    """Give squares, products and then bumps of some standardised terms, as far as there are controls for them.

    A learner shrinks what a small sample shows only faintly, and that would be left as bias. These are not shrunk.
    """
    numbers = [line for line in terms if len(np.unique(line[:HEAD_ROWS])) > 2]
    clipped = [line.clip(-_FAR, _FAR) for line in numbers]
    room = min(controls / _CONTROLS_PER_TERM, _MOST_TERMS) - len(terms) if controls < _AMPLE else 0
    found: list[Floats] = []
    for count, tier in (
        (len(numbers), (near * (2 * line - near) for line, near in zip(numbers, clipped, strict=True))),
        (comb(len(numbers), 2), (first * second for first, second in combinations(clipped, 2))),
        (len(numbers) * len(_BUMPS), (np.exp(-np.square(line - at)) for line in numbers for at in _BUMPS)),
    ):
        if len(found) + count <= room:
            found += tier
    return np.reshape(found, (len(found), terms.shape[1]))


def with_scores(grid: Grid, learner: object, seed: int) -> Grid:
    """Give a grid its learned and further terms."""
    if sections := grid.sections:
        further = [_of_rows(grid, sections, learner, seed), _curves(sections.terms, _controls(grid))]
        return replace(grid, further=np.concatenate(further))
    return _of_units(grid, learner, seed)


def _of_units(grid: Grid, learner: object, seed: int) -> Grid:
    """Learn the untreated change from one period to the next, for all periods at once, and add the changes up."""
    length, count = grid.mass.shape
    latest = np.maximum.accumulate(np.where(grid.present, np.arange(length)[:, None], -1))
    latest = np.where(latest < 0, grid.present.argmax(0), latest)  # a period without a row takes the one before
    varying = grid.varying[:, latest, np.arange(count)]
    steps = (latest[1:] - latest[:-1]).ravel()
    known = (steps > 0) & ~grid.treated[1:].ravel()
    changes = np.diff(grid.outcome[latest, np.arange(count)], axis=0).ravel() / steps.clip(1)
    periods = np.repeat(np.arange(1, length), count)
    changes -= (np.bincount(periods, changes * known) / np.bincount(periods, known).clip(1))[periods]
    shape, first = (len(varying), len(periods)), np.concatenate([grid.fixed, varying[:, 0]])
    terms = [
        periods[None],
        np.tile(grid.fixed, length - 1),
        varying[:, :-1].reshape(shape),
        varying[:, 1:].reshape(shape),
    ]
    folds = _Folds(np.vstack([first, grid.outcome.sum(0)]), grid.mass.max(0) + 1e-9, grid.clusters, learner, seed)
    trends = np.zeros((length, count))
    if known.any():
        trends[1:] = folds.predicted(changes, np.concatenate(terms), known).reshape(length - 1, count).cumsum(0)
    odds = folds.log_odds(grid.starts < grid.starts[-1], first, grid.bases >= 0)
    return replace(grid, learned=trends, further=np.concatenate([odds, _curves(first, _controls(grid))]))


def _of_rows(grid: Grid, sections: Sections, learner: object, seed: int) -> Floats:
    """Learn the untreated outcome, net of its cell's level, in the first and the last period; and the odds."""
    series, periods = sections.series, sections.periods
    untreated, y = ~grid.treated[periods, series], sections.outcome - grid.outcome[periods, series]
    clusters = sections.clusters if grid.within_series else None
    folds = _Folds(np.vstack([sections.terms, sections.outcome]), sections.mass, clusters, learner, seed)
    ends = np.unique([periods[untreated].min(), periods[untreated].max()]).tolist()
    outcomes = folds.predicted(y, np.vstack([periods, sections.terms]), untreated, ends)
    return np.concatenate([outcomes, folds.log_odds(~untreated, sections.terms, np.ones(len(series), bool))])
