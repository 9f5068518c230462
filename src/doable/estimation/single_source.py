"""Questions that one study can answer for the target population: as it is, or reweighted on a few variables.

A study differs from the target at its *selection nodes*: those that chose its rows, and one that points to each
mechanism that may be different there. Its rows are reweighted until some variables Z are distributed as in the target.
If Z separates the selection nodes from all that an estimate reads, the rows are then as good as the target's own.
Adjustment asks for less: it does not matter how the treatment was assigned, or whether it affected selection.
"""

from collections.abc import Collection, Iterator, Sequence, Set
from dataclasses import dataclass, replace

from doable.algebra.expression import Expression, Term, mentioned, variables_of
from doable.algebra.proof import OBSERVATION, Regime
from doable.core.errors import DoableError
from doable.core.names import Potential, base, inputs_of
from doable.estimation.estimands.estimand import Estimand
from doable.estimation.estimands.scale import treatments_of
from doable.estimation.targets import OBSERVED, Target, columns_needed, identify_targets
from doable.graph.adjustment import check_adjustment
from doable.graph.graph import Graph
from doable.graph.reach import END, UP
from doable.graph.separation import connected
from doable.identification.adjustment import Adjustment
from doable.identification.hedge import Undecided, Unidentified

_DIFFERENCE = "\0differs"  # the selection node of another population; no variable can have this name


@dataclass(frozen=True)
class SingleSource:
    """The study `regime`, whose rows answer a question once they are `reweighted` on some variables.

    The `estimand` is on the study's own diagram, and `graph` adds the `selection` nodes to that.
    """

    regime: Regime
    estimand: Estimand
    graph: Graph
    selection: frozenset[str]
    adjust: Set[str] | None
    reweighted: tuple[str, ...] = ()

    def targets(self, question: Expression) -> list[Target]:
        """Give the targets of any question about the same variables, as if the study's rows were observed."""
        served = self.served(self.own_targets(question))
        assert served is not None
        return served

    def own_targets(self, question: Expression) -> list[Target]:
        """Identify a question in the study's own population; or raise `Unidentified` or `Undecided`."""
        return identify_targets(question, self.estimand, [OBSERVATION], self.adjust).targets()

    def served(self, targets: Sequence[Target]) -> list[Target] | None:
        """Adapt the study's own targets to the target population; None unless all of them can be."""
        served = [target for target in map(self._served, targets) if target]
        return served if len(served) == len(targets) else None

    def _served(self, target: Target) -> Target | None:
        z, adjustment = self.reweighted, target.adjustment
        is_recovered = self._separated(self.selection, _variables_read(target), z)
        if adjustment is None:
            return target if is_recovered else None
        if is_recovered:  # a trial may have been stratified on Z, which its diagram does not say
            return _with_confounders(target, adjustment, [v for v in z if v in adjustment.predictors])
        for predictors in dict.fromkeys([adjustment.predictors, ()]):
            narrowed = adjustment._replace(predictors=predictors)
            if self._adjusts(narrowed):
                held = (*adjustment.confounders, *z, *self.selection)
                confounds = not self._separated(adjustment.treatments, predictors, held)
                return _with_confounders(target, narrowed, [*z, *predictors * confounds])
        return None

    def _adjusts(self, adjustment: Adjustment) -> bool:
        """Tell whether an adjustment, with Z among its covariates, has the target's regression and covariates."""
        term, z, own = adjustment.term, self.reweighted, self.estimand.graph
        x, y, covariates = adjustment.treatments, variables_of(term.targets), {*adjustment.covariates, *z}
        if not covariates.issubset(adjustment.covariates) and (
            not own.descendants(x).union(y).isdisjoint(z) or not check_adjustment(own, x, y, covariates).holds
        ):
            return False
        held = [event.variable for event in adjustment.among + term.given if event.relation == "="]
        averaged = covariates.union(variables_of(adjustment.among))
        return self._separated(self.selection, y, covariates.union(x)) and self._separated(
            self.selection, averaged, z or held
        )

    def _separated(self, first: Collection[str], second: Collection[str], given: Collection[str]) -> bool:
        rest = set(second).difference(given)
        return not rest or rest.isdisjoint(connected(self.graph, first, given, frozenset()).nodes)


