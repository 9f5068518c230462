"""Checking a proof line by line (Pearl 1995, Theorem 3; Bareinboim & Pearl 2014 for transport)."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

from doable.algebra import expression as ex
from doable.algebra.proof import Regime, Separation, Step
from doable.core.names import names
from doable.core.states import Domain
from doable.graph.graph import Graph
from doable.graph.separation import separated
from doable.proofcheck.identities import same_value

Pair = tuple[ex.Expression, ex.Expression]


def flaw(proof: Sequence[Step], graph: Graph) -> str | None:
    """Say what is wrong with a proof; None if it holds in every model of the graph."""
    if not proof or proof[0].rule != "question" or (claim := proof[0].claim) is None:
        return "the proof does not start with its question"
    for number, step in enumerate(proof):
        for term in step.expression.terms():
            if unknown := [v for v in ex.variables_of(term.events) if v not in graph.index]:
                return f"line {number} is about {names(unknown)}, which the diagram does not have"
    for number, (before, step) in enumerate(pairwise(proof), 1):
        if problem := _step_flaw(before.expression, step, graph, claim.regimes):
            return f"line {number}: {problem}"
    if list(_differences(proof[-1].expression, claim.formula)):
        return "the proof does not end at the formula that it claims"
    at_hand = {(regime.do, regime.population) for regime in claim.regimes}
    for term in claim.formula.terms():
        if (_variables(term.do), term.population) not in at_hand or _variables(term.events) & graph.latent:
            return f"the formula needs {term}, which is not observed"
    return None


def _variables(events: ex.Events | set[ex.Event]) -> frozenset[str]:
    return frozenset(event.variable for event in events)


def _differences(a: ex.Expression, b: ex.Expression) -> Iterator[Pair]:
    """Yield the smallest parts in which two expressions differ. The order of events does not count."""
    if isinstance(a, ex.Term) and isinstance(b, ex.Term):
        if _content(a) != _content(b):
            yield a, b
    elif _alike(a, b):
        for pair in zip(a.children, b.children, strict=True):
            yield from _differences(*pair)
    else:
        yield a, b


def _content(term: ex.Term) -> tuple[object, ...]:
    return type(term), set(term.targets), set(term.given), set(term.do), term.population


def _alike(a: ex.Expression, b: ex.Expression) -> bool:
    """Tell whether two expressions are the same but for their children."""
    blank: Callable[[ex.Expression], ex.Expression] = lambda _: ex.Number(0)  # noqa: E731
    return a.map(blank) == b.map(blank)


def _by_probability(a: ex.Expression, b: ex.Expression) -> bool:
    if _alike(a, b) and all(map(_by_probability, a.children, b.children)):
        return True
    if isinstance(a, ex.Effect) and a.kind == "ATE" and isinstance(b, ex.Addition):
        levels = tuple(event.state or "" for term in b.terms() for event in term.do)[:1]
        levels += tuple(event.state or "" for term in b.terms()[-1:] for event in term.do)[:1]
        if len(levels) != 2 or levels != (a.levels or Domain(a.treatment, levels).contrast()):
            return False
        means = (ex.Expectation((ex.Event(a.outcome),), a.given, (ex.Event(a.treatment, "=", s),)) for s in levels)
        return _by_probability(ex.difference(*means), b)
    return same_value(a, b)


def _step_flaw(before: ex.Expression, step: Step, graph: Graph, regimes: Sequence[Regime]) -> str | None:
    if step.rule == "probability":
        fine = step.separation is None and _by_probability(before, step.expression)
        return None if fine else "this does not follow from the line before by ordinary probability"
    match list(_differences(before, step.expression)):
        case [(ex.Term() as a, ex.Term() as b)] if type(a) is type(b) and set(a.targets) == set(b.targets):
            needs = _transport(a, b, regimes) if step.rule == "transport" else _rule(step.rule, a, b, graph)
        case _:
            return f"{step.rule} must change the conditions of exactly one term"
    if needs is None:
        return f"{a} does not become {b} by {step.rule}"
    if needs != step.separation:
        return f"the step states another separation than the one it needs: {needs.sentence()}"
    if not _holds(needs, graph, step.rule == "transport"):
        return f"it is not true that {needs.sentence(step.rule == 'transport')}"
    return None


def _rule(rule: str, a: ex.Term, b: ex.Term, graph: Graph) -> Separation | None:
    """Give the separation under which `rule` turns one term into the other."""
    for term, other in ((a, b), (b, a)):
        seen, done = set(term.given) - set(other.given), set(term.do) - set(other.do)
        new_seen, new_done = set(other.given) - set(term.given), set(other.do) - set(term.do)
        fits = {
            "rule 1": seen and not (done or new_seen or new_done),
            "rule 2": done and done == new_seen and not (seen or new_done),
            "rule 3": done and not (seen or new_seen or new_done),
        }
        if not fits.get(rule) or a.population != b.population:
            continue
        y, z = _variables(a.targets), _variables(seen | done)
        x, w = _variables(set(a.do) & set(b.do)), _variables(kept := set(a.given) & set(b.given))
        if _points(kept) and len(x | y | z | w) == len(x) + len(y) + len(z) + len(w):
            idle = z - _mutilated(graph, x, frozenset()).ancestors(w) if rule == "rule 3" else frozenset()
            return Separation(y, z, x | w, x | idle, z if rule == "rule 2" else frozenset())
    return None


def _transport(a: ex.Term, b: ex.Term, regimes: Sequence[Regime]) -> Separation | None:
    """Give the separation under which a term has the same value in another population."""
    y, w, x = _variables(a.targets), _variables(a.given), _variables(a.do)
    there = [regime for regime in regimes if regime.population == (a.population or b.population)]
    if _content(a)[:-1] != _content(b)[:-1] or (a.population and b.population) or not there:
        return None
    if not _points(set(a.given)) or len(x | y | w) != len(x) + len(y) + len(w):
        return None
    return Separation(y, frozenset().union(*(regime.differs for regime in there)) - x, x | w, x, frozenset())


def _points(events: set[ex.Event]) -> bool:
    """A condition blocks a path only if it fixes its variable's state: X>2 does not."""
    return all(event.relation == "=" for event in events)


def _mutilated(graph: Graph, cut_in: frozenset[str], cut_out: frozenset[str], *extra: tuple[str, str]) -> Graph:
    edges = [(u, v) for u, v in graph.edges if v not in cut_in and u not in cut_out]
    bidirected = [pair for pair in graph.bidirected if cut_in.isdisjoint(pair)]
    return Graph(graph.nodes, [*edges, *extra], bidirected)


def _holds(needs: Separation, graph: Graph, transport: bool) -> bool:
    involved = needs.x | needs.y | needs.given
    if not involved <= graph.index.keys():
        return False
    relevant = graph.ancestors(needs.x | needs.given - needs.cut_in)
    if any(u in relevant or v in relevant for u, v in graph.undirected):
        return False  # it would have to hold for each direction of that edge
    switch = "S" + max(graph.nodes, key=len)  # a name that no node has
    extra = [(switch, v) for v in needs.y] if transport else []
    other = {switch} if extra else needs.y
    return separated(_mutilated(graph, needs.cut_in, needs.cut_out, *extra), needs.x, other, needs.given)
