"""The evidence that a question cannot be recovered from a selected sample, or from a table with gaps."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from random import Random
from typing import TYPE_CHECKING

from doable.algebra.expression import (
    Effect,
    Event,
    Events,
    Expression,
    Quantile,
    Term,
    derived_outcomes,
    mentioned,
    opened,
    variables_of,
    without_log_or_exp,
)
from doable.algebra.proof import OBSERVATION, Known
from doable.core.names import Potential, base, inputs_of, names, quote
from doable.core.shrinking import shrink
from doable.graph.adjustment import back_door_set
from doable.graph.graph import Graph
from doable.graph.paths import open_path
from doable.graph.reach import END, UP
from doable.identification.calculus import parts_of
from doable.identification.derivation import filled
from doable.identification.derived import diagram_for
from doable.identification.hedge import Undecided, Unidentified, Unrecovered
from doable.identification.recovery.effects import is_complete_for
from doable.identification.recovery.odds import OddsRatio, as_odds_ratio, by_symmetry
from doable.identification.recovery.sampling import Nodes, Sampling, for_question
from doable.identification.selection import identification
from doable.identification.witness.advice import Advice
from doable.identification.witness.witness import Witness, stands_or_falls_with

if TYPE_CHECKING:
    from doable.models.structural.model import StructuralModel

_MOST_OF_A_KIND = 3
_MOST_TRIALS = 30  # identifications for one kind of advice, which comes with every refusal
_SHRINKINGS = 3  # orders in which edges are dropped; a smallest diagram may have a formula that the search lacks
_MOST_SHRUNK = 2000  # edges; each trial of the shrinking is an identification

Link = tuple[str, bool, str]  # an edge, and whether it is bidirected


@dataclass(frozen=True, eq=False, repr=False)
class RecoveryWitness(Witness):
    """A witness whose two models agree on all that the rows show: the selected units, and the cells that are not empty.

    `asked` is the question before its named effects were expanded.
    """

    asked: Expression | None = None

    @cached_property
    def _sampling(self) -> Sampling:
        return Sampling(for_question(self.graph, self.question), self.known)

    @cached_property
    def _roles(self) -> tuple[Nodes, Nodes, Nodes]:
        """The outcomes, conditions and treatments of the term that failed."""
        return _roles_in(self.failure.asked)

    @property
    def reasons(self) -> list[str]:
        """The obstacles, in words."""
        found = self._obstacles(self.failure.asked) or self._obstacles(self.failure.term)
        margins = "; ".join(names(self.graph.sort(known)) for known in self.known)
        census = [f"What is known of the population ({margins}) does not undo that."] if margins else []
        return [*(found[:_MOST_OF_A_KIND] or [f"The rows do not show {self.failure.asked}."]), *census]

    def _obstacles(self, term: Term) -> list[str]:
        """Say what links each indicator to a term, the gravest first."""
        sampling, (y, z, x) = self._sampling, _roles_in(term)
        graph, found = sampling.graph, []
        for node in graph.sort(sampling.needs(graph.ancestors(y | z | x)) - y - z - x):
            variable = next((v for v, own in graph.missing.items() if own == node), None)
            if variable is not None and variable not in x | z and self._hides_itself(variable):
                edge = [(variable, node)]
                path = open_path(
                    Graph(edges=edge) if variable in graph.parents(node) else Graph(bidirected=edge), *edge[0], ()
                )
            else:
                path = open_path(graph.mutilated(into=x), y, node, z | x) or open_path(graph, y, node, z | x)
            if path is None:
                continue
            if variable is None:
                found.append(
                    f"The rows were selected on {quote(node)}, which the path {path.text} links to "
                    f"{quote(path.nodes[0])}, so they need not be like the population."
                )
            elif path.nodes == (variable, node):
                found.append(
                    f"{quote(variable)} hides itself ({path.text}), so the cells that are empty may differ from "
                    "those that are seen in any way."
                )
            else:
                found.append(f"Whether {quote(variable)} is seen is linked to {quote(path.nodes[0])}, by {path.text}.")
        return sorted(found, key=lambda reason: reason.startswith("Whether"))

    def _hides_itself(self, variable: str) -> bool:
        graph = self._projected
        node = graph.missing.get(variable)
        return node is not None and (variable in graph.parents(node) or {variable, node} in map(set, graph.bidirected))

    @cached_property
    def _projected(self) -> Graph:
        graph = self._sampling.graph
        return graph.changed(latent=graph.latent - graph.marked("selected")).project()

    @property
    def decisive(self) -> bool:
        """Whether the question is surely not recoverable: by a theorem, or as two models show."""
        graph, term, (y, z, x) = self._sampling.graph, self.failure.asked, self._roles
        plain = not (self.known or term.counterfactual or derived_outcomes(term)) and self.regimes == (OBSERVATION,)
        question = _without_quantiles(without_log_or_exp(self.question))
        if plain and stands_or_falls_with(question, term) and (question == term or self._acts(graph)):
            if is_complete_for(term, graph):
                return True
            # Mohan & Pearl 2021: no distribution of a variable that is a neighbour of its own indicator is recoverable.
            if any(map(self._hides_itself, y)) and self._sampling.indicators.isdisjoint(y | z | x):
                return True
        return self.models is not None

    def _acts(self, graph: Graph) -> bool:
        """Tell whether every treatment reaches each outcome, by a path that no condition blocks."""
        y, z, x = self._roles
        return all(x <= graph.walk([v], UP, (x | z, END)).nodes for v in y)

    @cached_property
    def _odds_ratio(self) -> OddsRatio | None:
        return as_odds_ratio(self.asked or self.question, self.question, self.pairs)

    def _attempt(self, graph: Graph, known: Known) -> Expression | Unidentified | None:
        """Recover the question in another diagram. Give its formula, its failure, or None if it is undecided."""
        graph = diagram_for(self.question, graph)
        try:
            return identification(self.question, graph, self.regimes, self.pairs, known).formula
        except Undecided:
            return None
        except Unidentified as failure:
            found = self._odds_ratio and by_symmetry(self._odds_ratio, Sampling(for_question(graph, self.question)))
            return found.formula if found else failure

    @cached_property
    def advice(self) -> list[Advice]:
        """Outside figures and other changes that would recover the question, each checked."""
        kinds = self._figures(), self._other_questions(), self._follow_ups(), self._arrows()
        return [advice for kind in kinds for advice in islice(kind, _MOST_OF_A_KIND)]

    def _smallest(self, items: Sequence[str], advise: Callable[[Sequence[str]], Advice | None]) -> Iterator[Advice]:
        """Find the single items that suffice or, failing that, one minimal set of them."""
        if not items or not advise(items):
            return
        if singles := list(islice(filter(None, (advise([v]) for v in items[:_MOST_TRIALS])), _MOST_OF_A_KIND)):
            yield from singles
        elif found := advise(shrink(items[::-1], lambda fewer: bool(fewer and advise(fewer)))):
            yield found

    def _figures(self) -> Iterator[Advice]:
        sampling, graph = self._sampling, self._sampling.graph

        def advise(variables: Sequence[str]) -> Advice | None:
            formula = self._attempt(self.graph, (*self.known, frozenset(variables)))
            return Advice("population", formula, graph.sort(variables)) if isinstance(formula, Expression) else None

        if sampling.selected:
            causes = graph.ancestors(sampling.selected.union(*self._roles)) & sampling.measured
            nearest = {v for node in sampling.selected for v in self._projected.parents(node)}
            yield from self._smallest(sorted(graph.sort(causes), key=lambda v: v not in nearest), advise)

    def _follow_ups(self) -> Iterator[Advice]:
        graph = self.graph

        def advise(variables: Sequence[str]) -> Advice | None:
            nodes = {graph.missing[v] for v in variables}
            links = [link for link in _links(graph) if link[2] not in nodes and not (link[1] and link[0] in nodes)]
            formula = self._attempt(_with_links(graph, links), self.known)
            return Advice("follow up", formula, graph.sort(variables)) if isinstance(formula, Expression) else None

        return self._smallest(graph.sort(graph.missing), advise)

    def _arrows(self) -> Iterator[Advice]:
        graph = self.graph
        indicators = graph.marked("selected").union(graph.missing.values()).difference(*self._roles)
        for arrow in islice((edge for edge in graph.edges if edge[1] in indicators), _MOST_TRIALS):
            formula = self._attempt(graph.changed(edges=[edge for edge in graph.edges if edge != arrow]), self.known)
            if isinstance(formula, Expression):
                yield Advice("rule out arrows", formula, edges=(arrow,))

    def _other_questions(self) -> Iterator[Advice]:
        """Offer the effect within levels of the covariates; for a binary outcome, as an odds ratio if need be."""
        effect, (y, z, x), sampling = self.asked, self._roles, self._sampling
        if not isinstance(effect, Effect) or effect.kind not in ("ATE", "RR", "OR") or derived_outcomes(effect):
            return
        graph = sampling.graph.changed(latent=sampling.graph.latent | sampling.selected)
        terms = list(dict.fromkeys(self.question.terms()))
        if any(term.counterfactual for term in terms):
            return
        for efficient in (False, True):
            if (found := back_door_set(graph, x, y, z, efficient)) is None:
                return
            more = opened(graph.sort(found))
            within = replace(effect, given=effect.given + more)
            with suppress(Unidentified, Undecided):
                question = _with_conditions(self.question, more)
                formula = identification(question, self.graph, self.regimes, self.pairs, self.known).formula
                yield Advice("ask", formula, question=within)
                return
            outcomes = tuple(Event(effect.outcome, "=", state) for state in self.pairs.get(effect.outcome, "10"))
            ratio = OddsRatio((outcomes[0], outcomes[1]), (terms[0].do[0], terms[-1].do[0]), within.given, True)
            if derivation := by_symmetry(ratio, sampling):
                yield Advice("ask", derivation.formula, question=replace(within, kind="OR"))
                return

    @cached_property
    def models(self) -> "tuple[StructuralModel, StructuralModel] | None":
        """Two strictly positive models that agree on all that the rows show, and differ on the question.

        They are checked to differ. None if no pair is found, or if it would take too many variables.
        """
        from doable.identification.witness.perturbation import Perturber

        binary = frozenset(self.pairs) | self._sampling.indicators
        if self._odds_ratio is None and not (
            isinstance(self.asked, Effect) and self.asked.kind in ("OR", "PN", "PS", "PNS")
        ):
            binary = self._sampling.indicators
        for graph in self._diagrams():
            for pair in Perturber(graph, self.question, self.regimes, self.known, binary).pairs():
                if self._differ(pair):
                    return pair
        return None

    def _diagrams(self) -> Iterator[Graph]:
        """Give some diagrams with as few edges as leave the question unrecovered, and then the whole."""
        graph, sampling = self._projected, self._sampling
        relevant = graph.ancestors(sampling.indicators.union(inputs_of(mentioned(self.question))))
        links = [link for link in _links(graph) if link[0] in relevant and link[2] in relevant]
        acts, rng, tried = self._acts(graph), Random(0), set()

        def fails(kept: list[Link]) -> bool:
            smaller = _with_links(graph, kept)
            return (not acts or self._acts(smaller)) and isinstance(self._attempt(smaller, self.known), Unrecovered)

        for _ in range(_SHRINKINGS if len(links) <= _MOST_SHRUNK else 0):
            if (kept := frozenset(shrink(links, fails))) not in tried:
                tried.add(kept)
                yield _with_links(graph, [link for link in _links(graph) if link in kept])
            rng.shuffle(links)
        if frozenset(links) not in tried:
            yield _with_links(graph, [link for link in _links(graph) if link[0] in relevant and link[2] in relevant])

    def models_in(self, population: str) -> "tuple[StructuralModel, ...]":
        """Give the two counter-models, which are the same in every population."""
        return self.models or ()


def _roles_in(term: Term) -> tuple[Nodes, Nodes, Nodes]:
    worlds = [v for v in variables_of(term.events) if isinstance(v, Potential)]
    y, z, x = (frozenset(inputs_of(map(base, part))) for part in parts_of(term))
    x = x.union(v for world in worlds for v, _ in world.settings)
    return y - x, z - x - y, x


def _without_quantiles(question: Expression) -> Expression:
    """Put each distribution in place of its quantile. If any change in it can go unseen, so can one in that."""
    return question.body if isinstance(question, Quantile) else question.map(_without_quantiles)


def _with_conditions(question: Expression, more: Events) -> Expression:
    return filled(question, [replace(term, given=term.given + more) for term in question.terms()])


def _links(graph: Graph) -> list[Link]:
    return [*((a, False, b) for a, b in graph.edges), *((a, True, b) for a, b in graph.bidirected)]


def _with_links(graph: Graph, links: Sequence[Link]) -> Graph:
    edges, bidirected = ([(a, b) for a, both, b in links if both == kind] for kind in (False, True))
    return graph.changed(edges=edges, bidirected=bidirected)
