"""The one ordered list of methods. The first that the request allows, and that has a plan for a term, estimates it."""

from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from doable.estimation.request import Request

if TYPE_CHECKING:
    from doable.estimation.plans import Plan, Refusal
    from doable.estimation.sample import Sample
    from doable.estimation.targets import Target


class Method(NamedTuple):
    """An estimator, whose module in `estimation.estimators` has this `name`.

    A `default` one runs unasked, a `named` one under `method=`, and another under the word that it `assumes`.
    One that `streams` can learn from a sample of a large table, and then score all the rows.
    """

    name: str
    default: bool = False
    named: bool = False
    assumes: str | None = None
    streams: bool = False

    def plan(self, target: "Target", sample: "Sample") -> "Plan | Refusal":
        """Say how this method would estimate a term, or why it cannot."""
        plan: Plan | Refusal = import_module(f"doable.estimation.estimators.{self.name}").plan(target, sample)
        return plan


METHODS = (
    Method("two_stage", assumes="linear"),
    Method("least_squares", assumes="linear"),
    Method("linear_formula", assumes="linear"),
    Method("partialling_out", assumes="partially linear"),
    Method("frequencies", default=True),
    Method("aipw", default=True, named=True, streams=True),
    Method("dose_response", default=True),
    Method("regimes", default=True),
    Method("sequential", default=True),
    Method("standardisation", named=True),
    Method("ipw", named=True),
)


def methods_for(request: Request) -> list[Method]:
    """List the methods that a request allows, in order."""
    if request.method is not None:
        return [method for method in METHODS if method.name == request.method]
    return [method for method in METHODS if method.assumes in request.assume] or [m for m in METHODS if m.default]
