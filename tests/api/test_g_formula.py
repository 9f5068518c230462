"""The short g-formula is evaluated as it is printed, and must give what the model does."""

import re
from functools import cache
from itertools import product
from math import prod

import pytest

import doable
from doable.algebra.expression import Addition, Negation, Number, Probability, Product, Sum, Value
from doable.algebra.shorthand import ProductOverTime
from doable.api.results.g_formula import g_formula

COMMON = """
W := Bernoulli(0.4)
latent U; U := Bernoulli(0.5)
L[t] := Bernoulli(0.2 + 0.2*L[t-1] - 0.1*A[t-1] + 0.1*W + 0.3*U)
A[t] := Bernoulli(0.2 + 0.4*L[t] + 0.2*A[t-1] + 0.1*W)
"""
CHANCE = "Bernoulli(0.2 + 0.2*L[t] - 0.15*A[t] + 0.3*U + 0.1*W)"
MODELS = {"event": COMMON + f"Y[t] [event] := {CHANCE}", "measurement": COMMON + f"Y[t] := {CHANCE}"}
VISITS = doable.parse("W -> L[t] -> {A[t] C[t] Y[t]}; A[t] -> Y[t]; A[t-1] -> L[t]; Y[t] [event]; C[t] [censoring]")
NODES = ["W", *(f"{v}[{t}]" for t in range(3) for v in "LAY")]


@cache
def joint():
    """Give the observed distribution, which is the same for both models among units that have had no event."""
    table = doable.ask(f"P({', '.join(NODES)})", doable.parse(MODELS["measurement"])).value
    return table.reorder_levels(NODES)


@cache
def margin(variables):
    return joint().groupby(list(variables)).sum().to_dict()


def chance(states):
    cells = tuple(states.values())
    return margin(tuple(states)).get(cells if len(cells) > 1 else cells[0], 0) if states else 1


def each(name):
    span = re.fullmatch(r"(.*)\[(\d+)\.\.(\d+)\]", name)
    return [f"{span[1]}[{t}]" for t in range(int(span[2]), int(span[3]) + 1)] if span else [name]


def time_of(name):
    return int(name[-2]) if name.endswith("]") else -1


def evaluated(equation, policy, letter):
    """Read a formula by its own remarks."""
    listed = re.findall(r"([A-Z](?:\[[\d.]+\])?)(?:=(\w))?", equation.remarks[0])
    past = [(v, state or None) for name, state in listed for v in each(name)]

    def value(node, world, t):
        def states(events):
            named = ((v.replace("[t]", f"[{t}]"), state) for v, state in events)
            return {v.replace("*", ""): world[v] if s is None else letter if s == "a" else int(s) for v, s in named}

        match node:
            case Number(number):
                return number
            case Negation((operand,)):
                return -value(operand, world, t)
            case Addition(parts) | Product(parts):
                return (sum if isinstance(node, Addition) else prod)(value(part, world, t) for part in parts)
            case Sum(over, body):
                ranges = {v: (0, 1) if s is None else (int(s),) for name, _, s in over for v in each(name)}
                return sum(value(body, dict(zip(ranges, cells, strict=True)), t) for cells in product(*ranges.values()))
            case ProductOverTime(first, last, body):
                return prod(value(body, world, t) for t in range(int(first), int(last) + 1))
            case Value(name) if name.startswith("g("):
                t = t if "[t]" in name else time_of(name[:-1])
                return abs(1 - world[f"A[{t}]"] - policy(world, t))
            case Value(name):
                return world[name]
            case Probability(targets, given):
                targets = states((v, s) for v, _, s in targets)
                conditions = [(v, s) for v, _, s in given if v != "past"]
                if len(conditions) < len(given):
                    conditions += [(v, s) for v, s in past if time_of(v) < max(map(time_of, targets))]
                return chance(states(conditions) | targets) / chance(states(conditions))

    return value(equation.formula, {}, None)


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize(
    ("question", "policy"),
    [
        ("P(Y[2]=1 | do(A[t]=1))", None),
        ("P(Y[2]=0 | do(A[0]=1, A[1]=0, A[2]=0), W=1)", None),
        ("E[Y[2] | do(A[1]=1)]", None),
        ("E[Y[2] | do(A[t] := L[t])]", lambda world, t: world[f"L[{t}]"]),
        ("P(Y[2]=1 | do(A[t] := Bernoulli(0.3)))", lambda world, t: 0.3),
        ("P(Y[2]=1 | do(A[t] := A[t] * L[t]))", lambda world, t: world[f"A*[{t}]"] * world[f"L[{t}]"]),
    ],
)
def test_the_product_gives_the_truth(kind, question, policy):
    model = doable.parse(MODELS[kind])
    (equation,) = g_formula(doable.ask(question, model.graph)).equations
    assert evaluated(equation, policy, None) == pytest.approx(doable.ask(question, model).value, abs=1e-9)


def test_two_arms_share_one_equation():
    model = doable.parse(MODELS["event"])
    outline, (equation,) = g_formula(doable.ask("ATE(A[t] -> Y[2])", model.graph))
    assert str(outline) == "E[Y[2] | do(A[t]=1)] - E[Y[2] | do(A[t]=0)]"
    difference = evaluated(equation, None, 1) - evaluated(equation, None, 0)
    assert difference == pytest.approx(doable.ask(str(outline), model).value)


def test_printing_many_times_is_short_and_builds_no_long_formula():
    answer = doable.ask("P(Y[59]=1 | do(A[t] := L[t] > 0))", VISITS)
    assert len(str(answer)) < 600 and "prod[t=0..59]" in str(answer) and "C[0..58]=0" in str(answer)
    assert "_grounds" not in vars(answer)
    assert "∏" in answer._repr_mimebundle_()["text/html"]


def test_competing_events_are_summed_over():
    graph = doable.parse("A[t] -> D[t] -> Y[t]; A[t] -> Y[t]; Y[t] [event]; D[t] [event]")
    text = str(doable.ask("P(Y[4]=1 | do(A[t]=1))", graph))
    assert "= sum[D[0..4], Y[0..3], Y[4]=1](" in text and "after an event" in text


def test_another_formula_has_spans_and_no_letter():
    graph = doable.parse("A[t] -> M[t] -> Y[t]; A[t] <-> Y[t]; M[t-1] -> M[t]; Y[t-1] -> Y[t]")
    answer = doable.ask("P(Y[4]=1 | do(A[t]))", graph)
    assert g_formula(answer) is None
    assert "M[0..4]" in str(answer) and "Z" not in str(answer) and "for any state" not in str(answer)
    assert "with A[t] at the same state at all times" in str(answer)


@pytest.mark.parametrize(("policy", "remark"), [("Z > 0", "with P@ for"), ("X + 1", "with := in a condition")])
def test_a_policy_in_a_formula_is_explained(policy, remark):
    answer = doable.ask(f"E[Y | do(X := {policy})]", doable.parse("Z -> {X Y}; X -> Y"))
    assert remark in str(answer) and remark in answer._repr_mimebundle_()["text/html"]
    assert policy.replace(">", r"\textgreater{}") in answer.to_dict()["latex"]
