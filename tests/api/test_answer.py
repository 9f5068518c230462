"""What an answer from data holds besides its number."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.stats import norm
from sklearn.linear_model import LinearRegression

import doable

ATE, RISK_RATIO = "ATE(X -> Y)", "P(Y=1 | do(X=1)) / P(Y=1 | do(X=0))"
MODEL = doable.parse("""Z := Normal(0, 1); K := Bernoulli(0.5); X := Bernoulli(logistic(Z - 0.5))
Y := 0.2*X + X*K + Z + Normal(0, 1)""")


@pytest.fixture
def rows():
    return doable.sample(MODEL, 800).set_axis([f"id{i % 700}" for i in range(800, 0, -1)])


def two_by_two(*counts):
    return doable.Table(pd.DataFrame({"X": [1, 1, 0, 0], "Y": [1, 0, 1, 0], "n": counts}), counts="n")


def test_the_figures_agree_with_each_other(rows):
    answer = doable.ask("ATE(X -> Y | K=0)", MODEL.graph, rows)
    assert np.ptp(answer.interval) == approx(2 * 1.959964 * answer.se, rel=0.05)
    assert answer.p_value == approx(2 * norm.sf(abs(answer.value) / answer.se), rel=0.2)
    assert answer.arms[1] - answer.arms[0] == approx(answer.value)
    means = rows[rows.K == 0].groupby("X").Y.mean()
    assert answer.crude == approx(means[1] - means[0])
    assert answer.to_frame().iloc[0].tolist() == [answer.value, answer.se, *answer.interval]
    plain = json.loads(json.dumps(answer.to_dict(), allow_nan=False))
    assert (plain["se"], plain["n"], plain["arms"][0]["states"]) == (answer.se, 800, {"X": 1})


def test_open_variables_give_a_row_for_each_cell(rows):
    answer = doable.ask("ATE(X -> Y | K)", MODEL.graph, rows)
    frame = answer.to_frame()
    assert list(frame) == ["value", "se", "low", "high"] and frame.index.name == "K"
    assert (answer.arms[1] - answer.arms[0]).tolist() == approx(frame.value.tolist())
    assert answer.p_value[1] < 0.001 and answer.rows["score[K=1]"].mean() == approx(answer.value[1])
    assert doable.ask("P(K)", MODEL).to_frame().value.tolist() == approx([0.5, 0.5])


@pytest.mark.parametrize("question", [ATE, RISK_RATIO, f"1 - {RISK_RATIO}", "100 * ATT(X -> Y) + 3"])
def test_the_p_value_is_the_level_at_which_the_interval_reaches_no_effect(question):
    graph, table = doable.parse("X -> Y"), two_by_two(30, 70, 18, 82)
    answer = doable.ask(question, graph, table)
    null = doable.ask(question, graph, two_by_two(30, 70, 30, 70)).value
    ends = doable.ask(question, graph, table, level=1 - answer.p_value).interval
    assert 0.03 < answer.p_value < 0.08 and min(abs(end - null) for end in ends) < 1e-6


@pytest.mark.parametrize("question", ["P(Y=1 | do(X=1))", "P(Y=1 | X=1)", "PN(X -> Y)"])
def test_only_a_contrast_has_a_p_value(question):
    assume = ["monotone"] * question.startswith("PN")
    assert doable.ask(question, doable.parse("X -> Y"), two_by_two(30, 70, 18, 82), assume=assume).p_value is None


@pytest.mark.parametrize("options", [{}, {"method": "ipw"}, {"assume": "linear"}, {"counts": "n"}])
def test_rows_keep_their_identity(options, rows):
    rows = rows.assign(Z=rows.Z.mask(np.arange(800) % 40 == 3), Y=rows.Y.mask(np.arange(800) % 40 == 5))
    rows["n"] = np.arange(800) % 3 if "counts" in options else 1
    answer = doable.ask(ATE, MODEL.graph, rows, **options)
    found, used = answer.rows, (rows.n > 0).to_numpy()
    assert found.index.equals(rows.index) and found.used.tolist() == used.tolist() and answer.n == rows.n[used].sum()
    assert np.average(found.score[used], weights=rows.n[used]) == approx(answer.value)
    assert found[~used].drop(columns="used").isna().all(axis=None)
    if "assume" not in options:
        assert found.propensity.corr(rows.Z) > 0.9
        assert (found.weight[used] == 0).tolist() == rows.Y[used].isna().tolist()


def test_a_rule_holds_at_every_node():
    graph, harmless = doable.parse("X -> Y"), two_by_two(100, 900, 500, 500)
    for question in ("PN(X -> Y)", "100 * PN(X -> Y)", "1 - PS(X -> Y)", "ATE(X -> Y) + PNS(X -> Y)"):
        for answer in (
            doable.ask(question, graph, harmless, assume="monotone"),
            doable.ask(question, doable.fit(graph, harmless), assume="monotone"),
        ):
            assert answer.value is None and "monotonicity_refuted" in [note.code for note in answer.notes]
    barely = doable.ask("100 * PN(X -> Y)", graph, two_by_two(49, 51, 50, 50), assume="monotone")
    assert barely.value == barely.interval[0] == 0 < barely.interval[1] < 100


@pytest.mark.parametrize("scale", [1e160, 1e-160])
@pytest.mark.parametrize(
    ("question", "diagram", "options"),
    [
        (ATE, "Z -> {X Y}; X -> Y", {}),
        (ATE, "K -> {X Y}; X -> Y", {}),
        (ATE, "Z -> {X Y}; X -> Y", {"method": "ipw"}),
        (ATE, "Z -> {X Y}; X -> Y", {"assume": "linear"}),
        (ATE, "Z -> X -> Y; X <-> Y", {"assume": "linear"}),
        (ATE, "X -> Z -> Y; X <-> Y", {}),
        (ATE, "X -> Z -> Y; X <-> Y", {"assume": "linear"}),
        ("LATE(X -> Y by S)", "S -> X -> Y; X <-> Y", {}),
    ],
)
def test_the_outcomes_unit_does_not_matter(question, diagram, options, scale, rows):
    graph, rows = doable.parse(diagram), rows.assign(S=(rows.Z > 0) * 1)
    plain, scaled = (doable.ask(question, graph, rows.assign(Y=rows.Y * unit), **options) for unit in (1, scale))
    assert np.array([scaled.value, *scaled.interval]) / scale == approx([plain.value, *plain.interval], rel=1e-4)


def test_sensitivity_and_the_report_fit_nothing_again(rows, tmp_path):
    fits = []

    class Counted(LinearRegression):
        def fit(self, X, y, sample_weight=None):
            fits.append(len(X))
            return super().fit(X, y, sample_weight)

    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    answer = doable.ask(ATE, MODEL.graph, path, learner=Counted())
    once = len(fits)
    doable.write_report(tmp_path / "out.html", ATE, MODEL.graph, path, learner=Counted(), sensitivity=True)
    path.unlink()
    assert doable.sensitivity(answer).benchmarks["Z"].bias > 0.2 and doable.draw(answer, show="balance")
    assert len(answer.rows) == 800 and len(fits) == 2 * once


def test_an_answer_passes_between_processes_without_its_data(rows):
    answer = doable.ask(ATE, MODEL.graph, rows)
    copy = pickle.loads(pickle.dumps(answer))
    assert str(copy) == str(answer) and copy.rows.equals(answer.rows) and copy.fit is None


def test_the_number_and_its_warnings_come_first(rng):
    names = [f"Z{i}" for i in range(6)]
    rows = pd.DataFrame(rng.normal(size=(300, 7)), columns=[*names, "Y"]).assign(X=rng.integers(2, size=300))
    rows.loc[0, "Y"] = np.nan
    lines = str(doable.ask(ATE, doable.parse(f"{{{' '.join(names)}}} -> {{X Y}}; X -> Y"), rows)).splitlines()
    assert lines[0].startswith("ATE(X -> Y) = ") and lines[3].startswith("Warnings     1 row lacks")
    assert "Formula      sum[Z](E[Y | X=1, Z] * P(Z)) - sum[Z](E[Y | X=0, Z] * P(Z))" in lines
