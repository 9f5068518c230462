"""Advice on an answer without a value: the slope or the cut-off under which its table would give one."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from doable.algebra.expression import Effect, Event
from doable.algebra.proof import OBSERVATION
from doable.api.request import Request
from doable.api.results.answer import Answer
from doable.core.errors import DoableError
from doable.core.names import names, quote
from doable.estimation.cutoffs.steps import find_step
from doable.estimation.estimands.estimand import Estimand
from doable.estimation.tables import StudyTables
from doable.estimation.targets import by_instrument
from doable.graph.criteria import instruments
from doable.graph.graph import Graph
from doable.identification.recovery.sampling import has_indicators

_FEWEST_SCORES = 8  # with fewer, a score has too few values on each side of a cut-off to be worth the advice


def suggestions(request: Request, tables: StudyTables, answer: Answer) -> list[str]:
    """Say what one assumption more would give."""
    effect, graph, found = request.question, request.graph, list[str]()
    if not isinstance(graph, Graph) or graph.undirected or has_indicators(graph) or OBSERVATION not in tables.sheets:
        return found
    if not isinstance(effect, Effect) or effect.kind not in ("ATE", "ATT", "ATU", "CDE"):
        return found
    with suppress(DoableError):  # advice is no reason to fail on a column that the answer did not need
        found += [] if effect.held else _cutoffs(effect, graph, tables)
        found += [] if found or request.assumes_slope else _slopes(effect, graph, tables, answer)
    return found


def _cutoffs(effect: Effect, graph: Graph, tables: StudyTables) -> Iterator[str]:
    treatment = effect.treatment
    if not (
        (domain := tables.domain(treatment)) and len(domain) == 2 and (levels := effect.levels or domain.contrast())
    ):
        return
    for score in (v for v in graph.parents(treatment) if v not in graph.latent):
        if (column := tables.column(score)).labels is not None or not column.exceeds(_FEWEST_SCORES - 1):
            continue
        data = tables.dataset(OBSERVATION, [score, treatment], sampled=True, tallies=False).having([score, treatment])
        if step := find_step(data[score].cells, data[treatment].where("=", levels[0]) * 1.0, data.counts):
            group = tuple(event for event in effect.given if event.variable not in (score, treatment))
            question = replace(effect, kind="ATE", given=(Event(score, "=", step.cutoff), *group))
            if not step.sharp:
                threshold = Event(score, ">=" if step.rises else "<", step.cutoff)
                question = replace(effect, kind="LATE", given=group, others=(score,), threshold=threshold)
            yield (
                f"{quote(treatment)} jumps near {quote(score)}={step.cutoff}. If that is a cut-off, and nothing else "
                f"jumps there, assume continuity and ask for {question}."
            )


def _slopes(effect: Effect, graph: Graph, tables: StudyTables, answer: Answer) -> Iterator[str]:
    if answer.status == "identified":
        causes = [v for v in graph.parents(effect.treatment) if v not in graph.latent]
        groups = [v for v in causes if tables.column(v).labels is not None]
        if any(note.code.endswith("overlap") for note in answer.notes):
            fixed_effects = f", with fixed effects for {names(groups)}" if groups else ""
            yield f"If the effect is the same in all units, and the outcome additive, assume linear{fixed_effects}."
        return
    if (
        effect.kind == "ATE"
        and effect.outcome in graph.index
        and any(instruments(graph, effect.treatment, effect.outcome))
    ):
        return  # the diagram's own advice names the instrument
    estimand = Estimand(effect, graph, tables.domain, {"linear"})
    if (found := by_instrument(estimand.question, estimand, True)) and any(t.instrumented for t in found.targets()):
        yield "If each variable is a straight line in its causes, the diagram identifies the effect: assume linear."
