"""Whether the data that a proof claims to have can give a term."""

from doable.algebra.expression import Event, Term, variables_of
from doable.algebra.proof import Claim
from doable.core.names import inputs_of
from doable.graph.graph import Graph
from doable.graph.separation import separated


def is_available(term: Term, claim: Claim, graph: Graph) -> bool:
    """Tell whether a term can be read off some study's rows, or off what is known of the population."""
    variables, do = set(variables_of(term.events)), set(variables_of(term.do))
    if not variables.isdisjoint(graph.latent - graph.marked("selected")):
        return False
    if not do and not term.population and any(variables <= known for known in claim.known):
        return True
    if not any(regime.do == do and regime.population == term.population for regime in claim.regimes):
        return False
    return _avoids_gaps(term, graph) and _same_in_the_sample(term, graph)


def _avoids_gaps(term: Term, graph: Graph) -> bool:
    """A condition must be among the rows that have its cell. A target may be, or else count only those rows."""
    context = term.do + term.given
    return all(
        Event(graph.missing[v], "=", "0") in within
        for events, within in ((context, context), (term.targets, term.events))
        for v in inputs_of(variables_of(events))
        if v in graph.missing
    )


def _same_in_the_sample(term: Term, graph: Graph) -> bool:
    """A term must hold each selected node at a state that the sample has, or be independent of that node."""
    if not (selected := graph.marked("selected")):
        return True
    if any(Event(node, "=", "0") in term.given and not graph.children(node) for node in selected):
        return False
    targets, do = set(variables_of(term.targets)), set(variables_of(term.do))
    held = {event.variable for event in term.given if event.relation == "="} - targets
    varying, loose = targets.union(variables_of(term.given)) - held, selected - held - do
    if not loose or not loose.isdisjoint(varying):
        return not loose
    return separated(graph.mutilated(into=do), varying - do, loose, held | do)
