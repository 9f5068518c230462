"""Answers from a diagram alone."""

from collections.abc import Sequence
from dataclasses import replace

from doable.algebra.expression import Expression, variables_of
from doable.algebra.proof import OBSERVATION, Regime
from doable.answers.answer import Answer, Grounds
from doable.core.errors import DoableError
from doable.core.files import FilePath
from doable.core.names import names
from doable.formats.models import Model
from doable.graph.graph import Graph
from doable.graph.separation import connected
from doable.identification.hedge import Undecided, Unidentified
from doable.identification.questions import Identification
from doable.routes.reading import read_model, read_question, spelled_out, variables_in
from doable.routes.studies import Experiments, read_studies


def identify(
    question: str | Expression,
    model: "Model | FilePath",
    *,
    experiments: Experiments = (),
    observational: bool = True,
) -> Answer:
    """Find the formula for a question, or the reason why there is none, from a model's diagram.

    >>> import doable
    >>> print(identify("P(Y | do(X))", doable.parse("X -> M -> Y; X <-> Y")).formula)
    sum[M](P(M | X) * sum[X](P(Y | X, M) * P(X)))
    """
    graph = read_model(model).graph
    asked = read_question(question, graph)
    regimes = list(dict.fromkeys([OBSERVATION] * observational + list(read_studies(experiments, graph))))
    return decide(asked, spelled_out(asked, graph, None), graph, regimes)[0]


def decide(
    asked: Expression, question: Expression, graph: Graph, regimes: Sequence[Regime]
) -> tuple[Answer, Identification | None]:
    """Identify a question that is spelled out, and give an answer without numbers."""
    if not regimes:
        raise DoableError("without observational data there must be an experiment; list one in experiments=")
    try:
        found = Identification(question, graph, regimes)
        if graph.marked("selected"):
            found = _despite_selection(question, graph, regimes)
    except Undecided as doubt:
        return Answer(asked, "undecided", warnings=[str(doubt)]), None
    except Unidentified as failure:
        from doable.witness.witness import Witness

        witness = Witness(question, graph, tuple(regimes), failure)
        answer = Answer(asked, "not_identifiable", witness=witness)
        if not witness.decisive:
            reason = f"{failure.term} is not identifiable, but it may cancel out of this question; ask for the parts."
            answer = replace(answer, status="undecided", witness=None, warnings=[reason])
        return answer, None
    assumptions = []
    if any(term != formula for term, formula in found.formulas.items()):
        assumptions = [
            "The diagram is right: it leaves out no arrow and no hidden common cause.",
            "Every group that the formula conditions on occurs (positivity).",
        ]
    grounds = Grounds(found.formula, lambda: found.proof(asked))
    return Answer(asked, "identified", assumptions=assumptions, grounds=lambda: grounds), found


def _despite_selection(question: Expression, graph: Graph, regimes: Sequence[Regime]) -> Identification:
    """Find a formula whose terms are the same among the selected units as among all."""
    selected = graph.marked("selected")
    unasked = selected.difference(variables_in(question))
    try:
        found = Identification(question, graph.changed(latent=graph.latent | unasked), regimes)
    except Unidentified:
        found = None
    for term in found.formula.terms() if found else ():
        y, x = variables_of(term.targets), frozenset(variables_of(term.do))
        held = {event.variable for event in term.given if event.relation == "="}.difference(y)
        start = {*y, *variables_of(term.given)} - held
        if not connected(graph, start, held, x).nodes.isdisjoint(selected - held):
            found = None
    if found is None:
        raise Undecided(
            f"The diagram says that units were selected on {names(graph.sort(selected))}, and no formula was found "
            "that holds in such a sample. If the data are not selected, remove that mark."
        )
    return found
