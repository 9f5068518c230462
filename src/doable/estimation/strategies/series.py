"""A term's estimate at each of its horizons, with the account of the units behind it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from doable.algebra.expression import Term, variables_of
from doable.core.arrays import Floats, Mask
from doable.core.names import inputs_of
from doable.core.notes import warning
from doable.data.column import Column
from doable.estimation.cell_estimates import CellEstimate
from doable.estimation.outcome_lines import with_rare_events
from doable.estimation.plans import NoEstimator
from doable.estimation.strategies.emulation import Course, Emulated, Emulation, Strategy
from doable.estimation.strategies.outcomes import Measurement, one_step_ahead, values_of

_JOINT = warning(
    "no_estimator", "There is no number, as an event is estimated at one time and by itself, unlike in {term}."
)


class Tally(NamedTuple):
    """The units that followed a strategy: how many were `at_risk` at each time, their `events` and `person_time`."""

    at_risk: Mapping[object, float]
    events: float | None = None
    person_time: float | None = None


class Series(NamedTuple):
    """An estimate for each horizon, or None where the data give none, and the range that each must lie in."""

    cells: Sequence[CellEstimate | None]
    possible: tuple[float, float]
    tally: Tally | None = None


def monotone(values: Floats, known: Mask, rising: bool = True) -> Floats:
    """Give the nearest curve that never turns back."""
    if known.sum() > 1 and (np.diff(values[known]) * (1 if rising else -1) < 0).any():
        from scipy.optimize import isotonic_regression

        values = values.copy()
        values[known] = isotonic_regression(values[known], increasing=rising).x
    return values


def with_few_events(cells: Sequence[CellEstimate | None], effective: Floats) -> list[CellEstimate | None]:
    """Allow for the events that the units behind some probabilities may happen to lack."""
    return [
        cell and with_rare_events(cell, max(units, 1.0)) for cell, units in zip(cells, effective.tolist(), strict=True)
    ]


class Outcomes:
    """Estimates terms whose outcomes are measurements, or events of a long table."""

    def __init__(self, emulation: Emulation, events: frozenset[str]) -> None:
        self._emulation, self._events, self._measurement = emulation, events, cache(self._new_measurement)

    def series(self, terms: Sequence[Term], strategy: Strategy, history: Sequence[str]) -> Series:
        """Estimate some terms that differ only in the times of their outcomes."""
        read = [inputs_of(variables_of(term.targets)) for term in terms]
        nodes = [max(variables, key=history.index) for variables in read]
        if self._events.isdisjoint(v for variables in read for v in variables):
            course = self._emulation.course(terms[-1], history, nodes)
            outcome = self._measurement(course, tuple(replace(term, do=(), given=()) for term in terms), tuple(nodes))
            emulated = self._emulation.emulate(course, strategy, outcome)
            cells = emulated.cells(emulated.means.values)
            cells = with_few_events(cells, emulated.effective) if np.isfinite(outcome.span).all() else cells
            return Series(cells, outcome.span, _tally(course, emulated, None))
        if max(map(len, read)) > 1:
            raise NoEstimator(_JOINT.about(term=terms[-1]))
        course = self._emulation.course(terms[-1], history, ())
        risk = Measurement(nodes, {}, one_step_ahead(course.timeline, course.learning, {}))
        emulated = self._emulation.emulate(course, strategy, risk)
        risks = with_few_events(
            emulated.cells(monotone(emulated.means.values, emulated.known).clip(0, 1)), emulated.effective
        )
        without, with_it = (1.0 * values_of(terms[-1], lambda node: Column(node, np.arange(2.0)))).tolist()
        cells = [cell and cell.rescaled(with_it - without, without) for cell in risks]
        return Series(cells, (min(without, with_it), max(without, with_it)), _tally(course, emulated, nodes[0]))

    def _new_measurement(self, course: Course, terms: Sequence[Term], nodes: Sequence[str]) -> Measurement:
        cohort = course.timeline.cohort
        values = {
            node: values_of(term, cohort.__getitem__)
            for node, term in zip(nodes, terms, strict=True)
            if node not in course.timeline.absent
        }
        return Measurement(list(nodes), values, one_step_ahead(course.timeline, course.learning, values))


def _tally(course: Course, emulated: Emulated, event: str | None) -> Tally | None:
    """Count those who still follow a strategy after each time's decisions, and their events."""
    timeline, cohort = course.timeline, course.timeline.cohort
    if not cohort.times:
        return None
    at_risk, events = dict[object, float](), 0.0
    for step, following in emulated.following.items():
        follows = cohort.units.counts * (following.weights > 0)
        at_risk |= {cohort.times[step.start.k]: following.units} if step.start.k >= 0 else {}
        for result in step.results:
            at_risk.setdefault(cohort.times[result.k], float(follows @ result.reach))
            if event and timeline.kind(result) == timeline.kind(result._replace(node=event)):
                events += float(follows @ (result.reach & (cohort[result.node].cells == 1)))
    return Tally(at_risk, events, sum(at_risk.values())) if event else Tally(at_risk)
