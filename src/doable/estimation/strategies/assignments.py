"""What a strategy gives to each unit at one decision."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from doable.algebra.expression import Event
from doable.core.arrays import Floats
from doable.core.errors import DoableError
from doable.core.names import Policy, quote, quote_state
from doable.data.column import Column
from doable.estimation.smoothing import number_of
from doable.models.structural.mechanism import Constant, Mechanism, Variable, word
from doable.models.structural.policies import mechanism_of, options_of, substituted


class OutsideStates(DoableError):
    """A policy gives a discrete treatment a value that is none of its states."""


class Option(NamedTuple):
    """The `cells` that some units may be given, each with its `chance`."""

    cells: Floats
    chance: Floats


def _values_of_states(column: Column) -> Floats:
    """Give the number that stands for each state in a policy: its own, or else the code of its word."""
    if column.labels is None:
        return column.levels
    return np.array(column.domain.numbers or [word(state).value for state in column.domain.states])


def options(setting: Event, read: Callable[[str], Column], treatment: Column) -> list[Option]:
    """List what a setting may give to some units, whose variables can be `read`, and whose `treatment` is as given."""
    variable, _, state = setting
    assert state is not None
    if not isinstance(state, Policy):
        is_state = treatment.discrete
        cell = treatment.levels[treatment.domain.index(state)] if is_state else number_of(variable, state)
        return [Option(np.full(len(treatment.cells), cell), np.ones(len(treatment.cells)))]

    columns = {v: treatment if v == variable else read(v) for v in state.inputs}
    values = {v: c.cells if c.labels is None else _values_of_states(c)[c.codes] for v, c in columns.items()}
    mechanism = _with_states(mechanism_of(state), variable, {**columns, variable: treatment})
    found = options_of(variable, mechanism, values, np.ones(len(treatment.cells), bool))
    return [Option(_as_cells(given, variable, treatment), chance) for given, chance in found]


def _with_states(mechanism: Mechanism, variable: str, columns: Mapping[str, Column]) -> Mechanism:
    """Put in the place of each word the number that stands for that state."""
    states = {
        state.casefold(): value
        for column in columns.values()
        if column.labels is not None
        for state, value in zip(column.domain.states, _values_of_states(column).tolist(), strict=True)
    }

    def valued(part: Variable | Constant) -> Mechanism:
        if not isinstance(part, Constant) or part.word is None:
            return part
        if part.word.casefold() not in states:
            raise DoableError(
                f"the policy for {quote(variable)} names {quote_state(part.word)}, which is no state here"
            )
        return Constant(states[part.word.casefold()])

    return substituted(mechanism, valued)


def _as_cells(values: Floats, variable: str, treatment: Column) -> Floats:
    if treatment.labels is None and len(treatment.levels) > 2:
        return values
    matches = values == _values_of_states(treatment)[:, None]
    if not matches.any(0).all():
        raise OutsideStates(f"the policy must give {quote(variable)} one of its states, {treatment.domain.listed()}")
    return np.asarray(treatment.levels[matches.argmax(0)])
