"""Linear and multinomial logistic regression on main terms, each with the influence of a row on its coefficients."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from doable.core.arrays import Floats, Ints, Mask
from doable.core.errors import DoableError
from doable.core.leverage import Projection
from doable.core.memory import reserve
from doable.core.names import counted, names
from doable.data.dataset import Dataset
from doable.estimation.crossfitting import Setting

FEWEST_SPARE_UNITS = 5  # beyond one for each coefficient, for the residuals to say anything of the error
_RANK_TOLERANCE = 1e-11  # of a Gram matrix's largest eigenvalue; below it, a direction is rounding error
_MOST_INDICATORS = 20  # beyond so many states, absorbing a covariate is quicker than giving it columns
# A further covariate keeps its columns, whose leverage is exact, while they cost under a tenth of a second or so.
_MOST_CROSSED_INDICATORS, _MOST_INDICATOR_CELLS = 200, 500_000
_UNDETERMINED = 1e-5  # in standard units; a direction that lies further outside the rows' span is not rounding error
_NEWTON_STEPS = 60  # enough for a coefficient that separates the categories to reach a probability of 0
_LONGEST_STEP = 4.0  # in log odds; a longer Newton step can overshoot


def symmetric_inverse(gram: Floats) -> Floats:
    """Invert a Gram matrix on the directions that its rows span."""
    return np.linalg.pinv(gram, rtol=_RANK_TOLERANCE, hermitian=True)


def orthonormal(lines: Floats, mass: Floats) -> Floats:
    """Give lines with the same span as some standardised ones, which are orthonormal under `mass`."""
    eigenvalues, eigenvectors = np.linalg.eigh((lines * mass) @ lines.T)
    kept = eigenvalues > _RANK_TOLERANCE * mass.sum()
    return np.asarray((eigenvectors[:, kept] / np.sqrt(eigenvalues[kept])).T @ lines)


class MainTerms:
    """A design matrix: a constant, numbers standardised, and words as indicators of all their states but the first.

    Numeric variables get indicators too, if they are listed in `indicators`. `columns` gives each variable's place.
    Those that are `absorbable` are `absorbed` if their states are many: they have no columns, and `groupings` number
    their states. The one with the most comes first, and another has at `most` so many columns.
    """

    def __init__(
        self,
        data: Dataset,
        variables: Sequence[str],
        indicators: Sequence[str] = (),
        absorbable: Sequence[str] = (),
        most: int = _MOST_CROSSED_INDICATORS,
    ) -> None:
        self._data, self.columns = data, dict[str, slice]()
        states = {v: len(data[v].levels) for v in absorbable if data[v].labels is not None}
        affordable = min(most, max(_MOST_INDICATOR_CELLS // max(len(data), 1), 2))
        self.absorbed = [
            v
            for place, v in enumerate(sorted(states, key=lambda v: -states[v]))
            if states[v] > (affordable if place else min(affordable, _MOST_INDICATORS))
        ]
        self.groupings = [data[v].codes for v in self.absorbed]
        self._scales: dict[str, tuple[float, float]] = {}
        self.width = 1
        for variable in dict.fromkeys(variables):
            column, start = data[variable], self.width
            if variable in self.absorbed:
                self.columns[variable] = slice(start, start)
                continue
            if column.labels is None and variable not in indicators:
                centre = float(column.cells.mean())
                self._scales[variable] = centre, float(abs(column.cells - centre).mean()) or 1.0
            self.width += 1 if variable in self._scales else len(column.levels) - 1
            self.columns[variable] = slice(start, self.width)
        # The matrix, a weighted copy of it, and the work space of a decomposition.
        size = 3 * 8 * (len(data) + self.width) * self.width
        reserve(f"a regression on {names(variables)}", size, "give its categorical variables fewer states")

    def places(self, variables: Sequence[str]) -> list[int]:
        """List the columns of some variables."""
        return [place for variable in variables for place in range(self.width)[self.columns[variable]]]

    def block(self, variable: str, cells: Floats | float) -> Floats:
        """Give one variable's columns for some of its cells."""
        cells = np.reshape(cells, (-1, 1))
        if variable not in self._scales:
            return np.asarray(cells == self._data[variable].levels[1:], float)
        centre, scale = self._scales[variable]
        return np.asarray((cells - centre) / scale)

    def matrix(self, setting: Setting) -> Floats:
        """Give a row for each of the data's, with some cells replaced."""
        matrix = np.ones((len(self._data), self.width), order="F")
        for variable, columns in self.columns.items():
            if variable not in self.absorbed:
                matrix[:, columns] = self.block(variable, setting.get(variable, self._data[variable].cells))
        return matrix


