"""d-separation, also in a graph with the arrows into or out of some nodes cut."""

from collections.abc import Iterable, Set
from typing import Protocol

from doable.core.errors import DoableError
from doable.core.names import names
from doable.graph.graph import Graph, Names
from doable.graph.reach import SEEN, UNSEEN, WALL, Reached, connects
from doable.graph.repeating import USUAL_TIMES, first_times, slices_of

_COLLECTIONS = frozenset({set, frozenset, list, tuple})  # unlike an iterator, these can be read again to word an error


class HasGraph(Protocol):
    """Anything that has a causal diagram: a `Graph`, or any kind of model."""

    @property
    def graph(self) -> Graph:
        """Its diagram."""


def graph_of(model: object) -> Graph:
    """Give a model's diagram. One that repeats is unrolled over its first times, so that `A[3]` names a node."""
    graph = drawn_graph(model)
    return slices_of(graph).unrolled(first_times(USUAL_TIMES)) if graph.repeats else graph


def drawn_graph(model: object) -> Graph:
    """Give a model's diagram as it was drawn."""
    graph = getattr(model, "graph", None)
    if isinstance(graph, Graph):
        return graph
    from doable.graph.attributes import from_networkx, is_networkx  # it needs PAGs, which need this module

    if is_networkx(model):
        return drawn_graph(from_networkx(model))
    if graph is model is not None:
        raise DoableError(
            "a PAG stands for many diagrams, and this needs one; ask, check and adjustment_sets take a PAG"
        )
    raise DoableError(f"expected a model from doable.load(path) or doable.parse(text), not a {type(model).__name__}")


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
    """Test d-separation.

    Parameters
    ----------
    graph
        A diagram, or any model that has one. Both ends of `<->` are arrowheads, and neither end of `--` is.
    x, y, given
        Disjoint sets of variables, or single names.

    Returns
    -------
    bool
        Whether `given` blocks every path between `x` and `y`.

    Raises
    ------
    DoableError
        If a name is not a node, or is in two of the sets.

    References
    ----------
    Pearl 2009, Definition 1.2.3.

    Examples
    --------
    >>> import doable
    >>> collider = doable.parse("A -> C <- B")
    >>> doable.separated(collider, "A", "B"), doable.separated(collider, "A", "B", given="C")
    (True, False)
    """
    diagram = graph if type(graph) is Graph and not graph.repeats else graph_of(graph)
    x = (x,) if isinstance(x, str) else x if type(x) in _COLLECTIONS else diagram.select(x)
    y = (y,) if isinstance(y, str) else y if type(y) in _COLLECTIONS else diagram.select(y)
    given = (given,) if isinstance(given, str) else given if type(given) in _COLLECTIONS else diagram.select(given)
    try:
        found = connects(diagram.adjacency, x, y, given)
    except (KeyError, TypeError):
        found = None
    if found is None:  # check the arguments, which raises an error or drops a name repeated within one set
        found = connects(diagram.adjacency, *disjoint(diagram, x, y, given))
    return not found


def connected(graph: Graph, y: Iterable[str], given: Iterable[str], do: Set[str]) -> Reached:
    """Follow the paths from `y` that are open given `given`, once `do` is set by intervention."""
    return graph.walk(y, UNSEEN, (given, SEEN), (do, WALL))
