"""Paths, and why each is open or blocked."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from itertools import pairwise

from doable.core.names import quote
from doable.graph.graph import Graph, Names
from doable.graph.reach import (
    ANY,
    GOAL,
    HEAD_HERE,
    HEAD_THERE,
    SEEN,
    TO_CHILD,
    TO_NEIGHBOUR,
    TO_PARENT,
    TO_SPOUSE,
    UNSEEN,
    gate,
)
from doable.graph.separation import HasGraph, disjoint, graph_of

Steps = Sequence[tuple[str, int, str]]
_ARROWS = {TO_CHILD: "->", TO_PARENT: "<-", TO_SPOUSE: "<->", TO_NEIGHBOUR: "--"}


@dataclass(frozen=True)
class Path:
    """A path with an arrow between each two `nodes`.

    `kind` is "causal" if all its arrows point forward, "back-door" if it starts with an arrowhead, and
    "non-causal" otherwise. `why` says what blocks it, or what keeps it open.
    """

    nodes: tuple[str, ...]
    arrows: tuple[str, ...]
    kind: str
    open: bool
    why: str

    @property
    def text(self) -> str:
        """The path in the diagram language."""
        return quote(self.nodes[0]) + "".join(
            f" {a} {quote(v)}" for a, v in zip(self.arrows, self.nodes[1:], strict=True)
        )

    def __str__(self) -> str:
        return f"{self.text}  ({self.kind}, {'open' if self.open else 'blocked'}: {self.why})"


def _judged(steps: Steps, given: Set[str], above: Set[str]) -> Path:
    """Describe a path. `above` holds `given` and its ancestors."""
    blocks, openings = [], []
    for (_, into, v), (_, out, _) in pairwise(steps):
        if not (into & HEAD_THERE and out & HEAD_HERE):
            blocks += [f"{quote(v)} is given, and is no collider"] * (v in given)
        elif v not in above:
            blocks.append(f"{quote(v)} is a collider, and neither it nor an effect of it is given")
        else:
            openings.append(f"{'the' if v in given else 'an effect of the'} collider {quote(v)} is given")
    kinds = [kind for _, kind, _ in steps]
    kind = "causal" if set(kinds) == {TO_CHILD} else "back-door" if kinds[0] & HEAD_HERE else "non-causal"
    why = "; ".join(blocks or openings) or "nothing on it is given or a collider"
    return Path((steps[0][0], *(v for _, _, v in steps)), tuple(map(_ARROWS.__getitem__, kinds)), kind, not blocks, why)


def paths(graph: HasGraph, x: Names, y: Names, given: Names = ()) -> Iterator[Path]:
    """Yield, lazily, every path from `x` to `y` that meets `x` only at its start.

    >>> graph = Graph(edges=[("W", "X"), ("W", "Y"), ("X", "Y")])
    >>> [(path.text, path.kind, path.open) for path in paths(graph, "X", "Y", given="W")]
    [('X -> Y', 'causal', True), ('X <- W -> Y', 'back-door', False)]
    """
    diagram = graph_of(graph)
    x, y, given = disjoint(diagram, x, y, given)
    above = diagram.ancestors(given)
    return (_judged(steps, given, above) for start in diagram.sort(x) for steps in _simple(diagram, start, x, y))


def _simple(graph: Graph, start: str, walls: Set[str], goals: Set[str]) -> Iterator[Steps]:
    """Search in depth. A node that led nowhere stays shut until the way changes (Johnson 1975)."""
    steps: list[tuple[str, int, str]] = []
    shut, on_path = set(walls), set(walls)
    waiting: dict[str, set[str]] = {}
    stack, fruitful = [(start, iter(sorted(graph.steps(start))))], [False]
    while stack:
        v, options = stack[-1]
        if step := next(options, None):
            if (w := step[1]) not in shut:
                steps.append((v, step[0], w))
                shut.add(w)
                on_path.add(w)
                stack.append((w, iter(sorted(graph.steps(w)))))
                fruitful.append(w in goals)
                if w in goals:
                    yield list(steps)
            continue
        stack.pop()
        if not stack:
            return
        steps.pop()
        on_path.remove(v)
        if fruitful.pop():
            fruitful[-1] = True
            reopened = [v]
            while reopened:
                if (u := reopened.pop()) in shut and u not in on_path:
                    shut.remove(u)
                    reopened += waiting.pop(u, ())
        else:
            for _, w in graph.steps(v):
                waiting.setdefault(w, set()).add(v)


def open_path(graph: HasGraph, x: Names, y: Names, given: Names = ()) -> Path | None:
    """Find one open path in linear time; None if `given` separates `x` from `y`."""
    diagram = graph_of(graph)
    x, y, given = disjoint(diagram, x, y, given)
    reached = diagram.walk(diagram.sort(x), UNSEEN, (given, SEEN), (x, gate(0, ANY)), (y, GOAL))
    if not reached.goal:
        return None
    # A walk reaches the effect of a collider and comes back; cutting such loops leaves an open path.
    walk = reached.trail(len(x))
    last = {v: i for i, (v, _, _) in enumerate(walk)}
    steps = [walk[0]]
    while steps[-1][2] in last:
        steps.append(walk[last[steps[-1][2]]])
    return _judged(steps, given, diagram.ancestors(given))
