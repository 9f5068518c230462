"""What a table's `population` says of those from whom a selected sample was drawn: a census, or some shares."""

from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import combinations

import numpy as np

from doable.algebra.expression import Event, Events, Probability, variables_of
from doable.algebra.notation import events_text
from doable.core.arrays import Floats
from doable.core.errors import DoableError, unknown_variable
from doable.core.names import listing, names, quote
from doable.data.dataset import Dataset
from doable.data.sheet import Sheet
from doable.data.table import Table
from doable.graph.graph import Graph
from doable.graph.pag import PAG
from doable.language.question import parse_question

_ROUNDING = 0.0101  # by which shares that were rounded to hundredths may miss a total of 1
_CERTAIN = 1e15  # units; known shares are held as a census so large that it has no sampling error

Rows = Callable[[Sequence[str]], Dataset]  # gives the sample's rows on some variables


class Census:
    """A table of the population. `known` holds the one set of variables whose distribution it gives."""

    exact = False

    def __init__(self, table: Table, graph: Graph | PAG, measured: Collection[str], seed: int) -> None:
        self._sheet, self._seed = Sheet(table, graph.nodes), seed
        if both := [name for name in (table.counts, table.weights) if name in graph.index]:
            raise DoableError(
                f"{names(map(str, both))} is a variable of the diagram, so it cannot hold counts or weights"
            )
        self.notes = self._sheet.notes
        self.known: tuple[frozenset[str], ...] = (frozenset(v for v in measured if self._sheet.find(v) is not None),)
        if not self.known[0]:
            columns = names(self._sheet.header)
            raise DoableError(f"the population has no column for any of {names(measured)}; its columns are {columns}")

    def rows(self, variables: Sequence[str]) -> Dataset:
        """Give the population's rows on some variables."""
        return self._sheet.dataset(variables, seed=self._seed)


class Shares:
    """Known shares of the population. `known` lists the sets of variables whose joint distribution they give."""

    exact = True
    notes = ()

    def __init__(
        self, shares: Mapping[str, float], graph: Graph | PAG, measured: Collection[str], sample: Rows
    ) -> None:
        groups: dict[frozenset[str], list[tuple[Events, float]]] = {}
        for text, share in shares.items():
            events = _events_of(text, graph, measured)
            groups.setdefault(frozenset(variables_of(events)), []).append((events, share))
        self.known, self._sample = tuple(groups), sample
        self._tables = {key: _joint_table(listed, sample(sorted(key))) for key, listed in groups.items()}
        for first, second in combinations(self.known, 2):
            common = sorted(first & second)
            if common and abs(self._margin(first, common) - self._margin(second, common)).max() > _ROUNDING:
                raise DoableError(f"the population's shares give {names(common)} two different distributions")

    def _margin(self, known: frozenset[str], variables: Collection[str]) -> Floats:
        return np.asarray(self._tables[known].sum(tuple(i for i, v in enumerate(sorted(known)) if v not in variables)))

    def rows(self, variables: Sequence[str]) -> Dataset:
        """Give a row for each combination of the states of some variables that has a share."""
        shares = self._margin(next(known for known in self.known if known.issuperset(variables)), variables)
        sample, places = self._sample(variables), dict(zip(sorted(variables), np.nonzero(shares), strict=True))
        columns = {v: sample[v].with_cells(sample[v].levels[places[v]]) for v in variables}
        return Dataset(columns, _CERTAIN * shares[shares > 0], np.ones(np.count_nonzero(shares)), verbatim=False)


def _events_of(text: str, graph: Graph | PAG, measured: Collection[str]) -> Events:
    """Read a key such as "Y=1" or "Sex=f, Old=1"."""
    advice = f'a share of the population is of states, as in "Y=1" or "Sex=f, Old=1", not {text!r}'
    try:
        term = parse_question(f"P({text})")
    except DoableError:
        raise DoableError(advice) from None
    if not isinstance(term, Probability) or term != Probability(term.targets) or term.counterfactual:
        raise DoableError(advice)
    events = term.targets
    if any(relation != "=" or state is None for _, relation, state in events) or len(variables_of(events)) < len(
        events
    ):
        raise DoableError(advice)
    for variable in variables_of(events):
        if variable not in graph.index:
            raise unknown_variable(variable, graph.nodes)
        if variable not in measured:
            raise DoableError(
                f"the sample does not measure {quote(variable)}, so its share of the population is no use"
            )
    return events


def _joint_table(listed: Sequence[tuple[Events, float]], sample: Dataset) -> Floats:
    """Fill a table over the sample's variables. One cell may be left out, and gets what the others leave."""
    variables = list(sample.columns)
    if many := [v for v in variables if not sample[v].discrete]:
        raise DoableError(f"{names(many)} takes too many values for shares; give the population as a table")
    table = np.full(sample.shape(variables), np.nan)

    def named(cell: Sequence[int]) -> str:
        return events_text(
            tuple(Event(v, "=", sample[v].domain.states[i]) for v, i in zip(variables, cell, strict=True))
        )

    for events, share in listed:
        states = {variable: state for variable, _, state in events}
        if not np.isnan(table[cell := tuple(sample[v].domain.index(states[v]) for v in variables)]):
            raise DoableError(f"the population has two shares of {named(cell)}; keep one")
        table[cell] = share
    total, unlisted = float(np.nansum(table)), np.argwhere(np.isnan(table))
    if len(unlisted) == 1 and total <= 1:
        table[tuple(unlisted[0])] = round(1 - total, 15)
    elif total > 1 + _ROUNDING or (total < 1 - _ROUNDING and not len(unlisted)):
        raise DoableError(f"the population's shares of {names(variables)} add up to {total:g}; they must add up to 1")
    elif total < 1 - _ROUNDING:
        lacking = listing(f"({named(cell)})" if len(cell) > 1 else named(cell) for cell in unlisted.tolist())
        raise DoableError(f"the population lacks the shares of {lacking}; only one may be left out")
    table = np.nan_to_num(table)
    seen = np.bincount(sample.places(variables), sample.complete(variables), table.size).reshape(table.shape)
    for place in np.argwhere((seen > 0) & (table == 0)).tolist():
        raise DoableError(f"the population's shares leave nothing for {named(place)}, yet the sample has such units")
    return np.asarray(table / table.sum())
