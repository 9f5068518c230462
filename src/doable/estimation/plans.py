"""What a method answers when it is offered a term: a plan, or a refusal."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from doable.algebra.expression import Expression
from doable.core.errors import DoableError
from doable.core.notes import Note
from doable.graph.graph import Graph

if TYPE_CHECKING:
    from doable.estimation.fit import TermFit
    from doable.estimation.sample import Sample
    from doable.estimation.scores import ScoredTerm


@dataclass(frozen=True)
class Plan:
    """How one term is to be estimated.

    `fit` gives the estimate, or nuisance functions and a score for the engine to reduce. If the plan is
    `cross_fitted`, the sample that it gets has folds. `learns` says that it has a regression for a learner to fit.
    """

    fit: "Callable[[Sample], TermFit | ScoredTerm]"
    cross_fitted: bool = False
    learns: bool = False


class Refusal(NamedTuple):
    """Why a method cannot estimate a term, as a clause that follows the term."""

    reason: str


class NoEstimator(Exception):
    """The data give no number for an identified question. The answer carries the `note` that says why."""

    def __init__(self, note: Note) -> None:
        super().__init__(note)
        self.note = note


class NeedsRows(Exception):
    """The question cannot be answered from a sample of a large table and sums over the rest."""


class Reread(DoableError):
    """The data show cells that do not apply. `reading` gives the diagram and the question that allow for them, in
    place of some that do not, and the notes that say so."""

    def __init__(self, message: str, reading: Callable[[Graph, Expression], tuple[Graph, Expression, list[Note]]]):
        super().__init__(message)
        self.reading = reading
