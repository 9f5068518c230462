"""The evidence for a no."""

from dataclasses import dataclass
from typing import Any

from doable.algebra.expression import Expression
from doable.algebra.proof import Regime
from doable.graph.graph import Graph
from doable.identification.hedge import Hedge, Unidentified


@dataclass(frozen=True, eq=False)
class Witness:
    """Why a question cannot be answered from the diagram."""

    question: Expression
    graph: Graph
    regimes: tuple[Regime, ...]
    failure: Unidentified
    decisive = True
    advice = ()

    @property
    def hedge(self) -> Hedge | None:
        """The hedge."""
        return next(iter(self.failure.hedges), None)

    @property
    def reasons(self) -> list[str]:
        """The hedges in words."""
        return list(map(str, self.failure.hedges))

    def to_dict(self) -> dict[str, Any]:
        """Give the witness as values that JSON can hold."""
        return {"hedge": str(self.hedge)}
