"""The parser of the question language."""

import re
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from math import isfinite

from doable.algebra.expression import (
    EFFECTS,
    Addition,
    Effect,
    Event,
    Events,
    Expectation,
    Exponential,
    Expression,
    Logarithm,
    Maximum,
    Minimum,
    Negation,
    Number,
    Probability,
    Product,
    Quantile,
    Quotient,
    Sum,
    Value,
    variables_of,
)
from doable.algebra.notation import comparison_outcome
from doable.core.names import LETTER, NUMBER, Derived, Policy, Potential, base, quote
from doable.language.scanner import AT_TIME, NAME, STATE, VARIABLE, Scanner, word

_RELATION = re.compile(r"==|=|!=|<=|>=|<|>")
_CONSTANT = re.compile(rf"(?![+-])(?>{NUMBER.pattern})(?!{LETTER})")
_PLAIN_EVENT = re.compile(rf"({NAME.pattern}) *+= *+({STATE.pattern})")
# An outcome ends at a bar, a bracket, a comma, or a word that is no operator.
_END = rf"(?=\s*+(?:[|)\]}},#]|\Z|(?!(?:if|or|xor|and)(?!{LETTER})){LETTER}))"
_PLAIN_OUTCOME = re.compile(rf"(?!not\s++[^|)\]]){VARIABLE}(?:{_END}|(?=\s*+\[))|[A-Z]\((?=[01]\))|\{{")
_INDICATOR = re.compile(rf"missing\s*+\(\s*+(?:{NAME.pattern})\s*+\)(?:{_END}|(?=\s*+\[))")
_COMPARISON = re.compile(
    rf"({VARIABLE})\s*+(?:(=|!=)\s*+((?>{STATE.pattern}))|(==|<=|>=|<|>)\s*+((?>{NUMBER.pattern})|(?<=[<>=])t)(?!{LETTER})){_END}"
)
_AT_TIME = re.compile(rf"(?!(?:P|E|sum)\[){LETTER}++{AT_TIME.pattern}")
_DO = re.compile(r"do\s*\(")
_VERSUS = re.compile(rf"vs\.?(?!{LETTER})")
_CALL = re.compile(rf"({LETTER}++)(?:@({VARIABLE}(?<=\])(?=\()|{NAME.pattern}))?\s*+([(\[])")
_CLOSE = {"(": ")", "[": "]"}
_EXPECTED_FACTOR = "P(...), E[...], ATE(...), sum[...](...) or a number"
_KNOWN_EFFECTS = f"the named effects are {', '.join(EFFECTS)}"
_EFFECT_HINTS = {
    "RD": "a risk difference is ATE(X -> Y)",
    "CATE": "write an effect in a group as ATE(X -> Y | Z=1)",
    "ATC": "the effect on the untreated is ATU(X -> Y)",
    "ln": "the natural logarithm is log(...)",
}
_LINK_EXAMPLES = {"with": "M=0", "via": "M", "by": "Z", "at": "0.5"}
_MISTAKE_HINTS = {  # common mistakes, by the text that is found in place of a term's closing bracket
    r"(?<=log|exp|min|max|abs)\(": "in P, an expression goes in braces, as in P({log(Y)}>2)",
    r"[{(]": "write a counterfactual with square brackets, as in P(Y[X=1]=1)",
    r"and\b|&": "join events with a comma, as in P(Y=1, Z=1)",
    r"[<>]": "write each end of a range by itself, as in P(Y>1, Y<3)",
    r"(?:(?<=[\] ])[-+*])": "arithmetic goes between terms, as in E[A] - E[B]",
}


OutcomeReader = Callable[[Scanner], str]


def parse_question(
    text: str, read_outcome: OutcomeReader | None = None, read_policy: OutcomeReader | None = None
) -> Expression:
    """Read a question. The two readers take an outcome, and a policy, in the language of structural models.

    >>> parse_question("P(Y>2|Z,do(X=1))")
    <Probability P(Y>2 | do(X=1), Z)>
    """
    reader = _QuestionReader(text, read_outcome, read_policy)
    question = reader.addition()
    if not reader.done:
        raise reader.unexpected("+, -, *, / or the end of the question")
    return question


