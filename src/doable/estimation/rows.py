"""Each row's part in an estimate, under the user's own index."""

from collections.abc import Iterator
from itertools import compress

import numpy as np
import pandas as pd

from doable.algebra.influence import cell_gradients, combined_influence
from doable.algebra.notation import events_text
from doable.core.arrays import Floats
from doable.core.names import quote, quote_state
from doable.data.dataset import Dataset
from doable.estimation.arms import ArmFit
from doable.estimation.engine import on_every_row
from doable.estimation.fit import Fit
from doable.estimation.groups import rows_with
from doable.estimation.targets import OBSERVED


def row_frame(fit: Fit, with_scores: bool) -> pd.DataFrame | None:
    """Give `used`, `propensity`, `weight`, the predictions and the `score`; None without observational data."""
    if OBSERVED not in fit.sample.datasets:
        return None
    is_held = fit.sample.data.whole is None and fit.sample.data.row_numbers is not None
    if fit.estimand.quantiles_are_terms and not is_held:
        return None  # the scores of a quantile are not kept for a table that was read in batches
    fit = on_every_row(fit) if fit.terms else fit
    if (data := fit.sample.data).row_numbers is None:  # bounds, from a tally
        return None
    columns = {"propensity": _propensity(fit.arms, data), "weight": _weights(fit.arms, data)}
    columns |= {} if fit.sample.contrast_only else dict(_predictions(fit))
    columns |= dict(_scores(fit, data)) if with_scores else {"score": np.full(len(data), np.nan)}
    index, row_numbers = fit.sheet.index(), data.row_numbers
    # A row that stands for several units is in several folds, so it gets their mean.
    units = np.bincount(row_numbers, data.counts, len(index))
    shares = data.counts / units[row_numbers]
    means = {name: np.bincount(row_numbers, shares * values, len(index)) for name, values in columns.items()}
    used = units > 0
    return pd.DataFrame({"used": used, **{name: np.where(used, mean, np.nan) for name, mean in means.items()}}, index)


def _propensity(arms: list[ArmFit], data: Dataset) -> Floats:
    """Give the propensity score of the treated state of a binary treatment, or else of the first arm."""
    scores = np.full(len(data), np.nan)
    for fit in reversed([fit for fit in arms if fit.arm.do]):
        arm, ratio = fit.arm, fit.predictions.propensity
        treatment, among, column = arm.do[0], arm.adjustment.among, data[arm.do[0].variable]
        if among and np.array_equal(rows_with(data, among), rows_with(data, arm.do)):
            continue  # the treated stand for themselves
        score = ratio / (1 + ratio) if among else ratio
        if len(arm.do) == 1 and len(column.levels) == 2:
            treated = (column.domain.contrast() or arms[0].arm.do[0][2:])[0]
            score = score if column.domain.index(treatment.state) == column.domain.index(treated) else 1 - score
        elif arm.do != arms[0].arm.do and not among:
            continue
        scores = np.where(rows_with(data, arm.given), score, scores)
    return scores


def _weights(arms: list[ArmFit], data: Dataset) -> Floats:
    """Give each row's inverse probability weight in its arm; 0 if it is in none, or lacks the outcome."""
    weights = np.full(len(data), 0.0 if arms else np.nan)
    for fit in reversed([fit for fit in arms if fit.arm.do]):
        weights = np.where(fit.arm.rows(data).in_arm, fit.predictions.weight, weights)
    return weights


def _predictions(fit: Fit) -> Iterator[tuple[str, Floats]]:
    """Yield each row's predicted outcome under each treatment, named as the potential outcome is."""
    data, named = fit.sample.data, dict[str, Floats]()
    for arm_fit in fit.arms:
        arm, term = arm_fit.arm, arm_fit.arm.adjustment.term
        open_targets = [v for v in term.free if v in arm.outcome.variables]
        values = arm.outcome.values(arm_fit.predictions.outcome)
        for states, predicted in zip(fit.sample.cells(open_targets), values, strict=True):
            targets = (event._replace(state=states.get(event.variable, event.state)) for event in term.targets)
            name = events_text(tuple(targets)) + (f" | do({events_text(arm.do)})" if arm.do else "")
            named[name] = np.where(rows_with(data, arm.given), predicted, named.get(name, np.nan))
    for line in (line for term in fit.terms.values() for line in term.lines):
        name = f"{events_text(line.adjustment.term.targets)} | fitted"
        named[name] = np.where(line.model.mass > 0, line.model.predict(line.model.design)[0], named.get(name, np.nan))
    return ((f"prediction[{name}]", values) for name, values in named.items())


def _scores(fit: Fit, data: Dataset) -> Iterator[tuple[str, Floats]]:
    """Yield the estimate plus each row's influence on it, so that the rows' mean is the estimate."""
    table, free = fit.evaluate(fit.estimand.question), fit.estimand.asked.free
    cells = zip(fit.sample.cells(free), table.value.ravel(), cell_gradients(table), strict=True)
    for states, value, gradients in compress(cells, table.known.ravel()):
        influence = combined_influence(gradients).get(data.units)
        cell = ", ".join(f"{quote(variable)}={quote_state(state)}" for variable, state in states.items())
        scores = value + (influence.values * data.mass.sum() if influence else np.zeros(len(data)))
        yield f"score[{cell}]" if cell else "score", scores
