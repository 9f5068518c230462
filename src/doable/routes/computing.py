"""Answers from a fully specified model."""

from doable.algebra.evaluation import Source, gaps
from doable.algebra.expression import Expression
from doable.algebra.notation import events_text
from doable.algebra.proof import OBSERVATION
from doable.algebra.table import Table
from doable.answers.answer import Answer, Grounds
from doable.core.errors import DoableError
from doable.core.files import FilePath
from doable.core.names import listing
from doable.formats.models import Model
from doable.graph.graph import Graph
from doable.identification.hedge import Undecided, Unidentified
from doable.identification.questions import Identification
from doable.models.exact import ExactSource
from doable.models.inference import impossible
from doable.routes.numbers import shown, tabulate
from doable.routes.reading import read_model, read_question, spelled_out


def compute(question: str | Expression, model: "Model | FilePath") -> Answer:
    """Give the value of a question in a network."""
    model = read_model(model)
    if isinstance(model, Graph):
        raise DoableError("a diagram holds no numbers; give it data with doable.ask(question, diagram, data)")
    asked = read_question(question, model.graph)
    expanded = spelled_out(asked, model.graph, model.domain)
    source = ExactSource(model)
    table = tabulate(expanded, source)
    warnings = _left_out(table, source)
    causal = any(term.do for term in expanded.terms())
    return Answer(
        asked,
        "identified",
        shown(table.value, table.variables, model.states, table.known if warnings else None),
        method="exact, by variable elimination",
        assumptions=["The network is causal: each table is a mechanism, and no common cause is hidden."] * causal,
        warnings=warnings,
        grounds=lambda: _grounds(asked, expanded, model.graph),
    )


def _left_out(table: Table, source: Source) -> list[str]:
    """Refuse a result that is undefined throughout; otherwise say which of its rows are."""
    if table.span is None or table.known.all():
        return []
    terms = list(gaps(table, source))
    if table.known.any():
        groups = listing(dict.fromkeys(f"({events_text(term.given)})" for term in terms), 5)
        return [f"Rows are left out where {f'the probability is zero: {groups}' if terms else 'a divisor is zero'}."]
    if terms:
        raise impossible(events_text(terms[0].given), events_text(terms[0].do))
    raise DoableError("the question divides by something that is zero in this model")


def _grounds(asked: Expression, question: Expression, graph: Graph) -> Grounds | None:
    try:
        found = Identification(question, graph, [OBSERVATION])
    except (
        DoableError,
        Undecided,
        Unidentified,
    ):  # the model has the value, though observation could not give it
        return None
    return Grounds(found.formula, lambda: found.proof(asked))
