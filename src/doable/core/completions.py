"""Rows that are completions of incomplete ones, and what the gaps add to the variance of a sum over them."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from typing import Any

import numpy as np

from doable.core.arrays import Floats, Ints, Mask

NOT_DRAWN = -1  # the imputation of a row that is the same in all of them
_RIDGE = 1e-9  # of the information in complete rows; a direction with less is one that the data do not settle


@dataclass(frozen=True, eq=False)
class Completions:
    """Row i is one way to complete the row `sources[i]` of a table. The completions of a row share out its count.

    They are either random, and `draws` numbers the `imputations`, of which so many are in effect `independent`; or
    they are all the `cells` of a table of frequencies that a row could be in, each with its expected count.
    `observed` is the share of the outcomes that were not imputed.
    """

    sources: Ints
    draws: Ints | None = None
    imputations: int = 0
    independent: float = inf
    cells: Ints | None = None
    observed: float = 1.0

    def take(self, rows: Mask | Ints) -> "Completions":
        """Keep some rows."""
        draws, cells = (None if numbers is None else numbers[rows] for numbers in (self.draws, self.cells))
        return replace(self, sources=self.sources[rows], draws=draws, cells=cells)

    def one_imputation(self, counts: Floats) -> Floats:
        """Give counts under which each source has a single random completion, and is still counted in full."""
        if self.draws is None:
            return counts
        chosen = self.draws == self.sources % self.imputations
        return np.where(self.draws == NOT_DRAWN, counts, chosen * counts * self.imputations)


class ImputedSums:
    """Weighted sums of scores over some `completions`, which have these `counts` and `weights`."""

    def __init__(self, completions: Completions, counts: Floats, weights: Floats) -> None:
        self._completions, self._sources, self._mass = completions, completions.sources, counts * weights
        self._source_counts = np.bincount(self._sources, counts)
        self._shares = counts / np.maximum(self._source_counts, 1e-300)[self._sources]

    def of_sources(self, scores: Floats) -> Floats:
        """Give each row the influence of its source: the mean over its completions and, if those are expected
        counts, its effect through the frequencies from which they were expected (Louis's information)."""
        means = self._means(scores)
        if (cells := self._completions.cells) is None:
            return means
        covariances = np.array([np.bincount(cells, self._mass * line) for line in scores - means])
        return np.asarray(means + self._means((covariances @ self._inverse_information)[:, cells]))

    def _means(self, scores: Floats) -> Floats:
        return np.array([np.bincount(self._sources, self._shares * line)[self._sources] for line in scores])

    @cached_property
    def _inverse_information(self) -> Floats:
        """That of the observed rows, about the logarithm of each cell's frequency."""
        from scipy.sparse import csr_array

        cells = self._completions.cells
        assert cells is not None
        roots = np.sqrt(np.bincount(self._sources, self._mass))[self._sources]
        scale = 1 / np.sqrt(np.maximum(np.bincount(cells, self._mass), 1e-300))
        scores: Any = csr_array((roots * self._shares * scale[cells], (self._sources, cells)))
        information = (scores.T @ scores).toarray() + _RIDGE * np.eye(len(scale))
        return np.asarray(scale[:, None] * np.linalg.inv(information) * scale)

    def within(self, scores: Floats, clusters: Ints | None) -> Floats:
        """Give the part of the complete table's covariance that is lost by averaging over the imputations."""
        completions = self._completions
        if completions.draws is None:
            return np.zeros((len(scores),) * 2)
        drawn, count = self._drawn, completions.imputations
        groups, members = np.unique((self._sources if clusters is None else clusters)[drawn], return_inverse=True)
        places = members * count + completions.draws[drawn]
        totals: Floats = np.array([np.bincount(places, line, len(groups) * count) for line in self._in_full(scores)])
        totals = totals.reshape(len(scores), len(groups), count)
        totals -= totals.mean(2, keepdims=True)
        if clusters is None:  # a source may stand for several units
            totals /= np.sqrt(np.maximum(self._source_counts[groups], 1e-300))[:, None]
        totals = totals.reshape(len(scores), -1)
        return np.asarray(totals @ totals.T / count)

    def between(self, scores: Floats) -> Floats:
        """Give the covariance between the imputations, with Rubin's allowance for their finite number."""
        completions = self._completions
        if completions.draws is None:
            return np.zeros((len(scores),) * 2)
        draws = completions.draws[self._drawn]
        totals = np.array([np.bincount(draws, line, completions.imputations) for line in self._in_full(scores)])
        totals -= totals.mean(1, keepdims=True)
        # Imputations that follow each other in one chain are alike, which hides some of their variance.
        allowance = (completions.independent + 1) / (completions.independent - 1)
        return np.asarray(totals @ totals.T * (allowance / completions.imputations))

    @cached_property
    def _drawn(self) -> Ints:
        return np.flatnonzero(self._completions.draws != NOT_DRAWN)

    def _in_full(self, scores: Floats) -> Floats:
        """Give the terms of the drawn rows, as they are in the sum over one imputed table."""
        return np.asarray(scores[:, self._drawn] * (self._mass[self._drawn] * self._completions.imputations))
