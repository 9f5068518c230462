"""What an answer keeps of a cut-off: its bandwidths, its tests and the means to plot."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from doable.core.names import counted, quote, spell


@dataclass(frozen=True, eq=False)
class Cutoff:
    """The evidence at a cut-off. `doable.draw` plots it with its answer.

    Attributes
    ----------
    score, at
        The score, and its value at the cut-off.
    bandwidth, bias_bandwidth
        How far to each side the lines were fitted, and the parabolas that correct their bias.
    units
        Those within the bandwidth, below and above the cut-off.
    treatment_jump, strength
        The treatment's mean just above the cut-off less that just below, and its F; None at a sharp cut-off.
    bunching
        The p-value of the test that the score's density does not jump; None if there are too few scores.
    covariate_jumps
        For each variable that the treatment does not affect, the p-value of the test that it does not jump.
    bins
        The mean `score`, `outcome` and `treatment`, and the `units`, in bins near the cut-off.
    lines
        The `score` and the `outcome` at both ends of the line below the cut-off, and of that above.

    Examples
    --------
    >>> import doable, numpy as np, pandas as pd
    >>> rows = pd.DataFrame({"S": np.arange(-500, 500)})
    >>> rows = rows.assign(X=(rows.S >= 0) * 1).eval("Y = 2 * X + S / 100 + sin(S)")
    >>> answer = doable.ask("ATE(X -> Y | S=0)", doable.parse("S -> {X Y}; X -> Y"), rows, assume="continuity")
    >>> round(answer.value), answer.cutoff.treatment_jump
    (2, 1.0)
    """

    score: str
    at: float
    bandwidth: float
    bias_bandwidth: float
    units: tuple[float, float]
    treatment_jump: float
    strength: float | None
    bunching: float | None
    covariate_jumps: dict[str, float]
    bins: pd.DataFrame
    lines: pd.DataFrame

    def sentences(self) -> list[str]:
        """Put the figures into words."""
        below, above = self.units
        found = [
            f"Within {self.bandwidth:.3g} of {quote(self.score)}={spell(self.at)} lie {counted(round(below), 'unit')} "
            f"below and {above:,.0f} above; the bias is estimated within {self.bias_bandwidth:.3g}."
        ]
        if self.strength is not None:
            found.append(f"The treatment jumps by {self.treatment_jump:.3g} (F = {self.strength:,.1f}).")
        found.append(
            "Bunching is untested." if self.bunching is None else f"Test for bunching: p = {self.bunching:.2g}."
        )
        if self.covariate_jumps:
            tests = "; ".join(f"{quote(v)} p = {p:.2g}" for v, p in self.covariate_jumps.items())
            found.append(f"Tests for jumps in covariates: {tests}.")
        return found

    def to_dict(self) -> dict[str, Any]:
        """Give the figures as values that JSON can hold."""
        tables = {"bins": self.bins.to_dict("records"), "lines": self.lines.to_dict("records")}
        return vars(self) | tables | {"units": list(self.units)}
