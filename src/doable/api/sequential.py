"""What to adjust for at each time of a diagram that repeats (Pearl & Robins 1995)."""

from collections.abc import Sequence

from doable.algebra.expression import Event, Probability, opened, variables_of
from doable.core.names import at_time
from doable.estimation.estimands.unrolling import Unrolling, times_without_data
from doable.graph.graph import Graph
from doable.graph.repeating import relative, slices_of
from doable.identification.strategies import is_exchangeable, sufficient_history

_MOST_PRUNED = 60  # variables of a history; to try each takes a separation for every treatment


def times_for(graph: Graph, outcomes: Sequence[str], others: Sequence[str]) -> tuple[str, ...]:
    """Count the times up to the last that is named; if no outcome has one, until each arrow has followed the others."""
    slices = slices_of(graph)
    for name in (*outcomes, *others):
        slices.require(name)
    asked = Probability(opened(outcomes or graph.nodes), opened(others))
    return times_without_data(asked, graph, max(slices.longest_lag, 1) + 2)


def at_the_last(name: str, times: Sequence[str]) -> str:
    """Put the last time in the place of `t`."""
    return at_time(found[0], times[-1]) if (found := relative(name)) and not found[1] else name


def sets_in_turn(
    graph: Graph, times: Sequence[str], x: Sequence[str], y: Sequence[str], exclude: Sequence[str]
) -> dict[str, list[str]] | None:
    """Give each treatment and censoring the variables that it adds to those adjusted for; None if none will do."""
    slices = slices_of(graph)
    asked = Probability(opened(y), do=tuple(Event(v, "=", "1") for v in x))
    if not slices.events.issuperset(filter(None, map(slices.variable_of, y))):  # a measurement needs its unit alive
        asked = Probability(asked.targets, do=(*asked.do, *(Event(at_time(v, "t"), "=", "0") for v in slices.events)))
    unrolling = Unrolling(graph, times, asked)
    term = unrolling.term(asked)
    treatments, outcomes = variables_of(term.do), variables_of(term.targets)
    unwanted = {unrolling.at(v, k) for v in exclude for k in range(len(times))}.difference(treatments, outcomes)
    unrolled = unrolling.graph.changed(latent=unrolling.graph.latent | unwanted)
    if (history := sufficient_history(unrolled, term, unrolling.nodes_by_time)) is None:
        return None
    for variable in reversed(history) if len(history) <= _MOST_PRUNED else ():
        is_needed = variable in (*treatments, *outcomes) or slices.variable_of(variable) in slices.events
        if not is_needed and is_exchangeable(unrolled, term, fewer := [v for v in history if v != variable], outcomes):
            history = fewer
    steps, new = {}, list[str]()
    for variable in history:
        if variable in treatments:
            steps[variable], new = new, []
        else:
            new.append(variable)
    return steps
