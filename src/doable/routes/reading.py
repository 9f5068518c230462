"""A user's question and model, checked against each other."""

import os
from collections.abc import Callable

from doable.algebra.expression import (
    AverageEffect,
    Event,
    Expectation,
    Expression,
    Sum,
    Term,
    difference,
    variables_of,
)
from doable.core.errors import DoableError, unknown_variable
from doable.core.files import FilePath
from doable.core.names import names, quote, quote_state
from doable.core.states import Domain
from doable.formats.models import Model, load
from doable.graph.graph import Graph
from doable.graph.separation import graph_of
from doable.language.question import parse_question

Domains = Callable[[str], Domain]


def read_model(model: "Model | FilePath") -> "Model":
    """Take a model, or load it from a path."""
    if isinstance(model, str | os.PathLike):
        return load(model)
    graph_of(model)
    return model


def variables_in(question: Expression) -> tuple[str, ...]:
    """List every variable that a question names."""
    found: list[str] = []
    for node in question.walk():
        if isinstance(node, Term):
            found += variables_of(node.events)
        elif isinstance(node, Sum):
            found += variables_of(node.over)
        elif isinstance(node, AverageEffect):
            found += node.treatment, node.outcome, *variables_of(node.given)
    return tuple(dict.fromkeys(found))


def read_question(question: str | Expression, graph: Graph) -> Expression:
    """Parse a question, and refuse one that names an unknown variable."""
    if not isinstance(question, str | Expression):
        raise DoableError(f"the question comes first, as text such as 'P(Y | do(X))', not a {type(question).__name__}")
    asked = parse_question(question) if isinstance(question, str) else question
    for variable in variables_in(asked):
        if variable not in graph.index:
            raise unknown_variable(variable, graph.nodes)
    return asked


def spelled_out(question: Expression, graph: Graph, domains: Domains | None) -> Expression:
    """Write each `ATE` as a difference of expectations. Without `domains`, a treatment is taken as 0/1."""
    if isinstance(question, Term):
        done = variables_of(question.do)
        if done and (both := [v for v in variables_of(question.targets + question.given) if v in done]):
            raise DoableError(f"{question} both sets and observes {names(both)}; keep one of the two")
        return question
    if not isinstance(question, AverageEffect):
        return question.map(lambda child: spelled_out(child, graph, domains))
    x, outcome, given = question.treatment, (Event(question.outcome),), question.given
    if given and (later := graph.descendants(x).intersection(variables_of(given))):
        raise DoableError(
            f"{question} has no one meaning: {quote(x)} affects {names(graph.sort(later))}, so the group changes "
            f"with the treatment; choose the group by earlier variables, or write out E[... | do({quote(x)}=...), ...]"
        )
    means = (Expectation(outcome, given, (Event(x, "=", state),)) for state in _levels(question, domains))
    return spelled_out(difference(*means), graph, domains)


def _levels(effect: AverageEffect, domains: Domains | None) -> tuple[str, str]:
    if effect.levels or domains is None:
        return effect.levels or ("1", "0")
    domain = domains(effect.treatment)
    if levels := domain.contrast():
        return levels
    name = quote(effect.treatment)
    if len(domain) == 1:
        raise DoableError(
            f"{name} is {domain.listed()} throughout, so there is nothing to compare; it needs two states"
        )
    last, first = (quote_state(domain.states[i]) for i in (-1, 0))
    raise DoableError(
        f"{name} has the states {domain.listed()}; say which two to compare, as in "
        f"ATE({name}: {last} vs {first} -> {quote(effect.outcome)})"
    )
