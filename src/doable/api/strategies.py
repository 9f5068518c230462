"""Whether a question about policies, or about a diagram that repeats, is identified."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from doable.algebra.expression import Expression, Term, variables_of
from doable.algebra.policies import by_definition, has_policies, policies_of, reads_natural_value
from doable.algebra.proof import OBSERVATION, Proof, Step
from doable.api.classes import DIAGRAM_IS_RIGHT, undecided
from doable.api.identifying import POSITIVITY, WHY_UNUSED, decide
from doable.api.request import Request, refuse_unused
from doable.api.results.answer import Answer, Grounds, Unrolled
from doable.core.errors import DoableError
from doable.core.names import Policy, inputs_of
from doable.core.notes import assumption
from doable.estimation.estimands.estimand import Estimand
from doable.estimation.estimands.unrolling import Unrolling, is_curve, times_without_data
from doable.graph.graph import Graph
from doable.graph.repeating import slices_of
from doable.identification.derivation import filled
from doable.identification.recovery.sampling import has_indicators
from doable.identification.strategies import (
    from_stand_ins,
    g_formula,
    require_possible,
    sufficient_history,
    with_natural_values,
    without_idle_policies,
)

_AT_THE_LAST = assumption("last_time", "The formula, or the reason why there is none, is that for the time {time}.")


def diagram_of(request: Request) -> Graph:
    """Give a request's one diagram."""
    if not isinstance(graph := request.graph, Graph):
        raise DoableError(
            "policies and times to an event need a diagram, and a PAG stands for many; draw the one that you believe"
        )
    return graph


def from_diagram(request: Request) -> Answer:
    """Identify a question that has policies, or whose diagram repeats."""
    graph, unrolling = diagram_of(request), None
    if graph.repeats:
        usual = max(slices_of(graph).longest_lag, 1) + 2  # enough for each arrow to follow every other
        unrolling = Unrolling(graph, times_without_data(request.question, graph, usual), request.question)
    estimand = Estimand(request.question, unrolling.graph_as_asked if unrolling else graph)
    answer = decided(request, estimand.question, graph, unrolling)
    reason = "a policy, or a diagram that repeats, gives a formula without it"
    refuse_unused(
        request, {"experiments", *["population"] * bool(request.known)}, WHY_UNUSED | {"linear": reason}, reason
    )
    return answer


def decided(request: Request, question: Expression, graph: Graph, unrolling: Unrolling | None) -> Answer:
    """Answer without numbers. The `question` is the request's, with its named effects expanded."""
    notes = [_AT_THE_LAST.about(time=unrolling.times[-1])] if unrolling and any(map(is_curve, question.terms())) else []
    outline = question
    if unrolling:
        question, graph = unrolling.question(question), unrolling.graph
    for term in filter(policies_of, question.terms()):
        require_possible(term, graph)
    question = filled(question, (without_idle_policies(t, graph) if policies_of(t) else t for t in question.terms()))
    identification = _Identification(request, question, graph, unrolling)
    if identification.histories is None:
        answer = identification.answer()
    else:  # the criterion has settled it, and a long formula can wait until it is wanted
        answer = Answer(question, "identified", notes=[DIAGRAM_IS_RIGHT, POSITIVITY], grounds=identification.grounds)
    if unrolling:
        terms, found = question.terms(), identification.histories
        histories = [tuple(found[term]) for term in terms] if found else []
        answer = replace(answer, unrolled=Unrolled(unrolling.times, outline, terms, histories))
    notes = [*answer.notes, *notes]
    return replace(answer, question=request.question, notes=notes, graph=request.graph, request=request)


class _Identification:
    """Identifies a question on an ordinary diagram. `histories` holds one for each term, if all have one that suffices."""

    def __init__(self, request: Request, question: Expression, graph: Graph, unrolling: Unrolling | None) -> None:
        self._request, self._question, self._graph = request, question, graph
        self._times = unrolling.times if unrolling else ()
        self.histories: dict[Term, Sequence[str]] | None = None
        terms = question.terms()
        is_plain = not (
            has_indicators(graph) or graph.undirected or any(t.counterfactual or t.population for t in terms)
        )
        if is_plain and OBSERVATION in request.regimes and all(self._conditions_come_first(term) for term in terms):
            found = {
                term: sufficient_history(graph, term, unrolling.nodes_by_time if unrolling else ()) for term in terms
            }
            self.histories = None if None in found.values() else found  # type: ignore[assignment]

    def _conditions_come_first(self, term: Term) -> bool:
        named = inputs_of(variables_of(term.events))
        later = self._graph.descendants(variables_of(term.do))
        return self._graph.latent.isdisjoint(named) and later.isdisjoint(inputs_of(variables_of(term.given)))

    def _decide(self, question: Expression) -> Answer:
        return decide(Estimand(question, self._graph, known=self._request.known), self._request.regimes)[0]

    def grounds(self) -> Grounds | None:
        """Give the formula of a question that its histories identify."""
        assert self.histories is not None
        if not any(map(reads_natural_value, self._question.terms())):
            return self.answer().grounds()
        terms = (g_formula(term, self.histories[term]) for term in self._question.terms())
        return Grounds(filled(self._question, terms), lambda: None)

    def answer(self) -> Answer:
        """Identify the question by the complete methods."""
        question, decide_once = self._question, cache(self._decide)
        if not has_policies(question):
            return self._with_times(self._decide(question), None)
        is_natural = {term: bool(reads_natural_value(term)) for term in question.terms()}
        parts = {
            term: with_natural_values(term) if natural else by_definition(term) for term, natural in is_natural.items()
        }
        for needed in (
            term for part in parts.values() for term in part.terms() if not isinstance(term.population, Policy)
        ):
            if (answer := decide_once(needed)).status != "identified":
                return answer if len(parts) == 1 or answer.status == "undecided" else self._for_a_part(answer)
        if not any(is_natural.values()):
            return self._with_times(self._decide(written := by_definition(question)), written)
        formulas = {term: self._decide(part).formula for term, part in parts.items()}
        restored = (from_stand_ins(t, formulas[t]) if is_natural[t] else formulas[t] for t in question.terms())  # type: ignore[arg-type]
        grounds = Grounds(filled(question, restored), lambda: None)  # type: ignore[arg-type]
        return Answer(question, "identified", notes=[DIAGRAM_IS_RIGHT, POSITIVITY], grounds=lambda: grounds)

    def _for_a_part(self, answer: Answer) -> Answer:
        reason = f"{answer.question} is not identifiable, but it may cancel out of this question; ask for the parts."
        return answer if answer.witness and answer.witness.hedge else undecided(self._question, reason)

    def _with_times(self, answer: Answer, written: Expression | None) -> Answer:
        """Let an answer's proof say over which times it holds, and start from the policies that were `written` out."""

        def prove() -> Proof | None:
            if (proof := answer.proof) is None or proof[0].claim is None:
                return None
            first = replace(proof[0], claim=proof[0].claim._replace(times=self._times))
            start = [first] if written is None else [replace(first, expression=self._question), Step("policy", written)]
            return Proof((*start, *proof[1:]))

        formula = answer.formula
        return answer if formula is None else replace(answer, grounds=lambda: Grounds(formula, prove))
