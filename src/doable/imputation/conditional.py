"""The distribution of one variable, given those before it.

Its states, and any values that many units have exactly, are the leaves of a tree of logistic regressions. The rest
of a measurement is one more leaf: a mean and a spread on some scale, and noise of any shape.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from doable.core.arrays import Floats, Ints, Mask
from doable.data.column import Column
from doable.imputation.forms import significant_terms
from doable.imputation.noise import Noise, Scale, scales_for
from doable.imputation.regression import Regression
from doable.learners.features import width_of
from doable.learners.ridge import is_main_effect, logistic, normal_equations

_MOST_ORDERED_STATES = 6  # numbers with more levels are rounded measurements, which takes one regression for all
_FEWEST_MEASURED = 30  # units beside the spikes; fewer show no shape, so the spikes are not set apart
_UNITS_PER_VALUE = 5  # on average; values that recur so often are rounded, and no others are imputed
_UNEVEN_SPREAD = 10.0  # Wald's statistic, which an even spread passes for one covariate in 600
_SPREAD_RANGE = 2.5  # of its logarithm about the mean, so that no far row gets a vanishing or an endless one
_STARTING_DRAWS = 4  # of the parameters, by which a spread or a random effect has settled
_RANGE_MARGIN = 0.5  # of the observed range, that an imputed value may lie beyond it
_MOST_NOISE_ROWS = 4000  # that show the shape of noise at the start

# Gives a regression of a response, binary or not, and the rows among some on which its form was found.
Regress = Callable[[Floats, Mask, bool], tuple[Regression, Floats]]


class Split:
    """The log odds that a cell is in one of the `upper` leaves, given that it is in one of the `members`."""

    def __init__(self, members: Mask, upper: Mask, leaves: Ints, regress: Regress, rng: np.random.Generator) -> None:
        self.members, self.upper = members, upper
        self._signs = np.where(upper, -1.0, 1.0)
        self.regression, counts = regress(1.0 * upper[leaves], members[leaves], True)
        for _ in range(_STARTING_DRAWS if self.regression.groups else 1):
            self.refit(leaves, leaves, counts, rng)

    def log_likelihood(self, scores: Floats, leaves: Ints, cells: Floats) -> Floats:
        """Give that of some rows, which have these scores."""
        signed = scores[0] * self._signs[leaves]
        return np.asarray(-(np.maximum(signed, 0) + np.log1p(np.exp(-abs(signed)))) * self.members[leaves])

    def refit(self, leaves: Ints, cells: Floats, counts: Floats, rng: np.random.Generator) -> None:
        """Draw the parameters, given all rows with these counts."""
        self.regression.draw(self.upper[leaves], counts * self.members[leaves], 1.0, rng)


class Density:
    """The distribution, on one `scale`, of the cells that are in the last `leaf`."""

    def __init__(
        self, scale: Scale, leaf: int, leaves: Ints, cells: Floats, regress: Regress, rng: np.random.Generator
    ) -> None:
        self.scale, self._leaf = scale, leaf
        values = self._values(leaves, cells)
        self.regression, counts = regress(values, leaves == leaf, False)
        self._spread_terms: Floats | None = None  # combinations of the design's lines, on which the spread depends
        self._draw_mean(values, counts, rng, _STARTING_DRAWS if self.regression.groups else 2)
        self._spread_terms = self._uneven_terms(values, counts)
        if self._spread_terms is not None:
            self.regression.coefficients = np.vstack([self.regression.coefficients, 0 * self._spread_terms[0]])
            self.regression.rescore()
            self._draw_mean(values, counts, rng, _STARTING_DRAWS)
        rows = np.flatnonzero(counts)
        some = rows[:: 1 + len(rows) // _MOST_NOISE_ROWS]
        self.noise = Noise(self._standardised(self.regression.scores, values)[some], counts[some])
        self.plain = self.noise.normal and self._spread_terms is None
        fit = self.log_likelihood(self.regression.scores, leaves, cells)[rows] + scale.log_slopes(cells[rows])
        widths = len(self.regression.design) + (0 if self._spread_terms is None else len(self._spread_terms))
        # Twice Akaike's price, as the search has chosen the terms. A mixture thus loses to a scale that does as well.
        self.merit = float(counts[rows] @ fit) - 2 * (widths + scale.parameters + self.noise.parameters)

    def _values(self, leaves: Ints, cells: Floats) -> Floats:
        if not self._leaf:
            return self.scale.forward(cells)
        values, measured = np.zeros(len(cells)), leaves == self._leaf
        values[measured] = self.scale.forward(cells[measured])
        return values

    def spread(self, scores: Floats) -> Floats | float:
        """Give the standard deviation of the noise in some rows."""
        noise = self.regression.noise
        return noise if len(scores) == 1 else noise * np.exp(scores[1].clip(-_SPREAD_RANGE, _SPREAD_RANGE))

    def _standardised(self, scores: Floats, values: Floats) -> Floats:
        return np.asarray((values - scores[0]) / self.spread(scores))

    def log_likelihood(self, scores: Floats, leaves: Ints, cells: Floats) -> Floats:
        """Give that of some rows, which have these scores, on the scale."""
        spread = self.spread(scores)
        logs = self.noise.log_density((self._values(leaves, cells) - scores[0]) / spread) - np.log(spread)
        return np.asarray(logs * (leaves == self._leaf) if self._leaf else logs)

    def refit(self, leaves: Ints, cells: Floats, counts: Floats, rng: np.random.Generator) -> None:
        """Draw the parameters, given all rows with these counts. The noise's shape gets Rubin's Bayesian bootstrap."""
        values, counts = self._values(leaves, cells), counts * (leaves == self._leaf)
        self._draw_mean(values, counts, rng, 1)
        if not self.noise.normal:
            self.noise.refit(
                self._standardised(self.regression.scores, values), counts * rng.exponential(size=len(counts))
            )

    def _draw_mean(self, values: Floats, counts: Floats, rng: np.random.Generator, times: int) -> None:
        regression = self.regression
        for _ in range(times):
            if self._spread_terms is not None:
                self._draw_spread(self._spread_terms, values, counts, rng)
            regression.draw(values, counts, (regression.noise / self.spread(regression.scores)) ** 2, rng)

    def _relative_sizes(self, values: Floats, counts: Floats) -> tuple[Floats, float]:
        """Give each residual's size less the mean one, as a share of that; and the variance of these."""
        sizes = abs(self._standardised(self.regression.scores, values))
        sizes = sizes / (counts @ sizes / counts.sum() or 1.0) - 1
        return sizes, float(counts @ sizes**2 / counts.sum())

    def _uneven_terms(self, values: Floats, counts: Floats) -> Floats | None:
        """Find the main effects, or the mean itself, by which the size of the residuals differs (Glejser's test)."""
        regression = self.regression
        terms, lines = regression.form.terms, np.eye(len(regression.design))
        is_main = np.repeat([is_main_effect(term) for term in terms], [width_of(term) for term in terms])
        candidates = np.vstack([lines[:1], lines[is_main], regression.coefficients[:1]])
        sizes, variance = self._relative_sizes(values, counts)
        gram, moments = normal_equations(candidates @ regression.design, sizes, counts)
        optional, widths = np.arange(len(gram)) > 0, [1] * len(gram)
        kept = significant_terms(gram + np.eye(len(gram)), moments, widths, optional, _UNEVEN_SPREAD * variance)
        return candidates[kept] if kept[1:].any() and variance else None

    def _draw_spread(self, terms: Floats, values: Floats, counts: Floats, rng: np.random.Generator) -> None:
        """Take a step of Fisher's scoring for the mean size of the residuals, and draw about its end."""
        regression, design = self.regression, terms @ self.regression.design
        sizes, variance = self._relative_sizes(values, counts)
        current = regression.scores[1].clip(-_SPREAD_RANGE, _SPREAD_RANGE)
        gram, moments = normal_equations(design, current + sizes, counts)
        gram += np.eye(len(gram))
        moments += np.sqrt(variance) * np.linalg.cholesky(gram) @ rng.standard_normal(len(gram))
        coefficients = np.linalg.solve(gram, moments)
        coefficients[0] -= counts @ (coefficients @ design) / counts.sum()  # the level is the regression's noise
        regression.coefficients[1] = coefficients @ terms
        regression.scores[1] = coefficients @ design


