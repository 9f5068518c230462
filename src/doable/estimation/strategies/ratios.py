"""How much likelier each unit's treatment is under a strategy than it was in the data."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from doable.algebra.expression import Event, Events
from doable.core.arrays import Floats, Ints, Mask
from doable.core.errors import DoableError
from doable.core.names import Policy, at_time, quote, quote_state
from doable.data.column import Column
from doable.estimation.diagnostics.dose_support import unsupported_rows
from doable.estimation.diagnostics.overlap import Comparison
from doable.estimation.findings import Findings
from doable.estimation.strategies.assignments import Option, options
from doable.estimation.strategies.pooled import Learning, Part
from doable.estimation.strategies.timeline import FIRST, TIME, TREATMENT, Features, Moment, Step, Timeline
from doable.models.structural.policies import has_continuous_draw, mechanism_of

_MOST_LEVELS = 6  # of a number, each with a regression of its own; one with more is treated as a dose
_LEAST_PROBABILITY = 1e-9
# A dose that is set exactly has no density. Its weights are those of doses within about this share of the spread that
# the history leaves; the outcome's regression bridges the rest.
_BLUR = 0.35
_MOST_REVIEWED = 30_000  # rows, in which a region without overlap is sought
_RESIDUAL, _DISTANCE = "\0residual", "\0distance"


class Assigned(NamedTuple):
    """A strategy at one step: its `options` for those who reach the step, and the `ratio` of each unit's own treatment.

    `of_options` gives that ratio as it would be for each option. Both are 1 for those who leave before the treatment.
    """

    options: list[Option]
    ratio: Floats
    of_options: list[Floats]


class Propensities:
    """The models of a timeline's decisions, which all strategies share."""

    def __init__(self, timeline: Timeline, learning: Learning) -> None:
        self._timeline, self._learning, self._cohort = timeline, learning, timeline.cohort
        self._treated = {step: step.treatment for step in timeline.steps if step.treatment}

    def _by_kind(
        self, parts: Mapping[tuple[object, ...], Part], focus: bool = False
    ) -> dict[tuple[object, ...], Floats]:
        """Predict for some parts from one regression for each first item of their keys."""
        found: dict[tuple[object, ...], Floats] = {}
        for kind in dict.fromkeys(key[0] for key in parts):
            found |= self._learning.regress({key: part for key, part in parts.items() if key[0] == kind}, focus)()
        return found

    @cached_property
    def staying(self) -> dict[Step, Floats]:
        """At each step, the probability that each unit that reaches it takes none of its exits."""
        timeline, parts = self._timeline, {}
        for step in timeline.steps:
            for moment, took in step.exits:
                rows = np.flatnonzero(moment.reach)
                parts[timeline.kind(moment), step] = Part(rows, timeline.causes(moment, rows), took[rows])
        staying = {step: np.ones(len(self._cohort)) for step in timeline.steps}
        for key, leaving in self._by_kind(parts).items():  # type: ignore[arg-type]
            staying[key[1]][parts[key].units] *= np.maximum(1 - leaving, _LEAST_PROBABILITY)  # type: ignore[index]
        return staying

    def _has_levels(self, moment: Moment) -> bool:
        column = self._cohort[moment.node]
        return column.labels is not None or (column.discrete and len(column.levels) <= _MOST_LEVELS)

    @cached_property
    def _probabilities(self) -> dict[Step, Floats]:
        """For each discrete treatment, a line for each level with each unit's propensity score.

        Who goes on with a treatment is another matter than who starts it, so each last treatment gets its own model.
        """
        timeline, parts, found = self._timeline, {}, {}
        for step, moment in self._treated.items():
            if not self._has_levels(moment):
                continue
            column, rows, kind = self._cohort[moment.node], np.flatnonzero(moment.reach), timeline.kind(moment)
            causes, found[step] = timeline.causes(moment, rows), np.zeros((len(column.levels), len(self._cohort)))
            last = causes[f"{kind}\0{1}"].codes if f"{kind}\0{1}" in causes and moment.k else np.full(len(rows), -1)
            for group in np.unique(last).tolist():
                features = {name: cause.take(last == group) for name, cause in causes.items()}
                for level in range(len(column.levels) == 2, len(column.levels)):
                    units = rows[last == group]
                    parts[(kind, group, level), step, level] = Part(units, features, column.codes[units] == level)
        for key, probability in self._by_kind(parts).items():  # type: ignore[arg-type]
            found[key[1]][key[2], parts[key].units] = probability  # type: ignore[index]
        for lines in found.values():
            lines[0] = 1 - lines[1] if len(lines) == 2 else lines[0]
            lines /= np.maximum(lines.sum(0), 1e-300)
        return found

    def _options(self, step: Step, setting: Event, among: Events, own: Floats | None = None) -> list[Option]:
        """Give the options of those who reach a step, if their treatment is as it was or else `own`."""
        rows, column = np.flatnonzero(step.start.reach), self._cohort[setting.variable]
        treatment = column.take(rows) if own is None else column.with_cells(np.broadcast_to(own, len(rows)))

        def read(node: str) -> Column:
            column = self._cohort[node].take(rows)
            if not column.present.all():
                raise DoableError(
                    f"the policy for {setting.variable} reads {node}, which is empty for some units at risk"
                )
            return column

        found = options(setting, read, treatment)
        chosen = np.all([treatment.where(relation, state or "") for _, relation, state in among], 0)
        return [option._replace(chance=option.chance * chosen) for option in found] if among else found

    def assigned(self, settings: Mapping[str, Event], among: Events) -> dict[Step, Assigned]:
        """Apply a strategy. If it is about those `among` some natural treatments, the others get no chance."""
        found, doses = {}, {}
        for step, moment in self._treated.items():
            setting = settings[moment.node]
            if self._has_levels(moment):
                found[step] = self._of_levels(step, setting, among)
            else:
                doses[step] = setting
        return found | (self._of_doses(doses, among) if doses else {})

    def _of_levels(self, step: Step, setting: Event, among: Events) -> Assigned:
        column, rows = self._cohort[setting.variable], np.flatnonzero(step.start.reach)
        propensities, given = self._probabilities[step][:, rows], self._options(step, setting, among)

        def chances(found: Sequence[Option]) -> Floats:
            return np.asarray(sum((option.cells == column.levels[:, None]) * option.chance for option in found))

        if among or setting.variable in self._timeline.roles.natural:
            under = (chances(self._options(step, setting, among, level)) for level in column.levels)
            wanted = sum(share * lines for share, lines in zip(propensities, under, strict=True))
        else:
            wanted = chances(given)
        ratios, treated = wanted / np.maximum(propensities, _LEAST_PROBABILITY), self._treated[step].reach[rows]

        def ratio_at(cells: Floats) -> Floats:
            matches = cells == column.levels[:, None]
            return np.where(treated, np.where(matches.any(0), (ratios * matches).sum(0), np.inf), 1.0)

        return Assigned(given, ratio_at(column.cells[rows]), [ratio_at(option.cells) for option in given])

    def _of_doses(self, settings: Mapping[Step, Event], among: Events) -> dict[Step, Assigned]:
        """Learn to tell the doses that a strategy gives from those that were had. The odds are the ratio."""
        timeline, had = self._timeline, {}
        for step in settings:
            rows = np.flatnonzero((moment := self._treated[step]).reach)
            had[step] = Part(rows, timeline.features(moment, rows), self._cohort[moment.node].cells[rows])
        usual = self._by_kind({(timeline.kind(self._treated[step]), step): part for step, part in had.items()})
        parts, given = {}, {step: self._options(step, setting, among) for step, setting in settings.items()}
        for (kind, step), mean in usual.items():
            part, treated = had[step], self._treated[step].reach[step.start.reach]  # type: ignore[index]
            targets = [Option(cells[treated], chance[treated]) for cells, chance in given[step]]  # type: ignore[index]
            exact = self._is_exact(step, settings[step], among)[treated]  # type: ignore[arg-type,index]
            blur = _BLUR * float(np.std(part.y - mean)) * exact * np.random.default_rng(0).standard_normal(len(mean))
            for j, (cells, chance) in enumerate([Option(part.y, np.ones(len(mean))), *targets]):  # type: ignore[arg-type]
                doses = {TREATMENT: cells + blur * bool(j), _RESIDUAL: cells + blur * bool(j) - mean}
                if not isinstance(state := settings[step].state, Policy) or settings[step].variable not in state.inputs:  # type: ignore[index]
                    doses[_DISTANCE] = doses[TREATMENT] - np.mean([target.cells for target in targets], 0)
                features = part.features | {name: Column(name, cells) for name, cells in doses.items()}
                parts[kind, step, j] = Part(part.units, features, np.full(len(mean), bool(j)), None, chance)
        odds = {key[1:]: p / np.maximum(1 - p, _LEAST_PROBABILITY) for key, p in self._by_kind(parts).items()}  # type: ignore[arg-type]

        def spread(step: Step, j: int) -> Floats:
            ratio = np.ones(len(self._cohort))
            ratio[had[step].units] = odds[step, j]
            return ratio[step.start.reach]

        return {
            step: Assigned(found, spread(step, 0), [spread(step, j + 1) for j in range(len(found))])
            for step, found in given.items()
        }

    def _is_exact(self, step: Step, setting: Event, among: Events) -> Mask:
        """Mark the units whose dose under a setting does not vary, by chance or with the one that they had."""
        own = self._cohort[setting.variable].cells[step.start.reach]
        if isinstance(setting.state, Policy) and has_continuous_draw(mechanism_of(setting.state)):
            return np.zeros(len(own), bool)
        nudged = own + 1e-9 * (np.nanmax(abs(own)) or 1)
        before, after = (self._options(step, setting, (), cells)[0].cells for cells in (own, nudged))
        return np.asarray(before == after)

    def require_overlap(self, assigned: Mapping[Step, Assigned], followers: Mapping[Step, Mask], name: str) -> None:
        """Raise `NoSupport` if some kind of history rules out a treatment that a strategy gives to its followers."""
        timeline, groups = self._timeline, dict[tuple[object, ...], list[Part]]()
        for step, lines in self._probabilities.items():
            moment, reach = self._treated[step], step.start.reach
            column, following = self._cohort[moment.node], (followers[step] & moment.reach)[reach]
            for level, cell in enumerate(column.levels):
                wanted = np.any([(o.cells == cell) & (o.chance > 0) for o in assigned[step].options], 0)
                if len(rows := np.flatnonzero(reach)[following & wanted]):
                    part = Part(
                        rows, timeline.causes(moment, rows), column.codes[rows] == level, None, lines[level, rows]
                    )
                    events = f"{quote(str(timeline.kind(moment)))}={quote_state(column.domain.states[level])}"
                    groups.setdefault((events, *part.features), []).append(part)
        for (events, *_), parts in groups.items():
            data = self._learning.stacked([_readable(part._replace(weights=None)) for part in parts])
            had, propensity = np.concatenate([p.y for p in parts]), np.concatenate([p.weights for p in parts])  # type: ignore[arg-type]
            some: Ints = np.arange(0, len(data), 1 + len(data) // _MOST_REVIEWED)
            if data.columns and had[some].any():
                comparison = Comparison(name, str(events), "", had[some], np.ones(len(some), bool), list(data.columns))
                gaps, failure = unsupported_rows(data.take(some), Findings(), comparison, propensity[some])
                if gaps.any():
                    raise failure


def _readable(part: Part) -> Part:
    """Name a part's features as a diagram would, and leave out the clock."""

    def named(name: str) -> str:
        variable, _, lag = name.partition("\0")
        return at_time(variable, f"t-{lag}") if lag.isdigit() else f"mean of {variable}" if lag else variable

    features: Features = {named(name): column for name, column in part.features.items() if name not in (TIME, FIRST)}
    return part._replace(features=features)
