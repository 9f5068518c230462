"""Random studies with time in them: times to an event, strategies over visits, and policies."""

import numpy as np
import pandas as pd

import doable
from benchmarks.forms import FAMILIAR, UNFAMILIAR
from benchmarks.studies import POPULATION, Study, World, coin, pick


def time_to_event(rng, world, size):
    """Give a function that draws a table, and its declarations, the arrows, the question, and the true value."""
    shape, rate, informative = rng.uniform(0.7, 2), rng.uniform(0.2, 0.8), rng.uniform(0, 0.7)
    competing, tied, late = rng.random(3) < [0.4, 0.3, 0.2]
    world.traits["follow-up"] = "late entry" if late else "tied times" if tied else "continuous times"

    def draw(clusters):
        columns, log_odds, outcome = world.units(rng, clusters)
        x, clock, other = coin(rng, log_odds), rng.weibull(shape, len(clusters)), rng.exponential(25, len(clusters))
        other = other * np.exp(0.3 * np.tanh(log_odds)) if competing else np.inf * other
        own = np.array([10 * clock * np.exp(-np.tanh(outcome(dose, noisy=False) / 2)) for dose in (0, 1)])
        leaving = rng.exponential(10 / rate * np.exp(-informative * np.tanh(outcome(x, noisy=False)) + 0.2 * x))
        times, leaving = np.minimum(own, other), np.minimum(leaving, 15)
        times, leaving = (np.ceil(times), np.ceil(leaving)) if tied else (times, leaving)
        time, is_own = np.choose(x, times), np.choose(x, own < other)
        cause = np.where(leaving < time, "censored", np.where(is_own, "relapse", "death"))
        entry = rng.uniform(-3, 4, len(x)).clip(0) * late
        rows = pd.DataFrame(columns | {"X": x, "T": np.minimum(time, leaving), "Cause": cause, "Cluster": clusters})
        return rows.assign(Entry=entry)[entry < rows["T"]], times, own < other, x

    _, times, is_own, x = draw(np.arange(POPULATION * size))
    horizon = int(rng.integers(3, 10))
    risks, spans = times <= horizon, times.clip(max=horizon)
    truths = {
        f"P(T<={horizon} | do(X=1))": risks[1].mean(),
        f"P(T<={horizon} | do(X=1)) / P(T<={horizon} | do(X=0))": risks[1].mean() / risks[0].mean(),
        f"ATE(X -> T<={horizon})": risks[1].mean() - risks[0].mean(),
        f"P(T<={horizon}, Cause=relapse | do(X=0))": (risks & is_own)[0].mean(),
        f"ATE(X -> min(T, {horizon}))": (spans[1] - spans[0]).mean(),
        f"ATT(X -> min(T, {horizon}))": (spans[1] - spans[0])[x == 1].mean(),
    }
    if not tied:
        truths["QTE(X -> T at 0.25)"] = np.quantile(times[1], 0.25) - np.quantile(times[0], 0.25)
    question = rng.choice(list(truths)).item()
    declared = {"events": {"T": "Cause"}} | ({"entry": "Entry"} if late else {})
    return lambda clusters: draw(clusters)[0], declared, "ALL -> {X T}; X -> T", question, truths[question]


# Each strategy, as a function of the natural treatment, the last one, and the levels so far.
STRATEGIES = {
    "A[t]=1": ("static", lambda natural, last, levels: np.ones(len(last))),
    "A[t]=0": ("static", lambda natural, last, levels: np.zeros(len(last))),
    "A[t] := L[t] > 0": ("dynamic", lambda natural, last, levels: levels[-1] > 0),
    "A[t] := L[t] > 0.5 or A[t-1] == 1": ("dynamic", lambda natural, last, levels: (levels[-1] > 0.5) | (last == 1)),
    "A[t] := A[t] == 1 or L[t-1] > 0.5": (
        "grace period",
        lambda natural, last, levels: (natural == 1) | (levels[-2] > 0.5),
    ),
}


