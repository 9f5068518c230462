"""The step before planning: which rows answer a question, and to which population they are reweighted."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from doable.algebra.expression import Addition, Expression, Negation, Term, mentioned
from doable.algebra.influence import normal_quantile
from doable.algebra.proof import OBSERVATION, Regime
from doable.core.errors import DoableError
from doable.core.names import inputs_of, names
from doable.core.notes import Note, warning
from doable.data.dataset import Dataset
from doable.estimation.cell_estimates import effective_size
from doable.estimation.estimands.estimand import Estimand
from doable.estimation.estimands.scale import possible_range
from doable.estimation.fit import Fit
from doable.estimation.plans import NoEstimator
from doable.estimation.population import Population, Uncovered
from doable.estimation.request import Request
from doable.estimation.single_source import single_source
from doable.estimation.summary import IN_RANGE, Summary, Supported, summarise
from doable.estimation.tables import StudyTables
from doable.estimation.targets import (
    OBSERVED,
    Identified,
    Margin,
    Target,
    columns_needed,
    identify_targets,
    study_name,
    study_of,
)
from doable.graph.graph import Graph
from doable.graph.reach import DOWN, END
from doable.identification.derivation import filled
from doable.identification.recovery.design import in_sample
from doable.identification.recovery.sampling import has_indicators
from doable.imputation.completion import at_random

_TRIMMING_ROUNDS = 3  # without the units that lack overlap, a smaller gap may show

_BESIDE_STUDIES = warning(
    "no_estimator", "There is no estimator for a selected sample that needs both a population and further studies."
)


class Source(NamedTuple):
    """An estimand with the tables that answer it, its `targets`, and the means to get those of a related question."""

    estimand: Estimand
    tables: StudyTables
    targets: Sequence[Target] = ()
    targets_of: Callable[[Expression], Sequence[Target]] = lambda _: ()


def within_the_columns(estimand: Estimand, tables: StudyTables) -> Iterator[tuple[Estimand, list[Regime]]]:
    """Yield ways to pose a question to studies whose tables each lack some variables.

    First a study is kept from the factors that it lacks a variable of. Then the variables that one study lacks are
    treated as latent in all, so that its margins can serve.
    """
    diagram, asked = estimand.diagram, set(inputs_of(mentioned(estimand.question)))
    lacks = {regime: frozenset(diagram.observed) - tables.measured(regime) for regime in tables.regimes}
    kept = asked.union(*(regime.do for regime in lacks))
    causes = (absent & diagram.ancestors(tables.measured(regime)) for regime, absent in lacks.items())
    for hidden in dict.fromkeys(absent - kept for absent in (frozenset[str](), *causes, *lacks.values())):
        latent = diagram.latent | hidden
        regimes = [
            replace(regime, differs=diagram.walk(regime.differs, END, (latent, DOWN)).nodes, lacks=absent - hidden)
            for regime, absent in lacks.items()
        ]
        yield estimand.on(diagram.changed(latent=latent)), regimes


def source_for(request: Request, estimand: Estimand, identified: Identified, tables: StudyTables) -> Source:
    """Put a question to one study if that will do, as every estimator can then serve; else to all that it needs."""
    needed = set(map(study_of, identified.formula.terms()))
    for regime in () if has_indicators(estimand.graph) else tables.regimes:
        is_needed = regime != OBSERVATION and (regime.do, regime.population) in needed
        if is_needed and (source := _from_one_study(request, estimand, tables, regime)):
            return source

    for regime, absent in tables.lacking(identified.formula).items() if len(tables.sheets) > 1 else ():
        raise DoableError(
            f"the formula needs {names(absent)} from {study_name((regime.do, regime.population))}, whose table has no "
            f"such column, and no formula was found that does without: {identified.formula}"
        )

    def targets_of(question: Expression) -> list[Target]:
        found = identify_targets(question, estimand, identified.regimes, request.adjust)
        return with_population(found.targets(), estimand.graph, tables)[1]

    return Source(estimand, *with_population(identified.targets(), estimand.graph, tables), targets_of)


def with_population(targets: list[Target], graph: Graph, tables: StudyTables) -> tuple[StudyTables, list[Target]]:
    """Give a selected sample's targets what they need of the population: weights, or terms to be read from it."""
    recovery, census = targets[0].recovery if targets else None, tables.census
    if recovery is None or census is None or recovery.census == ():
        return tables, targets
    if (variables := recovery.census) is not None:
        if columns_needed(targets).keys() != {OBSERVED}:
            raise NoEstimator(_BESIDE_STUDIES)
        known = next(known for known in census.known if known.issuperset(variables))
        rows, notes = _complete(census.rows, variables, graph.sort(known), graph)
        population = Population(rows, "the sample", "the population", census.exact, notes=notes)
        return tables.with_source(OBSERVATION, population), targets

    def placed(term: Term) -> Term:
        if (in_rows := in_sample(term, graph)) is not None:
            return in_rows
        known = next(known for known in census.known if known.issuperset(inputs_of(mentioned(term))))
        return replace(
            term, population=Margin(f"the shares of {names(sorted(known))}" if census.exact else "the census")
        )

    formulas = [filled(target.formula, map(placed, target.formula.terms())) for target in targets]
    recovery = recovery._replace(census=())
    return tables, [Target(t.term, formula, recovery=recovery) for t, formula in zip(targets, formulas, strict=True)]


