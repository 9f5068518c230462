"""Linear Gaussian mechanisms from data."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from doable.core.arrays import Floats
from doable.core.errors import DoableError
from doable.core.names import counted, names, quote
from doable.data.dataset import Dataset
from doable.learners.least_squares import least_squares
from doable.models.structural.gaussian import linear_mechanism
from doable.models.structural.model import StructuralModel

_COLLINEAR = 1e-9  # least eigenvalue of the causes' correlations; `least_squares` drops directions not far below it


def require_rows(data: Dataset, parents: Mapping[str, Sequence[str]]) -> None:
    """Refuse a table with too few rows for some variable's causes."""
    for variable, causes in parents.items():
        if data.size < len(causes) + 3:
            raise DoableError(f"{counted(data.size, 'row')} are too few to fit {quote(variable)}")


def fit_linear(parents: Mapping[str, Sequence[str]], data: Dataset) -> StructuralModel:
    """Fit each variable by least squares: one pass for the slopes, and one for the residual variance."""
    families = [(*causes, v) for v, causes in parents.items()]
    require_rows(data, parents)
    centres = {v: np.average(data[v].values, weights=data.mass) for v in parents}

    def centred(piece: Dataset) -> Iterator[Floats]:
        for family in families:
            yield np.array([np.ones(len(piece)), *(piece[u].values - centres[u] for u in family)]) * np.sqrt(piece.mass)

    def moments(piece: Dataset) -> list[Floats]:
        return [cells @ cells.T for cells in centred(piece)]

    lines = []
    for (v, causes), gram in zip(parents.items(), data.totals(moments), strict=True):
        scales = np.sqrt(gram.diagonal()) + 1e-300
        gram = gram / scales / scales[:, None]
        if np.linalg.eigvalsh(gram[:-1, :-1])[0] < _COLLINEAR:
            raise DoableError(f"the causes of {quote(v)} ({names(causes)}) are constant or collinear; drop one of them")
        # The rows may stay in their files, so least squares gets the normal equations.
        lines.append(least_squares(gram[:-1, :-1], gram[:-1, -1]) * scales[-1] / scales[:-1])

    def residual_sums(piece: Dataset) -> list[Floats]:
        return [
            np.array([((cells[-1] - line @ cells[:-1]) ** 2).sum(), piece.counts.sum()])
            for cells, line in zip(centred(piece), lines, strict=True)
        ]

    mechanisms = {}
    for (v, causes), line, (squares, units) in zip(parents.items(), lines, data.totals(residual_sums), strict=True):
        slopes = dict(zip(causes, line[1:].tolist(), strict=True))
        intercept = centres[v] + line[0] - sum(slope * centres[u] for u, slope in slopes.items())
        mechanisms[v] = linear_mechanism(float(intercept), slopes, float(np.sqrt(squares / (units - len(line)))))
    return StructuralModel(mechanisms)
