"""The one step from a diagram with selection or `missing(X)` nodes to targets that the estimators can plan.

The answer gets the recovered formula and its proof. The targets are written as if every unit and cell were seen, and
their `Recovery` says in which rows that is so.
"""

from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from functools import cached_property
from itertools import islice

from doable.algebra.expression import (
    Addition,
    Expectation,
    Expression,
    Negation,
    mentioned,
    variables_of,
)
from doable.algebra.proof import OBSERVATION, Claim, Regime
from doable.core.errors import DoableError
from doable.core.names import inputs_of, listing, names, quote
from doable.estimation.estimands.estimand import Estimand
from doable.estimation.targets import Identified, Target, identify_in_population
from doable.graph.graph import Graph
from doable.graph.missingness import is_at_random, without_missing
from doable.identification.adjustment import Adjustment
from doable.identification.calculus import parts_of
from doable.identification.derivation import filled
from doable.identification.hedge import Undecided, Unidentified, Unrecovered
from doable.identification.questions import Identification, proof_from
from doable.identification.recovery.design import (
    Designer,
    Need,
    Recovery,
    in_sample,
    needs_of_adjustment,
    needs_of_formula,
)
from doable.identification.recovery.effects import adjustment_sets
from doable.identification.recovery.odds import around, as_odds_ratio, by_symmetry
from doable.identification.recovery.sampling import NOTHING, Sampling, for_question
from doable.identification.recovery.weighting import Weighting
from doable.identification.selection import identification

_MOST_SETS = 8  # adjustment sets that are tried beside the diagram's best


def recovered_targets(
    question: Expression, estimand: Estimand, regimes: Sequence[Regime], adjust: Set[str] | None
) -> Identified:
    """Identify a question and recover it; or raise `Unidentified` or `Undecided`."""
    step = _Step(question, estimand, regimes, adjust)
    try:
        found = identification(question, estimand.graph, regimes, estimand.pairs, estimand.known)
    except Unrecovered:
        if contrast := step.odds_ratio() or step.slope():
            return contrast
        _refuse_arrows_from_gaps(question, estimand.graph)
        raise
    except Unidentified:
        if "linear" in estimand.assume and (line := step.slope()):
            return line
        raise
    if any(in_sample(term, estimand.graph) is None for term in found.formula.terms()):
        estimand.used.add("population")
    if adjust is not None:
        step.targets(found)  # refuses a set that does not serve these rows, even without data
    return Identified(found.formula, lambda: found.proof(estimand.asked), lambda: step.targets(found))


def _refuse_arrows_from_gaps(question: Expression, graph: Graph) -> None:
    nodes, causes = set(graph.missing.values()), graph.ancestors(inputs_of(mentioned(question)))
    if arrows := [f"{a} -> {quote(b)}" for a, b in graph.edges if a in nodes and b not in nodes and b in causes]:
        raise DoableError(
            f"the diagram says that a gap itself has an effect ({listing(arrows)}), and no method here then recovers "
            "the question; if a common cause is meant, draw it, or write <-> for the arrow"
        )


