"""Columns that are computed from other clean columns, in memory or block by block."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from doable.core.arrays import Floats
from doable.data.column import Column
from doable.data.stream import Block, Reader


class Formula(NamedTuple):
    """How to `compute` a column from the cells of its `inputs`. An infinite cell is one that has no value."""

    inputs: Sequence[str]
    compute: Callable[[Mapping[str, Floats]], Floats]


def gaps_of(variable: str, cells: Mapping[str, Floats]) -> Floats:
    """Compute the column `missing(X)`: 1 where a variable's cell is empty, and else 0."""
    return np.isnan(cells[variable]) * 1.0


def ones_like(variable: str, cells: Mapping[str, Floats]) -> Floats:
    """Compute a column that is 1 in every row."""
    return np.ones(len(cells[variable]))


def stored_columns(wanted: Iterable[str], formulas: Mapping[str, Formula]) -> list[str]:
    """List the columns that must be read for some, which may be computed."""
    return list(dict.fromkeys(v for name in wanted for v in (formulas[name].inputs if name in formulas else [name])))


def computed_blocks(reader: Reader, formulas: Mapping[str, Formula], wanted: Sequence[str]) -> Iterator[Block]:
    """Read blocks, and compute those of the wanted columns that have formulas."""
    for start, cells in reader(stored_columns(wanted, formulas)):
        yield Block(start, {v: formulas[v].compute(cells) if v in formulas else cells[v] for v in wanted})


def merged_summary(name: str, summaries: Sequence[Column]) -> Column:
    """Give the summary of a column from those of its blocks."""
    whole = Column(name, np.concatenate([summary.cells for summary in summaries]))
    counts = []
    for summary in summaries:
        if summary.frequencies is None:
            return whole.summary()
        counts += [summary.frequencies, np.zeros(len(summary.cells) - len(summary.frequencies))]  # 0 for a gap
    return whole.summary(np.concatenate(counts))
