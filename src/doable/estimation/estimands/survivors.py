"""Questions about those who are spared an event, written in terms of plain risks."""

from collections.abc import Set
from dataclasses import replace
from functools import partial

from doable.algebra.expression import (
    Addition,
    Event,
    Expression,
    Negation,
    Number,
    Probability,
    Quotient,
    Term,
    variables_of,
)
from doable.algebra.notation import events_text
from doable.core.errors import DoableError
from doable.core.names import base, inputs_of, names, timed
from doable.estimation.estimands.unrolling import Unrolling

_AS_DIGIT = {"no": "0", "false": "0", "yes": "1", "true": "1"}


def given_survival(node: Expression, times: Set[str]) -> Expression:
    """Write a probability given that one of some censored `times` had not come as a ratio of two."""
    if not isinstance(node, Term):
        return node.map(partial(given_survival, times=times))
    if set_times := times & {*variables_of(node.do)}:
        raise DoableError(f"{names(sorted(set_times))} is censored, so it can be an outcome, but not a treatment")
    if not (later := tuple(event for event in node.given if base(event.variable) in times)):
        return node
    if not isinstance(node, Probability) or not times >= {*inputs_of(variables_of(node.targets))}:
        raise DoableError(
            f"{events_text(later)} is censored, so it can only be a condition for a risk of the same time"
        )
    rest = replace(node, given=tuple(event for event in node.given if event not in later))
    return Quotient((replace(rest, targets=node.targets + later), replace(rest, targets=later)))


def with_events_as_digits(node: Expression, endings: Set[str]) -> Expression:
    """Spell the states of a long table's `endings` 0 and 1, however the table does."""
    if not isinstance(node, Term):
        return node.map(partial(with_events_as_digits, endings=endings))

    def spelled(event: Event) -> Event:
        is_ending = (timed(event.variable) or [None])[0] in endings
        return event._replace(state=_AS_DIGIT.get(str(event.state).casefold(), event.state)) if is_ending else event

    targets, given, do = (tuple(map(spelled, events)) for events in (node.targets, node.given, node.do))
    return replace(node, targets=targets, given=given, do=do)


def in_single_risks(node: Expression, unrolling: Unrolling) -> Expression:
    """Write survival of several events of a long table, and a risk among survivors, by the risk of each event."""
    if not isinstance(node, Probability):
        return node if isinstance(node, Term) else node.map(partial(in_single_risks, unrolling=unrolling))

    def is_event(event: Event, *states: str) -> bool:
        variable = unrolling.slices.variable_of(event.variable)
        return variable in unrolling.slices.events and event.relation == "=" and event.state in states

    spared = tuple(event for event in node.given if is_event(event, "0"))
    rest = replace(node, given=tuple(event for event in node.given if event not in spared))

    def risk(event: Event) -> Expression:
        return replace(rest, targets=(event._replace(state="1"),))

    def survival(events: tuple[Event, ...]) -> Expression:
        if len(events) == 1:
            return replace(rest, targets=events)
        return Addition((Number(1.0), *(Negation((risk(event),)) for event in events)))  # a unit has one event at most

    def variables(events: tuple[Event, ...]) -> set[str | None]:
        return {unrolling.slices.variable_of(event.variable) for event in events}

    def times(events: tuple[Event, ...]) -> set[str]:
        return {found[1] for event in events if (found := timed(event.variable))}

    targets = node.targets
    if len(times(targets)) != 1 or len(times(spared)) > 1:
        return node
    is_survival = all(is_event(event, "0") for event in targets)
    if not spared:
        return survival(targets) if is_survival else node
    if unrolling.place(targets[0].variable) < unrolling.place(spared[0].variable) or "t" in times(targets):
        return node
    if is_survival and variables(targets) == variables(spared):
        return Quotient((survival(targets), survival(spared)))
    if len(targets) == 1 and is_event(targets[0], "1") and variables(targets) <= variables(spared):
        earlier = next(event for event in spared if variables((event,)) == variables(targets))
        return Quotient((Addition((risk(targets[0]), Negation((risk(earlier),)))), survival(spared)))
    return node
