"""Exact answers from a discrete Bayesian network."""

from array import array
from collections.abc import Iterable, Mapping
from math import inf
from typing import Any

import numpy as np

from doable.core import memory
from doable.core.arrays import Floats, Ints
from doable.core.errors import DoableError
from doable.core.names import listing, quote, quote_state
from doable.factor.contraction import BEST, LOGS, PLAIN
from doable.factor.elimination import (
    DONE,
    ELIMINATE,
    IMPOSSIBLE,
    JOINT,
    MARGINAL,
    POSITIVE,
    SEEN,
    SET,
    TOO_BIG,
    TOO_LONG,
    UNDERFLOW,
)
from doable.models.network import BayesianNetwork

States = Mapping[str, object]
Distribution = dict[Any, float]

_SMALL_NETWORK, _SMALL_EFFORT = 100, 20_000.0  # nodes and cells that the interpreter handles in a blink
_SHARED_EFFORT = 100_000.0  # cells a marginal, above which it pays to prune for fewer marginals at once
_NO_TALLY = np.zeros(0)


class Evidence:
    """What is seen and what is set, as the kernel takes it."""

    __slots__ = ("do", "fixed", "given", "network", "request")

    def __init__(self, network: BayesianNetwork, given: States, do: States) -> None:
        self.network, self.given, self.do = network, given, do
        self.fixed: dict[str, int] = {}
        self.request: list[int] = []
        rank = network.graph.rank
        for role, states in ((SEEN, given), (SET, do)):
            for variable, state in states.items():
                index = network.domain(variable).index(state)
                if self.fixed.setdefault(variable, index) != index:
                    raise self.impossible()
                self.request += role, rank[variable], index

    def impossible(self) -> DoableError:
        """Build the error for evidence of probability zero."""
        seen, set_ = (
            listing(f"{quote(v)}={quote_state(str(state))}" for v, state in states.items())
            for states in (self.given, self.do)
        )
        return impossible(seen, set_ if self.do else "")


def impossible(seen: str, do: str) -> DoableError:
    """Build the error for evidence of probability zero, from the evidence and intervention as text."""
    under = f" under do({do})" if do else ""
    return DoableError(f"the evidence {seen} has probability zero{under}, so nothing follows from it; check it")


def _run(evidence: Evidence, request: list[int], effort: float, compiled: bool) -> tuple[int, Floats]:
    """Run the kernel until it answers, in logarithms or with more memory if it asks for that."""
    network = evidence.network
    kernel = ELIMINATE.compiled() if compiled else ELIMINATE.worth(1e-4 * len(network.families))
    mode, room, packed = (
        LOGS if network.has_tiny_cells else PLAIN,
        memory.SURELY_FREE / 8,
        array("q", evidence.request + request),
    )
    while True:
        cells = network.cells if mode == PLAIN else network.log_cells
        status, result = kernel(network.layout, network.families, cells, packed, mode, room, effort, _NO_TALLY)
        if status == UNDERFLOW:
            mode = LOGS
        elif status == TOO_BIG and 8 * result[0] <= memory.available():
            room = result[0]
        else:
            return status, result


def _too_big(cells: float) -> DoableError:
    return memory.too_big(
        "exact inference for this question",
        8 * cells,
        "ask about fewer variables at once, or estimate the answer from a sample of the network",
    )


def joint(evidence: Evidence, targets: Iterable[str], patient: bool = True) -> Floats | None:
    """Give the flat joint distribution of `targets`, none of them fixed; None if the evidence is impossible.

    A caller that is not `patient` is spared the compiler while the work is small.
    """
    rank = evidence.network.graph.rank
    request: list[int] = []
    for target in targets:
        request += JOINT, rank[target], 0
    status = TOO_LONG
    if not patient and ELIMINATE.loaded is None and len(rank) <= _SMALL_NETWORK and len(request) <= 15:
        status, result = _run(evidence, request, _SMALL_EFFORT, compiled=False)
    if status == TOO_LONG:
        status, result = _run(evidence, request, inf, compiled=True)
    if status == TOO_BIG:
        raise _too_big(result[0])
    return result if status == DONE else None


