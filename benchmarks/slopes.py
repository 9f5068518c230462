"""Random studies of slopes and cut-offs with a known answer, for `python -m benchmarks.campaign slopes`."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

import doable
from benchmarks.forms import FAMILIAR, UNFAMILIAR, Covariates
from benchmarks.studies import pick

ATE = "ATE(X -> Y)"


class Study(NamedTuple):
    question: str
    diagram: str
    table: doable.Table
    truth: float
    traits: dict
    assume: str

    def answer(self):
        return doable.ask(self.question, doable.parse(self.diagram), self.table, assume=self.assume)


class Draw:
    """The rows of one study: their clusters, and noise that the units of a cluster share in part."""

    def __init__(self, rng, size, traits):
        self.rng, self.size, self.traits, self.clusters = rng, size, traits, np.arange(size)
        self.effect, self.design = rng.uniform(-2, 2), {}
        if "clusters" in traits["design"]:
            shares = rng.lognormal(0, 0.6, int(np.exp(rng.uniform(np.log(15), np.log(150)))))
            self.clusters, self.design = rng.choice(len(shares), size, p=shares / shares.sum()), {"clusters": "Cluster"}

    def normal(self):
        return 0.5 * self.rng.normal(size=self.size)[self.clusters] + 0.87 * self.rng.normal(size=self.size)

    def noise(self, x):
        match self.traits["outcome"]:
            case "unequal variances":
                return self.normal() * np.exp(0.5 * np.tanh(x - x.mean()))
            case "skewed":
                return np.exp(0.6 * self.normal())
            case "heavy tails":
                return self.normal() / np.sqrt(self.rng.chisquare(4, self.size) / 4)
        return self.normal()

    def surfaces(self, count):
        """Give some covariates, their names, and functions of them that have a part in common."""
        rng, covariates = self.rng, Covariates(self.rng, self.rng.integers(2, 9))
        form = rng.choice(FAMILIAR + UNFAMILIAR)
        self.traits["form"] = form.__name__
        functions = [covariates.function(rng, form) for _ in range(count + 1)]
        columns, scores = covariates.draw(rng, self.normal())
        shared, *own = (function(scores) for function in functions)
        return columns, f"{{{' '.join(covariates.names)}}}", [0.7 * (shared + part) for part in own]


def fixed_effects(draw):
    """Workers in firms over years. The three groupings cross, and all three confound."""
    rng, size, periods = draw.rng, draw.size, draw.rng.integers(2, 11)
    worker, year = np.divmod(np.arange(size), periods)
    firms = int(size / rng.uniform(6, 60))
    firm = np.where(rng.random(size) < 0.4, rng.integers(firms, size=size), rng.integers(firms, size=size)[worker])
    levels = sum(rng.normal(size=size)[groups] for groups in (worker, firm, year))
    x = 0.5 * levels + draw.normal()
    x = (x > 0.3) * 1 if rng.random() < 0.5 else x
    draw.design["categorical"] = ["Worker", "Firm", "Year"]
    if "clusters" not in draw.design and rng.random() < 0.5:
        draw.design["clusters"] = "Worker"
    columns = {"Worker": worker, "Firm": firm, "Year": year, "X": x, "Y": draw.effect * x + levels + draw.noise(x)}
    return columns, "{Worker Firm Year} -> {X Y}; X -> Y", ATE, draw.effect, "linear"


def instrumental_set(draw):
    """Each instrument moves both X and M, which X affects too. The strength runs from weak to strong."""
    rng, (a, b, c, u, w) = draw.rng, (draw.normal() for _ in range(5))
    strength, through, second = np.exp(rng.uniform(np.log(0.08), 0)), rng.uniform(-1, 1), rng.uniform(-1, 1)
    x = strength * (a + 0.3 * b + 0.3 * c) + u + w + draw.normal()
    m = strength * (b - 0.5 * c) - u + draw.normal()
    columns, arrows = {"A": a, "B": b, "C": c, "W": w, "X": x}, "W -> {X Y}; {X M} -> Y; X <-> Y; M <-> Y; "
    if rng.random() < 0.5:
        arrows, truth = arrows + "{A B C} -> {X M}; X <-> M", draw.effect
    else:  # the effect runs through M too, which leaves A a single instrument for the sum
        m, arrows = m + through * x, arrows + "{A B C} -> X; {B C X} -> M; X <-> M"
        truth = draw.effect + through * second
    y = draw.effect * x + second * m + u + w + draw.noise(x)
    return columns | {"M": m, "Y": y}, arrows, ATE, truth, "linear"


def learned_controls(draw):
    columns, names, (of_treatment, of_outcome) = draw.surfaces(2)
    x = of_treatment + draw.normal()
    x = (x > 0) * 1 if draw.rng.random() < 0.4 else x
    columns |= {"X": x, "Y": draw.effect * x + of_outcome + draw.noise(x)}
    return columns, f"{names} -> {{X Y}}; X -> Y", ATE, draw.effect, "partially linear"


def learned_with_instrument(draw):
    columns, names, (of_instrument, of_treatment, of_outcome) = draw.surfaces(3)
    z, u = of_instrument + draw.normal(), draw.normal()
    z = (z > 0) * 2 if draw.rng.random() < 0.4 else z
    x = draw.rng.uniform(0.3, 1) * z + of_treatment + u + 0.5 * draw.normal()
    columns |= {"I": z, "X": x, "Y": draw.effect * x + of_outcome + u + draw.noise(x)}
    return columns, f"{names} -> {{I X Y}}; I -> X -> Y; X <-> Y", ATE, draw.effect, "partially linear"


def _cutoff(draw, fuzzy):
    rng, size = draw.rng, draw.size
    score = [rng.normal(size=size), 5 * rng.beta(2, 4, size), rng.lognormal(0, 0.6, size)][rng.integers(3)]
    score = (score - np.quantile(score, rng.uniform(0.25, 0.75))) / score.std()
    if rng.random() < 0.35:
        step = rng.choice([0.02, 0.05, 0.125])
        score = step * np.round(score / step)
    relation = rng.choice([">=", ">", "<", "<="]).item()
    offered = {">=": score >= 0, ">": score > 0, "<": score < 0, "<=": score <= 0}[relation]
    u, w = draw.normal(), draw.normal() + 0.3 * score
    chance = 0.2 * expit(score) + rng.uniform(0.35, 0.8) * offered
    x = (ndtr(u) < chance if fuzzy else offered) * 1
    a, b, c = rng.normal(size=3)
    shapes = {
        "line": a * score,
        "wave": a * np.sin(2 * score + 3 * b),
        "cubic": a * score + b * score**2 / 2 + c * np.clip(score, -3, 3) ** 3 / 6,
        "bend at the cut-off": a * score + b * score * abs(score),
    }
    draw.traits["form"] = form = rng.choice(list(shapes)).item()
    y = (draw.effect + 0.5 * c * score) * x + shapes[form] + 0.5 * (u + w + draw.noise(x))
    diagram = "Score -> {X Y}; X -> Y" + "; X <-> Y" * fuzzy + "; W -> {Score Y}" * (rng.random() < 0.5)
    question = f"LATE(X -> Y by Score{relation}0)" if fuzzy else "ATE(X -> Y | Score=0)"
    return {"Score": score, "W": w, "X": x, "Y": y}, diagram, question, draw.effect, "continuity"


def sharp_cutoff(draw):
    return _cutoff(draw, False)


def fuzzy_cutoff(draw):
    return _cutoff(draw, True)


KINDS = fixed_effects, instrumental_set, learned_controls, learned_with_instrument, sharp_cutoff, fuzzy_cutoff


def draw_study(seed):
    """Give the study that belongs to a seed. The kinds take turns."""
    rng, kind = np.random.default_rng(seed), KINDS[seed % len(KINDS)]
    size = int(np.exp(rng.uniform(np.log(400), np.log(8000))))
    traits = {
        "kind": kind.__name__.replace("_", " "),
        "outcome": pick(rng, {"normal": 2, "unequal variances": 1, "skewed": 1, "heavy tails": 1}),
        "overlap": "good",
        "design": pick(rng, {"independent": 6, "clusters": 2, "weights": 1.5, "clusters and weights": 0.5}),
        "size": "under 1,000" if size < 1000 else "1,000 to 3,000" if size < 3000 else "over 3,000",
        "gaps": pick(rng, {"none": 5, "outcome": 1}),
    }
    draw = Draw(rng, size, traits)
    columns, diagram, question, truth, assume = kind(draw)
    rows = pd.DataFrame(columns).assign(Cluster=draw.clusters, Weight=rng.lognormal(0, 0.5, size))
    if traits["gaps"] == "outcome":
        rows["Y"] = rows.Y.mask(rng.random(size) < np.where(rows.X.mean() < rows.X, 0.25, 0.05))
    design = draw.design | ({"weights": "Weight"} if "weights" in traits["design"] else {})
    return Study(question, diagram, doable.Table(rows, **design), float(truth), traits, assume)