class _Step:
    """Writes the targets of one question."""

    def __init__(
        self, question: Expression, estimand: Estimand, regimes: Sequence[Regime], adjust: Set[str] | None
    ) -> None:
        self._question, self._estimand, self._regimes, self._adjust = question, estimand, regimes, adjust
        treatments = frozenset(v for term in question.terms() for v in variables_of(term.do))
        self._sampling = Sampling(for_question(estimand.graph, question), estimand.known, treatments)

    @cached_property
    def _at_random(self) -> bool:
        asked = not set(self._sampling.graph.missing.values()).isdisjoint(mentioned(self._question))
        return not asked and is_at_random(self._sampling.graph)

    @cached_property
    def _rows(self) -> Sampling:
        """The sampling that the rows must be chosen for. Cells that are missing at random are imputed instead."""
        graph = self._sampling.graph
        if not graph.missing or not self._at_random:
            return self._sampling
        return replace(self._sampling, graph=without_missing(graph, graph.missing))

    @cached_property
    def _ordinary(self) -> Identified | None:
        """The question as if every unit and cell were seen, without a column for the selection."""
        diagram, asked = self._estimand.diagram, inputs_of(mentioned(self._question))
        selected = diagram.marked("selected")
        plain = diagram.changed(latent=(diagram.latent | selected) - selected.intersection(asked), marks={})
        try:
            return identify_in_population(self._question, self._estimand.on(plain), self._regimes, self._adjust)
        except (Unidentified, Undecided):
            return None

    def targets(self, found: Identification) -> list[Target]:
        """Give the simplest targets that some rows serve; failing that, the recovered formulas themselves."""
        sampling, graph = self._sampling, self._estimand.graph
        if designed := self._designed():
            return designed
        if self._adjust is not None and "adjust" in self._estimand.used:
            described = names(graph.sort(self._adjust)) if self._adjust else "nothing"
            raise DoableError(
                f"adjusting for {described} closes the back doors, but does not undo the selection of the rows or "
                "the gaps in them; leave adjust out"
            )
        of_sample = all(in_sample(term, graph) is not None for term in found.formula.terms())
        as_they_are = Weighting((), NOTHING, NOTHING) if sampling.graph.missing else None
        recovery = Recovery(() if of_sample else None, weighting=as_they_are)
        return [
            Target(term, self._without_selection(formula) if of_sample else formula, recovery=recovery)
            for term, formula in found.formulas.items()
        ]

    def _without_selection(self, formula: Expression) -> Expression:
        return filled(formula, [in_sample(term, self._estimand.graph) or term for term in formula.terms()])

    def _designed(self) -> list[Target] | None:
        designer, choices = Designer(self._rows), list(self._choices())

        def unweighted(targets: list[Target]) -> Recovery | None:
            return designer.unweighted([need for target in targets for need in self._needs(target)])

        def weighted(targets: list[Target]) -> Recovery | None:
            return designer.weighted([need for target in targets for need in self._needs(target)])

        def standardised(targets: list[Target]) -> Recovery | None:
            adjustments = [target.adjustment for target in targets if target.adjustment]
            return designer.standardised(adjustments) if len(adjustments) == len(targets) else None

        for find in (unweighted, standardised, weighted):
            for targets in choices:
                if recovery := find(targets):
                    return [self._with_recovery(target, recovery) for target in targets]
        return None

    def _with_recovery(self, target: Target, recovery: Recovery) -> Target:
        """Some methods read more of a diagram than the formula, so they get it only if all its causes are recovered."""
        rows = self._rows
        if recovery.weighting is None and not recovery.census and target.graph is not None:
            causes = rows.graph.ancestors(inputs_of(mentioned(target.term))) & rows.measured
            if len(target.term.do) < 2 or rows.independent(causes, rows.selected, NOTHING):
                return target._replace(recovery=recovery)
        return target._replace(graph=target.graph if len(target.term.do) < 2 else None, recovery=recovery)

    def _needs(self, target: Target) -> list[Need]:
        if target.adjustment is None:
            return needs_of_formula(self._rows, target.formula)
        return needs_of_adjustment(self._rows, target.adjustment)

    def _choices(self) -> Iterator[list[Target]]:
        """List the ways to write the targets, the most precise first."""
        if self._ordinary is None:
            return
        best = self._ordinary.targets()
        if not any(target.adjustment for target in best):
            yield best
            return
        yield from self._adjustments(best)
        if self._adjust is None:
            yield [target._replace(adjustment=None) for target in best]

    def _adjustments(self, best: list[Target]) -> Iterator[list[Target]]:
        rows = self._rows

        def adjusted(target: Target, confounders: Set[str] | None, pool: Set[str]) -> Target:
            if (old := target.adjustment) is None:
                return target
            chosen = old.confounders if confounders is None else rows.graph.sort({*confounders, *parts_of(old.term)[1]})
            new = old._replace(confounders=chosen, predictors=tuple(v for v in old.predictors if v in pool))
            return target._replace(
                formula=target.formula if confounders is None else new.formula(chosen), adjustment=new
            )

        yield [adjusted(target, None, rows.complete) for target in best]
        yield [adjusted(target, None, NOTHING) for target in best]
        roles = {parts_of(target.adjustment.term) for target in best if target.adjustment}
        if self._adjust is None and len(roles) == 1:
            for w in islice(dict.fromkeys(adjustment_sets(rows, *roles.pop())), _MOST_SETS):
                yield [adjusted(target, w, NOTHING) for target in best]

    def odds_ratio(self) -> Identified | None:
        """Recover a conditional odds ratio whose risks are lost, as from cases and controls."""
        estimand, sampling = self._estimand, self._sampling
        if self._question != estimand.question or OBSERVATION not in self._regimes:
            return None
        ratio = as_odds_ratio(estimand.asked, self._question, estimand.pairs)
        if ratio is None or (derivation := by_symmetry(ratio, sampling)) is None:
            return None
        conditions = variables_of(ratio.given)
        if self._adjust is not None and ratio.causal and self._adjust <= set(conditions):
            estimand.used.add("adjust")
        formula, steps = around(estimand.asked, derivation)
        variables = frozenset(inputs_of(mentioned(self._question)))
        complete = Weighting((), sampling.needs(variables), variables) if sampling.graph.missing else None
        recovery, targets = Recovery((), contrast_only=True, weighting=complete), []
        for term in dict.fromkeys(self._question.terms()):
            adjustment = Adjustment(term, conditions) if term.do else None
            stand_in = adjustment.formula(conditions) if adjustment else term
            targets.append(Target(term, stand_in, adjustment, recovery=recovery))
        claim = Claim(formula, tuple(self._regimes))
        return Identified(formula, lambda: proof_from(estimand.asked, steps(), claim), lambda: targets)

    def slope(self) -> Identified | None:
        """Under linearity, recover a slope from any rows in which the outcome's regression is right."""
        sampling, estimand = self._sampling, self._estimand
        if "linear" not in estimand.assume or self._ordinary is None:
            return None
        if self._ordinary.by_instrument:
            designed = self._designed()
            if designed is None or (recovery := designed[0].recovery) is None or recovery.census:
                raise Undecided(
                    "There is an instrument, but the selection of the rows, or their gaps, may bias it; no complete "
                    "method is known."
                )
            return self._ordinary._replace(targets=designed.copy)
        if not _is_difference_of_arms(self._question):
            return None
        for targets in self._adjustments(self._ordinary.targets()):
            if not all(target.adjustment for target in targets):
                return None
            regressions = [needs_of_adjustment(sampling, t.adjustment)[0] for t in targets if t.adjustment]
            if recovery := Designer(sampling).unweighted(regressions):
                seen = sampling.seen_events(sampling.needs(regressions[0].y | regressions[0].z))
                formula = filled(self._question, [target.formula for target in targets])
                formula = filled(formula, [replace(term, given=term.given + seen) for term in formula.terms()])
                recovery = recovery._replace(contrast_only=True)
                return Identified(formula, lambda: None, [t._replace(recovery=recovery) for t in targets].copy, True)
        return None


def _is_difference_of_arms(question: Expression) -> bool:
    match question:
        case Addition((Expectation() as first, Negation((Expectation() as second,)))):
            alike = variables_of(first.do) == variables_of(second.do) and replace(first, do=second.do) == second
            return alike and first != second
    return False
