"""How strong a hidden confounder would have to be (Cinelli & Hazlett 2020; Chernozhukov et al. 2022)."""

from dataclasses import dataclass
from math import inf, isfinite, sqrt
from numbers import Real
from typing import NamedTuple

from doable.core.display import Displayed
from doable.core.errors import DoableError
from doable.core.names import quote
from doable.estimation.diagnostics.measure import Measure
from doable.estimation.recovery.unseen import Unseen


class Benchmark(NamedTuple):
    """A measured covariate's partial R² with the `outcome` and with the `treatment`, and the most `bias` that a
    hidden confounder as strong could cause. That is infinite if one as strong could explain all that is left."""

    outcome: float
    treatment: float
    bias: float


class Nonlinear(NamedTuple):
    """A `measure` that is not linear in its means, with the bias of those that would erase it, or its interval."""

    measure: Measure
    erasing: float
    erasing_interval: float


@dataclass(frozen=True, repr=False)
class Sensitivity(Displayed):
    """What it would take to explain an effect away.

    A confounder's strength is two partial R²: with the outcome, given the treatment and the covariates; and with
    the treatment, as the share of the variance of the inverse probability weights that it would account for.

    Attributes
    ----------
    effect, margin
        The answer's value, and its distance from the end of its interval on the side of no effect.
    scale
        The standard deviation of the residuals, times the root mean square of the weights. It is in the effect's
        units or, for a `nonlinear` measure such as a ratio, in the outcome's. For a quantile, it is a probability.
    benchmarks
        The strength of each measured covariate.
    ratio
        The risk ratio from which the E-values come, and the two ends of its interval.
    conversion
        How that ratio was made from an odds ratio or a difference of means; empty if it is the data's own.
    null, name
        The value of no effect; and the question, unless it is a plain difference.
    unseen
        If some outcomes are missing, how different they would have to be to erase the effect.

    Examples
    --------
    >>> import doable, pandas as pd
    >>> rows = pd.DataFrame({"X": [1, 1, 0, 0], "Y": [1, 0, 1, 0], "n": [390, 610, 100, 900]})
    >>> result = doable.sensitivity("RR(X -> Y)", doable.parse("X -> Y"), rows, counts="n")
    >>> round(result.robustness, 2), [round(end, 2) for end in result.bounds(0.05, 0.05)]
    (0.3, [2.76, 6.67])
    """

    effect: float
    margin: float
    scale: float
    benchmarks: dict[str, Benchmark]
    ratio: tuple[float, float, float] | None = None
    conversion: str = ""
    null: float = 0.0
    name: str = ""
    nonlinear: Nonlinear | None = None
    unseen: Unseen | None = None

    def bias(self, outcome: float, treatment: float) -> float:
        """Give the most bias that a confounder can cause, on the effect's own scale.

        Parameters
        ----------
        outcome, treatment
            Its partial R² with each, between 0 and 1.

        Returns
        -------
        float
            The distance to the further of the two `bounds`; infinite if there is no bound.
        """
        if self.nonlinear is None:
            return self._linear_bias(outcome, treatment)
        low, high = self.bounds(outcome, treatment)
        return max(self.effect - low, high - self.effect, 0.0)

    def bounds(self, outcome: float, treatment: float) -> tuple[float, float]:
        """Give the least and the greatest that the effect could be, had a confounder been adjusted for.

        Parameters
        ----------
        outcome, treatment
            Its partial R² with each, between 0 and 1.

        Returns
        -------
        tuple of float
            The two ends, without sampling error. One that has no bound is infinite.
        """
        bias = self._linear_bias(outcome, treatment)
        if self.nonlinear is None or bias in (0, inf):
            return self.effect - bias, self.effect + bias
        return self.nonlinear.measure.bounds(bias)

    def bias_to_reach(self, value: float) -> float:
        """Give the bias, in the units of `scale`, that could bring the effect to a value."""
        return abs(self.effect - value) if self.nonlinear is None else self.nonlinear.measure.bias_to_reach(value)

    @property
    def erasing(self) -> tuple[float, float]:
        """The bias, in the units of `scale`, that could erase the effect; and that could bring its interval to none."""
        if self.nonlinear is not None:
            return self.nonlinear.erasing, self.nonlinear.erasing_interval
        return abs(self.effect - self.null), abs(self.effect - self.null) - self.margin

    def _linear_bias(self, outcome: float, treatment: float) -> float:
        if not all(isinstance(share, Real) and 0 <= share <= 1 for share in (outcome, treatment)):
            raise DoableError(
                f"a partial R² lies between 0 and 1, such as 0.1 for 10%; not {outcome!r} and {treatment!r}"
            )
        if not outcome:
            return 0.0
        return self.scale * sqrt(outcome * treatment / (1 - treatment)) if treatment < 1 else inf

    def _robustness_value(self, change: float) -> float:
        """Solve bias(r, r) = change for r."""
        if change <= 0 or not self.scale:
            return float(change > 0)
        return 2 / (1 + sqrt(1 + 4 * (self.scale / change) ** 2))

    @property
    def robustness(self) -> float:
        """The robustness value: the partial R², the same with both, that could erase the effect."""
        return self._robustness_value(self.erasing[0])

    @property
    def robustness_of_interval(self) -> float:
        """The partial R² that could bring the interval to no effect."""
        return self._robustness_value(self.erasing[1])

    @property
    def e_values(self) -> tuple[float, float] | None:
        """The E-values of the risk ratio and of its interval (VanderWeele & Ding 2017)."""
        if self.ratio is None:
            return None
        value, low, high = self.ratio
        first, second = (max(r, 1 / max(r, 1e-300)) for r in (value, min(max(1.0, low), high)))
        return first + sqrt(first * (first - 1)), second + sqrt(second * (second - 1))

    def to_dict(self) -> dict[str, object]:
        """Give the figures as values that JSON can hold. A bias without a bound is None."""
        return {
            "effect": self.effect,
            "null": self.null,
            "robustness": self.robustness,
            "robustness_of_interval": self.robustness_of_interval,
            "e_values": self.e_values and list(map(_plain, self.e_values)),
            "conversion": self.conversion or None,
            **({"unseen": self.unseen.to_dict()} if self.unseen else {}),
            "benchmarks": {
                name: benchmark._asdict()
                | {"bias": _plain(benchmark.bias), "bounds": list(map(_plain, self.bounds(*benchmark[:2])))}
                for name, benchmark in self.benchmarks.items()
            },
        }

    def sentences(self) -> list[str]:
        """Put the figures into words."""
        effect, null = f"{self.effect:.3g}", f"{self.null:g}" if self.null else "zero"
        aim = f"bring {self.name} from {effect} to {null}" if self.name else f"erase the difference of {effect}"
        lines = [
            f"To {aim}, a hidden confounder needs a partial R² of "
            f"{self.robustness:.1%}\nwith both the outcome and the treatment; "
            f"{self.robustness_of_interval:.1%} would bring the interval to {null}.",
        ]
        if self.ratio and (e_values := self.e_values):
            lines.append(
                f"The risk ratio {self.ratio[0]:.3g} has the E-value {e_values[0]:.3g}, "
                f"and its interval {e_values[1]:.3g}."
                + (f"\nThat ratio is approximate: {self.conversion}." if self.conversion else "")
            )
        for name in self.strongest_first():
            outcome, treatment, _ = self.benchmarks[name]
            shift = self._shift_in_words(outcome, treatment)
            lines.append(
                f"  One as strong as {quote(name)} (outcome {outcome:.1%}, treatment {treatment:.1%}) {shift}."
            )
        return lines + (self.unseen.sentences() if self.unseen else [])

    def strongest_first(self) -> list[str]:
        """List the covariates by the bias that a confounder as strong could cause."""
        return sorted(self.benchmarks, key=lambda name: -self._linear_bias(*self.benchmarks[name][:2]))

    def _shift_in_words(self, outcome: float, treatment: float) -> str:
        low, high = self.bounds(outcome, treatment)
        if not isfinite(low) and not isfinite(high):
            return "could shift it by any amount: no bound"
        if self.nonlinear is None or not outcome * treatment:
            return f"could shift it by {self.bias(outcome, treatment):.3g}"
        if isfinite(high - low):
            return f"could put it anywhere from {low:.3g} to {high:.3g}"
        return (
            f"could lower it to {low:.3g}, with no bound above"
            if isfinite(low)
            else f"could raise it to {high:.3g}, with no bound below"
        )

    def __str__(self) -> str:
        return "\n".join(self.sentences())

    __repr__ = __str__


def _plain(number: float) -> float | None:
    return number if isfinite(number) else None
