"""The causal diagram."""

from array import array
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from heapq import heappop, heappush
from itertools import chain, combinations
from math import isfinite
from types import MappingProxyType

from doable.core.display import Displayed
from doable.core.errors import DoableError, unknown_variable
from doable.core.names import WORD, Derived, in_quotes, indicated, indicator, quote, spell, timed
from doable.graph import reach

Edge = tuple[str, str]
Positions = Mapping[str, tuple[float, float]]
Names = str | Iterable[str]
ENDING_MARKS = ("event", "censoring")  # of variables that repeat, and whose 1 ends a unit's rows
MARKS = ("exposure", "outcome", "adjusted", "selected", *ENDING_MARKS)
_KEYWORDS = frozenset({"latent", "strict", "dag", "pdag", "mag", "pag", "graph", "digraph"})
_CYCLE_END = 20  # the nodes shown at each end of a long cycle, so that its message stays a few lines


class Undirected(DoableError):
    """The answer depends on the direction of an undirected edge."""


class Graph(Displayed):
    """A causal diagram: an immutable mixed graph whose directed edges form no cycle.

    It can hold a DAG, an ADMG (with bidirected edges) or a CPDAG (with undirected edges). `doable.parse` builds
    one from text, and `str()` gives that text back. Graphs are equal if their nodes, edges, latent nodes and
    marks are.

    Parameters
    ----------
    nodes
        The nodes. Those that an edge or `latent` mentions are added.
    edges
        Directed edges, as (cause, effect).
    bidirected
        Pairs with an unmeasured common cause, `A <-> B`.
    undirected
        Pairs joined by an edge of unknown direction, `A -- B`.
    latent
        The nodes that are not measured.
    marks
        The nodes with each of dagitty's marks: `"exposure"`, `"outcome"`, `"adjusted"` and `"selected"`.
    positions
        Where to draw some nodes, as (x, y) with y growing downward.

    Raises
    ------
    DoableError
        If the directed edges form a cycle, or an edge joins a node to itself.

    Examples
    --------
    >>> import doable
    >>> graph = doable.Graph(edges=[("X", "M"), ("M", "Y")], bidirected=[("X", "Y")])
    >>> print(graph)
    X -> M
    M -> Y
    X <-> Y
    >>> graph == doable.parse("X -> M -> Y; X <-> Y")
    True
    """

    def __init__(
        self,
        nodes: Iterable[str] = (),
        edges: Iterable[Edge] = (),
        bidirected: Iterable[Edge] = (),
        undirected: Iterable[Edge] = (),
        latent: Iterable[str] = (),
        marks: Mapping[str, Iterable[str]] = MappingProxyType({}),
        positions: Positions = MappingProxyType({}),
    ) -> None:
        edges, bidirected, undirected, latent = list(edges), list(bidirected), list(undirected), list(latent)
        ends = chain.from_iterable(chain(edges, bidirected, undirected))
        self._nodes = tuple(dict.fromkeys(chain(nodes, ends, latent)))
        if not_names := [v for v in self._nodes if not isinstance(v, str)]:
            raise unknown_variable(not_names[0], ())
        self.index = {v: i for i, v in enumerate(self._nodes)}
        self._edges = tuple(dict.fromkeys((a, b) for a, b in edges))
        self._bidirected = self._symmetric(bidirected, "<->")
        self._undirected = self._symmetric(undirected, "--")
        self._latent = frozenset(latent)
        self._marks = {mark: self.select(marks.get(mark, ())) for mark in MARKS}
        self._positions = {v: _point(v, at) for v, at in positions.items() if v in self.index}
        self._parents, self._children = self._grouped((b, a) for a, b in self._edges), self._grouped(self._edges)
        self._order = self._topological_order()
        directed = set(self._edges if self._undirected else ())
        for a, b in self._undirected:
            if (a, b) in directed or (b, a) in directed:
                raise DoableError(f"{quote(a)} and {quote(b)} are joined by both -> and --; keep one")

    @property
    def nodes(self) -> tuple[str, ...]:
        """All nodes, latent ones included, in the order of first mention."""
        return self._nodes

    @property
    def edges(self) -> tuple[Edge, ...]:
        """The directed edges, as (cause, effect)."""
        return self._edges

    @property
    def bidirected(self) -> tuple[Edge, ...]:
        """The pairs that share a hidden cause."""
        return self._bidirected

    @property
    def undirected(self) -> tuple[Edge, ...]:
        """The pairs joined by an edge whose direction is unknown."""
        return self._undirected

    @property
    def latent(self) -> frozenset[str]:
        """The nodes that are not measured."""
        return self._latent

    @property
    def positions(self) -> Positions:
        """Where some nodes are drawn, as (x, y) with y growing downward. Equality ignores them."""
        return MappingProxyType(self._positions)

    @property
    def order(self) -> tuple[str, ...]:
        """The nodes in topological order: causes before their effects."""
        return self._order

    @property
    def graph(self) -> "Graph":
        """The graph itself, so that a diagram can be passed wherever a model can."""
        return self

    @cached_property
    def observed(self) -> tuple[str, ...]:
        """The nodes that are measured."""
        return tuple(v for v in self._nodes if v not in self._latent)

    @cached_property
    def missing(self) -> Mapping[str, str]:
        """Each variable X that has a node `missing(X)`, with that node. It is 1 where X's cell is empty."""
        nodes = [v for v in self._nodes if v.startswith("missing(")]
        return {found[1]: v for v in nodes if (found := indicated(v))}

    @cached_property
    def repeats(self) -> bool:
        """Whether some variable, such as `L[t]`, has a node at each time."""
        return any(found[1][0] == "t" for v in self._nodes if v.endswith("]") and (found := timed(v)))

    def require_indicated(self) -> None:
        """Refuse a node `missing(X)` that can say nothing of a measured variable X; internal."""
        for variable, node in self.missing.items():
            if variable not in self.index:
                others = [v for v in self._nodes if v not in self.missing.values()]
                raise DoableError(f"{node} is about no variable of the diagram: {unknown_variable(variable, others)}")
            if variable in self._latent:
                raise DoableError(f"{quote(variable)} is latent, so it is always missing; remove {node} or the mark")
            if variable in self.missing.values():
                raise DoableError(f"{variable} is always known, so it has no gaps; remove {node}")
            if node in self._latent:
                raise DoableError(f"{node} cannot be latent, as every row shows whether it has {quote(variable)}")
            if node in self._marks["selected"]:
                raise DoableError(
                    f"{node} cannot be selected; if rows with gaps were left out, write {node} -> S; S [selected]"
                )

    @cached_property
    def rank(self) -> Mapping[str, int]:
        """Each node's place in `order`."""
        return {v: i for i, v in enumerate(self._order)}

    @cached_property
    def depth(self) -> Mapping[str, int]:
        """The length of the longest directed path into each node."""
        depth: dict[str, int] = {}
        for v in self._order:
            depth[v] = 1 + max(map(depth.__getitem__, self._parents[v]), default=-1)
        return depth

    def marked(self, mark: str) -> frozenset[str]:
        """Give the nodes that have one of dagitty's marks.

        Parameters
        ----------
        mark
            `"exposure"`, `"outcome"`, `"adjusted"` or `"selected"`.

        Returns
        -------
        frozenset of str
            The marked nodes.

        Examples
        --------
        >>> import doable
        >>> doable.parse("X [exposure]; X -> Y").marked("exposure")
        frozenset({'X'})
        """
        return self._marks[mark]

    def parents(self, node: str) -> tuple[str, ...]:
        """Give the direct causes of a node.

        Parameters
        ----------
        node
            A node's name.

        Returns
        -------
        tuple of str
            Its parents, in the order of the edges.

        Examples
        --------
        >>> import doable
        >>> doable.parse("W -> {X Y}; X -> Y").parents("Y")
        ('W', 'X')
        """
        try:
            return self._parents[node]
        except KeyError:
            raise unknown_variable(node, self._nodes) from None

    def children(self, node: str) -> tuple[str, ...]:
        """Give the direct effects of a node.

        Parameters
        ----------
        node
            A node's name.

        Returns
        -------
        tuple of str
            Its children, in the order of the edges.

        Examples
        --------
        >>> import doable
        >>> doable.parse("W -> {X Y}; X -> Y").children("W")
        ('X', 'Y')
        """
        try:
            return self._children[node]
        except KeyError:
            raise unknown_variable(node, self._nodes) from None

    def ancestors(self, nodes: Names) -> frozenset[str]:
        """Give some nodes and all their causes.

        Parameters
        ----------
        nodes
            One name or several.

        Returns
        -------
        frozenset of str
            The nodes themselves, and every node with a directed path to one of them.

        Examples
        --------
        >>> import doable
        >>> sorted(doable.parse("A -> B -> C").ancestors("B"))
        ['A', 'B']
        """
        return self.walk(self.select(nodes), reach.UP).nodes

    def descendants(self, nodes: Names) -> frozenset[str]:
        """Give some nodes and all their effects.

        Parameters
        ----------
        nodes
            One name or several.

        Returns
        -------
        frozenset of str
            The nodes themselves, and every node with a directed path from one of them.

        Examples
        --------
        >>> import doable
        >>> sorted(doable.parse("A -> B -> C").descendants("B"))
        ['B', 'C']
        """
        return self.walk(self.select(nodes), reach.DOWN).nodes

    def select(self, nodes: Names) -> frozenset[str]:
        """Turn one name or several into a set of nodes.

        Parameters
        ----------
        nodes
            One name or several.

        Returns
        -------
        frozenset of str
            The same names.

        Raises
        ------
        DoableError
            If a name is not a node. The message suggests the nearest one.

        Examples
        --------
        >>> import doable
        >>> doable.parse("Age -> Y").select("Age")
        frozenset({'Age'})
        """
        named = [nodes] if isinstance(nodes, str) or not isinstance(nodes, Iterable) else list(nodes)
        for node in named:
            if not isinstance(node, str) or node not in self.index:
                raise self._unknown(node)
        return frozenset(named)

    def _unknown(self, node: object) -> DoableError:
        found = timed(node) if isinstance(node, str) else None
        alike = [v for v in self._nodes if found and (timed(v) or "-")[0] == found[0]]
        if len(alike) < 2 or self.repeats:
            return unknown_variable(node, self._nodes)
        return DoableError(
            f"the diagram is unrolled from {alike[0]} to {alike[-1]}, and has no {node}; name one of those times, or "
            "unroll it further with graph.unrolled(times)"
        )

    def unrolled(self, times: int) -> "Graph":
        """Write a diagram that repeats out, with a node for each variable and time.

        Parameters
        ----------
        times
            The number of times, which count from 0.

        Returns
        -------
        Graph
            An event or a censoring is a cause of all that it ends.

        Examples
        --------
        >>> import doable
        >>> doable.parse("L[t-1] -> L[t]").unrolled(3).edges
        (('L[0]', 'L[1]'), ('L[1]', 'L[2]'))
        """
        from doable.graph.repeating import first_times, slices_of

        if not self.repeats:
            raise DoableError("this diagram has no variable that repeats, such as L[t]")
        return slices_of(self).unrolled(first_times(times))

    def sort(self, nodes: Iterable[str]) -> tuple[str, ...]:
        """Put nodes in topological order.

        Parameters
        ----------
        nodes
            Names of nodes.

        Returns
        -------
        tuple of str
            The nodes as they come in `order`.

        Examples
        --------
        >>> import doable
        >>> doable.parse("C -> B -> A").sort({"A", "C"})
        ('C', 'A')
        """
        return tuple(sorted(nodes, key=self.rank.__getitem__))

    def walk(
        self, start: Iterable[str], gates: "int | reach.Gates", *exceptions: tuple[Iterable[str], int]
    ) -> reach.Reached:
        """Run the search of `doable.graph.reach`; internal. Exceptions give nodes another gate, and the last wins."""
        adjacency = self.adjacency
        return reach.search(adjacency, start, reach.lay(adjacency, gates, exceptions))

    @cached_property
    def adjacency(self) -> reach.Adjacency:
        """The edges as flat arrays for `doable.graph.reach`; internal."""
        index = self.index
        links: list[list[int]] = [[] for _ in self._nodes]
        for pairs, forth, back in (
            (self._edges, reach.TO_CHILD, reach.TO_PARENT),
            (self._bidirected, reach.TO_SPOUSE, reach.TO_SPOUSE),
            (self._undirected, reach.TO_NEIGHBOUR, reach.TO_NEIGHBOUR),
        ):
            for a, b in pairs:
                i, j = index[a], index[b]
                links[i].append(j << 4 | forth)
                links[j].append(i << 4 | back)
        flat = array("I", [len(links) + 1])
        for steps in links:
            flat.append(flat[-1] + len(steps))
        flat.extend(chain.from_iterable(links))
        return reach.Adjacency(self._nodes, index, flat, [])

    def changed(
        self,
        *,
        nodes: Iterable[str] | None = None,
        edges: Iterable[Edge] | None = None,
        bidirected: Iterable[Edge] | None = None,
        undirected: Iterable[Edge] | None = None,
        latent: Iterable[str] | None = None,
        marks: Mapping[str, Iterable[str]] | None = None,
        positions: Positions | None = None,
    ) -> "Graph":
        """Copy the graph with some of its parts replaced.

        Parameters
        ----------
        nodes, edges, bidirected, undirected, latent, marks, positions
            As for `Graph`. A part that is left out stays as it is.

        Returns
        -------
        Graph
            The new graph.

        Examples
        --------
        >>> import doable
        >>> print(doable.parse("X -> Y").changed(bidirected=[("X", "Y")]))
        X -> Y
        X <-> Y
        """
        return Graph(
            self._nodes if nodes is None else nodes,
            self._edges if edges is None else edges,
            self._bidirected if bidirected is None else bidirected,
            self._undirected if undirected is None else undirected,
            self._latent if latent is None else latent,
            self._marks if marks is None else marks,
            self._positions if positions is None else positions,
        )

    def mutilated(self, into: Names = (), out_of: Names = ()) -> "Graph":
        """Remove the edges into some nodes and out of others, as the rules of the do-calculus do.

        Parameters
        ----------
        into
            Nodes that lose every edge with an arrowhead at them, bidirected ones included, as under `do()`.
        out_of
            Nodes that lose the arrows to their children.

        Returns
        -------
        Graph
            The mutilated graph, with the same nodes.

        Examples
        --------
        >>> import doable
        >>> print(doable.parse("W -> {X Y}; X -> Y").mutilated(into="X"))
        W -> Y
        X -> Y
        """
        into, out_of = self.select(into), self.select(out_of)
        return self.changed(
            edges=[(a, b) for a, b in self._edges if b not in into and a not in out_of],
            bidirected=[pair for pair in self._bidirected if into.isdisjoint(pair)],
        )

    def with_derived(self, outcomes: Iterable[Derived]) -> "Graph":
        """Add each outcome that is an expression as a child of its inputs, latent if one of those is; internal."""
        if not (new := [outcome for outcome in outcomes if outcome not in self.index]):
            return self
        edges = [(v, outcome) for outcome in new for v in outcome.inputs]
        hidden = {outcome for v, outcome in edges if v in self._latent}
        return self.changed(edges=[*self._edges, *edges], latent=self._latent | hidden)

    def with_selection_on(self, nodes: Iterable[str]) -> "Graph":
        """Move the mark of some selected nodes X to a new child of each, `selected(X)`; internal."""
        if not (children := {v: indicator("selected", v) for v in self.sort(nodes)}):
            return self
        selected = self._marks["selected"].difference(children).union(children.values())
        nodes, edges = [*self._nodes, *children.values()], [*self._edges, *children.items()]
        return self.changed(nodes=nodes, edges=edges, marks=self._marks | {"selected": selected})

    def steps(self, node: str) -> list[tuple[int, str]]:
        """List a node's edges as (kind of step in `doable.graph.reach`, node at the other end); internal."""
        flat, i = self.adjacency.flat, self.index[node]
        return [(step & reach.ANY, self._nodes[step >> 4]) for step in flat[flat[i] : flat[i + 1]]]

    def require_directions(self, nodes: Iterable[str]) -> None:
        """Raise `Undirected` if an undirected edge touches an ancestor of `nodes`; internal."""
        causes = self.ancestors(nodes) if self._undirected else frozenset()
        for a, b in self._undirected:
            if a in causes or b in causes:
                raise Undirected(f"The answer may depend on the direction of {quote(a)} -- {quote(b)}; give it one.")

    def project(self) -> "Graph":
        """Give the latent projection: the latent nodes are replaced by the edges that they imply.

        Returns
        -------
        Graph
            A graph over the measured nodes, with the same d-separations among them. A directed path through latent
            nodes becomes `->`, and a latent common cause `<->`.

        Raises
        ------
        DoableError
            If an undirected edge touches a latent node.

        References
        ----------
        Verma & Pearl 1990.

        Examples
        --------
        >>> import doable
        >>> print(doable.parse("latent U; U -> {X Y}; X -> Y").project())
        X -> Y
        X <-> Y
        """
        if not self._latent:
            return self
        for a, b in self._undirected:
            if a in self._latent or b in self._latent:
                raise DoableError(f"{quote(a)} -- {quote(b)} touches a latent node; give it a direction")
        # A measured node stands for itself, and a latent one for the measured nodes that it reaches by latent ones.
        stands_for: dict[str, tuple[str, ...]] = {}
        for v in reversed(self._order):
            below = (w for child in self._children[v] for w in stands_for[child])
            stands_for[v] = tuple(dict.fromkeys(below)) if v in self._latent else (v,)
        edges = [(a, w) for a, b in self._edges if a not in self._latent for w in stands_for[b]]
        confounded = [(u, w) for a, b in self._bidirected for u in stands_for[a] for w in stands_for[b] if u != w]
        for v in self._nodes:
            if self._latent.isdisjoint(self._parents[v]):
                confounded += combinations(stands_for[v], 2)
        marks = {mark: nodes - self._latent for mark, nodes in self._marks.items()}
        return Graph(self.observed, edges, confounded, self._undirected, marks=marks, positions=self._positions)

    def _symmetric(self, pairs: list[Edge], arrow: str) -> tuple[Edge, ...]:
        """Store each unordered pair once, with its nodes in the graph's order."""
        for a, b in pairs:
            if a == b:
                raise DoableError(f"{quote(a)} {arrow} {quote(a)} joins a node to itself; remove it")
        return tuple(dict.fromkeys((a, b) if self.index[a] < self.index[b] else (b, a) for a, b in pairs))

    def _grouped(self, pairs: Iterable[Edge]) -> dict[str, tuple[str, ...]]:
        """Group the second nodes of some pairs by the first."""
        lists: dict[str, list[str]] = {v: [] for v in self._nodes}
        for a, b in pairs:
            lists[a].append(b)
        return {v: tuple(ends) for v, ends in lists.items()}

    def _topological_order(self) -> tuple[str, ...]:
        """Sort by Kahn's algorithm, breaking ties by first mention, or raise an error that shows a cycle."""
        waiting = {v: len(parents) for v, parents in self._parents.items()}
        ready = [i for i, v in enumerate(self._nodes) if not waiting[v]]
        order = []
        while ready:
            order.append(self._nodes[heappop(ready)])
            for child in self._children[order[-1]]:
                waiting[child] -= 1
                if not waiting[child]:
                    heappush(ready, self.index[child])
        if len(order) == len(self._nodes):
            return tuple(order)
        # Every unsorted node has an unsorted parent, so following parents must close a cycle.
        node, trail = next(v for v in self._nodes if waiting[v]), dict[str, int]()
        while node not in trail:
            trail[node] = len(trail)
            node = next(parent for parent in self._parents[node] if waiting[parent])
        cycle = [quote(v) for v in (node, *reversed(list(trail)[trail[node] :]))]
        shown = cycle if len(cycle) <= 2 * _CYCLE_END else [*cycle[:_CYCLE_END], "...", *cycle[-_CYCLE_END:]]
        raise DoableError(
            f"the diagram has a cycle, {' -> '.join(shown)}; remove one of its arrows, "
            "or give a variable one node for each point in time"
        )

    @cached_property
    def _key(self) -> tuple[frozenset[object], ...]:
        symmetric = (frozenset(map(frozenset, pairs)) for pairs in (self._bidirected, self._undirected))
        return frozenset(self._nodes), frozenset(self._edges), *symmetric, self._latent, *self._marks.values()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Graph) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def text(self, positions: Positions = MappingProxyType({})) -> str:
        """Write the nodes and edges in dagitty's syntax.

        Parameters
        ----------
        positions
            Positions to write with the nodes, such as `graph.positions`. By default there are none.

        Returns
        -------
        str
            One statement on each line, without the `dag { }` around them.

        Examples
        --------
        >>> import doable
        >>> print(doable.parse("X -> Y").text({"X": (0, 1)}))
        X [pos="0,1"]
        X -> Y
        """
        kinds = {"->": self._edges, "<->": self._bidirected, "--": self._undirected}
        return "\n".join(edge_lines(self._nodes, kinds, {"latent": self._latent, **self._marks}, positions))

    def __str__(self) -> str:
        return self.text()

    def __repr__(self) -> str:
        edges = len(self._edges) + len(self._bidirected) + len(self._undirected)
        return f"<Graph of {len(self._nodes):,} nodes and {edges:,} edges>"


