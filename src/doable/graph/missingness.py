"""What the nodes `missing(X)` of a diagram say as a whole."""

from collections.abc import Iterable

from doable.core.names import inputs_of
from doable.graph.graph import Graph
from doable.graph.separation import separated


def is_at_random(graph: Graph) -> bool:
    """Tell whether, in the sample, the gaps are independent of the variables that have them, given the others."""
    if not (nodes := frozenset(graph.missing.values())):
        return True
    if not graph.descendants(nodes) <= nodes:
        return False
    gappy = {v for v in graph.observed if not graph.missing.keys().isdisjoint(inputs_of([v]))}
    hidden = graph.latent.intersection(graph.missing)  # the input of an outcome that is an expression
    given = graph.marked("selected").union(graph.observed) - gappy - nodes
    return separated(graph, nodes, gappy | hidden, given)


def without_missing(graph: Graph, variables: Iterable[str]) -> Graph:
    """Remove the nodes of some variables' gaps, which leaves those gaps at random."""
    nodes = {graph.missing[v] for v in variables if v in graph.missing}
    return graph.changed(
        nodes=[v for v in graph.nodes if v not in nodes],
        edges=[edge for edge in graph.edges if nodes.isdisjoint(edge)],
        bidirected=[edge for edge in graph.bidirected if nodes.isdisjoint(edge)],
        undirected=[edge for edge in graph.undirected if nodes.isdisjoint(edge)],
    )
