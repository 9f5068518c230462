"""Answers from a model with numbers that repeats, or under policies that its diagram must first identify."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from doable.algebra.expression import Expression, Term
from doable.api.request import Request
from doable.api.results.answer import Answer, Grounds
from doable.api.strategies import decided
from doable.core.errors import DoableError
from doable.core.names import Derived, Policy
from doable.core.states import Domain, as_number
from doable.estimation.estimands.estimand import Estimand
from doable.estimation.estimands.unrolling import OPEN_TIME, Unrolling, is_curve, times_without_data
from doable.graph.graph import Graph
from doable.graph.repeating import USUAL_TIMES
from doable.identification.strategies import require_applicable
from doable.models.protocol import CausalModel, Rung
from doable.models.structural.outcomes import is_event
from doable.models.structural.repeating import RepeatingModel

Ordinary = Callable[[Request], Answer]


def from_repeating_model(request: Request, model: RepeatingModel, ordinary: Ordinary) -> Answer:
    """Give a question's value in the unrolled model; for a curve, at each time in turn."""
    asked = request.question
    unrolling = Unrolling(model.graph, times_without_data(asked, model.graph, USUAL_TIMES), asked)
    unrolled = model.unrolled(unrolling.times)

    def domain(variable: str) -> Domain | None:
        if isinstance(variable, Derived):
            return Domain(variable, "01") if is_event(variable) else None
        return unrolled.natural_domain(unrolling.at(variable, 0))

    question = Estimand(asked, unrolling.graph_as_asked, domain, request.assume, structural=True).question
    over_time = any(map(is_curve, question.terms()))
    for term in question.terms():
        if any(event.state is None and event.variable not in unrolled.graph.index for event in term.do):
            raise DoableError(f"in a model, a treatment that repeats needs a state; give it one in {term}")
        require_applicable(unrolling.term(term), unrolled.graph, frozenset())
    answers = [
        ordinary(replace(request, question=unrolling.question(question, k), model=unrolled))
        for k in (range(len(unrolling.times)) if over_time else [-1])
    ]
    answer = _over_time(answers, list(map(int, unrolling.times))) if over_time else answers[0]
    grounds = partial(_grounds, request, question, model.graph, unrolling)
    return replace(answer, question=asked, graph=model.graph, request=request, grounds=grounds)


def _grounds(request: Request, question: Expression, graph: Graph, unrolling: Unrolling | None) -> Grounds | None:
    try:
        return decided(request, question, graph, unrolling).grounds()
    except DoableError:  # the model has the value, though observation could not give it
        return None


def _over_time(answers: list[Answer], times: list[int]) -> Answer:
    import pandas as pd

    def stacked(parts: list[Any]) -> "pd.Series[float]":
        if not isinstance(parts[0], pd.Series):
            return pd.Series(parts, pd.Index(times, name=OPEN_TIME), float)
        alike: list[pd.Series[float]] = [part.rename_axis(parts[-1].index.names) for part in parts]
        return pd.concat(alike, keys=times, names=[OPEN_TIME])

    values = [answer.value for answer in answers if answer.value is not None]
    if len(values) < len(answers):
        return next(answer for answer in answers if answer.value is None)
    last = replace(answers[-1], value=stacked(values))
    if not any(answer.interval for answer in answers):
        return last
    low, high = (
        stacked([answer.interval[end] if answer.interval else answer.value for answer in answers]) for end in (0, 1)
    )
    errors = stacked(
        [0 * value if answer.se is None else answer.se for answer, value in zip(answers, values, strict=True)]
    )
    return replace(last, interval=(low, high), se=errors, level=max(answer.level or 0 for answer in answers))


def under_policies(request: Request, model: CausalModel, ordinary: Ordinary) -> Answer:
    """Give the value of a question that has policies."""
    graph, asked = model.graph, request.question
    question = Estimand(asked, graph, model.natural_domain, request.assume).question
    if model.rung is Rung.OBSERVATION:
        from doable.api.emulating import as_asked
        from doable.estimation.estimands.policies import in_plain_interventions

        if (written := in_plain_interventions(asked, model.natural_domain)) is not None:
            return as_asked(request, ordinary(replace(request, question=written)))
        # Such a model takes an intervention only where no hidden cause is in the way, and checks that itself.
        asked = _all_as_policies(question)
    for term in question.terms():
        require_applicable(term, graph, model.known_graph.latent)
    answer = ordinary(replace(request, question=asked))
    return replace(
        answer, question=request.question, request=request, grounds=partial(_grounds, request, question, graph, None)
    )


def _all_as_policies(node: Expression) -> Expression:
    if not isinstance(node, Term):
        return node.map(_all_as_policies)
    if node.counterfactual or any(event.state is None for event in node.do):
        raise DoableError("with hidden causes, a fitted model takes policies only beside treatments that have a state")

    def constant(state: str) -> Policy:
        return state if isinstance(state, Policy) else Policy(repr(state) if as_number(state) is None else state, ())

    return replace(
        node, do=tuple(event._replace(relation=":=", state=constant(event.state or "")) for event in node.do)
    )
