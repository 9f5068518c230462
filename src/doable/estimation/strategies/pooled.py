"""Regressions that are pooled over times, and cross-fitted over units."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from doable.core.arrays import Floats, Ints, Mask
from doable.data.column import Column
from doable.data.dataset import Dataset
from doable.estimation.crossfitting import CrossFit
from doable.estimation.strategies.timeline import TREATMENT, Features

K = TypeVar("K")

_HALVED_FROM = 4000  # rows; half of so many teach nearly as much as four fifths, in a third of the time
_MOST_LEARNED = 100_000  # rows; the others are only predicted for
_MOST_STRATA, _FILLED_STRATUM = 64, 20  # up to so many strata, each with so many units, need no model
_FEWEST_EVENTS = 10  # below this, an event's probability is taken to be the same for all


class Part(NamedTuple):
    """Some `units` at one time, with their `features` and responses `y`. Only `known` responses are learned from."""

    units: Ints
    features: Features
    y: Floats | Mask
    known: Mask | None = None
    weights: Floats | None = None


class Learning:
    """Some `units` in their `folds`, and the `learner` of their regressions. `fitted` gathers those that it made."""

    def __init__(self, units: Dataset, folds: Ints, learner: object) -> None:
        self.units, self.folds, self.learner = units, folds, learner
        self.fitted: list[CrossFit] = []

    def stacked(self, parts: Sequence[Part]) -> Dataset:
        """Put the features of some parts one after another, leaving out those that never vary."""
        columns = {}
        for name, first in parts[0].features.items():
            cells = np.concatenate([part.features[name].cells for part in parts])
            if name == TREATMENT or cells.min() < cells.max():
                columns[name] = first.with_cells(cells) if first.labels else Column(name, cells, None, first.rules)
        rows = replace(self.units, columns={}, clusters=None).take(np.concatenate([part.units for part in parts]))
        weights = [np.ones(len(part.units)) if part.weights is None else part.weights for part in parts]
        return replace(rows, columns=columns, weights=rows.weights * np.concatenate(weights), verbatim=False)

    def regress(self, parts: Mapping[K, Part], focus: bool = True) -> "Callable[..., dict[K, Floats]]":
        """Learn one regression for all the parts that have the same features.

        The result predicts for each part's units, given their cells of the treatment or else at their own. With
        `focus`, the learner is told which feature that is.
        """
        groups: dict[object, list[K]] = {}
        for key, part in parts.items():
            groups.setdefault(tuple(part.features) if len(part.units) else None, []).append(key)
        empty = dict.fromkeys(groups.pop(None, ()), np.zeros(0))
        models = [(keys, self._regress([parts[key] for key in keys], focus)) for keys in groups.values()]

        def predict(treatments: Mapping[K, Floats] | None = None) -> dict[K, Floats]:
            found = dict(empty)
            for keys, model in models:
                is_set = treatments is not None and TREATMENT in parts[keys[0]].features
                setting = (
                    {TREATMENT: np.concatenate([treatments[key] for key in keys])} if treatments and is_set else {}
                )
                ends = np.cumsum([len(parts[key].units) for key in keys])
                found |= zip(keys, np.split(model(setting), ends[:-1]), strict=True)
            return found

        return predict

    def _regress(self, parts: Sequence[Part], focus: bool) -> Callable[[Mapping[str, Floats]], Floats]:
        data, y = self.stacked(parts), np.concatenate([part.y for part in parts])
        known = np.concatenate([np.ones(len(p.units), bool) if p.known is None else p.known for p in parts])
        known &= data.mass > 0
        if not known.any():
            return lambda setting: np.zeros(len(y))
        if y.dtype == bool and min(data.counts @ (known & y), data.counts @ (known & ~y)) < _FEWEST_EVENTS:
            data = replace(data, columns={})
        if (frequencies := self._frequencies(data, y, known)) is not None:
            return frequencies
        folds = self.folds[np.concatenate([part.units for part in parts])]
        if (surplus := known.sum() / _MOST_LEARNED) > 1:
            known &= np.random.default_rng(0).random(len(known)) * surplus < 1
        self.fitted.append(CrossFit(data, folds % 2 if known.sum() >= _HALVED_FROM else folds, self.learner))
        return self.fitted[-1].regress(
            y, list(data.columns), known, [TREATMENT] * (focus and TREATMENT in data.columns)
        )

    def is_saturated(self, data: Dataset, known: Mask) -> bool:
        """Tell whether the features are so few, and so well filled, that a mean within each stratum serves."""
        if not all(column.discrete for column in data.columns.values()):
            return False
        if data.columns.keys() <= {TREATMENT}:
            return True
        covariates = data.strata(v for v in data.columns if v != TREATMENT)
        arms = data.strata(v for v in data.columns if v == TREATMENT)
        count = (covariates.max() + 1) * (arms.max() + 1)
        if self.learner is not None or count > _MOST_STRATA:
            return False
        return bool(
            np.bincount(covariates * (arms.max() + 1) + arms, data.counts * known, count).min() >= _FILLED_STRATUM
        )

    def _frequencies(
        self, data: Dataset, y: Floats | Mask, known: Mask
    ) -> Callable[[Mapping[str, Floats]], Floats] | None:
        if not self.is_saturated(data, known):
            return None
        strata = data.strata(v for v in data.columns if v != TREATMENT)
        own = data[TREATMENT].cells if TREATMENT in data.columns else np.zeros(len(data))
        levels = np.unique(own)

        def places(cells: Floats) -> Ints:
            return np.asarray(strata * len(levels) + np.searchsorted(levels, cells).clip(max=len(levels) - 1))

        count, mass = (strata.max() + 1) * len(levels), data.mass * known
        means = np.bincount(places(own), mass * y, count) / np.maximum(np.bincount(places(own), mass, count), 1e-300)
        return lambda setting: np.asarray(means[places(setting.get(TREATMENT, own))])
