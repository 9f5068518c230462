"""Diagrams that repeat, drawn as a few slices in the order of time."""

from collections.abc import Collection, Iterable, Mapping, Sequence, Set
from dataclasses import replace
from itertools import pairwise

from doable.algebra.expression import mentioned, variables_of
from doable.algebra.policies import policies_of
from doable.api.results.answer import Answer
from doable.core.errors import DoableError
from doable.core.names import at_time, base, inputs_of, timed
from doable.graph.attributes import Link
from doable.graph.graph import Graph, Names
from doable.graph.repeating import Slices, first_times, relative, slices_of
from doable.render.diagram import GAP, Grid, diagram
from doable.render.panels import Drawing
from doable.render.roles import Roles, asked_variables, directed_links, effect_roles, glowing, open_links

MOST_SLICES = 6  # that fit across a page
_STEP, _BETWEEN = 0.9, 0.6  # in widths of a node: from a cause to its effect within a slice, and between two slices
_USUAL_NAME = 6  # characters


def model_diagram(graph: Graph, marks: Mapping[str, Names | None]) -> Drawing:
    """Draw the first slices of a diagram. The `marks` are its treatments, its outcomes and what is adjusted for."""
    slices = slices_of(graph)
    chosen = [graph.marked(mark) if nodes is None else _names(nodes) for mark, nodes in marks.items()]
    named = [v for nodes in chosen for v in nodes]
    for name in named:
        slices.require(name)
    times = _times_for(slices, named)
    unrolled = _unrolled(slices, times)
    x, y, adjusted = (_spread(nodes, when) for nodes, when in zip(chosen, (times, times[-1:], times), strict=True))
    shown = _shown(slices, times, named)
    return _drawing(slices, unrolled, times, shown, _roles(slices, unrolled, x, y, adjusted, shown), goes_on=True)


def answer_diagram(graph: Graph, answer: Answer) -> Drawing:
    """Draw the slices that matter to an answer: the first, those that it names, and those up to its outcome."""
    slices, named, asked = slices_of(graph), inputs_of(mentioned(answer.question)), answer.unrolled
    all_times = asked.times if asked else _times_for(slices, named)
    if asked:
        x = {v for term in asked.terms for v in variables_of(term.do) if slices.variable_of(v) not in slices.censoring}
        y = {base(v) for term in asked.terms for v in inputs_of(variables_of(term.targets))}
        x |= {v for v in asked_variables(asked.outline)[0] if not relative(v)}
    else:
        treatments, outcomes, _ = asked_variables(answer.question)
        x, y = _spread(treatments, all_times), _spread(outcomes, all_times[-1:])
    given = asked_variables(answer.question)[2]
    ends = [all_times.index(found[1]) if (found := timed(v)) else len(all_times) - 1 for v in y]
    ends += [all_times.index(found[1]) for v in x | given if (found := timed(v))]
    times = all_times[: max(*ends, min(slices.longest_lag, len(all_times) - 1)) + 1]
    unrolled, shown = _unrolled(slices, times), _shown(slices, times, named)
    histories = {v for history in (asked.histories if asked else ()) for v in history}
    read = {
        v for term in (asked.terms if asked else ()) for policy in policies_of(term).values() for v in policy.inputs
    }
    adjusted = {v for v in histories | given | read if slices.variable_of(v) not in slices.events | slices.censoring}
    roles = _roles(slices, unrolled, x, y - x, adjusted if histories else given, shown)
    roles.labels["adjusted"] = "adjusted for, time by time" if histories else "given"
    if histories:  # a strategy's own criterion has found every back door closed
        roles.links = {link: "closed" if role == "biasing" else role for link, role in roles.links.items()}
    if hedge := answer.witness and answer.witness.hedge:
        roles.highlighted = glowing(unrolled, unrolled.index.keys() & hedge.outer)
    return _drawing(slices, unrolled, times, shown, roles, goes_on=len(times) < len(all_times))


def marked_diagram(graph: Graph, roles: Roles, times: Sequence[str] = ()) -> Drawing:
    """Draw some roles over all of a few `times`, with the arrows that events and censoring imply.

    Without times, the slices are those that the roles need, and a name such as `L[t-1]` counts from the last.
    """
    slices = slices_of(graph)
    if times:
        return _drawing(slices, slices.unrolled(times), times, times, roles, goes_on=False)
    named = [v for link in roles.links for v in link[::2]]
    times = _times_for(slices, named)
    moved = {v: at_time(found[0], times[-1 - found[1]]) if (found := relative(v)) else v for v in named}
    roles = replace(roles, links={(moved[a], arrow, moved[b]): role for (a, arrow, b), role in roles.links.items()})
    shown = _shown(slices, times, moved.values())
    return _drawing(slices, _unrolled(slices, times), times, shown, roles, goes_on=True)


