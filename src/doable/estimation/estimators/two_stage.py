"""Two-stage least squares, with an interval that holds however weak the instruments (Anderson & Rubin 1949)."""

import numpy as np

from doable.core.arrays import Floats, Mask
from doable.core.notes import remark
from doable.estimation.estimands.effects import LINEAR
from doable.estimation.fit import TermFit
from doable.estimation.linear import adjusted_for, covariates_of
from doable.estimation.parametric import MainTerms, projection_on
from doable.estimation.plans import Plan, Refusal
from doable.estimation.sample import Sample
from doable.estimation.second_stage import Partialled
from doable.estimation.slopes import check_regressors, mean_under_treatment, regressors_of
from doable.estimation.targets import Target
from doable.identification.instrumental_sets import Equation

_TWO_STAGE = remark("two_stage", "two-stage least squares on {variables}, with the Anderson-Rubin interval")
_ALONG_PATHS = remark("along_paths", "the slopes through {variables} are multiplied along their paths")


def plan(target: Target, sample: Sample) -> Plan | Refusal:
    """Plan a mean that only instruments identify."""
    if (line := target.instrumented) is None:
        return Refusal("it has no instrument")
    check_regressors(line, sample.data)

    def fit(sample: Sample) -> TermFit:
        instruments = dict.fromkeys(v for e in line.equations for v in e.instruments if v not in e.regressors)
        mediators = [equation.outcome for equation in line.equations[:-1]]
        sample.findings.add(*[_TWO_STAGE.about(*instruments)] * bool(instruments), LINEAR)
        sample.findings.add(*[_ALONG_PATHS.about(*mediators)] * bool(mediators))
        table = mean_under_treatment(line, _partialled, sample)
        sample.findings.add(*adjusted_for(covariates_of(target), line.term, sample))
        return TermFit(table)

    return Plan(fit)


def _partialled(equation: Equation, outcome: Floats, rows: Mask, sample: Sample) -> Partialled:
    data = sample.data
    terms = MainTerms(data, equation.covariates, absorbable=equation.covariates)
    projection = projection_on(terms.matrix({}).T, data, rows, terms.groupings)
    both = projection.residuals(np.vstack([outcome, regressors_of(data, equation.regressors)]))
    instruments = projection.residuals(MainTerms(data, equation.instruments).matrix({}).T[1:])
    return Partialled(both[0], both[1:], instruments, projection)
