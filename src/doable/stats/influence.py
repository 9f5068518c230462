"""Sampling error, in one place: every estimate supplies influence values, and intervals follow."""

from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from doable.algebra.evaluation import TermTable
from doable.algebra.expression import Term
from doable.algebra.table import Table
from doable.core.arrays import Floats, Units

PRIOR_UNITS = 3.0  # imagined units, spread over all outcomes, that keep an interval from closing on 0 or 1


class Influence(NamedTuple):
    """An estimate errs by about the weighted sum of `values` over the units.

    `unseen` is the variance that is added for outcomes which a small sample happens to lack
    (after Price & Bonett 2004).
    """

    values: Floats
    unseen: float = 0.0


class Estimate(TermTable):
    """A term estimated from `data`. `influence(g)` belongs to the sum of `g` times its cells."""

    def __init__(self, term: Term, table: Table, data: Units, influence: Callable[[Floats], Influence]) -> None:
        super().__init__(term, table)
        self.data, self.influence = data, influence


def standard_errors(result: Table) -> Floats:
    """Give each cell's standard error by the delta method. Different data sets are independent."""
    errors = np.zeros(result.value.shape)
    for cell in np.ndindex(errors.shape):
        seed = np.zeros(errors.shape)
        seed[cell] = 1
        pulls: dict[Estimate, Floats] = {}
        for table, gradient in result.gradients(seed):
            if isinstance(table, Estimate):
                pulls[table] = pulls.get(table, 0) + gradient
        totals: dict[Units, Floats] = {}
        variance = 0.0
        for estimate, gradient in pulls.items():
            if gradient.any():
                values, unseen = estimate.influence(gradient)
                totals[estimate.data] = totals.get(estimate.data, 0) + values
                variance += unseen
        variance += sum(float(data.counts @ (data.weights * values) ** 2) for data, values in totals.items())
        errors[cell] = np.sqrt(variance)
    return errors


def interval(result: Table, level: float) -> tuple[Floats, Floats]:
    """Give each cell's confidence interval."""
    margin = NormalDist().inv_cdf(0.5 + level / 2) * standard_errors(result)
    return result.value - margin, result.value + margin
