"""The sequential back-door criterion, for several treatments that are given in turn (Pearl & Robins 1995)."""

from collections.abc import Set
from typing import NamedTuple

from doable.algebra.expression import Term
from doable.graph.graph import Graph
from doable.graph.separation import separated
from doable.identification.calculus import parts_of


class Decision(NamedTuple):
    """A treatment, and the covariates in the `history` before it.

    Its `causes` are those of the history and of the earlier treatments that it depends on, given the others.
    """

    treatment: str
    history: tuple[str, ...]
    causes: tuple[str, ...]


def sequential_back_door(term: Term, graph: Graph, measured: Set[str]) -> list[Decision] | None:
    """Order a term's treatments, each with its history of `measured` covariates; None if some back door stays open."""
    if term.counterfactual or term.population:
        return None
    outcomes, conditions, treatments = parts_of(term)
    if not outcomes.isdisjoint(conditions | treatments) or not conditions.isdisjoint(graph.descendants(treatments)):
        return None
    ordered, decisions = sorted(treatments, key=graph.rank.__getitem__), []
    covariates = (frozenset(measured) | conditions) - treatments - outcomes
    for k, treatment in enumerate(ordered):
        history = covariates - graph.descendants(ordered[k:])
        past = history.union(ordered[:k])
        if not separated(graph.mutilated(into=ordered[k + 1 :], out_of=[treatment]), treatment, outcomes, past):
            return None
        causes = past.intersection(graph.parents(treatment))
        if past != causes and not separated(graph, treatment, past - causes, causes):
            causes = past
        decisions.append(Decision(treatment, graph.sort(history), graph.sort(causes)))
    return decisions