class Support(NamedTuple):
    """The `atoms` of a variable, in the order of the tree. If it is also `measured`, it has one further leaf, which
    lies between `low` and `high`, and on a `grid` if its values are rounded."""

    atoms: Floats
    measured: bool = False
    low: float = -np.inf
    high: float = np.inf
    grid: Floats | None = None

    def leaves(self, cells: Floats) -> Ints:
        """Give each cell's leaf."""
        if not len(self.atoms):
            return np.zeros(len(cells), np.intp)
        order = np.argsort(self.atoms)
        nearest = order[np.searchsorted(self.atoms[order], cells).clip(max=len(order) - 1)]
        return np.where(self.atoms[nearest] == cells, nearest, len(order)) if self.measured else nearest

    def admitted(self, values: Floats) -> Floats:
        """Give the nearest values that the measured leaf can take."""
        if self.grid is None:
            return np.asarray(values.clip(self.low, self.high))
        return np.asarray(self.grid[np.searchsorted((self.grid[1:] + self.grid[:-1]) / 2, values)])


def support_of(column: Column, counts: Floats, spikes: Sequence[float]) -> Support:
    """Tell from a column's observed cells what values it can have."""
    observed = column.cells[column.present]
    levels, codes = np.unique(observed, return_inverse=True)
    if column.labels is not None:  # the commonest first, so that the spelling of the states does not matter
        return Support(levels[np.argsort(-np.bincount(codes, counts[column.present]), kind="stable")])
    if len(levels) <= _MOST_ORDERED_STATES:
        return Support(levels)
    rest = ~np.isin(observed, spikes)
    if counts[column.present] @ rest < _FEWEST_MEASURED or len(levels) - len(spikes) < 3:
        spikes = ()
    grid = np.setdiff1d(levels, spikes)
    if column.discrete or not (levels % 1).any() or _UNITS_PER_VALUE * len(levels) < len(observed):
        return Support(np.array(spikes), True, grid=grid)
    least, most, margin = levels[0], levels[-1], _RANGE_MARGIN * np.ptp(levels)
    low = grid[0] if least in spikes else max(least - margin, least / 2) if least >= 0 else least - margin
    high = grid[-1] if most in spikes else most + margin
    limits = column.limits or (-np.inf, np.inf)
    return Support(np.array(spikes), True, max(low, limits[0]), min(high, limits[1]))


