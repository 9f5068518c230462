"""Multiplying two tables and summing, in one pass. These functions run inside the elimination kernel."""

import numpy as np

from doable.core.arrays import Floats, Ints
from doable.factor.schedule import END, START

TINY = 1e-150  # the product of two numbers this large is still a normal float
BLOCK = 128  # cells whose offsets are listed, so that the inner loop does no index arithmetic
AXES = 128
PLAIN, LOGS, BEST = range(3)  # tables hold probabilities; their logs; or logs, with max in place of sum
_SIZE, _DIGIT = 3, 4  # columns of `axes`, after the strides in the two inputs and the output


def align(axes: Ints, factors: Ints, pool: Ints, sizes: Ints, a: int, b: int, c: int) -> int:
    """List the variables of factors `a` and `b`, fastest first, with their strides in `a`, `b` and `c`."""
    i, j, k = factors[a, END] - 2, factors[b, END] - 2, factors[c, END] - 2
    count = 0
    while True:
        u = pool[i] if i >= factors[a, START] else -1
        w = pool[j] if j >= factors[b, START] else -1
        z = pool[k] if k >= factors[c, START] else -1
        v = max(u, w, z)
        if v < 0:
            return count
        axes[count, 0] = pool[i + 1] if u == v else 0
        axes[count, 1] = pool[j + 1] if w == v else 0
        axes[count, 2] = pool[k + 1] if z == v else 0
        axes[count, _SIZE] = sizes[v]
        i, j, k = i - 2 * (u == v), j - 2 * (w == v), k - 2 * (z == v)
        count += 1


def accumulated(total: float, x: float, y: float, mode: int) -> float:
    """Add the product of two cells to a total."""
    if mode == PLAIN:
        return total + x * y
    return float(np.logaddexp(total, x + y)) if mode == LOGS else max(total, x + y)


def contract(a: Floats, b: Floats, out: Floats, axes: Ints, count: int, offsets: Ints, mode: int) -> None:
    """Add `a * b` into `out`, over the first `count` axes."""
    inner, block = 0, 1
    while inner < count and block * axes[inner, _SIZE] <= offsets.shape[1] and block < BLOCK:
        for side in range(3):
            for state in range(1, axes[inner, _SIZE]):
                for cell in range(block):
                    offsets[side, state * block + cell] = offsets[side, cell] + state * axes[inner, side]
        block *= axes[inner, _SIZE]
        inner += 1
    for axis in range(inner, count):
        axes[axis, _DIGIT] = 0
    i = j = k = 0
    while True:
        for cell in range(block):
            # Unsigned indices spare numba its check for negative ones.
            x, y = a[np.uint64(i + offsets[0, cell])], b[np.uint64(j + offsets[1, cell])]
            at = np.uint64(k + offsets[2, cell])
            out[at] = accumulated(out[at], x, y, mode)
        axis = inner
        while axis < count:
            axes[axis, _DIGIT] += 1
            move = 1 if axes[axis, _DIGIT] < axes[axis, _SIZE] else 1 - axes[axis, _SIZE]
            i, j, k = i + move * axes[axis, 0], j + move * axes[axis, 1], k + move * axes[axis, 2]
            if move == 1:
                break
            axes[axis, _DIGIT] = 0
            axis += 1
        if axis == count:
            return


def rescale(table: Floats) -> bool:
    """Keep the cells that are not zero between TINY and its inverse by scaling; False if they cannot be."""
    extreme = False
    for i in range(len(table)):
        extreme |= (table[i] > 0) & (table[i] < TINY) | (table[i] > 1e-10 / TINY)
    if not extreme:
        return True
    top = 0.0
    for i in range(len(table)):
        top = max(top, table[i])
    for i in range(len(table)):
        table[i] /= top
        if 0 < table[i] < TINY:
            return False
    return True


def normalise(table: Floats, logs: bool) -> bool:
    """Turn weights into probabilities; False if all are zero."""
    top, total = -np.inf, 0.0
    for i in range(len(table)):
        top = max(top, table[i])
    if top == (-np.inf if logs else 0.0):
        return False
    for i in range(len(table)):
        table[i] = np.exp(table[i] - top) if logs else table[i]
        total += table[i]
    for i in range(len(table)):
        table[i] /= total
    return True


HELPERS = (align, accumulated, contract, rescale, normalise)
