"""Finding where a treatment jumps along a score, for the advice on a question that names no cut-off, or a wrong one."""

from typing import NamedTuple

import numpy as np

from doable.core.arrays import Floats
from doable.core.names import spell

_WINDOWS = 16  # into which the units are cut; narrower ones miss small jumps, and wider ones take a bend for one
_FEWEST_UNITS = 20  # in a window
_CLEAR = 4.5  # standard errors, which the largest of a hundred or so independent tests seldom reaches


class Step(NamedTuple):
    """A `cutoff` at which a treatment `rises` or falls. If it is `sharp`, the score settles the treatment."""

    cutoff: str
    rises: bool
    sharp: bool


def find_step(scores: Floats, treated: Floats, counts: Floats) -> Step | None:
    """Find the clearest jump in a 0/1 treatment; None if it changes smoothly."""
    levels, codes = np.unique(scores, return_inverse=True)
    units, sums = (np.append(0, np.bincount(codes, line).cumsum()) for line in (counts, counts * treated))
    if len(levels) < 2 or not 0 < sums[-1] < units[-1]:
        return None
    for rises, ones in ((True, sums), (False, units - sums)):
        place = int(np.count_nonzero(ones < 1e-9)) - 1
        if np.isclose(ones[-1], units[-1] - units[place], rtol=1e-12, atol=1e-9):
            return Step(_roundest(levels[place - 1], levels[place]), rises, True)
    size = max(units[-1] / _WINDOWS, _FEWEST_UNITS)
    places = np.flatnonzero((units >= 2 * size) & (units <= units[-1] - 2 * size))
    if not len(places):
        return None
    means = np.diff(np.interp(units[places] + size * np.arange(-2, 3)[:, None], units, sums), axis=0) / size
    contrast = np.array([0.5, -1.5, 1.5, -0.5])  # the jump between the inner windows, less the trend beside them
    errors = np.sqrt(contrast**2 @ (means * (1 - means) + 1 / size) / size)
    if (abs(contrast @ means) / errors).max() < _CLEAR:
        return None
    best = int(abs(contrast @ means).argmax())
    place, jump = places[best], float(contrast @ means[:, best])
    # A jump is placed to within some units, which are more the smaller it is.
    low, high = np.searchsorted(units, units[place] + np.array([-1, 1]) * min(5 / jump**2, size))
    return Step(_roundest(levels[max(low - 1, 0)], levels[min(high - 1, len(levels) - 1)]), jump > 0, False)


def _roundest(low: float, high: float) -> str:
    """Write the number with the fewest digits that lies above `low`, and not above `high`."""
    for decimals in range(-int(np.log10(max(abs(low), abs(high)))) - 2, 330):
        if low < (number := round(float(low + high) / 2, decimals)) <= high:
            return spell(number + 0.0)
        if round(float(high), decimals) == high:
            break
    return spell(float(high))
