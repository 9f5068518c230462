"""What `do(X := ...)` means, in plain interventions (Pearl 2009, section 4.2).

If a policy gives X the state x with the probability p(x | z), then P(y | do(X := ...)) is the sum over x and z of
P(y, z | do(x)) p(x | z). The term for p has the policy's text in the place of a population.
"""

from collections.abc import Sequence
from dataclasses import replace

from doable.algebra.expression import (
    Event,
    Events,
    Expectation,
    Expression,
    Probability,
    Product,
    Sum,
    Term,
    opened,
    variables_of,
)
from doable.core.names import Policy, inputs_of


def policies_of(term: Term) -> dict[str, Policy]:
    """Give the policy of each variable that a term sets by one."""
    return {event.variable: event.state for event in term.do if isinstance(event.state, Policy)}


def has_policies(question: Expression) -> bool:
    """Tell whether some term of a question has a policy."""
    return any(map(policies_of, question.terms()))


def reads_natural_value(term: Term) -> list[str]:
    """List the variables whose policies read the value that they would have had."""
    return [variable for variable, policy in policies_of(term).items() if variable in policy.inputs]


def covariates_read(term: Term) -> tuple[str, ...]:
    """List the variables that a term's policies read, and that it neither sets nor holds at a state."""
    held = {*variables_of(term.do), *(event.variable for event in term.given if event.relation == "=")}
    return tuple(dict.fromkeys(v for policy in policies_of(term).values() for v in policy.inputs if v not in held))


def by_definition(question: Expression) -> Expression:
    """Write each term that has policies in plain interventions. None of the policies may read a natural value."""
    if not isinstance(question, Term):
        return question.map(by_definition)
    if not (policies := policies_of(question)):
        return question
    read = covariates_read(question)
    plain = replace(question, do=tuple(Event(e.variable) if e.variable in policies else e for e in question.do))
    fixed = {event.variable: event for event in plain.do + plain.given if event.relation == "="}
    chances = [
        Probability((Event(variable),), tuple(fixed.get(v, Event(v)) for v in policy.inputs), (), policy)
        for variable, policy in policies.items()
    ]
    factors: list[Expression]
    if isinstance(question, Expectation):
        factors = [replace(plain, given=plain.given + opened(read))]
        factors += [Probability(opened(read), plain.given, plain.do)] * bool(read)
    else:
        factors = [replace(plain, targets=tuple(e for e in question.targets if e.variable not in read) + opened(read))]
    return Sum(opened(policies) + ranges_of(read, question), Product((*factors, *chances)))


def ranges_of(read: Sequence[str], term: Term) -> Events:
    """Give the ranges of a sum over what is `read`. A target among that is summed over the states that meet it."""
    limited = tuple(event for event in term.targets if event.variable in read and event.state is not None)
    return limited + opened(v for v in read if v not in variables_of(term.targets))


def g_formula(term: Term, history: Sequence[str]) -> Expression:
    """Write a term over a sufficient history. A condition `X := ...` gives X the state that its policy does."""
    settings, natural = {event.variable: event for event in term.do}, reads_natural_value(term)
    end = max(map(history.index, inputs_of(variables_of(term.targets))))
    last = max((i for i, v in enumerate(history[:end]) if v in settings), default=-1)
    held = {event.variable for event in term.given if event.relation == "="}
    past, over, block, factors = term.given, list[str](), list[str](), list[Expression]()
    for variable in history[: last + 1]:
        block += [variable] * (variable in natural if variable in settings else variable not in held)
        if variable in settings:
            factors += [Probability(opened(block), past)] * bool(block)
            past += (*opened(v for v in block if v != variable), settings[variable])
            over, block = over + block, []
    outcome = replace(term, targets=tuple(e for e in term.targets if e.variable not in over), given=past, do=())
    body = Product((outcome, *reversed(factors))) if factors else outcome
    return Sum(ranges, body) if (ranges := ranges_of(over, term)) else body
