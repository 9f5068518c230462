"""Tables of numbers, in the form that an answer shows them."""

from collections.abc import Callable, Sequence

import numpy as np

from doable.algebra.evaluation import Source, evaluate
from doable.algebra.expression import Expression
from doable.algebra.table import Table, arrange
from doable.answers.answer import Numbers
from doable.core.arrays import Floats, Mask
from doable.core.errors import DoableError

Labels = Callable[[str], Sequence[object]]


def tabulate(question: Expression, source: Source) -> Table:
    """Evaluate a question, with an axis for each open variable in the order in which they appear."""
    shape = tuple(len(source.domain(v)) for v in question.free)
    return arrange(evaluate(question, source), question.free, shape)


def shown(cells: Floats, variables: tuple[str, ...], labels: Labels, kept: Mask | None = None) -> Numbers:
    """Give a float or, if there are open variables, a Series of the `kept` cells."""
    if not variables:
        return float(cells)
    import pandas as pd

    levels = [pd.Index(list(labels(v)), name=str(v)) for v in variables]
    series = pd.Series(np.ravel(cells), pd.MultiIndex.from_product(levels) if len(levels) > 1 else levels[0])
    return series if kept is None else series[kept.ravel()]


def natural(numbers: Sequence[float]) -> list[float]:
    """Show whole numbers as integers."""
    return [int(x) for x in numbers] if all(float(x).is_integer() for x in numbers) else list(numbers)


def check_options(level: float, seed: int) -> None:
    """Refuse a level or a seed that makes no sense."""
    if not (isinstance(level, int | float) and 0 < level < 1):
        raise DoableError(f"level must lie between 0 and 1, such as 0.95, not {level!r}")
    if not (isinstance(seed, int | np.integer) and seed >= 0):
        raise DoableError(f"seed must be a whole number, zero or more, not {seed!r}")
