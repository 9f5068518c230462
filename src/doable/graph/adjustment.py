"""Sets of covariates that remove confounding."""

from collections.abc import Set

from doable.graph.graph import Graph
from doable.graph.reach import END, GOAL, OPEN, SEEN, UNSEEN, WALL, without_arrows_out


def back_doors_closed(graph: Graph, x: Set[str], y: Set[str], given: Set[str]) -> bool:
    """Tell whether `given` separates `x` from `y` once the arrows out of `x` are cut."""
    return not graph.walk(y, UNSEEN, (given, SEEN), (x, without_arrows_out(GOAL))).goal


def back_door_set(graph: Graph, x: Set[str], y: Set[str], given: Set[str]) -> frozenset[str] | None:
    """Find non-descendants of `x` that, with `given`, close its back doors to `y`; None if none do.

    The set is minimal and, among the minimal ones, nearest to `y`, which makes it the most precise
    of them (Smucler, Sapienza & Rotnitzky 2022). Two closures find it in linear time (van der Zander
    & Liśkiewicz 2020).
    """
    if back_doors_closed(graph, x, y, given):
        return frozenset()
    affected = graph.descendants(x)
    if not affected.isdisjoint(given):
        return None
    inside = graph.ancestors({*x, *y, *given})
    chosen = inside - affected - graph.latent - y
    for start, start_gate, other, other_gate in (
        (y, OPEN, x, without_arrows_out(GOAL)),
        (x, without_arrows_out(OPEN), y, END),
    ):
        # Among the ancestors every collider can be opened, so only chosen non-colliders block.
        exceptions = (inside, OPEN), (chosen, SEEN), (given, SEEN), (start, start_gate), (other, other_gate)
        closure = graph.walk(start, WALL, *exceptions)
        if closure.goal:
            return None
        chosen &= closure.nodes
    return chosen - given
