"""An event study in words and rows."""

from typing import TYPE_CHECKING

from doable.core.names import listing, quote_state
from doable.estimation.panels.statements import p_text

if TYPE_CHECKING:
    from doable.estimation.panels.event_study import EventStudy

_MOST_WEIGHTS = 5


def remarks(study: "EventStudy") -> list[str]:
    """Give the test of the trends before treatment, and the main weights of a synthetic comparison."""
    p_value, weights = study.pre_trend_p, study.weights
    if p_value is None:
        lines = ["With a single period before treatment, the earlier trends cannot be tested."]
    elif weights is None:
        lines = [f"Test of parallel trends before treatment: {p_text(p_value)}."]
    else:
        lines = [f"Test that the past is fitted as well as that of the placebos: {p_text(p_value)}."]
    if weights is not None:
        largest = (f"{quote_state(str(unit))} {weight:.2g}" for unit, weight in weights.iloc[:_MOST_WEIGHTS].items())
        lines.append(f"The largest weights: {listing(largest)}.")
    return lines