def _unrolled(slices: Slices, times: Sequence[str]) -> Graph:
    """Repeat the arrows that were drawn. Of those that an ending implies, add only that an event lasts."""
    graph = slices.unrolled(times, endings=False)
    lasting = [(at_time(v, a), at_time(v, b)) for v in sorted(slices.events) for a, b in pairwise(times)]
    return graph.changed(edges=[*graph.edges, *lasting])


def _names(nodes: Names) -> list[str]:
    return [nodes] if isinstance(nodes, str) else list(nodes)


def _spread(nodes: Iterable[str], times: Sequence[str]) -> set[str]:
    """Put each name such as `A[t]` at some times."""
    return {at_time(found[0], time) if (found := relative(v)) else v for v in nodes for time in times}


def _times_for(slices: Slices, named: Collection[str]) -> tuple[str, ...]:
    """Count from 0 until each arrow has been seen twice, and each name has its time."""
    lags = [found[1] for v in named if (found := relative(v))]
    exact = [at[1] for v in named if not relative(v) and (at := timed(v))]
    for time in (time for time in exact if not time.isdigit()):
        raise DoableError(f"without a table the times are 0, 1, 2 and so on, so there is no time {time}")
    return first_times(max(3, slices.longest_lag + 2, *(n + 1 for n in (*lags, *map(int, exact)))))


def _shown(slices: Slices, times: Sequence[str], named: Iterable[str]) -> list[str]:
    """Choose the last time, those from which it has an arrow, those that are `named`, and the first two."""
    last, pairs = len(times) - 1, slices.graph.edges + slices.graph.bidirected
    lags = sorted({abs(a[1] - b[1]) for pair in pairs if (a := relative(pair[0])) and (b := relative(pair[1]))})
    needed = {last, *(last - lag for lag in lags if lag <= last)}  # so that every arrow is seen
    wanted = [times.index(found[1]) for v in named if (found := timed(v)) and found[1] in times]
    for k in (0, max(last - 1, 0), *wanted, *([1] if last < MOST_SLICES else [])):
        if len(needed) < MOST_SLICES and k <= last:
            needed.add(k)
    needed |= {k for k in range(last) if {k - 1, k + 1} <= needed}  # a gap of one saves no room
    return [times[k] for k in sorted(needed)]


