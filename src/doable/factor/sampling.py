"""Drawing one column of a sample from its table."""

import numpy as np

from doable.core.arrays import Floats, Ints
from doable.core.compiler import Kernel
from doable.factor.elimination import FAMILY, SIZE, TABLE


def _draw(nodes: Ints, families: Ints, cumulative: Floats, v: int, uniforms: Floats, codes: Ints, first: int) -> None:
    """Fill `codes[v, first:]` with the quantiles at `uniforms` of node v's table, given its parents' codes."""
    n, size = len(uniforms), nodes[v, SIZE]
    rows = np.zeros(n, np.uint32)
    for parent in families[nodes[v, FAMILY] : nodes[v + 1, FAMILY] - 1]:
        column, radix = codes[parent, first : first + n], np.uint32(nodes[parent, SIZE])
        for i in range(n):
            rows[i] = rows[i] * radix + np.uint32(column[i])
    table, out = cumulative[nodes[v, TABLE] : nodes[v + 1, TABLE]], codes[v, first : first + n]
    for i in range(n):
        # Counting, unlike searching, has no branch for random numbers to defeat.
        row, state = np.uint64(rows[i] * size), 0
        for k in range(size - 1):
            state += table[row + np.uint64(k)] <= uniforms[i]
        out[i] = state


DRAW = Kernel("sampling", _draw)
