"""An outcome as one line of numbers for each of a term's values, for estimators that work a cell at a time."""

import numpy as np

from doable.core.arrays import Floats, Mask
from doable.data.dataset import Dataset
from doable.estimation.arms import Outcome
from doable.estimation.cell_estimates import CellEstimate
from doable.estimation.imagined import further_unit


def with_rare_events(cell: CellEstimate, effective_units: float) -> CellEstimate:
    """Allow for the events that the units behind an estimated probability may happen to lack."""
    moves = np.array([[0.0, 1.0]]) - np.clip(cell.value, 0, 1)
    further = further_unit(moves, np.array([[1 / effective_units]]))
    unseen = float(np.hypot(cell.influence.unseen, further.imagined))
    return cell._replace(influence=cell.influence._replace(unseen=unseen, further=further))


class OutcomeLines:
    """The `lines` to average: a standardised number, or else indicators of events."""

    def __init__(self, outcome: Outcome, data: Dataset) -> None:
        numbers, readout = outcome.numbers(data), outcome.readout
        self._are_events, self._offset, self.scale = outcome.categorical, outcome.offset, 1.0
        if not outcome.categorical:
            self.scale = readout.item()
        elif len(readout) == 1:  # an event and its opposite, or the mean of a variable with two values
            self._offset, self.scale = readout[0, -1], readout[0, 0] - readout[0, -1] or 1.0
        lines = numbers[: len(readout)]
        self.lines: list[Floats | Mask] = list(lines.astype(bool) if outcome.categorical else lines)
        self.values = np.asarray(lines, float)

    def with_rare_events(self, cell: CellEstimate, effective_units: float) -> CellEstimate:
        """Allow for the events that a sample may happen to lack; a number has none."""
        return with_rare_events(cell, effective_units) if self._are_events else cell

    def restored(self, cell: CellEstimate) -> CellEstimate:
        """Turn the mean of a line into the term's value."""
        return cell.rescaled(self.scale, self._offset)
