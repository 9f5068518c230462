"""An outcome's other causes, which add precision but which an estimate can do without."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from doable.data.dataset import Dataset
from doable.estimation.arms import FEWEST_UNITS, smallest_arm
from doable.estimation.sample import Sample
from doable.estimation.targets import OBSERVED, Target, columns_needed

_FILLED_PER_ROOT = 0.25  # gaps, for each root of the units; the standard error shrinks with that root
_UNITS_FOR_PREDICTORS = 3 * FEWEST_UNITS  # in a smaller arm, a further covariate costs more precision than it adds


def with_usable_predictors(sample: Sample) -> Sample:
    """Keep those other causes of the outcomes that are nearly complete, and have units enough to be learned from."""
    predictors = {v for target in sample.targets if target.adjustment for v in target.adjustment.predictors}
    if not predictors:
        return sample
    needed = columns_needed(sample.targets)[OBSERVED]
    data, usable = _completed(sample.data, sorted(predictors.intersection(sample.data.columns)), needed)

    def narrowed(target: Target) -> Target:
        if (adjustment := target.adjustment) is None:
            return target
        has_arms = not sample.request.assumes_slope and not sample.exact_values(adjustment.term)
        too_few = has_arms and smallest_arm(adjustment, data) < _UNITS_FOR_PREDICTORS
        kept = () if too_few else tuple(v for v in adjustment.predictors if v in usable)
        return target._replace(adjustment=adjustment._replace(predictors=kept))

    return replace(sample, datasets={OBSERVED: data}, targets=list(map(narrowed, sample.targets)))


def _completed(data: Dataset, predictors: Sequence[str], needed: Collection[str]) -> tuple[Dataset, set[str]]:
    """Fill the gaps of those predictors that have very few, and list all that are now complete.

    A predictor only adds precision, so any filler will do. But gaps that depend on the outcome would bias the
    estimate by about their share, which must therefore stay far below the standard error.
    """
    complete = {v for v in predictors if data.gapless(v) or (v in needed and data[v].present.all())}
    if not (incomplete := [v for v in predictors if v not in complete and v not in needed and data[v].present.any()]):
        return data, complete
    (missing,) = data.totals(
        lambda batch: [np.array([~batch[v].present for v in incomplete]) @ batch.counts], incomplete
    )
    most = max(1.0, _FILLED_PER_ROOT * np.sqrt(data.size))
    fillers = {v: data[v].typical_cell for v, gaps in zip(incomplete, missing, strict=True) if gaps <= most}
    return data.filled(fillers), complete.union(fillers)
