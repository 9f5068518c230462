"""The terms of an imputation model's regression, found by the default learner's search."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from doable.core.arrays import Floats, Ints, Mask
from doable.learners.features import Feature, Term, basis_on, width_of
from doable.learners.groups import grouping_variables
from doable.learners.indices.candidates import Index
from doable.learners.indices.pursuit import pursue
from doable.learners.ridge import Response, is_main_effect, normal_equations, working_response
from doable.learners.screens import product_of
from doable.learners.search import Search

_WEAK_PENALTY = 1.0  # in rows; a main effect that was shrunk further would be imputed as surer than it is
_UNITS_PER_MODIFIER = 40  # with so many for each, every covariate may modify a treatment's effect untested
_FEW_PREDICTORS = 8  # among more, a side variable keeps only those that it depends on, for speed
_KEPT_PREDICTOR = 4.0  # Wald's statistic for each coefficient: two standard errors


class Focus(NamedTuple):
    """What the analysis is about: its `treatments`, and the `conditions` that may modify their effects."""

    treatments: Collection[str] = ()
    conditions: Collection[str] = ()


class Form(NamedTuple):
    """Some `terms`, the `indices` that they use, and the `groups` whose many levels have a random effect each."""

    terms: list[Term]
    coefficients: Floats
    penalties: Floats
    indices: list[Index]
    groups: list[str]


def find_form(
    features: Sequence[Feature], cells: Mapping[str, Floats], rows: Ints, response: Response, focus: Focus | None
) -> Form:
    """Search some rows for the terms of a regression. One without a `focus` is of a side variable, and is sparse."""
    variables = dict.fromkeys(feature.variable for feature in features)
    basis = basis_on(features, {v: cells[v] for v in variables}, rows)
    treatments = [v for v in focus.treatments if v in variables] if focus else []
    search = Search(basis, response, treatments)
    main_effects = search.fit_main_effects()
    indices, fit = pursue(search, main_effects, search.grow(main_effects))
    terms, widths = list(fit.ridge.terms), [width_of(term) for term in fit.ridge.terms]
    is_main = np.repeat([is_main_effect(term) for term in terms], widths)
    penalties = np.where(is_main, np.minimum(fit.ridge.penalties, _WEAK_PENALTY), fit.ridge.penalties)
    groups, coefficients = grouping_variables(basis, response, fit.score, treatments), fit.ridge.coefficients
    if focus:
        added = [term for term in _modifiers(search, treatments, focus.conditions) if term not in terms]
        width = sum(map(width_of, added))
        coefficients, penalties = (
            np.append(coefficients, np.zeros(width)),
            np.append(penalties, [_WEAK_PENALTY] * width),
        )
        return Form(terms + added, coefficients, penalties, indices, groups)
    if len(variables) <= _FEW_PREDICTORS:
        return Form(terms, coefficients, penalties, indices, groups)
    design = basis.with_features([], {index.name: index.cells(basis) for index in indices}).design(terms)
    y, mass = working_response(fit.score, response.y, response.mass, response.binary)
    noise = 1.0 if response.binary else float(np.average((y - fit.score) ** 2, weights=mass))
    gram, moments = normal_equations(design, y, mass)
    optional = np.array([is_main_effect(term) and term[0].kind != "index" for term in terms])
    useful = significant_terms(gram + np.diag(penalties), moments, widths, optional, _KEPT_PREDICTOR * noise)
    kept = np.repeat(useful, widths)
    terms = [term for term, keep in zip(terms, useful, strict=True) if keep]
    return Form(terms, coefficients[kept], penalties[kept], indices, groups)


def _modifiers(search: Search, treatments: Sequence[str], conditions: Collection[str]) -> list[Term]:
    """Give each treatment times each covariate or, if the units are few, times each condition.

    An effect that was imputed as the same for all would be carried to those whose cells are missing.
    """
    factors = search.factors
    pairs = [(a, b) for a in treatments if a in factors for b in factors if b != a]
    products = {pair: product_of(factors[v] for v in pair) for pair in pairs}
    units = search.response.mass.sum()
    if _UNITS_PER_MODIFIER * sum(map(width_of, products.values())) > units:
        products = {pair: term for pair, term in products.items() if pair[1] in conditions and width_of(term) < units}
    return list(dict.fromkeys(products.values()))


def significant_terms(precision: Floats, moments: Floats, widths: Sequence[int], optional: Mask, bar: float) -> Mask:
    """Eliminate `optional` terms, the weakest first, until each explains `bar` for each coefficient."""
    term_of, useful = np.repeat(np.arange(len(widths)), widths), np.ones(len(widths), bool)
    covariance = np.linalg.inv(precision)
    coefficients = covariance @ moments
    while (useful & optional).any():
        gains = np.bincount(term_of, coefficients**2 / np.maximum(covariance.diagonal(), 1e-300) * useful[term_of])
        gains = np.where(useful & optional, gains / widths, np.inf)
        if gains.min() >= bar:
            break
        useful[gains.argmin()] = False
        gone = term_of == gains.argmin()
        carried = np.linalg.solve(covariance[np.ix_(gone, gone)], covariance[gone]).T
        coefficients, covariance = coefficients - carried @ coefficients[gone], covariance - carried @ covariance[gone]
    return useful
