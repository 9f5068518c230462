"""What a question asks of a time to an event: the mean of a function that is constant past some horizon."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from doable.algebra.expression import Expectation, Term, variables_of
from doable.core.arrays import Floats, Ints
from doable.core.errors import DoableError
from doable.core.names import Derived, inputs_of, names, quote, spell
from doable.core.states import as_number, is_censored
from doable.data.column import Column
from doable.data.rules import Rules
from doable.estimation.strategies.outcomes import values_of
from doable.estimation.survival.follow_up import FollowUp
from doable.models.structural.mechanism import Constant, parts
from doable.models.structural.policies import mechanism_of

Function = Callable[[Floats], Floats]  # of some times, with a line for each kind of event
_MEASURED = Rules(continuous=True)


@dataclass
class Functionals:
    """Some `functions`, each of which is the same for all units that have no event by its one of the `horizons`.

    `breaks` are the times at which some function may jump.
    """

    functions: Sequence[Function]
    horizons: Floats
    breaks: Floats

    @property
    def count(self) -> int:
        """The number of functions."""
        return len(self.functions)

    @cached_property
    def beyond(self) -> Floats:
        """Each function's value past its horizon."""
        return np.array(
            [f(np.array([2 * end + 1]))[0, 0] for f, end in zip(self.functions, self.horizons, strict=True)]
        )

    def at(self, times: Floats, some: Ints) -> Floats:
        """Give what an event adds to some of the functions, by function, kind and time."""
        return np.array([self.functions[i](times) - self.beyond[i] for i in some])

    def in_runs(self, most: int) -> Iterator[Ints]:
        """Number the functions, so many at a time."""
        return (np.arange(first, min(first + max(most, 1), self.count)) for first in range(0, self.count, max(most, 1)))


def thresholds(term: Term, time: str) -> list[float]:
    """List the numbers that a term's outcome compares a time with."""
    found = [as_number(state or "") for variable, _, state in term.targets if variable == time]
    for outcome in (v for v in variables_of(term.targets) if isinstance(v, Derived)):
        if outcome.comparison:
            found.append(as_number(outcome.comparison[2]))
        else:
            found += [
                part.value for part in parts(mechanism_of(outcome.text)) if isinstance(part, Constant) and not part.word
            ]
    return [number for number in found if number is not None and number >= 0]


def functionals_of(terms: Sequence[Term], time: str, ending: Column, follow_up: FollowUp) -> Functionals:
    """Read some terms about a time and its ending. Refuse one whose value needs events that were never seen."""
    if others := set(inputs_of(v for term in terms for v in variables_of(term.targets))) - {time, ending.name}:
        raise DoableError(f"a time to an event is asked about by itself; make {names(sorted(others))} a condition")
    states = ending.domain.states
    unnamed = [state for state in states if not is_censored(state) and state not in follow_up.named] or states[-1:]
    cells = ending.levels[[states.index(state) for state in [*follow_up.named, *unnamed][: follow_up.count]]]

    def function_of(term: Term) -> Function:
        def function(times: Floats) -> Floats:
            columns = {
                time: Column(time, np.tile(times, len(cells)), None, _MEASURED),
                ending.name: ending.with_cells(np.repeat(cells, len(times))),
            }
            return np.reshape(1.0 * values_of(term, columns.__getitem__, checked=False), (len(cells), len(times)))

        return function

    functions, horizons, last = list(map(function_of, terms)), [], float(follow_up.exit.max())
    for term, function in zip(terms, functions, strict=True):
        candidates = [x for x in sorted(thresholds(term, time)) if not np.ptp(function(_past(x, last)))]
        if not candidates:
            raise _unbounded(term, time, last)
        horizons.append(candidates[0])
    return Functionals(functions, np.array(horizons), np.unique([x for term in terms for x in thresholds(term, time)]))


def _past(horizon: float, last: float) -> Floats:
    """Give times from just past a horizon to far beyond the follow-up."""
    return np.asarray(horizon + max(horizon, last, 1e-9) * np.geomspace(1e-9, 1e9, 100))


def _unbounded(term: Term, time: str, last: float) -> DoableError:
    name, end = quote(time), spell(float(f"{last:.3g}") if float(f"{last:.3g}") <= last else last)
    if isinstance(term, Expectation):
        offer = f"the restricted mean, as in E[min({name}, {end})] or ATE(X -> min({name}, {end}))"
    else:
        offer = f"a risk by some time, as in P({name}<={end}), with the kind of event beside it if you like"
    return DoableError(f"{name} is censored, so {term} needs events that come after the follow-up; ask for {offer}")
