"""How a question is read where some cells do not apply: they have a state of their own, which `do` leaves alone."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import partial

from doable.algebra.expression import Effect, Event, Events, Expectation, Expression, Quantile, Term, variables_of
from doable.core.names import base, inputs_of, names, quote
from doable.core.notes import Note, assumption, warning
from doable.data.dataset import Dataset
from doable.estimation.estimands.estimand import Estimand
from doable.estimation.plans import NoEstimator, Reread
from doable.graph.graph import Graph
from doable.graph.separation import separated
from doable.imputation.inapplicable import OWN_STATE, Rule, Rules, find_rules, in_words, with_arrows

_OF_THE_TREATED = ("ATT", "ATU", "PN", "PS")  # effects that are about those who had some treatment
_MEDIATED = ("NDE", "NIE", "IDE", "IIE")

_FLAG = assumption(
    "missingness_indicator",
    "{variables} is empty wherever {states}, which the diagram does not draw as its cause; so those cells are gaps.",
)
_ARROWS = assumption("implied_arrows", "What makes a cell apply is taken as a cause: the diagram gains {arrows}.")
_UNDEFINED = warning(
    "does_not_apply",
    "There is no value, as {variables} does not apply where {rule}, and {part} takes in such units. Hold {indicator} "
    "at another state, as in E[{variables} | do({other})] or CDE(... with {other}); or ask among those with {other}.",
)


def read_rules(data: Dataset, estimand: Estimand, used: Collection[str], notes: list[Note]) -> tuple[Rules, set[str]]:
    """Give the rules for the cells that do not apply, and the variables that only flag an outcome's gaps.

    Raise `Reread` if the rules for the `used` variables change the diagram or the question.
    """
    diagram = estimand.diagram
    measured = replace(data, columns={v: column for v, column in data.columns.items() if v in diagram.index})
    rules = find_rules(measured, diagram)
    outcomes = inputs_of(base(v) for term in estimand.question.terms() for v in variables_of(term.targets))
    flags = {r.indicator for v in outcomes for r in rules.get(v, ()) if _is_flag(r.indicator, rules, measured, diagram)}
    for variable, its_rules in list(rules.items()):
        if flagged := [rule for rule in its_rules if rule.indicator in flags]:
            notes.append(_FLAG.about(variable, states=in_words(flagged)))
            rules[variable] = [rule for rule in its_rules if rule not in flagged]
    rules = {variable: its_rules for variable, its_rules in rules.items() if its_rules}
    relevant = {variable: its_rules for variable, its_rules in rules.items() if variable in used}
    notes += [OWN_STATE.about(variable, states=in_words(its_rules)) for variable, its_rules in relevant.items()]
    reading = partial(_reread, relevant, data)
    if relevant and reading(diagram, estimand.asked)[:2] != (diagram, estimand.asked):
        raise Reread(f"{names(relevant)} does not always apply, which this call cannot allow for", reading)
    return rules, flags


def _reread(rules: Rules, data: Dataset, diagram: Graph, question: Expression) -> tuple[Graph, Expression, list[Note]]:
    redrawn = with_arrows(diagram, {v: its_rules for v, its_rules in rules.items() if v in diagram.index})
    arrows = [f"{quote(a)} -> {quote(b)}" for a, b in redrawn.edges if a not in diagram.parents(b)]
    return redrawn, _Reader(rules, data).read(question), [_ARROWS.about(arrows=", ".join(arrows))] * bool(arrows)


def _is_flag(indicator: str, rules: Rules, data: Dataset, diagram: Graph) -> bool:
    """Tell whether, by the diagram, the cells that an indicator empties have the same values whatever its state."""
    emptied = {v for v, its_rules in rules.items() if any(rule.indicator == indicator for rule in its_rules)}
    later = diagram.descendants([indicator])
    others = data.columns.keys() - emptied - later
    return later.isdisjoint(emptied) and separated(diagram, [indicator], emptied, others)


class _Reader:
    """Writes into a question that a variable has one of its usual states only where it applies."""

    def __init__(self, rules: Rules, data: Dataset) -> None:
        self._rules, self._data = rules, data

    def read(self, node: Expression) -> Expression:
        if isinstance(node, Effect):
            return self._effect(node)
        if isinstance(node, Term):
            return self._term(node, isinstance(node, Expectation))
        if isinstance(node, Quantile):
            for term in node.terms():
                self._term(term, averaged=True)
        return node.map(self.read)

    def _effect(self, effect: Effect) -> Effect:
        seen = [*variables_of(effect.given), *[effect.treatment] * (effect.kind in _OF_THE_TREATED)]
        effect = replace(effect, given=self._where_they_apply(seen, effect.given, effect.held, effect))
        measured = [effect.outcome, *(effect.others if effect.kind in _MEDIATED else ())]
        self._require_applying(measured, effect.held + effect.given, effect)
        return effect

    def _term(self, term: Term, averaged: bool) -> Term:
        if term.counterfactual:
            self._require_applying(variables_of(term.targets + term.given), term.do + term.given, term)
            return term
        term = replace(term, given=self._where_they_apply(variables_of(term.given), term.given, term.do, term))
        if averaged:
            self._require_applying(variables_of(term.targets), term.do + term.given, term)
            return term
        targets = self._where_they_apply(variables_of(term.targets), term.targets, term.do + term.given, term)
        return replace(term, targets=targets)

    def _open_rules(self, variables: Iterable[str], events: Events) -> list[tuple[str, Rule]]:
        """List the rules of some variables that some events leave possible."""
        rules = [(v, rule) for v in inputs_of(map(base, variables)) for rule in self._rules.get(v, ())]
        return [(v, rule) for v, rule in rules if not any(excludes(event, rule, self._data) for event in events)]

    def _where_they_apply(self, variables: Iterable[str], events: Events, fixed: Events, part: Expression) -> Events:
        """Add to some events that some variables apply. Their indicators may not be open, or among the `fixed`."""
        for variable, rule in self._open_rules(variables, events + fixed):
            if rule.indicator in variables_of(fixed) or Event(rule.indicator) in events:
                raise self._undefined(variable, rule, part)
            events = tuple(dict.fromkeys([*events, self._otherwise(rule)]))
        return events

    def _require_applying(self, variables: Iterable[str], events: Events, part: Expression) -> None:
        for variable, rule in self._open_rules(variables, events):
            raise self._undefined(variable, rule, part)

    def _otherwise(self, rule: Rule) -> Event:
        others = [state for state in self._data[rule.indicator].domain.states if state != rule.state]
        return Event(rule.indicator, "=", others[0]) if len(others) == 1 else Event(rule.indicator, "!=", rule.state)

    def _undefined(self, variable: str, rule: Rule, part: Expression) -> NoEstimator:
        taken = [other.state for other in self._rules[variable] if other.indicator == rule.indicator]
        state = next(state for state in self._data[rule.indicator].domain.states if state not in taken)
        other = rule._replace(state=state)
        return NoEstimator(
            _UNDEFINED.about(variable, rule=rule, part=part, indicator=quote(rule.indicator), other=other)
        )


def excludes(event: Event, rule: Rule, data: Dataset) -> bool:
    """Tell whether an event rules out the state in which a rule holds."""
    if event.variable != rule.indicator or event.state is None:
        return False
    domain = data[rule.indicator].domain
    return not domain.where(event.relation, event.state)[domain.index(rule.state)]
