"""What a term averages, at each of some horizons, and the learned models that predict it one step ahead."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from doable.algebra.expression import Expectation, Term, variables_of
from doable.core.arrays import Floats, Mask
from doable.core.errors import DoableError
from doable.core.names import Derived
from doable.data.cleaning import refuse_sentinels
from doable.data.cohort import Cohort
from doable.data.column import Column
from doable.estimation.strategies.pooled import Learning, Part
from doable.estimation.strategies.timeline import TREATMENT, Moment, Step, Timeline
from doable.models.structural.outcomes import States, is_event, numeric_mechanism, outcome_values

Treatments = Mapping[Step, Floats] | None  # the cells of those who reach each step; None for their own


class Outcome(Protocol):
    """Some horizons, each of which is settled at the `nodes` of a history that has its place among these.

    If the outcome `is_rough`, its predictions are no regressions of it on the history.
    """

    nodes: list[str]
    is_rough: bool

    @property
    def span(self) -> tuple[float, float]:
        """The range of a mean."""

    def observed(self, result: Moment) -> Floats:
        """Give each unit's outcome, with a line for each horizon that a result settles."""

    def predicted(self, treatments: Treatments) -> Callable[[Step, Moment], Floats]:
        """Predict the same, for those who reach a step, from the history before it."""


def one_step_ahead(
    timeline: Timeline, learning: Learning, responses: Mapping[str, Floats | Mask]
) -> Callable[[Treatments], Callable[[Step, Moment], Floats]]:
    """Learn the response of some results from the history before their steps, pooled over the times."""
    parts: dict[object, dict[Step, Part]] = {}
    for step in timeline.steps:
        rows = np.flatnonzero(step.start.reach)
        for result in (result for result in step.results if result.node in responses):
            features = timeline.features(step.start, rows)
            if step.treatment:
                features[TREATMENT] = own_treatment(timeline.cohort, step)
            y = responses[result.node][rows]
            y = y if y.dtype == bool else np.nan_to_num(y)
            parts.setdefault(timeline.kind(result), {})[step] = Part(rows, features, y, result.reach[rows])
    models = {kind: learning.regress(of_kind) for kind, of_kind in parts.items()}

    def predicted(treatments: Treatments) -> Callable[[Step, Moment], Floats]:
        found = {kind: predict(treatments) for kind, predict in models.items()}
        return lambda step, result: found[timeline.kind(result)][step][None]

    return predicted


def own_treatment(cohort: Cohort, step: Step) -> Column:
    """Give the treatment of those who reach a step; a typical one for those who leave before it."""
    assert step.treatment is not None
    column = cohort[step.treatment.node].take(step.start.reach)
    return column.with_cells(np.where(column.present, column.cells, column.levels[len(column.levels) // 2]))


def values_of(term: Term, read: Callable[[str], Column], checked: bool = True) -> Floats | Mask:
    """Compute what a term averages, boolean for an event, from columns that are `checked` for codes of gaps."""

    def column_of(variable: str) -> Column:
        if not isinstance(variable, Derived):
            return read(variable)
        columns = {v: read(v) for v in variable.inputs}

        def worded(name: str) -> States | None:
            column = columns[name]
            return None if column.labels is None else States(column.domain, column.levels.tolist())

        cells = outcome_values(numeric_mechanism(variable, worded), {v: c.cells for v, c in columns.items()})
        if np.isinf(cells).any():
            raise DoableError(f"the outcome {variable.text} has no finite value for some units")
        column = Column(variable, cells)
        column.levels = np.arange(2.0) if is_event(variable) else column.levels
        return column

    if not isinstance(term, Expectation):
        columns = {v: column_of(v) for v in variables_of(term.targets)}
        return np.asarray(np.all([columns[v].where(relation, state or "") for v, relation, state in term.targets], 0))
    column = column_of(term.outcome)
    if checked:
        refuse_sentinels(column, averaged=True)
    is_binary = column.discrete and set(column.domain.values()) <= {0, 1}
    return np.asarray(column.values == 1) if is_binary else np.where(column.present, column.values, np.nan)


@dataclass
class Measurement:
    """An outcome that is measured at each of some `nodes`, and has these `values` there."""

    nodes: list[str]
    values: Mapping[str, Floats | Mask]
    predicted: Callable[[Treatments], Callable[[Step, Moment], Floats]]
    is_rough = False

    @property
    def span(self) -> tuple[float, float]:
        """The range of a mean."""
        return (0.0, 1.0) if all(line.dtype == bool for line in self.values.values()) else (-np.inf, np.inf)

    def observed(self, result: Moment) -> Floats:
        """Give each unit's outcome."""
        return np.nan_to_num(1.0 * self.values[result.node])[None]
