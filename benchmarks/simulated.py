"""Random graphs, data from them, and the distance between two graphs."""

import numpy as np
import pandas as pd

import doable


def random_dag(rng, size, degree):
    """Join pairs at random, so that a node has `degree` neighbours on average. Names do not follow the order."""
    nodes = [f"V{i}" for i in rng.permutation(size)]
    pairs = np.argwhere(np.triu(rng.random((size, size)) < degree / (size - 1), 1))
    return doable.Graph(nodes, [(nodes[a], nodes[b]) for a, b in pairs])


def linear_data(rng, graph, n, uniform=False):
    """Each column is standardised as it is made, so that variances do not give the order away."""
    columns = {}
    for v in graph.order:
        total = rng.uniform(-1.73, 1.73, n) if uniform else rng.normal(size=n)
        for parent in graph.parents(v):
            total += rng.choice([-1, 1]) * rng.uniform(0.4, 1) * columns[parent]
        columns[v] = total / total.std()
    return pd.DataFrame(columns)


def random_network(rng, graph):
    tables = {v: rng.dirichlet([0.7] * 3, (3,) * len(graph.parents(v))) for v in graph.nodes}
    return doable.BayesianNetwork(
        dict.fromkeys(graph.nodes, (0, 1, 2)), {v: graph.parents(v) for v in graph.nodes}, tables
    )


def ends_of(graph):
    """Tell for each end of each edge whether it has an arrowhead."""
    arrows = [*graph.edges, *getattr(graph, "half_directed", ())]
    ends = dict.fromkeys(arrows, False) | {(b, a): True for a, b in arrows}
    for pairs, head in ((graph.undirected, False), (graph.bidirected, True)):
        ends |= {pair: head for a, b in pairs for pair in ((a, b), (b, a))}
    return ends


def distance(ours, theirs):
    """Count the pairs whose edges differ in any way."""
    return len({frozenset(pair) for pair in ours.keys() | theirs.keys() if ours.get(pair) != theirs.get(pair)})
