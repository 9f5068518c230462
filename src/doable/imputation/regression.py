"""A Bayesian regression on a table whose imputed cells keep changing."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from doable.core.arrays import Floats, Ints, Mask
from doable.imputation.forms import Form
from doable.learners.features import Basis, width_of
from doable.learners.ridge import normal_equations, working_response

_PRIOR_GROUPS, _PRIOR_VARIANCE = 2.0, 0.05  # of the groups' effects, in units of the noise; it keeps a chain off zero
_LONGEST_STEP = 2.0  # root mean square of a change in the log odds, beyond which Newton's method can overshoot


class Rows(Mapping[str, Floats]):
    """Some rows of a table's cells, gathered as they are asked for. `known` takes the place of some columns."""

    def __init__(self, cells: Mapping[str, Floats], rows: Ints, known: Mapping[str, Floats]) -> None:
        self._cells, self._rows, self._known = cells, rows, dict(known)

    def __getitem__(self, variable: str) -> Floats:
        if variable not in self._known:
            self._known[variable] = self._cells[variable][self._rows]
        return self._known[variable]

    def __iter__(self) -> Iterator[str]:
        return iter(self._cells)

    def __len__(self) -> int:
        return len(self._cells)


class RandomEffects:
    """An effect for each of the `levels` of a variable. `variance` is in units of the noise."""

    def __init__(self, cells: Floats) -> None:
        self.levels, self.codes = np.unique(cells, return_inverse=True)
        self.effects, self.variance = np.zeros(len(self.levels)), 1.0

    def codes_of(self, cells: Floats) -> Ints:
        """Give the nearest level at or above each cell."""
        return np.asarray(np.searchsorted(self.levels, cells).clip(max=len(self.levels) - 1))


class Change(NamedTuple):
    """What new cells of one variable would do in some rows: the `values` of some `lines` of the design, the `scores`,
    and the `codes` of the variable if it has random effects."""

    lines: Ints
    values: Floats
    scores: Floats
    codes: Ints | None


