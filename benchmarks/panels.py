"""Differences in differences beside diff-diff: agreement on public tables, and speed."""

import causaldata
import numpy as np
import pandas as pd
from diff_diff import CallawaySantAnna, SyntheticDiD

import doable
from benchmarks.timing import Ratios, agree, timed


def rollout(rng, units, length=10):
    """Give a balanced panel with three cohorts and a quarter never treated, and a covariate that moves the trend."""
    unit, year = np.divmod(np.arange(units * length), length)
    start, z = rng.choice([3, 5, 7, 0], units)[unit], rng.normal(size=units)[unit]
    x = 1 * ((year >= start) & (start > 0))
    y = x * (1 + 0.5 * (year - start)) + rng.normal(size=units)[unit] + 0.1 * z * year + rng.normal(size=len(x))
    return pd.DataFrame({"Id": unit, "Year": year, "Start": start, "X": x, "Y": y, "Z": z})


def ours(rows, diagram="X -> Y; X <-> Y"):
    table = doable.Table(rows, id="Id", time="Year")
    return doable.ask("ATT(X -> Y)", doable.parse(diagram), table, assume="parallel trends").value


def by_cohorts(rows, controls="not_yet_treated", **options):
    estimator = CallawaySantAnna(control_group=controls)
    return estimator.fit(rows, outcome="Y", unit="Id", time="Year", first_treat="Start", **options).overall_att


def synthetic(rows):
    rows = rows.assign(Treated=rows.groupby("Id").X.transform("max"))
    after = sorted(set(rows.Year[rows.X == 1]))
    estimator = SyntheticDiD(variance_method="placebo", seed=0)
    return estimator.fit(rows, outcome="Y", treatment="Treated", unit="Id", time="Year", post_periods=after).att


def castle():
    rows = causaldata.castle.load_pandas().data
    rows = pd.DataFrame({"Id": rows.sid, "Year": rows.year, "X": 1 * (rows.post > 0), "Y": rows.l_homicide})
    rows = rows.astype({"Id": int, "Year": int, "Y": float})
    return rows.assign(Start=rows.Year.where(rows.X == 1).groupby(rows.Id).transform("min").fillna(0).astype(int))


def organ_donations():
    rows = causaldata.organ_donations.load_pandas().data
    treated = (rows.State == "California") & (rows.Quarter_Num > 3)
    return pd.DataFrame({"Id": rows.State, "Year": rows.Quarter_Num, "X": 1 * treated, "Y": rows.Rate})


def run(options):
    rng, ratios = np.random.default_rng(options.seed), Ratios("Parallel trends", "diff-diff")

    def compare(case, rows, peer, tolerance, *diagram):
        (value, seconds), (theirs, their_seconds) = timed(lambda: ours(rows, *diagram)), timed(lambda: peer(rows))
        agree(value, theirs, tolerance, case)
        ratios.add(f"{case} ({value:.4f}; {theirs:.4f})", seconds, their_seconds)

    compare("castle", castle(), by_cohorts, 1e-9)
    compare("organ_donations, synthetic", organ_donations(), synthetic, 1e-3)
    for units in (1000, 100_000):
        rows = rollout(rng, units)
        compare(f"{units:,} units, 10 periods", rows, by_cohorts, 1e-9)
        diagram, tolerance = "X -> Y; X <-> Y; Z -> {X Y}", units**-0.5
        compare("the peer with the never treated", rows, lambda rows: by_cohorts(rows, "never_treated"), 3 * tolerance)
        compare("with a covariate", rows, lambda rows: by_cohorts(rows, covariates=["Z"]), tolerance, diagram)
    rows = rollout(rng, 40, 30)
    compare("1 treated of 40, 30 periods", rows.assign(X=1 * ((rows.Id == 0) & (rows.Year >= 20))), synthetic, 0.05)
    ratios.summary()
