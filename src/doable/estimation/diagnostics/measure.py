"""A measure as a function of the means that it compares, and how far it moves when those are biased."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import inf

import numpy as np

from doable.algebra.evaluation import evaluate
from doable.algebra.expression import Addition, Expression, Negation, Product, Quotient, Term
from doable.algebra.table import ValueTable
from doable.core.arrays import Floats
from doable.estimation.estimands.scale import Scalars

_HALVINGS = 50  # of a bracket, which leaves the precision of a float
_MOST_DOUBLINGS = 60  # of a bias the size of the means; a value that is further off is never reached


@dataclass(frozen=True)
class Measure:
    """A `question`, with the estimates of its terms in `means`. They lie within `span`.

    For each unit of bias in their difference, the means move by one of the cases in `shifts`, or by its opposite.
    A term without shifts is observed as it is.
    """

    question: Expression
    means: Mapping[Term, float]
    shifts: Mapping[Term, Floats]
    span: tuple[float, float]

    def at(self, means: Mapping[Term, float]) -> float | None:
        """Give the value with some means replaced; None if it is undefined there."""
        table = self._evaluate({term: ValueTable((), np.array(mean)) for term, mean in means.items()})
        return float(table.value) if table.known else None

    def _evaluate(self, tables: Mapping[Term, ValueTable]) -> ValueTable:
        return evaluate(self.question, Scalars(lambda t: tables.get(t) or ValueTable((), np.array(self.means[t]))))

    @property
    def slope(self) -> float | None:
        """The most that the measure moves for each unit of bias; None unless it is linear in the biased means."""
        if not self._is_linear(self.question):
            return None
        terms = {ValueTable((), np.array(self.means[term])): term for term in self.shifts}
        gradients = self._evaluate({term: table for table, term in terms.items()}).gradients(np.ones(()))
        moves = sum(gradient * self.shifts[terms[table]] for table, gradient in gradients if table in terms)
        return float(np.abs(moves).max())

    def _is_linear(self, node: Expression) -> bool:
        biased = [child for child in node.children if any(term in self.shifts for term in child.terms())]
        scales = isinstance(node, Product) or (isinstance(node, Quotient) and node.children[1] not in biased)
        keeps_lines = isinstance(node, Addition | Negation) or (scales and len(biased) == 1)
        return not biased or (keeps_lines and all(map(self._is_linear, biased)))

    @property
    def typical_bias(self) -> float:
        """A bias of the size of what is biased, from which to search."""
        return max(map(abs, self.means.values())) or 1.0

    def moved(self, bias: float) -> dict[Term, Floats]:
        """Give the biased means in each extreme case."""
        cases = {}
        for term, shifts in self.shifts.items():
            mean, steps = self.means[term], np.concatenate([[0], shifts, -shifts])
            with np.errstate(invalid="ignore"):
                moved = np.where(steps == 0, mean, mean + min(bias, np.finfo(float).max / 4) * steps)
            cases[term] = moved.clip(min(self.span[0], mean), max(self.span[1], mean))
        return cases

    def bounds(self, bias: float) -> tuple[float, float]:
        """Give the least and the greatest value that so much bias allows."""
        cases, boxes = {}, {}
        for term, moved in self.moved(bias).items():
            cases[term] = ValueTable(("case",), moved)
            boxes[term] = ValueTable((), np.array(self.means[term]), (np.asarray(moved.min()), np.asarray(moved.max())))
        with np.errstate(all="ignore"):
            values, (low, high) = self._evaluate(cases).known_cells, self._evaluate(boxes).bounds
        # Single cases step over a divisor's zero, which interval arithmetic finds.
        return -inf if low == -inf else float(values.min()), inf if high == inf else float(values.max())

    def bias_to_reach(self, value: float) -> float:
        """Give the least bias that could bring the measure to a value; infinite if none could."""

        def reaches(bias: float) -> bool:
            low, high = self.bounds(bias)
            return low <= value <= high

        small, large = 0.0, self.typical_bias
        for _ in range(_MOST_DOUBLINGS):
            if reaches(large):
                break
            small, large = large, 2 * large
        else:
            return inf
        for _ in range(_HALVINGS):
            middle = (small + large) / 2
            small, large = (small, middle) if reaches(middle) else (middle, large)
        return large
