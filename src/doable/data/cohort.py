"""A long table, with a row for each unit and time, laid out as a grid of times by units."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from doable.core.arrays import Floats, Ints, Mask
from doable.core.errors import DoableError
from doable.core.memory import reserve
from doable.core.names import TIME, at_time, counted, printable, quote, quote_state, spell, timed
from doable.core.notes import Note, warning
from doable.data.column import Column
from doable.data.dataset import Dataset
from doable.data.sheet import Sheet
from doable.data.times import times_in_order

_LATE = warning(
    "late_start",
    "Left out {units} with no row at the first time, {first}: their earlier treatments and covariates are unknown. "
    "If each unit has a clock of its own, count its times from its start.",
)


@dataclass(frozen=True, eq=False)
class Cohort:
    """Some `units`, with their fixed variables and their design.

    If they were followed over some `times`, `grids` holds each timed variable's cells with a line for each time,
    `kinds` its states, and `present` marks the rows that the table has.
    """

    units: Dataset
    times: tuple[str, ...] = ()
    grids: Mapping[str, Floats] = field(default_factory=dict)
    kinds: Mapping[str, Column] = field(default_factory=dict)
    present: Mask = field(default_factory=lambda: np.ones((0, 0), bool))

    def __len__(self) -> int:
        return len(self.units)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {time: k for k, time in enumerate(self.times)}

    def locate(self, node: str) -> tuple[str, int] | None:
        """Give the timed variable that a node is of, and the place of its time; None for a fixed variable."""
        found = timed(node)
        return (found[0], self._places[found[1]]) if found and found[0] in self.grids else None

    def __getitem__(self, node: str) -> Column:
        """Give each unit's cell of a fixed variable, or of a timed one at some time."""
        if (found := self.locate(node)) is None:
            return self.units[node]
        return self.kinds[found[0]].with_cells(self.grids[found[0]][found[1]])

    def with_units(self, units: Dataset, origins: Ints) -> "Cohort":
        """Give other rows for the units, each of which comes from one of these."""
        grids = {variable: grid[:, origins] for variable, grid in self.grids.items()}
        return replace(self, units=units, grids=grids, present=self.present[:, origins] if self.times else self.present)


def mean_before(grid: Floats, otherwise: float = np.nan) -> Floats:
    """Give, at each time, the mean of each unit's earlier cells; `otherwise` if it has none."""
    totals, counts = np.nancumsum(grid[:-1], 0), np.cumsum(~np.isnan(grid[:-1]), 0)
    means = np.full(grid.shape, otherwise)
    np.divide(totals, counts, out=means[1:], where=counts > 0)
    return means


