"""Always treating over 8 visits, against lmtp and pygformula; and long tables of up to a million rows."""

import contextlib
import io
import shutil
import subprocess
import tempfile
import tracemalloc
from pathlib import Path
from unittest.mock import patch

import numpy as np

import doable
from benchmarks.timing import Ratios, duration, timed

UNITS, VISITS, BOOTSTRAP, PEER_RUNS = 3000, 8, 100, 10
EQUATIONS = """
latent U; U := Normal(0, 1); W := Normal(0, 1)
L[t] := 0.5*L[t-1] - 0.6*A[t-1] + 0.4*W + 0.6*U + Normal(0, 0.7)
A[t] := Bernoulli(logistic(0.8*L[t] + 0.3*W + {habit}*A[t-1] - 0.8))
C[t] := Bernoulli(logistic(0.5*L[t] - 0.2*A[t] - {rarity} - 0.3))
Y[t] := Bernoulli(logistic(0.45*L[t] + 0.4*U + 0.25*W**2 - 0.4*A[t] - {rarity}))
Y[t] [event]; C[t] [censoring]
"""
LMTP = """
suppressMessages(library(lmtp)); set.seed(1)
rows <- read.csv(commandArgs(TRUE)[1]); at <- function(v) paste0(v, seq_len(as.integer(commandArgs(TRUE)[2])) - 1)
seconds <- system.time(fit <- lmtp_sdr(rows, at("A"), at("Y"), "W", as.list(at("L")), at("Seen"),
  shift = static_binary_on, mtp = FALSE, outcome_type = "survival"))[["elapsed"]]
cat(1 - fit$estimate@x, seconds)
"""


def ours(model, rows, visits=VISITS):
    return doable.ask(f"P(Y[{visits - 1}]=1 | do(A[t]=1))", model.graph, doable.Table(rows, id="id", time="time")).value


def lmtp(rscript, rows):
    """Give the estimate of `lmtp_sdr` with its defaults, and its time without R's start; None if R cannot run it."""
    wide = rows.assign(Seen=1 - rows.C).pivot(index=["id", "W"], columns="time", values=["L", "A", "Seen", "Y"])
    wide["Y"] = wide["Y"].mask(wide["Y"].fillna(0).cummax(axis=1) == 1, 1)
    wide.columns = [f"{variable}{time}" for variable, time in wide.columns]
    with tempfile.TemporaryDirectory() as folder:
        wide.reset_index("W").to_csv(table := Path(folder, "rows.csv"), index=False)
        (script := Path(folder, "fit.R")).write_text(LMTP)
        done = subprocess.run([rscript, script, table, str(VISITS)], capture_output=True, text=True)
    if done.returncode:
        print(f"lmtp is left out: {done.stderr.strip()}")
        return None
    return tuple(map(float, done.stdout.split()[-2:]))


def pygformula(rows, bootstrap):
    with patch("matplotlib.use"):  # it asks for a screen
        from pygformula import ParametricGformula
        from pygformula.interventions import static

    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        fit = ParametricGformula(
            rows.astype({"A": int, "C": int, "Y": float}),
            id="id",
            time_name="time",
            time_points=VISITS,
            basecovs=["W"],
            covnames=["L", "A"],
            covtypes=["normal", "binary"],
            covmodels=["L ~ lag1_L + lag1_A + W + time", "A ~ L + lag1_A + W + time"],
            outcome_name="Y",
            outcome_type="survival",
            ymodel="Y ~ L + A + lag1_L + lag1_A + W + time",
            int_descript=["always"],
            Intervention1_A=[static, np.ones(VISITS)],
            nsamples=bootstrap,
        )
        fit.fit()
    return float(fit.summary_dict["gformula_results"].filter(regex="^g-form").iloc[-1, 0])


def beside_peers(options):
    model = doable.parse(EQUATIONS.format(habit=2.2, rarity=3.2))
    truth = doable.ask(f"P(Y[{VISITS - 1}]=1 | do(A[t]=1))", model).value
    seeds = range(options.seed, options.seed + max(min(options.runs, PEER_RUNS), 1))
    tables = [doable.sample(model, UNITS, times=VISITS, seed=seed) for seed in seeds]
    table, seconds = Ratios("A strategy over 8 visits", "peer"), timed(lambda: ours(model, tables[0]))[1]
    values = {"doable": [ours(model, rows) for rows in tables], "pygformula": [pygformula(rows, 0) for rows in tables]}
    table.add(f"pygformula, {BOOTSTRAP} resamples", seconds, timed(lambda: pygformula(tables[0], BOOTSTRAP))[1])
    if shutil.which(options.rscript) and (first := lmtp(options.rscript, tables[0])):
        values["lmtp"], times = zip(first, *(lmtp(options.rscript, rows) for rows in tables[1:]), strict=True)
        table.add("lmtp_sdr", seconds, min(times))
    errors = (f"{name} {np.sqrt(np.mean((np.array(found, float) - truth) ** 2)):.3f}" for name, found in values.items())
    print(f"\nRMSE over {len(tables)} tables: {', '.join(errors)}.")


def long_tables(options):
    model = doable.parse(EQUATIONS.format(habit=6.5, rarity=5.5))
    print("\n### 60 visits\n\n| person-periods | time | peak of allocations |\n|---|---|---|")
    for units in (2100, 21_000):
        rows = doable.sample(model, units, times=60, seed=options.seed)
        seconds = timed(lambda rows=rows: ours(model, rows, 60))[1]
        tracemalloc.start()
        ours(model, rows, 60)
        print(f"| {len(rows):,} | {duration(seconds)} | {tracemalloc.get_traced_memory()[1] / 1e6:,.0f} MB |")
        tracemalloc.stop()


def run(options):
    beside_peers(options)
    long_tables(options)
