"""Linear Gaussian networks in the JSON form of the bnlearn repository."""

from math import isfinite, sqrt
from typing import Any

from doable.core.errors import DoableError
from doable.core.names import quote
from doable.structural.fitted import FittedModel
from doable.structural.gaussian import linear_mechanism
from doable.structural.model import StructuralModel


def read_gaussian(document: dict[str, Any], source: str) -> FittedModel:
    """Read `nodes`, `arcs` and `cpds`, each of the last with `coefficients`, `variance` and `parents`."""
    mechanisms = {}
    for v in document["nodes"]:
        try:
            cpd = document["cpds"][v]
            slopes = {name: _number(value) for name, value in cpd["coefficients"].items()}
            intercept, spread = slopes.pop("(Intercept)"), sqrt(_number(cpd["variance"]))
            if set(slopes) != set(cpd["parents"]):
                raise KeyError
        except (AttributeError, KeyError, TypeError, ValueError):
            raise DoableError(
                f"{source}: {quote(str(v))} needs an (Intercept), a coefficient for each parent, and a variance"
            ) from None
        mechanisms[v] = linear_mechanism(intercept, slopes, spread)
    model = StructuralModel(mechanisms)
    if set(map(tuple, document.get("arcs", model.graph.edges))) != set(model.graph.edges):
        raise DoableError(f"{source}: the arcs differ from the parents in the cpds; make them agree")
    return FittedModel(model.graph, model)


def _number(value: Any) -> float:
    (number,) = value if isinstance(value, list) else [value]
    if not isfinite(number):
        raise ValueError
    return float(number)
