"""The covariates given which trends are parallel: which the diagram names, and their main terms."""

from collections.abc import Collection, Set

import numpy as np

from doable.core.arrays import Floats
from doable.core.errors import DoableError
from doable.core.names import names, quote
from doable.data.column import Column
from doable.graph.adjustment import back_door_set
from doable.graph.graph import Graph
from doable.graph.separation import separated

_MOST_STATES = 200  # each has a coefficient in every comparison


def covariates_of(
    diagram: Graph, treatment: str, outcomes: Collection[str], held: Set[str], adjust: Set[str] | None
) -> tuple[str, ...]:
    """Give the measured causes of the outcomes that block the back-door paths, or check that `adjust` does.

    Parallel trends stands in for the treatment's hidden causes. `held` variables are fixed by the comparison itself.
    """
    graph = diagram.project()
    x, y = {treatment}, set(outcomes)
    held = {v for v in held if v in graph.index} - y - graph.descendants(x)
    direct = [pair for pair in graph.bidirected if treatment in pair and not y.isdisjoint(pair)]
    for dropped in (direct, graph.bidirected):
        relaxed = graph.changed(bidirected=[pair for pair in graph.bidirected if pair not in dropped])
        if (found := back_door_set(relaxed, x, y, held, efficient=True)) is not None:
            break
    else:
        raise DoableError(f"in the diagram, {names(sorted(y))} is a cause of {quote(treatment)}")
    if adjust is None:
        return graph.sort(found - held)
    if bad := [v for v in adjust if v not in graph.index or v in y or v in graph.descendants(x)]:
        raise DoableError(f"adjust takes measured variables that {quote(treatment)} does not affect, not {names(bad)}")
    if not separated(relaxed.mutilated(out_of=x), x, y, {*adjust, *held}):
        raise DoableError(f"adjust leaves a measured back-door path open; {names(graph.sort(found))} would block all")
    return graph.sort(adjust - held)


def main_terms(column: Column) -> Floats:
    """Give a line for a number, in standard deviations from its mean, or one for each state of a word."""
    if column.labels is None:
        centred = column.cells - column.cells.mean()
        centred /= abs(centred).max() or 1.0
        return np.asarray(centred / (centred.std() or 1.0))[None]
    if len(column.levels) > _MOST_STATES:
        raise DoableError(
            f"the covariate {quote(column.name)} has {len(column.levels):,} states, past the limit of {_MOST_STATES} "
            "under parallel trends; group them"
        )
    return np.asarray(1.0 * (column.codes == np.arange(len(column.levels))[:, None]))
