"""Confidence intervals, found node by node: each on the scale that suits it, and carried through monotone steps."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial, reduce
from math import hypot
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from doable.algebra.expression import (
    Addition,
    Exponential,
    Expression,
    Logarithm,
    Maximum,
    Minimum,
    Negation,
    Number,
    Product,
    Quotient,
    Term,
)
from doable.algebra.influence import (
    LARGEST_Z,
    Estimate,
    cell_gradients,
    stacked,
    standard_error_of,
    standard_errors,
    student_quantile,
    two_sided_tail,
)
from doable.algebra.table import Span, ValueTable, add, multiply
from doable.core.arrays import Floats
from doable.estimation.estimands.scale import OutcomeRange, possible_range
from doable.estimation.extremes import has_extremes, lower_limit
from doable.estimation.quantities import Domains, Quantities, meaning_of
from doable.estimation.risks import MOST_RISKS, Risk, range_over, risk_of

Confidence = Callable[[float], Span]  # one cell's interval, at the level of a normal quantile

_Z_RESOLUTION = 1e-8
_CONTENDING_Z = 2.2  # two tied estimates have intervals this wide that fail to meet in one sample of 500
_SMOOTH = Term, Number, Addition, Negation, Product, Quotient, Logarithm, Exponential
_FUNCTIONS: dict[type[Expression], Callable[[Floats], Floats]] = {
    Negation: np.negative,
    Logarithm: lambda end: np.log(np.maximum(end, 0)),
    Exponential: np.exp,
}
_OPERATIONS: dict[type[Expression], Callable[[Floats, Floats], Floats]] = {
    Addition: np.add,
    Product: np.multiply,
    Quotient: np.divide,
    Maximum: np.maximum,
    Minimum: np.minimum,
}


class _Unknown(Exception):
    """A cell has no interval, as some estimate in it has no value."""


class TableConfidence(NamedTuple):
    """The interval of each cell of a table, in a row; None for a cell that has none."""

    cells: Sequence[Confidence | None]
    shape: tuple[int, ...]

    def __call__(self, z: float) -> Span:
        """Give the ends at the level of a normal quantile; NaN where there are none."""
        ends = np.array([confidence(z) if confidence else (np.nan, np.nan) for confidence in self.cells], float)
        return ends[:, 0].reshape(self.shape), ends[:, 1].reshape(self.shape)

    def p_values(self, null: float) -> Floats:
        """Give each cell's two-sided p-value: one minus the level at which its interval reaches the null value."""
        return np.reshape(
            [_p_value(confidence, null) if confidence else np.nan for confidence in self.cells], self.shape
        )


class Intervals:
    """Gives the interval of any part of a question, given the means to `evaluate` such parts as tables of one shape."""

    def __init__(
        self, evaluate: Callable[[Expression], ValueTable], outcome_range: OutcomeRange, domain: Domains
    ) -> None:
        self.evaluate, self.domain = cache(evaluate), domain
        self.range = cache(partial(possible_range, outcome_range=outcome_range))

    def of(self, node: Expression) -> TableConfidence:
        """Give a node's interval, which never leaves the range that the node can take."""
        table, cells = self.evaluate(node), list[Confidence | None]()
        for cell in np.ndindex(table.value.shape):
            try:
                cells.append(_Cell(self, cell).of(node))
            except _Unknown:
                cells.append(None)
        return TableConfidence(cells, table.value.shape)


