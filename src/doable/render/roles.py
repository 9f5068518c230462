"""What a diagram's nodes and edges mean for a question, and so how they are marked."""

from collections.abc import Collection, Iterable, Set
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from doable.algebra.expression import Effect, Expression, Term, mentioned, variables_of
from doable.algebra.proof import Step
from doable.api.results.answer import Answer
from doable.core.errors import DoableError
from doable.core.names import Potential, base, inputs_of
from doable.graph.adjustment import check_adjustment
from doable.graph.attributes import Link, links_of
from doable.graph.graph import Graph
from doable.graph.pag import PAG
from doable.graph.reach import DOWN, END, UP, WALL

if TYPE_CHECKING:
    from doable.api.results.report import Report

_MOST_FAILURES = 8  # more dotted arcs than this hide the diagram
_NO_WAY = -1  # all bits set
_Vertex = str | Link  # of the graph that `open_links` searches, in which each edge is a vertex too


@dataclass
class Roles:
    """The roles of some `nodes`, and of some `links`, which need not be in the graph.

    `highlighted` nodes and links glow. `labels` replace the usual meanings of some roles in the key.
    """

    nodes: dict[str, str] = field(default_factory=dict)
    links: dict[Link, str] = field(default_factory=dict)
    highlighted: set[str | Link] = field(default_factory=set)
    labels: dict[str, str] = field(default_factory=dict)


def _node_roles(**groups: Iterable[str]) -> dict[str, str]:
    """Give each node the last of its roles."""
    return {v: role for role, nodes in groups.items() for v in inputs_of(nodes)}


def effect_roles(graph: Graph | PAG, x: Set[str], y: Set[str], adjusted: Set[str]) -> Roles:
    """Mark the effect of `x` on `y`: its causal paths, those that bias it, and those that adjusting closes."""
    selected = graph.marked("selected") if isinstance(graph, Graph) else frozenset()
    roles = Roles(_node_roles(adjusted=adjusted, selected=selected, outcome=y, treatment=x))
    if x and (y := y - x) and isinstance(graph, Graph):
        with suppress(DoableError):  # with an undirected edge in the way, no path is known to be one or the other
            graph.require_directions(x | y | adjusted | selected)
            given = (adjusted | selected) - x - y
            roles.links = dict.fromkeys(open_links(graph, x, y, selected - x - y), "closed")
            roles.links |= dict.fromkeys(open_links(graph, x, y, given), "biasing")
            roles.links |= dict.fromkeys(directed_links(graph, x, y, frozenset()), "causal")
    return roles


def directed_links(graph: Graph, x: Set[str], y: Set[str], given: Set[str]) -> set[Link]:
    """Find the edges of the directed paths from `x` to `y` that avoid `given`."""
    below = graph.walk(x, DOWN, (y, END), (given, WALL)).nodes - y
    above = graph.walk(y, UP, (x, END), (given, WALL)).nodes - x
    return {(a, "->", b) for a, b in graph.edges if a in below and b in above}


def open_links(graph: Graph, x: Set[str], y: Set[str], given: Set[str]) -> set[Link]:
    """Find every edge of an open path between `x` and `y`, without listing paths (Textor & Liśkiewicz 2011).

    Among the causes of `given`, a path may take an edge either way. So an open path is a *fork*, from which
    two ways with no node in common lead to `x` and to `y`. Each edge is made a node, to be a fork itself.
    """
    onward = _steps(graph, x | y, given)
    unavoidable = _unavoidable(onward, x, y)
    queue = [vertex for i, vertex in enumerate(onward) if unavoidable[vertex] == _bit(i)]  # the forks
    found = set(queue)
    for vertex in queue:  # from the forks, down the edges that go one way only; the queue grows meanwhile
        for following in onward[vertex]:
            one_way = isinstance(following, str) or len(onward[following]) == 1
            if one_way and following not in found and unavoidable[following] != _NO_WAY:
                found.add(following)
                queue.append(following)
    chains = directed_links(graph, x, y, given) | directed_links(graph, y, x, given)
    return chains.union(vertex for vertex in found if not isinstance(vertex, str))


def _steps(graph: Graph, ends: Set[str], given: Set[str]) -> dict[_Vertex, list[_Vertex]]:
    """Give the vertices to which an open path may go on from each, on its way from a fork to one of the `ends`."""
    causes_of_given = graph.ancestors(given)
    onward: dict[_Vertex, list[_Vertex]] = {v: [] for v in graph.nodes}
    for link in links_of(graph):
        a, arrow, b = link
        if arrow == "<->" or (arrow == "->" and a not in given):
            two_way = arrow == "<->" or b in causes_of_given
            onward[link] = [a, b] if two_way else [b]
            entries = causes_of_given.intersection((a, b)) if two_way else {a}
            for v in entries - ends:
                onward[v].append(link)
    return onward


