"""Fixed effects, instrumental sets and partially linear models, against the algebra written out and known truths."""

import itertools

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import doable
from doable import DoableError, Table
from doable.graph.treks import generic_rank

ATE = "ATE(X -> Y)"
TWO_WAY = "{Unit Year} -> {X Y}; X -> Y"
CURVED = "{A B} -> {X Y}; X -> Y"


def linear(question, diagram, rows, **options):
    return doable.ask(question, doable.parse(diagram), rows, assume="linear", **options)


def partially(question, diagram, rows, **options):
    return doable.ask(question, doable.parse(diagram), rows, assume="partially linear", **options)


def codes(answer):
    return {note.code: note for note in answer.notes}


def two_stages(y, regressors, instruments, weights=1.0):
    """Give the coefficients, the rows' influence on them, and the residuals. A constant comes last."""
    root = np.sqrt(np.asarray(weights) * np.ones(len(y)))
    x, z = (
        np.column_stack([part, np.ones(len(y))]).astype(float) * root[:, None] for part in (regressors, instruments)
    )
    hat = np.linalg.pinv(z @ np.linalg.lstsq(z, x)[0])
    beta = hat @ (y * root)
    return beta, hat * (residuals := np.asarray(y * root - x @ beta)), residuals


def panel(seed, units=300, periods=4, firms=260):
    rng = np.random.default_rng(seed)
    unit, year = np.divmod(np.arange(units * periods), periods)
    firm, (z, u, first, second) = rng.integers(firms, size=len(unit)), rng.normal(size=(4, len(unit)))
    level = rng.normal(size=units)[unit] + np.sin(3 * year) + rng.normal(size=firms)[firm]
    x = level + z + u + first
    columns = {"Unit": 7 * unit + 3, "Year": 1990 + year, "Firm": firm, "Z": z, "W": rng.uniform(0.5, 2, len(unit))}
    return pd.DataFrame(columns | {"X": x, "Y": 2 * x + 3 * level + second})