def fixed_effects_on(groupings: Sequence[Ints], data: Dataset, rows: Mask) -> Projection:
    """Give least squares, over some rows, on a fixed effect for each group of some groupings."""
    return Projection(data.counts, data.weights * rows, groupings[0] if groupings else None, crossed=groupings[1:])


def projection_on(lines: Floats, data: Dataset, rows: Mask, groupings: Sequence[Ints] = ()) -> Projection:
    """Give the same on some standardised lines too."""
    means = fixed_effects_on(groupings, data, rows)
    return replace(means, basis=orthonormal(means.residuals(lines), data.mass * rows))


class LinearModel:
    """Least squares on some `rows`, with the influence function of the sandwich variance (White 1980).

    Any `groupings` get fixed effects, which are absorbed (Frisch & Waugh 1933): in `design`, each group's columns are
    shifted to the mean of all, and `predict` takes a design that is shifted likewise.
    """

    def __init__(
        self, design: Floats, outcome: Floats, data: Dataset, rows: Mask, groupings: Sequence[Ints] = ()
    ) -> None:
        self.mass, self.rows, self._groupings = data.mass * rows, rows, groupings
        self._means = means = fixed_effects_on(groupings, data, rows)
        self._shifts, self._offsets = means.group_gaps(design.T).T, means.group_gaps(outcome[None])[0]
        self.design = design - self._shifts if groupings else design
        weighted = self.design.T * self.mass
        self.gram = weighted @ self.design
        self.inverse = symmetric_inverse(self.gram)
        units, rank = float(data.counts @ rows), round(np.trace(self.inverse @ self.gram))
        rank += max(means.rank - 1, 0)
        if units - rank < FEWEST_SPARE_UNITS:
            raise DoableError(f"{counted(units, 'row')} are too few for {counted(rank, 'coefficient')}")
        self.coefficients, self.residuals = np.zeros(len(self.gram)), outcome - self._offsets
        for _ in range(2):  # the second round regains the digits that the normal equations lose
            step = self.inverse @ (weighted @ self.residuals)
            self.coefficients += step
            self.residuals -= self.design @ step
        self.residuals *= rows
        del weighted
        lines = self.design.T[1:] - (self.gram[0, 1:] / self.gram[0, 0])[:, None] if groupings else design.T
        self.projection = replace(means, basis=orthonormal(lines if rows.all() else lines * rows, self.mass))

    def means(self, shares: Floats) -> tuple[Floats, Floats, float]:
        """Average the rows in some `shares`: their columns, shifted and as they came; and their predictions."""
        centre = shares @ self.design
        if not self._groupings:
            return centre, centre, float(centre @ self.coefficients)
        return centre, centre + shares @ self._shifts, float(centre @ self.coefficients + shares @ self._offsets)

    def predict(self, design: Floats) -> Floats:
        """Give the mean for each row of a design, as one line."""
        return np.asarray(design @ self.coefficients + self._offsets)[None]

    def influence(self, design: Floats, derivative: Floats) -> Floats:
        """Give each row's influence on an estimate that has a `derivative` by each prediction at `design`."""
        return np.asarray(self.loadings(derivative[0] @ design, derivative[0]) * self.residuals)

    def loadings(self, direction: Floats, shares: Floats | None = None) -> Floats:
        """Give how far each row's outcome moves `direction @ coefficients`, plus fixed effects in `shares`."""
        loadings = self.design @ (self.inverse @ direction)
        if self._groupings and shares is not None:
            loadings += self._means.fixed_effects.of_totals(shares)
        loadings *= self.rows
        return np.asarray(loadings)

    def unfitted_effects(self, shares: Floats) -> float:
        """Give how far a sum of predictions in `shares` may be off, as groups outside the fit count as average."""
        masses = self._means.fixed_effects.masses if self._groupings else []
        unfitted = [(mass == 0)[groups] for mass, groups in zip(masses, self._groupings, strict=True) if not mass.all()]
        if not self.determines(shares @ self.design):
            unfitted.append(abs(self.design @ self.inverse @ self.gram - self.design).max(1) > _UNDETERMINED)
        if not unfitted or not (share := shares @ np.any(unfitted, 0)):
            return 0.0
        fitted = self.predict(self.design)[0]
        return float(share * np.average(abs(fitted - np.average(fitted, weights=self.mass)), weights=self.mass))

    def determines(self, direction: Floats) -> bool:
        """Tell whether the rows settle `direction @ coefficients`, which collinear columns may prevent."""
        return bool(
            abs(self.gram @ (self.inverse @ direction) - direction).max() < _UNDETERMINED * (1 + abs(direction).max())
        )


