"""Whether the score's density jumps at a cut-off, as it does if units sort themselves across it (McCrary 2008)."""

import numpy as np

from doable.core.arrays import Floats, Mask
from doable.core.small_samples import variance_of
from doable.data.dataset import Dataset
from doable.estimation.cutoffs.jumps import p_value

_BINS = 40  # on a side; a parabola through so many is as good as one through the scores
_FEWEST_SCORES = 5  # on a side; fewer span too much of a density for a parabola
_UNITS_PER_TIE = 3  # on average, from which each score is a bin, as equal bins would hold unequal numbers of them


def bunching(distances: Floats, above: Mask, bandwidth: float, data: Dataset) -> tuple[float, float] | None:
    """Give the density just above the cut-off less that just below, over their mean, and the p-value of no jump.

    Each is a local parabola through a histogram. None if the scores are too few.
    """
    near = np.flatnonzero(distances < bandwidth)
    data, distances, above = data.without(data.columns).take(near), distances[near], above[near]
    loadings = np.zeros(len(near))
    for side in (above, ~above):
        if (of_side := _loadings(distances[side], float(data.counts @ side))) is None:
            return None
        loadings[side] = of_side
    values = np.where(above, loadings, -loadings)
    jump, total = float(data.mass @ values), float(data.mass @ loadings)
    return 2 * jump / max(total, abs(jump), 1e-300), p_value(jump, variance_of(data.units, values, ()))


def _loadings(distances: Floats, units: float) -> Floats | None:
    """Give what each row of one side adds to its density at the cut-off."""
    if len(centres := np.unique(distances)) < _FEWEST_SCORES:
        return None
    if units >= _UNITS_PER_TIE * len(centres):
        bins, widths = np.searchsorted(centres, distances), np.gradient(centres)
    else:
        widths = np.full(_BINS, centres[-1] / _BINS)
        bins, centres = np.minimum(distances / widths[0], _BINS - 1).astype(np.int64), widths.cumsum() - widths / 2
    places = centres / (centres[-1] + widths[-1])
    design = places ** np.arange(3)[:, None]
    weighted = design * (1 - places)
    return np.asarray((np.linalg.pinv((weighted * widths) @ design.T)[0] @ weighted)[bins])