def _point(node: str, at: tuple[float, float]) -> tuple[float, float]:
    with suppress(TypeError, ValueError, OverflowError):
        x, y = map(float, at)
        if isfinite(x) and isfinite(y):
            return x, y
    raise DoableError(f"the position of {quote(node)} must be two numbers, x and y")


def edge_lines(
    nodes: Iterable[str], kinds: Mapping[str, Iterable[Edge]], marks: Mapping[str, frozenset[str]], positions: Positions
) -> list[str]:
    """Write the nodes that have marks, a position or no edge, and then the edges of each kind."""

    def name(v: str) -> str:
        if (found := timed(v)) and found[1][0] != "t":  # so that dagitty reads it too
            return in_quotes(v)
        return f'"{v}"' if v.lower() in _KEYWORDS and WORD.fullmatch(v) else quote(v)

    joined = {v for pairs in kinds.values() for pair in pairs for v in pair}
    lines = []
    for v in nodes:
        attributes = [mark for mark, marked in marks.items() if v in marked]
        if v in positions:
            attributes.append(f'pos="{",".join(map(spell, positions[v]))}"')
        if attributes or v not in joined:
            lines.append(f"{name(v)} [{','.join(attributes)}]" if attributes else name(v))
    return lines + [f"{name(a)} {arrow} {name(b)}" for arrow, pairs in kinds.items() for a, b in pairs]
