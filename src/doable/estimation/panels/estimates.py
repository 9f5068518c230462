"""From a table to the effect on the treated: choose the rows and the estimator, and say what was done."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from doable.algebra.expression import Effect, variables_of
from doable.core.arrays import Mask
from doable.core.errors import DoableError
from doable.core.names import counted, names, outcome_text, quote
from doable.core.notes import Note
from doable.data.sheet import Sheet
from doable.estimation.panels import statements as say
from doable.estimation.panels.cohorts import by_cohorts
from doable.estimation.panels.effects import Contrast, Effects, NoComparison
from doable.estimation.panels.event_study import EventStudy, event_study
from doable.estimation.panels.grid import Grid, lay_out
from doable.estimation.panels.rollout import is_function_of, read_rollout, without_default_clusters

_FEW = 5  # treated clusters; with more, their own spread gives an interval of a useful width
_MOST_GROUPS = 100  # each is estimated by itself
_MOSTLY_SINGLE = 1.1  # rows for each unit and time, below which the table was surely meant as a panel


class Found(NamedTuple):
    """An estimate from the `used` rows but those `left_out`, and whether anything was `learned` for it."""

    overall: Contrast
    event_study: EventStudy
    notes: list[Note]
    used: Mask
    left_out: float
    learned: bool
    is_synthetic: bool


class Question:
    """An effect on the treated, put to a table. `covariates` are those that the differences do not remove."""

    def __init__(
        self, sheet: Sheet, effect: Effect, states: tuple[str, str], covariates: Sequence[str], causes: Sequence[str]
    ) -> None:
        self._effect, self.sheet = effect, without_default_clusters(sheet)
        variables = [effect.outcome, *covariates, *variables_of(effect.given)]
        self.rollout = rollout = read_rollout(sheet, effect.treatment, states, variables, causes)
        self._absorbed = [v for v in covariates if v == rollout.by or rollout.absorbs(rollout.data[v])]
        # A condition on the cohort, or on anything that changes in a unit, picks only among the treated rows.
        conditions = [rollout.data[v] for v in variables_of(effect.given)]
        marks = {column.name for column in conditions if column.name == rollout.by or rollout.absorbs(column)}
        changing = [c.name for c in conditions if not rollout.is_fixed(c) and is_function_of(c.cells, rollout.places)]
        self.of_treated = marks.union(changing)
        self.covariates = tuple(
            v for v in dict.fromkeys([*covariates, *changing]) if v not in {*self._absorbed, *marks}
        )

    def groups(self) -> "Iterator[tuple[tuple[object, ...], Effect]]":
        """Give each combination of the states of the open variables, and the effect in it."""
        effect = self._effect
        columns = [self.rollout.data[variable] for variable in effect.free]
        if prod(len(column.levels) for column in columns) > _MOST_GROUPS:
            raise DoableError(f"{names(effect.free)} would make over {_MOST_GROUPS} groups; give states, or ranges")
        for combination in product(*(zip(column.states, column.domain.states, strict=True) for column in columns)):
            states = {variable: text for variable, (_, text) in zip(effect.free, combination, strict=True)}
            given = tuple(e._replace(state=states[e.variable]) if e.state is None else e for e in effect.given)
            yield tuple(label for label, _ in combination), replace(effect, given=given)

    def count(self, found: Sequence[Found]) -> tuple[float, float]:
        """Count the units and the rows behind some estimates."""
        rollout, used = self.rollout, np.logical_or.reduce([one.used for one in found])
        rows = float(rollout.data.counts.sum(where=used)) - sum(one.left_out for one in found)
        if not rollout.is_panel:
            return round(rows), rows
        return len(rollout.starts) if used.all() else len(np.unique(rollout.series[used])), rows

    def estimate(self, effect: Effect, learner: object, level: float, seed: int) -> Found:
        """Estimate the effect in one of the `groups`, and its event study."""
        rollout = self.rollout
        used, wanted, notes = self._rows(effect)
        grid = lay_out(rollout, effect.outcome, self.covariates, used, wanted)
        if not grid.targets.any():
            raise NoComparison(f"no treated row has all that {effect} needs")
        effects, learned = self._effects(grid, learner, seed)
        is_synthetic = effects.weights is not None
        notes += effects.notes
        if self.covariates:
            terms = "their main terms, curves and cross-fitted scores" if learned else "their main terms"
            notes.append((say.NET_OF if is_synthetic else say.DOUBLY_ROBUST).about(*self.covariates, terms=terms))
        if self._absorbed:
            notes.append(say.ABSORBED.about(*self._absorbed))
        if effects.pre_trend_p is not None and effects.pre_trend_p <= 1 - level:
            notes.append(say.PRE_TRENDS.about(p=say.p_text(effects.pre_trend_p)))
        compared, total = float(effects.rows @ (effects.since >= 0)), float(grid.sizes.sum(where=grid.targets))
        if (count := total - compared) > 1e-9 * total:
            figures = {"count": count, "total": total, "share": compared / total, "left_out": count}
            alike = " with their covariates" if self.covariates else ""
            notes.append(say.UNCOMPARED.about(**figures, alike=alike, reason="treated, with no comparison"))
        whose = "each group's rows" if self._effect.free else f"the {counted(compared, 'row')}"
        notes += say.WHOSE.about(rows=whose), *self._sampling(grid)
        labels = rollout.labels[grid.order] if is_synthetic else rollout.labels
        study = event_study(effects, labels, outcome_text(effect.outcome), level, seed)
        return Found(effects.overall, study, notes, used, count, learned, is_synthetic)

    def _rows(self, effect: Effect) -> tuple[Mask, Mask | None, list[Note]]:
        """Mark the rows to use, and those that the question is about."""
        data, given = self.rollout.data, effect.given
        needed = list(dict.fromkeys([effect.outcome, *self.covariates, *variables_of(given)]))
        used, wanted, notes = data.complete(needed), None, []
        lacking = self.sheet.units() - data.size if len(data) < len(self.sheet) else 0.0
        stated = sum(float(str(note.figures.get("left_out", 0))) for note in self.sheet.notes)
        placing = (effect.treatment, str(self.sheet.declared.time)) if lacking else ()
        gappy = [v for v in placing if not self.sheet.column(v).present.all()]
        count = (lacking - stated if gappy else 0.0) + (0.0 if used.all() else float(data.counts @ ~used))
        if count:
            gappy += [v for v in needed if not data[v].present.all()]
            notes.append(say.INCOMPLETE.about(*gappy, rows=counted(count, "row"), left_out=count, reason="with a gap"))
        for variable, relation, state in given:
            meets = data[variable].where(relation, state or "")
            if variable in self.of_treated:
                wanted = meets if wanted is None else wanted & meets
            else:
                used &= meets
        if not used.any():
            raise NoComparison(f"no row has all that {effect} needs")
        return used, wanted, notes

    def _effects(self, grid: Grid, learner: object, seed: int) -> tuple[Effects, bool]:
        """Estimate by the method that suits the number of treated units, and tell whether anything was learned."""
        by, learned = quote(self.rollout.by), False
        if not grid.within_series and 0 < (treated := grid.treated_clusters) <= _FEW:
            from doable.estimation.panels.synthetic import synthetic

            if effects := synthetic(grid, seed):
                return effects, False
            if treated == 1:
                raise NoComparison(
                    f"a single {by if grid.clusters is None else 'cluster'} is treated, so the interval must come from "
                    "placebos; that takes at least 4 that are never treated, and seen both before and after"
                )
        if grid.has_covariates:
            from doable.estimation.panels.learned import can_learn, is_worth_learning, with_scores

            if learned := is_worth_learning(grid) or (learner is not None and can_learn(grid)):
                grid = with_scores(grid, learner, seed)
        if (effects := by_cohorts(grid, seed)) is None:
            alike = ", enough of them to adjust for the covariates" if self.covariates else ""
            raise NoComparison(
                f"there is no untreated comparison: no treated {by} is seen before and after, at times when two "
                f"others are seen untreated{alike}"
            )
        return effects, learned

    def _sampling(self, grid: Grid) -> list[Note]:
        """Say what the interval takes to be independent."""
        rollout, has_clusters = self.rollout, self.rollout.data.clusters is not None
        units = "clusters" if has_clusters else "rows" if grid.within_series else "groups" if grid.sections else "units"
        notes = [say.INDEPENDENT.about(units=units)]
        if grid.within_series:
            notes.append(say.FEW_GROUPS.about(rollout.by, units=units))
        if rollout.cells < len(rollout.data) < _MOSTLY_SINGLE * rollout.cells:
            notes.append(say.REPEATED.about(rollout.by, str(self.sheet.declared.time)))
        return notes
