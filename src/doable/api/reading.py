"""A user's question and model, checked against each other."""

import os
from collections.abc import Iterable
from typing import cast

from doable.algebra.expression import Expression, mentioned
from doable.core.errors import DoableError, unknown_variable
from doable.core.files import FilePath, place
from doable.core.names import indicated, inputs_of, listing
from doable.formats.models import Model, load
from doable.graph.attributes import from_networkx, is_networkx
from doable.graph.graph import Graph
from doable.graph.pag import PAG
from doable.graph.separation import graph_of
from doable.models.questions import read_text

_ASSUMPTIONS = ("linear", "partially linear", "monotone")


def read_class(model: "Model | PAG | FilePath", encoding: str | None = None) -> "Model | PAG":
    """Take a model, a PAG or a networkx graph, or load it from a path."""
    if isinstance(model, str | os.PathLike):
        loaded = load(model, encoding=encoding)
        if isinstance(loaded, tuple):
            raise DoableError(f"{place(model)} holds a proof, where a model is needed")
        return loaded
    if is_networkx(model):
        return from_networkx(model)
    if not isinstance(model, PAG):
        graph_of(model)
    return model


def read_model(model: "Model | FilePath") -> "Model":
    """Take a model, or load it from a path."""
    graph_of(loaded := cast("Model", read_class(model)))
    return loaded


def read_question(question: str | Expression, graph: Graph | PAG) -> Expression:
    """Parse a question, and refuse one that names an unknown variable."""
    if not isinstance(question, str | Expression):
        raise DoableError(f"the question comes first, as text such as 'P(Y | do(X))', not a {type(question).__name__}")
    asked = read_text(question) if isinstance(question, str) else question
    if isinstance(graph, Graph) and graph.missing:
        graph.require_indicated()
    for variable in inputs_of(mentioned(asked)):
        if variable not in graph.index:
            if (found := indicated(variable)) and found[0] == "missing" and found[1] in graph.index:
                raise DoableError(f"the diagram has no node {variable}; add it, with an arrow from each of its causes")
            raise unknown_variable(variable, graph.nodes)
    return asked


def read_assumptions(assume: str | Iterable[str]) -> frozenset[str]:
    """Check the words given as `assume`."""
    words = frozenset(assume if isinstance(assume, Iterable) and not isinstance(assume, str) else [assume])
    if unknown := words.difference(_ASSUMPTIONS):
        raise DoableError(f"assume takes {listing(_ASSUMPTIONS)}, not {listing(sorted(map(repr, unknown)))}")
    return words
