"""Expressions as typeset mathematics, in LaTeX (amsmath) or MathML. Names and states stay text, whatever they hold."""

import re
from collections.abc import Callable, Iterable
from html import escape
from typing import NamedTuple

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
    Value,
    opened,
)
from doable.algebra.shorthand import ProductOverTime, Shorthand, with_spans
from doable.core.names import NUMBER, Derived, Potential, printable, spell

_BREAK = "\0"  # where a line may end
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


def _mo(sign: str, left: float = 0, right: float = 0) -> str:
    """Write a MathML operator, with the space on each side in em."""
    return f'<mo lspace="{left}em" rspace="{right}em" stretchy="false">{escape(sign)}</mo>'


# Each form in LaTeX and in MathML, with %s for its parts.
_FORMS = {
    "letter": ("%s", '<mi class="letter">%s</mi>'),
    "set": (r"\mathbf{%s}", '<mi class="set" mathvariant="normal">%s</mi>'),
    "number": ("%s", "<mn>%s</mn>"),
    "text": (r"\text{%s}", "<mtext>%s</mtext>"),
    "function": (r"\mathrm{%s}", "<mi>%s</mi>"),
    "operator": (r"\%s", "<mi>%s</mi>"),
    "word": (r" \text{ %s } ", f'<mo lspace="0.4em" rspace="0.4em">%s</mo>{_BREAK}'),
    "below": ("%s_{%s}", "<msub><mrow>%s</mrow><mrow>%s</mrow></msub>"),
    "above": ("%s^{%s}", "<msup><mrow>%s</mrow><mrow>%s</mrow></msup>"),
    "fraction": (
        r"\frac{%s}{%s}",
        '<mfrac><mrow displaystyle="true">%s</mrow><mrow displaystyle="true">%s</mrow></mfrac>',
    ),
    "sum": (r"\sum_{%s} ", '<munder><mo class="sum" movablelimits="false">∑</mo><mrow>%s</mrow></munder>'),
    "product": (r"\prod_{%s} ", '<munder><mo class="sum" movablelimits="false">∏</mo><mrow>%s</mrow></munder>'),
    "rows": ("%s", "<mtable><mtr><mtd>%s</mtd></mtr></mtable>"),
    "row": (", ", _mo(",") + "</mtd></mtr><mtr><mtd>"),
    "()": ("(%s)", _mo("(") + "%s" + _mo(")")),
    "[]": ("[%s]", _mo("[") + "%s" + _mo("]")),
    "group": (r"\left(%s\right)", _mo("(", 0.1) + "%s" + _mo(")", 0, 0.1)),
    ",": (", ", _mo(",", 0, 0.25) + _BREAK),
    ":": (": ", _mo(":", 0, 0.3)),
    "|": (r" \mid ", _mo("|", 0.25, 0.25) + _BREAK),
    "->": (r" \to ", _mo("→", 0.25, 0.25) + _BREAK),
    "+": (" + ", _BREAK + _mo("+", 0.3, 0.3)),
    "-": (" - ", _BREAK + _mo("\N{MINUS SIGN}", 0.3, 0.3)),
    "minus": ("- ", _mo("\N{MINUS SIGN}")),
    "/": (" / ", _BREAK + _mo("/", 0.3, 0.3)),
    "beside": (r" \, ", f'<mspace width="0.25em"/>{_BREAK}'),
    "*": (r" \cdot ", _mo("·", 0.2, 0.2) + _BREAK),
    "times": (r" \times ", _mo("\N{MULTIPLICATION SIGN}", 0.2, 0.2)),
    **{sign: (f" {sign} ", _mo(sign, 0.15, 0.15)) for sign in "=<>"},
    ":=": (" := ", _mo(":=", 0.2, 0.2)),
    "!=": (r" \neq ", _mo("≠", 0.15, 0.15)),
    "<=": (r" \leq ", _mo("≤", 0.15, 0.15)),
    ">=": (r" \geq ", _mo("≥", 0.15, 0.15)),
}
_LATEX, _MATHML = 0, 1  # the columns of _FORMS

# Widths in characters. A browser cannot break a line under a sum sign or inside a fraction, so wider indices
# are stacked in rows and a wider fraction is written with a slash, so that they fit a narrow page.
_WIDEST_INDICES = 26
_WIDEST_FRACTION = 48


def latex(expression: Expression) -> str:
    """Write an expression as LaTeX."""
    return _Typesetter(_LATEX, lambda text: text.translate(_ESCAPES)).write(expression)


def mathml(expression: Expression, short: Shorthand | None = None) -> str:
    """Write an expression as a run of `math` elements, between which a browser may break the line."""
    short = short or Shorthand()
    pieces = _Typesetter(_MATHML, escape, short).write(with_spans(expression, short.times)).split(_BREAK)
    return "<wbr>".join(f'<math displaystyle="true">{piece}</math>' for piece in pieces if piece)


