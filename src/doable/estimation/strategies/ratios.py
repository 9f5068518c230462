"""How much likelier each unit's treatment is under a strategy than it was in the data."""

from collections.abc import Callable, Mapping, Sequence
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
from doable.estimation.strategies.pooled import K, Learning, Part
from doable.estimation.strategies.timeline import FIRST, TIME, TREATMENT, Features, Moment, Step, Timeline
from doable.models.structural.policies import has_continuous_draw, mechanism_of

_MOST_LEVELS = 6  # of a number, each with a regression of its own; one with more is treated as a dose
_LEAST_PROBABILITY = 1e-9
# A dose that is set exactly has no density. Its weights are those of doses within about this share of the spread that
# the history leaves; the outcome's regression bridges the rest. The doses that were had are blurred alike, or round
# ones would be told apart for being round.
_BLUR = 0.25
_COMMON_DOSE = 0.05  # a share of the units; a dose that so many had exactly has a propensity score of its own
_MOST_REVIEWED = 30_000  # rows, in which a region without overlap is sought
_RESIDUAL, _DISTANCE, _TILT = "\0residual", "\0distance", "\0tilt"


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

    def _kind(self, step: Step) -> object:
        return self._timeline.kind(self._treated[step])

    def _by_kind(self, parts: Mapping[K, Part], kind_of: Callable[[K], object]) -> dict[K, Floats]:
        """Predict for some parts from one regression for each kind."""
        found: dict[K, Floats] = {}
        for kind in dict.fromkeys(map(kind_of, parts)):
            found |= self._learning.regress({key: part for key, part in parts.items() if kind_of(key) == kind}, False)()
        return found

    @cached_property
    def staying(self) -> dict[Step, Floats]:
        """At each step, the probability that each unit that reaches it takes none of its exits."""
        timeline, parts = self._timeline, dict[tuple[object, Step, int], Part]()
        for step in timeline.steps:
            for moment, took in step.exits:
                rows = np.flatnonzero(moment.reach)
                parts[timeline.kind(moment), step, len(parts)] = Part(rows, timeline.causes(moment, rows), took[rows])
        staying = {step: np.ones(len(self._cohort)) for step in timeline.steps}
        for key, leaving in self._by_kind(parts, lambda key: key[0]).items():
            staying[key[1]][parts[key].units] *= np.maximum(1 - leaving, _LEAST_PROBABILITY)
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
                    parts[step, group, level] = Part(units, features, column.codes[units] == level)
        for (step, group, level), score in self._by_kind(parts, lambda key: (self._kind(key[0]), *key[1:])).items():
            found[step][level, parts[step, group, level].units] = score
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
        found |= self._of_common_doses(doses, among) or self._of_doses(doses, among) if doses else {}
        return found

    def _of_common_doses(self, settings: Mapping[Step, Event], among: Events) -> dict[Step, Assigned]:
        """Learn the propensity of just the doses that a strategy gives; nothing unless many units had those."""
        parts, given = {}, {}
        for step, setting in settings.items():
            moment, given[step] = self._treated[step], self._options(step, setting, among)
            if among or len(given[step]) > 1 or moment.node in self._timeline.roles.natural:
                return {}
            rows = np.flatnonzero(moment.reach)
            had = self._cohort[moment.node].cells[rows] == given[step][0].cells[moment.reach[step.start.reach]]
            if had.sum() < _COMMON_DOSE * len(had):
                return {}
            parts[step] = Part(rows, self._timeline.features(moment, rows), had)
        found = {}
        for step, propensity in self._by_kind(parts, self._kind).items():
            inverse = self._spread(step, 1 / np.maximum(propensity, _LEAST_PROBABILITY))
            found[step] = Assigned(given[step], inverse * self._spread(step, 1.0 * parts[step].y), [inverse])
        return found

    def _spread(self, step: Step, ratios: Floats) -> Floats:
        """Extend the ratios of those who get a step's treatment to all who reach the step."""
        extended = np.ones(len(self._cohort))
        extended[self._treated[step].reach] = ratios
        return np.asarray(extended[step.start.reach])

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
        given = {step: self._options(step, setting, among) for step, setting in settings.items()}
        parts: dict[tuple[Step, int], Part] = {}
        for step, usual in self._by_kind(had, self._kind).items():
            told_apart = self._told_apart(step, settings[step], had[step], usual, given[step])
            parts |= {(step, j): part for j, part in enumerate(told_apart)}
        odds = {
            key: p / np.maximum(1 - p, _LEAST_PROBABILITY)
            for key, p in self._by_kind(parts, lambda key: self._kind(key[0])).items()
        }
        return {
            step: Assigned(
                found,
                self._spread(step, odds[step, 0]),
                [self._spread(step, odds[step, j + 1]) for j in range(len(found))],
            )
            for step, found in given.items()
        }

    def _told_apart(self, step: Step, setting: Event, had: Part, usual: Floats, given: Sequence[Option]) -> list[Part]:
        """Give a step's units with the doses that they `had`, and again with each that they are `given`."""
        treated, own = self._treated[step].reach[step.start.reach], 1.0 * had.y
        noise = _BLUR * float(np.std(own - usual)) * np.random.default_rng(0).standard_normal((2, len(usual)))
        own_blur, blur = noise * self._is_exact(step, setting)[treated]
        at_usual = np.zeros(len(treated))
        at_usual[treated] = usual
        aim = np.mean([option.cells[treated] for option in self._options(step, setting, (), at_usual)], 0)

        def part(doses: Floats, chance: Floats | None) -> Part:
            # Were doses normal and shifted, the log odds would be a multiple of the tilt.
            lines = {TREATMENT: doses, _RESIDUAL: doses - usual, _TILT: (aim - usual) * (doses - (aim + usual) / 2)}
            lines |= {} if setting.variable in self._timeline.roles.natural else {_DISTANCE: doses - aim}
            features = had.features | {name: Column(name, cells) for name, cells in lines.items()}
            return Part(had.units, features, np.full(len(doses), chance is not None), None, chance)

        return [part(own + own_blur, None), *(part(cells[treated] + blur, chance[treated]) for cells, chance in given)]

    def _is_exact(self, step: Step, setting: Event) -> Mask:
        """Mark the units whose dose under a setting does not vary, by chance or with the one that they had."""
        own = self._cohort[setting.variable].cells[step.start.reach]
        if isinstance(setting.state, Policy) and has_continuous_draw(mechanism_of(setting.state)):
            return np.zeros(len(own), bool)
        nudged = own + 1e-9 * (np.nanmax(abs(own)) or 1)
        before, after = (self._options(step, setting, (), cells)[0].cells for cells in (own, nudged))
        return np.asarray(before == after)

    def require_overlap(self, assigned: Mapping[Step, Assigned], followers: Mapping[Step, Mask], name: str) -> None:
        """Raise `NoSupport` if some kind of history rules out a treatment that a strategy gives to its followers."""
        timeline, groups = self._timeline, dict[tuple[str, ...], list[tuple[Part, Floats]]]()
        for step, lines in self._probabilities.items():
            moment, reach = self._treated[step], step.start.reach
            column, following = self._cohort[moment.node], (followers[step] & moment.reach)[reach]
            for level, cell in enumerate(column.levels):
                wanted = np.any([(o.cells == cell) & (o.chance > 0) for o in assigned[step].options], 0)
                if len(rows := np.flatnonzero(reach)[following & wanted]):
                    part = Part(rows, timeline.causes(moment, rows), column.codes[rows] == level)
                    events = f"{quote(str(timeline.kind(moment)))}={quote_state(column.domain.states[level])}"
                    groups.setdefault((events, *part.features), []).append((part, lines[level, rows]))
        for (events, *_), parts in groups.items():
            data = self._learning.stacked([_readable(part) for part, _ in parts])
            had, propensity = np.concatenate([p.y for p, _ in parts]) == 1, np.concatenate([line for _, line in parts])
            some: Ints = np.arange(0, len(data), 1 + len(data) // _MOST_REVIEWED)
            if data.columns and had[some].any():
                comparison = Comparison(name, events, "", had[some], np.ones(len(some), bool), list(data.columns))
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
