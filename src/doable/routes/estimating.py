"""Answers from a diagram and data."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from doable.algebra.evaluation import evaluate
from doable.algebra.expression import Expectation, Expression, Term
from doable.algebra.proof import OBSERVATION, Regime
from doable.algebra.table import Table
from doable.answers.answer import Answer, Numbers
from doable.core.arrays import Floats
from doable.core.errors import DoableError
from doable.core.files import FilePath
from doable.core.names import names, quote
from doable.core.states import Domain
from doable.data.column import Column
from doable.data.dataset import Sheet, aligned
from doable.estimation.estimator import Estimator, NoEstimator, needs
from doable.formats.models import Model
from doable.graph.graph import Graph
from doable.routes.identifying import decide
from doable.routes.numbers import check_options, natural, shown, tabulate
from doable.routes.reading import read_model, read_question, spelled_out, variables_in
from doable.routes.studies import Experiments, Study, read_studies
from doable.stats.influence import interval


def estimate(
    question: str | Expression,
    model: "Model | FilePath",
    data: object = None,
    *,
    counts: str | None = None,
    weights: str | None = None,
    experiments: Experiments = (),
    observational: bool = True,
    level: float = 0.95,
    seed: int = 0,
) -> Answer:
    """Identify a question from a model's diagram, and estimate it from data, with an interval."""
    check_options(level, seed)
    graph = read_model(model).graph
    asked = read_question(question, graph)
    studies = read_studies(experiments, graph)
    if data is not None or (observational and OBSERVATION not in studies):
        studies = {OBSERVATION: Study(data=data, counts=counts, weights=weights)} | {
            r: s for r, s in studies.items() if r != OBSERVATION
        }
    tables = _Tables(studies, graph)
    expanded = spelled_out(asked, graph, tables.domain)

    answer, found = decide(asked, expanded, graph, tables.regimes)
    if found is None and len(studies) > len(tables.regimes):
        answer, found = decide(asked, expanded, graph, list(studies))
    if found is None:
        return answer
    needed = needs(found.formulas)
    used = [regime for regime in studies if (regime.do, regime.population) in needed]
    if absent := [str(regime) for regime in used if regime not in tables.sheets]:
        return replace(answer, warnings=[f"There is no number, as the formula needs data from {'; '.join(absent)}."])
    datasets = []
    for regime in used or tables.regimes:
        sheet, study = tables.sheets[regime], studies[regime]
        asked_here = (v for v in variables_in(expanded) if sheet.find(v) is not None)
        variables = dict.fromkeys([*needed.get((regime.do, regime.population), ()), *asked_here])
        datasets.append(sheet.dataset(variables, study.counts, study.weights))
    keys = [(regime.do, regime.population) for regime in used or tables.regimes]
    try:
        estimator = Estimator(found.formulas, graph, dict(zip(keys, aligned(datasets), strict=True)), seed)
        table = tabulate(expanded, estimator)
    except NoEstimator as reason:
        return replace(answer, warnings=[str(reason)])
    estimator.plug_in.review(table)
    findings = estimator.findings

    def labels(variable: str) -> Sequence[object]:
        domain = estimator.domain(variable)
        return domain.states if tables.column(variable).labels else natural(domain.values())

    def pair(ends: tuple[Floats, Floats]) -> tuple[Numbers, Numbers]:
        return shown(ends[0], table.variables, labels), shown(ends[1], table.variables, labels)

    if table.known.all():
        possible = evaluate(expanded, _Anything(estimator, tables))
        low, high = (possible.spread(end, table.variables) for end in possible.bounds)
        lower, upper = interval(table, level)
        ends = pair((np.clip(lower, low, high), np.clip(upper, low, high)))
        answer = replace(answer, value=shown(table.value, table.variables, labels), interval=ends, level=level)
    elif np.isfinite(table.bounds).all():
        answer = replace(answer, bounds=pair(table.bounds))
        findings.assume("For the bounds, the groups without data have outcomes within the range that is observed.")
    elif not findings.warnings:
        findings.warn("The question divides by something that is zero in the data.")
    notes = dict.fromkeys(note for sheet in tables.sheets.values() for note in sheet.notes)
    return replace(
        answer,
        method="; ".join(findings.methods),
        assumptions=[
            *answer.assumptions,
            "The units are an independent sample of the population.",
            *findings.assumptions,
        ],
        warnings=[*findings.warnings, *notes],
        overlap=list(findings.overlap.values()),
    )


class _Tables:
    """The tables of the studies that have data."""

    def __init__(self, studies: dict[Regime, Study], graph: Graph) -> None:
        self.sheets: dict[Regime, Sheet] = {}
        for regime, study in studies.items():
            if study.data is not None:
                amounts = [name for name in (study.counts, study.weights) if name is not None]
                if both := [name for name in amounts if name in graph.index]:
                    raise DoableError(
                        f"{names(both)} is a variable of the diagram, so it cannot hold counts or weights"
                    )
                self.sheets[regime] = Sheet(study.data, [*graph.nodes, *amounts])
        if not self.sheets:
            raise DoableError("there are no data to estimate from; pass a table, or call doable.identify")
        measured = [v for v in graph.observed if v not in graph.marked("selected")]
        for variable in measured:
            if all(sheet.find(variable) is None for sheet in self.sheets.values()):
                fix = f"If it was not measured, say so in the diagram: latent {quote(variable)}"
                next(iter(self.sheets.values())).require(variable, fix)
        # A table that lacks columns, as the target's often does in transport, is the last resort.
        self.regimes = sorted(self.sheets, key=lambda r: any(self.sheets[r].find(v) is None for v in measured))

    def column(self, variable: str) -> Column:
        holders = [sheet for sheet in self.sheets.values() if sheet.find(variable) is not None]
        return max((sheet.column(variable) for sheet in holders or self.sheets.values()), key=lambda c: len(c.levels))

    def domain(self, variable: str) -> Domain:
        return self.column(variable).domain


class _Anything:
    """A source that knows only the range of each term, which gives the range of a question."""

    def __init__(self, estimator: Estimator, tables: _Tables) -> None:
        self.domain, self._tables = estimator.domain, tables

    def table(self, term: Term) -> Table:
        low, high = 0.0, 1.0
        if isinstance(term, Expectation):
            column = self._tables.column(term.outcome)
            low, high = column.span if len(column.levels) == 2 else (-np.inf, np.inf)
        shape = [len(self.domain(v)) for v in term.free]
        return Table(term.free, np.ones(shape), (np.full(shape, low), np.full(shape, high)))