class LongTable:
    """Reads the rows of a table that has an `id` and a `time`."""

    def __init__(self, sheet: Sheet, most_times: int) -> None:
        declared = sheet.declared
        if declared.id is None or declared.time is None:
            raise DoableError(
                "the diagram repeats, so it takes a long table with a row for each unit and time; name those two "
                "columns, as in doable.Table(data, id='Id', time='Visit'), or with --id and --time"
            )
        self._sheet, self._id, self._time = sheet, declared.id, declared.time
        column = sheet.column(self._time)
        if len(column.levels) > most_times:
            raise DoableError(
                f"{quote(self._time)} has {len(column.levels):,} different times, past the limit of {most_times:,}; "
                "round them to visits that the units share"
            )
        order, times = times_in_order(column, sheet.raw(self._time).dtype)
        self.times = tuple(f'"{time}"' if isinstance(time, str) else spell(time) for time in times)
        for time in (time for time in self.times if not re.fullmatch(TIME, time)):
            raise DoableError(f"the time {printable(time)} cannot be named in a question; use plain numbers or words")
        self._place_of_state = np.argsort(order)

    def cohort(
        self, fixed: Sequence[str], repeated: Sequence[str], endings: Collection[str], notes: list[Note]
    ) -> Cohort:
        """Lay some variables out by time and unit. The `endings` among them are 0 until they end a unit's rows."""
        data = self._sheet.dataset([*fixed, *repeated, self._time], tallies=False)
        if data.row_numbers is None or not data.verbatim:
            raise DoableError(f"{self._sheet.source} is too large to hold, as a long table must be; take fewer units")
        labels = self._sheet.raw(self._id).to_numpy()[data.row_numbers]
        units, self._labels = pd.factorize(labels, sort=True)
        if (unknown := (units < 0) | ~data[self._time].present).any():
            where = self._sheet.row(int(data.row_numbers[unknown.argmax()]))
            raise DoableError(f"{where} lacks its {quote(self._id)} or its {quote(self._time)}")
        places = self._place_of_state[data[self._time].codes]
        if self.times[0].startswith("-"):
            raise DoableError(
                f"{self._unit(units[places.argmin()])} has the negative time {self.times[0]}; count from 0"
            )

        shape = len(self.times), len(self._labels)
        reserve("the grid of times and units", 8.0 * shape[0] * shape[1] * (len(repeated) + 2), "use fewer times")
        rows = np.bincount(places * shape[1] + units, minlength=shape[0] * shape[1]).reshape(shape)
        for k, unit in np.argwhere(rows > 1)[:1]:
            raise DoableError(f"{self._unit(unit)} has {rows[k, unit]} rows for the time {self.times[k]}; keep one")
        for column in (data[v] for v in repeated if v in endings and data[v].labels is None):
            for row in np.flatnonzero(column.present & ~np.isin(column.cells, (0, 1)))[:1]:
                raise DoableError(
                    f"{self._unit(units[row])} has {quote(column.name)}={spell(column.cells[row])}, but that ends a "
                    "unit's rows, so it must be 0 or 1; give each kind of event a column"
                )
        kinds = {v: _as_ending(data[v]) if v in endings else data[v] for v in repeated}
        grids = {v: np.full(shape, np.nan) for v in repeated}
        for variable, grid in grids.items():
            grid[places, units] = kinds[variable].cells
            if variable in endings:
                self._require_lasting(variable, grid)

        cohort = Cohort(self._of_units(data, units, fixed), self.times, grids, kinds, rows > 0)
        if (late := ~cohort.present[0]).any():
            left_out, reason = float(data.counts @ late[units]), "of units that start late"
            count = counted(float(cohort.units.counts @ late), "unit")
            notes.append(_LATE.about(units=count, first=self.times[0], left_out=left_out, reason=reason))
            cohort = cohort.with_units(cohort.units.take(~late), np.flatnonzero(~late))
        return cohort

    def _unit(self, unit: int) -> str:
        return f"the unit {quote(self._id)}={quote_state(str(self._labels[unit]).removesuffix('.0'))}"

    def _require_lasting(self, variable: str, grid: Floats) -> None:
        for k, unit in np.argwhere(np.logical_or.accumulate(grid == 1) & (grid == 0))[:1]:
            raise DoableError(
                f"in {self._unit(unit)}, {quote(variable)} is 1 and then 0 again, at the time {self.times[k]}; once "
                f"{at_time(variable, 't')} has come it stays, so end the unit's rows there, or remove its mark"
            )

    def _of_units(self, data: Dataset, units: Ints, fixed: Sequence[str]) -> Dataset:
        """Give a row for each unit, with its fixed variables and its design."""
        declared = self._sheet.declared

        def of_unit(name: str | None, cells: Floats, advice: str = "") -> Floats:
            filled, one = ~np.isnan(cells), np.full(len(self._labels), np.nan)
            one[units[filled]] = cells[filled]
            for row in np.flatnonzero(filled & (cells != one[units]))[:1]:
                raise DoableError(f"{quote(str(name))} changes within {self._unit(units[row])}, but is fixed{advice}")
            return one

        for name, cells in ((declared.counts, data.counts), (declared.weights, data.weights)):
            of_unit(name, cells)
        if declared.clusters is not None and data.clusters is not None:
            of_unit(declared.cluster_columns[0], 1.0 * data.clusters)
        some_rows = np.zeros(len(self._labels), np.int64)
        some_rows[units] = np.arange(len(units))
        columns = {
            v: data[v].with_cells(of_unit(v, data[v].cells, f"; write {at_time(v, 't')} in the diagram")) for v in fixed
        }
        result = replace(replace(data, columns={}).take(some_rows), columns=columns, verbatim=False, row_numbers=None)
        if declared.cluster_columns == (self._id,):  # each unit is now one row
            result = replace(result, clusters=None, stratum_sizes=None)
        return replace(result, weights=result.weights / np.average(result.weights, weights=result.counts))


def _as_ending(column: Column) -> Column:
    numbers = column.domain.numbers if column.discrete else None
    if numbers is None or not set(numbers) <= {0, 1}:
        raise DoableError(f"{quote(column.name)} ends a unit's rows, so it must be 0/1, no/yes or false/true")
    ending = Column(column.name, np.where(column.present, column.values, np.nan))
    ending.levels = np.arange(2.0)
    return ending
