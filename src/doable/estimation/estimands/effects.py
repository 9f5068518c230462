"""The named effects, each expanded into probabilities and expectations."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from doable.algebra.expression import (
    Addition,
    Effect,
    Event,
    Events,
    Expectation,
    Expression,
    Probability,
    Product,
    Quantile,
    Quotient,
    difference,
    mentioned,
    variables_of,
)
from doable.algebra.rewrite import ONE
from doable.core.errors import DoableError
from doable.core.names import Potential, names, outcome_text, quote
from doable.core.notes import assumption, warning
from doable.core.states import Domain
from doable.estimation.estimands.interventional import interventional_effect
from doable.estimation.request import SLOPES

if TYPE_CHECKING:
    from doable.estimation.estimands.estimand import Estimand

_INTERACTION = assumption(
    "mediator_interaction", "NDE plus NIE need not equal ATE where the treatment and the mediator interact."
)
_MONOTONE = assumption("monotone", "{treatment} never prevents {outcome} (monotone).")
_NO_DEFIERS = assumption(
    "no_defiers", "There are no defiers: {instrument} moves {treatment} one way in all whom it moves."
)
_CAUSAL_RESPONSE = assumption(
    "average_causal_response",
    "{treatment} takes many values, so this is the average causal response: the effect of one unit more of it, "
    "averaged over the steps that {instrument} makes units take.",
)
LINEAR = assumption(
    "linear", "The outcome is linear in the treatment and the covariates, with the same slope for all (linear)."
)
PARTIALLY_LINEAR = assumption(
    "partially_linear",
    "The outcome is a straight line in the treatment, with the same slope for all, plus any function of the covariates "
    "(partially linear). If slopes differ, units count by how much their treatment varies given the covariates.",
)
MONOTONICITY_REFUTED = warning(
    "monotonicity_refuted",
    "The treatment lowers the risk of the outcome, which refutes monotonicity: {effect} would be negative.",
)
_CHOOSE_THEIR_GROUP = ("ATT", "ATU", "LATE", "PN", "PS")


class NamedEffect(NamedTuple):
    """How an effect expands; its value if the treatment does nothing, where that can be tested; and whether it has
    a slope, so that under linearity a numeric treatment needs no two states to compare.

    A `total` effect is a function of the outcome's distribution under each treatment, so that whatever identifies
    ATE by adjustment identifies it. A `ratio` needs an outcome that is never negative.
    """

    expand: Callable[[Effect, "Estimand"], Expression]
    null: float | None = None
    has_slope: bool = False
    total: bool = False
    ratio: bool = False


def _by_treatment_taken(effect: Effect) -> bool:
    """Tell whether an effect's group is chosen by the treatment that its units had."""
    return effect.treatment in variables_of(effect.given)


def _check(effect: Effect, estimand: "Estimand") -> None:
    """Refuse an effect that has no meaning in the diagram."""
    treatment, graph = effect.treatment, estimand.graph
    named = [treatment, effect.outcome, *effect.others, *(event.variable for event in effect.held)]
    if len(set(named)) < len(named) or set(variables_of(effect.held)).intersection(variables_of(effect.given)):
        raise DoableError(f"{effect} names a variable twice")
    if _by_treatment_taken(effect) and effect.kind in _CHOOSE_THEIR_GROUP:
        raise DoableError(
            f"{effect.kind} says itself which units it is about, so it takes no condition on {quote(treatment)}; "
            "for the effect in those who had some treatment, write ATE(X -> Y | X=0)"
        )
    conditions = mentioned(Probability(tuple(event for event in effect.given if event.variable != treatment)))
    for cause in (treatment, *variables_of(effect.held)) if conditions else ():
        if affected := graph.descendants(cause).intersection(conditions):
            raise DoableError(
                f"{effect} has no one meaning: {quote(cause)} affects {names(graph.sort(affected))}, so the group "
                "changes with the treatment; choose it by earlier variables, or write the question out with E[...]"
            )


