"""The one search behind ancestors, districts, separation and adjustment.

A walk is at a node, having come in by an arrowhead or by a tail. The node's *gate* says along which
edges a walk may come in, and along which it may then leave. Each question about a graph is a choice
of gates (Shachter 1998, "Bayes-Ball"; van der Zander, Liśkiewicz & Textor 2019).
"""

from array import array
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import NamedTuple, TypeAlias

from doable.core.compiler import Kernel

Gates: TypeAlias = "array[int]"

# The kinds of step.
TO_CHILD, TO_PARENT, TO_SPOUSE, TO_NEIGHBOUR = 1, 2, 4, 8
ANY = 15
_REVERSED = {TO_CHILD: TO_PARENT, TO_PARENT: TO_CHILD, TO_SPOUSE: TO_SPOUSE, TO_NEIGHBOUR: TO_NEIGHBOUR}
HEAD_HERE = TO_PARENT | TO_SPOUSE  # the edge has an arrowhead at the node being left
HEAD_THERE = TO_CHILD | TO_SPOUSE  # ... at the node being entered
TAIL_HERE = ANY ^ HEAD_HERE


def gate(enter: int = ANY, after_tail: int = 0, after_head: int = 0) -> int:
    """Build a gate from the steps that may enter a node and those that may follow."""
    return after_tail | after_head << 4 | enter << 8


WALL = gate(enter=0)  # not in the graph
END = gate()  # reached, but not passed
GOAL = END | 1 << 12  # ends the whole search
UP = gate(ANY, TO_PARENT, TO_PARENT)
DOWN = gate(ANY, TO_CHILD, TO_CHILD)
OPEN = gate(ANY, ANY, ANY)
UNSEEN = gate(ANY, ANY, TAIL_HERE)  # passes unless it is a collider
SEEN = gate(ANY, 0, HEAD_HERE)  # passes only as a collider


def without_arrows_in(node_gate: int) -> int:
    """Change a gate as if the edges with an arrowhead at its node were gone."""
    return node_gate & ~gate(HEAD_THERE, HEAD_HERE, HEAD_HERE)


def without_arrows_out(node_gate: int) -> int:
    """Change a gate as if the arrows from its node to its children were gone."""
    return node_gate & ~gate(TO_PARENT, TO_CHILD, TO_CHILD)


class Adjacency(NamedTuple):
    """`flat[flat[v]:flat[v + 1]]` lists node v's steps, each as `neighbour << 4 | kind`."""

    nodes: tuple[str, ...]
    position: Mapping[str, int]
    flat: "array[int]"
    spare: "list[tuple[Gates, array[int]]]"  # gates and queues for `connects` to use again


def _spread(flat: "array[int]", gates: "array[int]", queue: "array[int]", end: int) -> int:
    """Extend `queue[:end]`, a list of `node << 1 | came in by an arrowhead`; give its length, negated at a goal.

    Bits 13 and 14 of a gate record that its node was entered by a tail and by an arrowhead.
    """
    for i in range(end):
        gates[queue[i] >> 1] |= 1 << 13
    done = 0
    while done < end:
        v = queue[done] >> 1
        exits = gates[v] >> 4 * (queue[done] & 1) & ANY
        done += 1
        if not exits:
            continue
        for i in range(flat[v], flat[v + 1]):
            step = flat[i]
            w = step >> 4
            head = (step | step >> 2) & 1
            there = gates[w]
            if step & exits & there >> 8 and not there >> 13 + head & 1:
                gates[w] = there | 1 << 13 + head
                queue[end] = w << 1 | head
                end += 1
                if there >> 12 & 1:
                    return -end
    return end


def _spread_and_tidy(flat: "array[int]", gates: "array[int]", queue: "array[int]", end: int) -> bool:
    """Tell whether a goal is reached, and leave the gates that were passed as UNSEEN."""
    end = _spread(flat, gates, queue, end)
    for i in range(abs(end)):
        gates[queue[i] >> 1] = UNSEEN
    return end < 0


