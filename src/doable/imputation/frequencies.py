"""The completion of discrete rows with no model at all: EM for the frequency of every combination of states."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from doable.core.arrays import Floats, Ints, runs
from doable.core.completions import Completions
from doable.core.notes import Note, assumption, remark
from doable.data.dataset import Dataset

_MOST_CELLS = 1500  # their information matrix is inverted
_MOST_COMPLETIONS = 4_000_000
_UNSEEN_SHARE = 0.01  # of the units, that may be in cells which no complete row shows (Good and Turing's estimate)
_SMALL_TABLE = 16  # cells; if all of them have complete rows, however few, a model would have nothing to pool
_THIN, _THIN_SHARE = 5, 0.01  # complete units that an incomplete one could be like; and the share that may have fewer
_MOST_STEPS, _SETTLED = 20_000, 1e-13  # of EM, which is slow where nearly all is missing

AT_RANDOM = assumption("missing_at_random", "The gaps in {variables} are at random, given the rest of each row.")
_EXPECTED = remark("expected_counts", "incomplete rows shared out over their possible states, by EM")


def expected_completions(data: Dataset, variables: Sequence[str], notes: list[Note]) -> tuple[Dataset, Ints] | None:
    """Share each incomplete row out over the cells that it could be in; None if the complete rows are too few.

    The shares are those of the maximum likelihood estimate under missing at random (Dempster, Laird & Rubin 1977).
    Give the completed rows, and the row that each comes from.
    """
    if not all(data[v].discrete for v in variables):
        return None
    kinds = np.zeros(len(data), np.int64)
    for v in variables:
        kinds = pd.factorize(kinds * (len(data[v].levels) + 1) + (data[v].codes + 1) * data[v].present)[0]
    examples = np.zeros(kinds.max() + 1, np.int64)
    examples[kinds] = np.arange(len(data))
    codes = np.array([np.where(data[v].present[examples], data[v].codes[examples], -1) for v in variables]).T
    units, complete = np.bincount(kinds, data.counts), np.flatnonzero((codes >= 0).all(1))
    if not 0 < len(complete) <= _MOST_CELLS or len(complete) * len(codes) > 25 * _MOST_COMPLETIONS:
        return None
    fits = np.ones((len(codes), len(complete)), bool)
    for column in codes.T:
        fits &= (column[:, None] < 0) | (column[:, None] == column[complete])
    like, choices = fits @ units[complete], fits.sum(1)
    if not like.all() or choices[kinds].sum() > max(_MOST_COMPLETIONS, 2 * len(data)):
        return None
    if len(complete) < np.prod(data.shape(variables), dtype=float) or len(complete) > _SMALL_TABLE:
        thin = (like < _THIN) & (codes < 0).any(1)
        unseen = np.count_nonzero(units[complete] == 1) / units[complete].sum()
        if unseen > _UNSEEN_SHARE or units @ thin > _THIN_SHARE * units.sum():
            return None
    kind, cell = np.nonzero(fits)
    shares = _most_likely_shares(kind, cell, np.bincount(kinds, data.mass))
    sources = np.repeat(np.arange(len(data)), choices[kinds])
    pairs = runs(np.append(0, choices.cumsum())[kinds], choices[kinds])
    stack, donors = data.take(sources), examples[complete][cell[pairs]]
    notes += AT_RANDOM.about(*(v for v in variables if not data[v].present.all())), _EXPECTED
    columns, counts = stack.columns | {v: data[v].take(donors) for v in variables}, stack.counts * shares[pairs]
    return replace(stack, columns=columns, counts=counts, completions=Completions(sources, cells=cell[pairs])), sources


def _most_likely_shares(kind: Ints, cell: Ints, mass: Floats) -> Floats:
    """For each pair of a `kind` of row and a `cell` that it fits, give the cell's share of such rows."""
    frequencies, mass = np.ones(cell.max() + 1), mass / mass.sum()
    for _ in range(_MOST_STEPS):
        shares = frequencies[cell] / np.bincount(kind, frequencies[cell])[kind]
        frequencies, before = np.bincount(cell, mass[kind] * shares), frequencies
        if abs(frequencies - before).max() < _SETTLED:
            break
    return np.asarray(shares)
