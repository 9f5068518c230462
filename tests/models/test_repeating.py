"""Structural models that repeat."""

import json

import numpy as np
import pytest
from policies import COHORT

import doable
from doable import DoableError, ask, parse

DOSES = "L[t] := 0.5*L[t-1] + A[t-1] + Normal(0, 1); A[t] := 0.3*L[t] + Normal(1, 1); S[t] := L[t] + 2*A[t] + t"
WORDED = """A[t] := 'on' if Bernoulli(0.2 + 0.6*(A[t-1] == 'on')) else 'off'
S[t] := S[t-1] + (A[t] == 'on') - (A[t] == 'off')"""


def risk(times, treated, t=0, w=None, last=(0, 0)):
    """The risk in COHORT. `treated` gives the chance of treatment from its natural chance, L[t] and A[t-1]."""
    if w is None:
        return sum(risk(times, treated, w=w) for w in (0, 1)) / 2
    total, high = 0, 0.2 + 0.3 * last[0] + 0.3 * w - 0.15 * last[1]
    for level, dose in np.ndindex(2, 2) if t < times else ():
        on = treated(0.2 + 0.4 * level + 0.2 * last[1], level, last[1])
        hazard = 0.1 + 0.2 * level - 0.08 * dose
        later = risk(times, treated, t + 1, w, (level, dose))
        total += (high if level else 1 - high) * (on if dose else 1 - on) * (hazard + (1 - hazard) * later)
    return total


STRATEGIES = {
    "1": lambda natural, level, before: 1,
    "L[t] or A[t-1]": lambda natural, level, before: level or before,
    "Bernoulli(0.3)": lambda natural, level, before: 0.3,
    "A[t] and Bernoulli(0.5)": lambda natural, level, before: natural / 2,
    "A[t]": lambda natural, level, before: natural,
}


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_strategy_has_its_true_risk(strategy):
    model, truth = parse(COHORT), risk(3, STRATEGIES[strategy])
    assert ask(f"P(Y[2]=1 | do(A[t] := {strategy}))", model).value == pytest.approx(truth)
    changed = doable.intervene(model, {"A[t]": strategy})
    assert ask("P(Y[2]=1)", parse(str(changed))).value == pytest.approx(truth)
    rows = doable.sample(model, 20_000, {"A[t]": strategy, "C[t]": 0}, times=3)
    assert rows.Y.sum() / 20_000 == pytest.approx(truth, abs=0.012)


def test_a_curve_and_a_contrast():
    curve = ask("P(Y[t]=1 | do(A[t]=1))", model := parse(COHORT)).value
    assert curve.index.tolist() == list(range(10))
    assert curve[:4].tolist() == pytest.approx([risk(k, STRATEGIES["1"]) for k in range(1, 5)])
    answer = ask("RR(A[t] -> Y[1])", model)
    assert answer.value == pytest.approx(risk(2, STRATEGIES["1"]) / risk(2, lambda *_: 0))
    assert doable.verify(answer.proof, model)


def test_shifts_add_up_over_time_and_over_interventions():
    model = parse(DOSES)
    assert ask("E[S[1] | do(A[t]=1)]", model).value == pytest.approx(4)
    shift = 1 + 2 * (0.3 + 1)
    assert ask("E[S[1] | do(A[t] := A[t] + 1)] - E[S[1]]", model).value == pytest.approx(shift)
    twice = doable.intervene(doable.intervene(model, {"A[t]": "A[t] + 0.25"}), {"A[t]": "A[t] + 0.75"})
    assert ask("E[S[1]]", twice).value - ask("E[S[1]]", model).value == pytest.approx(shift)


def test_competing_events_exclude_each_other():
    model = parse("D[t] [event] := Bernoulli(0.2); Y[t] [event] := Bernoulli(0.1)")
    assert ask("P(Y[1]=1)", model).value == pytest.approx(0.08 + 0.72 * 0.08)
    assert ask("P(Y[1]=1 | do(D[t]=0))", model).value == pytest.approx(0.19)
    assert (doable.sample(model, 500).groupby("id")[["D", "Y"]].sum().sum(axis=1) <= 1).all()


