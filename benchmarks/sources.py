"""Random studies with a known answer whose rows are not the target population's: experiments, other populations,
volunteers, and cases and controls."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import doable
from benchmarks.forms import FAMILIAR, UNFAMILIAR
from benchmarks.studies import POPULATION, World, coin, pick

ATE = "ATE(X -> Y)"


class Study(NamedTuple):
    question: str
    diagram: str
    table: doable.Table | None
    truth: float
    traits: dict  # the families that it belongs to
    options: dict

    def answer(self):
        return doable.ask(self.question, doable.parse(self.diagram), self.table, **self.options)


class Sampler:
    """Draws tables of about `size` rows from a world, each under the design that the traits name."""

    def __init__(self, rng, traits, size):
        self.rng, self.traits, self.size, self.world = rng, traits, size, World(rng, traits)
        self.covariates = list(self.world.covariates.names)

    def everyone(self, units):
        """Give many units of the population, for the truth."""
        return units(np.arange(min(POPULATION * self.size, 100_000)))

    def table(self, units, columns, size=None, chosen=None, **keywords):
        """Draw from `units`, a function of the clusters. The column `chosen` holds each one's chance to take part."""
        rng, design, size = self.rng, self.traits["design"], size or self.size
        clusters = np.arange(size * (1 + ("weights" in design)) * (1 + bool(chosen)))
        if "clusters" in design:
            shares = rng.lognormal(0, 0.7, int(np.exp(rng.uniform(np.log(15), np.log(200)))))
            clusters, keywords["clusters"] = rng.choice(len(shares), len(clusters), p=shares / shares.sum()), "Cluster"
        rows = units(clusters).assign(Cluster=clusters)
        if chosen:
            rows = rows[rng.random(len(rows)) < rows[chosen]]
        if "weights" in design:  # the sample favours one end of a covariate, and high outcomes
            sampling = (0.5 + 0.5 * rows.Z1.rank(pct=True)) * expit(1.2 * (rows.Y.median() < rows.Y) - 0.2)
            rows, keywords["weights"] = rows.assign(Weight=1 / sampling)[rng.random(len(rows)) < sampling], "Weight"
        return doable.Table(rows[[*columns, *filter(None, map(keywords.get, ("clusters", "weights")))]], **keywords)

    def cohort(self, randomised=False, hidden=0.0):
        """Give a source of units. P changes the effect, and `Joins` is the chance to take part in a study."""

        def units(clusters):
            columns, log_odds, outcome = self.world.units(self.rng, clusters)
            modifier, cause, dose = self.rng.normal(size=(3, len(clusters)))
            index = log_odds - self.world.prevalence
            x = coin(self.rng, 0 * index if randomised else np.tanh(index) + 0.4 * modifier + hidden * cause)
            treated, untreated = outcome(1, 0.6 * modifier + hidden * cause), outcome(0, hidden * cause)
            columns |= {"P": modifier, "X": x, "Y": np.where(x, treated, untreated), "Y1": treated, "Y0": untreated}
            columns |= {"Joins": expit(0.5 * modifier - index), "Volunteers": expit(modifier), "D": dose}
            doses = {"R": dose, "High": 0.6, "Low": -0.4}
            return pd.DataFrame(columns | {name: outcome(1.5 * np.sin(d), 0.3 * modifier) for name, d in doses.items()})

        return units

    def question(self, everyone):
        """Choose a question about the effect of X, and give it with its true value."""
        treated, untreated = everyone.Y1, everyone.Y0
        truths = {
            ATE: (treated - untreated).mean(),
            "E[Y | do(X=1)]": treated.mean(),
            "ATE(X -> Y | P>0)": (treated - untreated)[everyone.P > 0].mean(),
        }
        if self.traits["outcome"] == "binary":
            truths["RR(X -> Y)"] = treated.mean() / untreated.mean()
        question = ATE if self.rng.random() < 0.4 else self.rng.choice(list(truths)).item()
        return question, truths[question]

    def target_size(self):
        return int(self.size * np.exp(self.rng.uniform(np.log(0.5), np.log(8))))


def trial(sampler):
    units = sampler.cohort(randomised=True, hidden=0.7)
    study = doable.Study("X", sampler.table(units, [*sampler.covariates, "P", "X", "Y"]))
    return *sampler.question(sampler.everyone(units)), "{ALL P} -> {X Y}; X -> Y; X <-> Y", None, [study]