def single_source(
    estimand: Estimand, regime: Regime, measured: Set[str], known: Sequence[Set[str]], adjust: Set[str] | None
) -> SingleSource | None:
    """Find how a study with the `measured` variables can answer a question; None if it cannot, alone.

    The distribution of each set in `known` is at hand for the target population. No more is reweighted than need be.
    """
    diagram, selected = estimand.diagram, estimand.diagram.marked("selected")
    if diagram.undirected or not measured - selected >= set(inputs_of(mentioned(estimand.question))):
        return None
    if not all(_ignores_experiment(term, regime.do, estimand.graph) for term in estimand.question.terms()):
        return None
    hidden = diagram.latent.union(selected, (v for v in diagram.nodes if v not in measured))
    own = estimand.on(diagram.mutilated(into=regime.do).changed(latent=hidden, marks={}))
    differences = [(_DIFFERENCE, v) for v in diagram.sort(regime.differs - regime.do)]
    graph = own.graph.changed(edges=[*own.graph.edges, *differences])
    source = SingleSource(regime, own, graph, selected.union(node for node, _ in differences), adjust)
    try:
        targets = source.own_targets(estimand.question)
    except (Unidentified, Undecided):
        return None
    except DoableError:
        if adjust is None:
            return None
        raise
    usable = [variables - hidden - diagram.descendants(regime.do) for variables in known]
    for start in _candidates(source, targets, usable):
        if (found := replace(source, reweighted=start)).served(targets) is None:
            continue
        for variable in start:
            fewer = replace(found, reweighted=tuple(v for v in found.reweighted if v != variable))
            found = found if fewer.served(targets) is None else fewer
        return found
    return None


def _candidates(
    source: SingleSource, targets: Sequence[Target], known: Sequence[Set[str]]
) -> Iterator[tuple[str, ...]]:
    """Yield sets to reweight on: none; all that could separate; and those of them that could be adjusted for."""
    graph = source.graph
    yield ()
    relevant = graph.ancestors(source.selection.union(*map(_variables_read, targets)))
    later = graph.descendants({v for t in targets for v in (*treatments_of(t.term), *_outcomes(t.term))})
    for variables in known:
        yield graph.sort(relevant & variables)
        yield graph.sort((relevant & variables) - later)


def _outcomes(term: Term) -> Iterator[str]:
    return map(base, variables_of(term.targets))


def _variables_read(target: Target) -> set[str]:
    predictors = target.adjustment.predictors if target.adjustment else ()
    return {*columns_needed([target]).get(OBSERVED, ()), *mentioned(target.term), *predictors}


def _with_confounders(target: Target, adjustment: Adjustment, further: Sequence[str]) -> Target:
    confounders = tuple(dict.fromkeys([*adjustment.confounders, *further]))
    predictors = tuple(v for v in adjustment.predictors if v not in confounders)
    if (widened := adjustment._replace(confounders=confounders, predictors=predictors)) == target.adjustment:
        return target
    return Target(target.term, widened.formula(confounders), widened)


def _ignores_experiment(term: Term, randomised: Set[str], graph: Graph) -> bool:
    """Tell whether a term about the target is the same in an experiment: it overrides whatever that one moves."""

    def ignores(variable: str, set_around: Set[str]) -> bool:
        settings = variable.settings if isinstance(variable, Potential) else ()
        fixed = {*set_around, *(v for v, _ in settings)}
        causes = graph.walk([base(variable)], UP, (fixed, END)).nodes - fixed
        inner = (state for _, state in settings if isinstance(state, Potential))
        return causes.isdisjoint(randomised) and all(ignores(state, set_around) for state in inner)

    treatments = frozenset(variables_of(term.do))
    return not term.population and all(ignores(v, treatments) for v in variables_of(term.targets + term.given))
