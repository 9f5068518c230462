"""The clean rows that a question is fitted to, and what the methods share while they work on them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import Any, TypeVar

import numpy as np

from doable.algebra.expression import Term, variables_of
from doable.core.names import base
from doable.core.states import Domain, as_number
from doable.data.column import Column
from doable.data.dataset import Dataset
from doable.estimation.crossfitting import CrossFit
from doable.estimation.findings import Findings
from doable.estimation.request import Request
from doable.estimation.targets import OBSERVED, StudyKey, Target
from doable.identification.adjustment import Adjustment

T = TypeVar("T")

_CURVE_QUANTILES = np.linspace(0.05, 0.95, 19)  # at which a curve is given; further out, the rows are too few
_LISTED_LEVEL, _MOST_LISTED = 10, 60  # units that put a level on a curve; and levels, enough for the ages of adults
# With fewer units, a level of a many-valued number borrows from its neighbours. Only under adjustment is it checked
# that the levels lie on a smooth curve, so elsewhere a level stands alone as soon as it can.
_FILLED_LEVEL, _USABLE_LEVEL = 200, 30


@dataclass(eq=False)
class Sample:
    """The `datasets` of the studies that some `targets` need. They have `folds` once a plan has asked for them."""

    request: Request
    datasets: Mapping[StudyKey, Dataset]
    targets: Sequence[Target]
    findings: Findings
    folds: CrossFit | None = None
    _shared: dict[object, Any] = field(default_factory=dict, init=False)

    @property
    def observational(self) -> bool:
        """Whether there are only the observational rows."""
        return self.datasets.keys() == {OBSERVED}

    @property
    def data(self) -> Dataset:
        """The observational rows."""
        return self.datasets[OBSERVED]

    @property
    def contrast_only(self) -> bool:
        """Whether the rows give the question, but not its terms; as cases and controls give no risks."""
        return any(target.recovery and target.recovery.contrast_only for target in self.targets)

    @property
    def cross_fit(self) -> CrossFit:
        """The learner of regressions on the folds."""
        assert self.folds is not None, "the plan did not ask to be cross-fitted"
        return self.folds

    def shared(self, key: object, make: Callable[[], T]) -> T:
        """Make something once, for all the terms that need it."""
        if key not in self._shared:
            self._shared[key] = make()
        made: T = self._shared[key]
        return made

    def holder(self, variable: str) -> Dataset:
        """Give some data set that has a variable."""
        return next(data for data in self.datasets.values() if base(variable) in data.columns)

    def column(self, variable: str) -> Column:
        """Give a variable's cells in some data set that has them."""
        return self.holder(variable)[base(variable)]

    def continuous(self, variables: Iterable[str]) -> list[str]:
        """List the variables whose values recur too seldom to be counted as states."""
        return [v for v in dict.fromkeys(variables) if not self.holder(v).repeats(base(v))]

    def exact_values(self, term: Term) -> list[str]:
        """List the variables that a term sets, or conditions on, at a point that is reached by smoothing."""
        at_points = dict.fromkeys(v for v, relation, _ in term.do + term.given if relation == "=")
        return [v for v in at_points if self.is_smoothed(v)]

    def is_smoothed(self, variable: str) -> bool:
        """Tell whether an exact value of a variable borrows from the values near it."""
        return bool(self.continuous([variable])) or base(variable) in self._thinly_filled

    def is_curve(self, adjustment: Adjustment) -> bool:
        """Tell whether an adjusted term is at exact values of continuous conditions, or of one such treatment."""
        smoothed = self.exact_values(adjustment.term)
        within_a_dose = any(
            relation == "=" and self.is_smoothed(v) and as_number(state or "") not in self.data.spikes(v)
            for v, relation, state in adjustment.among
        )
        return bool(smoothed) and len(set(smoothed) & set(adjustment.treatments)) <= 1 and not within_a_dose

    @cached_property
    def _thinly_filled(self) -> frozenset[str]:
        """The many-valued numbers, such as ages, of which a causal question asks for a level that few units have."""
        if not self.observational or self.request.method or self.request.assumes_slope:
            return frozenset()
        data, thin = self.data, set[str]()
        for target in self.targets:
            term = target.adjustment.term if target.adjustment else target.term
            enough = _FILLED_LEVEL if target.adjustment else _USABLE_LEVEL
            for variable, relation, state in term.do + term.given if term.do else ():
                if relation != "=" or variable not in data.columns or data[variable].discrete:
                    continue
                if data.repeats(variable):
                    units = data.level_sizes(variable)
                    asked = units.min() if state is None else units @ (data[variable].levels == as_number(state))
                    if asked < enough:
                        thin.add(variable)
        return frozenset(thin.difference(v for target in self.targets for v in variables_of(target.term.targets)))

    def states(self, variable: str) -> list[object]:
        """Give a variable's states as a user would write them; for a continuous one, round values across its bulk."""
        column = self.column(variable)
        if not self.is_smoothed(variable):
            return list(column.states)
        if not self.continuous([variable]) or (column.levels == column.levels.round()).all():
            states = column.states
            return [states[i] for i in self._listed_levels(base(variable))]
        cells = np.sort(column.cells[column.present])  # quicker than np.quantile's selection of so many
        grid = np.interp(_CURVE_QUANTILES * (len(cells) - 1), np.arange(len(cells)), cells)
        decimals = 2 - int(np.floor(np.log10(np.ptp(grid) or 1)))
        return list(np.unique(grid.round(decimals)).tolist())

    def _listed_levels(self, variable: str) -> list[int]:
        """Choose the levels of a whole number at which to give a curve: all that are not rare, if those are few."""
        data = self.holder(variable)
        units = data.level_sizes(variable)
        common = np.flatnonzero(units >= _LISTED_LEVEL)
        if not data.repeats(variable) or not 0 < len(common) <= _MOST_LISTED:
            common = np.unique(np.searchsorted(units.cumsum(), _CURVE_QUANTILES * units.sum()))
        return list(common.tolist())

    def domain(self, variable: str) -> Domain:
        """Give the same states as a question names them."""
        return self.shared(("domain", variable), lambda: Domain(variable, list(map(str, self.states(variable)))))

    def shape(self, variables: Iterable[str]) -> tuple[int, ...]:
        """Count the states of each variable."""
        return tuple(len(self.domain(v)) for v in variables)

    def cells(self, variables: Sequence[str]) -> Iterator[dict[str, str]]:
        """Yield each combination of the states of some variables, in the order of a flat table."""
        for states in product(*(self.domain(v).states for v in variables)):
            yield dict(zip(variables, states, strict=True))
