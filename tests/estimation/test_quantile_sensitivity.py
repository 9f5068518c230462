"""`sensitivity` of a quantile effect, against hidden confounders whose strength is known."""

import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.special import expit, ndtr

import doable
from doable import DoableError

MEASURED = doable.parse("A -> {X Y}; X -> Y")


def confounded(level, pull, among=None, n=20_000):
    """Give rows that lack the coin U, the true quantiles, and U's two partial R² at those. Y is log-normal."""
    rng = np.random.default_rng(0)
    a, u = rng.normal(size=n), rng.choice([-1, 1], n)
    x, both = rng.random(n) < expit(0.4 * a + pull * u), np.array([[-1], [1]])
    centre = 0.6 * a + 0.7 * both
    rows = pd.DataFrame({"A": a, "X": 1 * x, "Y": np.exp(0.5 * x + 0.6 * a + 0.7 * u + rng.normal(size=n))})
    chances = [expit((2 * arm - 1) * (0.4 * a + pull * both)) for arm in (0, 1)]  # of each arm, given A and either U
    target = np.ones((2, n)) if among is None else chances[among]
    grid, quantiles, residuals, weights = np.linspace(-3, 3, 61), [], np.zeros(2), np.zeros(2)
    for arm, chance in enumerate(chances):
        heights = [np.average(ndtr(t - 0.5 * arm - centre), weights=target) for t in grid]
        quantiles.append(threshold := np.interp(level, heights, grid))
        long = ndtr(threshold - 0.5 * arm - centre)
        short = np.average(long, 0, chance)
        residuals += [np.mean(chance * p * (1 - p)) for p in (long, short)]
        weights += np.mean(target**2 / chance), np.mean(target.mean(0) ** 2 / chance.mean(0))
    return rows, np.exp(quantiles), (1 - residuals[0] / residuals[1], 1 - weights[1] / weights[0])


@pytest.mark.parametrize(
    ("level", "pull", "among"), [(0.5, 0.5, None), (0.2, -0.7, None), (0.85, 0.6, None), (0.5, 0.6, 1)]
)
def test_the_bounds_hold_the_true_effect_at_the_confounders_true_strength(level, pull, among):
    rows, (untreated, treated), strengths = confounded(level, pull, among)
    answer = doable.ask(f"QTE(X -> Y at {level}{'' if among is None else ' | X=1'})", MEASURED, rows)
    result, truth = doable.sensitivity(answer), treated - untreated
    low, high = result.bounds(*strengths)
    assert not answer.interval[0] < truth < answer.interval[1]
    assert result.effect == answer.value and low < truth < high
    assert (truth - answer.value) / ((high if truth > answer.value else low) - answer.value) > 0.4  # they are not idle
    assert result.bounds(1e-9, 1e-9) == approx((answer.value,) * 2, rel=0.01)
    weaker, stronger = (result.bounds(*[factor * result.robustness] * 2) for factor in (0.99, 1.01))
    assert stronger[0] <= 0 <= stronger[1] and not weaker[0] <= 0 <= weaker[1]
    assert 0 <= result.robustness_of_interval < result.robustness


def test_a_quantile_effect_is_erased_when_the_effect_on_a_risk_near_it_is():
    rows, *_ = confounded(0.5, 0.5, n=6000)
    result = doable.sensitivity("QTE(X -> Y at 0.5)", MEASURED, rows)
    risk = doable.sensitivity(f"ATE(X -> Y<={rows.Y.median():.2f})", MEASURED, rows)
    assert result.robustness == approx(risk.robustness, rel=0.1)
    assert result.robustness_of_interval == approx(risk.robustness_of_interval, rel=0.1)
    assert result.benchmarks["A"][:2] == approx(risk.benchmarks["A"][:2], rel=0.2)
    assert "as strong as A" in str(result) and "the effect is erased" in doable.draw(result).svg
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["e_values"] is None

    tiny = doable.sensitivity("-2 * QTE(X -> Y at 0.5)", MEASURED, rows.assign(Y=1e-12 * rows.Y))
    assert tiny.robustness == approx(result.robustness, rel=0.01)
    assert np.array(tiny.bounds(0.1, 0.1)) / -2e-12 == approx(result.bounds(0.1, 0.1)[::-1], rel=0.02)


def test_whole_numbers_with_counts_and_weights_move_in_steps():
    """F is 0.3 and 0.6 at 0 and 1 under treatment, and 0.6 and 0.9 without. Closing that takes a bias of 0.1."""
    cells = {"X": [1, 1, 1, 0, 0, 0], "Y": [0, 1, 2] * 2, "n": [300, 150, 400, 600, 300, 100], "w": [1, 2, 1, 1, 1, 1]}
    result = doable.sensitivity(
        "QTE(X -> Y at 0.5)", doable.parse("X -> Y"), pd.DataFrame(cells), counts="n", weights="w"
    )
    r = result.robustness
    assert r / np.sqrt(1 - r) * np.sqrt(4 * 0.24) == approx(0.1)
    assert result.bounds(0.9 * r, r) == (1, 1) and result.bounds(1.1 * r, r) == (0, 2)


def test_two_doses():
    model = doable.parse("""A := Normal(0, 1); U := Normal(0, 1); X := 0.3*A + 0.3*U + Normal(0, 1)
    Y := 0.5*X + 0.5*A + 0.7*U + Normal(0, 1)""")
    rows = doable.sample(model, 8000)
    result, mean = (
        doable.sensitivity(q, MEASURED, rows) for q in ("QTE(X: 1 vs -1 -> Y at 0.5)", "ATE(X: 1 vs -1 -> Y)")
    )
    assert result.bias(0.1, 0.1) == approx(np.sqrt(np.pi / 2) * mean.bias(0.1, 0.1), rel=0.25)  # as for normal noise
    assert result.bounds(0.2, 0.15)[0] < 1 < result.effect


def test_what_is_no_contrast_of_one_quantile_is_refused():
    rows, *_ = confounded(0.5, 0.5, n=600)
    for question in "QTE(X -> Y at 0.5) - QTE(X -> Y at 0.2)", "QTE(X -> Y at 0.5) - ATE(X -> Y)":
        with pytest.raises(DoableError, match="a contrast of two treatments"):
            doable.sensitivity(question, MEASURED, rows)
    with pytest.raises(DoableError, match="by adjustment"):
        doable.sensitivity("QTE(X -> Y at 0.5)", MEASURED, rows.assign(X=1 * (rows.A > 0)))