def _treatment_states(effect: Effect, estimand: "Estimand") -> tuple[str, str]:
    """Check an effect against the diagram, and give its treated and untreated states."""
    _check(effect, estimand)
    return effect.levels or estimand.contrast(effect.treatment, effect)


def _potential_outcome(effect: Effect, state: str, mediators_at: str | None = None) -> Potential:
    """Write Y[X=state], or Y[X=state, M=M[X=mediators_at]]."""
    treatment = effect.treatment
    mediators = [(m, Potential(m, [(treatment, mediators_at)])) for m in effect.others] if mediators_at else []
    return Potential(effect.outcome, [(treatment, state), *mediators])


def _mean(outcome: str, group: Events) -> Expectation:
    return Expectation((Event(outcome),), group)


def _mean_under(effect: Effect, state: str) -> Expectation:
    """Write the mean outcome of an effect's group under one treatment."""
    do = (Event(effect.treatment, "=", state), *effect.held)
    if not _by_treatment_taken(effect):
        return Expectation((Event(effect.outcome),), effect.given, do)
    if any(event.state is None for event in effect.held):
        raise DoableError(f"{effect} needs a state for each mediator")
    return _mean(Potential(effect.outcome, [(variable, state or "") for variable, _, state in do]), effect.given)


def _means(effect: Effect, estimand: "Estimand") -> tuple[Expectation, Expectation]:
    treated, untreated = _treatment_states(effect, estimand)
    return _mean_under(effect, treated), _mean_under(effect, untreated)


def _average(effect: Effect, estimand: "Estimand") -> Expression:
    """E[Y | do(X=1)] - E[Y | do(X=0)]; for CDE, with the mediators set too."""
    return difference(*_means(effect, estimand))


def _require_never_negative(effect: Effect, estimand: "Estimand") -> None:
    domain = estimand.domain(effect.outcome)
    if domain and min(domain.values()) < 0:
        raise negative_outcome(effect, min(domain.values()))


def negative_outcome(effect: Effect, least: float) -> DoableError:
    """Build the error for a ratio of the means of an outcome that can be negative."""
    return DoableError(
        f"{effect.kind} needs an outcome that is never negative, but {outcome_text(effect.outcome)} goes down "
        f"to {least:g}; ask for ATE, or write the ratio out with E[...]"
    )


def _risk_ratio(effect: Effect, estimand: "Estimand") -> Expression:
    """E[Y | do(X=1)] / E[Y | do(X=0)]."""
    _require_never_negative(effect, estimand)
    return Quotient(_means(effect, estimand))


def _odds_ratio(effect: Effect, estimand: "Estimand") -> Expression:
    """The odds of the outcome under do(X=1) over its odds under do(X=0): the marginal odds ratio."""
    risks = _means(effect, estimand)
    estimand.contrast(effect.outcome, effect)
    return Quotient(tuple(Quotient((risk, difference(ONE, risk))) for risk in risks))


def _attributable_fraction(effect: Effect, estimand: "Estimand") -> Expression:
    """1 - E[Y | do(X=0)] / E[Y]. If the treatment has further states, their units stay as they are."""
    _require_never_negative(effect, estimand)
    treatment, outcome, given = effect.treatment, effect.outcome, effect.given
    treated, untreated = _treatment_states(effect, estimand)
    if (domain := estimand.domain(treatment)) is None:
        raise DoableError(
            f"PAF needs a treatment with few states; for {quote(treatment)}, write it out as "
            f"{difference(ONE, Quotient((_mean_under(effect, untreated), _mean(outcome, given))))}"
        )
    # A diagram does not say how many states there are, but for those of a binary variable.
    binary = len(domain) == 2 if estimand.domains else Domain(treatment, (treated, untreated)).contrast()
    had, others = Event(treatment, "=", treated), Event(treatment, "!=", treated)
    if estimand.domains:
        domain.index(treated)
    without: Expression = _mean_under(effect, untreated)
    if not binary and had not in given:
        if _by_treatment_taken(effect):
            raise DoableError(f"{effect} moves only the units with {quote(treatment)} at {treated}; ask of those alone")
        moved = _mean_under(replace(effect, given=(had, *given)), untreated)
        unmoved = _mean(outcome, (others, *given))
        without = Addition(
            (Product((moved, Probability((had,), given))), Product((unmoved, Probability((others,), given))))
        )
    return difference(ONE, Quotient((without, _mean(outcome, given))))


