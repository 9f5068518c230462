"""The g-formula of a strategy as a product over time, whose length does not grow with the number of times."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from string import ascii_lowercase
from typing import NamedTuple

from doable.algebra.expression import (
    Addition,
    Event,
    Events,
    Expectation,
    Expression,
    Negation,
    Number,
    Probability,
    Product,
    Sum,
    Term,
    Value,
    opened,
    variables_of,
)
from doable.algebra.notation import events_text
from doable.algebra.policies import policies_of, reads_natural_value
from doable.algebra.shorthand import Abbreviation, ProductOverTime, spans
from doable.api.results.answer import Answer, Unrolled
from doable.core.names import Derived, at_time, inputs_of, listing, quote, timed
from doable.graph.graph import Graph
from doable.graph.repeating import Slices, relative, slices_of
from doable.identification.derivation import filled

_PAST = Event(Abbreviation("past"))
_MOST_LISTED = 200  # a definition of the past that left something out would be wrong


class Equation(NamedTuple):
    """A `term` of the question, its `formula`, and `remarks` that explain the notation."""

    term: Term
    formula: Expression
    remarks: list[str]


class GFormula(NamedTuple):
    """A question as an `outline` in its terms, unless it is a single term, and the `equations` for those."""

    outline: Expression | None
    equations: list[Equation]

    def lines(self) -> list[str]:
        """Write the outline and the equations, each on a line, with their remarks."""
        lines = [f"{self.outline}, where"] if self.outline else []
        for term, formula, remarks in self.equations:
            lines += f"{term} = {formula}", *remarks
        return lines


def g_formula(answer: Answer) -> GFormula | None:
    """Write an answer on a diagram that repeats by the g-formula; None if that is not what identifies it."""
    unrolled, graph = answer.unrolled, answer.graph
    if unrolled is None or not unrolled.histories or not isinstance(graph, Graph):
        return None
    pairs = zip(unrolled.outline.terms(), unrolled.terms, strict=True)
    named = [replace(asked, targets=term.targets) for asked, term in pairs]
    letters = _letters(named, unrolled)
    equations: dict[Term, Equation] = {}
    for asked, term, history in zip(named, unrolled.terms, unrolled.histories, strict=True):
        writer = _Writer(asked, term, history, unrolled.times, slices_of(graph), letters)
        if not writer.is_in_time_order():
            return None
        equations.setdefault(writer.asked, writer.equation())
    outline = None if isinstance(unrolled.outline, Term) else filled(unrolled.outline, named)
    return GFormula(outline, list(equations.values()))


def _letters(terms: Sequence[Term], unrolled: Unrolled) -> dict[str, str]:
    """Choose a letter for the state of each treatment that repeats, if it is open or if the terms differ only in it."""
    settings = [e for term in terms for e in term.do if e.relation == "=" and relative(e.variable)]
    free = {e.variable for e in settings if e.state is None}
    varied = {e.variable for e in settings if any(e not in term.do for term in terms)}
    rests = {
        replace(term, do=tuple(Event(e[0]) if e[0] in varied and e in settings else e for e in term.do))
        for term in terms
    }
    is_alike = len(rests) == len(set(unrolled.histories)) == 1
    states = {event.state for term in terms for event in term.events}
    unused = (letter for letter in ascii_lowercase if letter not in states)
    return dict(zip(sorted(free | varied if is_alike else free), unused, strict=False))


class _Writer:
    """Writes a `term` over its `history`. It was `asked` with names such as `A[t]`, some of which have `letters`."""

    def __init__(
        self,
        asked: Term,
        term: Term,
        history: Sequence[str],
        times: Sequence[str],
        slices: Slices,
        letters: Mapping[str, str],
    ) -> None:
        self._term, self._history, self._times, self._slices = term, history, times, slices
        self._policies, self._natural = policies_of(term), reads_natural_value(term)
        self._held = {event.variable for event in term.given if event.relation == "="}

        def lettered(event: Event, key: str) -> Event:
            is_lettered = key in letters and any(e[:2] == (key, "=") for e in asked.do)
            return Event(event.variable, "=", letters[key]) if is_lettered else event

        self.asked = replace(asked, do=tuple(lettered(event, event.variable) for event in asked.do))
        apart = variables_of(asked.do)  # a time that is set by name keeps its own state
        fixed = (event for event in term.do if event.variable not in self._policies)
        self._settings = {e[0]: e if e[0] in apart else lettered(e, _at(e[0], "t")) for e in fixed}
        self._events = [v for v in history if slices.variable_of(v) in slices.events and v not in self._settings]
        self._groups: list[tuple[str | None, list[str]]] = [(None, [])]  # the fixed variables, and then each slice
        for node in history:
            if (found := timed(node)) and found[1] != self._groups[-1][0]:
                self._groups.append((found[1], []))
            self._groups[-1][1].append(node)

    def is_in_time_order(self) -> bool:
        """Tell whether the history runs slice by slice, with the conditions before all treatments."""
        term, history, times = self._term, self._history, [time for time, _ in self._groups[1:]]
        first = next((i for i, v in enumerate(history) if v in variables_of(term.do)), len(history))
        targets = variables_of(term.targets)
        return (
            len(times) > 1
            and times == [time for time in self._times if time in times]
            and all(timed(v) for _, nodes in self._groups[1:-1] for v in nodes)
            and set(inputs_of(variables_of(term.given))) <= set(history[:first])
            and set(inputs_of(targets)).isdisjoint(inputs_of(variables_of(term.do + term.given)))
            and (isinstance(term, Expectation) or not any(isinstance(v, Derived) for v in targets))
        )

    def equation(self) -> Equation:
        """Give the formula, with the remarks that it needs."""
        term, ending = self._term, self._ending()
        spared = self._events if ending else []  # to have no event by the end is to have none at each time
        targets = () if ending or isinstance(term, Expectation) else term.targets
        unsummed = {*self._settings, *self._held, *spared, *variables_of(targets)}
        over = opened([*(v for v in self._history if v not in unsummed), *map(_natural, self._natural)])
        over = spans(over + tuple(event for event in targets if event.state is not None), self._times)
        outcome = [Value(term.outcome)] if isinstance(term, Expectation) and not ending else []
        formula = _product([*outcome, *self._all_factors(spared)])
        formula = Sum(over, formula) if over else formula
        if ending == "1":
            formula = Addition((Number(1), Negation((formula,))))
        return Equation(self.asked, formula, list(self._remarks(spared)))

    def _ending(self) -> str | None:
        """Give the state, 0 or 1, that the term asks of the only kind of event; None for any other term."""
        (variable, relation, state), *others = self._term.targets
        kinds = set(map(self._slices.variable_of, self._events))
        if others or len(kinds) != 1 or variable != self._events[-1] or not self._held.isdisjoint(self._events):
            return None
        return (
            "1" if isinstance(self._term, Expectation) else state if relation == "=" and state in ("0", "1") else None
        )

    def _state(self, node: str, spared: Collection[str]) -> Event:
        return self._settings.get(node) or (Event(node, "=", "0") if node in spared else Event(node))

    def _all_factors(self, spared: Collection[str]) -> Iterator[Expression]:
        """Yield the factors of the fixed variables, and then one product for each run of times that look alike."""
        (_, fixed), *slices = self._groups
        yield from self._factors(fixed, (), spared)
        for factors, run in groupby(slices, lambda group: self._factors(group[1], (_PAST,), spared, "t")):
            (first, nodes), *rest = run
            if rest and factors:
                yield ProductOverTime(str(first), str(rest[-1][0]), _product(factors))
            else:
                yield from self._factors(nodes, (_PAST,), spared)

    def _factors(
        self, nodes: Sequence[str], past: Events, spared: Collection[str], time: str | None = None
    ) -> list[Expression]:
        """Give the chance of each run of variables that are not set, and of each state that a policy gives."""
        factors: list[Expression] = []
        earlier: list[Event] = []
        block: list[Event] = []

        def close(*natural: Event) -> None:
            if block or natural:
                factors.append(Probability((*block, *natural), (*earlier, *self._term.given, *past)))
            earlier.extend(block)
            block.clear()

        for node in (v for v in nodes if v not in self._held):
            event = self._state(node, spared)._replace(variable=_at(node, time))
            if node in self._settings or node in self._policies:
                close(*[Event(_natural(event.variable))] * (node in self._natural))
                factors += [Value(_chance(event.variable))] * (node in self._policies)
                earlier.append(event)
            else:
                block.append(event)
        close()
        return factors

    def _remarks(self, spared: Collection[str]) -> Iterator[str]:
        def listed(nodes: Sequence[str]) -> list[str]:
            events = spans([self._state(v, spared) for v in nodes if v not in self._held], self._times)
            return [events_text((event,)) for event in events]

        fixed, earlier = listed(self._groups[0][1]), listed([v for _, nodes in self._groups[1:-1] for v in nodes])
        parts = [", ".join(fixed)] * bool(fixed) + [f"the earlier times of {listing(earlier, _MOST_LISTED)}"] * bool(
            earlier
        )
        yield f"past stands for {' and '.join(parts) or 'nothing'}"
        for variable, policy in policies_of(self.asked).items():
            yield f"{_chance(variable)} is the chance that {quote(variable)} := {policy} gives that state"
            if variable in policy.inputs:
                yield f"{_natural(variable)} is the value that it would have had, which the policy reads"
        if self._events and not spared:
            yield "after an event, each variable keeps its state"


def _at(node: str, time: str | None) -> str:
    return at_time(found[0], time) if time and (found := timed(node)) else node


def _natural(node: str) -> Abbreviation:
    stem, bracket, time = node.rpartition("[") if timed(node) else (quote(node), "", "")
    return Abbreviation(f"{stem}*{bracket}{time}")


def _chance(node: str) -> Abbreviation:
    return Abbreviation(f"g({quote(node)})")


def _product(factors: Sequence[Expression]) -> Expression:
    return factors[0] if len(factors) == 1 else Product(tuple(factors))
