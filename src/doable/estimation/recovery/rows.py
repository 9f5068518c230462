"""Estimates from a table whose gaps are not at random: the rows that a `Weighting` keeps, under its weights."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from doable.core.arrays import Mask
from doable.core.errors import DoableError
from doable.core.names import indicated, indicator, inputs_of, names
from doable.core.notes import assumption, remark
from doable.data.column import Column
from doable.data.dataset import Dataset
from doable.estimation.engine import fit_to_rows
from doable.estimation.estimands.estimand import Estimand
from doable.estimation.findings import Findings
from doable.estimation.fit import Fit
from doable.estimation.missing import related_variables
from doable.estimation.recovery.propensities import Propensities
from doable.estimation.request import Request
from doable.estimation.tables import StudyTables
from doable.estimation.targets import OBSERVED, StudyKey, Target, weighting_of
from doable.graph.graph import Graph
from doable.identification.recovery.sampling import NOTHING
from doable.identification.recovery.weighting import Propensity, Weighting
from doable.imputation.inapplicable import with_drawn_stand_ins

_Rows = tuple[dict[StudyKey, Dataset], set[str]]

_AS_DRAWN = assumption("missing_as_drawn", "The cells of {variables} are missing for the causes that the diagram says.")
_COMPLETE_ROWS = remark("complete_rows", "on the {kept:,.0f} of {units:,.0f} units that have {variables}")
_WEIGHTED = remark("weighted_for_gaps", "weighted by the inverse of their propensity to have {variables}")
_CAUSE_AT_RANDOM = assumption(
    "cause_missing_at_random", "Whether {variables} is missing depends only on the variables that have no gaps."
)


def fit_recovered(request: Request, estimand: Estimand, tables: StudyTables, targets: Sequence[Target]) -> Fit:
    """Estimate some targets whose `Recovery` has a weighting."""
    graph, findings, weighting = estimand.graph, Findings(), weighting_of(targets)
    assert weighting is not None
    if not weighting.propensities:
        fit = fit_to_rows(request, estimand, tables, targets, *kept_rows(estimand, tables, targets, findings))
    else:
        datasets, auxiliary = _all_rows(estimand, tables, targets, weighting, findings)
        data, weighting = _with_undeclared_causes(datasets[OBSERVED], weighting, graph, findings)
        propensities = Propensities(_filled(data, [*graph.missing, *_variables(weighting.fixed)]), request, findings)
        weights = data.weights * propensities.weights(weighting)
        rows = _complete(replace(data, weights=weights), weighting, graph, findings)
        rows = replace(rows, weights=rows.weights / np.average(rows.weights, weights=rows.counts))
        findings.add(_WEIGHTED.about(*sorted(_variables(weighting.fixed))))
        fit = fit_to_rows(request, estimand, tables, targets, {OBSERVED: rows}, auxiliary)
        fit = propensities.allowed_for(fit, weighting)
    fit.sample.findings.add(*findings.notes)
    return fit


def kept_rows(estimand: Estimand, tables: StudyTables, targets: Sequence[Target], findings: Findings) -> _Rows:
    """Give the rows that serve some targets without weights, and the columns that only help to fill their gaps."""
    weighting = weighting_of(targets)
    assert weighting is not None and not weighting.propensities
    datasets, auxiliary = _all_rows(estimand, tables, targets, weighting, findings)
    return {study: _complete(data, weighting, estimand.graph, findings) for study, data in datasets.items()}, auxiliary


def _all_rows(
    estimand: Estimand, tables: StudyTables, targets: Sequence[Target], weighting: Weighting, findings: Findings
) -> _Rows:
    graph, datasets = estimand.graph, tables.datasets(targets, sampled=False, tallies=False)
    wanted = {v for part in _within(weighting) for v in part.variables | part.fixed if weighting.propensities}
    wanted |= _variables(weighting.conditioned | weighting.fixed)
    if any(_has_undeclared_gaps(data, graph) for data in datasets.values()):  # they are imputed from all that may help
        wanted.update(v for v in related_variables(estimand, datasets) if v not in graph.missing)
    wanted = wanted.intersection(graph.nodes) - graph.marked("selected")
    if auxiliary := wanted.difference(*(data.columns for data in datasets.values())):
        datasets = tables.datasets(targets, sampled=False, tallies=False, also=graph.sort(wanted))
    findings.add(_AS_DRAWN.about(*graph.sort(graph.missing)))
    return datasets, auxiliary


def _within(weighting: Weighting) -> Iterator[Weighting]:
    """Yield a weighting, and all that its propensities need."""
    yield weighting
    for propensity in weighting.propensities:
        yield from _within(propensity.weighting)


def _variables(nodes: Iterable[str]) -> set[str]:
    """List the variables whose gaps some indicators stand for."""
    return {found[1] for node in nodes if (found := indicated(node)) and found[0] == "missing"}


def _has_undeclared_gaps(data: Dataset, graph: Graph) -> bool:
    return any(not data.gapless(v) and graph.missing.keys().isdisjoint(inputs_of([v])) for v in data.columns)


def _complete(data: Dataset, weighting: Weighting, graph: Graph, findings: Findings) -> Dataset:
    """Keep the rows that a weighting does. The gaps that are left are in rows that no term reads that variable of."""
    required = sorted(_variables(weighting.conditioned | weighting.fixed) & data.columns.keys())
    rows: Mask = data.complete(required)
    if not rows.any():
        raise DoableError(f"no row has all of {names(required)}")
    if not rows.all():
        kept, reason = float(data.counts @ rows), f"that lack a cell of {names(required)}, for the diagram's causes"
        findings.add(
            _COMPLETE_ROWS.about(*required, kept=kept, units=data.size, left_out=data.size - kept, reason=reason)
        )
        data = data.take(rows)
    return _filled(data, [v for v in data.columns if not graph.missing.keys().isdisjoint(inputs_of([v]))])


def _filled(data: Dataset, variables: Iterable[str]) -> Dataset:
    """Put stand-ins into the gaps of some variables, as estimators take whole columns."""
    gappy = (v for v in variables if v in data.columns and not data.gapless(v))
    return with_drawn_stand_ins(data, {v: ~data[v].present for v in gappy})


def _with_undeclared_causes(
    data: Dataset, weighting: Weighting, graph: Graph, findings: Findings
) -> tuple[Dataset, Weighting]:
    """Weight first for the gaps of each cause that has some and no node of its own, as they are at random."""
    causes = {v for part in _within(weighting) for propensity in part.propensities for v in propensity.causes}
    gappy = sorted(v for v in causes & data.columns.keys() if v not in graph.missing and not data.gapless(v))
    if not gappy:
        return data, weighting
    whole = frozenset(v for v in data.columns if data.gapless(v))
    columns, first = dict(data.columns), Weighting((), NOTHING, NOTHING)
    for v in gappy:
        node = indicator("missing", v)
        columns[node] = Column(node, 1.0 * ~data[v].present)
        first = first._replace(propensities=(*first.propensities, Propensity(node, whole, NOTHING, first)))

    def after(later: Weighting) -> Weighting:
        own = (propensity._replace(weighting=after(propensity.weighting)) for propensity in later.propensities)
        return later._replace(propensities=(*first.propensities, *own))

    findings.add(*(_CAUSE_AT_RANDOM.about(v) for v in gappy))
    return replace(data, columns=columns), after(weighting)
