"""Samples from a discrete Bayesian network."""

import numpy as np

from doable.core.arrays import Ints
from doable.core.memory import reserve
from doable.factor.elimination import SIZE
from doable.factor.sampling import DRAW
from doable.models.inference import Evidence

_CHUNK = 8192  # rows drawn at a time, so that the work stays in the processor's cache


def draw_codes(evidence: Evidence, n: int, rng: np.random.Generator) -> Ints:
    """Draw `n` units under an intervention: one row of state numbers for each node, in causal order."""
    network = evidence.network
    order = network.graph.order
    dtype = np.dtype(np.int8 if network.layout[:, SIZE].max() < 127 else np.int32)
    reserve(f"a sample of {n:,} rows", n * len(order) * dtype.itemsize, "draw it in parts, with different seeds")
    codes = np.empty((len(order), n), dtype)
    draw, layout, families, cumulative = (
        DRAW.compiled(),
        network.layout,
        network.families,
        network.cumulative_cells,
    )
    for first in range(0, n, _CHUNK):
        uniforms = np.empty(min(_CHUNK, n - first))
        for v, name in enumerate(order):
            rng.random(out=uniforms)  # also for a node that is set, so that the others keep their draws
            if name in evidence.fixed:
                codes[v, first : first + _CHUNK] = evidence.fixed[name]
            else:
                draw(layout, families, cumulative, v, uniforms, codes, first)
    return codes
