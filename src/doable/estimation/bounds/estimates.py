"""Bounds from data, for a question that is not identified."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from doable.algebra.expression import PROBABILITIES_OF_CAUSATION, Addition, Effect, mentioned
from doable.algebra.influence import normal_quantile
from doable.algebra.proof import OBSERVATION
from doable.algebra.table import Span, ValueTable
from doable.core.names import names
from doable.core.notes import Note, remark, warning
from doable.estimation.bounds.formulas import Ends, bounding_formulas
from doable.estimation.bounds.gaps import outer_limit
from doable.estimation.bounds.programs import Program, Solver, program_for
from doable.estimation.engine import complete_sample, fit_targets
from doable.estimation.estimands.estimand import Estimand
from doable.estimation.estimands.scale import possible_range
from doable.estimation.extremes import lower_limit
from doable.estimation.fit import Fit
from doable.estimation.plans import NoEstimator
from doable.estimation.plug_in import PlugIn
from doable.estimation.request import Request
from doable.estimation.summary import IN_RANGE, Summary, as_shown
from doable.estimation.tables import StudyTables
from doable.estimation.targets import Target, identify_targets
from doable.identification.recovery.sampling import has_indicators

_REFUTING_LEVEL = 0.995  # two-sided; so a true instrument is refuted in at most one sample of 400
_SOLVER_TOLERANCE = 1e-7

_TIAN_PEARL = remark("tian_pearl", "Tian-Pearl bounds")
_SHARP = remark("sharp_bounds", "sharp bounds")
_OUTER = remark("outer_bounds", "outer bounds, which are valid but may not be sharp")
_PROGRAM = remark("linear_program", "{sharp}, by linear programming with the instrument {variables}")
_REFUTED = warning(
    "instrument_refuted",
    "The data refute the diagram: they break the instrumental inequality, so {variables} cannot be an instrument. "
    "There are no bounds.",
)
_NEAREST = warning(
    "instrument_strained",
    "The data break the instrumental inequality within sampling error; the nearest that do not are used.",
)
_NO_UNITS = warning("no_overlap", "The data have no unit in the group that the question is about.")
_CONTRADICTION = warning(
    "contradiction",
    "The data contradict the diagram, or each other: no model could give them all. There are no bounds.",
)


class Bounded(NamedTuple):
    """Estimated bounds, with the `fit` behind them, the `method`, and their `formulas` if they have any."""

    fit: Fit
    summary: Summary
    method: Note
    formulas: Ends | None = None


def estimate_bounds(request: Request, estimand: Estimand, tables: StudyTables) -> Bounded | None:
    """Bound a question by an instrument if there is one, and else by formulas; None if neither gives bounds."""
    if OBSERVATION in tables.regimes and (program := program_for(estimand.question, estimand.graph, tables.domain)):
        return _by_program(request, estimand, tables, program)
    if (formulas := bounding_formulas(estimand, tables.regimes, request.limits)) is None:
        return None
    targets = identify_targets(Addition(formulas), estimand, tables.regimes).targets()
    fit = fit_targets(request, estimand, tables, targets)
    lower, upper = map(fit.evaluate, formulas)
    if not np.isfinite([lower.bounds[0], upper.bounds[1]]).all():
        if lone := [note for note in fit.sample.findings.notes if note.code == "lone_cluster"]:
            raise NoEstimator(lone[0])
        return None
    asked = estimand.asked
    if isinstance(asked, Effect) and asked.kind in PROBABILITIES_OF_CAUSATION:
        method = _TIAN_PEARL
    else:
        alone = len(estimand.graph.project().ancestors(mentioned(asked))) == 2 and len(tables.regimes) == 1
        method = _SHARP if alone and not has_indicators(estimand.graph) else _OUTER
    z = normal_quantile(request.level)
    if _cross(lower, upper, z):
        return Bounded(fit, Summary(notes=[_CONTRADICTION]), method, formulas)
    limits = outer_limit(fit, formulas[0], False, z), outer_limit(fit, formulas[1], True, z)
    return Bounded(fit, _between(fit, (lower.bounds[0], upper.bounds[1]), limits), method, formulas)


def _cross(lower: ValueTable, upper: ValueTable, z: float) -> bool:
    """Tell whether some lower bound is above its upper bound by more than the sampling error of both."""
    for cell in map(tuple, np.argwhere(lower.bounds[0] > upper.bounds[1])):
        seed = np.zeros(lower.value.shape)
        seed[cell] = 1
        if lower_limit(lower, seed)(z) + lower_limit(upper, -seed)(z) > _SOLVER_TOLERANCE:
            return True
    return False


def _by_program(request: Request, estimand: Estimand, tables: StudyTables, program: Program) -> Bounded:
    """Give the bounds that an instrument allows, unless the data refute it."""
    variables = program.observed.free
    sample = complete_sample(request, estimand, tables, [Target(program.observed, program.observed)])
    fit, findings = Fit(estimand, tables, replace(sample, targets=()), {}, sample.data.size), sample.findings
    solver = Solver(program, PlugIn(fit.sample))
    whole = set(estimand.graph.project().nodes) == set(variables)
    sharp = "sharp bounds" if whole else f"bounds that are sharp given {names(variables)} alone"
    method = _PROGRAM.about(*program.instruments, sharp=sharp)
    if solver.violation > _SOLVER_TOLERANCE:
        if solver.least_violation(normal_quantile(_REFUTING_LEVEL)) > _SOLVER_TOLERANCE:
            return Bounded(fit, Summary(notes=[_REFUTED.about(*program.instruments)]), method)
        findings.add(_NEAREST.about(*program.instruments))
    if not solver.has_units:
        raise NoEstimator(_NO_UNITS)
    (low, outer_low), (high, outer_high) = (
        sign * np.array(solver.bound(sign, normal_quantile(request.level))) for sign in (1, -1)
    )
    return Bounded(fit, _between(fit, (low, high), (outer_low, outer_high)), method)


def _between(fit: Fit, bounds: Span, limits: Span) -> Summary:
    """Give two bounds, and an interval that reaches from a confidence limit of one to that of the other."""
    low, high = np.minimum(*bounds), np.maximum(*bounds)  # sampling error can cross them
    ends = [low, high, np.minimum(low, limits[0]), np.maximum(high, limits[1])]
    possible = possible_range(fit.estimand.question, fit.tables.outcome_range)
    least, most, outer_low, outer_high = (as_shown(fit, end) for end in np.clip(ends, *possible) + 0.0)
    return Summary(bounds=(least, most), interval=(outer_low, outer_high), notes=[IN_RANGE])