class Regression:
    """Linear predictors of one `form`. The first is a mean or log odds, and a second the logarithm of a spread.

    `scores` has a line of them for each, which is kept up to date with the cells and the `coefficients`.
    """

    def __init__(self, form: Form, cells: Mapping[str, Floats], size: int, binary: bool) -> None:
        self.form, self.binary, self.noise = form, binary, 1.0  # the last is a standard deviation
        self.design = self._with_indices(Basis((), cells, size)).design(form.terms)
        self.coefficients, self._mode = form.coefficients[None].copy(), form.coefficients
        self.groups = {variable: RandomEffects(cells[variable]) for variable in form.groups}
        inputs = {index.name: [f.variable for f in index.form.inputs.features] for index in form.indices}
        self._terms: dict[str, list[int]] = {variable: [] for variable in form.groups}
        for i, term in enumerate(form.terms):
            for variable in _sources([feature.variable for feature in term], inputs):
                self._terms.setdefault(variable, []).append(i)
        ends = np.cumsum([0, *map(width_of, form.terms)])
        self._lines = {
            variable: np.array([line for i in terms for line in range(ends[i], ends[i + 1])], int)
            for variable, terms in self._terms.items()
        }
        self.rescore()

    def _with_indices(self, basis: Basis) -> Basis:
        for index in self.form.indices:
            basis = basis.with_features([], {index.name: index.cells(basis)})
        return basis

    def uses(self, variable: str) -> bool:
        """Tell whether the scores depend on a variable."""
        return variable in self._terms

    def rescore(self) -> None:
        """Bring the scores up to date with new coefficients."""
        self.scores = self.coefficients @ self.design
        for group in self.groups.values():
            self.scores[0] += group.effects[group.codes]

    def change(self, variable: str, rows: Ints, basis: Basis) -> Change:
        """Score some rows with other cells of a variable. The `basis` is that of those rows, with those cells."""
        lines, scores, codes = self._lines[variable], self.scores.take(rows, 1), None
        values = np.zeros((0, len(rows)))
        if len(lines):
            values = self._with_indices(basis).design([self.form.terms[i] for i in self._terms[variable]])
            scores += self.coefficients[:, lines] @ (values - [self.design[line].take(rows) for line in lines])
        if group := self.groups.get(variable):
            codes = group.codes_of(basis.cells[variable])
            scores[0] += group.effects[codes] - group.effects[group.codes[rows]]
        return Change(lines, values, scores, codes)

    def accept(self, variable: str, rows: Ints, change: Change, accepted: Ints) -> None:
        """Make a change in the `accepted` ones of its rows."""
        rows = rows[accepted]
        for line, values in zip(change.lines, change.values, strict=True):
            self.design[line][rows] = values[accepted]
        for scores, values in zip(self.scores, change.scores, strict=True):
            scores[rows] = values[accepted]
        if change.codes is not None:
            self.groups[variable].codes[rows] = change.codes[accepted]

    def draw(self, y: Floats | Mask, counts: Floats, precisions: Floats | float, rng: np.random.Generator) -> None:
        """Draw the first line of coefficients, the random effects and the noise from their posterior.

        That of log odds is Laplace's approximation, about a mode that takes one of Newton's steps at each call.
        """
        offset = sum(group.effects[group.codes] for group in self.groups.values())
        about = self._mode @ self.design + offset if self.binary else self.scores[0]
        y, mass = working_response(about, y, counts * precisions, self.binary)
        gram, moments = normal_equations(self.design, y - offset, mass)
        gram += np.diag(self.form.penalties)
        mode = self._draw_coefficients(gram, moments, rng) if not self.groups else self._mode
        for group in self.groups.values():  # each with the coefficients, which are tied to the groups' means
            offset -= group.effects[group.codes]
            mode = self._draw_with_effects(group, gram, y - offset, mass, rng)
            offset += group.effects[group.codes]
        if self.binary:
            step = mode - self._mode
            length = np.sqrt(counts @ (step @ self.design) ** 2 / counts.sum())
            self._mode = self._mode + step * (_LONGEST_STEP / max(length, _LONGEST_STEP))
            self.coefficients[0] += self._mode - mode
        self.rescore()
        if not self.binary:
            squares = mass @ (y - self.scores[0]) ** 2
            self.noise = max(float(np.sqrt(squares / rng.chisquare(max(counts.sum(), 3)))), 1e-6)

    def _draw_coefficients(self, precision: Floats, moments: Floats, rng: np.random.Generator) -> Floats:
        """Give the mode, and keep a draw about it."""
        precision = precision + np.diag(1e-10 * precision.diagonal())
        shaken = moments + self.noise * np.linalg.cholesky(precision) @ rng.standard_normal(len(moments))
        mode, self.coefficients[0] = np.linalg.solve(precision, np.array([moments, shaken]).T).T
        return np.asarray(mode)

    def _draw_with_effects(
        self, group: RandomEffects, gram: Floats, y: Floats, mass: Floats, rng: np.random.Generator
    ) -> Floats:
        """Draw the coefficients with a group's effects integrated out, and then those effects and their variance."""
        count = len(group.levels)
        sizes = np.bincount(group.codes, mass, count) + 1 / group.variance
        cross = np.array([np.bincount(group.codes, mass * line, count) for line in self.design])
        totals = np.bincount(group.codes, mass * y, count)
        within = gram - (cross / sizes) @ cross.T + np.diag(1e-9 * gram.diagonal())
        mode = self._draw_coefficients(within, self.design @ (mass * y) - cross @ (totals / sizes), rng)
        means = (totals - self.coefficients[0] @ cross) / sizes
        group.effects = means + self.noise * rng.standard_normal(count) / np.sqrt(sizes)
        squares = group.effects @ group.effects / self.noise**2 + _PRIOR_GROUPS * _PRIOR_VARIANCE
        group.variance = float(squares / rng.chisquare(count + _PRIOR_GROUPS))
        return mode


def _sources(variables: list[str], inputs: Mapping[str, list[str]]) -> set[str]:
    """Give the table's variables behind some, which may be indices of others."""
    return {source for v in variables for source in (_sources(inputs[v], inputs) if v in inputs else [v])}
