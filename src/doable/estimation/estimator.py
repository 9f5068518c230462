"""Choosing how to estimate each term of a question, and from which rows."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from doable.algebra.expression import Expression, Term, opened, variables_of
from doable.algebra.notation import events_text
from doable.algebra.rewrite import assigned
from doable.algebra.table import Table
from doable.core.errors import DoableError
from doable.core.names import names, quote
from doable.core.states import Domain
from doable.data.dataset import Dataset
from doable.estimation.adjusted import Adjuster
from doable.estimation.findings import Findings
from doable.estimation.frequencies import rows_with
from doable.estimation.missing import usable
from doable.estimation.overlap import describe
from doable.estimation.plugin import OBSERVED, THIN, Key, PlugIn, key_of
from doable.graph.adjustment import back_door_set
from doable.graph.graph import Graph
from doable.graph.reach import END, UP
from doable.identification.calculus import parts_of
from doable.stats.crossfit import CrossFit, deal

_FEW_STRATA = 16  # up to this many, frequencies are used however thin the strata are


class NoEstimator(Exception):
    """No estimator fits these columns; the argument is a sentence that says why."""


class Adjustment(NamedTuple):
    """A term without idle treatments, and covariates, its conditions among them, that identify it."""

    term: Term
    covariates: tuple[str, ...]

    @property
    def treatments(self) -> tuple[str, ...]:
        """The variables that the term sets."""
        return variables_of(self.term.do)


def adjustment_for(term: Term, graph: Graph) -> Adjustment | None:
    """Find covariates that identify a term, if any do."""
    if term.counterfactual:
        return None
    y, z, x = parts_of(term)
    x &= graph.walk(y | z, UP, (x, END)).nodes
    if not y.isdisjoint(z) or not z.isdisjoint(graph.descendants(x)) or (w := back_door_set(graph, x, y, z)) is None:
        return None
    covariates = tuple(sorted(w | z, key=graph.index.__getitem__))
    return Adjustment(replace(term, do=tuple(e for e in term.do if e.variable in x)), covariates)


def needs(formulas: Mapping[Term, Expression]) -> dict[Key, tuple[str, ...]]:
    """List the variables that some formulas need of each study."""
    found: dict[Key, tuple[str, ...]] = {}
    for formula in formulas.values():
        for term in formula.terms():
            found[key_of(term)] = tuple(dict.fromkeys(found.get(key_of(term), ()) + variables_of(term.events)))
    return found


class Estimator:
    """Data as a source for the evaluator, for the terms of an identified question."""

    def __init__(
        self, formulas: Mapping[Term, Expression], graph: Graph, datasets: Mapping[Key, Dataset], seed: int
    ) -> None:
        self._formulas, self._seed = formulas, seed
        self.findings = Findings()
        needed, outcomes = needs(formulas), set()
        found = {term: adjustment_for(term, graph) for term in formulas} if needed.keys() == {OBSERVED} else {}
        self._adjustments = {term: own for term, own in found.items() if own and own.term.do}
        if len(self._adjustments) == len(formulas):
            outcomes = {event.variable for term in formulas for event in term.targets}
            outcomes -= {v for own in self._adjustments.values() for v in own.covariates + own.treatments}
        self._datasets = {
            key: usable(data, needed.get(key, ()), outcomes, self.findings) for key, data in datasets.items()
        }
        self.plug_in = PlugIn(self._datasets, self.findings)
        self._smoothed = {term for term in formulas if not self._countable(term)}
        if self._smoothed:
            self._datasets[OBSERVED] = self._learner.data
        self._tables: dict[Term, Table] = {}

    @property
    def _data(self) -> Dataset:
        return self._datasets[OBSERVED]

    def domain(self, variable: str) -> Domain:
        """Give a variable's states."""
        return self.plug_in.domain(variable)

    def table(self, term: Term) -> Table:
        """Estimate one term of the question."""
        if term in self._tables:
            return self._tables[term]
        adjustment = self._adjustments.get(term)
        if adjustment and term in self._smoothed:
            self._tables[term] = self._adjuster.estimate(*adjustment)
        else:
            self._tables[term] = self.plug_in.estimate(term, self._formulas[term])
            if adjustment and not self.plug_in.continuous(adjustment.covariates):
                self._describe(adjustment)
        return self._tables[term]

    def _countable(self, term: Term) -> bool:
        """Tell whether frequencies serve for a term. If not, adjustment must."""
        if many := self.plug_in.continuous(term.free):
            name = quote(many[0])
            raise DoableError(
                f"{name} takes too many values to list; give it a range such as {name}>0, or ask for E[{name} | ...]"
            )
        adjustment = self._adjustments.get(term)
        if continuous := self.plug_in.obstacles(self._formulas[term]):
            held = self.plug_in.continuous(v for v, op, state in term.events if op == "=" and state is not None)
            if held or not adjustment:
                raise NoEstimator(
                    f"There is no estimator yet for this formula with the continuous {names(held or continuous)}."
                )
            return False
        if not adjustment or self.plug_in.continuous(adjustment.covariates):
            return True
        data = self._data
        strata, arms = data.strata(adjustment.covariates), data.strata(adjustment.treatments)
        if np.prod([float(len(data[v].levels)) for v in adjustment.covariates]) > 2**20:
            return False
        if strata.max() < _FEW_STRATA:
            return True
        sizes, observed = np.bincount(strata, data.counts), data.complete(variables_of(term.targets))
        for arm in np.unique(arms[rows_with(data, adjustment.term.do)]):
            own = np.bincount(strata, data.counts * (arms == arm) * observed)
            if not own.all() or sizes[own < THIN].sum() > 0.01 * sizes.sum():
                return False
        return True

    @cached_property
    def _learner(self) -> CrossFit:
        data = self._data
        arms = np.zeros(len(data), np.int64)
        for v in sorted({v for own in self._adjustments.values() for v in own.treatments}):
            arms = arms * len(data[v].levels) + data[v].codes
        rows, counts, folds = deal(data, arms, np.random.default_rng(self._seed))
        return CrossFit(replace(data.take(rows), counts=counts), folds)

    @cached_property
    def _adjuster(self) -> Adjuster:
        return Adjuster(self._learner, self.findings)

    def _describe(self, adjustment: Adjustment) -> None:
        """Report the overlap of each treatment, with chances that are frequencies within strata."""
        data, (term, covariates) = self._data, adjustment
        strata, arms = data.strata(covariates), data.strata(adjustment.treatments)
        observed, group = data.complete(variables_of(term.targets)), rows_with(data, term.given)
        for arm in np.unique(arms[rows_with(data, term.do) & observed & group])[:50]:
            rows = (arms == arm) & observed
            chance = (np.bincount(strata, data.mass * rows) / np.bincount(strata, data.mass))[strata]
            if chance[group].all():
                events = assigned(opened(adjustment.treatments), data.states(adjustment.treatments, int(rows.argmax())))
                name = events_text(events + tuple(e for e in term.given if e.state is not None))
                self.findings.overlap[name], thin = describe(data, name, rows, group, chance, covariates)
                self.findings.warn(*thin)
