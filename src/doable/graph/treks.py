"""The rank of a covariance matrix in almost every linear model on a diagram (Sullivant, Talaska & Draisma 2010)."""

from collections import deque
from collections.abc import Iterable

from doable.graph.graph import Graph

_Place = tuple[str, str]  # a variable, and the point of it that a trek has reached
_SOURCE, _SINK = ("", "source"), ("", "sink")


def generic_rank(graph: Graph, rows: Iterable[str], columns: Iterable[str]) -> int:
    """Count the most treks from `rows` to `columns` that share no node on the way up, and none on the way down."""
    steps: dict[_Place, set[_Place]] = {_SOURCE: {(v, "up") for v in rows}, _SINK: set()}
    for v in graph.nodes:
        steps[v, "up"], steps[v, "down"] = {(v, "above")}, {(v, "below")}
        steps[v, "above"] = {(v, "down"), *((parent, "up") for parent in graph.parents(v))}
        steps[v, "below"] = {(child, "down") for child in graph.children(v)}
    for a, b in graph.bidirected:
        steps[a, "above"].add((b, "down"))
        steps[b, "above"].add((a, "down"))
    for v in columns:
        steps[v, "below"].add(_SINK)
    rank = 0
    while _augment(steps):
        rank += 1
    return rank


def _augment(steps: dict[_Place, set[_Place]]) -> bool:
    """Find a path from the source to the sink and reverse its steps, as in a maximum flow; False if there is none."""
    earlier, queue = {_SOURCE: _SOURCE}, deque([_SOURCE])
    while queue and _SINK not in earlier:
        place = queue.popleft()
        for following in steps[place] - earlier.keys():
            earlier[following] = place
            queue.append(following)
    if (place := _SINK) not in earlier:
        return False
    while place != _SOURCE:
        steps[earlier[place]].remove(place)
        steps[place].add(earlier[place])
        place = earlier[place]
    return True
