"""Empty cells: which rows are dropped, and what that assumes."""

from collections.abc import Collection, Sequence

from doable.core.errors import DoableError
from doable.core.names import counted, listing, names, quote
from doable.data.dataset import Dataset
from doable.estimation.findings import Findings


def usable(data: Dataset, needed: Sequence[str], outcomes: Collection[str], findings: Findings) -> Dataset:
    """Drop the rows that lack a needed variable, unless it is one of `outcomes`, and report both."""
    lacking = {v: count for v in needed if (count := float(data.counts @ ~data[v].present))}
    if not lacking:
        return data
    kept = data.complete(v for v in lacking if v not in outcomes)
    if not kept.all():
        gaps = listing(f"{quote(v)} ({count:,.0f})" for v, count in lacking.items() if v not in outcomes)
        if not kept.any():
            raise DoableError(f"no row has all of {names(needed)}; cells are missing in {gaps}")
        findings.warn(
            f"Dropped {data.counts @ ~kept:,.0f} of {counted(data.counts.sum(), 'row')}, with cells missing in {gaps}."
        )
        findings.assume("The dropped rows are missing completely at random.")
        data = data.take(kept)
    for v in lacking:
        if count := float(data.counts @ ~data[v].present):
            findings.warn(
                f"{counted(count, 'row')} {'lacks' if count == 1 else 'lack'} the outcome {quote(v)}, of "
                f"{data.counts.sum():,.0f}; similar rows that have it are weighted up in place of the missing."
            )
            findings.assume(f"Whether {quote(v)} is missing depends only on the treatment and the covariates.")
    return data
