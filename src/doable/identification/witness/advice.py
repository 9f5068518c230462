"""What would make an effect identifiable. Each piece of advice is checked by identifying it."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from doable.algebra.expression import Effect, Expression, mentioned, variables_of
from doable.algebra.proof import Known, Regime
from doable.core.names import inputs_of, listing, names, quote
from doable.core.shrinking import shrink
from doable.graph.graph import Edge, Graph
from doable.identification.counterfactuals import Pairs
from doable.identification.hedge import Undecided, Unidentified
from doable.identification.selection import identification

_MOST_OF_A_KIND = 3  # enough to offer a choice, and few enough to print with the answer
# Advice comes with every refusal, so its search has a budget: this many nodes, summed over the identifications
# that one kind of advice may try. It is a count and not a time, so that the advice is the same on every machine.
_NODE_BUDGET = 200_000
_LEAST_TRIALS = 20  # even the largest graph gets this many identifications


@dataclass(frozen=True)
class Advice:
    """A change to the study or the diagram that makes a question identifiable.

    Attributes
    ----------
    kind
        `"measure"`, `"experiment"` or `"rule out"`. Under selection, `"population"`: learn the distribution of some
        variables in it. With missing cells, `"follow up"`: obtain some variables for a random part of those who lack
        them. Under either, `"rule out arrows"` into the indicators, or `"ask"` another question.
    formula
        The identifying formula after the change.
    variables
        The variables to measure, or to randomise. With `"rule out"`, any that must be measured as well.
    edges
        The bidirected edges, or the arrows, to rule out.
    question
        With `"ask"`, the question that `formula` answers.

    Examples
    --------
    >>> import doable
    >>> witness = doable.ask("ATE(X -> Y)", doable.parse("X -> Y; X <-> Y")).witness
    >>> [(advice.kind, str(advice.formula)) for advice in witness.advice][0]
    ('rule out', 'E[Y | X=1] - E[Y | X=0]')
    """

    kind: str
    formula: Expression
    variables: tuple[str, ...] = ()
    edges: tuple[Edge, ...] = ()
    question: Expression | None = None

    def __str__(self) -> str:
        if self.kind == "population":
            joint = "joint " * (len(self.variables) > 1)
            return (
                f"Give the {joint}distribution of {names(self.variables)} in the population, from a census or as "
                "known shares, with population=."
            )
        if self.kind == "follow up":
            return f"Obtain {names(self.variables)} for a random sample of the units that lack it."
        if self.kind == "rule out arrows":
            return f"Rule out {listing(f'{quote(a)} -> {quote(b)}' for a, b in self.edges)}."
        if self.kind == "ask":
            needs_two = isinstance(self.question, Effect) and self.question.kind == "OR"
            verb = "If the outcome is binary, ask" if needs_two else "Ask"
            return f"{verb} for {self.question}, which these rows do give."
        if self.kind == "rule out":
            edges = listing(f"{quote(a)} <-> {quote(b)}" for a, b in self.edges)
            also = f"; and measure {names(self.variables)}" if self.variables else ""
            return f"Rule out {edges}, or measure the hidden cause{'s' * (len(self.edges) > 1)} behind it{also}."
        return f"{'Measure' if self.kind == 'measure' else 'Run an experiment that sets'} {names(self.variables)}."


class Adviser:
    """Tries changes to a diagram and to the available experiments."""

    def __init__(
        self, question: Expression, graph: Graph, regimes: Sequence[Regime], pairs: Pairs, known: Known
    ) -> None:
        self._question, self._graph, self._regimes, self._pairs = question, graph, regimes, pairs
        self._known = known
        self._trials = max(_NODE_BUDGET // len(graph.nodes), _LEAST_TRIALS)

    def _attempt(self, graph: Graph, *more: Regime) -> Expression | Unidentified | None:
        """Identify the question with `more` regimes. Give its formula, its failure, or None if it is undecided."""
        with suppress(Undecided):
            try:
                return identification(self._question, graph, [*self._regimes, *more], self._pairs, self._known).formula
            except Unidentified as failure:
                return failure
        return None

    def hidden_causes(self, failure: Unidentified) -> Iterator[Advice]:
        """Find single hidden causes whose removal identifies the question or, failing that, a minimal set of them."""
        graph = self._graph
        causes = graph.ancestors(inputs_of(mentioned(self._question)))
        suspects: list[str | Edge] = [v for v in graph.nodes if v in graph.latent and v in causes]
        suspects += [pair for pair in graph.bidirected if causes.issuperset(pair)]
        near = failure.district.union(*(hedge.outer for hedge in failure.hedges))
        # Latent nodes, and edges within the hedges, are the likeliest to be to blame, so they come first.
        suspects.sort(key=lambda suspect: not (isinstance(suspect, str) or near.issuperset(suspect)))

        def without(removed: Sequence[str | Edge]) -> list[Advice]:
            latent = tuple(v for v in removed if isinstance(v, str))
            edges = tuple(e for e in removed if not isinstance(e, str))
            dropped = set(edges)
            changed = graph.changed(
                latent=graph.latent.difference(latent), bidirected=[e for e in graph.bidirected if e not in dropped]
            )
            formula = self._attempt(changed)
            if not isinstance(formula, Expression):
                return []
            return [Advice("rule out" if edges else "measure", formula, latent, edges)]

        # Each trial here rebuilds the graph, so single causes get only a tenth of the budget, and five at the least.
        singles = (advice for suspect in suspects[: self._trials // 10 + 5] for advice in without([suspect]))
        if found := list(islice(singles, _MOST_OF_A_KIND)):
            yield from found
        elif without(suspects):
            if len(suspects) < 5 * self._trials:  # shrinking drops many suspects a trial, so it can take a longer list
                suspects = shrink(suspects, lambda removed: bool(without(removed)))
            yield from without(suspects)

    def experiments(self) -> Iterator[Advice]:
        """Find the smallest experiments, breadth first. An experiment must set a node of each hedge in its way."""
        graph = self._graph
        queue, tried, size = deque([frozenset[str]()]), set[frozenset[str]](), None
        while queue and len(tried) < self._trials and (size is None or len(queue[0]) == size):
            if (do := queue.popleft()) in tried:
                continue
            tried.add(do)
            result = self._attempt(graph, Regime(do))
            if isinstance(result, Expression):
                size = len(do)
                yield Advice("experiment" if do else "measure", result, graph.sort(do or graph.observed))
            elif result and (hedge := next((h for h in result.hedges if h.regime == Regime(do)), None)):
                queue += [do | {v} for v in reversed(hedge.outer) if v not in result.district]
        # If the budget ran out, settle for a minimal subset of the treatments.
        treatments = list(variables_of(event for term in self._question.terms() for event in term.do))
        if size is None and isinstance(self._attempt(graph, Regime(frozenset(treatments))), Expression):
            minimal = shrink(
                treatments, lambda subset: isinstance(self._attempt(graph, Regime(frozenset(subset))), Expression)
            )
            if isinstance(result := self._attempt(graph, Regime(frozenset(minimal))), Expression):
                yield Advice("experiment", result, graph.sort(minimal))

    def advise(self, failure: Unidentified) -> list[Advice]:
        """Give a few pieces of each kind of advice."""
        return [*self.hidden_causes(failure), *islice(self.experiments(), _MOST_OF_A_KIND)]
