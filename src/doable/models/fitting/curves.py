"""Mechanisms from data, written in the model language as curves with noise of any shape."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import product
from statistics import NormalDist

import numpy as np

from doable.core.arrays import Floats, Ints
from doable.core.progress import shown
from doable.data.column import Column
from doable.data.dataset import Dataset
from doable.data.ordering import canonical_order
from doable.learners.features import Basis, basis_on, features_of
from doable.learners.ridge import Ridge
from doable.learners.search import fit_best_ridge
from doable.models.fitting.lines import require_rows
from doable.models.fitting.support import learn_support
from doable.models.structural.conversion import categorical, constants
from doable.models.structural.distributions import NORMAL
from doable.models.structural.mechanism import Apply, Constant, Curve, Draw, Lookup, Mechanism, Variable, joined
from doable.models.structural.model import StructuralModel

_BINS = 8  # of the fitted mean, in which the spread is measured
_BIN_UNITS = 100  # in each, so that a spread is known to within 8%
_UNEVEN = 1.6  # a ratio of two such spreads that chance alone hardly gives


def fit_curves(parents: Mapping[str, Sequence[str]], data: Dataset) -> StructuralModel:
    """Fit a number as a function of its causes plus noise of any shape, and a state by its chances."""
    helpers: dict[str, Mechanism] = {}

    def helper(name: str, mechanism: Mechanism) -> Variable:
        while name in parents or name in helpers:
            name += "_"
        helpers[name] = mechanism
        return Variable(name)

    require_rows(data, parents)
    data = data.reordered(canonical_order(data))
    mechanisms = {
        v: (_state if data[v].discrete else _number)(data, v, causes, helper)
        for v, causes in shown(parents.items(), "fitting")
    }
    model = StructuralModel(mechanisms | helpers, helpers)
    rows = np.random.default_rng(0).permutation(len(data))  # the canonical order may follow some column
    values = {v: _codes(data[v])[rows] for v in parents}
    return model.with_support(learn_support(model, parents, values, data.evidence[rows]))


def _codes(column: Column) -> Floats:
    """Give the numbers that stand for a column's cells in the model."""
    if column.labels is None:
        return column.cells
    return np.array([state.value for state in _states(column)])[column.codes]


def _chance(data: Dataset, v: str, causes: Sequence[str], cell: float) -> Mechanism:
    return Apply("logistic", (_regression(data, v, causes, cell)[0],))


def _state(data: Dataset, v: str, causes: Sequence[str], helper: Callable[[str, Mechanism], Variable]) -> Mechanism:
    chances: list[Mechanism]
    if len(levels := data[v].levels) == 1 or not causes:
        chances = list(map(Constant, _shares(data, v)))
    elif len(levels) == 2:
        chances = [Constant(np.nan), _chance(data, v, causes, levels[1])]
    else:
        odds = [helper(f"{v}_chance{k}", _chance(data, v, causes, cell)) for k, cell in enumerate(levels)]
        total = helper(f"{v}_total", Apply("+", tuple(odds)))
        chances = [Apply("/", (chance, total)) for chance in odds]
    return categorical(_states(data[v]), chances)


def _states(column: Column) -> tuple[Constant, ...]:
    """Give a column's states. False and true are 0 and 1, so that a policy can compute with them."""
    if {state.casefold() for state in column.domain.states} <= {"false", "true"}:
        return tuple(map(Constant, column.domain.values()))
    return constants(column.domain.states)


def _number(data: Dataset, v: str, causes: Sequence[str], helper: Callable[[str, Mechanism], Variable]) -> Mechanism:
    """Fit a mean, a spread and the shape of the noise. A spike at one end, such as no spending, is a separate event."""
    column = data[v]
    ends = [cell for cell in data.spikes(v) if cell in column.levels[[0, -1]] and not data.repeats(v)]
    spike = ends[0] if ends else None
    mean, fitted = _regression(data, v, causes, without=spike)
    rest = data if spike is None else data.take(column.cells != spike)
    residuals = rest[v].cells - fitted
    if (spread := _spread(fitted, residuals, rest)) is None:
        mechanism = Apply("+", (mean, _noise(residuals, rest)))
    else:
        mean, noise = helper(f"{v}_mean", mean), _noise(residuals / spread(fitted), rest)
        mechanism = Apply("+", (mean, Apply("*", (Apply(spread, (mean,)), noise))))
    if spike is None:
        return mechanism
    there = helper(f"{v}_spike", categorical(constants("01"), [Constant(np.nan), _chance(data, v, causes, spike)]))
    return Apply("if", (Constant(spike), there, mechanism))


def _spread(fitted: Floats, residuals: Floats, data: Dataset) -> Curve | None:
    """Give the size of the residuals as a function of the mean; None if it hardly varies."""
    bins = np.searchsorted(np.unique(np.quantile(fitted, np.linspace(0, 1, _BINS + 1)[1:-1])), fitted)
    used = (mass := np.bincount(bins, data.mass)) > 0
    x, y = (np.bincount(bins, data.mass * cells)[used] / mass[used] for cells in (fitted, abs(residuals)))
    if np.bincount(bins, data.evidence)[used].min() < _BIN_UNITS or not 0 < _UNEVEN * y.min() < y.max():
        return None
    reach, top = np.ptp(fitted), max(y[-1], y[-1] + (y[-1] - y[-2]) / (x[-1] - x[-2]) * np.ptp(fitted))
    return Curve(np.array([x[0] - reach, *x, x[-1] + reach]), np.array([y[0], *y, top]))


