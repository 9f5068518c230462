"""Two-way fixed effects with one treated unit, whose error the other units' stands for (Conley & Taber 2011).

The treated unit is fitted exactly. Each other unit's residual total is the effect that it would show if it were taken
for the treated one, scaled down. In a balanced panel the interval is that of a t-test of one unit against the rest.
"""

import numpy as np

from doable.algebra.proof import OBSERVATION
from doable.core.arrays import Floats
from doable.core.notes import assumption
from doable.estimation.parametric import LinearModel, MainTerms
from doable.estimation.request import declared
from doable.estimation.sample import Sample
from doable.identification.adjustment import Adjustment

_ALIKE = assumption(
    "like_the_others",
    "{variables} changes in one unit only. The interval takes its errors to be normal, and as large as the others'.",
)


def lone_unit(adjustment: Adjustment, sample: Sample) -> int | None:
    """Give the cluster of the only treated unit, if the question is a mean under two-way fixed effects."""
    if "linear" not in sample.request.assume or OBSERVATION not in sample.request.tables:
        return None
    table, clusters = declared(sample.request.tables[OBSERVATION]), sample.data.clusters
    is_two_way = {table.id, table.time} <= set(adjustment.covariates) and [*table.cluster_columns] == [table.id]
    is_plain = len(adjustment.treatments) == 1 and not (adjustment.term.given or adjustment.among)
    if (
        not (is_two_way and is_plain)
        or clusters is None
        or (column := sample.data[adjustment.treatments[0]]).exceeds(2)
    ):
        return None
    arms = (clusters[column.cells == cell] for cell in column.levels)
    return next((int(arm[0]) for arm in arms if len(arm) and not np.ptp(arm)), None)


def borrowing_factors(adjustment: Adjustment, model: LinearModel, terms: MainTerms, sample: Sample) -> Floats | None:
    """Give the factor on each row's influence by which the others stand in for a lone unit; None if there is none."""
    if (cluster := lone_unit(adjustment, sample)) is None:
        return None
    data, (treatment,) = sample.data, adjustment.treatments
    others, slope = data.clusters != cluster, np.eye(terms.width)[terms.columns[treatment]][0]
    squares, count = data.counts * (data.weights * model.loadings(slope)) ** 2, data.units.groups
    sample.findings.add(_ALIKE.about(treatment))
    # The sandwich has the factor G / (G - 1); the G - 1 others, about their own mean, need (G - 1) / (G - 2).
    return np.asarray(
        others * np.sqrt(squares.sum() / (squares @ others or 1) * (count - 1) ** 2 / count / (count - 2))
    )
