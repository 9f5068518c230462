"""A policy on a few discrete variables, as a weighted sum of plain interventions, which every estimator takes."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from math import prod

import numpy as np

from doable.algebra.expression import Addition, Event, Expression, Number, Probability, Product, Term
from doable.algebra.policies import covariates_read, policies_of, reads_natural_value
from doable.core.arrays import Ints
from doable.core.names import under
from doable.core.states import Domain
from doable.data.column import Column
from doable.estimation.estimands.estimand import Domains
from doable.estimation.strategies.assignments import OutsideStates, options

_MOST_CELLS = 32  # combinations of what the policies read; each is a subgroup with estimates of its own


class _TooFine(Exception):
    """The policies read or give too many values."""


def in_plain_interventions(question: Expression, domains: Domains) -> Expression | None:
    """Write out each term with policies over the states of what they read; None if those are too many."""

    def written(node: Expression) -> Expression:
        if not isinstance(node, Term):
            return node.map(written)
        return _written_out(node, domains) if policies_of(node) else node

    try:
        return written(question)
    except _TooFine:
        return None


def _column(domain: Domain, cells: Ints) -> Column:
    column = Column(domain.variable, 1.0 * cells, domain.states)
    column.levels = np.arange(float(len(domain)))
    return column


def _written_out(term: Term, domains: Domains) -> Expression:
    policies, natural, covariates = policies_of(term), reads_natural_value(term), covariates_read(term)
    read = {v for policy in policies.values() for v in policy.inputs}
    known = {v: domain for v in {*read, *policies} if (domain := domains(v))}
    held = {event.variable: event.state for event in term.do + term.given if event.relation == "="}
    free = [*covariates, *natural]
    if len(known) < len({*read, *policies}) or prod(len(known[v]) for v in free) > _MOST_CELLS:
        raise _TooFine
    if None in (held.get(v, "") for v in read) or any(event.variable in read for event in term.targets):
        raise _TooFine
    parts = []
    for seen in product(*(known[v].states for v in free)):
        states = dict(zip(free, seen, strict=True))
        for given in product(*(known[v].states for v in policies)):
            assigned = dict(zip(policies, given, strict=True))
            if chance := _chance(term, known, {v: s for v, s in held.items() if s is not None} | states, assigned):
                parts.append(Product((Number(chance), *_jointly(term, states, assigned))))
    return Addition(tuple(parts)) if len(parts) > 1 else parts[0]


def _chance(term: Term, domains: Mapping[str, Domain], states: Mapping[str, str], assigned: Mapping[str, str]) -> float:
    """Give the probability that the policies give some states, where what they read has others."""

    def column(variable: str, state: str) -> Column:
        return _column(domains[variable], np.array([domains[variable].index(state)]))

    chance = 1.0
    for setting in (event for event in term.do if event.variable in assigned):
        variable = setting.variable
        own = column(variable, states.get(variable, assigned[variable]))
        try:
            found = options(setting, lambda v: column(v, assigned.get(v) or states[v]), own)
        except OutsideStates:
            if len(domains[variable]) > 2 and domains[variable].numbers:
                raise _TooFine from None
            raise
        chance *= float(sum(o.chance[0] * (o.cells[0] == domains[variable].index(assigned[variable])) for o in found))
    return chance


def _jointly(term: Term, states: Mapping[str, str], assigned: Mapping[str, str]) -> tuple[Expression, ...]:
    """Give the factors of a term's outcome jointly with some states, under plain interventions."""
    seen = tuple(Event(v, "=", state) for v, state in states.items())
    plain = replace(term, do=tuple(Event(e.variable, "=", assigned.get(e.variable, e.state)) for e in term.do))
    if not assigned.keys().isdisjoint(states):  # a natural value is that of the world in which it is not set

        def moved(event: Event) -> Event:
            return event._replace(
                variable=under(event.variable, {v: s for v, s in assigned.items() if v != event.variable})
            )

        others = tuple(event for event in term.do if event.variable not in assigned)
        plain, seen = replace(term, targets=tuple(map(moved, term.targets)), do=others), tuple(map(moved, seen))
    if not seen:
        return (plain,)
    return replace(plain, given=plain.given + seen), Probability(seen, plain.given, plain.do)
