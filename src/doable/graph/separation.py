"""d-separation, also in a graph with the arrows into or out of some nodes cut."""

from collections.abc import Iterable, Set
from typing import Protocol

from doable.core.errors import DoableError
from doable.core.names import names
from doable.graph.graph import Graph, Names
from doable.graph.reach import GOAL, SEEN, UNSEEN, WALL, Reached


class HasGraph(Protocol):
    """Any kind of model."""

    @property
    def graph(self) -> Graph:
        """Its diagram."""


def graph_of(model: HasGraph) -> Graph:
    """Give a model's diagram."""
    try:
        return model.graph
    except AttributeError:
        raise DoableError(
            f"expected a model from doable.load(path) or doable.parse(text), not a {type(model).__name__}"
        ) from None


def disjoint(graph: Graph, *groups: Names) -> list[frozenset[str]]:
    """Turn each argument into a set of nodes, refusing a node that is in two of them."""
    sets = [graph.select(group) for group in groups]
    for i, later in enumerate(sets):
        for earlier in sets[:i]:
            if not later.isdisjoint(earlier):
                both = names(graph.sort(later & earlier))
                raise DoableError(f"{both} cannot be in two of the sets at once; keep the sets apart")
    return sets


def separated(graph: HasGraph, x: Names, y: Names, given: Names = ()) -> bool:
    """Tell whether `given` blocks every path between `x` and `y`.

    >>> collider = Graph(edges=[("A", "C"), ("B", "C")])
    >>> separated(collider, "A", "B"), separated(collider, "A", "B", given="C")
    (True, False)

    Pearl 2009, Definition 1.2.3. An end of `<->` is an arrowhead; an end of `--` is not.
    """
    diagram = graph_of(graph)
    x, y, given = disjoint(diagram, x, y, given)
    return not diagram.walk(x, UNSEEN, (given, SEEN), (y, GOAL)).goal


def connected(graph: Graph, y: Iterable[str], given: Iterable[str], do: Set[str]) -> Reached:
    """Follow the paths from `y` that are open given `given`, once `do` is set by intervention."""
    return graph.walk(y, UNSEEN, (given, SEEN), (do, WALL))
