"""Sampling error: every estimate supplies its influence function, and the delta method does the rest."""

from collections.abc import Callable, Iterator
from math import erfc, hypot, inf, sqrt
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from doable.algebra.evaluation import TermTable
from doable.algebra.expression import Term
from doable.algebra.table import Span, ValueTable
from doable.core.arrays import Floats
from doable.core.leverage import Residuals, merged
from doable.core.small_samples import variance_of
from doable.core.units import Units

# Imagined units, spread over all outcomes, that keep an interval from closing on 0 or 1 (Price & Bonett 2004).
PRIOR_UNITS = 3.0
LARGEST_Z = 37.0  # beyond it, a tail probability is too small for a float
_FREEDOM_FOR_FORMULA = 30  # from here on, a closed form gives Student's quantile to four digits

# The product of two nuisance functions' errors bounds the second-order remainder, which reaches this share of the bound
# in a typical study. It was fitted on random studies (seeds that the published campaign leaves out). Beyond the
# largest remainder, in standard errors, folds that differ more showed no more bias.
_ALIGNMENT, _LARGEST_REMAINDER = 0.5, 1.25


class FurtherUnit(NamedTuple):
    """What a further unit would do to an estimate of a probability, for intervals that rest on few events.

    `rise` adds up the squared shares that the units would have if their outcomes raised the estimate, and `fall` if
    they lowered it; for n equal units both are 1/n. `imagined` is the standard error that imagined units gave.
    """

    rise: float = 0.0
    fall: float = 0.0
    imagined: float = 0.0

    def scaled(self, factor: float) -> "FurtherUnit":
        """Give the same for a multiple of the estimate."""
        rise, fall = (self.rise, self.fall) if factor > 0 else (self.fall, self.rise)
        return FurtherUnit(factor * (factor * rise), factor * (factor * fall), abs(factor) * self.imagined)

    def plus(self, other: "FurtherUnit") -> "FurtherUnit":
        """Give the same for the sum of two estimates."""
        return FurtherUnit(self.rise + other.rise, self.fall + other.fall, hypot(self.imagined, other.imagined))


class Influence(NamedTuple):
    """An estimate errs by about the weighted sum of `values` over the units.

    `unseen` is a further standard error, for outcomes or weights that the sample happens to lack. `bias` is an
    estimate of systematic error. It keeps its sign, so that it cancels in a contrast as the error would.
    `residuals` says which fits left the values, so that their variance can be corrected where few units carry it.
    """

    values: Floats
    unseen: float = 0.0
    bias: float = 0.0
    residuals: tuple[Residuals, ...] = ()
    further: FurtherUnit = FurtherUnit()

    def scaled(self, factor: float) -> "Influence":
        """Give the influence function of a multiple of the estimate."""
        if factor == 1:
            return self
        residuals = tuple(part.scaled(factor) for part in self.residuals)
        further = self.further.scaled(float(factor))
        return Influence(factor * self.values, abs(factor) * self.unseen, factor * self.bias, residuals, further)


class Estimate(TermTable):
    """A term estimated from some `units`. `influence(gradient)` is that of the sum of `gradient` times its cells.

    If the estimate is far from normal, `confidence(z)` gives its interval at the level of the normal quantile z.
    If its cells are correlated too, `margins(gradient, z)` gives how far that of their sum reaches below and above.
    If it rests on learned nuisance functions, `product_of_errors` measures how much they may have missed.
    """

    def __init__(
        self,
        term: Term,
        table: ValueTable,
        units: Units,
        influence: Callable[[Floats], Influence],
        confidence: Callable[[float], Span] | None = None,
    ) -> None:
        super().__init__(term, table)
        self.units, self.influence, self.confidence = units, influence, confidence
        self.known_errors: dict[tuple[tuple[Estimate, int], ...], StandardError] = {}  # by the hashes of gradients
        self.product_of_errors = 0.0
        self.margins: Callable[[Floats, float], tuple[float, float]] | None = None

    @property
    def is_normal(self) -> bool:
        """Whether Wald's interval serves."""
        return self.confidence is None and self.margins is None


class StandardError(NamedTuple):
    """The standard error of each cell, and the degrees of freedom behind them."""

    size: Floats
    degrees_of_freedom: Floats | float = inf

    def margin(self, z: float) -> Floats:
        """Give half the width of the Wald interval at the level of the normal quantile z."""
        quantile = np.maximum(student_quantile(z, self.degrees_of_freedom), 1e-300)  # an endless error stays endless
        return np.asarray(quantile * self.size)


def normal_quantile(level: float) -> float:
    """Give the critical value of a two-sided normal interval."""
    return NormalDist().inv_cdf(0.5 + level / 2)


def two_sided_tail(z: float) -> float:
    """Give the probability that a standard normal variable lies beyond -z and z."""
    return erfc(z / sqrt(2))


