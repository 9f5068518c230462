"""`do(X := ...)` in each kind of model, against enumeration and known values."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from oracle import World, question, random_diagram, split
from policies import probability_under, random_rule, setting

import doable
from doable import DoableError, ask, parse

LINEAR = "Z := Normal(0, 1); X := Z + Normal(1, 1); M := 3*X + Normal(0, 1); Y := 2*X + Z + M + Normal(0, 1)"
WORDED = """Age := 'old' if Bernoulli(0.4) else 'young'
Drug := 'pill' if Bernoulli(0.2 + 0.5*(Age == 'old')) else 'none'
Y := Bernoulli(0.1 + 0.4*(Drug == 'pill') + 0.2*(Drug == 'none')*(Age == 'old'))"""


def random_case(rng, confounding):
    diagram = random_diagram(rng, int(rng.integers(3, 6)), 0.6, confounding)
    y, world = diagram.nodes[-1], World(diagram, rng, 2)
    treatments, given = split(rng, diagram.nodes[:-1], int(rng.integers(1, 3)), rng.random() < 0.4)
    rules = {v: random_rule(rng, v, diagram.nodes[: diagram.nodes.index(v)], rng.random() < 0.5) for v in treatments}
    given = dict.fromkeys(given, 0)
    asked = f"P({y}=1 | {', '.join([setting(rules), *(f'{v}=0' for v in given)])})"
    return world, rules, given, asked, probability_under(world, rules, {y: 1}, given)


def test_a_network_and_its_structural_model_give_a_policy_its_true_value(rng, rounds, tmp_path):
    for _ in range(rounds(25)):
        world, rules, given, asked, truth = random_case(rng, 0.2)
        (tmp_path / "world.bif").write_text(world.bif())
        network = doable.load(tmp_path / "world.bif")
        for model in (network, doable.to_structural(network)):
            assert ask(asked, model).value == pytest.approx(truth), asked
            changed = doable.intervene(model, {v: f"({rule.text})" for v, rule in rules.items()})
            plain = question({world.diagram.nodes[-1]: 1}, given)
            assert ask(plain, changed).value == pytest.approx(truth)


def test_a_fitted_model_gives_the_true_value_of_a_policy_that_its_diagram_identifies(rng, rounds):
    seen = Counter()
    for _ in range(rounds(30)):
        world, _, _, asked, truth = random_case(rng, 0.15)
        graph = parse(world.diagram.text())
        try:
            answer = ask(asked, doable.fit(graph, world.counts(), counts="count"))
        except DoableError as error:
            assert graph.bidirected and "cannot be a condition" in str(error)
            continue
        seen[answer.value is None] += 1
        if answer.value is not None:
            assert answer.value == pytest.approx(truth, abs=1e-6), (asked, str(graph))
        elif answer.bounds:
            assert answer.bounds[0] - 1e-6 <= truth <= answer.bounds[1] + 1e-6
    assert seen[False] > 15 and seen[True]


@pytest.mark.parametrize(
    ("asked", "truth"),
    [
        ("E[Y | do(X := X + 1)] - E[Y]", 5),
        ("E[Y | do(X := 0.5*X, M := M - X)]", 2),
        ("E[Y | do(X := 2*Z), Z=1]", 11),
        ("E[Y | do(X := Normal(3, 1), M=0)]", 6),
        ("E[Y | do(X := Z > 0)]", 2.5),
        ("E[Y | do(X := X)]", 5),
        ("E[{Y - M} | do(X := X + 1)]", 4),
    ],
)
def test_policies_in_a_linear_model(asked, truth):
    assert ask(asked, parse(LINEAR)).value == pytest.approx(truth, abs=0.02)


@pytest.mark.parametrize("mechanisms", ["linear", "nonlinear"])
def test_a_shift_in_a_fitted_model(mechanisms):
    world = parse(LINEAR)
    fitted = doable.fit(world.graph, rows := doable.sample(world, 3000), mechanisms=mechanisms)
    assert ask("E[Y | do(X := X + 0.2)] - E[Y]", fitted).value == pytest.approx(1, abs=0.1)
    moved = doable.counterfactuals(fitted, rows[:50], {"X": "X + 0.2"})
    assert (moved.Y - rows.Y[:50]).mean() == pytest.approx(1, abs=0.1)


def test_a_policy_with_worded_states():
    model, rule = parse(WORDED), "'pill' if Age == 'old' else Drug"
    truth = 0.4 * 0.5 + 0.6 * (0.1 + 0.4 * 0.2)
    for kind in (model, doable.to_network(model)):
        assert ask(f"P(Y=1 | do(Drug := {rule}))", kind).value == pytest.approx(truth)
        rows = doable.sample(kind, 500, do={"Drug": rule})
        assert set(rows.Drug[rows.Age == "old"]) == {"pill"} and set(rows.Drug) == {"pill", "none"}
    unit = doable.counterfactuals(model, {"Age": "old", "Drug": "none", "Y": 1}, {"Drug": rule})
    assert np.allclose(unit[["Drug=pill", "Y"]], 1)


def test_each_row_keeps_its_noise_under_a_policy():
    model = parse(LINEAR)
    rows = doable.sample(model, 20)
    moved = doable.counterfactuals(model, rows, {"M": "M - X", "X": "X + Z"})
    x = rows.X + rows.Z
    m = rows.M + 3 * rows.Z - x
    expected = rows.assign(X=x, M=m, Y=rows.Y + 2 * rows.Z + m - rows.M)
    pd.testing.assert_frame_equal(moved, expected)
    both = doable.counterfactuals(model, rows, {"X": np.arange(20), "M": "M + 1"})
    assert np.allclose(both.M, rows.M + 3 * (np.arange(20) - rows.X) + 1)
    lottery = doable.counterfactuals(model, rows[:2], {"X": "Bernoulli(0.25)"})
    assert np.allclose(lottery.Y, rows.Y[:2] + 5 * (0.25 - rows.X[:2]), atol=0.1)


def test_a_shift_beyond_the_data_of_a_fit_gets_no_value():
    world = parse("X := Normal(0, 1); Y := X**2 + Normal(0, 1)")
    fitted = doable.fit(world.graph, rows := doable.sample(world, 500))
    assert ask("E[Y | do(X := X + 50)]", fitted).value is None
    with pytest.raises(DoableError):
        doable.counterfactuals(fitted, rows, {"X": "X + 50"})


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ("E[Y | do(X := M)]", "reads an effect"),
        ("E[Y | do(X := Zz)]", "no variable Zz"),
        ("E[Y | X := 1 + Z]", "inside do"),
        ("E[Y[M=0] | do(X := Z)]", "square brackets"),
        ("E[Y | do(X := Z, X := 2*Z)]", "one state"),
    ],
)
def test_a_policy_that_cannot_be_applied_is_refused(asked, message):
    for model in (parse(LINEAR), parse(LINEAR).graph):
        with pytest.raises(DoableError, match=message):
            ask(asked, model)
