"""Structural models, fitting and Gaussian networks."""

import json
from functools import partial

import networkx as nx
import numpy as np
import pandas as pd
import pyagrum as gum
from dowhy import gcm
from pgmpy.factors.continuous import LinearGaussianCPD
from pgmpy.models import LinearGaussianBayesianNetwork

import doable
from benchmarks.timing import Ratios, agree, timed


def equations(rng, n):
    """For each variable, two earlier ones with a slope each."""
    return [[(int(j), round(rng.uniform(-1, 1), 2)) for j in rng.choice(i, min(i, 2), replace=False)] for i in range(n)]


def model_of(causes, shape):
    lines = (
        f"V{i} := Normal(0, 1)" + "".join(f" + {b} * {shape}(V{j})" for j, b in own) for i, own in enumerate(causes)
    )
    return doable.parse("\n".join(lines))


def by_hand(causes, n):
    rng, values = np.random.default_rng(0), {}
    for i, own in enumerate(causes):
        total = rng.normal(0, 1, n)
        for j, slope in own:
            total = total + slope * np.tanh(values[f"V{j}"])
        values[f"V{i}"] = total
    return pd.DataFrame(values, copy=False)


def sampling(rng):
    table, causes = (
        Ratios("`sample` of a structural model with 100 variables", "the same in numpy"),
        equations(rng, 100),
    )
    model = model_of(causes, "tanh")
    for n in (1000, 10_000, 1_000_000):
        (rows, ours), (expected, theirs) = timed(partial(doable.sample, model, n)), timed(partial(by_hand, causes, n))
        agree(rows.std(), expected.std(), 10 / n**0.5, "sampling")
        table.add(f"{n:,} rows", ours, theirs)


def against_gcm(rng):
    table = Ratios("Fitted additive-noise models of 30 variables, 10,000 rows", "DoWhy gcm")
    causes = equations(rng, 30)
    for kind, shape, learner in (
        ("linear", "", gcm.ml.create_linear_regressor),
        ("nonlinear", "tanh", gcm.ml.create_hist_gradient_boost_regressor),
    ):
        truth = model_of(causes, shape)
        rows, graph = doable.sample(truth, 10_000), truth.graph
        peer = gcm.InvertibleStructuralCausalModel(nx.DiGraph(graph.edges))
        for v in graph.nodes:
            peer.set_causal_mechanism(
                v, gcm.AdditiveNoiseModel(learner()) if graph.parents(v) else gcm.EmpiricalDistribution()
            )
        model, ours = timed(partial(doable.fit, graph, rows, kind))
        table.add(f"{kind}: fit", ours, timed(partial(gcm.fit, peer, rows))[1])
        drawn, ours = timed(partial(doable.sample, model, 10_000, {"V1": 1}))
        expected, theirs = timed(
            partial(gcm.interventional_samples, peer, {"V1": lambda _: 1}, num_samples_to_draw=10_000)
        )
        agree(drawn.mean(), expected[drawn.columns].mean(), 0.2, "interventional samples")
        table.add(f"{kind}: interventional samples", ours, theirs)
        imagined, ours = timed(partial(doable.counterfactuals, doable.to_structural(model), rows, {"V1": 1}))
        expected, theirs = timed(partial(gcm.counterfactual_samples, peer, {"V1": lambda _: 1}, observed_data=rows))
        real = doable.counterfactuals(truth, rows, {"V1": 1})
        errors = [(own[real.columns] - real).abs().mean(axis=None) for own in (imagined, expected)]
        agree(
            max(errors[0] - errors[1], 0), 0, 1e-6, "counterfactuals, of which ours must be no further from the truth"
        )
        table.add(f"{kind}: counterfactual rows", ours, theirs)


def tables(folder):
    table = Ratios("`fit` of tables to a million rows", "pyAgrum")
    gum.setNumberOfThreads(1)
    for name in ("asia", "alarm"):
        network, template = doable.load(folder / f"{name}.bif"), gum.loadBN(str(folder / f"{name}.bif"))
        rows = doable.sample(network, 1_000_000)

        def learn(rows=rows, template=template):
            learner = gum.BNLearner(rows, template)
            learner.useSmoothingPrior(1)
            return learner.learnParameters(template)

        (model, ours), (expected, theirs) = timed(partial(doable.fit, network, rows, smoothing=1)), timed(learn)
        last = network.graph.order[-1]
        agree(
            list(doable.posterior(model, last).values()), gum.getPosterior(expected, target=last).tolist(), 1e-6, name
        )
        table.add(name, ours, theirs)


def gaussian(folder, rng):
    table = Ratios("The mean of one variable given five others, in Gaussian networks", "pgmpy")
    for path in sorted(folder.glob("*.json")):
        model, document = doable.load(path), json.loads(path.read_text())
        peer = LinearGaussianBayesianNetwork(document["arcs"])
        peer.add_nodes_from(document["nodes"])
        for v, own in document["cpds"].items():
            slopes = [own["coefficients"][u][0] for u in ("(Intercept)", *own["parents"])]
            peer.add_cpds(LinearGaussianCPD(v, slopes, own["variance"][0] ** 0.5, own["parents"]))
        row = doable.sample(model, 1)
        queries = [(y, row[seen]) for y, *seen in (rng.permutation(document["nodes"])[:6].tolist() for _ in range(20))]
        texts = [f"E[{y} | {', '.join(f'{v}={seen[v][0]}' for v in seen)}]" for y, seen in queries]
        values, ours = timed(lambda model=model, texts=texts: [doable.ask(text, model).value for text in texts])
        expected, theirs = timed(lambda peer=peer, own=queries: [peer.predict(seen)[y][0] for y, seen in own])
        agree(values, expected, 1e-4, path.name)
        table.add(f"{path.stem}, `ask`", ours / 20, theirs / 20)
        evidence = [(y, seen.iloc[0].to_dict()) for y, seen in queries]
        values, ours = timed(lambda model=model, own=evidence: [doable.posterior(model, *query).mean for query in own])
        agree(values, expected, 1e-4, path.name)
        table.add(f"{path.stem}, `posterior`", ours / 20, theirs / 20)


def run(options):
    gcm.config.disable_progress_bars()
    gcm.config.set_default_n_jobs(1)
    rng = np.random.default_rng(options.seed)
    sampling(rng)
    against_gcm(rng)
    if (folder := options.data / "networks").is_dir():
        tables(folder)
        gaussian(folder, rng)