def _from_one_study(request: Request, estimand: Estimand, tables: StudyTables, regime: Regime) -> Source | None:
    known = [tables.measured(OBSERVATION)] if OBSERVATION in tables.sheets else []
    if (source := single_source(estimand, regime, tables.measured(regime), known, request.adjust)) is None:
        return None
    population = None
    if variables := source.reweighted:
        graph = estimand.diagram
        measured = graph.sort(known[0] - graph.latent - graph.marked("selected"))
        rows, notes = _complete(partial(tables.dataset, OBSERVATION), variables, measured, graph)
        name = study_name((regime.do, regime.population))
        population = Population(rows, name, "the target population", units=rows.size, notes=notes)
    view = tables.with_source(regime, population)
    return Source(source.estimand, view, source.targets(estimand.question), source.targets)


def _complete(
    read: Callable[[Sequence[str]], Dataset], variables: Sequence[str], measured: Sequence[str], graph: Graph
) -> tuple[Dataset, list[Note]]:
    """Read a population's rows on some variables. Their gaps are filled from all that is `measured` in its table."""
    rows, notes = read(variables), list[Note]()
    if not all(map(rows.gapless, variables)):
        rows = at_random(read(measured), graph, notes, variables)
        rows = replace(rows, columns={v: rows[v] for v in variables})
    return rows, notes


def where_covered(source: Source, gap: Uncovered, fit_to: Callable[[Source], Fit]) -> tuple[Fit | None, Summary]:
    """Estimate for the part of a population that its study covers; and bound the whole, if the question allows."""
    whole = population = source.tables.population
    assert whole is not None and population is not None
    notes = list(gap.notes)
    for _ in range(_TRIMMING_ROUNDS):
        if gap.rows.all():
            break
        population = population.without(gap.rows)
        try:
            fit = fit_to(source._replace(tables=source.tables.reweighted_to(population)))
        except Uncovered as further:
            gap = further
            continue
        except (NoEstimator, DoableError):  # too few rows are left
            break
        rest, share = summarise(fit), float(population.data.mass.sum() / whole.data.mass.sum())
        if rest.value is None or rest.interval is None:
            break
        supported, question = Supported(rest.value, rest.interval, share), source.estimand.question
        ends = np.array(possible_range(question, fit.tables.outcome_range))
        if not (_is_a_mean_over_all(question) and np.isfinite(ends).all()):
            return fit, Summary(supported=supported, notes=notes)
        least, most = ((1 - share) * ends).tolist()
        bounds = share * rest.value + least, share * rest.value + most
        # The share that is covered has a sampling error too.
        error = 0.0 if whole.exact else _share_margin(share, whole, fit.sample.request.level) * float(np.ptp(ends))
        low, high = (
            np.clip(bound + sign * np.hypot(share * (end - rest.value), error), *ends)
            for bound, end, sign in zip(bounds, rest.interval, (-1, 1), strict=True)
        )
        return fit, Summary(interval=(low, high), bounds=bounds, supported=supported, notes=[*notes, IN_RANGE])
    return None, Summary(notes=notes)


def _share_margin(share: float, population: Population, level: float) -> float:
    data = population.data
    units = min(effective_size(data, np.ones(len(data))), data.units.groups)
    return normal_quantile(level) * float(np.sqrt(share * (1 - share) / units))


def _is_a_mean_over_all(question: Expression) -> bool:
    """Tell whether a question's value is the mean of its values in the parts of the population."""
    return all(
        isinstance(node, Addition | Negation) or (isinstance(node, Term) and not node.given) for node in question.walk()
    )