def _shares(data: Dataset, v: str) -> list[float]:
    [mass] = data.totals(lambda piece: [1.0 * np.bincount(piece[v].codes, piece.mass, len(piece[v].levels))], [v])
    return list((mass / mass.sum()).tolist())


def _regression(
    table: Dataset, v: str, causes: Sequence[str], state: float | None = None, without: float | None = None
) -> tuple[Mechanism, Floats]:
    """Fit a mean, perhaps `without` the rows that have one cell; or the log odds of a `state`.

    Give it as a sum of products of curves, and its fitted values.
    """

    def kept(piece: Dataset) -> Dataset:
        return piece if without is None else piece.take(piece[v].cells != without)

    binary, data = state is not None, kept(table)
    centre = 0.0 if binary else float(np.average(data[v].cells, weights=data.mass))
    scale = 1.0 if binary else float(abs(data[v].cells - centre).mean()) or 1.0
    features = [feature for u in causes for feature in features_of(data[u])]

    def problem(piece: Dataset) -> tuple[Callable[[Ints], Basis], Floats]:
        y = piece[v].cells == state if binary else piece[v].cells
        return partial(basis_on, features, {u: piece[u].cells for u in causes}), (y - centre) / scale

    def equations(ridge: Ridge, piece: Dataset) -> list[Floats]:
        basis, y = problem(piece := kept(piece))
        return [ridge.equations(basis, np.arange(len(piece)), y, piece.mass)]

    (basis, y), everyone = problem(data), np.random.default_rng(0).permutation(len(data))
    ridge = fit_best_ridge(basis, everyone, y, data.evidence * data.weights, data.weights, binary, table.size)
    if table.whole:
        ridge = ridge.refitted(lambda model: table.totals(partial(equations, model), [v, *causes])[0])
    steps = [feature for part in ridge.terms for feature in part if feature.kind == "step"]
    grids = {u: _grid(data[u], [feature.threshold for feature in steps if feature.variable == u]) for u in causes}
    grids |= {
        feature.variable: data[feature.variable].levels
        for part in ridge.terms
        for feature in part
        if feature.kind == "groups"
    }
    single: dict[str, Floats] = {}  # all that one cause adds by itself is one curve
    terms: list[Mechanism] = [Constant(centre + scale * float(ridge.coefficients[0]))]
    at = 1
    for part in ridge.terms[1:]:
        owners = [feature.variable for feature in part]
        values = [feature.functions(grids[feature.variable]) for feature in part]
        shape = [len(functions) for functions in values]
        block = scale * ridge.coefficients[at : (at := at + int(np.prod(shape)))].reshape(shape)
        if len(part) == 1:
            single[owners[0]] = single.get(owners[0], 0) + block @ values[0]
            continue
        for cell in product(*map(range, shape[:-1])):
            heights = [*(functions[i] for functions, i in zip(values, cell, strict=False)), block[cell] @ values[-1]]
            terms.append(
                Apply("*", tuple(_curve(data[u], grids[u], height) for u, height in zip(owners, heights, strict=True)))
            )
    terms += [_curve(data[u], grids[u], heights) for u, heights in single.items()]
    return joined("+", terms), centre + scale * ridge.score(basis(np.arange(len(data))))


def _grid(column: Column, jumps: Sequence[float]) -> Floats:
    """Give the points at which to tabulate a function: dense where the data are, and one beyond each end."""
    if column.labels is not None:
        return column.levels
    low, high = column.levels[[0, -1]]
    inner = column.levels
    if len(inner) > 100:
        inner = np.concatenate([np.quantile(column.cells, np.linspace(0, 1, 65)), np.linspace(low, high, 33)])
    return np.unique(
        [
            *jumps,
            *np.add(jumps, 1e-9 * (high - low)),
            2 * low - high - 1e-9 * (low == high),
            *inner,
            2 * high - low + (low == high),
        ]
    )


def _curve(column: Column, grid: Floats, heights: Floats) -> Mechanism:
    cause = Variable(column.name)
    if column.labels is not None:
        return Apply(Lookup((_states(column),), heights), (cause,))
    slope = (heights[-1] - heights[0]) / (grid[-1] - grid[0])
    if np.allclose(heights, heights[0] + slope * (grid - grid[0]), rtol=0, atol=1e-9 * np.ptp(heights)):
        return Apply("+", (Apply("*", (Constant(float(slope)), cause)), Constant(float(heights[0] - slope * grid[0]))))
    return Apply(Curve(grid, heights), (cause,))


def _noise(residuals: Floats, data: Dataset) -> Mechanism:
    """Bend a normal disturbance to the quantiles of the residuals, with a mean of zero."""
    order = np.argsort(residuals)
    ordered, mass = residuals[order], data.mass[order]
    reach = NormalDist().inv_cdf(1 - 1.5 / max(data.evidence.sum(), 6))
    scores = np.linspace(-reach, reach, int(np.clip(data.evidence.sum() ** 0.3, 3, 40)))
    shares = [NormalDist().cdf(z) for z in scores]
    values = np.interp(shares, (mass.cumsum() - mass / 2) / mass.sum(), ordered)
    values = values + (1e-6 * np.ptp(values) + 1e-12 * abs(values).max() + 1e-300) * scores  # strictly increasing
    z = np.linspace(-8, 8, 3201)
    values -= np.average(Curve(scores, values)(z), weights=np.exp(-z * z / 2))
    return Apply(Curve(scores, values), (Draw(NORMAL, (Constant(0), Constant(1))),))
