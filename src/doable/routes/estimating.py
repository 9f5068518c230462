"""Answers from a diagram and data."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from doable.algebra.expression import Addition, Expression, mentioned
from doable.algebra.proof import OBSERVATION, Regime
from doable.answers.answer import Answer, Numbers
from doable.core.arrays import Floats
from doable.core.errors import DoableError
from doable.core.files import FilePath
from doable.core.names import base, names
from doable.core.states import Domain
from doable.data.column import Column
from doable.data.dataset import Sheet, aligned
from doable.estimation.estimator import Estimator, NoEstimator, needs
from doable.formats.models import Model
from doable.graph.graph import Graph
from doable.identification.effects import Spelling
from doable.identification.questions import Identification
from doable.routes.identifying import bounding, decide, identification
from doable.routes.numbers import check_monotone, check_options, possible, shown, tabulate
from doable.routes.reading import read_assumptions, read_model, read_question
from doable.routes.studies import Experiments, Study, read_studies
from doable.stats.influence import interval

_IN_RANGE = "For the bounds, no outcome lies beyond the range that is observed."


def estimate(
    question: str | Expression,
    model: "Model | FilePath",
    data: object = None,
    *,
    counts: str | None = None,
    weights: str | None = None,
    assume: Iterable[str] = (),
    experiments: Experiments = (),
    observational: bool = True,
    level: float = 0.95,
    seed: int = 0,
) -> Answer:
    """Identify a question from a model's diagram, and estimate it from data; or, failing that, bound it."""
    check_options(level, seed)
    graph = read_model(model).graph
    asked = read_question(question, graph)
    studies = read_studies(experiments, graph)
    if data is not None or (observational and OBSERVATION not in studies):
        studies.pop(OBSERVATION, None)
        studies = {OBSERVATION: Study(data=data, counts=counts, weights=weights), **studies}
    job = _Job(studies, graph, level, seed)
    spelling = Spelling(asked, graph, job.domain, read_assumptions(assume))

    answer, found = decide(spelling, graph, job.regimes)
    if found is None and len(studies) > len(job.regimes):
        answer, found = decide(spelling, graph, list(studies))
    try:
        if found:
            return check_monotone(job.valued(answer, found), spelling)
        if ends := bounding(spelling, graph, job.regimes):
            return job.bounded(answer, identification(Addition(ends), graph, job.regimes, spelling.pairs))
    except NoEstimator as reason:
        return replace(answer, warnings=[*answer.warnings, str(reason)])
    return answer


