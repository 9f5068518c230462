"""Coverage over random studies, overall and for each family.

python -m benchmarks.campaign [plain | gaps | sources | time | rollouts | slopes]
    [--studies 5000] [--first 0] [--jobs 2] [--out FILE]
"""

import argparse
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd

import doable
from benchmarks import cohorts, gaps, rollouts, slopes, sources, studies

TRAITS = ["kind", "form", "outcome", "overlap", "design", "size", "gaps", "follow-up"]
GENERATORS = {
    "plain": studies.draw_study,
    "gaps": gaps.draw_study_with_gaps,
    "slopes": slopes.draw_study,
    "sources": sources.draw_study,
    "time": cohorts.draw_study,
    "rollouts": rollouts.draw_study,
}


def run_study(seed, generator="plain"):
    """Give the result of the study that belongs to a seed."""
    return {"seed": seed} | result_of(GENERATORS[generator](seed))


def result_of(study):
    """Give a study's traits, and what its answer was."""
    start = time.process_time()
    result = {"question": study.question, **study.traits, "truth": study.truth}
    try:
        answer = study.answer()
    except doable.DoableError as error:
        return result | {"notes": str(error)}
    low, high = answer.interval or (np.nan, np.nan)
    notes = " ".join(dict.fromkeys(note.code for note in answer.notes if note.kind == "warning"))
    seconds = time.process_time() - start
    return result | {
        "value": answer.value,
        "se": answer.se,
        "low": low,
        "high": high,
        "notes": notes,
        "seconds": seconds,
    }


def summary(results):
    """Give the share of studies that have a value, and the share of intervals that hold the truth."""
    given = results[results.low.notna()]
    errors = ((results.value - results.truth) / results.se).astype(float)
    return {
        "studies": len(results),
        "values": results.value.notna().mean(),
        "intervals": len(given),
        "covered": ((given.low <= given.truth) & (given.truth <= given.high)).mean(),
        "median error over se": errors.abs().median() / 0.6745,  # 1 if the standard errors are right
    }


def report(results):
    families = {"all": summary(results), "all with overlap": summary(results[results.overlap != "none"])}
    traits = [trait for trait in TRAITS if trait in results]
    families |= {f"{trait}: {name}": summary(part) for trait in traits for name, part in results.groupby(trait)}
    print(pd.DataFrame.from_dict(families, orient="index").round(3).to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("generator", nargs="?", choices=GENERATORS, default="plain")
    parser.add_argument("--studies", type=int, default=5000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--out", help="a CSV file for each study's result")
    options = parser.parse_args()
    with ProcessPoolExecutor(options.jobs) as pool:
        seeds = range(options.first, options.first + options.studies)
        results = pd.DataFrame(pool.map(partial(run_study, generator=options.generator), seeds, chunksize=10))
    if options.out:
        results.to_csv(options.out, index=False)
    report(results)
