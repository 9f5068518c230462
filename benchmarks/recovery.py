"""Coverage of the intervals under `missing(X)` nodes, on simulated studies with a known answer.

python -m benchmarks.recovery [--runs 200] [--rows 4000] [STUDY ...]
"""

import argparse
import time
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import doable

STUDIES = {}
COHORT = "{Z W} -> {X Y}; X -> Y"


class Study(NamedTuple):
    question: str
    diagram: str
    rows: pd.DataFrame
    truth: float
    options: dict = {}  # noqa: RUF012

    def answer(self):
        return doable.ask(self.question, doable.parse(self.diagram), self.rows, **self.options)


def study(design):
    STUDIES[design.__name__] = design
    return design


def coin(rng, chance):
    return (rng.random(len(chance)) < chance) * 1.0


def hidden(rng, rows, **chances):
    return rows.assign(**{v: rows[v].mask(coin(rng, np.asarray(chance)) == 1) for v, chance in chances.items()})


def cohort(rng, n):
    """The effect is 1 + Z, so that any change in the distribution of Z shows."""
    z, w = rng.normal(size=(2, n))
    x = coin(rng, expit(0.7 * z + 0.5 * w))
    return pd.DataFrame({"Z": z, "W": w, "X": x, "Y": x * (1 + z) + z + w + rng.normal(size=n)})


def binary_cohort(rng, n):
    z = coin(rng, np.full(n, 0.4))
    x = coin(rng, 0.3 + 0.4 * z)
    return pd.DataFrame({"Z": z, "X": x, "Y": coin(rng, 0.1 + 0.1 * x + 0.2 * z + 0.4 * x * z)})


@study
def treatment_hides_itself(rng, n):
    rows = cohort(rng, n)
    rows = hidden(rng, rows, X=expit(-1.5 + 1.5 * rows.X + 0.7 * rows.Z))
    return Study("ATE(X -> Y)", COHORT + "; {X Z} -> missing(X)", rows, 1)


@study
def binary_treatment_hides_itself(rng, n):
    rows = binary_cohort(rng, n)
    rows = hidden(rng, rows, X=0.1 + 0.6 * rows.X)
    return Study("RR(X -> Y)", "Z -> {X Y}; X -> {Y missing(X)}", rows, 0.44 / 0.18)


@study
def dose_hides_itself(rng, n):
    z = rng.normal(size=n)
    x = 0.6 * z + rng.normal(size=n)
    rows = pd.DataFrame({"Z": z, "X": x, "Y": x * (1 + 0.5 * z) + z + rng.normal(size=n)})
    return Study("ATE(X: 1 vs 0 -> Y)", "Z -> {X Y}; X -> {Y missing(X)}", hidden(rng, rows, X=expit(x - 1)), 1)


@study
def confounders_hide_each_other(rng, n):
    rows = cohort(rng, n)
    rows = hidden(rng, rows, Z=expit(0.8 * rows.W - 1), W=expit(0.8 * rows.Z - 1))
    return Study("ATE(X -> Y)", COHORT + "; Z -> missing(W); W -> missing(Z)", rows, 1)


@study
def confounder_and_outcome_hide_each_other(rng, n):
    rows = cohort(rng, n)
    rows = hidden(rng, rows, Z=expit(0.4 * rows.Y - 1.5), Y=expit(np.abs(rows.Z) + 0.5 * rows.X - 2))
    return Study("ATE(X -> Y)", COHORT + "; Y -> missing(Z); {Z X} -> missing(Y)", rows, 1)


@study
def binary_variables_hide_each_other(rng, n):
    rows = binary_cohort(rng, n)
    rows = hidden(rng, rows, Z=0.1 + 0.5 * rows.Y, Y=0.1 + 0.4 * rows.Z, X=0.1 + 0.3 * rows.Y)
    return Study("ATE(X -> Y)", "Z -> {X Y missing(Y)}; X -> Y -> {missing(Z) missing(X)}", rows, 0.26)


@study
def gaps_cause_gaps(rng, n):
    rows = cohort(rng, n)
    lacks_z = coin(rng, expit(0.8 * rows.W - 1))
    rows = hidden(rng, rows, Z=lacks_z, W=expit(1.5 * lacks_z + 0.3 * rows.Y - 2))
    return Study("ATE(X -> Y)", COHORT + "; W -> missing(Z); {missing(Z) Y} -> missing(W)", rows, 1)