def student_quantile(z: float, degrees_of_freedom: Floats | float) -> Floats:
    """Give Student's critical values at the level of the normal one."""
    freedom = np.asarray(degrees_of_freedom, float)
    if (freedom == inf).all():
        return np.full(freedom.shape, z)
    many = freedom.clip(_FREEDOM_FOR_FORMULA, 1e18)  # the formula spares most answers the import of scipy
    quantiles = np.sqrt(many * np.expm1(z**2 * (many - 1.5) / (many - 1) ** 2))
    if (few := freedom < _FREEDOM_FOR_FORMULA).any():
        from scipy.special import stdtrit

        exact = abs(stdtrit(freedom, two_sided_tail(z) / 2))
        quantiles = np.where(few, np.fmin(exact, 1e100), quantiles)  # so that its square is a float
    return np.asarray(quantiles)


def cell_gradients(result: ValueTable) -> Iterator[dict[Estimate, Floats]]:
    """Yield, for each cell of a result in turn, its gradient by each estimate that moves it."""
    for cell in np.ndindex(result.value.shape):
        seed = np.zeros(result.value.shape)
        seed[cell] = 1
        gradients: dict[Estimate, Floats] = {}
        for table, gradient in result.gradients(seed):
            if isinstance(table, Estimate):
                gradients[table] = gradients.get(table, 0) + gradient
        yield {estimate: gradient for estimate, gradient in gradients.items() if gradient.any()}


def combined_influence(gradients: dict[Estimate, Floats]) -> dict[Units, Influence]:
    """Add up the influence functions of some estimates, within each of the samples that they come from."""
    totals: dict[Units, Influence] = {}
    for estimate, gradient in gradients.items():
        influence = estimate.influence(gradient)
        earlier = totals.get(estimate.units)
        totals[estimate.units] = influence if earlier is None else added(earlier, influence)
    return totals


def added(first: Influence, second: Influence) -> Influence:
    """Give the influence function of the sum of two estimates from the same units."""
    unseen, residuals = hypot(first.unseen, second.unseen), merged(first.residuals + second.residuals)
    further = first.further.plus(second.further)
    return Influence(first.values + second.values, unseen, first.bias + second.bias, residuals, further)


def standard_error_of(gradients: dict[Estimate, Floats]) -> StandardError:
    """Give the standard error of one cell. Different samples are independent."""
    known = next(iter(gradients)).known_errors if gradients else {}
    key = tuple((estimate, hash(gradient.tobytes())) for estimate, gradient in gradients.items())
    if key not in known:
        known[key] = _standard_error(gradients)
    return known[key]


def _standard_error(gradients: dict[Estimate, Floats]) -> StandardError:
    error, freedom = 0.0, inf
    for units, (values, unseen, bias, residuals, _) in combined_influence(gradients).items():
        scale = float(abs(values).max(initial=0)) or 1.0  # squares of huge or tiny units would leave a float's range
        variance = variance_of(units, values / scale, [p._replace(values=p.values / scale) for p in residuals])
        sampling = scale * sqrt(variance.size)
        if product := max(estimate.product_of_errors for estimate in gradients):
            unseen = hypot(unseen, remainder(product, values, units, sampling))
        error = hypot(error, sampling, unseen, bias)
        # Among single units, what is unseen already allows for a variance that is small by chance.
        share = sampling / hypot(sampling, unseen) if sampling and units.clusters is None else 1.0
        freedom = min(freedom, variance.degrees_of_freedom / max(share**4, 1e-12))
    return StandardError(np.array(error), freedom)


def remainder(product_of_errors: float, values: Floats, units: Units, standard_error: float) -> float:
    """Give the size of the bias that learned nuisance functions leave in an estimate with some influence values."""
    bound = product_of_errors * float(abs(values) @ (units.counts * units.weights))
    return min(_ALIGNMENT * bound, _LARGEST_REMAINDER * standard_error)


def stacked(errors: list[StandardError], shape: tuple[int, ...]) -> StandardError:
    """Arrange the standard errors of single cells as a table."""
    freedom = np.reshape([error.degrees_of_freedom for error in errors], shape)
    return StandardError(np.reshape([error.size for error in errors], shape), freedom)


def standard_errors(result: ValueTable) -> StandardError:
    """Give the standard error of each cell of a result, by the delta method."""
    return stacked(list(map(standard_error_of, cell_gradients(result))), result.value.shape)


def margins(result: ValueTable, level: float) -> Floats:
    """Give half the width of each cell's Wald interval."""
    return standard_errors(result).margin(normal_quantile(level))


def interval(result: ValueTable, level: float) -> Span:
    """Give each cell's Wald interval."""
    margin = margins(result, level)
    return result.value - margin, result.value + margin