def posterior(evidence: Evidence, target: str) -> Distribution:
    """Give the distribution of one variable."""
    states = evidence.network.labels(target)
    fixed = evidence.fixed.get(target)
    result = joint(evidence, (target,) if fixed is None else ())
    if result is None:
        raise evidence.impossible()
    return dict(zip(states, result.tolist(), strict=True)) if fixed is None else _certain(states, fixed)


def marginals(evidence: Evidence) -> dict[str, Distribution]:
    """Give the distribution of every variable, sharing the work among as many as is cheap."""
    network, graph = evidence.network, evidence.network.graph
    found = {v: _certain(network.labels(v), index) for v, index in evidence.fixed.items()}
    batches = [[v for v in graph.order if v not in found]]
    while batches:
        batch = batches.pop()
        request = [number for v in batch for number in (MARGINAL, graph.rank[v], 0)]
        status, result = _run(evidence, request, _SHARED_EFFORT * len(batch) if len(batch) > 1 else inf, True)
        if status == IMPOSSIBLE:
            raise evidence.impossible()
        if status == DONE:
            cells = iter(result.tolist())
            found.update({v: dict(zip(network.labels(v), cells, strict=False)) for v in batch})
        elif len(batch) > 1:
            batches += batch[: len(batch) // 2], batch[len(batch) // 2 :]
        else:
            found[batch[0]] = posterior(evidence, batch[0])
    return {v: found[v] for v in graph.nodes}


def most_probable(evidence: Evidence) -> dict[str, Any]:
    """Give the likeliest joint state of all variables. Of several equally likely, always the same one."""
    network, graph = evidence.network, evidence.network.graph
    free = [v for v in graph.order if v not in evidence.fixed]
    request = array("q", evidence.request + [number for v in free for number in (MARGINAL, graph.rank[v], 0)])
    # With ties broken, each variable's best state belongs to the one best joint state.
    cells = network.log_cells + 1e-9 * np.random.default_rng(0).random(len(network.cells))
    room = memory.available() / 8
    status, best = ELIMINATE.compiled()(network.layout, network.families, cells, request, BEST, room, inf, _NO_TALLY)
    if status != DONE:
        raise evidence.impossible() if status == IMPOSSIBLE else _too_big(best[0])
    ends = np.cumsum([len(network.domain(v)) for v in free])
    chosen = evidence.fixed | {v: int(own.argmax()) for v, own in zip(free, np.split(best, ends), strict=False)}
    return {v: network.labels(v)[chosen[v]] for v in graph.nodes}


def expected_counts(network: BayesianNetwork, codes: Ints, mass: Floats) -> Floats:
    """Count the cells of all tables, spreading each row over the states of its gaps (code -1): the E step of EM.

    `codes` has a column for each node, in causal order. A gap with nothing seen below it is not counted.
    """
    layout, kernel, room = network.layout.copy(), ELIMINATE.compiled(), memory.available() / 8
    layout[:, POSITIVE] = 0  # no evidence may be pruned
    tally = np.zeros(len(network.cells) + 1)
    for row, weight in zip(codes.tolist(), mass.tolist(), strict=True):
        request = array("q", [number for v, code in enumerate(row) if code >= 0 for number in (SEEN, v, code)])
        tally[-1] = weight
        status, result = kernel(layout, network.families, network.log_cells, request, LOGS, room, inf, tally)
        if status == TOO_BIG:
            raise _too_big(result[0])
    return tally[:-1]


def _certain(states: tuple[Any, ...], index: int) -> Distribution:
    return dict(zip(states, np.eye(1, len(states), index)[0].tolist(), strict=True))
