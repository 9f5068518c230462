"""One step's regressions for all horizons at once: ridge on a fixed basis, cross-fitted from the folds' own sums."""

from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np

from doable.core.arrays import Floats, Ints
from doable.data.column import Column
from doable.estimation.strategies.timeline import Features
from doable.learners.features import Feature, features_of

_PENALTIES = np.array([1.0, 10, 100, 1e3, 1e4, 1e5, np.inf])  # in rows, for basis functions with a spread of 1
_ROWS_PER_FUNCTION, _MOST_FUNCTIONS = 30, 160  # beyond the lines, as many curves and products as this affords
_SHAPE_SCALE = 0.3  # curves and products enter at this scale, and so are shrunk about ten times as much as lines
_SUMMARY_ROWS = 2000  # from which each feature takes its scale and its knots

Design = Callable[[Floats | None, Sequence[Floats]], Floats]


def design_of(features: Features, treatment: Column | None, learned: Sequence[Floats], size: int) -> Design:
    """Give the function that makes a step's basis, for some cells of its treatment and the `learned` lines at those.

    The basis is as rich as the `size` of the step affords.
    """

    def of(column: Column) -> list[Feature]:
        return features_of(column.take(np.arange(0, len(column.cells), 1 + len(column.cells) // _SUMMARY_ROWS)))

    own = [(found, column.cells) for column in features.values() if (found := of(column))]
    lines = [found[0].functions(cells) for found, cells in own]
    room = min(size / _ROWS_PER_FUNCTION, _MOST_FUNCTIONS)
    narrow, shapes = [line[0] for line in lines if len(line) == 1], list[Floats]()
    for kinds in (("square", "levels"), (), ("slow",)):
        more = [(f, cells) for found, cells in own for f in found[1:] if f.kind in kinds]
        width = sum(f.width for f, _ in more) if kinds else len(narrow) * (len(narrow) - 1) // 2
        if (room := room - width) >= 0:
            shapes += [f.functions(cells) for f, cells in more]
            shapes += [] if kinds else [(a * b)[None] for a, b in combinations(narrow, 2)]
    fixed = [*lines, *(_SHAPE_SCALE * np.asarray(shape) for shape in shapes)]
    of_learned = [of(Column("", line))[:1] for line in learned]
    of_treatment = [f for f in (of(treatment) if treatment else ()) if f.kind in ("line", "levels", "square", "slow")]

    def design(cells: Floats | None, learned: Sequence[Floats]) -> Floats:
        moving = [f.functions(line) for found, line in zip(of_learned, learned, strict=True) for f in found]
        if of_treatment and cells is not None:
            doses = [f.functions(cells) for f in of_treatment]
            modifiers = [*narrow, *(line[0] for line in moving)]
            moving += [*doses, *(_SHAPE_SCALE * doses[0] * modifier for modifier in modifiers)]
        return np.concatenate([np.zeros((0, size)), *fixed, *moving])

    return design


class HeldOutRidge:
    """Regresses each line of some `targets` on a `design`, under a `mass` for each row, with a penalty of its own.

    Each row is predicted from the other `folds`. Unless `centred`, even the mean is shrunk, so that noise gives 0.
    """

    def __init__(self, design: Floats, targets: Floats, mass: Floats, folds: Ints, centred: bool) -> None:
        self._folds = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
        total = mass.sum() or 1.0
        mass = mass * (total / (mass @ mass or 1))  # so that it sums to the effective sample size
        self._centre = design @ mass / (mass.sum() or 1)
        self._offset = (targets @ mass / (mass.sum() or 1))[:, None] * centred
        design, targets = self._with_constant(design), targets - self._offset
        weighted = [(design[:, rows] * mass[rows], rows) for rows in self._folds]
        grams = np.array([part @ design[:, rows].T for part, rows in weighted])
        moments = np.array([part @ targets[:, rows].T for part, rows in weighted])
        values, vectors = np.linalg.eigh(grams.sum(0) - grams)
        rotated = vectors.transpose(0, 2, 1) @ (moments.sum(0) - moments)
        paths = vectors @ (rotated / (values.clip(0)[..., None] + _PENALTIES[:, None, None, None]))
        errors = (paths * (grams @ paths - 2 * moments)).sum((1, 2))
        self._coefficients = np.take_along_axis(paths, errors.argmin(0)[None, None, None], 0)[0]

    def _with_constant(self, design: Floats) -> Floats:
        return np.concatenate([np.ones((1, design.shape[1])), design - self._centre[:, None]])

    def predict(self, design: Floats) -> Floats:
        """Predict for the same rows, at another design."""
        design, predictions = self._with_constant(design), np.empty((len(self._offset), design.shape[1]))
        for coefficients, rows in zip(self._coefficients, self._folds, strict=True):
            predictions[:, rows] = coefficients.T @ design[:, rows]
        return np.asarray(predictions + self._offset)
