"""Counterfactuals as formulas over interventions, by counterfactual factors (Correa, Lee & Bareinboim 2021).

The copies that a question needs fall into districts. A district whose mechanisms all see one value of
each variable is an ordinary Q[C], which the kernel takes from there; any other is not identifiable.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType

from doable.algebra.expression import (
    Event,
    Events,
    Expectation,
    Expression,
    Number,
    Probability,
    Quotient,
    Term,
    Value,
    difference,
    opened,
    variables_of,
)
from doable.algebra.rewrite import assigned, averaged, product, quotient, restricted, summed
from doable.core.errors import DoableError
from doable.core.names import Potential, base, quote, under
from doable.core.states import Domain
from doable.graph.districts import Part
from doable.graph.graph import Graph, Undirected
from doable.graph.worlds import Worlds, canonical
from doable.identification.calculus import Calculus
from doable.identification.hedge import Clash, Undecided

Pairs = Mapping[str, tuple[str, str]]  # the states of variables that are known to have just two
NO_PAIRS: Pairs = MappingProxyType({})


def in_one_world(term: Term, graph: Graph) -> Term:
    """Write a counterfactual term with `do`, if all its variables can be taken in the same world."""
    variables = variables_of(term.targets + term.given)
    settings: dict[str, str] = {}
    for variable in variables:
        settings.update(variable.settings if isinstance(variable, Potential) else ())
    plain = [base(variable) for variable in variables]
    if term.do or any(isinstance(s, Potential) for s in settings.values()) or not settings.keys().isdisjoint(plain):
        return term
    worlds = Worlds(graph, [*variables, *(under(v, settings) for v in plain)])
    if any(isinstance(v, Potential) for v in term.free) or any(
        worlds[v] != worlds[under(base(v), settings)] for v in variables
    ):
        return term
    return replace(
        term, targets=_plain(term.targets), given=_plain(term.given), do=assigned(opened(settings), settings)
    )


def _plain(events: Events) -> Events:
    return tuple(dict.fromkeys(event._replace(variable=base(event.variable)) for event in events))


def outlines(term: Term, graph: Graph, pairs: Pairs) -> Iterator[Expression]:
    """Yield formulas for a counterfactual term over terms with `do` alone; at least one, or raise `Clash`."""
    try:
        graph.require_directions(map(base, variables_of(term.events)))
    except Undirected as doubt:
        raise Undecided(str(doubt)) from None
    if any(state is None for _, _, state in term.do):
        raise DoableError(f"{term} needs a state for each variable in do()")
    settings = {v: state or "" for v, _, state in term.do}
    targets, given = (
        tuple(e._replace(variable=under(e.variable, settings)) for e in own) for own in (term.targets, term.given)
    )
    term = type(term)(targets, given)
    other = _by_complement(term, graph, pairs)
    try:
        yield _by_factors(term, graph.project())
    except Clash:
        if other is None:
            raise
    if other is not None:
        yield other


def _by_complement(term: Term, graph: Graph, pairs: Pairs) -> Expression | None:
    """With two states of X, Y[X=a] among those with X=b is what is left of Y[X=a] after those with X=a."""
    for event in term.targets + term.given:
        x, states = event.variable, [canonical(state) for state in pairs.get(event.variable, ())]
        if event.relation != "=" or canonical(event.state or "") not in states:
            continue
        other = Event(x, "=", pairs[x][1 - states.index(canonical(event.state or ""))])
        targets, given = (tuple(e for e in own if e != event) for own in (term.targets, term.given))
        everyone = in_one_world(type(term)(targets, given), graph)
        if everyone.counterfactual or [(e.variable, canonical(e.state or "")) for e in everyone.do] != [
            (x, canonical(other.state or ""))
        ]:
            continue
        if graph.descendants(x).isdisjoint(variables_of(everyone.given)):
            group = everyone.given
            rest = difference(
                everyone, product([type(term)(everyone.targets, (other, *group)), Probability((other,), group)])
            )
            return Quotient((rest, Probability((event,), group))) if event in term.given else rest
    return None


def _facts(events: Events) -> list[tuple[str, str]]:
    return [(v, state) for v, relation, state in events if relation == "=" and state is not None]


def _by_factors(term: Term, graph: Graph) -> Expression:
    variables = variables_of(term.events)
    before = Worlds(graph, variables, _facts(term.given))
    if before.contradictory or not all(_allowed(before, event) for event in term.given):
        raise DoableError(f"the conditions of {term} contradict each other, so they have probability zero")
    linked = _linked(before, graph, variables_of(term.targets))
    given = tuple(event for event in term.given if before[event.variable] in linked)
    after = Worlds(graph, variables, _facts(term.events))
    if after.contradictory or not all(_allowed(after, event) for event in term.events):
        return Number(0.0)
    outcome = term.outcome if isinstance(term, Expectation) else None
    if outcome is not None and (state := before.known.get(before[outcome])) is not None:
        return Number(Domain(outcome, [state]).values()[0])
    for variable in term.free:
        if after[variable] in after.known:
            raise DoableError(f"the rest of {term} settles {quote(variable)}; give it a state")
    return quotient(_joint(term, after, graph, term.targets + given, outcome), _joint(term, before, graph, given, None))


def _allowed(worlds: Worlds, event: Event) -> bool:
    """Tell whether an event can hold, as far as the known states say."""
    state = worlds.known.get(worlds[event.variable])
    if state is None or event.state is None or event.relation == "=":
        return True
    if event.relation == "!=":
        return state != canonical(event.state)
    return Domain(event.variable, [state]).where(event.relation, event.state)[0]


def _linked(worlds: Worlds, graph: Graph, variables: Sequence[str]) -> frozenset[int]:
    """Give the copies that are not independent of some variables, given the known ones."""
    made = [(n, copy) for n, copy in enumerate(worlds.copies) if copy.state is None]
    present = {copy.variable for _, copy in made}
    links = [(f"{n}", f"={copy.variable}") for n, copy in made]
    links += [(f"{n}", f"{p}") for n, copy in made for p in copy.parents if worlds.copies[p].state is None]
    links += [(f"={a}", f"={b}") for a, b in graph.bidirected if a in present and b in present]
    web = Graph(map(str, range(len(worlds.copies))), bidirected=links)
    found = Part(web, frozenset(web.nodes)).district({str(worlds[v]) for v in variables})
    return frozenset(int(node) for node in found if node.isdigit())


def _joint(term: Term, worlds: Worlds, graph: Graph, events: Events, outcome: str | None) -> Expression:
    """Write the probability of some events, times `outcome`, as a sum of products of interventional terms."""
    events = tuple(event for event in events if worlds.copies[worlds[event.variable]].state is None)
    copies: dict[str, int] = {}
    for n in worlds.ancestors(worlds[event.variable] for event in events):
        v, parents, state = worlds.copies[n]
        if state is None and copies.setdefault(v, n) != n:
            differing = next(a for a, b in zip(parents, worlds.copies[copies[v]].parents, strict=True) if a != b)
            raise Clash(term, frozenset({v}), worlds.copies[differing].variable)

    # Districts that agree on every value are taken together, which keeps the formula short.
    groups: list[tuple[set[str], dict[str, str | None]]] = []
    for district in Part(graph, copies.keys()).districts():
        values: dict[str, str | None] = {}
        for n in (own for v in graph.sort(district) for own in (*worlds.copies[copies[v]].parents, copies[v])):
            if values.setdefault(worlds.copies[n].variable, worlds.known.get(n)) != worlds.known.get(n):
                raise Clash(term, district, worlds.copies[n].variable)
        group = next((g for g in groups if all(g[1].get(v, value) == value for v, value in values.items())), None)
        if group is None:
            groups.append((set(district), values))
        else:
            group[0].update(district)
            group[1].update(values)

    asked = {base(event.variable) for event in events}
    needed = asked.union(*({v for v, value in values.items() if value is None} - members for members, values in groups))
    write, factors = Calculus(graph, frozenset()), []
    for members, values in reversed(groups):
        states = {v: value for v, value in values.items() if value is not None}
        targets, do = write.events(members & needed), write.events(values.keys() - members, states.keys())
        factors += [Probability(assigned(targets, states), (), assigned(do, states))] * bool(targets)
    body = summed(write.events(needed - asked), product(factors))
    limits = tuple(e for e in _plain(events) if e.state is not None and copies[e.variable] not in worlds.known)
    kept = {base(v) for v in term.free}
    if kept.intersection(variables_of(limits)) or len(kept) < len(term.free):
        raise DoableError(f"{term} leaves a variable open that it also mentions elsewhere; give it a state")
    if outcome is None:
        return restricted(limits, body)
    own = tuple(event for event in limits if event.variable == base(outcome))
    body = restricted(tuple(event for event in limits if event not in own), body)
    return summed(own, product([Value(base(outcome)), body])) if own else averaged(base(outcome), body)
