"""Structural models that repeat at each time, from which a cohort can be simulated."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING

import numpy as np

from doable.core.display import Displayed
from doable.core.errors import DoableError
from doable.core.names import at_time, names, quote, timed
from doable.graph.graph import ENDING_MARKS, Graph
from doable.graph.repeating import first_times, relative, require_repeatable, slices_of
from doable.models.protocol import Changes
from doable.models.structural.interventions import is_state, keeping_words, renamed, unused_name
from doable.models.structural.mechanism import Apply, Constant, Mechanism, Variable, inputs, joined, word
from doable.models.structural.model import StructuralModel, read_definition
from doable.models.structural.policies import TIME, at_slice
from doable.models.structural.writing import mechanism_text, name_text

if TYPE_CHECKING:
    import pandas as pd

ID_COLUMN, TIME_COLUMN = "id", "time"


class RepeatingModel(Displayed):
    """Equations of which some, such as `L[t] := 0.5*L[t-1] + Normal(0, 1)`, hold at each time. `parse` makes one.

    Before the first time a variable is 0, and `t` is the time itself. `str()` gives the model's text.

    Attributes
    ----------
    graph, mechanisms
        The diagram of one slice, and each variable's mechanism.

    Examples
    --------
    >>> import doable
    >>> cohort = doable.parse("A[t] := Bernoulli(0.5); Y[t] [event] := Bernoulli(0.2 - 0.1*A[t])")
    >>> round(doable.ask("P(Y[1]=1 | do(A[t]=1))", cohort).value, 9)
    0.19
    >>> list(doable.sample(cohort, 100, times=5))
    ['id', 'time', 'A', 'Y']
    """

    def __init__(self, mechanisms: Mapping[str, Mechanism], marks: Mapping[str, Iterable[str]]) -> None:
        self.mechanisms, self._reads_time = MappingProxyType(dict(mechanisms)), TIME not in mechanisms
        for variable, mechanism in mechanisms.items():
            if (found := relative(variable)) and found[1]:
                raise DoableError(f"define {at_time(found[0], 't')}, and not {variable}")
            if not found and timed(variable):
                raise DoableError(f"define {variable} with the other times; a mechanism can read t, as in 't == 0'")
            if not found and (later := [v for v in inputs(mechanism) if relative(v) or v not in mechanisms]):
                raise DoableError(f"{quote(variable)} is fixed, so it cannot read {names(later)}, which changes")
        edges = [
            (u, v) for v, mechanism in mechanisms.items() for u in inputs(mechanism) if u != TIME or u in mechanisms
        ]
        self.graph = Graph(mechanisms, edges, latent=marks.get("latent", ()), marks=marks)
        require_repeatable(self.graph)
        self._slices = slices_of(self.graph)
        self._first = self.unrolled(first_times(self._slices.longest_lag + 1))  # checks each mechanism

    def unrolled(self, times: Sequence[str]) -> StructuralModel:
        """Give the model over some times, with a variable for each.

        Parameters
        ----------
        times
            The names of the times, such as `["0", "1", "2"]`.

        Returns
        -------
        StructuralModel
            An event that has come stays, and no other comes after it. The other variables go on, as if unseen.
        """
        slices, mechanisms = self._slices, {v: m for v, m in self.mechanisms.items() if not relative(v)}
        endings = [v for v in slices.variables if v in slices.events or v in slices.censoring]
        order = slices.unrolled(times[-1:]).rank
        for k, time in enumerate(times):
            for variable in slices.variables:
                mechanism = at_slice(self.mechanisms[at_time(variable, "t")], times, k, self._reads_time)
                if variable in endings:
                    place = order[at_time(variable, times[-1])]
                    rivals = [v for v in endings if v != variable and v in slices.events]
                    earlier = {v: k if order[at_time(v, times[-1])] < place else k - 1 for v in rivals}
                    if ended := [Variable(at_time(v, times[j])) for v, j in earlier.items() if j >= 0]:
                        mechanism = Apply("if", (Constant(0.0), joined("or", ended), mechanism))
                    mechanism = Apply("or", (Variable(at_time(variable, times[k - 1])), mechanism)) if k else mechanism
                mechanisms[at_time(variable, time)] = mechanism
        return StructuralModel(mechanisms, slices.unrolled(times, endings=False).latent)

    def intervene(self, changes: Changes) -> "RepeatingModel":
        """Give a new model in which some mechanisms are replaced, as `doable.intervene` does.

        Parameters
        ----------
        changes
            For a fixed variable, or for one such as `A[t]` at every time: a state, or the text of a mechanism.

        Returns
        -------
        RepeatingModel
            In a new mechanism, the variable's own name is the value that it would have had.
        """
        mechanisms, marks = dict(self.mechanisms), self._marks()
        for variable, change in changes.items():
            self._slices.require(variable)
            if variable not in mechanisms:
                raise DoableError(f"set {variable} at every time; a rule can read t, as in '1 if t == 3 else A[t]'")
            if isinstance(change, Mapping):
                raise DoableError("in a model that repeats, write a lottery as text, such as 'Bernoulli(0.3)'")
            name = found[0] if (found := relative(variable)) else variable
            words = self._first.words(node := at_time(name, "0") if found else name)
            if change != TIME and is_state(change, self.graph, words):
                code = self._first.code(node, change)
                change = word(self._first.label(node, code)) if words else code
            new = keeping_words(read_definition(variable, change, mechanisms), words)
            if variable in inputs(new):
                natural = unused_name(f"natural {name}", {(relative(v) or [v])[0] for v in mechanisms})
                natural = at_time(natural, "t") if found else natural
                mechanisms[natural], marks["latent"] = mechanisms[variable], marks["latent"] | {natural}
                new = renamed(new, variable, natural)
            mechanisms[variable] = new
        return RepeatingModel(mechanisms, marks)

    def _marks(self) -> dict[str, frozenset[str]]:
        return {"latent": self.graph.latent, **{mark: self.graph.marked(mark) for mark in ENDING_MARKS}}

    def long_frames(self, n: int, count: int, seed: int, cells: int | None) -> "Iterator[pd.DataFrame]":
        """Draw `n` units over `count` times, in blocks of about so many `cells`; internal."""
        import pandas as pd

        slices, times, first = self._slices, first_times(count), 0
        if taken := {ID_COLUMN, TIME_COLUMN}.intersection([*slices.fixed, *slices.variables]):
            raise DoableError(f"a cohort's rows have the columns id and time, so rename the variable {names(taken)}")
        hidden = slices.unrolled(times[:1])
        for wide in self.unrolled(times).sample_blocks(n, {}, seed, cells):
            long = {v: np.repeat(wide[v].to_numpy(), count) for v in slices.fixed if v in wide}
            for variable in (v for v in slices.variables if v not in slices.latent):
                long[variable] = wide[[at_time(variable, time) for time in times]].to_numpy().ravel()
            ended = np.any([np.zeros(len(wide) * count), *(long[v] for v in slices.events | slices.censoring)], 0)
            present = np.ones((len(wide), count), bool)
            present[:, 1:] = ~ended.reshape(-1, count)[:, :-1]
            units, places = np.divmod(np.arange(len(ended)), count)
            frame = pd.DataFrame({ID_COLUMN: first + units, TIME_COLUMN: places, **long})
            for v in long:
                if words := self._first.words(v if v in slices.fixed else at_time(v, "0")):
                    frame[v] = pd.Categorical(frame[v], words)
            for censoring in slices.censoring:
                later = hidden.descendants(at_time(censoring, "0"))
                unseen = [v for v in slices.variables if at_time(v, "0") in later and v != censoring and v in long]
                frame[unseen] = frame[unseen].where(frame[censoring] != 1)
            first += len(wide)
            yield frame[present.ravel()].reset_index(drop=True)

    def __str__(self) -> str:
        def marked(variable: str) -> str:
            endings = "".join(f" [{mark}]" for mark in ENDING_MARKS if variable in self.graph.marked(mark))
            return f"{'latent ' * (variable in self.graph.latent)}{name_text(variable)}{endings}"

        return "\n".join(f"{marked(v)} := {mechanism_text(mechanism)}" for v, mechanism in self.mechanisms.items())

    def __repr__(self) -> str:
        return f"<RepeatingModel of {len(self.mechanisms):,} variables>"
