"""`doable ask`."""

import json as json_module
from typing import Annotated

from cyclopts import Parameter

import doable

Flag = Annotated[bool, Parameter(negative="", show_default=False)]
Many = Annotated[list[str] | None, Parameter(negative="")]


def ask(
    question: str,
    model: str,
    data: str | None = None,
    /,
    *,
    counts: str | None = None,
    weights: str | None = None,
    level: float = 0.95,
    seed: int = 0,
    json: Flag = False,
) -> None:
    """Answer a causal question.

    Example: doable ask "ATE(qsmk -> wt82_71)" nhefs.dag nhefs.csv

    Parameters
    ----------
    question
        Such as "P(Y=1 | do(X=1), Z=0)" or "ATE(X -> Y)".
    model
        A diagram (.dag) or a network (.bif).
    data
        A table (.csv, .tsv) with a column for each measured variable.
    counts
        The column that says how many units each row stands for.
    weights
        The column of sampling weights.
    level
        The confidence level of the interval.
    seed
        Fixes every random choice.
    json
        Print the answer as JSON.
    """
    answer = doable.ask(question, model, data, counts=counts, weights=weights, level=level, seed=seed)
    print(json_module.dumps(answer.to_dict(), indent=2) if json else answer)
