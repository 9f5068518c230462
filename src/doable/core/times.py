"""Round times, at which a follow-up is counted and shown."""

from math import ceil, floor, log10

_MOST_STEPS = 6  # seven counts fit under a plot, and across a terminal


def round_times(last: float) -> list[float]:
    """List a few evenly spaced round times from 0, up to the `last` at most.

    >>> round_times(120), round_times(0.7)
    ([0.0, 20.0, 40.0, 60.0, 80.0, 100.0, 120.0], [0.0, 0.2, 0.4, 0.6])
    """
    if not 1e-300 < last < 1e300:
        return [0.0]
    power = 10.0 ** floor(log10(last / _MOST_STEPS))
    step = next(m * power for m in (1, 2, 5, 10) if last / (m * power) < _MOST_STEPS + 0.5)
    return [time for i in range(ceil(last / step) + 1) if (time := float(f"{i * step:.6g}")) <= last]
