"""The three means that split an effect into a direct and an indirect part, and their joint fit."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import NamedTuple

from doable.algebra.expression import Effect, Event, Expectation, Expression, Quotient, Term, difference
from doable.algebra.proof import Regime
from doable.algebra.rewrite import simplified
from doable.core.errors import DoableError
from doable.core.names import Potential, names
from doable.core.notes import warning
from doable.estimation.estimands.estimand import Estimand
from doable.estimation.plans import NoEstimator
from doable.estimation.targets import Identified, Target, identify_targets
from doable.graph.graph import Graph
from doable.identification.derivation import filled
from doable.identification.hedge import Undecided, Unidentified

NATURAL, INTERVENTIONAL = ("NDE", "NIE"), ("IDE", "IIE")

_BY_INSTRUMENT = warning("no_estimator", "There is no estimator for an interventional effect by an instrument.")
_SHARE = "indirect over total"
_MEANINGS = {
    "NDE": ("average effect", "pure natural direct effect, NDE", "total natural indirect effect", _SHARE),
    "NIE": ("average effect", "total natural direct effect", "pure natural indirect effect, NIE", _SHARE),
    "IDE": (
        "overall interventional effect",
        "interventional direct effect, IDE",
        "interventional indirect effect, IIE",
        _SHARE,
    ),
}
_PARTS = ("total", "direct", "indirect", "share")


class Decomposition(NamedTuple):
    """The mean outcome under treatment, under none, and `crossed`: with the mediators as under the other of the two.

    `kind` is the named effect whose crossed mean this is: NDE, NIE or IDE. The `estimand` holds all three means.
    """

    kind: str
    estimand: Estimand
    treated: Expression
    crossed: Expression
    untreated: Expression

    @property
    def means(self) -> tuple[Expression, Expression, Expression]:
        """The three means, in the order in which the question itself would evaluate them."""
        return self.crossed, self.untreated, self.treated

    @property
    def meanings(self) -> dict[str, str]:
        """The field's name for each part."""
        return dict(zip(_PARTS, _MEANINGS[self.kind], strict=True))

    def term(self, mean: Expression) -> Term:
        """Give the one term that stands for a mean."""
        return mean if isinstance(mean, Term) else self.estimand.randomised[mean]

    def parts(self) -> dict[str, Expression]:
        """Write the total effect, its two parts and the indirect one's share, in the terms of the means."""
        crossed, untreated, treated = map(self.term, self.means)
        total, pure, rest = difference(treated, untreated), difference(crossed, untreated), difference(treated, crossed)
        direct, indirect = (rest, pure) if self.kind == "NIE" else (pure, rest)
        return dict(zip(_PARTS, (total, direct, indirect, Quotient((indirect, total))), strict=True))

    def identify(self, regimes: Sequence[Regime], adjust: frozenset[str] | None = None) -> Identified | None:
        """Identify all three means; None if that cannot be done."""
        try:
            return identify_targets(self.estimand.question, self.estimand, regimes, adjust)
        except (Unidentified, Undecided):
            return None


def natural_decomposition(estimand: Estimand) -> Decomposition:
    """Complete the pure effect that an estimand asks for with the total effect that is left."""
    effect = estimand.asked
    assert isinstance(effect, Effect)
    crossed, untreated = estimand.question.terms()
    state = (effect.levels or estimand.contrast(effect.treatment, effect))[0]
    outcome = Event(Potential(effect.outcome, [(effect.treatment, state)]))
    whole = copy(estimand)
    treated = whole.expanded(Expectation((outcome,), effect.given))
    whole.question = difference(estimand.question, treated)
    return Decomposition(effect.kind, whole, treated, crossed, untreated)


def interventional_decomposition(estimand: Estimand) -> Decomposition | None:
    """Give IDE and IIE for the variables of an estimand's effect; None if its group allows no such effect."""
    effect = estimand.asked
    assert isinstance(effect, Effect)
    direct, indirect = (replace(effect, kind=kind) for kind in INTERVENTIONAL)
    try:
        whole = replace(estimand, asked=difference(direct, indirect), graph=estimand.diagram)
    except DoableError:
        return None
    crossed, untreated, treated = whole.randomised
    return Decomposition("IDE", whole, treated, crossed, untreated)


def is_mediation(question: Expression) -> bool:
    """Tell whether a question is one direct or indirect effect, which has a mediation table."""
    return isinstance(question, Effect) and question.kind in NATURAL + INTERVENTIONAL


def has_interventional_effects(estimand: Estimand, regimes: Sequence[Regime]) -> bool:
    """Tell whether an estimand asks for a natural effect whose interventional analogues are identified."""
    if not isinstance(estimand.asked, Effect) or estimand.asked.kind not in NATURAL:
        return False
    decomposition = interventional_decomposition(estimand)
    return decomposition is not None and decomposition.identify(regimes) is not None


def interventional_advice(question: Expression, graph: Graph, regimes: Sequence[Regime]) -> list[str]:
    """Name the effect to ask for in place of a natural one that is not identifiable, if that would help."""
    if not isinstance(question, Effect) or not is_mediation(question):
        return []
    if not has_interventional_effects(Estimand(question, graph), regimes):
        return []
    analogue = replace(question, kind=INTERVENTIONAL[NATURAL.index(question.kind)])
    return [
        f"The interventional effect, which draws {names(question.others)} at random, is identified: ask for {analogue}."
    ]


def with_whole_means(estimand: Estimand, targets: Sequence[Target]) -> tuple[Estimand, Sequence[Target]]:
    """Make each randomised mean one target. Its terms cannot be estimated one by one, as each is a whole function."""
    if not estimand.randomised:
        return estimand, targets
    if any(target.instrumented for target in targets):
        raise NoEstimator(_BY_INSTRUMENT)

    def joined(node: Expression) -> Expression:
        return estimand.randomised.get(node) or node.map(joined)

    by_term = {target.term: target for target in targets}
    for mean, term in estimand.randomised.items():
        formula = simplified(filled(mean, [by_term[part].formula for part in mean.terms()]))
        by_term[term] = Target(term, formula, recovery=targets[0].recovery)
    whole = copy(estimand)
    whole.question = joined(estimand.question)
    whole.effects = {effect: joined(expansion) for effect, expansion in estimand.effects.items()}
    return whole, [by_term[term] for term in dict.fromkeys(whole.question.terms())]
