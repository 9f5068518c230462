"""Named ways round a hidden cause: front doors, instruments, and the criterion of Tian and Pearl."""

from collections.abc import Iterator
from typing import NamedTuple

from doable.core.names import names, quote
from doable.core.shrinking import shrink
from doable.graph.districts import Part
from doable.graph.graph import Graph, Names
from doable.graph.reach import DOWN, END, GOAL, SEEN, UNSEEN, WALL, without_arrows_out
from doable.graph.separation import HasGraph, graph_of
from doable.graph.separators import Nodes, Separators, constraints


def _largest_front_door(graph: Graph, x: Nodes, y: Nodes, allowed: Nodes) -> Nodes | None:
    """Drop the nodes with a back door to `y` that `x` leaves open, until none has (Jeong, Tian & Bareinboim 2022)."""
    while leaky := allowed & graph.walk(y, UNSEEN, (x, SEEN), (allowed, without_arrows_out(END))).nodes:
        allowed -= leaky
    return None if graph.walk(x, DOWN, (allowed, WALL), (y, GOAL)).goal else allowed


def front_door_sets(graph: HasGraph, x: Names, y: Names, exclude: Names = ()) -> Iterator[Nodes]:
    """Yield, lazily, the minimal sets that meet the front-door criterion (Pearl 2009, Definition 3.3.3)."""
    diagram = graph_of(graph)
    x, y, _, exclude = constraints(diagram, x, y, (), exclude)
    diagram.require_directions(x | y)
    confounded = diagram.walk(x, UNSEEN, (x, without_arrows_out(UNSEEN))).nodes
    return _front_doors(diagram, x, y, diagram.ancestors(x | y) - confounded - y - exclude - diagram.latent)


def _front_doors(graph: Graph, x: Nodes, y: Nodes, allowed: Nodes) -> Iterator[Nodes]:
    stack, searched, found = [allowed], set(), set()
    while stack:
        largest = _largest_front_door(graph, x, y, stack.pop())
        if largest is None or largest in searched:
            continue
        searched.add(largest)
        least = shrink(graph.sort(largest), lambda own: _largest_front_door(graph, x, y, frozenset(own)) is not None)
        if frozenset(least) not in found:
            found.add(frozenset(least))
            yield frozenset(least)
        stack += [largest - {v} for v in least]


class Instrument(NamedTuple):
    """`variable` is an instrument once `given` is held fixed."""

    variable: str
    given: Nodes

    def __str__(self) -> str:
        return quote(self.variable) + (f" given {names(sorted(self.given))}" if self.given else "")


def instrument_covariates(graph: Graph, z: str, x: Nodes, y: Nodes, given: Nodes = frozenset()) -> Nodes | None:
    """Find the covariates that, with `given`, leave `z` linked to `y` only through `x`; None if there are none."""
    affected, cut = graph.descendants(x | y), graph.mutilated(out_of=x)
    search = Separators(cut, {z}, y, given)
    if z in affected or not affected.isdisjoint(given) or (found := search.nearest(search.allowed(affected))) is None:
        return None
    return found if cut.walk([z], UNSEEN, (found | given, SEEN), (x, GOAL)).goal else None


def instruments(graph: HasGraph, x: Names, y: Names) -> Iterator[Instrument]:
    """Yield each instrument for the effect of `x` on `y`, with the covariates that it needs.

    The covariates are sought among the causes of the instrument and the outcome. Whenever a conditional
    instrument exists, one of this kind does (van der Zander, Textor & Liśkiewicz 2015).
    """
    diagram = graph_of(graph)
    x, y, _, _ = constraints(diagram, x, y, (), ())
    diagram.require_directions(diagram.nodes)
    candidates = ((z, instrument_covariates(diagram, z, x, y)) for z in diagram.observed if z not in x | y)
    return (Instrument(z, given) for z, given in candidates if given is not None)


def tian_pearl(graph: HasGraph, x: str, y: Names | None = None) -> bool:
    """Tell whether no chain of hidden causes links `x` to a child of it; with `y`, among the causes of `y`.

    That suffices for the effect of `x` to be identifiable (Tian & Pearl 2002).
    """
    diagram = graph_of(graph).project()
    diagram.select(x)
    nodes = frozenset(diagram.nodes) if y is None else diagram.ancestors(y)
    diagram.require_directions(nodes)
    return x not in nodes or Part(diagram, nodes).district({x}).isdisjoint(diagram.children(x))
