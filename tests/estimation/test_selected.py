"""Selected samples, cases and controls, and several studies: numbers, and the refusal of bad populations."""

import json
from itertools import product

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.special import expit

import doable
from doable import DoableError, Study, Table
from doable.cli import main

ATE = "ATE(X -> Y)"
VOLUNTEERS = doable.parse("Z -> {X Y S}; X -> Y; S [selected]")
CASES = doable.parse("Z -> {X Y}; X -> Y -> S; S [selected]")


def coin(rng, chance):
    return 1.0 * (rng.random(len(chance)) < chance)


def population():
    """Every combination of states, with its count. The odds ratio is 3 at each Z."""
    rows = pd.DataFrame(product([0, 1], repeat=3), columns=list("ZXY"))
    treated, risk = 0.3 + 0.4 * rows.Z, expit(-3 + rows.Z + np.log(3) * rows.X)
    shares = np.where(rows.Z, 0.4, 0.6) * np.where(rows.X, treated, 1 - treated) * np.where(rows.Y, risk, 1 - risk)
    return rows.assign(n=1e9 * shares)


def truth(question):
    return doable.ask(question, doable.parse("Z -> {X Y}; X -> Y"), population(), counts="n").value


def selected(variable, **keywords):
    rows = population()
    return Table(rows.assign(n=rows.n * np.where(rows[variable], 0.9, 0.05)), counts="n", **keywords)


def cohort(rng, n, shift=0.0, randomised=False):
    z, u = rng.normal(shift, 1, n), rng.normal(size=n)
    x = coin(rng, np.full(n, 0.5) if randomised else expit(z))
    return pd.DataFrame({"Z": z, "X": x, "Y": x * (1 + z) + z + u})


def near(answer, value, widest):
    return abs(answer.value - value) < 3.3 * answer.se and np.ptp(answer.interval) < widest


@pytest.mark.parametrize("question", [ATE, "RR(X -> Y)", "ATT(X -> Y)", "P(Y=1)"])
def test_known_shares_undo_selection_exactly(question):
    prevalence = truth("P(Y=1)")
    assert doable.ask(question, CASES, selected("Y", population={"Y=1": prevalence})).value == approx(truth(question))
    census = Table(population()[["Z", "n"]].groupby("Z").sum().reset_index(), counts="n")
    for known in ({"Z=1": 0.4}, census):
        assert doable.ask(question, VOLUNTEERS, selected("Z", population=known)).value == approx(truth(question))


def test_cases_and_controls_give_an_odds_ratio_and_no_risk():
    answer = doable.ask("OR(X -> Y | Z=1)", CASES, selected("Y"))
    assert answer.value == approx(3) and answer.arms is None and doable.verify(answer.proof, CASES)
    assert doable.ask("OR(X -> Y | Z)", CASES, selected("Y"), assume="linear").value == approx(3)
    risk = doable.ask("RR(X -> Y)", CASES, selected("Y"))
    assert risk.status == "not_identifiable" and risk.value is None
    assert [advice.variables for advice in risk.witness.advice if advice.kind == "population"] == [("Y",)]


def test_matched_pairs_give_the_ratio_of_the_discordant_ones():
    pairs = [(1, 0)] * 60 + [(0, 1)] * 20 + [(1, 1)] * 30 + [(0, 0)] * 50
    rows = pd.DataFrame({"Set": np.repeat(range(160), 2), "X": np.ravel(pairs), "Y": [1, 0] * 160})
    graph = doable.parse("Set -> {X Y S}; X -> Y -> S; S [selected]")
    for assume in ((), "linear"):
        answer = doable.ask("OR(X -> Y | Set)", graph, rows, assume=assume)
        assert answer.value == approx(3)
        assert np.log(answer.interval) == approx(
            np.log(3) + 1.96 * (1 / 60 + 1 / 20) ** 0.5 * np.array([-1, 1]), abs=0.03
        )


def test_an_odds_ratio_keeps_the_rows_that_lack_a_confounder(rng):
    z = rng.normal(size=60_000)
    x = coin(rng, expit(z))
    rows = pd.DataFrame({"Z": z, "X": x, "Y": coin(rng, expit(z + x - 4))})
    rows = rows[coin(rng, np.where(rows.Y, 1, 0.06)) == 1]
    rows["Z"] = rows.Z.mask(coin(rng, 0.1 + 0.5 * rows.X * rows.Y) == 1)
    answer = doable.ask("log(OR(X -> Y | Z))", CASES, rows, assume="linear")
    assert near(answer, 1, 0.4) and answer.n == len(rows)


