"""Cells that are missing at random, cells that do not apply, and the flow of rows."""

import json
import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.special import expit

import doable
from doable import DoableError, Table

ATE = "ATE(X -> Y)"
TRIANGLE = doable.parse("Z -> {X Y}; X -> Y")


def coin(rng, chance):
    return 1.0 * (rng.random(len(chance)) < chance)


def hide(rng, rows, variable, chance):
    return rows.assign(**{variable: rows[variable].mask(coin(rng, np.asarray(chance)) == 1)})


def cohort(rng, n=3000):
    z = rng.normal(size=n)
    x = coin(rng, expit(z))
    return pd.DataFrame({"Z": z, "X": x, "Y": x * (1 + z / 2) + z + rng.normal(size=n)})


def covers(answer, truth, widest):
    low, high = answer.interval
    return abs(answer.value - truth) < 3.3 * answer.se and high - low < widest


def codes(answer):
    return {note.code for note in answer.notes}


@pytest.mark.parametrize("seed", range(8))
def test_gaps_at_random_are_undone_exactly_in_a_whole_population(seed):
    """Each variable in turn hides by those that are always seen, and then a second one by all that is left."""
    rng, names = np.random.default_rng(seed), ["Z", "X", "M", "Y"]
    cells = pd.DataFrame(product([0.0, 1.0], repeat=4), columns=names).assign(n=1e9 * rng.dirichlet(np.full(16, 3)))
    first, second = rng.permutation(names)[:2]
    seen = [v for v in names if v not in (first, second)]
    both = rng.uniform(0.1, 0.5, 4)[cells.groupby(seen).ngroup()]
    one = (1 - both) * rng.uniform(0.1, 0.6, 8)[cells.groupby([*seen, first]).ngroup()]
    parts = [
        cells.assign(n=cells.n * (1 - both - one)),
        cells.assign(n=cells.n * one, **{second: np.nan}),
        cells.assign(n=cells.n * both, **{first: np.nan, second: np.nan}),
    ]
    graph = doable.parse("Z -> {X M Y}; X -> {M Y}; M -> Y")
    for question in (ATE, "RR(X -> Y)", "ATT(X -> Y)", "NIE(X -> Y via M)", "P(Z=1 | Y=1)"):
        truth = doable.ask(question, graph, cells, counts="n").value
        assert doable.ask(question, graph, pd.concat(parts), counts="n").value == approx(truth, abs=1e-6)


@pytest.mark.parametrize("options", [{}, {"method": "ipw"}, {"method": "standardisation"}, {"weights": "w"}])
@pytest.mark.parametrize(("variable", "cause"), [("Z", "Y"), ("X", "Y"), ("Y", "Z")])
def test_any_variable_may_hide_by_another(variable, cause, options, rng):
    rows = cohort(rng).assign(w=rng.uniform(0.5, 2, 3000))
    answer = doable.ask(ATE, TRIANGLE, hide(rng, rows, variable, expit(rows[cause] - 1)), **options)
    assert covers(answer, 1, 0.6) and answer.n == 3000 and answer.rows.used.all()


def test_an_instrument_with_an_outcome_that_hides_the_treatment(rng):
    z, u = coin(rng, np.full(6000, 0.5)), rng.normal(size=6000)
    x = coin(rng, expit(3 * z + u - 1.5))
    rows = pd.DataFrame({"Z": z, "X": x, "Y": x + u + rng.normal(size=6000)})
    rows = hide(rng, rows, "X", expit(rows.Y - 1))
    graph = doable.parse("Z -> X -> Y; X <-> Y")
    assert covers(doable.ask("LATE(X -> Y by Z)", graph, rows), 1, 0.5)
    assert covers(doable.ask(ATE, graph, rows, assume="linear"), 1, 0.5)


def test_a_variable_of_whole_clusters_is_imputed_for_each_cluster(rng):
    site = np.repeat(np.arange(120), 20)
    z = rng.normal(size=120)[site]
    x = coin(rng, expit(z))
    rows = pd.DataFrame({"Z": np.where(site % 4, z, np.nan), "X": x, "Y": x + z + rng.normal(size=2400), "site": site})
    assert covers(doable.ask(ATE, TRIANGLE, rows, clusters="site"), 1, 0.5)


