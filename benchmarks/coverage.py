"""How often 95% intervals hold the truth. Run `python -m benchmarks.coverage`; it uses every core."""

import argparse
import os
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

import doable
from benchmarks.designs import FRESH, TUNING, model_of

SIZES = (500, 1000, 2000, 500, 1000, 2000, 500, 1000, 5000, 20_000)  # by seed, in turn


def trial(design, seed):
    """Give the error in half-widths of the interval, NaN if there is no value; the rows; and the time."""
    model, truth = model_of(design)
    rows = doable.sample(model, SIZES[seed % len(SIZES)], seed=seed)
    start = time.perf_counter()
    answer = doable.ask(design.question, model.graph, rows, assume=design.assume)
    seconds = time.perf_counter() - start
    if answer.value is None:
        return np.nan, np.nan, seconds
    end = answer.interval[int(truth > answer.value)]
    return (answer.value - truth) / abs(end - answer.value), (answer.value - truth) * len(rows) ** 0.5, seconds


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.coverage", description=__doc__)
    parser.add_argument("designs", nargs="*")
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--first", type=int, default=0)
    options = parser.parse_args()
    print("| design | covered | no value | bias, in standard errors | RMSE x sqrt(rows) | seconds |")
    print("|---|---|---|---|---|---|")
    with ProcessPoolExecutor() as pool:
        for title, designs in (("all tuning designs", TUNING), ("all fresh designs", FRESH)):
            hits = []
            for name, design in designs.items():
                if name in (options.designs or designs):
                    seeds = range(options.first, options.first + options.seeds)
                    z, errors, seconds = np.array(list(pool.map(partial(trial, design), seeds, chunksize=5))).T
                    hits += list(own := abs(z) <= 1)  # a run without a value counts as a miss
                    figures = f"{1.96 * np.nanmean(z):+.2f} | {np.nanmean(errors**2) ** 0.5:.3g} | {seconds.mean():.2f}"
                    print(f"| {name} | {own.mean():.1%} | {np.isnan(z).sum()} | {figures} |", flush=True)
            if hits:
                print(f"| **{title}** | **{np.mean(hits):.1%}** | | | | |")


if __name__ == "__main__":
    main()
