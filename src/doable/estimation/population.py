"""The population that a study's rows are reweighted to."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from doable.core.arrays import Mask
from doable.core.notes import Note
from doable.data.dataset import Dataset


@dataclass(frozen=True, eq=False)
class Population:
    """The complete rows, `data`, that give a population's distribution of some variables.

    `source` and `target` name the study and the population within a sentence. Shares that are `exact` have no sampling
    error. `units` counts towards the size of the answer's sample. `weights` keeps those that have been found.
    """

    data: Dataset
    source: str
    target: str
    exact: bool = False
    units: float = 0.0
    notes: Sequence[Note] = ()
    weights: dict[bytes, Any] = field(default_factory=dict)

    @property
    def variables(self) -> tuple[str, ...]:
        """The variables on which the study is reweighted."""
        return tuple(self.data.columns)

    @property
    def names(self) -> dict[str, str]:
        """The two names, as the figures of a note."""
        return {"source": self.source, "target": self.target}

    def without(self, rows: Mask) -> "Population":
        """Give the rest of the population."""
        return replace(self, data=self.data.take(~rows), weights={})


class Uncovered(Exception):
    """Some `rows` of a population are unlike any unit of the study. The `notes` say which."""

    def __init__(self, notes: Sequence[Note], rows: Mask) -> None:
        super().__init__(*notes)
        self.notes, self.rows = notes, rows
