"""Any identified formula on mixed data: sequential regression, corrected by its influence function.

`nesting` writes the formula as conditional means inside each other. `nested_regressions` learns them from the
inside out, which gives a plug-in estimate. `nested_corrections` then goes from the outside in, and adds each mean's
residuals under the weights with which its errors reach the answer. For the front door this is the estimator of
Fulcher et al. 2020; the general scheme follows Jung, Tian & Bareinboim 2021. The terms may come from several studies.
"""

from dataclasses import dataclass
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from doable.algebra.expression import Expectation, Expression, Sum, Term, Value
from doable.algebra.influence import Estimate, Influence
from doable.core.names import base, spell
from doable.core.notes import remark
from doable.data.dataset import Dataset
from doable.estimation.cell_estimates import CellEstimate, estimate_from_cells
from doable.estimation.diagnostics.dose_support import NoSupport, report_failures
from doable.estimation.estimands.scale import treatments_of
from doable.estimation.estimators.nested_corrections import corrected_estimate
from doable.estimation.estimators.nested_regressions import NestedRegressions
from doable.estimation.estimators.nesting import Nester, OutcomeUnits
from doable.estimation.findings import Findings
from doable.estimation.fit import TermFit
from doable.estimation.plans import Plan, Refusal
from doable.estimation.sample import Sample
from doable.estimation.stacking import Stack
from doable.estimation.targets import OBSERVED, Target, study_name, study_of

# Each state of a spare variable costs a whole estimate, and a rare one adds more noise than it removes.
_SPARE_QUANTILES = (0.2, 0.35, 0.5, 0.65, 0.8)
_MOST_SPARE_STATES, _MOST_SPARE_SETTINGS = 5, 8
_RARE_SPARE_STATE = 0.1  # of the share of the commonest

_SEQUENTIAL = remark("sequential", "cross-fitted sequential regression, corrected by the influence function")


class _SpareSetting(NamedTuple):
    """States of the variables that a formula mentions and its true value does not depend on, as Z in the napkin."""

    share: float
    states: dict[str, str]


def plan(target: Target, sample: Sample) -> Plan | Refusal:
    """Plan any term."""
    term, formula = target.term, target.formula
    regresses = any(isinstance(node, Sum) for node in formula.walk()) or any(map(sample.exact_values, formula.terms()))
    if not sample.observational:
        return Plan(lambda sample: _fit_across_studies(term, formula, sample), learns=regresses)
    return Plan(lambda sample: TermFit(_estimate(term, formula, sample)), cross_fitted=True, learns=regresses)


@dataclass(eq=False, kw_only=True)
class _StackedSample(Sample):
    """The rows of several studies as one table. Their own tables, kept `apart`, say what kind each variable is."""

    apart: Sample

    def is_smoothed(self, variable: str) -> bool:
        is_measured = any(variable in data.columns for data in self.apart.datasets.values())
        return is_measured and self.apart.is_smoothed(variable)

    def states(self, variable: str) -> list[object]:
        return self.apart.states(variable)


def _fit_across_studies(term: Term, formula: Expression, sample: Sample) -> TermFit:
    """Estimate on the stacked rows of all the studies, where to be of one study is a condition like any other."""
    names, request = {study: study_name(study) for study in sample.datasets}, sample.request
    treatments = tuple(sorted({v for target in sample.targets for v in treatments_of(target.term)}))
    tables = {names[study]: data for study, data in sample.datasets.items()}
    stack = sample.shared(Stack, lambda: Stack(tables, request.seed, request.learner, treatments))
    stacked = sample.shared(
        _StackedSample,
        lambda: _StackedSample(request, {OBSERVED: stack.data}, (), sample.findings, stack.folds, apart=sample),
    )

    def conditioned(node: Expression) -> Expression:
        if not isinstance(node, Term):
            return node.map(conditioned)
        return type(node)(node.targets, (*node.do, *node.given, stack.from_table(names[study_of(node)])))

    return TermFit(stack.split(_estimate(term, conditioned(formula), stacked, stack.study)))


def _estimate(term: Term, formula: Expression, sample: Sample, study: str | None = None) -> Estimate:
    """Estimate a term for each state of its open variables."""
    data, axes = sample.data, tuple(map(base, term.free))
    sample.findings.add(_SEQUENTIAL)
    units = _outcome_units(term, formula, data)
    spare_settings = _spare_settings([v for v in formula.free if v not in axes], data)
    cells, failures = list[CellEstimate | None](), list[NoSupport]()
    for states in sample.cells(axes):
        try:
            cell = _pooled(formula, states, spare_settings, units, sample, study)
            cells.append(cell.rescaled(units.scale, units.centre))
        except NoSupport as failure:
            cells.append(None)
            failures.append(failure)
    report_failures(failures, sample.findings)
    possible = data[base(term.outcome)].span if isinstance(term, Expectation) else (0.0, 1.0)
    return estimate_from_cells(term, axes, cells, sample, possible)


def _pooled(
    formula: Expression,
    states: dict[str, str],
    settings: list[_SpareSetting],
    units: OutcomeUnits,
    sample: Sample,
    study: str | None,
) -> CellEstimate:
    """Average a cell's estimates over those settings of its spare variables that have support."""
    estimates, shares, failures = list[CellEstimate](), list[float](), list[NoSupport]()
    for share, spare_states in settings:
        root, findings = Nester(sample.data, units).node(formula, states | spare_states), Findings()
        try:
            estimates.append(corrected_estimate(root, NestedRegressions(sample, units, findings, study)))
        except NoSupport as failure:
            failures.append(failure)
            continue
        shares.append(share)
        sample.findings.add(*findings.notes)
        sample.findings.support.update(findings.support)
    if not estimates:
        raise failures[0]
    values, influences = zip(*estimates, strict=True)
    weights = np.array(shares) / sum(shares)
    scores, unseen, bias = (weights @ np.array([part[i] for part in influences]) for i in range(3))
    return CellEstimate(float(weights @ values), Influence(scores, float(unseen), float(bias)))


def _outcome_units(term: Term, formula: Expression, data: Dataset) -> OutcomeUnits:
    """Standardise the outcome, so that the errors of weights do not grow with its level, nor squares overflow."""
    if not isinstance(term, Expectation) or np.isin((column := data[base(term.outcome)]).values, (0, 1)).all():
        return OutcomeUnits()
    written_out = column.discrete and any(isinstance(node, Value) for node in formula.walk())
    centre = 0.0 if written_out else float(np.average(column.values, weights=data.mass))
    return OutcomeUnits(centre, float(abs(column.values - centre).mean()) or 1.0)


def _spare_settings(variables: list[str], data: Dataset) -> list[_SpareSetting]:
    """Choose the commonest settings of some spare variables."""
    options: list[list[tuple[float, str]]] = []
    for variable in variables:
        column = data[variable]
        if column.discrete:
            shares = np.bincount(column.codes, data.mass, len(column.levels))
            commonest = np.argsort(-shares)[:_MOST_SPARE_STATES]
            common = commonest[shares[commonest] > _RARE_SPARE_STATE * shares.max()]
            options.append([(shares[i], column.domain.states[i]) for i in common])
        else:
            values = np.quantile(column.cells, _SPARE_QUANTILES, method="nearest")
            options.append([(1.0, spell(value)) for value in values])
    settings = [
        _SpareSetting(prod(share for share, _ in picked), dict(zip(variables, (s for _, s in picked), strict=True)))
        for picked in product(*options)
    ]
    return sorted(settings, key=lambda setting: -setting.share)[:_MOST_SPARE_SETTINGS]