class _Job:
    """The tables of the studies that have data, and the numbers that come from them."""

    def __init__(self, studies: dict[Regime, Study], graph: Graph, level: float, seed: int) -> None:
        self._studies, self._graph, self._level, self._seed = studies, graph, level, seed
        self._sheets: dict[Regime, Sheet] = {}
        for regime, study in studies.items():
            if study.data is not None:
                amounts = [name for name in (study.counts, study.weights) if name is not None]
                if both := [name for name in amounts if name in graph.index]:
                    raise DoableError(
                        f"{names(both)} is a variable of the diagram, so it cannot hold counts or weights"
                    )
                self._sheets[regime] = Sheet(study.data, [*graph.nodes, *amounts])
        if not self._sheets:
            raise DoableError("there are no data to estimate from; pass a table, or call doable.identify")
        measured = [v for v in graph.observed if v not in graph.marked("selected")]
        for variable in measured:
            if all(sheet.find(variable) is None for sheet in self._sheets.values()):
                next(iter(self._sheets.values())).require_measured(variable)
        # A table that lacks columns, as the target's often does in transport, is the last resort.
        self.regimes = sorted(self._sheets, key=lambda r: any(self._sheets[r].find(v) is None for v in measured))

    def column(self, variable: str) -> Column:
        holders = [sheet for sheet in self._sheets.values() if sheet.find(base(variable)) is not None]
        columns = (sheet.column(base(variable)) for sheet in holders or self._sheets.values())
        return max(columns, key=lambda column: len(column.levels))

    def domain(self, variable: str) -> Domain | None:
        if variable in self._graph.latent:
            raise DoableError(f"the question is about {names([variable])}, which the diagram marks as latent")
        column = self.column(variable)
        return column.domain if column.discrete else None

    def _estimator(self, found: Identification) -> Estimator:
        needed = needs(found.formulas)
        used = [regime for regime in self._studies if (regime.do, regime.population) in needed] or self.regimes
        if absent := [str(regime) for regime in used if regime not in self._sheets]:
            raise NoEstimator(f"There is no number, as the formula needs data from {'; '.join(absent)}.")
        datasets = []
        for regime in used:
            sheet, study = self._sheets[regime], self._studies[regime]
            asked = (v for v in mentioned(found.question) if sheet.find(v) is not None)
            variables = dict.fromkeys([*needed.get((regime.do, regime.population), ()), *asked])
            datasets.append(sheet.dataset(variables, study.counts, study.weights))
        keys = [(regime.do, regime.population) for regime in used]
        return Estimator(found.formulas, self._graph, dict(zip(keys, aligned(datasets), strict=True)), self._seed)

    def _span(self, outcome: str) -> tuple[float, float]:
        column = self.column(outcome)
        return column.span if len(column.levels) == 2 else (-np.inf, np.inf)

    def valued(self, answer: Answer, found: Identification) -> Answer:
        """Add an estimate and its interval or, where the data have gaps, bounds."""
        estimator = self._estimator(found)
        table = tabulate(found.question, estimator, answer.question.free)
        estimator.plug_in.review(table)
        if table.known.all():
            low, high = possible(found.question, estimator, self._span)
            lower, upper = (np.clip(end, low, high) for end in interval(table, self._level))
            value, *ends = self._shown(answer, estimator, table.value, lower, upper)
            answer = replace(answer, value=value, interval=(ends[0], ends[1]), level=self._level)
        elif np.isfinite(table.bounds).all():
            ends = self._shown(answer, estimator, *table.bounds)
            answer = replace(answer, bounds=(ends[0], ends[1]))
            estimator.findings.assume(_IN_RANGE)
        elif not estimator.findings.warnings:
            estimator.findings.warn("The question divides by something that is zero in the data.")
        return self._explained(answer, estimator)

    def bounded(self, answer: Answer, found: Identification) -> Answer:
        """Add estimates of a lower and an upper bound, which are the two parts of what was `found`."""
        estimator = self._estimator(found)
        formulas = found.question.children
        low, high = (tabulate(end, estimator, answer.question.free) for end in formulas)
        if not np.isfinite([low.bounds[0], high.bounds[1]]).all():
            return answer
        lower, upper = low.bounds[0], high.bounds[1]
        margins = (abs(interval(table, self._level)[0] - table.value) for table in (low, high))
        outer = [end + sign * margin for end, sign, margin in zip((lower, upper), (-1, 1), margins, strict=True)]
        ends = self._shown(answer, estimator, lower, upper, *outer)
        estimator.findings.assume(_IN_RANGE)
        answer = replace(answer, bounds=(ends[0], ends[1]), interval=(ends[2], ends[3]), level=self._level)
        return self._explained(replace(answer, bound_formulas=(formulas[0], formulas[1])), estimator)

    def _shown(self, answer: Answer, estimator: Estimator, *cells: Floats) -> list[Numbers]:
        return [shown(own, answer.question.free, lambda v: estimator.plug_in.column(v).states) for own in cells]

    def _explained(self, answer: Answer, estimator: Estimator) -> Answer:
        findings = estimator.findings
        notes = dict.fromkeys(note for sheet in self._sheets.values() for note in sheet.notes)
        return replace(
            answer,
            method="; ".join(findings.methods),
            assumptions=[
                *answer.assumptions,
                "The units are an independent sample of the population.",
                *findings.assumptions,
            ],
            warnings=[*answer.warnings, *findings.warnings, *notes],
            overlap=list(findings.overlap.values()),
        )