@study
def clusters_and_weights(rng, n):
    site = np.arange(n) % 60
    rows = cohort(rng, n)
    rows = rows.assign(Y=rows.Y + rows.X * rng.normal(0, 0.5, 60)[site], site=site, weight=rng.uniform(0.5, 2, n))
    rows = hidden(rng, rows, Z=expit(0.8 * rows.W - 1), W=expit(0.8 * rows.Z - 1))
    diagram = COHORT + "; Z -> missing(W); W -> missing(Z)"
    return Study("ATE(X -> Y)", diagram, rows, 1, {"clusters": "site", "weights": "weight"})


@study
def front_door(rng, n):
    u = rng.normal(size=n)
    x = coin(rng, expit(u))
    m = x + rng.normal(size=n)
    rows = pd.DataFrame({"X": x, "M": m, "Y": m + u + rng.normal(size=n)})
    rows = hidden(rng, rows, M=expit(0.4 * rows.Y - 1.5), Y=expit(0.6 * m - 1.5))
    return Study("ATE(X -> Y)", "X -> M -> Y -> missing(M); M -> missing(Y); X <-> Y", rows, 1)


@study
def median_effect(rng, n):
    z, w = rng.normal(size=(2, n))
    x = coin(rng, expit(0.7 * z))
    rows = pd.DataFrame({"Z": z, "W": w, "X": x, "Y": x * (1 + z) + w + rng.normal(size=n)})
    rows = hidden(rng, rows, Z=expit(0.8 * w - 1), W=expit(0.8 * z - 1))
    return Study("QTE(X -> Y at 0.5)", COHORT + "; Z -> missing(W); W -> missing(Z)", rows, 1)


@study
def confounder_hides_itself_in_a_line(rng, n):
    rows = cohort(rng, n)
    rows = hidden(rng, rows.assign(Y=rows.Y - rows.X * rows.Z), Z=expit(rows.Z))
    return Study("ATE(X -> Y)", COHORT + "; Z -> missing(Z)", rows, 1, {"assume": "linear"})


@study
def effect_within_a_confounder_that_hides_itself(rng, n):
    rows = cohort(rng, n)
    return Study("ATE(X -> Y | Z=0.5)", COHORT + "; Z -> missing(Z)", hidden(rng, rows, Z=expit(rows.Z - 1)), 1.5)


@study
def outcome_hides_itself_at_the_bound(rng, n):
    """The treated lack only successes and the others only failures, so the truth is the upper bound."""
    z = rng.normal(size=n)
    x = coin(rng, expit(z))
    y = coin(rng, 0.25 + 0.2 * x + 0.2 * expit(2 * z))
    rows = hidden(rng, pd.DataFrame({"Z": z, "X": x, "Y": y}), Y=0.3 * (x == y))
    return Study("ATE(X -> Y)", "Z -> {X Y}; X -> Y; {X Y} -> missing(Y)", rows, 0.2)


@study
def measurement_hides_itself(rng, n):
    z = rng.normal(size=n)
    x = coin(rng, expit(z))
    y = 2 * x + 3 * expit(z) + 5 * rng.random(n)
    rows = hidden(rng, pd.DataFrame({"Z": z, "X": x, "Y": y}), Y=0.03 * y)
    return Study("ATE(X -> Y)", "Z -> {X Y}; X -> Y -> missing(Y)", rows, 2, {"limits": {"Y": (0, 10)}})


@study
def confounder_hides_itself(rng, n):
    z = rng.normal(size=n)
    x = coin(rng, expit(z))
    rows = pd.DataFrame({"Z": z, "X": x, "Y": coin(rng, 0.1 + 0.2 * x + 0.6 * expit(2 * z))})
    return Study("ATE(X -> Y)", "Z -> {X Y missing(Z)}; X -> Y", hidden(rng, rows, Z=expit(z - 2)), 0.2)


def measure(design, runs, rows):
    """Give a line of figures for one design."""
    errors, widths, covered, start = [], [], 0, time.process_time()
    for seed in range(runs):
        drawn = design(np.random.default_rng(seed), rows)
        if (answer := drawn.answer()).interval is None:
            continue
        covered += answer.interval[0] <= drawn.truth <= answer.interval[1]
        widths.append(answer.interval[1] - answer.interval[0])
        errors += [] if answer.value is None else [answer.value - drawn.truth]
    if not widths:
        return f"no interval: {answer.warnings}"
    accuracy = f"bias {np.mean(errors):.3f}, RMSE {np.sqrt(np.mean(np.square(errors))):.3f}" if errors else "bounds"
    seconds = (time.process_time() - start) / runs
    return f"covered {covered} of {len(widths)}, {accuracy}, width {np.mean(widths):.3f}, {seconds:.2f} s"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=list(STUDIES))
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--rows", type=int, default=4000)
    arguments = parser.parse_args()
    for name in arguments.studies:
        print(f"{name}: {measure(STUDIES[name], arguments.runs, arguments.rows)}", flush=True)
