"""Expressions written in the question language, in a form that the parser reads back."""

from doable.algebra.expression import (
    EFFECTS,
    FUNCTIONS,
    Addition,
    Effect,
    Event,
    Events,
    Expectation,
    Expression,
    Negation,
    Number,
    Operation,
    Probability,
    Product,
    Quantile,
    Quotient,
    Sum,
    Term,
    Value,
)
from doable.algebra.shorthand import Abbreviation, ProductOverTime
from doable.core.names import NUMBER, Derived, outcome_text, quote, quote_state, spell


def events_text(events: Events) -> str:
    """Write events as in `X=1, Z, W>2`."""
    return ", ".join([_name_text(v) + _condition_text(relation, state) for v, relation, state in events])


def _name_text(name: str) -> str:
    return name if isinstance(name, Abbreviation) else quote(name)


def _condition_text(relation: str, state: str | None) -> str:
    return "" if state is None else f" := {state}" if relation == ":=" else f"{relation}{quote_state(state)}"


def comparison_outcome(event: Event) -> Derived:
    """Give the outcome that is 1 where an event holds, and 0 where not."""
    return Derived(events_text((event,)), [event.variable], (event.variable, event.relation, event.state or ""))


def context_text(term: Term) -> str:
    """Write the interventions and conditions that follow a term's bar."""
    parts = (f"do({events_text(term.do)})" if term.do else "", events_text(term.given))
    return ", ".join(filter(None, parts))


def text(expression: Expression) -> str:
    """Write an expression so that parsing it gives the same tree."""
    match expression:
        case Probability() | Expectation():
            is_mean = isinstance(expression, Expectation)
            targets = outcome_text(expression.targets[0].variable) if is_mean else events_text(expression.targets)
            inside = " | ".join(filter(None, (targets, context_text(expression))))
            population = f"@{quote(expression.population)}" if expression.population else ""
            return f"P{population}({inside})" if isinstance(expression, Probability) else f"E{population}[{inside}]"
        case Effect(kind, treatment, outcome, levels, given, others, held, instrument_levels, quantile, threshold):
            held = (threshold,) if threshold else held
            group = f" | {events_text(given)}" if given else ""
            further = events_text(held) or ", ".join(map(quote, others)) + _levels_text(instrument_levels)
            further = further if quantile is None else spell(quantile)
            linked = f" {EFFECTS[kind]} {further}" if further else ""
            return f"{kind}({quote(treatment)}{_levels_text(levels)} -> {outcome_text(outcome)}{linked}{group})"
        case Number(value):
            return spell(value)
        case Value(variable):
            return f'"{variable}"' if NUMBER.fullmatch(variable) else _name_text(variable)
        case Sum(over, body):
            return f"sum[{events_text(over)}]({text(body)})"
        case ProductOverTime(first, last, body):
            return f"prod[t={first}..{last}]({text(body)})"
        case Quantile(variable, level, body):
            return f"quantile[{quote(variable)} at {spell(level)}]({text(body)})"
        case Negation((operand,)):
            return "-" + _operand(operand, Addition, Negation, Product, Quotient)
        case Addition((first, *rest)):
            signed = [("-", e.operands[0]) if isinstance(e, Negation) else ("+", e) for e in rest]
            return _operand(first, Addition) + "".join(f" {sign} {_operand(e, Addition)}" for sign, e in signed)
        case Operation(operands) if type(expression) in FUNCTIONS:
            return f"{FUNCTIONS[type(expression)]}({', '.join(map(text, operands))})"
        case Product(factors):
            return " * ".join([_operand(factor, Addition, Product, Quotient) for factor in factors])
        case Quotient((numerator, denominator)):
            return f"{_operand(numerator, Addition)} / {_operand(denominator, Addition, Product, Quotient)}"
    raise TypeError(type(expression))


def _levels_text(levels: tuple[str, str] | None) -> str:
    return f": {' vs '.join(map(quote_state, levels))}" if levels else ""


def _operand(expression: Expression, *looser: type[Expression]) -> str:
    """Write an operand, in brackets if it is one of the `looser` kinds, which bind less tightly."""
    return f"({text(expression)})" if isinstance(expression, looser) else text(expression)
