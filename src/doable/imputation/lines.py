"""What straight lines say of a table's gaps: how selective they are, and a first guess at each cell."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from doable.core.arrays import Floats
from doable.data.column import FEW_LEVELS
from doable.data.dataset import Dataset
from doable.learners.features import features_of

_MOST_ROWS = 10_000  # for each regression
_ROUNDS = 3  # of chained regressions, where several variables have gaps


class Lines:
    """Each variable as a line or as indicators, with an empty cell at the variable's mean."""

    def __init__(self, data: Dataset, variables: Sequence[str]) -> None:
        self._data, self._rows = data, np.arange(0, len(data), 1 + len(data) // _MOST_ROWS)
        plainest = {v: features[0] for v in variables if (features := features_of(data[v]))}
        self._features = {v: feature for v, feature in plainest.items() if feature.width <= FEW_LEVELS}
        self._owners = np.repeat(["", *self._features], [1, *(f.width for f in self._features.values())])
        self._design = np.ones((len(self._owners), len(data)))
        for variable, feature in self._features.items():
            column = data[variable]
            self._design[self._owners == variable] = np.where(column.present, feature.functions(column.cells), 0)

    def _gram(self, weights: Floats) -> Floats:
        rows = self._rows[weights[self._rows] > 0]
        return np.asarray((self._design[:, rows] * weights[rows]) @ self._design[:, rows].T)

    def missing_information(self, variables: Collection[str]) -> dict[str, float]:
        """Give the largest share of the information that is missing, for a regression of each variable on the others.

        That is the rate at which EM, or a chain, forgets where it started. It exceeds the share of the empty cells as
        far as those lie to one side of the filled ones.
        """
        counts, design = self._data.counts[self._rows], self._design[:, self._rows]
        inverse, shares = np.linalg.inv(self._gram(self._data.counts) + np.eye(len(design))), {}
        for variable in variables:
            empty, own = ~self._data[variable].present[self._rows], self._owners == variable
            coefficients = inverse @ (design @ (counts * empty))
            coefficients -= inverse[:, own] @ np.linalg.solve(inverse[np.ix_(own, own)], coefficients[own])
            index = coefficients @ design
            index -= np.average(index, weights=counts)
            share, spread = np.average(empty, weights=counts), np.sqrt(np.average(index**2, weights=counts))
            # The larger eigenvalue, for the constant and the index. Some of the index is chance.
            explained = max(spread**2 - len(design) * share * (1 - share) / counts.sum(), 0)
            upper = np.average(empty * index**2, weights=counts) / max(spread**2, 1e-300)
            shares[variable] = float((share + upper) / 2 + np.sqrt((share - upper) ** 2 / 4 + explained))
        return shares

    def guesses(self, variables: Sequence[str], rng: np.random.Generator) -> Mapping[str, Floats]:
        """Fill some measurements by chained regressions, with residuals of other rows, and values that occur."""
        data, guessed = self._data, {}
        for variable in [v for v in variables if v in self._features] * (_ROUNDS if len(variables) > 1 else 1):
            column, own = data[variable], self._owners == variable
            gram, seen = self._gram(data.counts * column.present) + np.eye(len(own)), np.flatnonzero(column.present)
            fitted = np.linalg.solve(gram[np.ix_(~own, ~own)], gram[~own, own.argmax()]) @ self._design[~own]
            line = self._design[own.argmax()]
            drawn = fitted[~column.present] + rng.choice((line - fitted)[seen], len(data) - len(seen))
            ordered = seen[np.argsort(line[seen])]
            donors = ordered[np.searchsorted(line[ordered], drawn).clip(max=len(seen) - 1)]
            line[~column.present], guessed[variable] = line[donors], column.cells[donors]
        return guessed
