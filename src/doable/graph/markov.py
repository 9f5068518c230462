"""What a graph says about dependence alone: blankets, the moral graph, and the graphs that say the same."""

from collections.abc import Iterator
from itertools import combinations

from doable.core.errors import DoableError
from doable.graph.graph import Edge, Graph, Names
from doable.graph.pattern import Pattern
from doable.graph.reach import SEEN, UNSEEN
from doable.graph.separation import HasGraph, graph_of
from doable.graph.separators import Nodes, moral_cliques


def markov_blanket(graph: HasGraph, nodes: Names) -> Nodes:
    """Give the fewest measured nodes that separate `nodes` from all the other measured ones."""
    diagram = graph_of(graph)
    nodes = diagram.select(nodes)
    return diagram.walk(nodes, SEEN, (diagram.latent | nodes, UNSEEN)).nodes - nodes - diagram.latent


def moral_graph(graph: HasGraph) -> Graph:
    """Join the nodes that are adjacent or linked by colliders alone, by undirected edges."""
    diagram = graph_of(graph).changed(latent=())
    cliques = moral_cliques(diagram, frozenset(diagram.nodes))
    edges = [pair for clique in cliques for pair in combinations(diagram.sort(clique), 2)]
    return Graph(diagram.nodes, undirected=edges, latent=graph.graph.latent)


def _colliders(graph: Graph) -> set[Edge]:
    """Give the arrows that meet another, from a node that is not adjacent."""
    pattern = Pattern(graph.nodes, list(graph.edges), list(graph.undirected))
    return {(a, v) for a, v in graph.edges if pattern.collides(a, v)}


def _without_hidden_causes(graph: HasGraph) -> Graph:
    if (diagram := graph_of(graph).project()).bidirected:
        raise DoableError("equivalence classes are for diagrams without hidden common causes; this one has some")
    return diagram


def equivalence_class(graph: HasGraph) -> Graph:
    """Give the CPDAG: an edge keeps its direction only if all graphs with the same independences agree on it.

    >>> print(equivalence_class(Graph(edges=[("A", "B"), ("B", "C"), ("D", "C")])))
    B -> C
    D -> C
    A -- B
    """
    diagram = _without_hidden_causes(graph)
    edges, loose = Pattern(diagram.nodes, diagram.edges, diagram.undirected).loosened().completed().lists()
    return diagram.changed(edges=edges, undirected=loose)


def equivalent_graphs(graph: HasGraph) -> Iterator[Graph]:
    """Yield, lazily, each DAG with the same independences. A graph with undirected edges keeps its arrows."""
    diagram = _without_hidden_causes(graph)
    return _members(diagram if diagram.undirected else equivalence_class(diagram))


def _members(graph: Graph) -> Iterator[Graph]:
    colliders = _colliders(graph)
    stack = [(list(graph.edges), list(graph.undirected))]
    while stack:
        edges, loose = Pattern(graph.nodes, *stack.pop()).completed().lists()
        if loose:
            a, b = loose.pop()
            stack += ([*edges, (b, a)], loose), ([*edges, (a, b)], loose)
            continue
        try:
            member = graph.changed(edges=edges, undirected=())
        except DoableError:  # the arrows that were given allow no DAG of this kind
            continue
        if _colliders(member) == colliders:
            yield member
