"""A table with gaps as one complete table, in which each incomplete row appears once for each way to complete it."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from math import ceil

import numpy as np

from doable.core.arrays import Floats, Ints, Mask
from doable.core.completions import NOT_DRAWN, Completions
from doable.core.errors import DoableError
from doable.core.names import counted, quote
from doable.core.notes import Note, remark, warning
from doable.data import stream
from doable.data.dataset import Dataset
from doable.data.ordering import canonical_order
from doable.graph.graph import Graph
from doable.imputation.chain import Chain
from doable.imputation.forms import Focus
from doable.imputation.frequencies import AT_RANDOM, expected_completions

FEWEST_OBSERVED = 10  # cells of a variable, from which the others can be imputed
# Imputed rows in all. With this, Monte Carlo error adds under 3% to the standard error where a third of the
# information is missing, and the estimate takes about as long again as on the complete table.
_STACKED_ROWS, _STACKED_PER_ROW, _FEWEST_IMPUTATIONS, _MOST_IMPUTATIONS = 20_000, 2, 6, 40
_FEWEST_INDEPENDENT = 8  # imputations, in effect
_CHEAP_WORK = 2_000_000  # rows times variables times sweeps, which take about a fifth of a second
_FEWEST_SWEEP_ROWS = 2000  # below this, the time of a sweep is the interpreter's
_BURN_IN = 2  # times the chain's correlation time

_IMPUTED = remark("imputed", "{imputations} imputations of the empty cells from a joint model")
_REPRESENTED = remark(
    "represented", "a random sample of the rows that lack {variables} stands for {left_out:,.0f} more such rows"
)
_BEYOND_THE_SAMPLE = "that are incomplete, and represented by a sample"
_TINY = warning("dropped_rows", "Left out {rows} without {variables}, as the table is too small to impute from.")
_IN_A_TINY_TABLE = "that are incomplete, in a table too small to impute from"


def causal_order(data: Dataset, variables: Sequence[str], graph: Graph | None) -> list[str]:
    """Order some variables for the joint model: causes before their effects, and otherwise the fullest first.

    Complete variables that no incomplete one affects lead, and so need no model.
    """
    gaps = {v: float(data.counts @ ~data[v].present) for v in variables}
    if graph is None:
        return sorted(gaps, key=gaps.__getitem__)
    affected = graph.descendants(v for v in gaps if gaps[v] and v in graph.index)
    return sorted(gaps, key=lambda v: (v in affected or gaps[v] > 0, graph.depth.get(v, 0), gaps[v]))


def standing_for_the_whole(stack: Dataset, data: Dataset, variables: Sequence[str], notes: list[Note]) -> Dataset:
    """If a `stack` completes a sample, let it stand for the large table's other rows that lack some variables."""
    if data.whole is None:
        return stack
    whole = data.whole.represented_by(data, variables)
    notes.append(_REPRESENTED.about(*variables, left_out=data.size - whole.units, reason=_BEYOND_THE_SAMPLE))
    return replace(stack, whole=whole)


def at_random(data: Dataset, graph: Graph | None, notes: list[Note], central: Collection[str] = ()) -> Dataset:
    """Complete every column of a table, for an analysis that is about no treatment in particular."""
    if not (lacking := [v for v in data.columns if not data.gapless(v)]):
        return data
    order = causal_order(data, list(data.columns), graph)
    stack, _ = expected_completions(data, order, notes) or completed(data, order, central, Focus(), notes)
    return standing_for_the_whole(stack, data, lacking, notes)


def too_few_to_impute(data: Dataset, variables: Iterable[str]) -> list[str]:
    """List the incomplete ones of some variables that have too few filled cells for any model."""
    return [v for v in variables if not data[v].present.all() and data.counts @ data[v].present < FEWEST_OBSERVED]


