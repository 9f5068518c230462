"""Discrete networks, against pyAgrum."""

import gzip
import random
import tempfile
from functools import partial
from pathlib import Path

import pyagrum as gum

import doable
from benchmarks.timing import Ratios, agree, timed

QUERIES, ROWS = 40, 10_000


def peer_posteriors(engine, network, queries):
    results = []
    for target, evidence in queries:
        inference = engine(network)
        inference.setEvidence(evidence)
        inference.addTarget(target)
        results.append(inference.posterior(target).tolist())
    return results


def peer_marginals(network, evidence):
    inference = gum.LazyPropagation(network)
    inference.setEvidence(evidence)
    inference.makeInference()
    return {name: inference.posterior(name).tolist() for name in network.names()}


def measure(path, scratch, seed):
    """Give (our time, pyAgrum's time) for each job on one network."""
    plain = scratch / path.name.removesuffix(".gz")
    plain.write_bytes(gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes())
    model, loading = timed(partial(doable.load, plain))
    rows, sampling = timed(partial(doable.sample, model, ROWS, seed=seed))
    rng, queries = random.Random(seed), []
    for i in range(QUERIES):
        target, *seen = rng.sample(model.graph.nodes, min(6, len(model.graph.nodes)))
        queries.append((target, {v: rows[v][i] for v in seen}))
    texts = [f"P({y} | " + ", ".join(f'{v}="{s}"' for v, s in given.items()) + ")" for y, given in queries]
    texts = [text.replace(" |", f'="{model.states(y)[0]}" |') for text, (y, _) in zip(texts, queries, strict=True)]
    results, asking = timed(lambda: [doable.posterior(model, y, given) for y, given in queries])
    values, reading = timed(lambda: [doable.ask(text, model).value for text in texts])
    every, sharing = timed(partial(doable.marginals, model, queries[0][1]))
    ours = {
        "posterior": asking / QUERIES,
        "ask": reading / QUERIES,
        "marginals": sharing,
        "sample": sampling,
        "load": loading,
    }
    try:
        network, peer_loading = timed(partial(gum.loadBN, str(plain)))
    except gum.GumException:  # it cannot read states such as <5
        return {job: (seconds, None) for job, seconds in ours.items()}

    engines = [
        timed(partial(peer_posteriors, e, network, queries)) for e in (gum.LazyPropagation, gum.VariableElimination)
    ]
    for result, value, expected in zip(results, values, engines[0][0], strict=True):
        agree([value, *result.values()], [expected[0], *expected], 1e-5, path.name)
    expected, peer_sharing = timed(partial(peer_marginals, network, queries[0][1]))
    peer_sampling = timed(lambda: gum.BNDatabaseGenerator(network).drawSamples(ROWS))[1]
    for v, prior in doable.marginals(model).items():
        agree(list(every[v].values()), expected[v], 1e-5, path.name)
        agree(rows[v].value_counts(normalize=True, sort=False), list(prior.values()), 0.03, path.name)
    fastest = min(seconds for _, seconds in engines) / QUERIES
    theirs = {
        "posterior": fastest,
        "ask": fastest,
        "marginals": peer_sharing,
        "sample": peer_sampling,
        "load": peer_loading,
    }
    return {job: (ours[job], theirs[job]) for job in ours}


def run(options):
    if not (paths := sorted((options.data / "networks").glob("*.bif*"))):
        print(
            f"\nSkipped the networks: there are no BIF files in {options.data / 'networks'}; name a folder with --data."
        )
        return
    gum.setNumberOfThreads(1)
    with tempfile.TemporaryDirectory() as scratch:
        results = {path.name.split(".")[0]: measure(path, Path(scratch), options.seed) for path in paths}
    for job, title in {
        "posterior": "`posterior` with 5 evidence variables",
        "ask": "The same query as text, through `ask`",
        "marginals": "`marginals` with 5 evidence variables",
        "sample": f"`sample`, {ROWS:,} rows",
        "load": "`load`",
    }.items():
        table = Ratios(title, "pyAgrum")
        for name, own in results.items():
            table.add(name, *own[job])
        table.summary()