class _Cell:
    """Finds the intervals of one cell of a table."""

    def __init__(self, intervals: Intervals, cell: tuple[int, ...]) -> None:
        self._intervals, self._cell, self._range = intervals, cell, intervals.range

    def of(self, node: Expression) -> Confidence:
        confidence, (least, most) = self._unclipped(node), self._range(node)

        def clipped(z: float) -> Span:
            low, high = confidence(z)
            return np.minimum(np.maximum(low, least), most), np.minimum(np.maximum(high, least), most)

        return clipped

    def _evaluate(self, node: Expression) -> ValueTable:
        table, cell = self._intervals.evaluate(node), self._cell
        if not table.known[cell]:
            raise _Unknown
        if not cell:
            return table

        def back(gradient: Floats) -> Floats:
            seed = np.zeros(table.value.shape)
            seed[cell] = gradient
            return seed

        return ValueTable((), np.asarray(table.value[cell]), None, ((table, back),))

    def _unclipped(self, node: Expression) -> Confidence:
        uncertain = [child for child in node.children if child.terms()]
        if len(uncertain) == 1 and isinstance(node, (*_FUNCTIONS, *_OPERATIONS)):
            return self._through_monotone_step(node, uncertain[0])
        if isinstance(node, Maximum | Minimum) and uncertain:
            return _of_extreme([self.of(child) for child in node.children], isinstance(node, Maximum))
        if confidence := self._by_quantities(node):
            return confidence
        table = self._evaluate(node)
        smooth = self._of_ratio(node) if any(divides for _, divides in _factors(node, False)) else _wald(table)
        if not has_extremes(table):
            return smooth
        lower, negated = (lower_limit(table, np.array(sign)) for sign in (1.0, -1.0))

        def with_extremes(z: float) -> Span:
            ends = np.array(smooth(z))  # an endless interval stays so
            low, high = np.where(np.isinf(ends), ends, [lower(z), -negated(z)])
            return low, high

        return with_extremes

    def _by_quantities(self, node: Expression) -> Confidence | None:
        """Give the interval of a smooth function whose terms cancel, or are risks of which some has few events."""
        if not node.terms() or not all(isinstance(part, _SMOOTH) for part in node.walk()):
            return None
        is_linear = all(isinstance(part, Term | Addition | Negation) for part in node.walk())
        if is_linear and np.isinf([self._range(term) for term in node.terms()]).any():
            return None  # these are no risks, and in a plain sum the influence values of equal terms cancel
        domain, axes = self._intervals.domain, self._intervals.evaluate(node).variables
        states = {v: domain(v).states[i] for v, i in zip(axes, self._cell, strict=True)}
        meanings = {term: meaning_of(term, states, domain) for term in node.terms()}
        quantities, tables = Quantities(node, meanings, domain), {term: self._evaluate(term) for term in meanings}
        if len(quantities.terms) < len(meanings) and (constant := quantities.constant()) is not None:
            self._evaluate(node)  # zero over zero has no value
            return lambda z: (np.array(constant), np.array(constant))
        divisors = [part.children[-1] for part in node.walk() if isinstance(part, Quotient | Logarithm)]
        if len(quantities.terms) > MOST_RISKS or any(map(self._is_signed, divisors)):
            return None
        values, risks = np.zeros((len(quantities.terms), 1)), dict[int, Risk]()
        for i, term in enumerate(quantities.terms):
            _, is_probability, offset, scale = meanings[term]
            if not is_probability:
                return None
            values[i] = (tables[term].value - offset) / scale
            gradients = {estimate: g / scale for estimate, g in next(cell_gradients(tables[term])).items()}
            if risk := risk_of(values[i].item(), gradients):
                risks[i] = risk
            elif standard_error_of(gradients).size:
                return None
        if not any(risk.has_few_events for risk in risks.values()):
            return None

        def function(trials: Floats) -> ValueTable:
            lines = np.repeat(values, trials.shape[1], 1)  # a quantity without a sampling error stays as it is
            lines[list(risks)] = trials
            return quantities(lines)

        ends = range_over(function, list(risks.values()))
        known = self._intervals.evaluate(node).known[self._cell]
        parts = [self._evaluate(node)] if known else list(tables.values())
        freedom = min(float(standard_errors(part).degrees_of_freedom) for part in parts)

        def confidence(z: float) -> Span:
            low, high = ends(min(float(student_quantile(z, freedom)), LARGEST_Z))
            return np.array(low), np.array(high)

        return confidence

    def _through_monotone_step(self, node: Expression, uncertain: Expression) -> Confidence:
        inner, divides = self.of(uncertain), isinstance(node, Quotient) and node.children[1] == uncertain
        constants = {child: self._evaluate(child).value for child in node.children if child != uncertain}

        def image(end: Floats) -> Floats:
            with np.errstate(all="ignore"):
                if type(node) in _FUNCTIONS:
                    return _FUNCTIONS[type(node)](end)
                result = reduce(_OPERATIONS[type(node)], [constants.get(child, end) for child in node.children])
            return np.where(np.isnan(result), 0.0, result)  # zero times an endless interval

        def confidence(z: float) -> Span:
            low, high = inner(z)
            if divides and low < 0 <= high:
                return np.array(-np.inf), np.array(np.inf)
            first, second = image(low + 0.0), image(high)
            return np.minimum(first, second), np.maximum(first, second)

        return confidence

    def _is_signed(self, node: Expression) -> bool:
        return any(self._range(factor)[0] < 0 for factor, _ in _factors(node, False))

    def _of_ratio(self, node: Expression) -> Confidence:
        """Use the logarithm where all the factors are positive, as risks and odds are, and else Fieller's method."""
        top, bottom = ([factor for factor, divides in _factors(node, False) if divides == below] for below in (0, 1))
        parts = [Product(tuple(factors)) for factors in (top, bottom)]
        top_table, bottom_table = map(self._evaluate, parts)
        if any(np.isinf(standard_errors(part).size).any() for part in (top_table, bottom_table)):
            return lambda z: (np.array(-np.inf), np.array(np.inf))
        signed = self._is_signed(parts[0]), self._is_signed(parts[1])
        fieller = _fieller(top_table, bottom_table, signed)
        if any(signed):
            return fieller
        table = self._evaluate(node)
        error, positive = standard_errors(table), (top_table.value > 0) & (bottom_table.value > 0)

        def confidence(z: float) -> Span:
            with np.errstate(all="ignore"):
                factor, (low, high) = np.exp(error.margin(z) / table.value), fieller(z)
                low = np.where(positive, table.value / factor, np.maximum(low, 0))
                return low, np.where(positive, table.value * factor, high)

        return confidence