def completed(
    data: Dataset, order: Sequence[str], central: Collection[str], focus: Focus, notes: list[Note]
) -> tuple[Dataset, Ints]:
    """Impute some variables of held rows. Give the completed rows, and the row that each comes from.

    The arguments between are those of `Chain`.
    """
    origins = canonical_order(replace(data, columns={v: data[v] for v in order}))
    if scarce := too_few_to_impute(data, order):
        origins = origins[rows_of_a_tiny_table(data, scarce, scarce[0], notes)[origins]]
    data = data.take(origins)
    if not (incomplete := [v for v in order if not data[v].present.all()]):
        return data, origins
    copies = _copies(data.counts * ~data.complete(incomplete))
    data = replace(data, counts=data.counts / copies).take(copied := np.repeat(np.arange(len(data)), copies))
    is_whole = data.complete(incomplete)
    modelled = _modelled_rows(is_whole, len(order))
    gaps, lacking = np.flatnonzero(~is_whole[modelled]), modelled[~is_whole[modelled]]
    chain = Chain(data.take(modelled), order, central, focus)
    count, apart, burn_in, independent = schedule(chain.memory, len(modelled), len(order), len(lacking))
    imputations = chain.imputations(count, burn_in, apart)
    drawn = [{v: cells[v][gaps] for v in incomplete} for cells in imputations]
    whole = np.flatnonzero(is_whole)
    stack, sources = stacked(data, whole, lacking, count, independent)
    for v in incomplete:
        stack.columns[v] = data[v].with_imputed(np.concatenate([data[v].cells[whole], *(cells[v] for cells in drawn)]))
    notes += imputed_notes(incomplete, count)
    if len(whole) + len(lacking) < len(data):
        stack.weights[len(whole) :] *= data.mass @ ~is_whole / data.mass[lacking].sum()
        left_out = float(data.counts @ ~is_whole - data.counts[lacking].sum())
        notes.append(_REPRESENTED.about(*incomplete, left_out=left_out, reason=_BEYOND_THE_SAMPLE))
    return stack, origins[copied[sources]]


def stacked(data: Dataset, whole: Ints, lacking: Ints, count: int, independent: float) -> tuple[Dataset, Ints]:
    """Give the `whole` rows, then the `lacking` ones once for each of `count` imputations; and each row's source."""
    sources = np.concatenate([whole, np.tile(lacking, count)])
    draws = np.repeat(np.arange(NOT_DRAWN, count), [len(whole), *[len(lacking)] * count])
    stack = data.take(sources)
    counts = np.where(draws == NOT_DRAWN, stack.counts, stack.counts / count)
    return replace(stack, counts=counts, completions=Completions(sources, draws, count, independent)), sources


def rows_of_a_tiny_table(data: Dataset, needed: Sequence[str], scarce: str, notes: list[Note]) -> Mask:
    """Mark the rows that have some variables, where one is too `scarce` to impute; but let no few stand for many."""
    rows, variable = data.complete(needed), quote(scarce)
    left_out, filled = float(data.counts @ ~rows), float(data.counts @ data[scarce].present)
    if left_out >= FEWEST_OBSERVED or not rows.any():
        raise DoableError(
            f"{variable} has {counted(filled, 'filled cell')}, and it takes "
            f"{FEWEST_OBSERVED} to impute the others; if it was not measured, say so in the diagram: latent {variable}"
        )
    notes.append(_TINY.about(*needed, rows=counted(left_out, "row"), left_out=left_out, reason=_IN_A_TINY_TABLE))
    return rows


def _modelled_rows(is_whole: Mask, variables: int) -> Ints:
    """Choose the rows that the chain runs on: all of them, or as many as are held as a matter of course."""
    most = min(stream.MOST_ROWS, stream.MOST_CELLS // variables)
    if len(is_whole) <= most:
        return np.arange(len(is_whole))
    luck = np.random.default_rng(0).random(len(is_whole))
    for kind in (is_whole, ~is_whole):  # so that neither is lost, however rare
        luck[np.flatnonzero(kind)[:1]] = 0
    return np.sort(np.argpartition(luck, most)[:most])


def imputed_notes(variables: Sequence[str], imputations: int) -> list[Note]:
    """Say that some variables were imputed."""
    return [AT_RANDOM.about(*variables), _IMPUTED.about(imputations=imputations)]


def schedule(memory: float, size: int, variables: int, lacking: int) -> tuple[int, int, int, float]:
    """Give the imputations, the sweeps between two, those before the first, and how many count as independent."""
    correlation_time = (1 + memory) / (1 - memory)
    rows = max(_STACKED_ROWS, _STACKED_PER_ROW * size)
    cheap = _CHEAP_WORK / (max(size, _FEWEST_SWEEP_ROWS) * variables)
    sweeps = max(_FEWEST_INDEPENDENT * correlation_time, min(cheap, _MOST_IMPUTATIONS * correlation_time))
    count = int(np.clip(min(rows / max(lacking, 1), sweeps), _FEWEST_IMPUTATIONS, _MOST_IMPUTATIONS))
    apart = max(round(sweeps / count), 1)
    carried = memory**apart
    independent = count / (1 + 2 * sum((1 - lag / count) * carried**lag for lag in range(1, count)))
    return count, apart, ceil(_BURN_IN * correlation_time), independent


def _copies(units: Floats) -> Ints:
    """Say into how many rows each is written out, as far as there is room, so that its units get draws of their own."""
    room = max(_STACKED_ROWS, len(units))
    return np.asarray(np.ceil(units * min(1, room / max(units.sum(), 1)) - 1e-9).astype(int).clip(min=1))