@pytest.mark.parametrize("instrumented", [False, True])
def test_crossed_fixed_effects_are_their_indicators(instrumented):
    rows = panel(0).sample(frac=0.9, random_state=0).assign(Region=lambda rows: rows.Firm // 10)  # nested in Firm
    groups = ["Unit", "Year", "Firm", "Region"]
    indicators = pd.get_dummies(rows[groups].astype(str))
    source = rows.Z if instrumented else rows.X
    beta, influence, _ = two_stages(rows.Y, np.c_[rows.X, indicators], np.c_[source, indicators], rows.W)
    diagram = "{Unit Year Firm Region} -> {X Y}; X -> Y" + "; Z -> X; X <-> Y" * instrumented
    table = Table(rows, categorical=groups, weights="W")
    answer = linear(ATE, diagram, table)
    assert answer.value == approx(beta[0], rel=1e-7)
    spare = len(rows) - np.linalg.matrix_rank(np.c_[rows.X, indicators].astype(float))
    assert answer.se == approx(np.sqrt(influence[0] @ influence[0] * len(rows) / spare), rel=0.08)
    mean = np.average(rows.Y + beta[0] * (1 - rows.X), weights=rows.W)
    assert linear("E[Y | do(X=1)]", diagram, table).value == approx(mean)


def test_a_state_without_outcomes_leaves_the_slope():
    rows = panel(12, firms=20)
    rows.loc[[5, 50], ["Firm", "Y"]] = 20, np.nan
    diagram = "{Unit Firm} -> {X Y}; X -> Y"
    with_gaps, without = (Table(part, categorical=["Unit", "Firm"]) for part in (rows, rows.dropna()))
    assert linear(ATE, diagram, with_gaps).value == approx(linear(ATE, diagram, without).value)


def test_a_front_door_takes_two_covariates_with_many_states():
    rows = panel(1, units=200, periods=40).assign(M=lambda rows: rows.X + rows.W, Y=lambda rows: rows.Y + 2 * rows.W)
    table = Table(rows, categorical=["Unit", "Year"])
    first, second = (
        linear(f"ATE({x} -> {y})", f"{{Unit Year{more}}} -> {{{x} {y}}}; {x} -> {y}", table).value
        for x, y, more in (("X", "M", ""), ("M", "Y", " X"))
    )
    answer = linear(ATE, "{Unit Year} -> {X M Y}; X -> M -> Y; X <-> Y", table)
    assert answer.value == approx(first * second, rel=1e-5)


def test_codes_are_never_slopes_in_silence():
    rows = panel(2, firms=40)
    diagram, groups = "{Unit Year Firm} -> {X Y}; X -> Y", ["Unit", "Year", "Firm"]
    answer = linear(ATE, diagram, rows)
    assert answer.value == approx(linear(ATE, diagram, Table(rows, categorical=groups)).value)
    assert {note.variables[0] for note in answer.notes if note.code == "taken_as_code"} == set(groups)
    as_numbers = linear(ATE, diagram, Table(rows, continuous=groups))
    assert not as_numbers.warnings and as_numbers.value == approx(two_stages(rows.Y, *[rows[["X", *groups]]] * 2)[0][0])
    rows["Y"] = rows.X + rows.W + (rows.Firm / 20) ** 2
    assert "may_be_code" in codes(linear(ATE, "Firm -> {X Y}; X -> Y", rows))
    assert not linear(ATE, "Age -> {X Y}; X -> Y", rows.assign(Age=rows.Firm)).warnings
    assert "taken_as_code" in codes(linear(ATE, "Firm -> {X Y}; X -> Y", rows, clusters="Firm"))


def test_a_long_table_says_what_fixed_effects_cannot_do():
    table = Table(panel(3).assign(X=lambda rows: rows.Unit % 2), id="Unit", time="Year")
    with pytest.raises(DoableError, match="X does not vary within any state of Unit"):
        linear(ATE, TWO_WAY, table)
    assert codes(linear(ATE, "Year -> Y; X -> Y", table))["no_fixed_effects"].variables == ("Unit",)


def test_one_treated_unit_gets_the_t_test_of_its_change():
    rows = panel(4, units=20).assign(X=lambda rows: ((rows.Unit == 3) & (rows.Year > 1991)) * 1)
    changes = (rows.Y * np.where(rows.Year > 1991, 0.5, -0.5)).groupby(rows.Unit).sum().to_numpy()
    answer = linear(ATE, TWO_WAY, Table(rows, id="Unit", time="Year"))
    assert answer.value == approx(changes[0] - changes[1:].mean())
    assert answer.se == approx(changes[1:].std(ddof=1) * np.sqrt(1 + 1 / 19), rel=0.03)
    assert np.ptp(answer.interval) == approx(
        np.ptp(stats.ttest_ind(changes[:1], changes[1:]).confidence_interval()), rel=0.06
    )


@pytest.fixture
def two_treatments():
    a, b, c, g, u, *noise = np.random.default_rng(5).normal(size=(8, 2000))
    x, m = a + 0.4 * b + 0.3 * c + u + noise[0], b - 0.5 * a + 0.5 * c - u + noise[1]
    return pd.DataFrame({"A": a, "B": b, "C": c, "G": g, "X": x, "M": m, "Y": x + 2 * m + g + u + noise[2]})


def test_several_treatments_and_instruments(two_treatments):
    rows, diagram = two_treatments, "{A B C} -> {X M} -> Y; G -> Y; X <-> M; X <-> Y; M <-> Y"
    beta, influence, residuals = two_stages(rows.Y, rows[["X", "M", "G"]], rows[["A", "B", "C", "G"]])
    questions = {ATE: [1, 0], "CDE(M -> Y with X=3)": [0, 1], "E[Y | do(X=1, M=0)] - E[Y | do(X=0, M=2)]": [1, -2]}
    for question, direction in questions.items():
        answer = linear(question, diagram, rows)
        assert answer.value == approx(beta[:2] @ direction)
        assert answer.se == approx(np.linalg.norm(direction @ influence[:2]), rel=0.01)
        assert np.ptp(answer.interval) == approx(2 * 1.96 * answer.se, rel=0.03)
    assert {note.variables for note in answer.notes if note.code == "first_stage"} == {("X",), ("M",)}
    exogenous = np.c_[rows[["A", "B", "C", "G"]], np.ones(len(rows))]
    sargan = len(rows) * (1 - np.linalg.lstsq(exogenous, residuals)[1][0] / (residuals @ residuals))
    assert codes(answer)["overidentification"].figures["p"] == approx(stats.chi2.sf(sargan, 1), abs=0.03)
    assert linear(ATE, diagram, rows.assign(Y=rows.Y + rows.C)).value is None
    assert "assume linear" in " ".join(doable.ask(ATE, doable.parse(diagram), rows.assign(X=rows.X.gt(0))).suggestions)


@pytest.mark.parametrize("instruments", ["A B", "A B C"])
def test_the_formula_of_an_instrumental_set_is_what_was_estimated(instruments):
    a, b, c, u = np.array(list(itertools.product([0, 1], repeat=4)) * 20).T  # balanced, so all means are additive
    x, m = a + 2 * b + c + u, 2 * a - b + u
    rows = pd.DataFrame({"A": a, "B": b, "C": c, "X": x, "M": m, "Y": 1.5 * x - m + u + 0.01 * c})
    diagram = f"{{{instruments}}} -> {{X M}} -> Y; X <-> Y; M <-> Y"
    answer = linear(ATE, diagram, rows)
    assert doable.ask(str(answer.formula), doable.parse(diagram), rows).value == approx(answer.value)
    assert answer.value == approx(1.5, abs=0.01)


def test_instruments_that_pass_through_one_variable_identify_one_slope_only():
    diagram = "{A B} -> C -> {X M} -> Y; X <-> Y; M <-> Y"
    assert generic_rank(doable.parse(diagram), ["A", "B", "C"], ["X", "M"]) == 1
    assert doable.ask(ATE, doable.parse(diagram), assume="linear").status == "not_identifiable"


def test_what_linearity_identifies_is_right_in_random_models():
    rng, found = np.random.default_rng(6), set()
    for _ in range(250):
        arrows = np.tril(rng.uniform(0.5, 1.5, (7, 7)) * (rng.random((7, 7)) < 0.4), -1)
        pairs = [pair for pair in itertools.combinations(range(2, 7), 2) if rng.random() < 0.35]
        edges = [f"V{a} -> V{b}" for b, a in np.argwhere(arrows)] + [f"V{a} <-> V{b}" for a, b in pairs]
        diagram, question = "; ".join(["V3", "V6", *edges]), "ATE(V3 -> V6)"
        answer = doable.ask(question, doable.parse(diagram), assume="linear")
        if "linear" not in codes(answer):
            continue
        noise = rng.normal(size=(300, 7 + len(pairs)))
        noise = np.linalg.qr(noise - noise.mean(0))[0].T  # exactly uncorrelated, so the estimate is the truth
        for hidden, pair in zip(noise[7:], pairs, strict=True):
            noise[list(pair)] += rng.uniform(0.2, 0.5, (2, 1)) * hidden
        effects = np.linalg.inv(np.eye(7) - arrows)
        answer = linear(
            question, diagram, Table(pd.DataFrame((effects @ noise[:7]).T).add_prefix("V").assign(n=1e6), counts="n")
        )
        assert answer.value == approx(effects[6, 3], abs=1e-6), diagram
        found.add(("along_paths" in codes(answer), " for " in answer.method.split("; adjusted")[0]))
    assert len(found) >= 3


def curved(seed, size=1200):
    rng = np.random.default_rng(seed)
    a, b, z, u, first, second = rng.normal(size=(6, size))
    z += a**2
    x = np.cos(2 * a) + b**2 + first
    columns = {"A": a, "B": b, "Z": z, "G": rng.integers(2, size=size), "X": x, "D": x + z + u}
    return pd.DataFrame(columns | {"Y": -1.5 * x + 2 * np.cos(2 * a) + b**2 + second, "U": u})


def test_learned_controls_give_the_slope_where_lines_do_not():
    rows = curved(7)
    answer = partially(ATE, CURVED, rows)
    assert answer.interval[0] < -1.5 < answer.interval[1] < linear(ATE, CURVED, rows).interval[0] - 0.5
    assert answer.se < 0.05 and "partially_linear" in codes(answer)
    level = partially("E[Y | do(X=2)]", CURVED, rows).value
    assert level == approx(rows.Y.mean() + answer.value * (2 - rows.X.mean()))
    steep = partially(ATE, CURVED, rows.assign(Y=rows.Y + 100 * rows.X))
    assert steep.value - 100 == approx(answer.value, abs=answer.se)


def test_learned_controls_with_an_instrument_groups_and_gaps():
    rows = curved(8)
    instrumented = rows.assign(X=rows.D, Y=rows.Y + 1.5 * (rows.X - rows.D) + rows.A**2 + rows.U)
    answer = partially(ATE, "{A B} -> {Z X Y}; Z -> X -> Y; X <-> Y", instrumented)
    assert answer.interval[0] < -1.5 < answer.interval[1] < -1.2 and "first_stage" in codes(answer)
    rows["Y"] = (rows.Y + rows.G * rows.X).mask((rows.X > 1) & (rows.U > 0.5))
    assert partially("ATE(X -> Y | G)", CURVED + "; G -> Y", rows).value.tolist() == approx([-1.5, -0.5], abs=0.15)


def test_small_groups_get_fixed_effects_beside_learned_controls():
    rows = panel(11)
    bend = np.cos(4 * rows.W)
    rows = rows.assign(X=rows.X + 2 * bend, Y=rows.Y + 8 * bend)
    for table in (rows, Table(rows, id="Unit", time="Year", categorical=["Firm"])):
        low, high = partially(ATE, "{Unit Year Firm W} -> {X Y}; X -> Y", table).interval
        assert 1.85 < low < 2 < high < 2.15


def test_a_binary_treatment_has_one_slope_for_all_even_with_gaps():
    from sklearn.linear_model import LinearRegression

    rows = curved(9, 400).assign(X=lambda rows: np.where(rows.A + rows.U > 0, "yes", "no"))
    rows["Y"] = rows.Y.mask(rows.G.eq(1) & rows.X.eq("yes"))
    for table in (rows, rows.dropna()):
        answers = [partially(f"{kind}(X -> Y)", CURVED, table, learner=LinearRegression()) for kind in ("ATE", "ATT")]
        assert answers[0].value == approx(answers[1].value) and answers[0].se == approx(answers[1].se, rel=0.01)


def test_partially_linear_refuses_what_it_cannot_give():
    rows = curved(10, 400)
    assert partially(ATE, CURVED, rows.assign(X=(rows.A > 0) * 1)).value is None
    for question, diagram, message in (
        ("E[Y]", CURVED, "no intervention"),
        ("ATE(X -> Y | A=1)", CURVED, "the same at every value of A"),
        (ATE, "X -> D -> Y; X <-> Y", "neither adjusting nor an instrument"),
    ):
        with pytest.raises(DoableError, match=message):
            partially(question, diagram, rows)
    with pytest.raises(DoableError, match="takes no method"):
        partially(ATE, CURVED, rows, method="ipw")
