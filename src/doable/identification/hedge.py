"""The structure that makes an effect impossible to compute."""

from dataclasses import dataclass

from doable.algebra.expression import Term
from doable.algebra.proof import OBSERVATION, Regime
from doable.core.names import names


@dataclass(frozen=True)
class Hedge:
    """Two nested sets, each held together by hidden causes (Shpitser & Pearl 2006).

    `inner` lies among the causes of what is asked, and holds no treatment. `outer` adds `treatments`,
    and all of it leads into `inner`. In `regime`, a change that travels along the arrows of `outer`
    looks the same as one that travels along its hidden causes.
    """

    outer: tuple[str, ...]
    inner: tuple[str, ...]
    treatments: tuple[str, ...]
    regime: Regime = OBSERVATION

    def __str__(self) -> str:
        where = "" if self.regime == OBSERVATION else f"In {self.regime}: "
        added = [v for v in self.outer if v not in self.inner]
        return (
            f"{where}{names(self.outer)} form a hedge: hidden causes link them all, and arrows lead from "
            f"{names(added)} into {names(self.inner)}, so the data cannot tell the effect of "
            f"{names(self.treatments)} on {names(self.inner)} from the work of those hidden causes."
        )


class Unidentified(Exception):
    """No regime gives the distribution of `district`, which `term` needs.

    `hedges` has one hedge for each regime that leaves the district's mechanisms as they are.
    """

    def __init__(self, term: Term, district: frozenset[str], hedges: tuple[Hedge, ...]) -> None:
        super().__init__(term, district, hedges)
        self.term, self.district, self.hedges = term, district, hedges
        self.asked = term  # the question's own term, of which `term` is the simplest form


class Clash(Unidentified):
    """A counterfactual needs one mechanism, or some with a hidden cause in common, in two worlds at once."""

    def __init__(self, term: Term, district: frozenset[str], variable: str) -> None:
        super().__init__(term, district, ())
        self.args = term, district, variable
        self.variable = variable

    def __str__(self) -> str:
        return (
            f"The question needs {names(sorted(self.district))} with {names([self.variable])} in two states at once. "
            "No data and no experiment show how the same unit responds to both."
        )


class Undecided(Exception):
    """No complete method applies; the argument is a sentence that says why."""