class MultinomialModel:
    """Logistic regression of numbered `categories`, two or more, on some `rows`, by Newton's method."""

    def __init__(self, design: Floats, categories: Ints, mass: Floats, rows: Mask, count: int | None = None) -> None:
        count, mass = count or int(categories.max()) + 1, mass * rows
        reserve("a logistic regression", 3 * 8 * (count * design.shape[1]) ** 2, "give its variables fewer states")
        self._design, observed = design, np.asarray(categories == np.arange(count)[:, None], float)
        self._coefficients = np.zeros((count - 1, design.shape[1]))  # of the log odds against the first category
        for _ in range(_NEWTON_STEPS):
            probabilities = self.predict(design)
            self._residuals = rows * (observed - probabilities)[1:]
            self._inverse = symmetric_inverse(_information(design, probabilities[1:], mass))
            step = (self._inverse @ ((self._residuals * mass) @ design).ravel()).reshape(self._coefficients.shape)
            if (length := abs(step @ design[rows].T).max(initial=0)) < 1e-9:
                break
            self._coefficients += step * min(1, _LONGEST_STEP / length)

    def predict(self, design: Floats) -> Floats:
        """Give the probability of each category, as a line over the rows of a design."""
        scores = np.vstack([np.zeros(len(design)), self._coefficients @ design.T])
        odds = np.exp(scores - scores.max(0))
        return np.asarray(odds / odds.sum(0))

    def influence(self, design: Floats, derivative: Floats) -> Floats:
        """Give each row's influence on an estimate that has a `derivative` by each prediction at `design`."""
        probabilities = self.predict(design)
        by_score = probabilities * (derivative - (derivative * probabilities).sum(0))
        direction = (self._inverse @ (by_score[1:] @ design).ravel()).reshape(self._coefficients.shape)
        return np.asarray((direction @ self._design.T * self._residuals).sum(0))


def _information(design: Floats, probabilities: Floats, mass: Floats) -> Floats:
    """Give the Fisher information of the coefficients, from the probabilities of all categories but the first."""
    count, width = len(probabilities), design.shape[1]
    blocks = np.zeros((count, width, count, width))
    for i, j in zip(*np.triu_indices(count), strict=True):
        curvature = probabilities[i] * ((i == j) - probabilities[j])
        blocks[i, :, j] = blocks[j, :, i] = (design.T * (mass * curvature)) @ design
    return blocks.reshape(count * width, count * width)