def _quantile_effect(effect: Effect, estimand: "Estimand") -> Expression:
    """A quantile of P(Y | do(X=1)), less the same quantile of P(Y | do(X=0))."""
    for word in SLOPES.intersection(estimand.assume):
        raise DoableError(f"assuming {word} gives means, and no quantiles; leave it out, or ask for ATE")
    if effect.outcome in variables_of(effect.given):
        raise DoableError(f"{effect} names a variable twice")
    if (domain := estimand.domain(effect.outcome)) and domain.numbers is None:
        raise DoableError(f"{quote(effect.outcome)} has no quantiles, as its states are words ({domain.listed()})")
    distributions = (Probability(mean.targets, mean.given, mean.do) for mean in _means(effect, estimand))
    return difference(*(Quantile(effect.outcome, effect.quantile or 0.5, body) for body in distributions))


def _on_one_arm(effect: Effect, estimand: "Estimand") -> Expression:
    """E[Y[X=1] - Y[X=0] | X=1] for ATT, and the same given X=0 for ATU."""
    states = _treatment_states(effect, estimand)
    group = (Event(effect.treatment, "=", states[0 if effect.kind == "ATT" else 1]), *effect.given)
    return difference(*(_mean(_potential_outcome(effect, state), group) for state in states))


def _natural(effect: Effect, estimand: "Estimand") -> Expression:
    """E[Y[X=1, M=M[X=0]] - Y[X=0]] for NDE, and E[Y[X=0, M=M[X=1]] - Y[X=0]] for NIE (Pearl 2001)."""
    treated, untreated = _treatment_states(effect, estimand)
    estimand.notes.append(_INTERACTION)
    crossed = (treated, untreated) if effect.kind == "NDE" else (untreated, treated)
    outcomes = _potential_outcome(effect, *crossed), _potential_outcome(effect, untreated)
    return difference(*(_mean(outcome, effect.given) for outcome in outcomes))


def _interventional(effect: Effect, estimand: "Estimand") -> Expression:
    """IDE and IIE, in which the mediators are drawn at random."""
    return interventional_effect(effect, *_treatment_states(effect, estimand), estimand)


def _causation(effect: Effect, estimand: "Estimand") -> Expression:
    """The probabilities of necessity, of sufficiency, and of both (Pearl 1999)."""
    treated, untreated = _treatment_states(effect, estimand)
    occurs, absent = estimand.contrast(effect.outcome, effect)
    treatment, outcome, kind = effect.treatment, effect.outcome, effect.kind
    factual_treatment = Event(treatment, "=", treated if kind == "PN" else untreated)
    factual_outcome = Event(outcome, "=", occurs if kind == "PN" else absent)
    if "monotone" not in estimand.assume or estimand.structural:
        if_treated = Event(_potential_outcome(effect, treated), "=", occurs)
        if_untreated = Event(_potential_outcome(effect, untreated), "=", absent)
        if kind == "PNS":
            return Probability((if_treated, if_untreated), effect.given)
        counterfactual = if_untreated if kind == "PN" else if_treated
        return Probability((counterfactual,), (factual_treatment, factual_outcome, *effect.given))

    # Tian & Pearl 2000, Theorem 3, within those who had the factual treatment.
    estimand.used.add("monotone")
    estimand.monotone.append(effect)
    estimand.notes.append(_MONOTONE.about(treatment, outcome, treatment=quote(treatment), outcome=quote(outcome)))
    group = effect.given if kind == "PNS" else (factual_treatment, *effect.given)

    def risk(state: str) -> Probability:
        factual = Event(treatment, "=", state) in group
        return Probability((Event(outcome if factual else _potential_outcome(effect, state), "=", occurs),), group)

    excess_risk = difference(risk(treated), risk(untreated))
    return excess_risk if kind == "PNS" else Quotient((excess_risk, Probability((factual_outcome,), group)))


