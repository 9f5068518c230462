"""Positivity of response: a variable can be imputed only for units like some that have it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from doable.core.arrays import Mask
from doable.core.names import quote
from doable.core.notes import Note
from doable.data.dataset import Dataset
from doable.estimation.diagnostics.overlap import Comparison
from doable.estimation.diagnostics.positivity import review_support
from doable.estimation.findings import Findings
from doable.learners.features import features_of

# The share of the variance of being observed that lines and squares explain. Gaps beyond a threshold give a third or
# more, and those in a band in the middle a tenth; with less, no region can be empty.
_EXPLAINED = 0.08
_MOST_COVARIATES, _MOST_ROWS = 3, 20_000
_PLAIN_KINDS = ("line", "levels", "square")


class Response:
    """Linear probability models of whether each of some `variables` is observed, on the others."""

    def __init__(self, data: Dataset, variables: Sequence[str]) -> None:
        self._rows = np.arange(0, len(data), 1 + len(data) // _MOST_ROWS)
        self._data = data = replace(data, columns={v: data[v] for v in variables}).take(self._rows)
        lines, owners = [np.ones((1, len(data)))], [""]
        for variable, column in data.columns.items():
            for feature in (feature for feature in features_of(column) if feature.kind in _PLAIN_KINDS):
                lines.append(np.where(column.present, feature.functions(column.cells), 0))
                owners += [variable] * feature.width
        self._design, self._owners = np.concatenate(lines), np.array(owners)
        self._gram = (self._design * data.counts) @ self._design.T + np.eye(len(owners))

    def unsupported(self, variable: str, relevant: Mask) -> Note | None:
        """Name the region, among the `relevant` rows, in which a variable is never observed; None if there is none."""
        data, relevant, others = self._data, relevant[self._rows], self._owners != variable
        observed, design = data[variable].present, self._design[others]
        rate = np.average(observed, weights=data.counts)
        moments = design @ (data.counts * (observed - rate))
        coefficients = np.linalg.solve(self._gram[np.ix_(others, others)], moments)
        if coefficients @ moments <= _EXPLAINED * rate * (1 - rate) * data.counts.sum():
            return None
        owners, explained = self._owners[others], coefficients * moments
        covariates = sorted((v for v in data.columns if v != variable), key=lambda v: -explained[owners == v].sum())
        covariates = covariates[:_MOST_COVARIATES]
        rows = relevant & data.complete(covariates)
        if not (observed & rows).any() or observed[rows].all():
            return None
        name, findings = f"a value of {quote(variable)}", Findings()
        comparison = Comparison(name, name, "", observed[rows], np.ones(rows.sum(), bool), tuple(covariates))
        probability = 1 / (1 + np.exp(2 - 4 * (rate + coefficients @ design[:, rows])))  # the line, bent into range
        part = replace(data, columns={v: data[v] for v in covariates}).take(rows)
        review_support(part, findings, comparison, probability)
        return next((note for note in findings.notes if note.code == "no_overlap"), None)
