"""What a graph says about dependence alone: blankets, the moral graph, and the graphs that say the same."""

from collections.abc import Iterator
from itertools import combinations

from doable.core.errors import DoableError
from doable.graph.graph import Edge, Graph, Names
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


class _Pattern:
    """A partly directed graph, open to change."""

    def __init__(self, nodes: tuple[str, ...], edges: list[Edge], loose: list[Edge]) -> None:
        self.nodes = nodes
        self.parents, self.children, self.loose = ({v: set[str]() for v in nodes} for _ in range(3))
        for a, b in edges:
            self.parents[b].add(a)
            self.children[a].add(b)
        for a, b in loose:
            self.loose[a].add(b)
            self.loose[b].add(a)

    def adjacent(self, a: str, b: str) -> bool:
        return b in self.loose[a] or b in self.parents[a] or b in self.children[a]

    def forced(self, a: str, b: str) -> bool:
        """Tell whether one of Meek's (1995) four rules directs a -- b as a -> b."""
        beside = [c for c in self.parents[b] if self.adjacent(a, c)]
        return (
            any(not self.adjacent(c, b) for c in self.parents[a])
            or not self.children[a].isdisjoint(self.parents[b])
            or any(not self.adjacent(c, d) for c, d in combinations(self.loose[a].intersection(beside), 2))
            or any(d != b and not self.adjacent(d, b) for c in beside for d in self.parents[c] & self.loose[a])
        )

    def completed(self) -> "_Pattern":
        """Direct every edge that the rules force."""
        stack = [(a, b) for a in self.nodes for b in self.loose[a]]
        while stack:
            a, b = stack.pop()
            if b in self.loose[a] and self.forced(a, b):
                self.loose[a].remove(b)
                self.loose[b].remove(a)
                self.parents[b].add(a)
                self.children[a].add(b)
                stack += [pair for u in (a, b, *self.children[b]) for w in self.loose[u] for pair in ((u, w), (w, u))]
        return self

    def lists(self) -> tuple[list[Edge], list[Edge]]:
        edges = [(a, b) for a in self.nodes for b in sorted(self.children[a])]
        return edges, [(a, b) for a in self.nodes for b in sorted(self.loose[a]) if a < b]


def _colliders(graph: Graph) -> set[Edge]:
    """Give the arrows that meet another, from a node that is not adjacent."""
    pattern = _Pattern(graph.nodes, list(graph.edges), list(graph.undirected))
    return {(a, v) for a, v in graph.edges if any(b != a and not pattern.adjacent(a, b) for b in graph.parents(v))}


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
    fixed = _colliders(diagram)
    loose = [*diagram.undirected, *(edge for edge in diagram.edges if edge not in fixed)]
    edges, loose = _Pattern(diagram.nodes, list(fixed), loose).completed().lists()
    return diagram.changed(edges=edges, undirected=loose)


def equivalent_graphs(graph: HasGraph) -> Iterator[Graph]:
    """Yield, lazily, each DAG with the same independences. A graph with undirected edges keeps its arrows."""
    diagram = _without_hidden_causes(graph)
    return _members(diagram if diagram.undirected else equivalence_class(diagram))


def _members(graph: Graph) -> Iterator[Graph]:
    colliders = _colliders(graph)
    stack = [(list(graph.edges), list(graph.undirected))]
    while stack:
        edges, loose = _Pattern(graph.nodes, *stack.pop()).completed().lists()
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