def _on_the_compliers(effect: Effect, estimand: "Estimand") -> Expression:
    """The instrument's effect on the outcome over its effect on the treatment (Imbens & Angrist 1994).

    If the treatment is a number with many values, that is the average causal response (Angrist & Imbens 1995).
    """
    treatment, outcome, given, graph = effect.treatment, effect.outcome, effect.given, estimand.graph
    _check(effect, estimand)
    if effect.threshold:
        raise DoableError(
            f"{effect} is the effect at a cut-off, which takes a diagram and one assumption more; assume continuity"
        )
    domain = estimand.domain(treatment)
    is_dose = not effect.levels and (domain is None or (len(domain) > 2 and domain.numbers is not None))
    states = None if is_dose else _treatment_states(effect, estimand)
    instrument, *more = effect.others
    affected = graph.descendants(instrument)
    if more or treatment not in affected or not affected.isdisjoint(mentioned(Probability(given))):
        raise DoableError(f"{effect} needs one instrument, which affects {quote(treatment)} and none of the conditions")
    encouraged, not_encouraged = effect.instrument_levels or estimand.contrast(instrument, effect)
    if encouraged == not_encouraged:
        raise DoableError(f"{effect} needs two different states of {quote(instrument)}")
    if estimand.structural and states:
        compliers = (
            Event(Potential(treatment, [(instrument, encouraged)]), "=", states[0]),
            Event(Potential(treatment, [(instrument, not_encouraged)]), "=", states[1]),
            *given,
        )
        return difference(*(_mean(_potential_outcome(effect, state), compliers) for state in states))
    if outcome in graph.mutilated(out_of=treatment).descendants(instrument):
        raise DoableError(
            f"{quote(instrument)} is no instrument: in the diagram it reaches {quote(outcome)} without passing "
            f"{quote(treatment)}"
        )
    if states and len(domain or ()) != 2:
        raise DoableError(
            f"an instrument cannot single out two of the states of {quote(treatment)}. If those are numbers, "
            f"{replace(effect, levels=None)} gives the average causal response to one unit more"
        )
    estimand.used.add("monotone")  # the literature's name for having no defiers
    roles = {"instrument": quote(instrument), "treatment": quote(treatment)}
    estimand.notes += [
        note.about(instrument, treatment, **roles) for note in (_NO_DEFIERS, *[_CAUSAL_RESPONSE] * is_dose)
    ]
    settings = [(Event(instrument, "=", state),) for state in (encouraged, not_encouraged)]
    uptake = Probability((Event(treatment, "=", states[0]),), given) if states else _mean(treatment, given)
    reduced_form, first_stage = (
        difference(*(replace(term, do=do) for do in settings)) for term in (_mean(outcome, given), uptake)
    )
    return Quotient((reduced_form, first_stage))


NAMED_EFFECTS = {
    "ATE": NamedEffect(_average, null=0.0, has_slope=True, total=True),
    "ATT": NamedEffect(_on_one_arm, null=0.0, total=True),
    "ATU": NamedEffect(_on_one_arm, null=0.0, total=True),
    "RR": NamedEffect(_risk_ratio, null=1.0, total=True, ratio=True),
    "OR": NamedEffect(_odds_ratio, null=1.0, total=True, ratio=True),
    "PAF": NamedEffect(_attributable_fraction, null=0.0, total=True, ratio=True),
    "CDE": NamedEffect(_average, null=0.0, has_slope=True, total=True),
    "QTE": NamedEffect(_quantile_effect, null=0.0, total=True),
    "NDE": NamedEffect(_natural, null=0.0, has_slope=True),
    "NIE": NamedEffect(_natural, null=0.0, has_slope=True),
    "IDE": NamedEffect(_interventional, null=0.0, has_slope=True),
    "IIE": NamedEffect(_interventional, null=0.0, has_slope=True),
    "LATE": NamedEffect(_on_the_compliers, null=0.0),
    "PN": NamedEffect(_causation),
    "PS": NamedEffect(_causation),
    "PNS": NamedEffect(_causation),
}
