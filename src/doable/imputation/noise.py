"""The scale on which a measurement is modelled, and the shape of its noise there."""

from collections.abc import Iterator
from statistics import NormalDist

import numpy as np

from doable.core.arrays import Floats

_KNOT_SCORES = np.linspace(-2.5, 2.5, 11)  # normal scores; beyond them the observed values are too few to follow
_KNOT_SHARES = np.array([NormalDist().cdf(score) for score in _KNOT_SCORES])
_SKEWED = 1.0  # a positive variable with more skewness is tried on the scale of its logarithm first
_NOT_NORMAL = 14.0  # Jarque and Bera's statistic, which normal noise passes once in a thousand
_NARROWEST = 0.1  # a component's standard deviation, as a share of the whole; rounded values must not become spikes
_PRIOR_UNITS = 1.0  # in each component, so that none dies
_STARTING_STEPS = 25  # of EM


class Scale:
    """A standardised, increasing function of a measurement: itself, its logarithm, or a line through some `knots`."""

    def __init__(self, observed: Floats, log: bool = False, knots: tuple[Floats, Floats] | None = None) -> None:
        self._log, self._knots, self._centre, self._spread = log, knots, 0.0, 1.0
        self.parameters = len(knots[0]) - 2 if knots else 0
        values = self.forward(observed)
        self._centre = float(values.mean())
        self._spread = float(abs(values - self._centre).mean()) or 1.0

    def forward(self, cells: Floats) -> Floats:
        """Put some cells on the scale."""
        values = _along(cells, *self._knots) if self._knots else np.log(cells) if self._log else cells
        return np.asarray((values - self._centre) / self._spread)

    def back(self, values: Floats) -> Floats:
        """Give the cells that have some values on the scale."""
        values = self._centre + self._spread * values
        if self._knots:
            return _along(values, self._knots[1], self._knots[0])
        return np.asarray(np.exp(values.clip(max=700)) if self._log else values)

    def log_slopes(self, cells: Floats) -> Floats:
        """Give the logarithm of the derivative, by which densities on different scales can be compared."""
        if self._knots:
            x, y = self._knots
            return np.asarray(np.log(np.diff(y) / np.diff(x) / self._spread)[np.searchsorted(x[1:-1], cells)])
        return np.asarray(-np.log(self._spread) - (np.log(cells) if self._log else 0 * cells))


def _along(x: Floats, knots: Floats, heights: Floats) -> Floats:
    """Interpolate, and go straight on beyond the ends."""
    piece = np.searchsorted(knots[1:-1], x)
    return np.asarray(heights[piece] + (x - knots[piece]) * (np.diff(heights) / np.diff(knots))[piece])


def scales_for(observed: Floats) -> Iterator[Scale]:
    """Yield the scales that are worth trying, the likeliest first."""
    plain = Scale(observed)
    values = plain.forward(observed)
    skewness = np.mean(values**3) / np.mean(values**2) ** 1.5 if values.any() else 0.0
    if logged := bool(observed.min() > 0 and skewness > _SKEWED):
        yield Scale(observed, log=True)
    yield plain
    if not logged and observed.min() > 0 and skewness > _SKEWED / 4:
        yield Scale(observed, log=True)
    knots, same = np.unique(np.quantile(observed, _KNOT_SHARES), return_inverse=True)
    if len(knots) > 2 and not is_normal(values, np.ones(len(values))):
        yield Scale(observed, knots=(knots, np.bincount(same, _KNOT_SCORES) / np.bincount(same)))


def is_normal(residuals: Floats, counts: Floats) -> bool:
    """Tell whether the skewness and kurtosis of some residuals could be those of normal noise."""
    units, centred = counts.sum(), residuals - np.average(residuals, weights=counts)
    squares = centred**2
    variance = max(counts @ squares / units, 1e-100)
    skewness, kurtosis = counts @ (squares * centred) / units / variance**1.5, counts @ squares**2 / units / variance**2
    return bool(units * (skewness**2 / 6 + (kurtosis - 3) ** 2 / 24) < _NOT_NORMAL)


class Noise:
    """A distribution with a mean of 0 and a variance of 1: the normal one or, if some residuals call for it, a
    mixture of three, which can be skewed, flat, heavy-tailed or in several humps."""

    def __init__(self, residuals: Floats, counts: Floats) -> None:
        self.normal, self.parameters = is_normal(residuals, counts), 0
        if self.normal:
            return
        fits = []
        for means, spreads in (([-1, 0, 1], [0.6, 0.6, 0.6]), ([-0.2, 0, 0.2], [0.4, 0.9, 2])):
            self._shares, self._means, self._spreads = np.full(3, 1 / 3), np.array(means), np.array(spreads)
            for _ in range(_STARTING_STEPS):
                self.refit(residuals, counts)
            fits.append((counts @ self.log_density(residuals), self._shares, self._means, self._spreads))
        _, self._shares, self._means, self._spreads = max(fits, key=lambda fit: fit[0])
        self.parameters = 6

    def _joint(self, residuals: Floats) -> tuple[Floats, Floats]:
        """Give each component's share times its density, as multiples of the exponential of a second result."""
        logs = np.log(self._shares / self._spreads)[:, None]
        logs = logs - ((residuals - self._means[:, None]) / self._spreads[:, None]) ** 2 / 2
        largest = logs.max(0)
        return np.exp(logs - largest), largest

    def log_density(self, residuals: Floats) -> Floats:
        """Give the logarithm of the density, but for a constant that all noises share."""
        if self.normal:
            return np.asarray(-0.5 * residuals**2)
        joint, largest = self._joint(residuals)
        return np.asarray(largest + np.log(joint.sum(0)))

    def refit(self, residuals: Floats, counts: Floats) -> None:
        """Take a step of EM."""
        joint = self._joint(residuals)[0]
        joint *= counts / joint.sum(0)
        sizes = joint.sum(1) + _PRIOR_UNITS
        shares, means = sizes / sizes.sum(), joint @ residuals / sizes
        variances = np.maximum((joint @ residuals**2 + _PRIOR_UNITS) / sizes - means**2, _NARROWEST**2)
        means -= shares @ means
        spread = np.sqrt(shares @ (variances + means**2))
        self._shares, self._means, self._spreads = shares, means / spread, np.sqrt(variances) / spread

    def draw(self, size: int, rng: np.random.Generator) -> Floats:
        """Draw some noise."""
        noise = rng.standard_normal(size)
        if self.normal:
            return noise
        components = np.searchsorted(self._shares.cumsum()[:-1], rng.random(size))
        return np.asarray(self._means[components] + self._spreads[components] * noise)
