"""Simple curves and interactions in some covariates, on which least squares takes out what a learner has left.

They are built from ranks and treat all covariates alike, so neither units, signs nor names matter.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from math import comb

import numpy as np

from doable.core.arrays import Floats
from doable.data.column import Column
from doable.data.dataset import Dataset

_KNOTS = (-0.6, -0.2, 0.2, 0.6)  # the quintiles, on ranks from -1 to 1
_CORNERS = ((1, 1), (1, -1), (-1, 1), (-1, -1))


def shapes(data: Dataset, covariates: Sequence[str], most: float) -> Floats:
    """Give a constant and at `most` so many further lines. A family of shapes comes whole, or not at all."""
    lines = [np.ones(len(data))]
    ranks = [line for v in covariates for line in _ranks(data[v], data.mass)]
    for count, family in _families(ranks):
        if len(lines) + count <= most + 1:
            lines += family()
    return np.array(lines)


def _ranks(column: Column, mass: Floats) -> list[Floats]:
    """Give a number's mid-ranks from -1 to 1, or a centred indicator for each state."""
    shares = np.bincount(column.codes, mass, len(column.levels)) / mass.sum()
    if column.labels is None or len(shares) <= 2:
        return [(2 * shares.cumsum() - shares - 1)[column.codes]]
    return [(column.codes == code) - share for code, share in enumerate(shares)]


def _families(r: Sequence[Floats]) -> Iterator[tuple[int, Callable[[], list[Floats]]]]:
    """Yield the size of each family and the means to make it, the simplest first."""
    count, pairs, triples = len(r), comb(len(r), 2), comb(len(r), 3)
    graded = [a for a in r if ((a > a.min()) & (a < a.max())).any()]  # an indicator has no curve
    yield count, lambda: list(r)
    yield len(graded), lambda: [a**2 for a in graded]
    yield pairs, lambda: [a * b for a, b in combinations(r, 2)]
    yield 4 * len(graded), lambda: [abs(a - knot) for a in graded for knot in _KNOTS]
    yield 2 * pairs, lambda: [a * b * c for a, b in combinations(r, 2) for c in (a, b)]
    yield triples, lambda: [a * b * c for a, b, c in combinations(r, 3)]
    yield 2 * pairs, lambda: [abs(a + sign * b) for a, b in combinations(r, 2) for sign in (1, -1)]
    yield 4 * pairs, lambda: [abs(s * a + t * b - 0.7) for a, b in combinations(r, 2) for s, t in _CORNERS]
    yield 4 * triples, lambda: [abs(a + s * b + t * c) for a, b, c in combinations(r, 3) for s, t in _CORNERS]
