"""Variable elimination as a list of pairwise products. These functions run inside the elimination kernel.

Variables are numbered in the order in which they go, and every factor lists its variables in that order.
Row f of `factors` describes factor f, whose variables and their strides are `pool[START:END]`, in turns.
"""

import numpy as np

from doable.core.arrays import Ints
from doable.factor.ordering import grown

START, END, CELLS, LEFT, RIGHT, NEXT = range(6)
UNIT = 0  # factor 0 is the number 1; the network's tables follow, and then the products


def _file(factors: Ints, pool: Ints, buckets: Ints, f: int) -> None:
    """Put a factor in the bucket of its first variable to go, smallest factors first."""
    bucket = len(buckets) - 1
    if factors[f, END] > factors[f, START]:
        bucket = min(bucket, pool[factors[f, START]])
    before, after = UNIT, buckets[bucket]
    while after != UNIT and factors[after, CELLS] < factors[f, CELLS]:
        before, after = after, factors[after, NEXT]
    factors[f, NEXT] = after
    if before == UNIT:
        buckets[bucket] = f
    else:
        factors[before, NEXT] = f


def schedule(factors: Ints, pool: Ints, count: int, sizes: Ints, summed: int) -> tuple[Ints, int, float]:
    """Add the products that sum the first `summed` variables out of the first `count` factors.

    Give the pool, the new count, and the most cells that are held at once. The last factor is the result.
    """
    uses = np.zeros(len(sizes), np.int64)
    buckets = np.zeros(summed + 1, np.int64)
    for f in range(1, count):
        for i in range(factors[f, START], factors[f, END], 2):
            uses[pool[i]] += 1
        _file(factors, pool, buckets, f)
    tables, held, peak = count, 0.0, 0.0
    for bucket in range(summed + 1):
        while True:
            a = buckets[bucket]
            b = factors[a, NEXT]
            if a == UNIT and bucket < summed:
                break
            buckets[bucket] = factors[b, NEXT]
            i, j, end = factors[a, START], factors[b, START], factors[count - 1, END]
            pool = grown(pool, end + factors[a, END] - i + factors[b, END] - j)
            factors[count, START] = end
            while i < factors[a, END] or j < factors[b, END]:
                u = pool[i] if i < factors[a, END] else len(sizes)
                w = pool[j] if j < factors[b, END] else len(sizes)
                v = min(u, w)
                i += 2 * (u == v)
                j += 2 * (w == v)
                uses[v] -= u == w
                if uses[v] > 1 or v >= summed:  # some other factor, or the answer, still needs v
                    pool[end] = v
                    end += 2
            cells = 1.0
            for k in range(end - 2, factors[count, START] - 1, -2):
                pool[k + 1] = int(min(cells, 1e18))
                cells *= sizes[pool[k]]
            factors[count, END], factors[count, CELLS] = end, int(min(cells, 1e18))
            factors[count, LEFT], factors[count, RIGHT] = a, b
            peak = max(peak, held + cells)
            held += cells - (a >= tables) * factors[a, CELLS] - (b >= tables) * factors[b, CELLS]
            count += 1
            if bucket == summed and buckets[bucket] == UNIT:
                break
            _file(factors, pool, buckets, count - 1)
    return pool, count, peak


HELPERS = (_file, schedule)