class _Typesetter(NamedTuple):
    """Writes expressions in one of the two markup languages."""

    markup: int  # _LATEX or _MATHML
    escaped: Callable[[str], str]
    short: Shorthand = Shorthand()

    def form(self, name: str, *parts: str) -> str:
        """Fill in one of `_FORMS`, dropping the line breaks inside those that cannot be broken."""
        unbreakable = name in ("below", "above", "fraction", "sum", "product")
        return _FORMS[name][self.markup] % tuple(part.replace(_BREAK, "") if unbreakable else part for part in parts)

    def joined(self, sign: str, parts: Iterable[str]) -> str:
        return self.form(sign).join(filter(None, parts))

    def width(self, written: str) -> int:
        """Count the characters that MathML shows. LaTeX counts as 0, since its page width is not known."""
        return len(re.sub("<[^>]*>|\0", "", written)) if self.markup == _MATHML else 0

    def write(self, expression: Expression) -> str:
        form, joined = self.form, self.joined
        match expression:
            case Probability(targets, given, do) | Expectation(targets, given, do):
                intervention = form("function", "do") + form("()", self.events(do)) if do else ""
                is_mean = isinstance(expression, Expectation)
                subject = self.outcome(targets[0].variable) if is_mean else self.events(targets)
                inside = joined("|", (subject, joined(",", (intervention, self.events(given)))))
                letter, brackets = ("P", "()") if isinstance(expression, Probability) else ("E", "[]")
                letter, population = form("letter", letter), expression.population
                return (form("above", letter, self.name(population)) if population else letter) + form(brackets, inside)
            case Effect(kind, treatment, outcome, levels, given, others, held, instrument_levels, quantile, threshold):
                held = (threshold,) if threshold else held
                further = self.events(held) or joined(",", map(self.name, others)) + self.levels(instrument_levels)
                further = further if quantile is None else self.write(Number(quantile))
                linked = form("word", EFFECTS[kind]) + further if further else ""
                inside = self.name(treatment) + self.levels(levels) + form("->") + self.outcome(outcome) + linked
                return form("function", kind) + form("()", joined("|", (inside, self.events(given))))
            case Number(value):
                digits, _, exponent = spell(value).partition("e")
                power = exponent and form("above", form("number", "10"), form("number", str(int(exponent))))
                return joined("times", (form("number", digits), power))
            case Value(variable):
                return self.name(variable)
            case Sum(over, body):
                return form("sum", self.indices(over)) + self.operand(body, Addition, Negation)
            case ProductOverTime(first, last, body):
                index = self.name("t") + form("=") + self.name(f"{first}..{last}")
                return form("product", index) + form("group", self.write(body))
            case Quantile(variable, level, body):
                index = self.name(variable) + form("word", "at") + self.write(Number(level))
                return form("below", form("function", "quantile"), index) + form("group", self.write(body))
            case Negation((operand,)):
                return form("minus") + self.operand(operand, Addition, Negation)
            case Addition((first, *rest)):
                return self.write(first) + "".join(
                    form("-") + self.operand(e.operands[0], Addition, Negation)
                    if isinstance(e, Negation)
                    else form("+") + self.write(e)
                    for e in rest
                )
            case Product((*leading, last)):
                # A sum sign reaches to the end of a product, so any sum but the last needs brackets.
                factors = [self.operand(factor, Addition, Negation, Sum, Product) for factor in leading]
                times = "*" if any(isinstance(f, Number) for f in (*leading, last)) else "beside"
                return joined(times, [*factors, self.operand(last, Addition, Negation)])
            case Operation(operands) if type(expression) in FUNCTIONS:
                name = FUNCTIONS[type(expression)]
                return form("operator", name) + form("group", joined(",", map(self.write, operands)))
            case Quotient(operands):
                if max(map(self.width, parts := list(map(self.write, operands)))) <= _WIDEST_FRACTION:
                    return form("fraction", *parts)
                return form("[]", joined("/", (form("group", part) for part in parts)))
        raise TypeError(type(expression))

    def operand(self, expression: Expression, *looser: type[Expression]) -> str:
        """Write an operand, in brackets if it is one of the `looser` kinds, which bind less tightly."""
        return self.form("group", self.write(expression)) if isinstance(expression, looser) else self.write(expression)

    def levels(self, levels: tuple[str, str] | None) -> str:
        return self.form(":") + self.form("word", "vs").join(map(self.state, levels)) if levels else ""

    def outcome(self, name: str) -> str:
        """Write a variable that stands alone as an outcome, where an expression needs no brackets."""
        if not isinstance(name, Derived):
            return self.name(name)
        if name.comparison:
            return self.events((Event(*name.comparison),))
        return self.form("text", self.escaped(printable(name.text)))

    def name(self, name: str) -> str:
        if isinstance(name, Derived):
            return self.form("()", self.outcome(name))
        if isinstance(name, Potential):
            settings = (self.name(v) + self.form("=") + self.state(state) for v, state in name.settings)
            return self.form("below", self.name(name.variable), self.joined(",", settings))
        if len(name) == 1 and name.isascii() and name.isalpha():
            return self.form("letter", name)
        return self.form("text", self.escaped(printable(name)))

    def state(self, state: str) -> str:
        return self.form("number", state) if NUMBER.fullmatch(state) and "e" not in state.lower() else self.name(state)

    def each_event(self, events: Events) -> list[str]:
        """Write each event, with the shorthand letter in place of its variables if they are all there."""
        abbreviated = set(opened(self.short.variables))
        if not abbreviated.issubset(events):
            abbreviated = set()
        rest = (event for event in events if event not in abbreviated)
        written = [self.name(v) + ("" if state is None else self.form(op) + self.state(state)) for v, op, state in rest]
        return [*written, self.form("set", self.short.letter)] if abbreviated else written

    def events(self, events: Events) -> str:
        return self.joined(",", self.each_event(events))

    def indices(self, over: Events) -> str:
        """Write the variables under a sum sign, in several rows if one would be too wide."""
        rows = [""]
        for index in self.each_event(over):
            if rows[-1] and self.width(rows[-1] + index) > _WIDEST_INDICES:
                rows.append("")
            rows[-1] = self.joined(",", (rows[-1], index))
        return self.form("rows", self.joined("row", rows)) if len(rows) > 1 else rows[0]
