"""A term's table, put together from cells that were estimated one at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from doable.algebra.expression import Term
from doable.algebra.influence import Estimate, Influence, added
from doable.algebra.table import ValueTable
from doable.core.arrays import Floats
from doable.data.dataset import Dataset
from doable.estimation.sample import Sample

_STUDENT = 2.4  # the square of Student's 95% quantile is about that of the normal one times 1 + 2.4 / degrees


class CellEstimate(NamedTuple):
    """One number, with its influence function."""

    value: float
    influence: Influence

    def rescaled(self, factor: float, offset: float = 0.0) -> "CellEstimate":
        """Give `offset` plus `factor` times the number."""
        return CellEstimate(offset + factor * self.value, self.influence.scaled(factor))


def estimate_from_cells(
    term: Term,
    axes: tuple[str, ...],
    cells: Sequence[tuple[float, Floats | Influence] | None],
    sample: Sample,
    possible: tuple[float, float] = (-np.inf, np.inf),
) -> Estimate:
    """Make a table from the value and the influence function of each cell; None is any `possible` value."""
    return table_of_cells(term, axes, sample.shape(axes), cells, sample.data, possible)


def table_of_cells(
    term: Term,
    axes: tuple[str, ...],
    shape: tuple[int, ...],
    cells: Sequence[tuple[float, Floats | Influence] | None],
    data: Dataset,
    possible: tuple[float, float],
) -> Estimate:
    """Do the same for a table of any `shape`, whose cells were estimated from some `data`."""
    known = np.reshape([cell is not None for cell in cells], shape)
    value = np.reshape([np.clip(cell[0], *possible) if cell else 1.0 for cell in cells], shape)
    span = None if known.all() else (np.where(known, value, possible[0]), np.where(known, value, possible[1]))

    def influence(gradient: Floats) -> Influence:
        total = Influence(np.zeros(len(data)))
        for slope, cell in zip(gradient.ravel(), cells, strict=True):
            if slope and cell:
                part = cell[1] if isinstance(cell[1], Influence) else Influence(cell[1])
                total = added(total, part.scaled(slope))
        return total

    return Estimate(term, ValueTable(axes, value, span), data.units, influence)


def effective_size(data: Dataset, weights: Floats) -> float:
    """Give Kish's effective sample size of the rows under some further weights."""
    squares = float(data.counts @ (data.weights * weights) ** 2)
    return float(data.mass @ weights) ** 2 / squares if squares else 0.0


def small_sample_variance(data: Dataset, weights: Floats, residuals: Floats) -> Floats:
    """Give what to add to the variance of a weighted sum of residuals, when a few heavy weights carry it.

    That variance is itself uncertain, so the addition widens a normal interval to Student's, with Satterthwaite's
    degrees of freedom. There may be several lines of residuals.
    """
    squares = (data.weights * weights) ** 2
    if not (total := float(data.counts @ squares)):
        return np.zeros(residuals.shape[:-1])
    degrees_of_freedom = 1 / float(data.counts @ (squares / total) ** 2)
    return np.asarray(_STUDENT * (residuals**2 @ (data.counts * squares)) / degrees_of_freedom)
