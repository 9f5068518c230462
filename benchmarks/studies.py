"""Random studies with a known answer: the diagram, the functions, the kinds of variable, the size, the overlap and
the sampling design are all drawn from one seed."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import doable
from benchmarks.forms import FAMILIAR, UNFAMILIAR, Covariates

POPULATION = 30  # times a study's size: the units that give the truth, whose error adds at most 3% to the variance


class Study(NamedTuple):
    question: str
    diagram: str
    table: doable.Table
    truth: float
    traits: dict  # the families that it belongs to

    def answer(self):
        return doable.ask(self.question, doable.parse(self.diagram), self.table)


def pick(rng, shares):
    return rng.choice(list(shares), p=np.array(list(shares.values())) / sum(shares.values())).item()


class World:
    """The mechanisms that all the kinds of study share. Its `units` have potential outcomes under any treatment."""

    def __init__(self, rng, traits):
        self.traits, self.covariates = traits, Covariates(rng, rng.integers(2, 13))
        form = next(form for form in FAMILIAR + UNFAMILIAR if form.__name__ == traits["form"])
        self.shared, self.of_treatment, self.of_outcome = (self.covariates.function(rng, form) for _ in range(3))
        self.modifier = self.covariates.function(rng, rng.choice(FAMILIAR[:2]))
        self.confounding, self.signal = rng.uniform(0.4, 1), rng.uniform(0.5, 2)
        self.effect, self.heterogeneity = rng.uniform(-1, 1), rng.choice([0, 0.3, 0.6])
        self.prevalence, self.baseline = rng.uniform(-1.2, 0.5), rng.uniform(-2.2, 0)
        self.cluster_spread = rng.uniform(0.2, 0.7) * ("clusters" in traits["design"])

    def units(self, rng, clusters):
        """Give the covariates' columns, each unit's log odds of treatment, and its outcome as a function of a shift."""
        factor, level, response = rng.normal(size=(3, clusters.max() + 1))[:, clusters]
        within = rng.normal(size=len(clusters))
        columns, scores = self.covariates.draw(rng, np.sqrt(0.3) * factor + np.sqrt(0.7) * within)
        shared, rest = self.confounding * self.shared(scores), np.sqrt(1 - self.confounding**2)
        index = shared + rest * self.of_treatment(scores)
        log_odds = {"good": 2 * np.tanh(0.5 * index), "fair": 3 * np.tanh(0.5 * index)}.get(self.traits["overlap"])
        if log_odds is None:
            log_odds = 2.2 * index if self.traits["overlap"] == "thin" else np.where(index > 0.6, 40, index)
        baseline = self.signal * (shared + rest * self.of_outcome(scores)) + self.cluster_spread * level
        slope = self.effect + self.heterogeneity * self.modifier(scores) + self.cluster_spread * response / 2
        noise, uniform = rng.normal(size=len(clusters)), rng.random(len(clusters))
        spread = np.exp(0.35 * np.tanh(scores[:, 0])) if self.traits["outcome"] == "unequal variances" else 1

        def outcome(dose, shift=0.0, noisy=True):
            mean = baseline + slope * dose + shift
            if not noisy:
                return mean
            match self.traits["outcome"]:
                case "binary":
                    return (uniform < expit(self.baseline + 0.7 * mean)) * 1
                case "skewed":
                    return np.exp(1.2 * np.tanh(mean / 3) + 0.5 * noise)
                case "zero-heavy":
                    return np.maximum(mean + noise, 0) * 100
                case "count":
                    return np.floor(np.exp(np.tanh(mean / 3) + 0.5 * noise + 0.5))
                case "heavy tails":
                    return mean + np.sinh(noise) / 1.5
            return mean + spread * noise

        return columns, self.prevalence + log_odds, outcome


def coin(rng, log_odds):
    return (rng.random(len(log_odds)) < expit(log_odds)) * 1


def adjustment(rng, world, clusters):
    """Give the columns, the diagram's arrows, and the true value of each question that it can be asked."""
    columns, log_odds, outcome = world.units(rng, clusters)
    instrument, cause = rng.normal(size=(2, len(clusters)))
    x = coin(rng, log_odds + 0.3 * instrument)
    treated, untreated = outcome(1, 0.5 * cause), outcome(0, 0.5 * cause)
    y, group = np.where(x, treated, untreated), cause > 0
    truths = {
        "ATE(X -> Y)": (treated - untreated).mean(),
        "ATT(X -> Y)": (treated - untreated)[x == 1].mean(),
        "ATE(X -> Y | P>0)": (treated - untreated)[group].mean(),
        "E[Y | do(X=1)]": treated.mean(),
    }
    if world.traits["outcome"] == "binary":
        truths["P(Y=1 | do(X=1)) / P(Y=1 | do(X=0))"] = treated.mean() / untreated.mean()
    columns |= {"I": instrument, "P": cause, "X": x, "Y": y, "C": x + np.tanh(y) + rng.normal(size=len(x))}
    return columns, "ALL -> {X Y}; I -> X -> Y; P -> Y; {X Y} -> C", truths


def instrument(rng, world, clusters):
    columns, log_odds, outcome = world.units(rng, clusters)
    hidden, offer = rng.normal(size=len(clusters)), coin(rng, log_odds)
    x, compliers = (hidden + 1.6 * offer > 0.9) * 1, (hidden > -0.7) & (hidden <= 0.9)
    truth = (outcome(1, hidden) - outcome(0, hidden))[compliers].mean()
    columns |= {"I": offer, "X": x, "Y": outcome(x, hidden)}
    return columns, "ALL -> {I Y}; I -> X -> Y; X <-> Y", {"LATE(X -> Y by I)": truth}


