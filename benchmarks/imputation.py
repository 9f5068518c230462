"""Gaps in 10 of 20 columns: against the complete table, and against chained imputations each followed by DoubleML."""

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

import doable
from benchmarks.designs import ATE
from benchmarks.estimation import doubleml
from benchmarks.timing import Ratios, timed

ROWS, IMPUTATIONS, PEER_RUNS, TRUTH = 10_000, 20, 5, 1.0
COVARIATES = [f"Z{i}" for i in range(18)]
GRAPH = doable.parse(f"X -> Y; {{{' '.join(COVARIATES)}}} -> {{X Y}}")


def tables(seed):
    """Give a table, and the same with a fifth of the cells of ten covariates emptied by other columns."""
    rng = np.random.default_rng(seed)
    z = 0.8 * rng.normal(size=(18, ROWS)) + 0.6 * rng.normal(size=ROWS)
    x = 1.0 * (rng.random(ROWS) < expit(0.4 * (z[0] - z[1] + z[2] + z[10]) + 0.2 * (z[3] ** 2 - 1)))
    y = x * (TRUTH + 0.5 * z[0]) + z[0] - z[1] + np.sin(z[2]) + 0.5 * z[3] ** 2 + z[10] + rng.normal(size=ROWS)
    whole = pd.DataFrame(z.T, columns=COVARIATES).assign(X=x, Y=y)
    causes = [(y - y.mean()) / y.std(), 2 * x - 1, *z[10:]]
    empty = [rng.random(ROWS) < expit(0.7 * cause - 1.5) for cause in causes]
    return whole, whole.assign(**{v: whole[v].mask(rows) for v, rows in zip(COVARIATES, empty, strict=False)})


def chained(rows):
    imputers = (IterativeImputer(sample_posterior=True, random_state=seed) for seed in range(IMPUTATIONS))
    filled = (pd.DataFrame(imputer.fit_transform(rows), columns=rows.columns) for imputer in imputers)
    return np.mean([doubleml(table, "boosting")[0] for table in filled])


def run(options):
    table, (whole, rows) = Ratios("ATE with gaps", "20 imputations and DoubleML"), tables(options.seed)
    complete = timed(lambda: doable.ask(ATE, GRAPH, whole))[1]
    ours = timed(lambda: doable.ask(ATE, GRAPH, rows))[1]
    errors, seconds = [], []
    for seed in range(options.seed, options.seed + min(options.runs, PEER_RUNS) or 1):
        rows = tables(seed)[1]
        value, theirs = timed(lambda rows=rows: chained(rows), once=True)
        errors.append([doable.ask(ATE, GRAPH, rows).value - TRUTH, value - TRUTH])
        seconds.append(theirs)
    table.add(f"{ROWS:,} rows", ours, min(seconds))
    our_error, their_error = np.sqrt(np.mean(np.square(errors), 0))
    print(f"\nThe gaps take {ours / complete:.1f} times as long as the complete table.")
    print(f"RMSE over {len(errors)} tables: doable {our_error:.3f}, the peer {their_error:.3f}.")
