"""How different the unseen outcomes would have to be to erase an effect: a tipping point for a pattern mixture.

If the unseen outcomes under a treatment were higher by d than the estimate takes them to be, the mean under that
treatment would be higher by d times the share of its outcomes that are unseen.
"""

from dataclasses import dataclass
from math import copysign, inf, isfinite

from doable.core.names import outcome_text

Pair = tuple[float, float]


@dataclass(frozen=True)
class Unseen:
    """What the missing outcomes would have to be for there to be no effect. Each pair is for the two treatments.

    Attributes
    ----------
    outcome, treatments
        The outcome, and the two treatments in words.
    shares
        The share of the units whose outcome would be missing under each treatment.
    gap, margin
        The first mean less the second, and its distance from the end of its interval on the side of zero.
    deviation
        The standard deviation of the outcomes that are seen.
    risks
        For an outcome that is 0 or 1, the risk that the estimate gives to the unseen under each treatment.
    is_reference
        Whether the question has no value, so that this starts from the estimate for outcomes missing at random.

    Examples
    --------
    >>> import doable, pandas as pd
    >>> rows = pd.DataFrame({"X": [1, 1, 1, 0, 0, 0], "Y": [1, 0, None] * 2, "n": [300, 200, 500, 400, 400, 200]})
    >>> unseen = doable.sensitivity("ATE(X -> Y)", doable.parse("X -> Y"), rows, counts="n").unseen
    >>> [round(shift, 1) for shift in unseen.alone]
    [-0.2, 0.5]
    """

    outcome: str
    treatments: tuple[str, str]
    shares: Pair
    gap: float
    margin: float
    deviation: float
    risks: Pair | None = None
    is_reference: bool = False

    @property
    def alone(self) -> Pair:
        """The shift of the unseen outcomes under one treatment alone that erases the effect; infinite if none do."""
        first, second = (abs(self.gap) / share if share else inf for share in self.shares)
        return copysign(first, -self.gap), copysign(second, self.gap)

    @property
    def together(self) -> float:
        """The size of the shift that erases the effect, if it goes against the effect under both treatments."""
        return self._shift(abs(self.gap))

    @property
    def together_for_interval(self) -> float:
        """The size of the same shift that brings the interval to no effect."""
        return self._shift(max(abs(self.gap) - self.margin, 0.0))

    def _shift(self, change: float) -> float:
        """Solve for the shift. A risk stops at 0 or 1, and then only the other treatment's goes on."""
        rooms = [inf, inf] if self.risks is None else [self.risks[0], 1 - self.risks[1]]
        rooms = rooms if self.gap > 0 or self.risks is None else [1 - room for room in rooms]
        (near, near_share), (far, far_share) = sorted(zip(rooms, self.shares, strict=True))
        if not change or (shift := change / (sum(self.shares) or 1e-300)) <= near:
            return change and shift
        shift = (change - near * near_share) / far_share if far_share else inf
        return shift if shift <= far else inf

    def to_dict(self) -> dict[str, object]:
        """Give the figures as values that JSON can hold.

        Returns
        -------
        dict
            The attributes and the shifts. A shift that nothing reaches is None.
        """

        def plain(number: float) -> float | None:
            return number if isfinite(number) else None

        return {
            "outcome": str(self.outcome),
            "treatments": list(self.treatments),
            "shares": list(self.shares),
            "risks": self.risks and list(self.risks),
            "alone": list(map(plain, self.alone)),
            "together": plain(self.together),
            "together_for_interval": plain(self.together_for_interval),
        }

    def sentences(self) -> list[str]:
        """Put the figures into words.

        Returns
        -------
        list of str
            The lines that `print` adds to those about hidden confounders.
        """
        shares = " and ".join(f"{share:.1%} under {x}" for share, x in zip(self.shares, self.treatments, strict=True))
        lines = [f"{outcome_text(self.outcome)} is missing for {shares}."]
        if self.is_reference:
            lines.append("The diagram leaves the effect open; all these figures start from outcomes missing at random.")
        if not isfinite(self.together):
            lines.append("No outcomes that those units could have had would erase the effect.")
        else:
            down, up = self.treatments if self.gap > 0 else self.treatments[::-1]
            lines.append(
                f"To erase the effect, the unseen outcomes would have to be {self._size(self.together)} lower under "
                f"{down}, and as much higher under {up},\nthan the estimate takes them to be."
            )
            lines += filter(None, map(self._under_one, range(2)))
        if isfinite(shift := self.together_for_interval):
            reaches = (
                f"A shift of {self._size(shift)} under both would bring" if shift else "No shift is needed to bring"
            )
            lines.append(f"{reaches} the interval to no effect.")
        return lines

    def _size(self, shift: float) -> str:
        if self.risks is not None or not self.deviation:
            return f"{abs(shift):.3g}"
        return f"{abs(shift):.3g} ({abs(shift) / self.deviation:.2g} standard deviations)"

    def _under_one(self, arm: int) -> str:
        shift, treatment = self.alone[arm], self.treatments[arm]
        if self.risks is None:
            way = "higher" if shift > 0 else "lower"
            return f"  Under {treatment} alone: {self._size(shift)} {way}." if isfinite(shift) else ""
        if 0 <= (risk := self.risks[arm] + shift) <= 1:
            return f"  Under {treatment} alone: a risk of {risk:.3g} in place of {self.risks[arm]:.3g}."
        return f"  Under {treatment} alone, no risk would do."
