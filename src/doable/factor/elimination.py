"""Exact inference on a discrete network: prune, order, schedule and multiply in one compiled call."""

from array import array

import numpy as np

from doable.core.arrays import Floats, Ints
from doable.core.compiler import Kernel
from doable.factor import contraction, ordering, schedule
from doable.factor.contraction import AXES, BLOCK, PLAIN, accumulated, align, contract, normalise, rescale
from doable.factor.ordering import ZERO, elimination_order
from doable.factor.schedule import CELLS, END, LEFT, RIGHT, START
from doable.factor.schedule import schedule as make_schedule

# A request lists triples (role, node, state). Nodes are numbered in causal order.
JOINT, MARGINAL, SEEN, SET = 1, 2, 3, 4
# Columns of `nodes`, which has one more row than there are nodes.
SIZE, FAMILY, TABLE, POSITIVE = range(4)
DONE, IMPOSSIBLE, UNDERFLOW, TOO_BIG, TOO_LONG = range(5)
_ROLE, _STATE, _NEEDED, _ROOT, _NUMBER, _PLACE = range(6)  # columns of `marks`


def _root(marks: Ints, v: int) -> int:
    while marks[v, _ROOT] != v:
        marks[v, _ROOT] = marks[marks[v, _ROOT], _ROOT]
        v = marks[v, _ROOT]
    return v


def _prune(nodes: Ints, families: Ints, marks: Ints) -> None:
    """Mark the nodes whose tables matter: the ancestors of the targets and of the evidence.

    Evidence that is separated from the targets matters only if it could be impossible.
    """
    n = len(marks) - 1  # the extra row stands for the targets
    for v in range(n + 1):
        marks[v, _ROOT] = v
    for sweep in range(2):
        for v in range(n):
            marks[v, _NEEDED] = 0
        for v in range(n - 1, -1, -1):
            role = marks[v, _ROLE]
            if role == SET or not (role or marks[v, _NEEDED]):
                marks[v, _NEEDED] = 0
                continue
            if sweep and role == SEEN and nodes[v, POSITIVE] and _root(marks, v) != _root(marks, n):
                marks[v, _NEEDED] = 0
                continue
            marks[v, _NEEDED] = 1
            if role in (JOINT, MARGINAL):
                marks[_root(marks, v), _ROOT] = _root(marks, n)
            for i in range(nodes[v, FAMILY], nodes[v + 1, FAMILY] - 1):
                parent = families[i]
                if marks[parent, _ROLE] < SEEN:
                    marks[parent, _NEEDED] = 1
                    marks[_root(marks, parent), _ROOT] = _root(marks, v)


def _number(nodes: Ints, families: Ints, marks: Ints, kept: int) -> tuple[Ints, Ints, Ints, Ints]:
    """Number the free variables, targets first. Give the node of each table, the sizes, and the tables' scopes."""
    owners = np.empty(len(marks), np.int64)
    free, count, entries = kept, 1, 0
    for v in range(len(marks) - 1):
        if marks[v, _NEEDED]:
            owners[count] = v
            count += 1
            entries += nodes[v + 1, FAMILY] - nodes[v, FAMILY]
        if marks[v, _ROLE] != JOINT:  # a variable with a single state is as good as observed
            is_free = marks[v, _NEEDED] and marks[v, _ROLE] < SEEN and nodes[v, SIZE] > 1
            marks[v, _NUMBER] = free if is_free else -1
            free += 1 if is_free else 0
    sizes = np.empty(free, np.int64)
    starts = np.zeros(count, np.int64)
    scopes = np.empty(entries, np.int64)
    for f in range(1, count):
        starts[f] = starts[f - 1]
        for i in range(nodes[owners[f], FAMILY], nodes[owners[f] + 1, FAMILY]):
            if marks[families[i], _NUMBER] >= 0:
                scopes[starts[f]] = marks[families[i], _NUMBER]
                sizes[scopes[starts[f]]] = nodes[families[i], SIZE]
                starts[f] += 1
    return owners, sizes, starts, scopes


def _slice(
    nodes: Ints, families: Ints, marks: Ints, v: int, turn: Ints, sizes: Ints, factors: Ints, pool: Ints, f: int
) -> int:
    """Make node v's table factor f, cut at the evidence by strides alone. Give the offset of its first cell."""
    start = end = factors[f - 1, END]
    offset, stride, cells = nodes[v, TABLE], 1, 1
    for i in range(nodes[v + 1, FAMILY] - 1, nodes[v, FAMILY] - 1, -1):
        u = families[i]
        if marks[u, _NUMBER] < 0:
            offset += stride * marks[u, _STATE]
        else:
            when, k = turn[marks[u, _NUMBER]], end
            while k > start and pool[k - 2] > when:
                pool[k], pool[k + 1] = pool[k - 2], pool[k - 1]
                k -= 2
            pool[k], pool[k + 1], sizes[when] = when, stride, nodes[u, SIZE]
            cells *= nodes[u, SIZE]
            end += 2
        stride *= nodes[u, SIZE]
    factors[f, START], factors[f, END], factors[f, CELLS] = start, end, cells
    return int(offset)


