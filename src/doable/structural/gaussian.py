"""Linear Gaussian models in closed form."""

from collections.abc import Mapping, Sequence
from math import erfc, exp, inf, pi, sqrt
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from doable.core.arrays import Floats
from doable.graph.worlds import Worlds
from doable.structural.distributions import NORMAL
from doable.structural.mechanism import Apply, Constant, Draw, Mechanism, Variable, applied
from doable.structural.model import StructuralModel

Linear = dict[str | int | None, float]  # coefficients of causes (by name), disturbances (by index) and 1 (None)
_forms: "WeakKeyDictionary[StructuralModel, dict[str, Linear | None]]" = WeakKeyDictionary()


def linear_mechanism(intercept: float, slopes: Mapping[str, float], spread: float) -> Mechanism:
    """Write a linear Gaussian mechanism."""
    terms = [Apply("*", (Constant(slope), Variable(u))) for u, slope in slopes.items()]
    return Apply("+", (Constant(intercept), *terms, Draw(NORMAL, (Constant(0), Constant(spread)))))


def linear_form(part: Mechanism) -> Linear | None:
    """Write a mechanism as a linear function of its causes and of standard normal disturbances, if it is one."""
    if isinstance(part, Constant):
        return None if part.word else {None: part.value}
    if isinstance(part, Variable):
        return {part.name: 1.0}
    forms = [form for argument in part.arguments if (form := linear_form(argument)) is not None]
    if len(forms) < len(part.arguments):
        return None
    varying = [i for i, form in enumerate(forms) if form.keys() != {None}]
    fixed = [form[None] for i, form in enumerate(forms) if i not in varying]
    if isinstance(part, Draw):
        fits = part.distribution is NORMAL and 1 not in varying and fixed[-1] >= 0
        return {**forms[0], part.index: fixed[-1]} if fits else None
    if not varying:
        with np.errstate(all="ignore"):
            value = float(applied(part.function, [np.asarray(x, float) for x in fixed]))
        return {None: value} if np.isfinite(value) else None
    if part.function == "+":
        total: Linear = {}
        for form in forms:
            for key, coefficient in form.items():
                total[key] = total.get(key, 0.0) + coefficient
        return total
    if part.function == "-" or (part.function == "*" and len(varying) == 1):
        scale = -1.0 if part.function == "-" else float(np.prod(fixed))
    elif part.function == "/" and varying == [0] and fixed[0]:
        scale = 1 / fixed[0]
    else:
        return None
    return {key: scale * coefficient for key, coefficient in forms[varying[0]].items()}


class Gaussian(NamedTuple):
    """Some variables as `mean + loadings @ z`, for standard normal z. `mean` has a column for each case."""

    mean: Floats
    loadings: Floats

    def given(self, count: int, values: Floats) -> tuple["Gaussian", Floats]:
        """Fix the last `count` variables. Give the others, and each case's log density; -inf if it is impossible."""
        if not count:
            return self, np.zeros(self.mean.shape[1])
        seen, rest = self.loadings[-count:], self.loadings[:-count]
        size = np.sqrt((seen**2).sum(1, keepdims=True))
        size[size == 0] = 1
        gap = (values - self.mean[-count:]) / size
        left, singular, right = np.linalg.svd(seen / size, full_matrices=False)
        rank = int((singular > 1e-12).sum())
        left, singular, right = left[:, :rank], singular[:rank], right[:rank]
        z = left.T @ gap / singular[:, None]
        log_density = -0.5 * (z**2).sum(0) - np.log(singular * sqrt(2 * pi)).sum() - np.log(size).sum()
        if rank < count:
            stray = abs(gap - left @ (left.T @ gap)) > 1e-9 * (1 + (abs(values) / size).max(0))
            log_density[stray.any(0)] = -np.inf
        shared = rest @ right.T
        remainder = rest - shared @ right
        remainder[(remainder**2).sum(1) < 1e-24 * (rest**2).sum(1)] = 0
        return Gaussian(self.mean[:-count] + shared @ z, remainder), log_density


def gaussian_of(
    model: StructuralModel, worlds: Worlds, variables: Sequence[str], settings: Mapping[str, Floats]
) -> Gaussian | None:
    """Give the joint distribution of some variables; None unless all they come from is linear Gaussian.

    `settings` gives a value for each case to the states of the worlds that stand for many.
    """
    known = _forms.setdefault(model, {})
    forms: list[list[tuple[int, float]]] = []  # for each copy, what it adds to other copies or to columns
    columns: dict[object, int] = {None: 0, **{state: i + 1 for i, state in enumerate(settings)}}
    first = len(worlds.copies)
    for v, parents, state in worlds.copies:
        if state is not None:
            forms.append([(first + columns[state], 1.0) if state in settings else (first, model.code(v, state))])
            continue
        if v not in known:
            known[v] = linear_form(model.mechanisms[v])
        if (form := known[v]) is None:
            return None
        causes = dict(zip(model.graph.parents(v), parents, strict=True))
        forms.append(
            [
                (
                    causes[key]
                    if isinstance(key, str)
                    else first + columns.setdefault(key if key is None else (v, key), len(columns)),
                    c,
                )
                for key, c in form.items()
            ]
        )
    rows = []
    for variable in variables:
        weights = [0.0] * (first + len(columns))
        weights[worlds[variable]] = 1.0
        for number in range(worlds[variable], -1, -1):
            if weight := weights[number]:
                for source, coefficient in forms[number]:
                    weights[source] += weight * coefficient
        rows.append(weights[first:])
    table = np.array(rows).reshape(len(variables), len(columns))
    fixed = 1 + len(settings)
    mean = table[:, :1] + table[:, 1:fixed] @ np.array(list(settings.values())) if settings else table[:, :1]
    return Gaussian(mean, table[:, fixed:])


def normal_mass(low: float, high: float) -> float:
    """Give the standard normal's mass between two points, accurately in either tail."""
    low, high = (low, high) if low > -high else (-high, -low)
    return max(erfc(low / sqrt(2)) - erfc(high / sqrt(2)), 0) / 2


def normal_height(z: float) -> float:
    """Give the standard normal's density."""
    return exp(-z * z / 2) / sqrt(2 * pi) if abs(z) < inf else 0.0