class Conditional:
    """One variable's model, in `parts` whose likelihoods multiply."""

    def __init__(self, support: Support, cells: Floats, seen: Mask, regress: Regress, rng: np.random.Generator) -> None:
        self.support, leaves, count = support, support.leaves(cells), len(support.atoms) + support.measured
        self.splits: list[Split] = []
        spans, places = [(0, count)], np.arange(count)
        while spans:  # a split comes before those below it
            first, end = spans.pop()
            if end - first > 1:
                middle = end - 1 if support.measured and end == count else (first + end) // 2
                members = (first <= places) & (places < end)
                self.splits.append(Split(members, members & (places >= middle), leaves, regress, rng))
                spans += (first, middle), (middle, end)
        self.density: Density | None = None
        for scale in scales_for(cells[seen & (leaves == count - 1)]) if support.measured else ():
            density = Density(scale, count - 1, leaves, cells, regress, rng)
            if self.density is None or density.merit > self.density.merit:
                self.density = density
            if self.density.plain:
                break
        self.parts: list[Split | Density] = [*self.splits, *filter(None, [self.density])]

    def draw(self, rows: Ints, rng: np.random.Generator) -> Floats:
        """Draw the cells of some rows, given the variables before this one."""
        leaves = np.zeros(len(rows), np.intp)  # each row's first leaf that is still possible
        for split in self.splits:
            is_upper = rng.random(len(rows)) < logistic(split.regression.scores[0][rows])
            leaves[is_upper & (leaves == split.members.argmax())] = split.upper.argmax()
        if (density := self.density) is None:
            return np.asarray(self.support.atoms[leaves])
        scores = density.regression.scores.take(rows, 1)
        values = density.scale.back(scores[0] + density.spread(scores) * density.noise.draw(len(rows), rng))
        values = self.support.admitted(values)
        return np.where(leaves < len(self.support.atoms), np.append(self.support.atoms, 0)[leaves], values)