def _bit(position: int) -> int:
    """Give a vertex's bit in a set. The two lowest bits stand for `x` and `y`."""
    return 4 << position


def _unavoidable(onward: dict[_Vertex, list[_Vertex]], x: Set[str], y: Set[str]) -> dict[_Vertex, int]:
    """Give each vertex's post-dominators, as bits: the vertices that every way from it to `x` or `y` must pass."""
    bits = {vertex: _bit(i) for i, vertex in enumerate(onward)}
    backward: dict[_Vertex, list[_Vertex]] = {vertex: [] for vertex in onward}
    for vertex, successors in onward.items():
        for following in successors:
            backward[following].append(vertex)
    unavoidable = dict.fromkeys(onward, _NO_WAY) | dict.fromkeys(x, 1) | dict.fromkeys(y, 2)
    queue: list[_Vertex] = [*x, *y]
    for following in queue:  # grows on the way
        for vertex in backward[following]:
            fewer = unavoidable[vertex] & unavoidable[following] | bits[vertex]
            if fewer != unavoidable[vertex]:
                unavoidable[vertex] = fewer
                queue.append(vertex)
    return unavoidable


def asked_variables(question: Expression) -> tuple[set[str], set[str], set[str]]:
    """Give what a question sets, what it measures, and what it holds fixed."""
    x, y, given = set[str](), set[str](), set[str]()
    for part in question.walk():
        if isinstance(part, Effect):
            x.add(part.treatment)
            y.add(part.outcome)
        elif isinstance(part, Term):
            x.update(variables_of(part.do))
            y.update(map(base, variables_of(part.targets)))
            worlds = (v for v in variables_of(part.events) if isinstance(v, Potential))
            x.update(v for world in worlds for v, state in world.settings if not isinstance(state, Potential))
        if isinstance(part, Effect | Term):
            given.update(map(base, variables_of(part.given)))
    y, given = set(inputs_of(y)), set(inputs_of(given))
    return x, y - x, given - x - y


def answer_roles(graph: Graph | PAG, answer: Answer) -> Roles:
    """Mark a question's variables, what its answer adjusts for, and what stands in its way."""
    x, y, given = asked_variables(answer.question)
    used = {v for arm in answer.overlap for v in arm.balance}.union(mentioned(answer.formula or answer.question))
    covariates = {v for v in used.difference(mentioned(answer.question)) if v in graph.index} | given
    valid = False
    with suppress(DoableError):
        valid = bool(x and y and (isinstance(graph, PAG) or check_adjustment(graph, x, y, covariates)))
    roles = effect_roles(graph, x, y, covariates if valid else given)
    if given:
        roles.labels["adjusted"] = "given, or adjusted for" if valid and covariates != given else "given"
    if hedge := answer.witness and answer.witness.hedge:
        assert isinstance(graph, Graph)
        roles.highlighted = glowing(graph, hedge.outer)
    elif answer.deciding:
        pairs = set(map(frozenset, answer.deciding))
        roles.highlighted = {(a, arrow, b) for a, arrow, b in links_of(graph) if frozenset((a, b)) in pairs}
        roles.labels["highlighted"] = "decides the answer"
    return roles


def glowing(graph: Graph, hedge: Collection[str]) -> set[str | Link]:
    """Give the nodes of a hedge, their latent causes, and the edges among all those."""
    inside = graph.walk(hedge, WALL, (graph.latent, UP), (hedge, UP)).nodes
    return {*inside, *(link for link in links_of(graph) if link[0] in inside and link[2] in inside)}


def step_roles(graph: Graph, step: Step) -> Roles:
    """Mark the separation that a step of a proof needs, and the edges that are cut for it."""
    assert step.separation
    x, y, given, into, out_of = step.separation
    cut = set(links_of(graph)).difference(links_of(graph.mutilated(into, out_of)))
    other = "from what changes this" if step.rule == "transport" else "from this"
    labels = {"outcome": "is separated", "treatment": other, "adjusted": "by this"}
    return Roles(_node_roles(adjusted=given, treatment=y, outcome=x), dict.fromkeys(cut, "cut"), labels=labels)


def check_roles(report: "Report") -> Roles:
    """Mark the pairs that should be independent and are not, and the edge that helps most."""
    links = {(failure.x, "--", failure.y): "failure" for failure in report.failures[:_MOST_FAILURES]}
    links |= {(best.x, best.arrow, best.y): "repair" for best in report.suggestions[:1]}
    return Roles(links=links)
