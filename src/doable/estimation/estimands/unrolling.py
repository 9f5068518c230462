"""A question about a diagram that repeats, as one about that diagram unrolled over some times."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property

from doable.algebra.expression import Effect, Event, Events, Expression, Term, mentioned, variables_of
from doable.core.errors import DoableError
from doable.core.names import Derived, Policy, at_time, inputs_of, listing, names, timed
from doable.graph.graph import Graph
from doable.graph.repeating import first_times, relative, slices_of

OPEN_TIME = "t"  # the axis of a curve
_OF_STRATEGIES = ("ATE", "RR", "OR", "CDE")  # the named effects that only compare interventions


def is_curve(term: Term) -> bool:
    """Tell whether a term leaves the time of its outcome open."""
    return any(map(relative, inputs_of(variables_of(term.targets))))


def times_without_data(asked: Expression, graph: Graph, usual: int) -> tuple[str, ...]:
    """Count from 0 up to the last time that a question names; to `usual` times if it names none."""
    named = [
        found[1]
        for v in inputs_of(mentioned(asked))
        if (found := timed(v)) and v not in graph.index and not relative(v)
    ]
    for time in (time for time in named if not time.isdigit()):
        raise DoableError(f"without a table the times are 0, 1, 2 and so on, so there is no time {time}")
    outcomes = [node.outcome for node in asked.walk() if isinstance(node, Effect)]
    outcomes += [v for term in asked.terms() for v in variables_of(term.targets)]
    is_open = any(relative(v) or not timed(v) for v in inputs_of(outcomes))
    return first_times(max([usual * is_open, *(int(time) + 1 for time in named)]))


class Unrolling:
    """A diagram that repeats, over some `times`."""

    def __init__(self, drawn: Graph, times: Sequence[str], asked: Expression) -> None:
        self.slices, self.times = slices_of(drawn), tuple(times)
        self.graph, self._places = self.slices.unrolled(times), {time: k for k, time in enumerate(times)}
        named = inputs_of(mentioned(asked))
        for node in (v for v in named if v not in self.graph.index and not relative(v)):
            raise DoableError(f"there is no {node}; the times are {listing(self.times)}")
        self._open = [v for v in named if relative(v)]
        for node in (v for v in self._open if not v.endswith("[t]")):
            raise DoableError(f"only a policy can read a lag such as {node}; elsewhere write [t], or a time")
        for part in asked.walk() if self._open else ():
            if (isinstance(part, Effect) and part.kind not in _OF_STRATEGIES) or (
                isinstance(part, Term) and part.counterfactual
            ):
                raise DoableError(f"{part} needs a time for each variable; [t] serves do(), {listing(_OF_STRATEGIES)}")
            if isinstance(part, Term | Effect) and (loose := list(filter(relative, variables_of(part.given)))):
                raise DoableError(
                    f"a condition needs its time; write {names(loose)} with one, as in {self.at(loose[0], 0)}"
                )

    @property
    def graph_as_asked(self) -> Graph:
        """The unrolled diagram, with a node for each name such as `A[t]` that the question has."""
        return self.graph.changed(nodes=[*self.graph.nodes, *self._open])

    @cached_property
    def nodes_by_time(self) -> list[set[str]]:
        """The nodes of each slice."""
        return [{at_time(v, time) for v in self.slices.variables} for time in self.times]

    def events_first(self, term: Term) -> list[set[str]]:
        """Split each slice: its events and a term's conditions, with their causes; and what only survivors have."""
        conditions, parts = inputs_of(variables_of(term.given)), list[set[str]]()
        for time, nodes in zip(self.times, self.nodes_by_time, strict=True):
            events = [at_time(v, time) for v in self.slices.events]
            first = nodes & self.graph.ancestors([*events, *conditions]) if events else nodes
            parts += first, nodes - first
        return parts

    def at(self, variable: str, k: int) -> str:
        """Give a variable, or an outcome that is an expression, with the k-th time in the place of `t`."""
        if isinstance(variable, Derived):
            from doable.models.structural.policies import outcome_at

            return outcome_at(variable, self.times, k)
        return at_time(found[0], self.times[k]) if (found := relative(variable)) else variable

    def place(self, node: str) -> int:
        """Give the place of a node's time. A fixed variable has that of its last cause that repeats, or else -1."""
        nodes = [node] if self.slices.variable_of(node) else self.graph.ancestors([node])
        return max(
            (self._places[found[1]] for v in nodes if self.slices.variable_of(v) and (found := timed(v))), default=-1
        )

    def term(self, term: Term, k: int = -1) -> Term:
        """Put an open outcome at the k-th time, with the strategy, and no censoring, until then."""
        targets = tuple(event._replace(variable=self.at(event.variable, k)) for event in term.targets)
        outcomes = inputs_of(mentioned(replace(term, targets=targets, given=(), do=())))
        last = max(map(self.place, outcomes))
        do = {e.variable: e for j in range(last + 1) for e in self._settings(term.do, j)}
        do |= {e.variable: self._moved(e, self.place(e.variable)) for e in term.do if not relative(e.variable)}
        for censoring in sorted(self.slices.censoring):
            for node in (at_time(censoring, time) for time in self.times[: last + 1]):
                if (
                    node in (*outcomes, *variables_of(term.given))
                    or do.setdefault(node, Event(node, "=", "0")).state != "0"
                ):
                    raise DoableError(f"every question is asked with {at_time(censoring, 't')} held at 0; leave it out")
        for node in (v for v, e in do.items() if self.slices.variable_of(v) in self.slices.events and e.state != "0"):
            raise DoableError(f"{node} is an event, which do() can only hold off, at 0")
        self._require_defined(outcomes, do.keys())
        return replace(term, targets=targets, do=tuple(sorted(do.values(), key=lambda e: self.graph.rank[e.variable])))

    def _settings(self, do: Events, k: int) -> list[Event]:
        return [self._moved(e, k)._replace(variable=self.at(e.variable, k)) for e in do if relative(e.variable)]

    def _moved(self, setting: Event, k: int) -> Event:
        if not isinstance(setting.state, Policy):
            return setting
        from doable.models.structural.policies import policy_at

        if k < 0 and (later := [v for v in setting.state.inputs if relative(v)]):
            raise DoableError(f"{setting.variable} is fixed, so its policy cannot read {names(later)}; name a time")
        state = policy_at(setting.state, self.times, max(k, 0), OPEN_TIME not in self.slices.fixed)
        for node in (v for v in getattr(state, "inputs", ()) if v not in self.graph.index):
            raise DoableError(f"a policy reads {node}, and there is none; the times are {listing(self.times)}")
        return Event(setting.variable, ":=" if isinstance(state, Policy) else "=", state)

    def _require_defined(self, outcomes: Sequence[str], held: Collection[str]) -> None:
        """Refuse a measurement that some units do not live to have."""
        for outcome in (v for v in outcomes if self.slices.variable_of(v) not in self.slices.events):
            ending = (v for v in self.graph.ancestors([outcome]) if self.slices.variable_of(v) in self.slices.events)
            for event in (str(self.slices.variable_of(v)) for v in ending if v not in held):
                raise DoableError(
                    f"{outcome} does not exist for a unit that has had {at_time(event, 't')}; to ask what it would be "
                    f"if none had, add do({at_time(event, 't')}=0)"
                )

    def question(self, question: Expression, k: int = -1) -> Expression:
        """Unroll each term of a question whose named effects are expanded."""
        if isinstance(question, Term):
            return self.term(question, k)
        return question.map(lambda child: self.question(child, k))
