"""The effects by time since treatment, as an answer holds them."""

from typing import Any

import numpy as np
import pandas as pd

from doable.core.display import Displayed
from doable.estimation.panels.effects import Effects


class EventStudy(Displayed, pd.DataFrame):
    """The effect on the treated by the periods `since` their treatment began: a DataFrame that `draw` takes.

    `value` and `se` are the estimate. `low` and `high` are a band that holds at all times at once, and `pointwise_low`
    and `pointwise_high` each time's own interval. `rows` counts the rows of the treated units behind it. Before 0, the
    values are differences that parallel trends says are zero.

    Examples
    --------
    >>> import doable, numpy as np, pandas as pd
    >>> unit, year = np.divmod(np.arange(80), 4)
    >>> rows = pd.DataFrame({"Id": unit, "Year": year, "X": (unit < 10) & (year >= 2)})
    >>> table = doable.Table(rows.assign(Y=unit + year + rows.X * year), id="Id", time="Year")
    >>> answer = doable.ask("ATT(X -> Y)", doable.parse("X -> Y; X <-> Y"), table, assume="parallel trends")
    >>> answer.event_study.value.round(9).to_dict()
    {-2: 0.0, -1: 0.0, 0: 2.0, 1: 3.0}
    """

    @property
    def pre_trend_p(self) -> float | None:
        """The test that the trends were parallel before treatment; None with a single period before it."""
        p_value: float | None = self.attrs["pre_trend_p"]
        return p_value

    @property
    def weights(self) -> "pd.Series[float] | None":
        """The untreated units of a synthetic comparison with their weights, the largest first; None without one."""
        weights = self.attrs["weights"]
        return None if weights is None else pd.Series(weights, dtype=float).sort_values(ascending=False)

    def plain(self) -> dict[str, Any]:
        """Give the figures as values that JSON can hold."""
        weights = self.attrs["weights"]
        return {
            "effects": self.reset_index().to_dict("records"),
            "pre_trend_p": self.pre_trend_p,
            "weights": weights and {str(label): weight for label, weight in weights.items()},
        }


def event_study(effects: Effects, labels: "pd.Index[Any]", outcome: str, level: float, seed: int) -> EventStudy:
    """Tabulate some effects. The period that the others are compared with has a row of zeros."""
    values, (band, own) = effects.values, effects.margins(level, seed)
    columns = {
        "value": values,
        "se": np.sqrt(effects.covariance.diagonal()),
        "low": values - band,
        "high": values + band,
        "pointwise_low": values - own,
        "pointwise_high": values + own,
        "rows": effects.rows,
    }
    since = effects.since
    if -1 not in since:
        place = int(np.searchsorted(since, -1))
        since, columns = np.insert(since, place, -1), {k: np.insert(cells, place, 0) for k, cells in columns.items()}
        columns["rows"][place] = effects.rows[place]
    study = EventStudy(columns, pd.Index(since, name="since"))
    weights = effects.weights and dict(
        zip(labels[list(effects.weights)].tolist(), effects.weights.values(), strict=True)
    )
    study.attrs.update(
        outcome=outcome, level=level, span=effects.span, pre_trend_p=effects.pre_trend_p, weights=weights
    )
    return study