def front_door(rng, world, clusters):
    columns, log_odds, outcome = world.units(rng, clusters)
    hidden, noise = rng.normal(size=(2, len(clusters)))
    x = coin(rng, log_odds + 0.7 * hidden)
    truth = (outcome(0.7 + noise, hidden) - outcome(noise, hidden)).mean()
    columns |= {"X": x, "M": 0.7 * x + noise, "Y": outcome(0.7 * x + noise, hidden)}
    return columns, "ALL -> {X Y}; X -> M -> Y; X <-> Y", {"ATE(X -> Y)": truth}


def mediation(rng, world, clusters):
    columns, log_odds, outcome = world.units(rng, clusters)
    x, mediator = coin(rng, log_odds), np.tanh(log_odds) / 2 + rng.normal(size=len(clusters))
    truths = {
        "NDE(X -> Y via M)": (outcome(1, 0.6 * mediator) - outcome(0, 0.6 * mediator)).mean(),
        "NIE(X -> Y via M)": (outcome(0, 0.6 * (mediator + 0.7)) - outcome(0, 0.6 * mediator)).mean(),
    }
    columns |= {"X": x, "M": mediator + 0.7 * x, "Y": outcome(x, 0.6 * (mediator + 0.7 * x))}
    return columns, "ALL -> {X M Y}; X -> {M Y}; M -> Y", truths


def sequence(rng, world, clusters):
    columns, log_odds, outcome = world.units(rng, clusters)
    first, level = coin(rng, log_odds), rng.normal(size=len(clusters))
    second = coin(rng, 0.6 * (level - 0.6 * first) + 1.2 * first - 0.5)
    truth = (outcome(1, 0.5 * (level - 0.6)) - outcome(0, 0.5 * level)).mean()
    level -= 0.6 * first
    columns |= {"A": first, "L": level, "B": second, "Y": outcome((first + second) / 2, 0.5 * level)}
    question = "E[Y | do(A=1, B=1)] - E[Y | do(A=0, B=0)]"
    return columns, "ALL -> {A Y}; A -> {L B Y}; L -> {B Y}; B -> Y", {question: truth}


def dose(rng, world, clusters):
    columns, log_odds, outcome = world.units(rng, clusters)
    x = 0.35 * (log_odds - world.prevalence) + rng.normal(size=len(clusters))
    truth = (outcome(1.5 * np.sin(0.6)) - outcome(1.5 * np.sin(-0.4))).mean()
    columns |= {"X": x, "Y": outcome(1.5 * np.sin(x))}
    return columns, "ALL -> {X Y}; X -> Y", {"ATE(X: 0.6 vs -0.4 -> Y)": truth}


KINDS = {adjustment: 12, instrument: 2, front_door: 1.5, mediation: 1.5, sequence: 1.5, dose: 1.5}


def draw_study(seed):
    """Give the study that belongs to a seed."""
    rng = np.random.default_rng(seed)
    kind = list(KINDS)[pick(rng, dict(enumerate(KINDS.values())))]
    size = int(np.exp(rng.uniform(np.log(400), np.log(8000))))
    traits = {
        "kind": kind.__name__.replace("_", " "),
        "form": rng.choice([form.__name__ for form in FAMILIAR + UNFAMILIAR]).item(),
        "outcome": pick(
            rng,
            {
                "normal": 2,
                "binary": 3,
                "skewed": 1,
                "zero-heavy": 1,
                "count": 1,
                "heavy tails": 1,
                "unequal variances": 1,
            },
        ),
        "overlap": pick(rng, {"good": 10, "fair": 6, "thin": 3, "none": 1}),
        "design": pick(rng, {"independent": 6, "clusters": 2, "weights": 1.5, "clusters and weights": 0.5}),
        "size": "under 1,000" if size < 1000 else "1,000 to 3,000" if size < 3000 else "over 3,000",
    }
    world = World(rng, traits)
    truths = kind(rng, world, np.arange(POPULATION * size))[2]
    question = rng.choice(list(truths)).item()

    weighted, clustered = "weights" in traits["design"], "clusters" in traits["design"]
    clusters = np.arange(size * (2 if weighted else 1))
    if clustered:
        shares = rng.lognormal(0, 0.7, int(np.exp(rng.uniform(np.log(12), np.log(200)))))
        clusters = rng.choice(len(shares), len(clusters), p=shares / shares.sum())
    columns, arrows, _ = kind(rng, world, clusters)
    rows, design = pd.DataFrame(columns).assign(Cluster=clusters), {"clusters": "Cluster"} if clustered else {}
    if weighted:  # the sample favours high outcomes, and one end of a covariate
        sampling = expit(1.2 * (np.median(rows.Y) < rows.Y) - 0.2)
        sampling *= 0.5 + 0.5 * rows.Z1.rank(pct=True)
        rows, design = (
            rows.assign(Weight=1 / sampling)[rng.random(len(rows)) < sampling],
            design | {"weights": "Weight"},
        )
    diagram = arrows.replace("ALL", f"{{{' '.join(world.covariates.names)}}}")
    return Study(question, diagram, doable.Table(rows, **design), float(truths[question]), traits)