def test_volunteers_with_gaps_and_a_census_with_gaps(rng):
    rows = cohort(rng, 8000)
    rows = rows[coin(rng, expit(rows.Z)) == 1]
    rows["Z"] = rows.Z.mask(coin(rng, expit(rows.Y - 3)) == 1)
    census = cohort(rng, 8000)[["Z", "X"]]
    census["Z"] = census.Z.mask(coin(rng, 0.5 * census.X) == 1)
    assert near(doable.ask(ATE, VOLUNTEERS, Table(rows, population=census)), 1, 0.45)


@pytest.mark.parametrize(
    ("known", "message"),
    [
        ({"Z=1": 1.2}, "from 0 to 1"),
        ({"Z=1": 0.7, "Z=0": 0.7}, "add up to 1.4"),
        ({"Z=1": 0}, "leave nothing"),
        ({"W=1": 0.5}, "W"),
        ({"Z>0": 0.5}, "share of the population is of states"),
        (pd.DataFrame({"Age": [1, 2]}), "no column for any of"),
        ({"X=1": 0.5}, "needs the distribution of Z"),
    ],
)
def test_a_bad_population(known, message):
    with pytest.raises(DoableError, match=message):
        doable.ask(ATE, VOLUNTEERS, selected("Z", population=known))


def test_a_population_without_selection_is_refused():
    with pytest.raises(DoableError, match="how the sample was selected"):
        doable.ask(ATE, doable.parse("Z -> {X Y}; X -> Y"), selected("Z", population={"Z=1": 0.4}))


def test_a_trial_is_carried_to_another_population(rng, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    cohort(rng, 3000, 0.6, randomised=True).to_csv("trial.csv", index=False)
    cohort(rng, 5000)[["Z"]].to_csv("target.csv", index=False)
    doable.save(graph := doable.parse("Z -> {X Y}; X -> Y; X <-> Y"), "g.dag")
    trial = Study("X", "trial.csv", population="trial", differs="Z")
    answer = doable.ask(ATE, graph, "target.csv", experiments=[trial])
    assert near(answer, 1, 0.3) and [flow.used for flow in answer.flows] == [5000, 3000]
    assert (
        main(["ask", ATE, "g.dag", "target.csv", "--study", "trial.csv; do=X; population=trial; differs=Z", "--json"])
        == 0
    )
    assert json.loads(capsys.readouterr().out)["value"] == approx(answer.value)
    assert main(["ask", ATE, "g.dag", "target.csv", "--study", "trial.csv; doo=X"]) == 2
    assert "did you mean do?" in capsys.readouterr().err


def test_two_studies_each_give_a_part(rng):
    def units(n, randomised):
        u = rng.normal(size=n)
        x = coin(rng, np.full(n, 0.5) if randomised else expit(u))
        m = x + u + rng.normal(size=n)
        return pd.DataFrame({"X": x, "M": m, "Y": 2 * m + rng.normal(size=n)})

    trial, graph = Study("X", units(3000, True)[["X", "M"]]), doable.parse("X -> M -> Y; X <-> M")
    assert near(doable.ask(ATE, graph, units(3000, False)[["M", "Y"]], experiments=[trial]), 2, 0.55)


def test_a_share_and_a_census_on_the_command_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    selected("Z").source.to_csv("rows.csv", index=False)
    pd.DataFrame({"Z": [0, 1], "people": [6e8, 4e8]}).to_csv("census.csv", index=False)
    doable.save(VOLUNTEERS, "g.dag")
    for known in ("Z=1:0.4", "census.csv; counts=people"):
        assert main(["ask", ATE, "g.dag", "rows.csv", "--counts", "n", "--population", known, "--json"]) == 0
        assert json.loads(capsys.readouterr().out)["value"] == approx(truth(ATE))


def test_a_report_names_the_census(tmp_path):
    pd.DataFrame({"Z": [0, 0, 0, 1, 1] * 20}).to_csv(tmp_path / "census.csv", index=False)
    doable.write_report(tmp_path / "page.html", ATE, VOLUNTEERS, selected("Z", population=tmp_path / "census.csv"))
    page = (tmp_path / "page.html").read_text()
    assert page.count("census.csv") == 2 and str(tmp_path) not in page
