"""Expressions as LaTeX mathematics (amsmath)."""

from doable.algebra.expression import (
    EFFECTS,
    Addition,
    Effect,
    Events,
    Expectation,
    Expression,
    Maximum,
    Minimum,
    Negation,
    Number,
    Probability,
    Product,
    Quotient,
    Sum,
    Value,
)
from doable.core.names import NUMBER, Potential, printable, spell

_RELATIONS = {"!=": r"\neq", "<=": r"\leq", ">=": r"\geq"}
_ESCAPES = str.maketrans(
    {sign: f"\\{sign}" for sign in "#$%&_{}"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def latex(expression: Expression) -> str:
    """Write an expression for typesetting. Names and states stay text, whatever they hold."""
    match expression:
        case Probability(targets, given, do) | Expectation(targets, given, do):
            context = [rf"\mathrm{{do}}({_events(do)})" if do else "", _events(given)]
            inside = r" \mid ".join(filter(None, (_events(targets), ", ".join(filter(None, context)))))
            where = f"^{{{_name(expression.population)}}}" if expression.population else ""
            return f"P{where}({inside})" if isinstance(expression, Probability) else f"E{where}[{inside}]"
        case Effect(kind, treatment, outcome, levels, given, others):
            contrast = ": " + r" \text{ vs } ".join(map(_state, levels)) if levels else ""
            group = rf" \mid {_events(given)}" if given else ""
            through = rf" \text{{ {EFFECTS[kind]} }} {', '.join(map(_name, others))}" if others else ""
            return rf"\mathrm{{{kind}}}({_name(treatment)}{contrast} \to {_name(outcome)}{through}{group})"
        case Number(value):
            digits, _, exponent = spell(value).partition("e")
            return rf"{digits} \times 10^{{{int(exponent)}}}" if exponent else digits
        case Value(variable):
            return _name(variable)
        case Sum(over, body):
            return rf"\sum_{{{_events(over)}}} {_operand(body, Addition, Negation)}"
        case Negation((operand,)):
            return "- " + _operand(operand, Addition, Negation)
        case Addition((first, *rest)):
            signs = ("" if isinstance(operand, Negation) else "+ " for operand in rest)
            return " ".join([latex(first), *(sign + latex(e) for sign, e in zip(signs, rest, strict=True))])
        case Product((*leading, last)):
            # A sum sign reaches to the end of a product, so any sum but the last needs brackets.
            factors = [_operand(factor, Addition, Negation, Sum, Product) for factor in leading]
            times = r" \cdot " if any(isinstance(f, Number) for f in (*leading, last)) else r" \, "
            return times.join([*factors, _operand(last, Addition, Negation)])
        case Maximum(operands) | Minimum(operands):
            name = "max" if isinstance(expression, Maximum) else "min"
            return rf"\{name}\left({', '.join(map(latex, operands))}\right)"
        case Quotient((top, bottom)):
            return rf"\frac{{{latex(top)}}}{{{latex(bottom)}}}"
    raise TypeError(type(expression))


def _operand(expression: Expression, *looser: type[Expression]) -> str:
    return rf"\left({latex(expression)}\right)" if isinstance(expression, looser) else latex(expression)


def _name(name: str) -> str:
    if isinstance(name, Potential):
        settings = ", ".join(f"{_name(v)} = {_state(state)}" for v, state in name.settings)
        return f"{_name(name.variable)}_{{{settings}}}"
    if len(name) == 1 and name.isascii() and name.isalpha():
        return name
    return rf"\text{{{printable(name).translate(_ESCAPES)}}}"


def _state(state: str) -> str:
    return state if NUMBER.fullmatch(state) and "e" not in state.lower() else _name(state)


def _events(events: Events) -> str:
    return ", ".join(
        _name(v) if state is None else f"{_name(v)} {_RELATIONS.get(op, op)} {_state(state)}" for v, op, state in events
    )
