"""Policies, and diagrams that repeat, against enumeration."""

from collections import Counter
from dataclasses import replace

import pytest
from oracle import World, random_diagram, split
from policies import Rule, probability_under, random_rule, random_slices, setting, slices_text, unrolled, value_of

import doable
from doable import DoableError, ask, parse


def check_evidence(answer, graph, folder):
    if answer.status == "identified":
        assert doable.find_flaw(answer.proof, graph) is None
        doable.save(answer.proof, folder / "proof.json")
        assert doable.find_flaw(folder / "proof.json", graph) is None


def random_policies(rng, diagram, treatments, natural):
    earlier = {v: diagram.observed[: diagram.observed.index(v)] for v in treatments}
    return {v: random_rule(rng, v, earlier[v], rng.random() < natural) for v in treatments}


@pytest.mark.parametrize("natural", [0, 0.7])
def test_the_formula_of_a_policy_gives_its_true_value(natural, rng, rounds, tmp_path):
    seen = Counter()
    for _ in range(rounds(80)):
        diagram = random_diagram(rng, int(rng.integers(3, 7)), 0.55, 0.15, 0.1)
        y, others = diagram.observed[-1], diagram.observed[:-1]
        treatments, more, given = split(rng, others, int(rng.integers(1, 4)), rng.random() < 0.2, rng.random() < 0.4)
        rules = random_policies(rng, diagram, treatments, natural)
        target, given = dict.fromkeys([y, *more], 1), dict.fromkeys(given, 0)
        context = ", ".join([setting(rules), *(f"{v}=0" for v in given)])
        asked = f"P({', '.join(f'{v}=1' for v in target)} | {context})"
        asked = f"E[{y} | {context}]" if not more and rng.random() < 0.5 else asked
        try:
            answer = ask(asked, graph := parse(diagram.text()))
        except DoableError as error:
            assert "cannot be a condition" in str(error)
            continue
        seen[answer.status] += 1
        if answer.status == "identified":
            world = World(diagram, rng, 2)
            truth = probability_under(world, rules, target, given)
            assert value_of(answer.formula, world, rules, given) == pytest.approx(truth), (asked, diagram.text())
            if answer.proof or not natural:
                check_evidence(answer, graph, tmp_path)
    assert seen["identified"] > 20 and seen["not_identifiable"] > 3, seen


def at_each_time(kind, times):
    """The text of a strategy, and its rule at each time."""
    text, reads, chance = {
        "static": ("1", (), lambda: 1),
        "lottery": ("Bernoulli(0.3)", (), lambda: 0.3),
        "rule": ("L[t] or A[t-1]", (("L", 0), ("A", 1)), lambda now, before=0: 1 - (1 - now) * (1 - before)),
        "shift": ("Bernoulli(0.5*A[t] + 0.2*L[t])", (("A", 0), ("L", 0)), lambda a, now: 0.5 * a + 0.2 * now),
    }[kind]
    inputs = [tuple(f"{v}[{t - lag}]" for v, lag in reads if lag <= t) for t in range(times)]
    return text, {f"A[{t}]": Rule(text, inputs[t], chance) for t in range(times)}


@pytest.mark.parametrize("kind", ["static", "lottery", "rule", "shift"])
def test_a_strategy_on_a_diagram_that_repeats_has_its_true_value(kind, rng, rounds, tmp_path):
    seen = Counter()
    for _ in range(rounds(20)):
        edges, latent, times = random_slices(rng), "W" * (rng.random() < 0.4), int(rng.integers(2, 4))
        diagram, graph = unrolled(edges, times, latent=latent), parse(slices_text(edges, latent=latent))
        text, rules = at_each_time(kind, times)
        given = {"L[1]": 0} if rng.random() < 0.3 and "L[1]" not in diagram.descendants(rules) else {}
        answer = ask(f"P(Y[{times - 1}]=1 | do(A[t] := {text}){', L[1]=0' * len(given)})", graph)
        seen[answer.status] += 1
        if answer.status == "identified" and len(diagram.bidirected) < 8:
            world = World(diagram, rng, 2)
            truth = probability_under(world, rules, {f"Y[{times - 1}]": 1}, given)
            assert value_of(answer.formula, world, rules, given) == pytest.approx(truth), (answer.question, str(graph))
            if answer.proof or kind != "shift":
                check_evidence(answer, graph, tmp_path)
    assert seen["identified"] > 5, seen