_SPREAD = Kernel("the graph search", _spread)
_CONNECTS = Kernel("the test of separation", _spread_and_tidy, _spread)


class Reached:
    """Where a search went. Its start counts as entered by a tail."""

    def __init__(self, graph: Adjacency, gates: "Gates", queue: "array[int]", end: int) -> None:
        self._graph, self._gates, self._queue = graph, gates, queue
        self._end = abs(end)
        self.goal = end < 0

    @cached_property
    def nodes(self) -> frozenset[str]:
        """The nodes reached."""
        names = self._graph.nodes
        return frozenset([names[state >> 1] for state in self._queue[: self._end]])

    @cached_property
    def by_head(self) -> frozenset[str]:
        """The nodes reached through an arrowhead."""
        names = self._graph.nodes
        return frozenset([names[state >> 1] for state in self._queue[: self._end] if state & 1])

    def trail(self, starts: int) -> list[tuple[str, int, str]]:
        """Give the steps of a shortest walk to the goal, from one of the first `starts` nodes."""
        names, _, flat, _ = self._graph
        turn = {state: i for i, state in enumerate(self._queue[: self._end])}
        steps, state = [], self._queue[self._end - 1]
        while turn[state] >= starts:
            ways = [
                (turn[before], before, kind)
                for back in flat[flat[state >> 1] : flat[(state >> 1) + 1]]
                if bool((kind := _REVERSED[back & ANY]) & HEAD_THERE) == state & 1
                for before in (back >> 4 << 1, back >> 4 << 1 | 1)
                if before in turn and kind & self._gates[before >> 1] >> 4 * (before & 1) & self._gates[state >> 1] >> 8
            ]
            _, before, kind = min(ways)
            steps.append((names[before >> 1], kind, names[state >> 1]))
            state = before
        return steps[::-1]


def lay(graph: Adjacency, default: "int | Gates", exceptions: Iterable[tuple[Iterable[str], int]]) -> "Gates":
    """Give every node a gate: `default`, but for the exceptions, of which the last wins."""
    nodes, position, _, _ = graph
    gates = array("H", (default,)) * len(nodes) if isinstance(default, int) else default[:]
    for members, own in exceptions:
        for v in members:
            gates[position[v]] = own
    return gates


def search(graph: Adjacency, start: Iterable[str], gates: "Gates") -> Reached:
    """Follow every walk from the distinct nodes `start` that the gates allow, in linear time."""
    nodes, position, flat, _ = graph
    queue = array("I", (0,)) * (2 * len(nodes))
    end = 0
    for v in start:
        queue[end] = position[v] << 1
        end += 1
    spread = _SPREAD.loaded or _SPREAD.worth(1e-7 * len(flat))
    return Reached(graph, gates, queue, spread(flat, gates, queue, end))


def connects(graph: Adjacency, x: Iterable[str], y: Iterable[str], given: Iterable[str]) -> bool | None:
    """Tell whether a path from `x` to `y` is open; None if a node is named twice.

    This is `search` without its set-up, so that it costs only as much as the part of the graph that it touches.
    """
    nodes, position, flat, spare = graph
    try:
        gates, queue = spare.pop()
    except IndexError:
        gates, queue = lay(graph, UNSEEN, ()), array("I", (0,)) * (2 * len(nodes))
    marked = []
    for members, own in ((given, SEEN), (y, GOAL)):
        for v in members:
            if gates[i := position[v]] != UNSEEN:
                return None
            gates[i] = own
            marked.append(i)
    end = 0
    for v in x:
        if gates[i := position[v]] != UNSEEN:
            return None
        gates[i] |= 1 << 13
        queue[end] = i << 1
        end += 1
    # This is called in loops, so it is compiled sooner than its time alone would justify.
    found = (_CONNECTS.loaded or _CONNECTS.worth(2e-8 * len(nodes) ** 3))(flat, gates, queue, end)
    for i in marked:
        gates[i] = UNSEEN
    spare.append((gates, queue))
    return found
