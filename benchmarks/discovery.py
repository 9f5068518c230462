"""Learning graphs, against andrey-core and causal-learn. Each runs with its defaults."""

from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from io import StringIO

import andrey
import numpy as np
import pandas as pd
from causallearn.search.ConstraintBased.PC import pc
from causallearn.search.ScoreBased.GES import ges

import doable
from benchmarks.simulated import distance, ends_of, linear_data, random_dag, random_network
from benchmarks.timing import duration, timed

METHODS = {"pc": andrey.pc, "ges": andrey.ges, "boss": andrey.boss, "fci": andrey.fci}


def by_andrey(method, rows, discrete):
    """Give the mark at each end of each edge. Its matrix holds 1 for a tail, 2 for a head and 3 for a circle."""
    options = {"indep_test": "chisq"} if discrete and method in ("pc", "fci") else {}
    run = andrey.direct_lingam if method == "lingam" else METHODS[method]
    marks = run(rows, **options).structure.to_numpy()
    return {(rows.columns[a], rows.columns[b]): marks[a, b] == 2 for a, b in np.argwhere(marks)}


def by_causal_learn(method, rows, discrete):
    with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
        if method == "pc":
            marks = pc(rows.to_numpy(), indep_test="chisq" if discrete else "fisherz").G.graph
        else:
            marks = ges(rows.to_numpy(), "local_score_BDeu" if discrete else "local_score_BIC")["G"].graph
    return {(rows.columns[a], rows.columns[b]): marks[a, b] == 1 for a, b in np.argwhere(marks)}


def compare(title, truth, rows, methods, discrete=False, slow=()):
    rows = rows[sorted(rows, key=lambda v: v[::-1])]  # no longer in causal order
    if discrete:
        rows = rows.apply(lambda column: pd.factorize(column, sort=True)[0])
        rows = rows.loc[:, (rows.nunique() > 1) & ~rows.T.duplicated()]
    for method in methods:
        expected = ends_of(truth if method == "lingam" else doable.equivalence_class(truth))
        graph, ours = timed(partial(doable.discover, rows, method))
        found, theirs = timed(partial(by_andrey, method, rows, discrete), most=1)
        cells = [f"{duration(ours)}, {distance(ends_of(graph), expected)}"]
        cells += f"{duration(theirs)}, {distance(found, expected)}", f"{theirs / ours:.3g}x", "-"
        if method in slow:
            found, seconds = timed(partial(by_causal_learn, method, rows, discrete), once=True)
            cells[-1] = f"{duration(seconds)}, {distance(found, expected)}"
        print(f"| {title} | {method} | {' | '.join(cells)} |", flush=True)


def growth(rng):
    print("\n### `discover` with its defaults, on large tables\n")
    print("| data | time | structural Hamming distance | edges |\n|---|---|---|---|")
    for size, n, discrete in ((1000, 5000, False), (30, 10**6, False), (30, 10**6, True)):
        truth = random_dag(rng, size, 2)
        rows = doable.sample(random_network(rng, truth), n) if discrete else linear_data(rng, truth, n)
        graph, seconds = timed(partial(doable.discover, rows), once=True)
        title, wrong = (
            "discrete" if discrete else "linear",
            distance(ends_of(graph), ends_of(doable.equivalence_class(truth))),
        )
        print(f"| {size:,} {title}, {n:,} rows | {duration(seconds)} | {wrong} | {len(truth.edges)} |", flush=True)


def run(options):
    against_peers(options)
    growth(np.random.default_rng(options.seed))


def against_peers(options):
    print("\n### `discover` on 5,000 rows: time, and structural Hamming distance\n")
    print("| data | method | doable | andrey-core | ratio | causal-learn |\n|---|---|---|---|---|---|")
    rng = np.random.default_rng(options.seed)
    truth = random_dag(rng, 100, 2)
    compare("100 linear", truth, linear_data(rng, truth, 5000), METHODS, slow=["pc"])
    compare("100 discrete", truth, doable.sample(random_network(rng, truth), 5000), METHODS, True)
    truth = random_dag(rng, 30, 2)
    compare("30 linear, uniform noise", truth, linear_data(rng, truth, 5000, uniform=True), ["lingam"])
    if not (folder := options.data / "networks").is_dir():
        return
    for name in ("alarm", "insurance", "hepar2", "andes", "ecoli70", "magic-niab", "arth150"):
        model = doable.load(path := next(folder.glob(f"{name}.*")))
        rows, discrete = doable.sample(model, 5000, seed=options.seed), path.suffix != ".json"
        rows = rows if discrete else (rows - rows.mean()) / rows.std()
        compare(name, model.graph, rows, ["pc", "ges", "boss"], discrete, ["pc"] * (name in ("alarm", "ecoli70")))
    lines = (options.data / "datasets/sachs_consensus_graph.txt").read_text().splitlines()
    edges = [tuple(line.split()[1::2]) for line in lines if "-->" in line]
    rows = np.log(pd.read_csv(options.data / "datasets/sachs_continuous.csv"))
    compare("Sachs, 7,466 rows, logarithms", doable.Graph(edges=edges), rows, METHODS, slow=["pc", "ges"])