def test_rows_that_say_nothing_change_nothing(rng):
    rows = hide(rng, cohort(rng), "Y", np.full(3000, 0.3))
    answer = doable.ask("E[Y | X=1]", doable.parse("X -> Y"), rows)
    assert answer.value == approx(rows.Y[rows.X == 1].mean()) and answer.n == rows.Y.count()
    assert sum(answer.flow.left_out.values()) == rows.Y.isna().sum()


def test_an_event_that_never_came_could_be_among_the_unseen(rng):
    rows = pd.DataFrame({"M": rng.normal(size=400), "Y": [0.0, np.nan, np.nan, np.nan] * 100})
    assert doable.ask("P(Y=1)", doable.parse("M -> Y"), rows).interval[1] > 0.03  # as for 0 of 100


def test_a_region_that_is_never_seen_gets_no_value(rng):
    rows = cohort(rng).assign(M=lambda rows: rows.X + rng.normal(size=3000))
    rows = rows.assign(Y=(rows.Y + rows.M).mask(rows.M > 1))
    answer = doable.ask(ATE, doable.parse("Z -> {X Y}; X -> {M Y}; M -> Y"), rows)
    assert answer.value is None and "never_observed" in codes(answer)


@pytest.mark.parametrize("filled", [0, 4])
def test_a_variable_that_is_never_observed(filled, rng):
    rows = cohort(rng, 200)
    with pytest.raises(DoableError, match="latent"):
        doable.ask(ATE, TRIANGLE, rows.assign(Z=rows.Z.where(rows.index < filled)))


def test_a_helper_that_is_hardly_observed_is_done_without(rng):
    rows = hide(rng, cohort(rng), "Z", np.full(3000, 0.2)).assign(W=np.append([1, 2, 3], [np.nan] * 2997))
    assert covers(doable.ask(ATE, doable.parse("Z -> {X Y W}; X -> Y"), rows), 1, 0.3)


def test_censoring_is_held_off(rng):
    level = rng.normal(size=6000)
    a = coin(rng, expit(level))
    lost = coin(rng, expit(a + level - 1.5))
    rows = pd.DataFrame({"L": level, "A": a, "C": lost, "Y": coin(rng, expit(a + 1.5 * level))})
    rows = rows.assign(Y=rows.Y.mask(lost == 1))
    for diagram in ("L -> {A C Y}; A -> {C Y}", "L -> {A C Y}; A -> {C Y}; C -> Y"):
        assert covers(doable.ask("P(Y=1 | do(A=0, C=0))", doable.parse(diagram), rows), 0.5, 0.06)


def couples(rng, n=5000):
    married = coin(rng, np.full(n, 0.6))
    income = rng.normal(size=n)
    x = coin(rng, expit(married * (income + 1) - 0.5))
    y = x + married * (1 + income) + rng.normal(size=n)
    return pd.DataFrame({"Married": married, "Spouse": np.where(married, income, np.nan), "X": x, "Y": y})


def test_a_confounder_that_does_not_apply(rng):
    graph, rows = doable.parse("Married -> Spouse -> {X Y}; X -> Y"), couples(rng)
    answer = doable.ask(ATE, graph, rows)
    assert covers(answer, 1, 0.16) and {"does_not_apply", "implied_arrows"} <= codes(answer)
    assert answer.flow.inapplicable == {"Spouse": rows.Spouse.isna().sum()} and not answer.flow.gaps
    assert doable.ask("E[Spouse]", graph, rows).value is None
    assert doable.ask("E[Spouse | Married=1]", graph, rows).value == approx(rows.Spouse.mean())
    assert doable.ask(ATE, doable.fit(graph, rows)).value == approx(1, abs=0.12)


def test_a_treatment_does_not_apply_to_the_dead(rng):
    first = coin(rng, np.full(20_000, 0.5))
    dead, second = coin(rng, 0.3 - 0.2 * first), coin(rng, 0.3 + 0.4 * first)
    end = np.maximum(dead, coin(rng, 0.4 - 0.2 * second))
    rows = pd.DataFrame({"A": first, "D": dead, "B": np.where(dead, np.nan, second), "Y": end})
    graph, question = doable.parse("A -> {D B Y}; D -> {B Y}; B -> Y"), "P(Y=1 | do(A=1, B=1))"
    assert covers(doable.ask(question, graph, rows), 0.1 + 0.9 * 0.2, 0.03)
    assert doable.ask(question, doable.fit(graph, rows)).value == approx(0.28, abs=0.015)


