"""The campaign's random studies, with cells that are missing at random."""

import numpy as np
import pandas as pd
from scipy.special import expit

import doable
from benchmarks.studies import draw_study, pick


def _score(rng, column):
    """Give a standardised function of a column: of its ranks, their distance from the middle, or its states."""
    if column.nunique() <= 8:
        values = column.map(dict(zip(column.unique(), rng.normal(size=8), strict=False))).to_numpy(float)
    else:
        values = column.rank(pct=True).to_numpy() - 0.5
        values = abs(values) if rng.random() < 0.25 else values
    return (values - values.mean()) / (values.std() or 1)


def _log_odds(rng, rows, causes):
    """Give log odds that depend on one or two of some columns, and perhaps on their product."""
    first, second = (_score(rng, rows[name]) for name in rng.choice(causes, 2))
    index = first + rng.choice([0, 0.7]) * second + rng.choice([0, 0, 0.7]) * first * second
    return rng.choice([-1, 1]) * rng.uniform(0.5, 1.2) * np.clip(index / (index.std() or 1), -2.5, 2.5)


def with_gaps(rng, rows, variables, incomplete, monotone):
    """Empty some cells, for reasons that the complete variables hold; if `monotone`, also earlier observed cells."""
    complete, rows = [v for v in variables if v not in incomplete], rows.copy()
    share = rng.uniform(0.1, 0.45) / len(incomplete) ** (1 if monotone else 0.35)
    lost, full = np.zeros(len(rows), bool), rows.copy()
    for variable in incomplete:
        reasons = [*complete, *(v for v in ("X", "Y") if v in complete)] * 2
        empty = rng.random(len(rows)) < expit(np.log(share / (1 - share)) + _log_odds(rng, full, reasons))
        rows[variable] = rows[variable].where(~(lost | empty))
        if monotone:
            lost, complete = lost | empty, [*complete, variable]
    return rows


def draw_study_with_gaps(seed):
    """Give the study of a seed, with gaps in its covariates, its treatment, its outcome, or all of them."""
    study, rng = draw_study(seed), np.random.default_rng([seed, 1])
    rows = study.table.source
    variables = [v for v in rows.columns if v not in ("Cluster", "Weight")]
    covariates = [v for v in variables if v.startswith("Z")]
    some = list(rng.permutation(covariates)[: rng.integers(1, min(len(covariates) - 1, 5) + 1)])
    treatment = "X" if "X" in rows else "B"
    where = pick(rng, {"covariates": 4, "treatment": 1, "outcome": 2, "everywhere": 2, "dropout": 1})
    later = [v for v in variables if v in ("L", "M", "B", "Y")]
    incomplete = {
        "covariates": some,
        "treatment": [treatment],
        "outcome": ["Y"],
        "everywhere": list(dict.fromkeys([*some, treatment, *later])),
        "dropout": [some[0], *later],
    }[where]
    rows = with_gaps(rng, pd.DataFrame(rows), variables, incomplete, where == "dropout")
    return study._replace(table=doable.Table(rows, **study.table.keywords), traits=study.traits | {"gaps": where})