def _roles(slices: Slices, graph: Graph, x: Set[str], y: Set[str], adjusted: Set[str], shown: Collection[str]) -> Roles:
    """Mark the back doors of each treatment, given only what came before it (Pearl & Robins 1995)."""
    roles, y = effect_roles(graph, x, frozenset(), adjusted - y), y - x
    roles.nodes |= dict.fromkeys(y, "outcome")
    if not (x and y):
        return roles
    place = {v: k for k, v in enumerate(graph.nodes)}
    when = {v: (place[v] - len(slices.fixed)) // len(slices.variables) if timed(v) else -1 for v in graph.nodes}
    last = max(when[v] for v in graph.ancestors(y))
    held = x | {v for v in graph.nodes if slices.variable_of(v) in slices.censoring and when[v] <= last}
    events = {v for v in graph.nodes if slices.variable_of(v) in slices.events}
    selected, known = graph.marked("selected") - y, (adjusted | held | events) - y
    closed, biasing = set[Link](), set[Link]()
    for treatment in (v for v in held - y if not (found := timed(v)) or found[1] in shown):
        after, now = graph.descendants([treatment]), max(when[v] for v in graph.ancestors([treatment]))
        past = {v for v in known - after if when[v] <= now}
        cut = graph.mutilated(into=held - past - {treatment}, out_of=[treatment])
        closed |= open_links(cut, {treatment}, y, (past & held) | selected)
        biasing |= open_links(cut, {treatment}, y, past | selected)
    roles.links = dict.fromkeys(closed, "closed") | dict.fromkeys(biasing, "biasing")
    roles.links |= dict.fromkeys(directed_links(graph.mutilated(into=x), x, y, frozenset()), "causal")
    return roles


def _drawing(
    slices: Slices, unrolled: Graph, times: Sequence[str], shown: Sequence[str], roles: Roles, goes_on: bool
) -> Drawing:
    """Draw the `shown` slices of a diagram that is unrolled over some `times`."""
    merged = _alike(slices, unrolled, roles)
    nodes = [*merged, *(at_time(v, time) for time in shown for v in slices.variables)]
    kept = set(nodes)
    graph = Graph(
        nodes,
        [pair for pair in unrolled.edges if kept.issuperset(pair)],
        [pair for pair in unrolled.bidirected if kept.issuperset(pair)],
        latent=unrolled.latent & kept,
    )
    roles = Roles(
        {v: role for v, role in roles.nodes.items() if v in kept},
        {link: role for link, role in roles.links.items() if kept.issuperset(link[::2])},
        {part for part in roles.highlighted if kept.issuperset([part] if isinstance(part, str) else part[::2])},
        roles.labels,
    )
    captions = dict.fromkeys(slices.events, "event") | dict.fromkeys(slices.censoring, "censoring")
    captioned = {at_time(v, time): caption for v, caption in captions.items() for time in shown}
    cells, bands = _cells(slices, unrolled, times, shown, merged, goes_on)
    return diagram(graph, roles, grid=Grid(cells, bands, merged, captioned))


def _alike(slices: Slices, graph: Graph, roles: Roles) -> dict[str, list[str]]:
    """Group the fixed variables that have the same arrows and marks, under the first of each group."""
    apart = {v for link, role in roles.links.items() if role in ("failure", "repair") for v in link[::2]}
    apart |= {v for pair in graph.bidirected for v in pair}
    groups: dict[object, list[str]] = {}
    for v in slices.fixed:
        arrows = frozenset(graph.parents(v)), frozenset(graph.children(v))
        key = arrows, v in graph.latent, roles.nodes.get(v), v in roles.highlighted
        groups.setdefault(v if v in apart else key, []).append(v)
    return {members[0]: members for members in groups.values()}


def _cells(
    slices: Slices, graph: Graph, times: Sequence[str], shown: Sequence[str], fixed: Iterable[str], goes_on: bool
) -> tuple[dict[str, complex], list[tuple[float, float, str]]]:
    """Give each node a column and a row, and each slice and each gap its first and last column and its heading.

    A variable keeps its row. Within a slice, causes stand to the left of their effects.
    """
    now = {at_time(v, times[-1]): v for v in slices.variables}
    one = Graph(slices.variables, [(now[a], now[b]) for a, b in graph.edges if a in now and b in now])
    order = sorted(slices.variables, key=lambda v: (v not in slices.latent, one.depth[v], v not in slices.censoring))
    narrowing = min(_USUAL_NAME / max(map(len, now)), 1)  # long names need no longer arrows
    step, between, width = _STEP * narrowing, 1 + _BETWEEN * narrowing, max(one.depth.values())
    cells, bands, column = dict[str, complex](), list[tuple[float, float, str]](), 0.0
    for time, following in zip(shown, [*shown[1:], None], strict=True):
        cells |= {at_time(v, time): complex(column + one.depth[v] * step, row) for row, v in enumerate(order)}
        bands.append((column, column + width * step, "time " + time.strip('"')))
        column += width * step + between
        if goes_on if following is None else times.index(following) > times.index(time) + 1:
            bands.append((column - between / 4, column - between / 4, GAP))
            column += between / 2
    end = column - between
    repeated = [v for v in graph.nodes if slices.variable_of(v)]
    late = graph.descendants(repeated) - graph.ancestors(repeated)
    above = [v for v in fixed if v not in late and v not in graph.latent]
    below = [v for v in fixed if v not in late and v in graph.latent]
    for side, start, way in ((above, -1.0, -1), (below, len(order), 1)):
        heights = {v: len(graph.descendants([v]).intersection(side)) for v in side}  # causes stand further out
        for level, height in enumerate(sorted(set(heights.values()))):
            row = [v for v in side if heights[v] == height]
            cells |= {v: complex(end * (i + 0.5) / len(row), start + way * level) for i, v in enumerate(row)}
    after = sorted((v for v in fixed if v in late), key=graph.rank.__getitem__)
    cells |= {v: complex(column + i, (len(order) - 1) / 2 + i % 2) for i, v in enumerate(after)}
    return cells, bands