def test_worded_states_repeat():
    model = parse(WORDED)
    assert ask("P(A[1]=on)", model).value == pytest.approx(0.32)
    assert ask("E[S[2] | do(A[t]=on)]", model).value == 3
    assert ask("E[S[2] | do(A[t] := 'off' if A[t-1] == 'on' else 'on')]", model).value == 1
    rows = doable.sample(model, 2, {"A[t]": "off"}, times=2)
    assert rows.S.tolist() == [-1, -2, -1, -2] and rows.A.cat.categories.tolist() == ["on", "off"]


def test_a_sample_is_a_long_table_that_estimate_takes():
    rows = doable.sample(model := parse(COHORT), 4000, times=3)
    assert list(rows) == ["id", "time", "W", "L", "A", "C", "Y"]
    last = rows.groupby("id").tail(1)
    assert ((last.time == 2) | (last.C == 1) | (last.Y == 1)).all() and rows.Y.sum() == last.Y.sum()
    assert rows.Y.isna().equals(rows.C == 1)
    answer = doable.estimate("P(Y[2]=1 | do(A[t]=1))", model.graph, doable.Table(rows, id="id", time="time"))
    assert abs(answer.value - risk(3, STRATEGIES["1"])) < 3 * answer.se < 0.08


@pytest.mark.parametrize("suffix", ["doable", "scm"])
@pytest.mark.parametrize("text", [COHORT, DOSES, WORDED, '"my dose"[t] := "my dose"[t-2] + Normal(0, 1)'])
def test_a_model_saves_and_loads(text, suffix, tmp_path):
    doable.save(model := parse(text), path := tmp_path / f"model.{suffix}")
    assert doable.sample(path, 20, times=4).equals(doable.sample(model, 20, times=4))


@pytest.mark.parametrize("suffix", ["doable", "dag", "dot", "gml"])
def test_a_diagram_saves_and_loads(suffix, tmp_path):
    graph = parse(f"{parse(COHORT).graph}\nlatent U[t]; U[t-1] -> L[t]; L[t-2] <-> Y[t]")
    doable.save(graph, path := tmp_path / f"diagram.{suffix}")
    assert doable.load(path) == graph and doable.load(path).marked("event") == {"Y[t]"}


def test_only_what_repeats_needs_the_second_version_of_the_format(tmp_path):
    for text, version in ((COHORT, 2), ("A[t-1] -> A[t]", 2), ("X := Normal(0, 1)", 1), ("X -> Y", 1)):
        doable.save(parse(text), path := tmp_path / "model.doable")
        assert json.loads(path.read_text())["version"] == version


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("A[t] := A[t+1]", "backwards in time"),
        ("A[t] -> A[t-1]", r"A\[t\] -> A\[t-1\] points backwards"),
        ("A[t] -> B[t]; B[t-1] -> A[t-1]", "cycle"),
        ("A -> A[t]", "both fixed and repeated"),
        ("A[t] := Normal(0, 1); W := A[t]", "W is fixed"),
        ("A[t] := Normal(0, 1); A[t-1] := 2", r"define A\[t\]"),
        ("A[t] := Normal(0, 1); A[0] := 2", "can read t"),
        ("Y [event] := Bernoulli(0.1)", "marks a variable that repeats"),
        ("Y[t] [event]; Y[t] [censoring]", "keep one"),
    ],
)
def test_what_cannot_repeat_is_refused(text, message):
    with pytest.raises(DoableError, match=message):
        parse(text)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: ask("P(Y=1)", model), "say when"),
        (lambda model: ask("P(Y[-1]=1)", model), "no time -1"),
        (lambda model: ask("P(Y[2]=1 | do(A[t] := L[t+1]))", model), "future"),
        (lambda model: ask("P(Y[2]=1 | do(A[t] := Y[t]))", model), "reads an effect"),
        (lambda model: ask("E[L[2]]", model), "does not exist for a unit"),
        (lambda model: doable.sample(model, 5, times=0), "from 1 to"),
        (lambda model: doable.sample(model, 5, {"A[t]": "maybe"}), "no state maybe"),
        (lambda model: doable.sample(model, 5, {"A[1]": 1}), "at every time"),
        (lambda model: doable.counterfactuals(model, {"W": 1}, {"A[0]": 1}), "unroll"),
    ],
)
def test_a_call_that_makes_no_sense_over_time_is_refused(call, message):
    with pytest.raises(DoableError, match=message):
        call(parse(COHORT))