@pytest.mark.parametrize("mechanisms", ["linear", "nonlinear"])
def test_a_fit_uses_incomplete_rows(mechanisms, rng):
    z = rng.normal(size=5000)
    rows = pd.DataFrame({"Z": z, "X": z + rng.normal(size=5000)}).assign(Y=lambda r: r.X + r.Z + rng.normal(size=5000))
    model = doable.fit(TRIANGLE, hide(rng, rows, "Z", expit(2 * rows.Y)), mechanisms)
    assert doable.ask("E[Z]", model).value == approx(0, abs=0.08)
    assert doable.ask("ATE(X: 1 vs 0 -> Y)", model).value == approx(1, abs=0.09)


def collider_gaps(rng, discrete, n=2000, edge=0.0):
    """A and B are independent given Z, but not among the rows that have Z."""
    z = rng.normal(size=n)
    a = z + rng.normal(size=n)
    rows = pd.DataFrame({"Z": z, "A": a, "B": z + edge * a + rng.normal(size=n)})
    if discrete:
        z = coin(rng, np.full(n, 0.5))
        a = coin(rng, 0.3 + 0.3 * z)
        rows = pd.DataFrame({"Z": z, "A": a, "B": coin(rng, 0.3 + 0.3 * z + edge * a)})
    return hide(rng, rows, "Z", np.where((rows.A > 0.5) == (rows.B > 0.5), 0.6, 0.05))


@pytest.mark.parametrize("discrete", [False, True])
def test_check_and_discover_are_not_misled_by_gaps(discrete, rng):
    fork = doable.parse("Z -> {A B}")
    tables = [collider_gaps(rng, discrete) for _ in range(5)]
    assert all(doable.check(fork, rows.dropna()).rejected for rows in tables)
    assert sum(doable.check(fork, rows).rejected for rows in tables) <= 1
    assert sum(doable.discover(rows) == doable.parse("A -- Z -- B") for rows in tables) >= 4
    assert doable.check(fork, collider_gaps(rng, discrete, edge=0.3).pipe(hide_again, rng)).rejected


def hide_again(rows, rng):
    return hide(rng, rows, "A", np.full(len(rows), 0.1))


def test_check_holds_fixed_what_makes_a_cell_apply(rng):
    report = doable.check(
        doable.parse("Married -> Spouse -> {X Y}; X -> Y; W"), couples(rng).assign(W=rng.random(5000))
    )
    assert report.tested and not report.rejected


def test_the_flow_adds_up(rng):
    rows = cohort(rng, 600).assign(w=1.0 * (np.arange(600) >= 10), site=np.arange(600) % 30 * 1.0, n=2)
    rows.loc[10:14, "site"], rows.loc[100:139, "Z"], rows.loc[130:149, "Y"] = np.nan, np.nan, np.nan
    answer = doable.ask(ATE, TRIANGLE, Table(rows, weights="w", clusters="site", counts="n"))
    flow = answer.flow
    assert (flow.rows, flow.units, flow.used) == (600, 1200, 1170) and flow.used == answer.n
    assert flow.left_out == {"with no cluster in site": 10, "with a weight of zero": 20}
    assert flow.gaps == {"Z": 80, "Y": 40}
    assert flow.patterns == {(): 1070, ("Z",): 60, ("Z", "Y"): 20, ("Y",): 20}
    assert "Rows         600 rows of 1,200 units" in str(answer)
    assert json.loads(json.dumps(answer.to_dict()))["flows"][0]["used"] == 1170
    assert pickle.loads(pickle.dumps(answer)).flow == flow


def test_every_answer_from_data_has_a_flow(rng):
    rows = cohort(rng, 300)
    assert doable.ask(ATE, TRIANGLE, rows).flow.patterns == {(): 300}
    assert doable.ask(ATE, TRIANGLE).flow is None
    unidentified = doable.ask(ATE, doable.parse("X -> Y; X <-> Y"), rows)
    assert unidentified.flow.left_out == {"as there is no estimate": 300}
