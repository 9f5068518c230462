"""Ground truth for policies and for diagrams that repeat, by enumeration. Every variable is 0 or 1."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from oracle import Diagram

COHORT = """W := Bernoulli(0.5)
L[t] := Bernoulli(0.2 + 0.3*L[t-1] + 0.3*W - 0.15*A[t-1])
A[t] := Bernoulli(0.2 + 0.4*L[t] + 0.2*A[t-1])
C[t] [censoring] := Bernoulli(0.03 + 0.1*L[t])
Y[t] [event] := Bernoulli(0.1 + 0.2*L[t] - 0.08*A[t])"""


@dataclass
class Rule:
    """A policy: its text, what it reads, and the chance that it gives 1."""

    text: str
    reads: tuple
    chance: Callable


def random_rule(rng, variable, readable, natural):
    """A state, a lottery, or a rule on some `readable` variables and perhaps on the `natural` value."""
    reads = [variable] * natural + [str(v) for v in rng.permutation(readable)[: rng.integers(3 - natural)]]
    if not reads:
        p = float(rng.choice([0, 1, 0.3]))
        return Rule(f"Bernoulli({p})" if 0 < p < 1 else f"{p:.0f}", (), lambda: p)
    if rng.random() < 0.5:
        return Rule(f"1 - ({' xor '.join(reads)})", tuple(reads), lambda *values: 1 - sum(values) % 2)
    text = " + ".join(f"{0.5 / k}*{v}" for k, v in enumerate(reads, 1))
    chance = lambda *values: 0.1 + sum(0.5 / k * value for k, value in enumerate(values, 1))  # noqa: E731
    return Rule(f"Bernoulli(0.1 + {text})", tuple(reads), chance)


def setting(rules):
    return f"do({', '.join(f'{v} := {rule.text}' for v, rule in rules.items())})"


def joint_under(world, rules):
    """The joint table of a `World` in which some variables follow rules."""
    joint = np.ones(list(world.size.values()))
    for v in world.nodes:
        row = tuple(world.value[u] for u in world.parents[v])
        if rule := rules.get(v):
            one = sum(
                world.tables[v][(*row, natural)]
                * rule.chance(*(natural if u == v else world.value[u] for u in rule.reads))
                for natural in (0, 1)
            )
            joint = joint * np.where(world.value[v] == 1, one, 1 - one)
        else:
            joint = joint * world.tables[v][(*row, world.value[v])]
    return joint


def probability_under(world, rules, target, given=None):
    joint = joint_under(world, rules) * world.event(given or {})
    return (joint * world.event(target)).sum() / joint.sum()


def value_of(formula, world, rules, held):
    """Work a formula out from the observed distribution. `held` gives the states of the conditions."""
    joint, margins = world.joint(), {}

    def mass(states):
        axes = tuple(v for v in world.nodes if v in states)
        assert set(axes) == set(states) <= set(world.diagram.observed)
        if axes not in margins:
            margins[axes] = joint.sum(tuple(i for i, v in enumerate(world.nodes) if v not in axes))
        return margins[axes][tuple(states[v] for v in axes)]

    def term(node, bound, assigned):
        assert not node.do

        def states(events):  # a variable that no sum binds may have any state
            return {
                v: assigned[v] if sign == ":=" else bound.get(v, 0) if s is None else int(s) for v, sign, s in events
            }

        given = states(node.given)
        targets = {node.outcome: 1} if type(node).__name__ == "Expectation" else states(node.targets)
        if node.population:
            ((v, state),) = targets.items()
            one = rules[v].chance(*(given[u] for u in rules[v].reads))
            return one if state else 1 - one
        return all(given.get(v, s) == s for v, s in targets.items()) * mass(given | targets) / mass(given)

    def value(node, bound, assigned):
        kind = type(node).__name__
        if kind in ("Probability", "Expectation"):
            return term(node, bound, assigned)
        if kind == "Number":
            return node.value
        if kind == "Sum":
            ranges = [(0, 1) if e.state is None else (int(e.state),) for e in node.over]
            names = [e.variable for e in node.over]
            each = (bound | dict(zip(names, states, strict=True)) for states in itertools.product(*ranges))
            return sum(drawn(node.children[0], inner, assigned) for inner in each)
        parts = [value(child, bound, assigned) for child in node.children]
        if kind == "Quotient":
            return parts[0] / parts[1]
        return {"Product": math.prod, "Addition": sum, "Negation": lambda parts: -parts[0]}[kind](parts)

    named = {e.variable for node in formula.terms() for e in node.events if e.relation == ":="}
    for _ in rules:
        named |= {u for v in named for u in rules[v].reads if u in rules}

    def drawn(node, bound, assigned):
        """Average over what each policy gives, once all that it reads is bound."""
        for v in sorted(named - assigned.keys()):
            known = held | bound | assigned
            if all(u in known and (u == v or u not in named or u in assigned) for u in rules[v].reads):
                one = rules[v].chance(*(known[u] for u in rules[v].reads))
                return sum(p * drawn(node, bound, assigned | {v: s}) for s, p in enumerate((1 - one, one)) if p)
        return value(node, bound, assigned)

    return drawn(formula, {}, {})


def random_slices(rng, variables="LAY", fixed="W", confounding=0.12):
    """Edges `(a, lag, arrow, b)` of a diagram that repeats. A fixed cause has the lag None."""
    edges = [(a, 0, "->", b) for a, b in itertools.combinations(variables, 2) if rng.random() < 0.7]
    edges += [(a, 0, "<->", b) for a, b in itertools.combinations(variables, 2) if rng.random() < confounding]
    for a, b in itertools.product(variables, repeat=2):
        edges += [(a, 1, "->", b)] * (rng.random() < 0.4) + [(a, 2, "->", b)] * (rng.random() < 0.08)
        edges += [(a, 1, "<->", b)] * (rng.random() < confounding / 3)
    return edges + [(w, None, "->", b) for w in fixed for b in variables if rng.random() < 0.5]


def slices_text(edges, variables="LAY", fixed="W", latent=()):
    def cause(a, lag):
        return a if lag is None else f"{a}[t-{lag}]" if lag else f"{a}[t]"

    lines = [f"{'latent ' * (v in latent)}{cause(v, None if v in fixed else 0)}" for v in (*fixed, *variables)]
    return "\n".join(lines + [f"{cause(a, lag)} {arrow} {b}[t]" for a, lag, arrow, b in edges])


def unrolled(edges, times, variables="LAY", fixed="W", latent=()):
    nodes = [*fixed, *(f"{v}[{t}]" for t in range(times) for v in variables)]
    pairs = {"->": [], "<->": []}
    for a, lag, arrow, b in edges:
        pairs[arrow] += [(a if lag is None else f"{a}[{t - lag}]", f"{b}[{t}]") for t in range(lag or 0, times)]
    return Diagram(nodes, pairs["->"], pairs["<->"], [v for v in nodes if v[0] in latent])