def strategy(rng, world, size):
    visits, setting, is_event = int(rng.integers(2, 11)), rng.choice(list(STRATEGIES)).item(), rng.random() < 0.6
    memory, feedback, confounding, habit = rng.uniform([0.2, -0.8, 0.3, 1], [0.8, 0.3, 1.1, 4.5])
    leaving, harm, curve = rng.uniform(-4.5, -2.5), rng.uniform(0.2, 0.6), rng.choice([0, 0.3])
    world.traits["kind"], rule = f"{STRATEGIES[setting][0]} strategy", STRATEGIES[setting][1]
    world.traits["follow-up"] = "an event" if is_event else "a measurement"

    def follow(clusters, rule=None):
        columns, log_odds, outcome = world.units(rng, clusters)
        size, frailty, rows = len(clusters), rng.normal(size=len(clusters)), []
        levels, a, present, came = [np.zeros(size)], np.zeros(size), np.ones(size, bool), np.zeros(size, bool)
        for t in range(visits):
            level = memory * levels[-1] + feedback * a + 0.4 * frailty + 0.7 * rng.normal(size=size)
            levels.append(level + 0.2 * np.tanh(log_odds))
            natural = coin(rng, 0.4 * log_odds + confounding * levels[-1] + habit * (a - 0.5) * bool(t))
            a = 1 * rule(natural, a, levels) if rule else natural
            lost = coin(rng, leaving + 0.5 * levels[-1]) * (rule is None)
            index = 0.4 * outcome(a, noisy=False) + harm * levels[-1] + curve * abs(levels[-1]) + 0.4 * frailty
            y = coin(rng, index - 3) if is_event else index + rng.normal(size=size)
            came |= present & (y == 1)
            if rule is None:
                seen = {"Visit": t, "L": levels[-1], "A": a, "C": lost, "Y": np.where(lost, np.nan, y)}
                rows.append(pd.DataFrame(columns | seen | {"Id": np.arange(size), "Cluster": clusters})[present])
            present = present & (lost == 0) & ~came
        return pd.concat(rows, ignore_index=True) if rows else (came if is_event else y).mean()

    arrows = "ALL -> {L[t] A[t] Y[t]}; latent U; U -> {L[t] Y[t]}; {L[t-1] A[t-1]} -> L[t]; A[t-1] -> A[t]"
    arrows += "; L[t] -> {A[t] C[t] Y[t]}; A[t] -> Y[t]; C[t] [censoring]" + "; Y[t] [event]" * is_event
    question = f"P(Y[{visits - 1}]=1 | do({setting}))" if is_event else f"E[Y[{visits - 1}] | do({setting})]"
    return follow, {"id": "Id", "time": "Visit"}, arrows, question, follow(np.arange(POPULATION * size), rule)


POLICIES = {
    "X + 0.3": lambda x, p: x + 0.3,
    "0.8 * X": lambda x, p: 0.8 * x,
    "X - 0.5 * (X > 0.5)": lambda x, p: x - 0.5 * (x > 0.5),
    "X + 0.4 * (P > 0)": lambda x, p: x + 0.4 * (p > 0),
    "min(X, 1)": lambda x, p: x.clip(max=1),
}


def policy(rng, world, size):
    text, is_contrast = rng.choice(list(POLICIES)).item(), rng.random() < 0.5
    world.traits["follow-up"] = "none"

    def draw(clusters, shift=lambda x, p: x):
        columns, log_odds, outcome = world.units(rng, clusters)
        p, x = rng.normal(size=len(clusters)), 0.35 * (log_odds - world.prevalence) + rng.normal(size=len(clusters))
        y, shifted = (outcome(1.5 * np.sin(dose), 0.5 * p) for dose in (x, shift(x, p)))
        return pd.DataFrame(columns | {"P": p, "X": x, "Y": y, "Cluster": clusters}), (shifted - is_contrast * y).mean()

    truth = draw(np.arange(POPULATION * size), POLICIES[text])[1]
    question = f"E[Y | do(X := {text})]" + " - E[Y]" * is_contrast
    return lambda clusters: draw(clusters)[0], {}, "ALL -> {X Y}; {P X} -> Y", question, truth


KINDS = {time_to_event: 4, strategy: 4, policy: 2}


def draw_study(seed):
    """Give the study that belongs to a seed."""
    rng = np.random.default_rng(seed)
    kind = list(KINDS)[pick(rng, dict(enumerate(KINDS.values())))]
    size = int(np.exp(rng.uniform(np.log(500), np.log(6000))))
    traits = {
        "kind": kind.__name__.replace("_", " "),
        "form": rng.choice([form.__name__ for form in FAMILIAR + UNFAMILIAR]).item(),
        "outcome": pick(rng, {"normal": 2, "binary": 1, "skewed": 1}) if kind is policy else "normal",
        "overlap": pick(rng, {"good": 10, "fair": 6, "thin": 2}),
        "design": pick(rng, {"independent": 6, "clusters": 2, "weights": 2}),
        "size": "under 1,000" if size < 1000 else "1,000 to 3,000" if size < 3000 else "over 3,000",
    }
    world = World(rng, traits)
    draw, declared, arrows, question, truth = kind(rng, world, size)
    if traits["design"] == "clusters":
        rows, declared = draw(rng.integers(rng.integers(20, 200), size=size)), declared | {"clusters": "Cluster"}
    elif traits["design"] == "weights":  # the sample favours one end of a covariate
        rows, declared = draw(np.arange(2 * size)), declared | {"weights": "Weight"}
        sampling = np.where(rows.Z1.rank(pct=True) > 0.5, 0.7, 0.3)
        rows = rows.assign(Weight=1 / sampling)[rng.random(2 * size)[rows.Cluster] < sampling]
    else:
        rows = draw(np.arange(size))
    diagram = arrows.replace("ALL", f"{{{' '.join(world.covariates.names)}}}")
    return Study(question, diagram, doable.Table(rows, **declared), float(truth), traits)
