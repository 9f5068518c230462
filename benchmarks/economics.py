"""Slopes and cut-offs beside pyfixest, DoubleML and rdrobust."""

import numpy as np
import pandas as pd

import doable
from benchmarks.timing import Ratios, agree, timed

ATE = "ATE(X -> Y)"


def panel(rng, units=100_000, periods=10, firms=5000):
    unit, year = np.divmod(np.arange(units * periods), periods)
    firm = rng.integers(firms, size=units)[unit]
    firm = np.where(rng.random(len(unit)) < 0.2, rng.integers(firms, size=len(unit)), firm)
    level, (z, u, first, second) = rng.normal(size=units)[unit] + np.sin(year), rng.normal(size=(4, len(unit)))
    x = level + z + first + u
    return pd.DataFrame({"Unit": unit, "Year": year, "Firm": firm, "Z": z, "X": x, "Y": x + level + second + u})


def fixed_effects(rng):
    import pyfixest

    rows, table = panel(rng), Ratios("Fixed effects, on a million rows of 100,000 units", "pyfixest")
    cases = {
        "two-way": ("{Unit Year} -> {X Y}; X -> Y", "Y ~ X | Unit + Year"),
        "and 5,000 firms": ("{Unit Year Firm} -> {X Y}; X -> Y", "Y ~ X | Unit + Year + Firm"),
        "two-way, with an instrument": ("{Unit Year} -> {Z X Y}; Z -> X -> Y; X <-> Y", "Y ~ 1 | Unit + Year | X ~ Z"),
    }
    declared = doable.Table(rows, id="Unit", time="Year", categorical=["Firm"])
    for case, (diagram, formula) in cases.items():
        ours, seconds = timed(
            lambda diagram=diagram: doable.ask(ATE, doable.parse(diagram), declared, assume="linear"), 2
        )
        theirs, peer = timed(lambda formula=formula: pyfixest.feols(formula, rows, vcov={"CRV1": "Unit"}), 2)
        agree([ours.value, ours.se], [theirs.coef()["X"], theirs.se()["X"]], 1e-5, case)
        table.add(case, seconds, peer)


def learned_controls(rng, size=5000):
    from doubleml import DoubleMLData, DoubleMLPLR
    from sklearn.ensemble import HistGradientBoostingRegressor as Boosting

    rows = pd.DataFrame(rng.normal(size=(size, 5)), columns=list("ABCDE"))
    rows["X"] = np.cos(2 * rows.A) + rows.B**2 / 2 + rng.normal(size=size)
    rows["Y"] = np.cos(2 * rows.A) + rows.B * rows.C - 1.5 * rows.X + rng.normal(size=size)
    diagram, table = doable.parse("{A B C D E} -> {X Y}; X -> Y"), Ratios("Partially linear", "DoubleML")
    ours, seconds = timed(lambda: doable.ask(ATE, diagram, rows, assume="partially linear"), 2)
    theirs, peer = timed(lambda: DoubleMLPLR(DoubleMLData(rows, "Y", "X"), Boosting(), Boosting()).fit(), 2)
    agree(ours.value, theirs.coef[0], 6 * ours.se, "the partially linear slope")
    table.add(f"{size:,} rows, 5 covariates; boosted trees", seconds, peer)


def cutoffs(rng, size=100_000):
    from rdrobust import rdrobust

    score, u, noise = 100 * rng.beta(2, 3, size), rng.random(size), rng.normal(size=size)
    diagram, table = doable.parse("Score -> {X Y}; X -> Y"), Ratios("Cut-offs, on 100,000 rows", "rdrobust")
    for case, question, x in (
        ("sharp", "ATE(X -> Y | Score=50)", score >= 50),
        ("fuzzy", "LATE(X -> Y by Score>=50)", u < 0.2 + 0.6 * (score >= 50)),
    ):
        rows = pd.DataFrame({"Score": score, "X": x * 1, "Y": 0.8 * x + np.sin(score / 12) + u + noise})
        fuzzy = rows.X if case == "fuzzy" else None
        ours, seconds = timed(lambda q=question, rows=rows: doable.ask(q, diagram, rows, assume="continuity"))
        theirs, peer = timed(lambda rows=rows, fuzzy=fuzzy: rdrobust(rows.Y, rows.Score, c=50, fuzzy=fuzzy))
        agree(ours.value, theirs.coef.iloc[0, 0], ours.se, f"the {case} cut-off")
        table.add(case, seconds, peer)


def run(options):
    for comparison in (fixed_effects, learned_controls, cutoffs):
        comparison(np.random.default_rng(options.seed))
