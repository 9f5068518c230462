"""Effects that continuity identifies at a cut-off (Hahn, Todd & van der Klaauw 2001)."""

from collections.abc import Callable, Set
from math import isfinite
from typing import NamedTuple

from doable.algebra.expression import Effect, Event, Events, Expectation, Expression, Quotient, difference, variables_of
from doable.core.errors import DoableError
from doable.core.names import inputs_of, names, quote, spell
from doable.core.states import as_number
from doable.graph.graph import Graph

_FORMS = (
    "assuming continuity gives the effect at a cut-off: ask ATE(X -> Y | Score=50) if the score settles the treatment, "
    "and else LATE(X -> Y by Score>=50)"
)


class Discontinuity(NamedTuple):
    """An `effect` in a `group`, where a `score` reaches a `cutoff`.

    The cut-off is sharp unless the question names the `relation` by which it divides the scores. The treatment does not
    affect the `predetermined` variables, of which the `covariates` add precision.
    """

    effect: Effect
    score: str
    cutoff: float
    relation: str | None
    group: Events
    covariates: tuple[str, ...]
    predetermined: tuple[str, ...]

    def formula(self, sharp_sign: float | None = None) -> Expression:
        """Write the outcome's jump over the treatment's, which is the `sharp_sign` if that is known."""

        def jump(variable: str, sides: str = "+-") -> Expression:
            limits = (Event(self.score, "=", spell(self.cutoff) + side) for side in sides)
            return difference(*(Expectation((Event(variable),), (limit, *self.group)) for limit in limits))

        if sharp_sign is None:
            return Quotient((jump(self.effect.outcome), jump(self.effect.treatment)))
        return jump(self.effect.outcome, "+-" if sharp_sign > 0 else "-+")


def discontinuity(
    effect: Expression, graph: Graph, adjust: Set[str] | None, count_values: Callable[[str], int]
) -> Discontinuity:
    """Read a question as one about a cut-off, and check it against the diagram."""
    if not isinstance(effect, Effect) or not (effect.kind == "ATE" or effect.threshold):
        raise DoableError(_FORMS)
    if effect.free:
        raise DoableError(f"at a cut-off, give {names(effect.free)} a state; ask of each group in turn")
    treatment, outcomes = effect.treatment, inputs_of([effect.outcome])
    graph.require_directions([treatment, *outcomes])
    edge = effect.threshold or _sharp_cutoff(effect, graph, count_values)
    score, group = edge.variable, tuple(event for event in effect.given if event != edge)
    if (cutoff := as_number(edge.state or "")) is None or not isfinite(cutoff):
        raise DoableError(f"the cut-off in {quote(score)} must be a number")
    if len({treatment, score, *outcomes}) < 2 + len(outcomes) or score in variables_of(group):
        raise DoableError(f"{effect} names a variable twice")
    if hidden := graph.latent.intersection([treatment, score, *outcomes, *variables_of(group), *(adjust or ())]):
        raise DoableError(f"the question is about {names(graph.sort(hidden))}, which the diagram marks as latent")
    if score not in graph.ancestors(treatment):
        raise DoableError(
            f"in the diagram, the score {quote(score)} does not affect {quote(treatment)}; draw its arrow"
        )
    later = graph.descendants([treatment, *outcomes])
    if affected := later.intersection([*variables_of(group), *(adjust or ())]):
        raise DoableError(
            f"groups and covariates must be settled before the treatment, which {names(graph.sort(affected))} is not"
        )
    held = {score, *(event.variable for event in group if event.relation == "=")}
    predetermined = tuple(v for v in graph.observed if v not in later and v not in held)
    if adjust is None:  # what the score affects may jump, and would then hide the effect
        adjust = graph.ancestors(outcomes) - graph.descendants(score)
    covariates = tuple(v for v in predetermined if v in adjust)
    return Discontinuity(effect, score, cutoff, effect.threshold and edge.relation, group, covariates, predetermined)


def _sharp_cutoff(effect: Effect, graph: Graph, count_values: Callable[[str], int]) -> Event:
    """Take the condition that gives a cause of the treatment a number; of several, that on the one with most values."""
    exact = [event for event in effect.given if event.relation == "=" and as_number(event.state or "") is not None]
    if not exact:
        raise DoableError(_FORMS)
    causes = [event for event in exact if event.variable in graph.ancestors(effect.treatment)] or exact
    return max(causes, key=lambda event: count_values(event.variable)) if len(causes) > 1 else causes[0]
