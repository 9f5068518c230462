"""Numbers under missing(X) nodes: exact on a whole population, and with intervals that cover on samples."""

from collections import Counter

import pytest
from oracle import World, question, random_diagram, split, with_indicators

import doable


def exact_case(rng, selection, gaps):
    """Put a random question to the exact law of what is seen, and give the kind of the answer."""
    plain = random_diagram(rng, int(rng.integers(max(gaps, 2), 5)), 0.6, 0.08)
    diagram = with_indicators(rng, plain, selection, gaps, edge=0.35 if not selection else 0.2)
    world = World(diagram, rng)
    y, x, z = split(rng, plain.observed, 1, rng.choice([0, 1, 1, 1, 2]), rng.random() < 0.3)
    y, x, z = ({v: int(rng.integers(2)) for v in part} for part in (y, x, z))
    text, truth = question(y, z, x), world.probability(y, z, x)
    if rng.random() < 0.5:
        (outcome,) = y
        text = "E[" + question({outcome: None}, z, x)[2:-1] + "]"
        truth = world.mean(world.value[outcome], world.event(z), x)
    print(repr(text), repr(diagram.text().replace("\n", "; ")))
    answer = doable.ask(text, doable.parse(diagram.text()), world.seen(1e12), counts="count")
    if answer.status == "identified":
        assert answer.value == pytest.approx(truth, abs=1e-5)
        return "value"
    assert answer.value is None
    if answer.bounds is None:
        return "nothing"
    assert answer.bounds[0] - 1e-5 <= truth <= answer.bounds[1] + 1e-5
    return "bounds"


@pytest.mark.parametrize(("selection", "gaps"), [(0, 1), (0, 2), (0, 3), (1, 0), (1, 2)])
def test_values_are_exact_and_bounds_hold_on_a_whole_population(rng, rounds, selection, gaps):
    kinds = Counter(exact_case(rng, selection, gaps) for _ in range(rounds(40)))
    assert kinds["value"] > 10 and (selection or (kinds["bounds"] > 2 and not kinds["nothing"]))