def _transported(sampler, units, columns, do):
    measured = [*sampler.covariates, "P"]
    source = sampler.table(units, [*measured, *columns], chosen="Joins")
    study = doable.Study(do, source, population="source", differs=measured)
    return sampler.table(units, measured, sampler.target_size()), [study]


def transported_trial(sampler):
    units = sampler.cohort(randomised=True, hidden=0.7)
    tables = _transported(sampler, units, ["X", "Y"], "X")
    return *sampler.question(sampler.everyone(units)), "{ALL P} -> {X Y}; X -> Y; X <-> Y", *tables


def transported_cohort(sampler):
    units = sampler.cohort()
    tables = _transported(sampler, units, ["X", "Y"], ())
    return *sampler.question(sampler.everyone(units)), "{ALL P} -> {X Y}; X -> Y", *tables


def transported_doses(sampler):
    units = sampler.cohort()
    everyone, tables = sampler.everyone(units), _transported(sampler, units, ["D", "R"], "D")
    truth = (everyone.High - everyone.Low).mean()
    return "ATE(D: 0.6 vs -0.4 -> R)", truth, "{ALL P} -> {D R}; D -> R; D <-> R", *tables


def _through_a_mediator(sampler, randomised, confounded):
    """Give a source of units in which X acts through M. A hidden cause moves X and the variables `confounded`."""

    def units(clusters):
        columns, log_odds, outcome = sampler.world.units(sampler.rng, clusters)
        noise, cause, set_to = sampler.rng.normal(size=(3, len(clusters)))
        x = coin(sampler.rng, 0 * cause if randomised == "X" else log_odds + cause)
        natural = 0.4 * np.tanh(log_odds) + 0.6 * cause * ("M" in confounded) + noise
        m, shift = 1.5 * set_to + 0.3 if randomised == "M" else natural + 0.7 * x, 0.7 * cause * ("Y" in confounded)
        effect = outcome(natural + 0.7, shift) - outcome(natural, shift)
        return pd.DataFrame(columns | {"X": x, "M": m, "Y": outcome(m, shift), "Effect": effect})

    return units


def surrogate(sampler):
    """A trial measures only a surrogate, M, which observation ties to the outcome."""
    seen, tried = (_through_a_mediator(sampler, randomised, "M") for randomised in ("", "X"))
    study = doable.Study("X", sampler.table(tried, [*sampler.covariates, "X", "M"]))
    table = sampler.table(seen, [*sampler.covariates, "M", "Y"], sampler.target_size())
    return ATE, sampler.everyone(seen).Effect.mean(), "{ALL} -> {X M Y}; X -> M -> Y; X <-> M", table, [study]


def experiment_on_the_mediator(sampler):
    seen, tried = (_through_a_mediator(sampler, randomised, "Y") for randomised in ("", "M"))
    study = doable.Study("M", sampler.table(tried, [*sampler.covariates, "M", "Y"]))
    table = sampler.table(seen, [*sampler.covariates, "X", "M"], sampler.target_size())
    return ATE, sampler.everyone(seen).Effect.mean(), "{ALL} -> {X M Y}; X -> M -> Y; X <-> Y", table, [study]


def volunteers(sampler):
    """Taking part depends on P alone, of which there is a census."""
    units = sampler.cohort()
    census = sampler.table(units, ["P"], sampler.target_size())
    table = sampler.table(units, [*sampler.covariates, "P", "X", "Y"], chosen="Volunteers", population=census)
    return *sampler.question(sampler.everyone(units)), "{ALL P} -> {X Y}; X -> Y; P -> S; S [selected]", table, []


def volunteers_by_everything(sampler):
    """Taking part depends on all the covariates, and on the treatment."""
    cohort, measured = sampler.cohort(), [*sampler.covariates, "P"]

    def units(clusters):
        return (rows := cohort(clusters)).assign(Joins=rows.Joins * (1 - 0.4 * rows.X))

    census = sampler.table(units, measured, sampler.target_size())
    table = sampler.table(units, [*measured, "X", "Y"], chosen="Joins", population=census)
    return *sampler.question(sampler.everyone(units)), "{ALL P} -> {X Y S}; X -> {Y S}; S [selected]", table, []