def _of_extreme(candidates: Sequence[Confidence], greatest: bool) -> Confidence:
    """Give the interval of a maximum or a minimum, from those of its arguments.

    The greatest of several lower limits has as many chances to be too high, so Bonferroni's correction is shared
    among the arguments that have a sampling error and may be the greatest.
    """
    sign = 1 if greatest else -1

    def ends(z: float) -> Floats:
        return np.sort(sign * np.array([candidate(z) for candidate in candidates], float))

    lows, highs = ends(_CONTENDING_Z).T
    contenders = max(int(np.count_nonzero((highs >= lows.max()) & (highs > lows))), 1)

    def confidence(z: float) -> Span:
        strict = -NormalDist().inv_cdf(max(two_sided_tail(z) / 2 / contenders, 1e-300))
        low, high = np.sort(sign * np.array([ends(strict)[:, 0].max(), ends(z)[:, 1].max()]))
        return low, high

    return confidence


def _factors(node: Expression, divides: bool) -> Iterator[tuple[Expression, bool]]:
    """Yield the factors of nested products and quotients, each with whether it divides."""
    if isinstance(node, Product | Quotient):
        for i, child in enumerate(node.children):
            yield from _factors(child, divides != (i == 1 and isinstance(node, Quotient)))
    else:
        yield node, divides


def _wald(table: ValueTable) -> Confidence:
    """Give the value plus or minus its margin. An estimate that has an interval of another kind brings its own
    margins, which add in squares to that of the rest (Zou & Donner 2008)."""
    gradients = list(cell_gradients(table))
    special = [{estimate: g for estimate, g in cell.items() if not estimate.is_normal} for cell in gradients]
    normal = [{estimate: g for estimate, g in cell.items() if estimate.is_normal} for cell in gradients]
    error = stacked(list(map(standard_error_of, normal)), table.value.shape)

    def confidence(z: float) -> Span:
        below = above = error.margin(z)
        if any(special):
            ends = {estimate: estimate.confidence(z) for cell in special for estimate in cell if estimate.confidence}
            further = np.array([_own_margins(cell, ends, z) for cell in special]).T.reshape(2, *table.value.shape)
            below, above = np.hypot(below, further[0]), np.hypot(above, further[1])
        return table.value - below, table.value + above

    return confidence


