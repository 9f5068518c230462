"""Whether the data hold every treatment in every kind of unit that a question is about."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from doable.algebra.expression import opened
from doable.algebra.notation import events_text
from doable.algebra.rewrite import assigned
from doable.core.arrays import Floats, Mask
from doable.core.names import counted, quote
from doable.data.dataset import Dataset

_NO_ACCIDENT = 15  # a region that should hold this many units of an arm is not empty by chance
_LARGE_SHARE = 0.25


@dataclass(frozen=True)
class Overlap:
    """How well the units with one `treatment` stand in for all.

    `effective` is Kish's effective number of those `units`, once weighted. `propensity` gives the least
    and greatest chance of the treatment. `balance` gives each covariate's standardised difference
    between those units and all, before and after weighting.
    """

    treatment: str
    units: float
    effective: float
    propensity: tuple[float, float]
    balance: dict[str, tuple[float, float]]

    def __str__(self) -> str:
        low, high = self.propensity
        worst = max((after for _, after in self.balance.values()), key=abs, default=0.0)
        return (
            f"{self.treatment}: {counted(self.units, 'unit')}, worth {self.effective:,.0f} after weighting; "
            f"chance of it {low:.2g} to {high:.2g}; largest imbalance left {abs(worst):.2f}"
        )


def describe(
    data: Dataset, treatment: str, arm: Mask, group: Mask, chance: Floats, covariates: Sequence[str]
) -> tuple[Overlap, list[str]]:
    """Measure the overlap of an arm with the group that it must stand for, and warn if that is thin."""
    everyone, own = data.mass * group, data.mass * (arm & group)
    weighted = own / np.maximum(chance, 1e-300)
    balance = {}
    for name in covariates:
        column = data[name]
        if column.labels is None:
            x = column.cells / (abs(column.cells).max() or 1)
            means = np.array([[w @ x / w.sum()] for w in (everyone, own, weighted)])
            spread = np.sqrt(np.average((x - means[0]) ** 2, weights=everyone))
        else:
            means = np.array([np.bincount(column.codes, w) / w.sum() for w in (everyone, own, weighted)])
            spread = np.sqrt(means[0] * (1 - means[0]))
        before, after = (float(max(d, key=abs)) for d in (means[1:] - means[0]) / np.maximum(spread, 1e-12))
        balance[name] = before, after
    units = float(data.counts[arm & group].sum())
    effective = float(weighted.sum() ** 2 / (weighted**2 / data.counts).sum())
    overlap = Overlap(treatment, units, effective, (float(chance[group].min()), float(chance[group].max())), balance)
    rare = min(0.02, own.sum() / everyone.sum() / 10)
    share = everyone[chance < rare].sum() / everyone.sum()
    if share < 0.01 and effective > units / 5:
        return overlap, []
    return overlap, [
        f"Overlap is thin: {share:.1%} of the units have a chance below {rare:.2g} of {treatment}, and the "
        f"{counted(units, 'unit')} with it count for {effective:,.0f}. No unit was trimmed."
    ]


class Gap(NamedTuple):
    """Rows of a kind that never has the treatment. A gap that is not `real` may be an accident of sampling."""

    where: str
    rows: Mask
    real: bool


def find_gaps(data: Dataset, arm: Mask, group: Mask, chance: Floats, covariates: Sequence[str]) -> list[Gap]:
    """Find the regions of the covariates, within `group`, that hold no unit of the arm; the largest first."""
    counts, own = data.evidence * group, data.evidence * (arm & group)
    rate = own.sum() / counts.sum()
    discrete = [name for name in covariates if data[name].discrete]
    gaps: list[Gap] = []
    for variables in [*([name] for name in discrete), *([discrete] if len(discrete) > 1 else [])]:
        strata = data.strata(variables)
        sizes = np.bincount(strata, counts) * (np.bincount(strata, own) == 0)
        for stratum in np.argsort(-sizes)[: min(np.count_nonzero(sizes), 50)]:
            rows = (strata == stratum) & group
            states = assigned(opened(variables), data.states(variables, int(rows.argmax())))
            real = rate * sizes[stratum] >= (5 if len(variables) == 1 else _NO_ACCIDENT)
            if real or len(variables) == 1:
                gaps.append(Gap(events_text(states), rows, real))
    scales = {quote(name): data[name].cells for name in covariates if not data[name].discrete}
    for name, x in {**scales, "the estimated chance of it": chance}.items():
        gaps += _empty_stretches(name, x, counts, own)
    return sorted(gaps, key=lambda gap: -counts[gap.rows].sum())


def _empty_stretches(name: str, x: Floats, counts: Floats, own: Floats) -> Iterator[Gap]:
    """Look at the longest stretches of `x` between, below and above the arm's units."""
    order = np.argsort(x)
    ordered, below, own_below = (
        x[order],
        np.append(0, counts[order].cumsum()),
        np.append(0, own[order].cumsum()),
    )
    edges = np.concatenate([[-np.inf], ordered[own[order] > 0], [np.inf]])
    starts, ends = np.searchsorted(ordered, edges[:-1], "right"), np.searchsorted(ordered, edges[1:], "left")
    sizes = below[ends] - below[starts]
    for i in np.argsort(-sizes)[:3]:
        size, share = sizes[i], sizes[i] / below[-1]
        if size <= 0 or share * own_below[-1] < 3:
            break
        # A cliff has many units of the arm right beside it; a tail that merely thins out has few.
        marks = below[starts[i]] + size * np.array([-1, 0, 1, 2])
        beside = np.diff(np.interp(marks, below, own_below))[[0, 2]].max()
        real = (beside >= 2 * _NO_ACCIDENT and share >= 0.01) or (
            share >= _LARGE_SHARE and share * own_below[-1] >= _NO_ACCIDENT
        )
        if real or (share >= 0.02 and i in (0, len(sizes) - 1)):
            limits = [
                f"{word} {edge:.4g}"
                for word, edge in (("above", edges[i]), ("below", edges[i + 1]))
                if np.isfinite(edge)
            ]
            yield Gap(f"{name} {' and '.join(limits)}", (x > edges[i]) & (x < edges[i + 1]) & (counts > 0), real)