def _rare_disease(sampler, slope):
    """Give a source of units whose risk is a few in a hundred, and whose conditional log odds ratio is `slope`."""
    rng, world, baseline = sampler.rng, sampler.world, sampler.rng.uniform(-5, -2.5)
    sampler.traits.update(outcome="binary", design="independent", overlap="good")

    def units(count, shared=0.0):
        columns, scores = world.covariates.draw(rng, rng.normal(size=count))
        common = np.clip(world.shared(scores), -3, 3)
        x = coin(rng, world.prevalence + 0.7 * common + shared)
        untreated = baseline + 0.6 * common + 0.4 * np.clip(world.of_outcome(scores), -3, 3) + 0.5 * shared
        risks = {"Y0": expit(untreated), "Y1": expit(untreated + slope)}
        return pd.DataFrame(columns | risks | {"X": x, "Y": coin(rng, untreated + slope * x)})

    return units


def _cases_and_controls(sampler, units):
    cases = int(sampler.size * sampler.rng.uniform(0.2, 0.5))
    rows = pd.concat([units(20_000).query("Y == 1") for _ in range(1 + cases // 200)]).head(cases)
    return pd.concat([rows, units(sampler.size).query("Y == 0")])[[*sampler.covariates, "X", "Y"]]


def known_prevalence(sampler):
    units = _rare_disease(sampler, sampler.rng.uniform(-0.7, 1.2))
    everyone = units(300_000)
    truths = {ATE: (everyone.Y1 - everyone.Y0).mean(), "RR(X -> Y)": everyone.Y1.mean() / everyone.Y0.mean()}
    prevalence = everyone.Y1.where(everyone.X == 1, everyone.Y0).mean()
    table = doable.Table(_cases_and_controls(sampler, units), population={"Y=1": prevalence})
    question = sampler.rng.choice(list(truths)).item()
    return question, truths[question], "{ALL} -> {X Y}; X -> Y -> S; S [selected]", table, []


def common_odds_ratio(sampler):
    units = _rare_disease(sampler, slope := sampler.rng.uniform(-0.7, 1.2))
    question, table = f"log(OR(X -> Y | {', '.join(sampler.covariates)}))", _cases_and_controls(sampler, units)
    return question, slope, "{ALL} -> {X Y}; X -> Y -> S; S [selected]", doable.Table(table), [], "partially linear"


def matched_sets(sampler):
    """Each case has one to four controls from its own neighbourhood, which moves the treatment and the risk."""
    rng, slope, controls = sampler.rng, sampler.rng.uniform(-0.7, 1.2), sampler.rng.integers(1, 5)
    sampler.traits.update(outcome="binary", design="independent", overlap="good", form="linear")
    sets = sampler.size // (1 + controls)
    cases = np.tile(np.arange(1 + controls) == 0, sets)
    x = coin(rng, np.repeat(rng.normal(-0.5, 1.5, sets), 1 + controls) + slope * cases)
    rows = pd.DataFrame({"Set": np.repeat(np.arange(sets), 1 + controls), "X": x, "Y": cases * 1})
    return "log(OR(X -> Y | Set))", slope, "Set -> {X Y S}; X -> Y -> S; S [selected]", doable.Table(rows), []


KINDS = {
    trial: 1,
    transported_trial: 3,
    transported_cohort: 2,
    transported_doses: 1,
    surrogate: 1.5,
    experiment_on_the_mediator: 1.5,
    volunteers: 2,
    volunteers_by_everything: 2,
    known_prevalence: 2,
    common_odds_ratio: 1.5,
    matched_sets: 0.5,
}


def draw_study(seed):
    """Give the study that belongs to a seed."""
    rng = np.random.default_rng([seed, 15])
    kind = list(KINDS)[pick(rng, dict(enumerate(KINDS.values())))]
    size = int(np.exp(rng.uniform(np.log(400), np.log(5000))))
    traits = {
        "kind": kind.__name__.replace("_", " "),
        "form": rng.choice([form.__name__ for form in FAMILIAR + UNFAMILIAR]).item(),
        "outcome": pick(rng, {"normal": 2, "binary": 3, "skewed": 1, "zero-heavy": 1, "count": 1, "heavy tails": 1}),
        "overlap": pick(rng, {"good": 10, "fair": 6, "thin": 3, "none": 1}),
        "design": pick(rng, {"independent": 6, "clusters": 2, "weights": 1.5, "clusters and weights": 0.5}),
        "size": "under 1,000" if size < 1000 else "1,000 to 3,000" if size < 3000 else "over 3,000",
    }
    sampler = Sampler(rng, traits, size)
    question, truth, arrows, table, studies, *assume = kind(sampler)
    diagram = arrows.replace("ALL", " ".join(sampler.covariates))
    return Study(question, diagram, table, float(truth), traits, {"experiments": studies, "assume": assume})