class _QuestionReader(Scanner):
    """A recursive-descent parser, with one method for each rule of the grammar."""

    def __init__(self, text: str, read_outcome: OutcomeReader | None, read_policy: OutcomeReader | None) -> None:
        super().__init__(text, "the question")
        self._read_outcome, self._read_policy = read_outcome, read_policy
        self.bound: list[str] = []  # the variables of the enclosing sums

    def addition(self) -> Expression:
        operands = [self.product()]
        while (minus := self.take("-")) or self.take("+"):
            operands.append(Negation((self.product(),)) if minus else self.product())
        return Addition(tuple(operands)) if len(operands) > 1 else operands[0]

    def product(self) -> Expression:
        factors = [self.factor()]
        if not self.text.startswith(("/", "*"), self.at):
            return factors[0]
        with ExitStack() as nesting:
            while (divides := self.take("/")) or self.take("*"):
                if divides:
                    nesting.enter_context(self)  # each division deepens the tree, so it counts towards the limit
                    factors = [Quotient((_multiplied(factors), self.factor()))]
                else:
                    factors.append(self.factor())
        return _multiplied(factors)

    def factor(self) -> Expression:
        start = self.at
        is_name = self.text.startswith("missing(", start) or (self.bound and _AT_TIME.match(self.text, start))
        with self:
            if not is_name and (call := self.match(_CALL)):
                population = call[2] if call[2] and call[2].endswith("]") else word(call[2] or "")
                return self.call(call[1], population, _CLOSE[call[3]], start)
            if self.take("-"):
                return Negation((self.factor(),))
            if self.take("("):
                inside = self.addition()
                self.expect(")")
                return inside
        if constant := self.match(_CONSTANT):
            if not isfinite(number := float(constant[0])):
                raise self.error("this number is too large", start)
            return Number(number)
        is_variable = NAME.match(self.text, start) or self.text.startswith("{", start)
        if is_variable and (variable := self.plain_variable()) in self.bound:
            return Value(variable)
        self.at = start
        raise self.unexpected(_EXPECTED_FACTOR)

    def call(self, function: str, population: str, close: str, start: int) -> Expression:
        """Read the arguments of a function whose opening bracket was just read, and the bracket `close`."""
        result: Expression
        if population and function not in ("P", "E"):
            raise self.error("only P and E can name a population", start)
        match function:
            case "P":
                result = Probability(self.events(), *self.context(), population)
            case "E":
                result = Expectation((Event(self.outcome()),), *self.context(), population)
            case _ if function in EFFECTS:
                result = self.effect(function)
            case "max" | "min":
                operands = [self.addition()]
                while self.take(","):
                    operands.append(self.addition())
                result = (Maximum if function == "max" else Minimum)(tuple(operands))
            case "log" | "exp":
                result = (Logarithm if function == "log" else Exponential)((self.addition(),))
            case "quantile":
                return self.quantile(close)
            case "sum":
                return self.sum(close)
            case _:
                hint = _EFFECT_HINTS.get(function, _KNOWN_EFFECTS)
                raise self.error(f"expected {_EXPECTED_FACTOR}, but found '{function}'; {hint}", start)
        if not self.take(close):
            for mistake, hint in _MISTAKE_HINTS.items():
                if re.compile(mistake).match(self.text, self.at):
                    raise self.error(hint)
            raise self.unexpected(f"'{close}'")
        return result

    def sum(self, close: str) -> Expression:
        start, over = self.at, self.events()
        if any(isinstance(event.variable, Potential) for event in over):
            raise self.error("a sum runs over plain variables", start)
        self.expect(close)
        self.expect("(")
        outer, self.bound = self.bound, [*self.bound, *variables_of(over)]
        body = self.addition()
        self.bound = outer
        self.expect(")")
        return Sum(over, body)

    def quantile(self, close: str) -> Expression:
        variable, start = self.plain_variable(), self.at
        if self.name("'at'") != "at":
            raise self.error("expected 'at', as in quantile[Y at 0.5](P(Y))", start)
        level = self.level()
        self.expect(close)
        self.expect("(")
        start, body = self.at, self.addition()
        if sum(base(v) == variable for v in body.free) != 1 or any(isinstance(n, Quantile) for n in body.walk()):
            raise self.error(f"a quantile is taken of one distribution, such as P({quote(variable)})", start)
        self.expect(")")
        return Quantile(variable, level, body)

    def level(self) -> float:
        """Read the level of a quantile."""
        start, found = self.at, self.match(_CONSTANT)
        if not found or not 0 < float(found[0]) < 1:
            raise self.error("the level of a quantile is a number between 0 and 1, such as 0.5 for the median", start)
        return float(found[0])

    def effect(self, kind: str) -> Expression:
        """Read the inside of a named estimand, such as `X: 1 vs 0 -> Y via M | Z=1`."""
        treatment, levels = self.name(), self.levels()
        self.expect("->")
        start, effect = self.at, Effect(kind, treatment, self.outcome(), levels)
        if isinstance(effect.outcome, Potential):
            raise self.error(f"{kind} sets the treatment itself, so its outcome takes no square brackets", start)
        if link := EFFECTS[kind]:
            start, wanted = self.at, f"'{link}', as in {kind}(X -> Y {link} {_LINK_EXAMPLES[link]})"
            if self.name(wanted) != link:
                raise self.error(f"expected {wanted}", start)
            effect = self.linked(effect)
        if not self.take("|"):
            return effect
        start, given = self.at, self.events()
        if any(isinstance(base(event.variable), Derived) for event in given):
            raise self.error("only an outcome can be an expression; give the group as events, as in Age>50", start)
        return replace(effect, given=given)

    def levels(self) -> tuple[str, str] | None:
        """Read the two states to compare, as in `: high vs low`, if they come next."""
        if not self.take(":"):
            return None
        first = self.state()
        if not self.match(_VERSUS):
            raise self.unexpected("'vs'")
        return first, self.state()

    def outcome(self) -> str:
        """Read what is averaged: a variable, a potential outcome, or an expression."""
        plain = _PLAIN_OUTCOME.match(self.text, self.at) or _INDICATOR.match(self.text, self.at)
        return self.variable() if plain else self.expression()

    def expression(self) -> str:
        """Read a comparison with a state, such as `Status=dead`, or any expression in some variables."""
        if found := self.match(_COMPARISON):
            relation = (found[2] or found[4]).replace("==", "=")
            return comparison_outcome(Event(Scanner(found[1]).name(), relation, word(found[3] or found[5])))
        if self._read_outcome is None:
            return self.name()
        outcome = self._read_outcome(self)
        if self.text.startswith("=", self.at):
            raise self.error("inside a longer expression, compare with ==, and quote a state, as in (S == 'dead')")
        return outcome

    def plain_variable(self) -> str:
        """Read a name, or an expression in braces."""
        if not self.take("{"):
            return self.name()
        outcome = self.expression()
        self.expect("}", "an operator or '}'")
        return outcome

    def linked(self, effect: Effect) -> Effect:
        """Read what follows an effect's linking word."""
        start = self.at
        if effect.kind == "QTE":
            return replace(effect, quantile=self.level())
        if effect.kind == "CDE":
            held = self.events()
            if any(isinstance(variable, Potential | Derived) or relation != "=" for variable, relation, _ in held):
                raise self.error("CDE sets each mediator to one state, with =", start)
            return replace(effect, held=held)
        others = [self.name()]
        if effect.kind == "LATE" and (relation := self.match(_RELATION)):
            if relation[0] not in ("<", "<=", ">", ">="):
                raise self.error("a cut-off takes <, <=, > or >=, as in LATE(X -> Y by Score>=50)", start)
            return replace(effect, others=tuple(others), threshold=Event(others[0], relation[0], self.state()))
        while self.take(","):
            others.append(self.name())
        return replace(effect, others=tuple(others), instrument_levels=self.levels() if effect.kind == "LATE" else None)

    def variable(self) -> str:
        """Read a variable, or a potential outcome such as `Y[X=1, M=M[X=0]]`."""
        name = self.plain_variable()
        if not self.take("["):
            return name
        settings: dict[str, str] = {}
        with self:
            while not self.take("]"):
                if settings:
                    self.expect(",", "',' or ']'")
                start, v = self.at, self.name()
                self.expect("=")
                before, state = self.at, self.state()
                if self.text.startswith("[", self.at):
                    self.at = before
                    if base(state := self.variable()) != v:
                        raise self.error(f"{quote(v)} can be set to a state, or to {quote(v)}[...]", before)
                if settings.setdefault(v, state) != state:
                    raise self.error(f"{quote(v)} is set twice", start)
        return Potential(name, settings.items())

    def context(self) -> tuple[Events, Events]:
        """Read the conditions and the interventions after a bar."""
        given: list[Event] = []
        do: dict[str, Event] = {}
        more = self.take("|")
        while more:
            start = self.at
            if self.text.startswith("do", start) and self.match(_DO):
                for event in self.events():
                    if (
                        isinstance(event.variable, Potential | Derived)
                        or event.relation not in ("=", ":=")
                        or do.setdefault(event.variable, event) != event
                    ):
                        raise self.error(
                            f"do() must set {quote(event.variable)} to one state, with =; or to a policy, with :=",
                            start,
                        )
                self.expect(")", "',' or ')'")
            else:
                given.append(self.event())
            more = self.take(",")
        return tuple(dict.fromkeys(given)), tuple(do.values())

    def events(self) -> Events:
        events = [self.event()]
        while self.take(","):
            events.append(self.event())
        return tuple(dict.fromkeys(events))

    def event(self) -> Event:
        if plain := self.match(_PLAIN_EVENT):  # the common case, `X=1`, takes one match
            return Event(word(plain[1]), "=", word(plain[2]))
        variable = self.variable()
        if self._read_policy and self.take(":="):
            policy = self._read_policy(self)
            return Event(variable, ":=" if isinstance(policy, Policy) else "=", policy)
        if relation := self.match(_RELATION):
            return Event(variable, "=" if relation[0] == "==" else relation[0], self.state())
        return Event(variable)


def _multiplied(factors: list[Expression]) -> Expression:
    return Product(tuple(factors)) if len(factors) > 1 else factors[0]
