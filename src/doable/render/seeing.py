"""Seeing against doing: E[Y | X] beside E[Y | do(X)]."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, Unpack

import numpy as np

from doable.algebra.expression import Event, Expectation
from doable.api.asking import ask
from doable.api.request import Options, read_request
from doable.api.results.text import prose
from doable.api.worlds import sample
from doable.core.arrays import Floats, Ints, Mask
from doable.core.errors import DoableError
from doable.core.files import FilePath
from doable.core.names import names, quote
from doable.data.column import Column
from doable.data.dataset import Dataset
from doable.data.sheet import Sheet
from doable.data.table import as_table
from doable.formats.models import Model
from doable.graph.graph import Graph
from doable.graph.pag import PAG
from doable.render.effects import Row, finite_range, rows_of, shade
from doable.render.page import reusable, sheet_of
from doable.render.panels import Plot
from doable.render.picture import AnyAxes, Picture, check_destination, deliver
from doable.render.style import DASHED, GREY, RED, SERIES, Series

if TYPE_CHECKING:
    from doable.render.chart import Chart

_DRAWS = 200_000  # from a model: enough for the means in bins to look smooth
_MOST_DOTS = 700  # more would hide the curves, and swell the SVG
_MOST_BINS, _ROWS_PER_BIN, _ROWS_PER_TAIL = 14, 150, 40
_DOSES = 9  # the values at which a model's continuous treatment is set
_MOST_GROUPS = 5
_SIZE = 340 + 270j


class _Group(NamedTuple):
    """Some `rows`, and the `condition` that picks them, as it follows X in E[Y | X...]."""

    condition: str
    rows: Mask
    series: Series


def draw_seeing_doing(
    model: "Model | PAG | FilePath",
    x: str,
    y: str,
    path: FilePath | None = None,
    *,
    by: str | None = None,
    data: object = None,
    ax: "AnyAxes | None" = None,
    **options: Unpack[Options],
) -> Picture:
    """Plot the mean of `y` where `x` is seen, E[y | x], and where it is set, E[y | do(x)], over a scatter.

    Parameters
    ----------
    model
        A model or its file. A diagram will do if there are data.
    x, y
        The treatment and the outcome.
    path
        A file to write, whose name ends in `.svg`, `.png` or `.pdf`.
    by
        A third variable, for a second plot that is split by its states, or at its median.
    data
        A `Table`, or any data that `ask` takes. Without it, the units are drawn from the model.
    ax
        A matplotlib Axes to draw into; with `by`, two.
    **options
        The options of `ask`.

    Returns
    -------
    Picture
        The plot, which a notebook shows.

    Examples
    --------
    >>> import doable
    >>> model = doable.parse("Z := Bernoulli(0.5); X := Bernoulli(0.2 + 0.6*Z); Y := Bernoulli(0.1 + 0.8*Z)")
    >>> draw_seeing_doing(model, "X", "Y", by="Z")
    <Picture: Seeing against doing: Y and X>
    """
    axes = check_destination(path, ax, model, as_table(data).source)
    options, variables = reusable(options), [x, y] if by is None else [x, y, by]
    request = read_request(_doing(x, y), model, data, options)
    graph, seed = request.graph, request.seed
    if isinstance(graph, Graph) and graph.repeats:
        raise DoableError("seeing against doing is not for a diagram that repeats; draw the answer to a question")
    if len(Graph(graph.nodes).select(variables)) < len(variables):
        raise DoableError("seeing against doing takes different variables for x, y and by")
    if hidden := graph.latent.intersection(variables):
        raise DoableError(f"{names(sorted(hidden))} is latent, so it cannot be seen; name a measured variable")
    if data is not None:
        answer = ask(_doing(x, y), request.model, data, **options)
        units = _complete_units(sheet_of(answer), variables, seed)
        doing = {str(row.states[x]): row for row in rows_of(answer)}
    elif isinstance(request.model, Graph | PAG):
        raise DoableError("a diagram holds no numbers to plot; give it data")
    else:
        units = _complete_units(Sheet(sample(request.model, _DRAWS, seed=seed), graph.nodes), variables, seed)
        # These two have found their use, in loading the model and in drawing from it, and `ask` would refuse them.
        options.pop("encoding", None)
        options.pop("seed", None)
        answers = {dose: ask(_doing(x, y, dose), request.model, **options) for dose in _doses(units[x])}
        doing = {dose: row for dose, answer in answers.items() for row in rows_of(answer)}

    scene = _Scene.of(units, x, y, doing, seed)
    everyone = _Group("", np.ones(len(units), bool), Series(RED, DASHED, "^"))
    splits = {"Seeing against doing": [everyone]}
    if by is not None:
        splits[f"Split by {by}"] = list(_groups(by, units[by]))
    view = scene.view([group for groups in splits.values() for group in groups])
    plots = [Plot(title, partial(scene.paint, title, groups, view), _SIZE) for title, groups in splits.items()]
    return deliver(Picture(f"Seeing against doing: {y} and {x}", plots, across=True), path, axes)


def _doing(x: str, y: str, state: str | None = None) -> Expectation:
    """Give the question E[y | do(x)], for one state of `x` or for all."""
    return Expectation((Event(y),), do=(Event(x, "=", state),))


def _complete_units(sheet: Sheet, variables: Sequence[str], seed: int) -> Dataset:
    """Give the rows that have all of some variables; of a large table, a sample."""
    units = sheet.dataset(variables, seed=seed, sampled=True)
    units = units.take(units.complete(variables))
    if not len(units):
        raise DoableError(f"no row has all of {names(variables)}")
    return units


@dataclass(frozen=True)
class _Scene:
    """What both plots show: the units, the `dots` of those that are `picked`, and the answers for `doing` by place."""

    x: str
    y: str
    units: Dataset
    picked: Ints
    dots: Floats
    doing: dict[float, Row]

    @classmethod
    def of(cls, units: Dataset, x: str, y: str, doing: dict[str, Row], seed: int) -> "_Scene":
        rng, mass, treatment = np.random.default_rng(seed), units.mass, units[x]
        if len(units) <= _MOST_DOTS and np.ptp(mass) == 0:
            picked = np.arange(len(units))
        else:
            picked = rng.choice(len(units), _MOST_DOTS, p=mass / mass.sum())
        xs = _jittered(_places(treatment)[picked], treatment, rng)
        ys = _jittered(units[y].values[picked], units[y], rng)
        place = treatment.domain.index if treatment.labels else float
        by_place = {float(place(state)): row for state, row in doing.items()}
        return cls(x, y, units, picked, np.column_stack([xs, ys]), dict(sorted(by_place.items())))

    def means(self, group: _Group) -> tuple[Floats, Floats]:
        """Give the curve of seeing within a group."""
        treatment, rows = self.units[self.x], group.rows
        outcomes = self.units[self.y].values
        return binned_means(_places(treatment)[rows], outcomes[rows], self.units.mass[rows], treatment.discrete)

    def view(self, groups: Sequence[_Group]) -> Floats:
        """Give two opposite corners of a view that holds the means of every group, and the bulk of the dots."""
        bulk = np.column_stack([_bulk(self.dots[:, 0], self.units[self.x]), _bulk(self.dots[:, 1], self.units[self.y])])
        points = np.concatenate([bulk, *(np.column_stack(self.means(group)) for group in groups)])
        return np.array([points.min(axis=0), points.max(axis=0)])

    def paint(self, title: str, groups: Sequence[_Group], view: Floats, chart: "Chart") -> None:
        """Plot seeing within some groups, and doing."""
        chart.ax.update_datalim(view)
        in_view = ((self.dots >= view[0]) & (self.dots <= view[1])).all(axis=1)
        for group in groups:
            colour, marker = (group.series.colour, group.series.marker) if len(groups) > 1 else (GREY, "o")
            xs, ys = self.dots[group.rows[self.picked] & in_view].T
            chart.markers(xs, ys, colour, marker).set(markersize=4.5, markeredgewidth=0, alpha=0.22, zorder=1)
            seeing = f"seeing: E[{quote(self.y)} | {quote(self.x)}{group.condition}]"
            chart.explain(chart.trace(*self.means(group), group.series), prose(seeing))
        self._paint_doing(chart)
        if self.units[self.x].labels:
            chart.name_columns(self.units[self.x].domain.states)
        chart.label(title, self.x, self.y)

    def _paint_doing(self, chart: "Chart") -> None:
        label, xs = prose(f"doing: E[{quote(self.y)} | do({quote(self.x)})]"), list(self.doing)
        numbers = np.reshape([row.numbers for row in self.doing.values()], (-1, 5))
        values, lows, highs, lower_bounds, upper_bounds = numbers.T.tolist()
        limits = finite_range([*numbers.ravel(), *self.dots[:, 1]])
        if np.isfinite(values).any():
            shade(chart, xs, lows, highs, limits, chart.ink)
            line = chart.markers(xs, values, chart.ink, "o" if self.units[self.x].discrete else "")
            line.set(linestyle="-", linewidth=2.2)
            chart.explain(line, label)
        elif band := shade(chart, xs, lower_bounds, upper_bounds, limits, chart.ink):
            chart.explain(band, f"{label} has only these bounds")
        else:
            chart.explain(chart.markers([], [], chart.ink, "x"), f"{label} cannot be had from these data")


def _places(column: Column) -> Floats:
    """Give each cell's place along an axis: its number, or the position of its word."""
    return column.codes.astype(float) if column.labels else column.cells


