"""Graphs that remember how they were learned."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from doable.core.names import quote
from doable.graph.graph import Edge, Graph
from doable.graph.pag import PAG

_WORTH_NAMING = 0.2


class Stability(NamedTuple):
    """The share of resamples in which a pair is `adjacent`, and in which its edge is `alike` the learned one."""

    adjacent: float
    alike: float


class Learned:
    """`method` was chosen for a `reason`. With a bootstrap, `stability` covers each pair that was ever adjacent."""

    method: str = ""
    reason: str = ""
    assumptions: Sequence[str] = ()
    warnings: Sequence[str] = ()
    stability: Mapping[Edge, Stability] = {}

    def to_dict(self: Any) -> dict[str, Any]:
        """Give the graph and its story as values that JSON can hold."""
        return {
            "nodes": list(self.nodes),
            "edges": [{"x": x, "arrow": arrow, "y": y} for (x, y), arrow in edges_of(self).items()],
            "stability": [{"x": x, "y": y, **own._asdict()} for (x, y), own in self.stability.items()],
            **{name: getattr(self, name) for name in ("method", "reason", "assumptions", "warnings")},
        }

    def describe(self: Any) -> str:
        """Write the graph as a diagram's text, with its story in comments."""
        notes = [f"Method: {self.method}. {self.reason}", *(f"Assumes: {own}" for own in self.assumptions)]
        notes += (f"Warning: {own}" for own in self.warnings)
        arrows = edges_of(self)
        notes += ["Stability: the share of resamples with the pair adjacent, and with this very edge."] * bool(
            self.stability
        )
        for (x, y), (adjacent, alike) in self.stability.items():
            if (x, y) in arrows:
                notes.append(f"  {adjacent:4.0%} {alike:4.0%}  {quote(x)} {arrows[x, y]} {quote(y)}")
            elif adjacent >= _WORTH_NAMING:
                notes.append(f"  {adjacent:4.0%}       {quote(x)} and {quote(y)}, which the graph does not join")
        return "\n".join([*(f"# {note}" for note in notes), str(self)])


class LearnedGraph(Graph, Learned):
    """A class of diagrams without hidden common causes."""


class LearnedPAG(PAG, Learned):
    """A class of diagrams that may have hidden common causes."""


def edges_of(graph: Graph | PAG) -> dict[Edge, str]:
    """Give each edge's arrow. The ends of a symmetric one are in the order of their names."""
    partial = isinstance(graph, PAG)
    symmetric = (("<->", graph.bidirected), ("@-@" if partial else "--", graph.undirected))
    found = dict.fromkeys(graph.edges, "->") | dict.fromkeys(getattr(graph, "half_directed", ()), "@->")
    return found | {(min(pair), max(pair)): arrow for arrow, pairs in symmetric for pair in pairs}
