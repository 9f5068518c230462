"""The oracle against values worked by hand."""

import numpy as np
from oracle import Diagram, World
from pytest import approx


def test_seeing_and_doing_differ_under_confounding(rng):
    world = World(Diagram(["X", "Y"], [("X", "Y")], [("X", "Y")]), rng, most_states=2)
    world.tables = {
        "H0": np.array([0.5, 0.5]),
        "X": np.array([[0.8, 0.2], [0.2, 0.8]]),
        "Y": np.array([[[0.9, 0.1], [0.5, 0.5]], [[0.7, 0.3], [0.1, 0.9]]]),
    }
    assert world.probability({"Y": 1}, do={"X": 1}) == approx(0.6)
    assert world.probability({"Y": 1}, given={"X": 1}) == approx(0.2 * 0.3 + 0.8 * 0.9)


def test_a_descendant_opens_a_collider():
    diagram = Diagram(list("ABCD"), [("A", "C"), ("C", "D")], [("B", "C")])
    assert diagram.separated("A", "B", [])
    assert not diagram.separated("A", "B", ["D"])
