"""Terms with policies, in a model that has numbers: each is a plain term of the model after an intervention."""

from collections.abc import Sequence
from dataclasses import replace

from doable.algebra.expression import Addition, Expression, Term
from doable.algebra.policies import policies_of
from doable.algebra.table import ValueTable
from doable.core.errors import DoableError
from doable.core.names import Policy
from doable.core.notes import Note
from doable.core.states import Domain
from doable.models.protocol import CausalModel

Changes = frozenset[tuple[str, Policy]]


def _split(term: Term) -> tuple[Changes, Term]:
    """Give a term's policies, and the term without them."""
    policies = policies_of(term)
    return frozenset(policies.items()), replace(term, do=tuple(e for e in term.do if e.variable not in policies))


class PolicySource:
    """A source of a question's terms, with one of the model's own for each set of policies."""

    def __init__(self, model: CausalModel, question: Expression, seed: int, exact: bool) -> None:
        groups: dict[Changes, list[Expression]] = {}
        for changes, term in map(_split, question.terms()):
            groups.setdefault(changes, []).append(term)
        self._sources = {
            changes: (model.intervene({v: f"({text})" for v, text in changes}) if changes else model).source(
                Addition(tuple(terms)), seed, exact
            )
            for changes, terms in groups.items()
        }
        self._first = next(iter(self._sources.values()))
        self.labels = self._first.labels

    def domain(self, variable: str) -> Domain:
        """Give a variable's states."""
        return self._first.domain(variable)

    def table(self, term: Term) -> ValueTable:
        """Give a term's value for each state of its open variables."""
        changes, plain = _split(term)
        source = self._sources[changes]
        if any(source.domain(v).states != self.domain(v).states for v in term.free):
            raise DoableError("the policies give an open variable different states; give it a state in the question")
        return source.table(plain)

    @property
    def simulated(self) -> bool:
        """Whether any number so far has a Monte Carlo error."""
        return any(source.simulated for source in self._sources.values())

    @property
    def notes(self) -> Sequence[Note]:
        """The methods, assumptions and warnings that go with the numbers so far."""
        return [note for source in self._sources.values() for note in source.notes]

    @property
    def refusals(self) -> Sequence[Note]:
        """Why cells were left unknown although their conditions are possible."""
        return [note for source in self._sources.values() for note in source.refusals]