def _own_margins(gradients: dict[Estimate, Floats], ends: dict[Estimate, Span], z: float) -> tuple[float, float]:
    """Give how far below and above its value a cell may lie, as some estimates move to the ends of their intervals."""
    below = above = 0.0
    for estimate, gradient in gradients.items():
        if estimate.margins:
            below, above = np.hypot((below, above), estimate.margins(gradient, z))
            continue
        moved = gradient != 0
        shifts = np.array([gradient[moved] * (end - estimate.value)[moved] for end in ends[estimate]])
        below, above = hypot(below, *shifts.min(0)), hypot(above, *shifts.max(0))
    return below, above


def _fieller(top: ValueTable, bottom: ValueTable, signed: tuple[bool, bool]) -> Confidence:
    """Give Fieller's (1954) interval for a ratio. If the divisor may be zero, it is endless on one side or both.

    `signed` says of each part whether it can be negative.
    """
    errors = standard_errors(top), standard_errors(bottom)
    # Measure each part by its own size, so that squares stay within a float's range.
    top_unit, bottom_unit = (
        np.maximum(np.hypot(t.value, e.size), 1e-300) for t, e in zip((top, bottom), errors, strict=True)
    )
    a, b = top.value / top_unit, bottom.value / bottom_unit
    top_variance, bottom_variance = (errors[0].size / top_unit) ** 2, (errors[1].size / bottom_unit) ** 2
    # The covariance comes from top - ratio * bottom near the estimate, where its small-sample correction matters most.
    ratio = np.where(a * b < 0, -1, 1) * np.clip(abs(a) / np.maximum(abs(b), 1e-300), 0.5, 2)
    rescaled = (
        multiply(t, ValueTable(t.variables, np.asarray(factor)))
        for t, factor in ((top, 1 / top_unit), (bottom, -ratio / bottom_unit))
    )
    rest, most = standard_errors(add(*rescaled)), np.sqrt(top_variance * bottom_variance)
    covariance = np.clip((top_variance + ratio**2 * bottom_variance - rest.size**2) / (2 * ratio), -most, most)
    freedom = rest.degrees_of_freedom

    def confidence(z: float) -> Span:
        critical = student_quantile(z, freedom) ** 2
        # The ends are the roots of leading * r**2 - 2 * middle * r + constant.
        leading, middle = b**2 - critical * bottom_variance, a * b - critical * covariance
        constant = a**2 - critical * top_variance
        with np.errstate(all="ignore"):
            reach = np.sqrt(np.maximum(middle**2 - leading * constant, 0))
            low, high = ((middle + side * reach) / leading * (top_unit / bottom_unit) for side in (-1, 1))
        sign = np.sign(a) * (constant > 0) * (not signed[1])  # of the ratio, where that is certain
        return np.where((leading > 0) | (sign > 0), low, -np.inf), np.where((leading > 0) | (sign < 0), high, np.inf)

    return confidence


def _p_value(confidence: Confidence, null: float) -> float:
    """Find the level at which an interval reaches the null value, by the Illinois form of false position."""

    def distance(z: float) -> float:
        low, high = map(float, confidence(z))
        return max(low - null, null - high)

    narrow, wide = 0.0, 2.0
    outside = distance(narrow) if np.isfinite(confidence(narrow)).all() else np.inf  # a ratio to zero has no value
    if outside <= 0:
        return 1.0
    while (inside := distance(wide)) > 0:
        if wide == LARGEST_Z:
            return 0.0
        narrow, outside, wide = wide, inside, min(2 * wide, LARGEST_Z)
    was_outside = None
    while wide - narrow > _Z_RESOLUTION:
        z = narrow + (wide - narrow) * outside / (outside - inside)
        if not narrow < z < wide:  # an end is infinite, or rests on the null value
            z = (narrow + wide) / 2
        if is_outside := (found := distance(z)) > 0:
            narrow, outside, inside = z, found, inside / (2 if was_outside is True else 1)
        else:
            wide, inside, outside = z, found, outside / (2 if was_outside is False else 1)
        was_outside = is_outside
    return two_sided_tail((narrow + wide) / 2)