def _read_off(own: Floats, rest: Floats, mode: int, marginal: Floats, tally: Floats, end: int) -> None:
    """From a table and the product of all else, get its node's marginal or its share of a tally."""
    if len(tally):
        for i in range(len(own)):
            rest[i] = accumulated(-np.inf if mode else 0.0, own[i], rest[i], mode)
        normalise(rest, mode != PLAIN)
        for i in range(len(own)):
            tally[end - len(own) + i] += tally[-1] * rest[i]
    else:
        for i in range(len(own)):
            marginal[i % len(marginal)] = accumulated(marginal[i % len(marginal)], own[i], rest[i], mode)
        normalise(marginal, mode != PLAIN)


def _eliminate(
    nodes: Ints,
    families: Ints,
    tables: Floats,
    request: "array[int]",
    mode: int,
    room: float,
    effort: float,
    tally: Floats,
) -> tuple[int, Floats]:
    """Give a status and the joint table of the JOINT nodes, or the marginals of the MARGINAL ones.

    If `tally` is not empty, add to it each table cell's posterior chance, times the weight in its last place.
    Work that needs more than `room` cells at once, or `effort` cells in all, is refused with its size.
    """
    marks = np.zeros((len(nodes), 6), np.int64)
    kept = wanted = ZERO
    for i in range(0, len(request), 3):
        role, v = request[i], request[i + 1]
        marks[v, _ROLE], marks[v, _STATE], marks[v, _NUMBER], marks[v, _PLACE] = role, request[i + 2], kept, wanted
        kept += role == JOINT
        wanted += nodes[v, SIZE] * (role == MARGINAL)
    both_ways = wanted > 0 or len(tally) > 0
    _prune(nodes, families, marks)
    owners, sizes, starts, scopes = _number(nodes, families, marks, kept)
    count = len(starts)

    order = np.empty(len(sizes) - kept, np.int64)
    cost = elimination_order(sizes, starts, scopes, kept, order)
    if cost > min(effort, 1e17):
        return TOO_LONG if cost > effort else TOO_BIG, np.full(1, cost)
    turn = np.empty(len(sizes), np.int64)
    for i in range(len(sizes)):
        turn[order[i] if i < len(order) else i - len(order)] = i

    factors = np.zeros((2 * count + len(sizes) + 1, 6), np.int64)
    pool = np.empty(8 * len(scopes), np.int64)
    zero, values = -np.inf if mode else 0.0, [np.full(1, 0.0 if mode else 1.0)]
    for f in range(1, count):
        offset = _slice(nodes, families, marks, owners[f], turn, sizes, factors, pool, f)
        values.append(tables[offset : nodes[owners[f] + 1, TABLE]])
    pool, total, peak = make_schedule(factors, pool, count, sizes, len(order))
    for f in range(count, total if both_ways else count):  # the way back needs every product
        peak += factors[f, CELLS]
    if peak > room:
        return TOO_BIG, np.full(1, peak)

    axes = np.empty((AXES, 5), np.int64)
    offsets = np.empty((3, 4 * BLOCK), np.int64)
    offsets[0, 0] = offsets[1, 0] = offsets[2, 0] = 0
    for f in range(count, total):
        a, b = factors[f, LEFT], factors[f, RIGHT]
        values.append(np.full(factors[f, CELLS], zero))
        contract(values[a], values[b], values[f], axes, align(axes, factors, pool, sizes, a, b, f), offsets, mode)
        if mode == PLAIN and not rescale(values[f]):
            return UNDERFLOW, values[0]
        if not both_ways:
            values[a] = values[b] = values[0]
    if not normalise(values[total - 1], mode != PLAIN):
        return IMPOSSIBLE, values[0]
    if not both_ways:
        return DONE, values[total - 1]

    # The way back (Darwiche 2003): replace each factor by the product of all the others, summed to its scope.
    result = np.full(wanted, zero)
    values[total - 1] = values[0]
    for f in range(total - 1, count - 1, -1):
        a, b = factors[f, LEFT], factors[f, RIGHT]
        own, other = values[a], values[b]
        for _ in range(2):
            if a >= count or (a and (len(tally) or marks[owners[a], _ROLE] == MARGINAL)):
                rest = values[a] = np.full(len(own), zero)
                contract(values[f], other, rest, axes, align(axes, factors, pool, sizes, f, b, a), offsets, mode)
                if mode == PLAIN and not rescale(rest):
                    return UNDERFLOW, values[0]
                if a < count:
                    v = owners[a]
                    marginal = result[marks[v, _PLACE] : marks[v, _PLACE] + nodes[v, SIZE]]
                    _read_off(own, rest, mode, marginal, tally, nodes[v + 1, TABLE])
            a, b, own, other = b, a, other, own
        values[f] = values[0]
    return DONE, result


_HELPERS = (_root, _prune, _number, _slice, _read_off, *ordering.HELPERS, *schedule.HELPERS, *contraction.HELPERS)
ELIMINATE = Kernel("exact inference", _eliminate, *_HELPERS)
