"""Policies, and diagrams that repeat, against enumeration."""

from collections import Counter
from dataclasses import replace

import pytest
from oracle import World, random_diagram, split
from policies import Rule, probability_under, random_rule, random_slices, setting, slices_text, unrolled, value_of

import doable
from doable import DoableError, ask, parse
from doable.algebra.policies import by_definition, g_formula
from doable.models.questions import read_text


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
            seen["proved"] += answer.proof is not None
            if answer.proof or not natural:
                check_evidence(answer, graph, tmp_path)
    assert seen["proved"] > 20 and seen["not_identifiable"] > 3, seen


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


def test_counter_models_agree_on_what_is_seen_and_differ_on_the_policy(rng, rounds):
    shown = 0
    for _ in range(rounds(40)):
        diagram = random_diagram(rng, int(rng.integers(2, 5)), 0.7, 0.4)
        rules = random_policies(rng, diagram, split(rng, diagram.nodes[:-1], 1)[0], 0.4)
        answer = ask(f"E[{diagram.nodes[-1]} | {setting(rules)}]", parse(diagram.text()))
        if answer.witness and answer.witness.models and answer.witness.question == answer.question:
            first, second = (ask(f"P({', '.join(diagram.nodes)})", model).value for model in answer.witness.models)
            assert first.tolist() == pytest.approx(second.tolist())
            first, second = (ask(answer.question, model).value for model in answer.witness.models)
            assert abs(first - second) > 1e-9
            shown += 1
    assert shown > 8


@pytest.mark.parametrize(
    "asked",
    [
        "E[Y | do(X := Z > 2)] - E[Y | do(X := Z > 5)]",
        "P(Y=good | do(X := 'a' if Z == 'old' else 'b'))",
        "E[Y | do(X := X + 1)] - E[Y]",
    ],
)
def test_counter_models_have_the_states_that_a_policy_tells_apart(asked):
    answer = ask(asked, parse("Z -> X -> Y; X <-> Y"))
    first, second = (ask(asked, model).value for model in answer.witness.models)
    assert answer.status == "not_identifiable" and first != pytest.approx(second)


def test_counter_models_of_a_diagram_that_repeats():
    witness = ask("ATE(A[t] -> Y[1])", parse("A[t] -> Y[t]; A[t-1] -> A[t]; A[t] <-> Y[t]")).witness
    first, second = (ask(witness.question, model).value for model in witness.models)
    assert first != pytest.approx(second)


def test_reading_the_natural_value_needs_more():
    # Setting B removes the hidden cause that it shares with A. A shift of B keeps it.
    graph = parse("A -> B -> Y; A <-> B")
    assert ask("E[Y | do(A=1, B := A)]", graph).status == "identified"
    assert ask("E[Y | do(A=1, B := B + 1)]", graph).status == "not_identifiable"
    assert ask("E[Y | do(B := B)]", parse("B -> Y; B <-> Y")).status == "identified"


def test_what_cancels_is_not_called_unidentifiable():
    term = "E[Y | do(X := Z)]"
    assert ask(f"{term} - {term}", parse("Z -> X -> Y; X <-> Y")).status == "undecided"


def test_an_experiment_on_a_treatment_that_repeats():
    graph = parse("A[t] -> Y[t]; A[t-1] -> Y[t]; A[t] <-> Y[t]")
    answer = ask("P(Y[1]=1 | do(A[t]=1))", graph, experiments=[{"A[t]"}])
    assert answer.status == "identified" and doable.verify(answer.proof, graph)


COHORT = "{L[t-1] A[t-1]} -> L[t] -> {A[t] Y[t] C[t]}; A[t] -> Y[t]; Y[t] [event]; C[t] [censoring]"


@pytest.mark.parametrize("policy", ["1", "L[t]", "L[t] and not A[t-1]", "A[t] or L[t]"])
def test_a_proof_holds_only_in_its_own_diagram_and_times(policy, tmp_path):
    answer = ask(f"RR(A[t] -> Y[1]) * P(Y[1]=1 | do(A[t] := {policy}))", graph := parse(COHORT))
    check_evidence(answer, graph, tmp_path)
    for edge in ("A[t] <-> Y[t]", "C[t-1] <-> Y[t]", "A[t-1] <-> L[t]"):
        assert not doable.verify(answer.proof, parse(f"{COHORT}; {edge}"))
    first, *rest = answer.proof
    for times in ((), ("0",), ("1", "0"), ("0", "0", "1")):
        assert not doable.verify([replace(first, claim=first.claim._replace(times=times)), *rest], graph)


@pytest.mark.parametrize("policy", ["Z > 0", "X + Z"])
def test_a_proof_of_another_policy_fails(policy):
    graph = parse("Z -> {X Y}; X -> Y")
    first, *rest = ask(f"E[Y | do(X := {policy})]", graph).proof
    for other in ("Z > 1", "X + 2*Z", "1"):
        asked = ask(f"E[Y | do(X := {other})]", graph).question
        assert not doable.verify([replace(first, expression=asked), *rest], graph)


def proof_of(asked, rule, formula, **more):
    step = doable.Step(rule, formula, **more)
    return [doable.Step("question", asked, claim=doable.Claim(formula)), step]


def test_the_checker_takes_only_the_histories_that_give_the_true_value(rng, rounds):
    verdicts = Counter()
    for _ in range(rounds(150)):
        diagram = random_diagram(rng, int(rng.integers(3, 6)), 0.5, 0.15)
        y, others = diagram.nodes[-1], diagram.nodes[:-1]
        rules = random_policies(rng, diagram, split(rng, others, int(rng.integers(1, 3)))[0], 0.7)
        term = read_text(f"P({y}=1 | {setting(rules)})")
        history = [v for v in others if rng.random() < 0.85]
        history = (*map(str, rng.permutation(history) if rng.random() < 0.5 else history), y)
        formula = g_formula(term, history)
        holds = doable.verify(proof_of(term, "g-formula", formula, history=history), parse(diagram.text()))
        verdicts[holds] += 1
        if holds:
            world = World(diagram, rng, 2)
            truth = probability_under(world, rules, {y: 1})
            assert value_of(formula, world, rules, {}) == pytest.approx(truth), (term, history, diagram.text())
    assert min(verdicts[True], verdicts[False]) > 20


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ("P(Y | do(X := 1 - X))", "variable that it sets"),
        ("P(Y | do(X := M))", "effect"),
        ("P(Y | do(X := Z), M)", "condition"),
    ],
)
def test_the_definition_of_a_policy_has_its_limits(asked, message):
    term = read_text(asked)
    assert message in doable.find_flaw(proof_of(term, "policy", by_definition(term)), parse("Z -> X -> M -> Y"))


def test_the_diagram_says_nothing_of_a_policy():
    graph = parse("X -> Y; Z -> Y")
    first, second, *_ = ask("P(Y | do(X := Z))", graph).proof
    blind = read_text(str(second.expression).replace("(X | Z)", "(X)"))
    separation = doable.Separation(frozenset("X"), frozenset("Z"), *[frozenset()] * 3)
    assert doable.find_flaw([first, second, doable.Step("rule 1", blind, separation)], graph).startswith("line 2")
