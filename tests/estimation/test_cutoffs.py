"""`assume="continuity"`: the effect at a cut-off, its tests and its refusals."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.special import ndtr

import doable
from doable import DoableError, Table

SHARP, FUZZY = "ATE(X -> Y | S=50)", "LATE(X -> Y by S>=50)"
PLAIN = "S -> {X Y}; X -> Y"


def ask(question, rows, diagram=PLAIN, **options):
    return doable.ask(question, doable.parse(diagram), rows, assume="continuity", **options)


def draw(seed, size=3000, fuzzy=False, decimals=9):
    rng = np.random.default_rng(seed)
    s, (u, w, noise) = rng.normal(46, 15, size).round(decimals).clip(0, 98), rng.normal(size=(3, size))
    x = (ndtr(u) < 0.15 + 0.65 * (s >= 50) if fuzzy else s >= 50) * 1
    y = (1 + (s - 50) / 40) * x + np.cos(s / 9) + 0.3 * (u + noise) + 0.6 * w
    return pd.DataFrame({"S": s, "X": x, "W": w, "Y": y, "n": rng.integers(1, 4, size), "C": np.arange(size) % 40})


def codes(answer):
    return {note.code for note in answer.notes if note.kind == "warning"}


def test_the_estimate_and_its_correction_are_local_polynomials():
    answer = ask(SHARP, rows := draw(0))
    h, b, jumps = answer.cutoff.bandwidth, answer.cutoff.bias_bandwidth, np.zeros(2)
    for sign, side in ((-1, rows[rows.S < 50]), (1, rows[rows.S >= 50])):
        u = side.S - 50
        narrow, wide = (np.sqrt(np.maximum(1 - abs(u) / width, 0)) for width in (h, b))
        height, leakage = (np.polyfit(u, values, 1, w=narrow)[1] for values in (side.Y, u**2))
        jumps += sign * np.array([height, height - leakage * np.polyfit(u, side.Y, 2, w=wide)[0]])
    assert (answer.value, np.mean(answer.interval)) == approx(jumps)
    assert np.diff(answer.cutoff.lines.outcome)[1] == approx(answer.value)
    assert str(answer.formula) == 'E[Y | S="50+"] - E[Y | S="50-"]'


@pytest.mark.parametrize("fuzzy", [False, True])
@pytest.mark.parametrize("decimals", [9, 0])
def test_intervals_cover(fuzzy, decimals):
    answers = [ask(FUZZY if fuzzy else SHARP, draw(seed, 2000, fuzzy, decimals)) for seed in range(40)]
    low, high = np.transpose([answer.interval for answer in answers])
    assert np.mean((low < 1) & (high > 1)) >= 0.9
    assert np.median(high - low) < 7 * np.sqrt(np.mean([(answer.value - 1) ** 2 for answer in answers]))
    assert sum("bunching" in codes(answer) for answer in answers) <= 3


def test_sides_ties_words_and_units_do_not_matter():
    rows = draw(1, decimals=0)
    answer = ask(SHARP, rows)
    mirrored = rows.assign(S=100 - rows.S)
    alike = [
        ask(SHARP, mirrored),
        ask(FUZZY, rows),
        ask("LATE(X -> Y by S<=50)", mirrored),
        ask("LATE(X -> Y by S>50)", mirrored),
        ask("ATE(X: new vs old -> Y | S=50)", rows.assign(X=rows.X.map({1: "new", 0: "old"}))[::-1]),
        ask("ATE(X -> Y | S=5e7)", rows.assign(S=rows.S * 1e6, Y=rows.Y + 1e6)),
    ]
    for other in alike:
        assert (other.value, *other.interval) == approx((answer.value, *answer.interval), rel=1e-5)
    counted, repeated = ask(SHARP, rows, counts="n"), ask(SHARP, rows.loc[rows.index.repeat(rows.n)])
    assert (counted.value, counted.n, *counted.interval) == approx((repeated.value, repeated.n, *repeated.interval))
    assert ask(SHARP, rows, level=1 - (p := answer.p_value)).interval[0] == approx(0, abs=1e-3) and p < 0.01


def test_covariates_narrow_the_interval_and_are_tested():
    rows, diagram = draw(2), PLAIN + "; W -> Y"
    adjusted, plain = ask(SHARP, rows, diagram), ask(SHARP, rows, diagram, adjust=[])
    assert adjusted.se < 0.7 * plain.se and plain.value == ask(SHARP, rows).value
    assert not adjusted.warnings and list(plain.cutoff.covariate_jumps) == ["W"]
    assert "covariate_jumps" in codes(ask(SHARP, rows.assign(W=rows.W + rows.X), diagram))
    words = np.where(rows.W + rows.X > 1, "a", np.where(rows.n > 1, "b", "c"))
    assert "covariate_jumps" in codes(ask(SHARP, rows.assign(W=words), diagram))


def test_bunching_is_found():
    for decimals in (9, 0):
        rows = draw(3, 6000, decimals=decimals)
        moved = rows.S.mask(rows.S.between(46, 49.99) & (rows.n == 1), lambda s: s + 4)
        assert "bunching" in codes(ask(SHARP, rows.assign(S=moved, X=(moved >= 50) * 1)))


def test_groups_clusters_and_gaps():
    rows = draw(4, 30_000, fuzzy=True).assign(G=lambda rows: (rows.W > 0) * 1)
    rows["Y"] += 2 * rows.G * rows.X
    diagram = PLAIN + "; G -> Y; X <-> Y"
    sharp = draw(4).assign(G=lambda rows: rows.C % 2)
    assert ask("ATE(X -> Y | G=1, S=50)", sharp, PLAIN + "; G -> X").value == ask(SHARP, sharp[sharp.G == 1]).value
    assert ask("LATE(X -> Y by S>=50 | G=1)", rows, diagram).value == approx(3, abs=0.15)
    gappy = ask(FUZZY, rows.assign(Y=rows.Y.mask((rows.G == 1) & (rows.n > 1))), diagram)
    assert gappy.value == approx(2, abs=0.2) and gappy.flow.used == gappy.n < 21_000
    rows["Y"] += rows.X * np.sin(rows.C)
    assert ask(FUZZY, rows, diagram, clusters="C").se > 1.5 * ask(FUZZY, rows, diagram).se


@pytest.mark.parametrize(
    ("question", "fuzzy", "options", "message"),
    [
        ("ATE(X -> Y | S=40)", False, {}, "does not jump .* it jumps near 50"),
        ("LATE(X -> Y by S>=30)", False, {}, "no jump in X at S=30"),
        ("LATE(X -> Y by S>=62)", True, {}, "no jump in X at S=62; it jumps near 50"),
        (SHARP, True, {}, r"ask for LATE\(X -> Y by S>=50\)"),
        ("ATE(X -> Y | S=500)", False, {}, "above S=500 there are 0"),
        ("ATE(X -> Y)", False, {}, "gives the effect at a cut-off"),
        ("LATE(X -> Y by W>0)", False, {}, "W does not affect X"),
        ("LATE(X -> Y by S>=high)", False, {}, "must be a number"),
        ("LATE(X -> Y by S=50)", False, {}, "a cut-off takes"),
        (SHARP, False, {"method": "ipw"}, "method has no use"),
        (SHARP, False, {"adjust": ["M"]}, "settled before the treatment"),
    ],
)
def test_bad_input(question, fuzzy, options, message):
    with pytest.raises(DoableError, match=message):
        ask(question, draw(5, fuzzy=fuzzy).assign(M=0), PLAIN + "; W -> Y; X -> M", **options)


def test_an_outcome_that_never_varies_has_no_value():
    answer = ask(SHARP, draw(6).assign(Y=0))
    assert answer.value is None and "no_spread" in codes(answer)


def test_a_no_points_to_the_cutoff():
    rows, confounded = draw(7, 1500), doable.parse(PLAIN + "; X <-> Y")
    assert (
        f"assume continuity and ask for {SHARP}" in doable.ask("ATE(X -> Y)", doable.parse(PLAIN), rows).suggestions[0]
    )
    assert FUZZY in doable.ask("ATE(X -> Y)", confounded, draw(7, fuzzy=True)).suggestions[0]
    assert not doable.ask("ATE(X -> Y)", confounded, rows.assign(X=(rows.S + 10 * rows.W > 50) * 1)).suggestions
    with pytest.raises(DoableError, match="assume continuity"):
        doable.ask(FUZZY, confounded, rows)
    assert doable.ask(FUZZY, confounded, assume="continuity").status == "identified"


def test_the_answer_is_shown_drawn_and_kept(tmp_path):
    rows, diagram = draw(8, 1500, fuzzy=True).rename(columns={"S": "<b>"}), doable.parse('"<b>" -> {X Y}; X -> Y')
    question = 'LATE(X -> Y by "<b>">=50)'
    answer = doable.write_report(tmp_path / "a.html", question, diagram, Table(rows), assume="continuity", check=False)
    page = (tmp_path / "a.html").read_text()
    assert 'id="cutoff"' in page and "mean of a bin" in page and "<b>" not in page and "rests on continuity" in page
    assert str(answer.question) == question and "Test for bunching" in str(answer)
    assert [panel.name for panel in doable.draw(answer).panels][-1] == "cutoff"
    assert json.loads(json.dumps(answer.to_dict()))["cutoff"]["at"] == 50
    assert pickle.loads(pickle.dumps(answer)).p_value == answer.p_value