def _doses(treatment: Column) -> Sequence[str]:
    """Choose the states at which to set a model's treatment."""
    if treatment.discrete:
        return treatment.domain.states
    return [f"{dose:.6g}" for dose in _equal_steps(treatment.cells, 0.005, _DOSES)]


def _jittered(cells: Floats, column: Column, rng: np.random.Generator) -> Floats:
    """Shake the dots of a discrete variable apart."""
    if not column.discrete:
        return cells
    step: float = 1 if column.labels or len(column.levels) < 2 else np.diff(column.levels).min()
    return cells + rng.uniform(-0.12, 0.12, len(cells)) * step


def _bulk(dots: Floats, column: Column) -> Floats:
    """Give the ends of most of the dots; a few far ones would flatten the curves."""
    return np.quantile(dots, (0, 1) if column.discrete or len(dots) < 100 else (0.02, 0.98))


def _groups(by: str, column: Column) -> Iterator[_Group]:
    """Split by each state or, where there are many numbers, at the median."""
    if len(column.levels) <= _MOST_GROUPS:
        groups = {f"={state}": column.codes == i for i, state in enumerate(column.domain.states)}
    elif column.labels:
        raise DoableError(f"{quote(by)} has {len(column.levels):,} states; split by one with at most {_MOST_GROUPS}")
    else:
        median = float(f"{np.median(column.cells):.4g}")
        groups = {f"<={median:g}": column.cells <= median, f">{median:g}": column.cells > median}
    for (comparison, rows), series in zip(groups.items(), SERIES, strict=False):
        if rows.any():
            yield _Group(f", {quote(by)}{comparison}", rows, series._replace(line=DASHED))


def _equal_steps(xs: Floats, tail: float, count: int) -> Floats:
    """Give equally spaced points that leave out a share `tail` of the values on either side."""
    return np.linspace(np.quantile(xs, tail), np.quantile(xs, 1 - tail), count)


def binned_means(xs: Floats, ys: Floats, mass: Floats, discrete: bool) -> tuple[Floats, Floats]:
    """Average both variables in bins of the first: each of its states, or else equal steps with the tails pooled."""
    tail = min(max(0.01, _ROWS_PER_TAIL / len(xs)), 0.5)
    edges = _equal_steps(xs, tail, min(_MOST_BINS, len(xs) // _ROWS_PER_BIN + 1))
    _, bins = np.unique(xs if discrete else np.digitize(xs, edges), return_inverse=True)
    total = np.bincount(bins, mass)
    return np.bincount(bins, mass * xs) / total, np.bincount(bins, mass * ys) / total
