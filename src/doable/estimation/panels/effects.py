"""What either estimator finds: the mean effect, and the effects by time since treatment."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from doable.core.arrays import Floats, Ints
from doable.core.errors import DoableError
from doable.core.notes import Note
from doable.estimation.bands import largest_errors


class NoComparison(DoableError):
    """The rows that a question is about have none to be compared with."""


class Contrast(NamedTuple):
    """A `value` whose error over its `se` has Student's distribution with `freedom` degrees."""

    value: float
    se: float
    freedom: float

    def interval(self, level: float) -> tuple[float, float]:
        """Give the confidence interval."""
        margin = float(stdtrit(self.freedom, (1 + level) / 2)) * self.se
        return self.value - margin, self.value + margin

    def p_value(self) -> float:
        """Test for zero."""
        return float(2 * stdtr(self.freedom, -abs(self.value) / self.se)) if self.se else float(not self.value)


class Effects(NamedTuple):
    """The `overall` effect, and the `values` at some times `since` treatment, each from so many treated `rows`.

    `span` is the mean number of periods over which trends must be parallel. `pre_trend_p` tests that they were so
    before. `weights` are those of a synthetic comparison, by series.
    """

    overall: Contrast
    since: Ints
    values: Floats
    covariance: Floats
    freedom: Floats
    rows: Floats
    span: float
    pre_trend_p: float | None
    notes: list[Note]
    weights: Mapping[int, float] | None = None

    def margins(self, level: float, seed: int) -> tuple[Floats, Floats]:
        """Give the half widths of a band that holds at all times at once, and of each time's own interval."""
        joint = max(float(ndtr(np.quantile(largest_errors(self.covariance, seed), level))), (1 + level) / 2)
        se = np.sqrt(self.covariance.diagonal())
        return stdtrit(self.freedom, joint) * se, stdtrit(self.freedom, (1 + level) / 2) * se


def joint_p_value(values: Floats, covariance: Floats, freedom: Floats, seed: int) -> float:
    """Test that some estimates are all zero, by the one that is furthest from it."""
    least = min(map(Contrast.p_value, map(Contrast, values, np.sqrt(covariance.diagonal()), freedom)))
    simulated = float(np.mean(largest_errors(covariance, seed) >= -ndtri(least / 2)))
    return min(max(simulated, least), least * len(values), 1.0)  # the draws cannot tell very small ones apart
