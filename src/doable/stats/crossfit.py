"""Regressions whose prediction for a row never comes from a model that saw the row."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial

import numpy as np

from doable.core.arrays import Floats, Ints, Mask
from doable.data.dataset import Dataset
from doable.stats.features import Atom, Basis, atoms_of
from doable.stats.ridge import Ridge, fit_best_ridge, logistic

_FOLDS, _FOLDS_WHEN_LARGE, _LARGE = 5, 2, 50_000

Setting = Mapping[str, float | Floats]


def deal(data: Dataset, strata: Ints, rng: np.random.Generator) -> tuple[Ints, Floats, Ints]:
    """Deal the units into folds, each stratum evenly. Give rows, their counts and their folds.

    A row that stands for several units appears once in each fold that gets some of them. The deal
    depends on the cells and not on the order of the rows.
    """
    folds = _FOLDS if data.counts.sum() < _LARGE else _FOLDS_WHEN_LARGE
    key = data.counts + data.weights
    for i, name in enumerate(sorted(data.columns)):
        cells = np.nan_to_num(data[name].cells, nan=-1.0)
        key = key + np.sqrt(2 + i * np.pi) * cells / (abs(cells).max() or 1)
    if (originals := data.originals) is not None:  # copies stay together
        first = np.unique(originals, return_index=True)[1]
        order = np.argsort((key - data.counts)[first], kind="stable")[rng.permutation(len(first))]
        order = order[np.argsort(strata[first][order], kind="stable")]
        return np.arange(len(data)), data.counts, np.argsort(order)[originals] % folds
    rows = np.argsort(key, kind="stable")[rng.permutation(len(data))]
    rows = rows[np.argsort(strata[rows], kind="stable")]
    if (data.counts == 1).all():
        return rows, data.counts, np.arange(len(rows)) % folds
    ends = np.append(0, np.cumsum(data.counts[rows]))[:, None]
    dealt = np.diff(ends // folds + np.clip(ends % folds - np.arange(folds), 0, 1), axis=0)
    row, fold = np.nonzero(dealt > 1e-9)
    return rows[row], dealt[row, fold], fold


class CrossFit:
    """Learns conditional means on a data set that is dealt into folds."""

    def __init__(self, data: Dataset, folds: Ints) -> None:
        self.data = data
        self.folds = [np.flatnonzero(folds == fold) for fold in range(folds.max() + 1)]
        self._fold_of = folds
        self._atoms: dict[str, list[Atom]] = {}

    def basis(self, variables: Sequence[str], rows: Ints, setting: Setting | None = None) -> Basis:
        """Give the functions of `variables` on some rows, with some cells replaced."""
        for v in variables:
            if v not in self._atoms:
                self._atoms[v] = atoms_of(self.data[v])
        cells = {
            v: np.broadcast_to((setting or {}).get(v, self.data[v].cells), len(self.data))[rows] for v in variables
        }
        return Basis([atom for v in variables for atom in self._atoms[v]], cells, len(rows))

    def regress(
        self, y: Floats | Mask, on: Sequence[str], rows: Mask | None = None, focus: Collection[str] = ()
    ) -> "Regression":
        """Learn E[y | on] from `rows`; a probability if `y` is boolean. Effects of `focus` are not shrunk."""
        data, binary = self.data, y.dtype == bool
        rows = np.ones(len(data), bool) if rows is None else rows
        centre = 0.0 if binary else float(np.average(y[rows], weights=data.mass[rows]))
        scale = 1.0 if binary else float(np.abs(y[rows] - centre).mean()) or 1.0
        target = (y.astype(float) - centre) / scale
        mass = data.evidence * data.weights
        fits = []
        for fold in range(len(self.folds)):
            train = np.flatnonzero(rows & (self._fold_of != fold))
            train = train if len(train) else np.flatnonzero(rows)
            fits.append(fit_best_ridge(partial(self.basis, on), train, target, mass, data.weights, focus, binary))
        regression = Regression(self, on, fits, centre, scale, binary)
        regression.stack(y.astype(float), data.mass * rows)
        return regression


class Regression:
    """For each fold, candidate models that were fitted to the other folds, and their blend."""

    def __init__(
        self,
        source: CrossFit,
        on: Sequence[str],
        fits: Sequence[Sequence[Ridge]],
        centre: float,
        scale: float,
        binary: bool,
    ) -> None:
        self._source, self._on, self._fits = source, on, fits
        self._centre, self._scale, self._binary = centre, scale, binary
        self._blend = np.ones(1)
        self.fitted = np.empty(0)

    def stack(self, y: Floats, mass: Floats) -> None:
        """Blend the candidates, with weights that are not negative and sum to 1, by held-out error."""
        first, *others = candidates = self._candidates(None)
        for other in others:
            step = other - first
            share = np.clip((mass * step) @ (y - first) / ((mass * step) @ step or 1), 0, 1)
            first, self._blend = first + share * step, np.append((1 - share) * self._blend, share)
        self.fitted = self._blend @ candidates

    def at(self, setting: Setting) -> Floats:
        """Predict for every row, with some of its cells replaced."""
        return np.asarray(self._blend @ self._candidates(setting))

    def _candidates(self, setting: Setting | None) -> Floats:
        scores = np.empty((len(self._fits[0]), len(self._source.data)))
        for rows, fits in zip(self._source.folds, self._fits, strict=True):
            basis = self._source.basis(self._on, rows, setting)
            scores[:, rows] = [fit.score(basis) for fit in fits]
        return logistic(scores) if self._binary else self._centre + self._scale * scores
