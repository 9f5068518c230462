"""What a table shows, when its rows were selected or its cells have gaps.

An *indicator* is a selected node or a node `missing(X)`. A variable is seen where all its indicators are in their
*seen state*, which is 1 for a selected node and 0 for `missing(X)`.
"""

from collections.abc import Iterable, Set
from dataclasses import dataclass, replace
from functools import cached_property

from doable.algebra.expression import Effect, Event, Events, Expression, Probability, Term, mentioned, variables_of
from doable.algebra.proof import Known, Step
from doable.algebra.rewrite import substitute
from doable.core.names import inputs_of
from doable.graph.graph import Graph
from doable.graph.separation import connected, separated
from doable.identification.calculus import Calculus, separation
from doable.identification.derivation import Derivation

Nodes = frozenset[str]
NOTHING: Nodes = frozenset()


def has_indicators(graph: Graph) -> bool:
    """Tell whether a diagram says anything of selection or of missing cells."""
    return bool(graph.marked("selected") or graph.missing)


def for_question(graph: Graph, question: Expression) -> Graph:
    """Give an indicator of its own to each selected node that a question uses as an ordinary variable."""
    if not (asked := graph.marked("selected").intersection(inputs_of(mentioned(question)))):
        return graph
    parts = [node for node in question.walk() if isinstance(node, Term | Effect)]
    conditions = {event for part in parts for event in part.given}
    others = {v for part in parts for v in inputs_of(mentioned(replace(part, given=())))}

    def is_indicator(node: str) -> bool:
        states = {Event(node, "=", state) for state in ("1" if graph.children(node) else "10")}
        events = {event for event in conditions if event.variable == node}
        return node not in others and bool(events) and events <= states

    return graph.with_selection_on(node for node in asked if not is_indicator(node))


@dataclass(frozen=True)
class Sampling:
    """A diagram with indicators, and the sets of variables whose distribution in the population is `known`."""

    graph: Graph
    known: Known = ()
    treatments: Nodes = NOTHING  # which terms list first

    @cached_property
    def selected(self) -> Nodes:
        """The selected nodes."""
        return self.graph.marked("selected")

    @cached_property
    def indicators(self) -> Nodes:
        """The selected nodes, and those of missing cells."""
        return self.selected.union(self.graph.missing.values())

    @cached_property
    def measured(self) -> Nodes:
        """The variables that have a column, with gaps or without."""
        return frozenset(self.graph.observed) - self.indicators

    @cached_property
    def complete(self) -> Nodes:
        """The measured variables that have no node for their gaps."""
        return frozenset(v for v in self.measured if self.graph.missing.keys().isdisjoint(inputs_of([v])))

    def needs(self, variables: Iterable[str]) -> Nodes:
        """Give the indicators that must be in their seen state for a row to show some variables."""
        missing = self.graph.missing
        return self.selected.union(missing[v] for v in inputs_of(variables) if v in missing)

    def seen_states(self, indicators: Iterable[str]) -> dict[str, str]:
        """Give the state in which each of some indicators lets a cell be seen."""
        return {node: "1" if node in self.selected else "0" for node in indicators}

    def seen_events(self, indicators: Iterable[str]) -> Events:
        """Write the same as events."""
        nodes = sorted(indicators, key=lambda node: (node in self.selected, self.graph.index[node]))
        return tuple(Event(node, "=", state) for node, state in self.seen_states(nodes).items())

    def seen_in(self, events: Iterable[Event]) -> Nodes:
        """Give the indicators that some events put in their seen state."""
        found = (event for event in events if event.variable in self.indicators)
        return frozenset(event.variable for event in found if (event,) == self.seen_events([event.variable]))

    def term(
        self, y: Set[str], z: Set[str] = NOTHING, seen: Set[str] = NOTHING, do: Set[str] = NOTHING, where: str = ""
    ) -> Probability:
        """Write P(y | do, z) in the population `where`. The indicators that are `seen` come last, with their states."""
        calculus = Calculus(self.graph, self.treatments)

        def events(variables: Set[str]) -> Events:
            return calculus.events(variables - seen, self.treatments) + self.seen_events(variables & seen)

        return Probability(events(y), events(z), events(do), where)

    def independent(self, y: Set[str], others: Set[str], given: Set[str], do: Set[str] = NOTHING) -> bool:
        """Tell whether `y` is independent of some `others` given a third set, under an intervention."""
        return not others or connected(self.graph, y, given, do).nodes.isdisjoint(others)

    def step(self, rule: int, line: Expression, y: Set[str], moved: Set[str], w: Set[str], x: Set[str]) -> Step:
        """Make the step that reaches a line by using a rule on `moved` in P(y | do(x), w)."""
        return Step(f"rule {rule}", line, separation(self.graph, rule, y, moved, w, x))

    def allows(self, rule: int, y: Set[str], moved: Set[str], w: Set[str], x: Set[str] = NOTHING) -> bool:
        """Tell whether a rule may be used on `moved` in P(y | do(x), w)."""
        if not moved or not y:
            return True
        needed = separation(self.graph, rule, y, moved, w, x)
        return separated(self.graph.mutilated(needed.cut_in, needed.cut_out), needed.x, needed.y, needed.given)

    def pinned(self, derivation: Derivation, indicators: Iterable[str]) -> Derivation:
        """Put some indicators, which a derivation leaves open, in their seen state."""
        if not (states := self.seen_states(indicators)):
            return derivation
        return Derivation(
            substitute(derivation.formula, states),
            lambda: (replace(step, expression=substitute(step.expression, states)) for step in derivation.steps()),
        )

    def as_seen(self, term: Term) -> Derivation | None:
        """Add a term's indicators to its conditions by rule 1; None if it depends on them."""
        y, z, x = (frozenset(variables_of(events)) for events in (term.targets, term.given, term.do))
        among_targets = self.seen_in(term.targets) - self.needs(z | x)
        if not (lacking := self.needs(y | z | x) - self.seen_in(term.given + term.do) - among_targets):
            return Derivation(term)
        if not lacking.isdisjoint(y | z | x) or not y.isdisjoint(z) or any(e.relation != "=" for e in term.given):
            return None
        if not self.independent(y, lacking, z, x):
            return None
        formula = replace(term, given=term.given + self.seen_events(lacking))
        return Derivation(formula, lambda: (self.step(1, formula, y, lacking, z, x),))
