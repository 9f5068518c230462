"""Multiple imputation from a joint model, by data augmentation (Tanner & Wong 1987).

Each variable is modelled given all those before it, in the order of the causes. So a cause is imputed to fit
whatever shape its effects have, as in substantive-model-compatible imputation (Bartlett et al. 2015), and nothing
is assumed of the arrows that a diagram leaves out. A sweep draws the empty cells, and then the parameters.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from doable.core.arrays import Floats, Ints, Mask
from doable.data.column import Column
from doable.data.dataset import Dataset
from doable.imputation.conditional import Conditional, Density, Split, support_of
from doable.imputation.forms import Focus, find_form
from doable.imputation.lines import Lines
from doable.imputation.regression import Regression, Rows
from doable.learners.features import Basis, features_of
from doable.learners.ridge import Response

_MOST_MODELLED_STATES = 12  # each takes a regression; a variable with more comes first, and has only frequencies
_SEARCH_ROWS, _SIDE_SEARCH_ROWS = 10_000, 2000  # on which forms are found; the shapes of side variables matter less
_FEWEST_COMPLETE, _COMPLETE_SHARE = 150, 0.15  # of the rows that have a variable, for a first form from complete ones
_RELEARNED_BELOW = 0.6  # of the rows that a search could take; a form from fewer is found again on imputed ones
_STARTING_MOVES = 6  # of the cells before any parameter is drawn from them, as they start at random
_RENEWED_SHARE, _MOST_MOVES = 0.5, 6  # of a variable's cells, that its moves in one sweep should change
# What a sweep leaves of the last is about the share of the information that is missing. Curves and rejected moves make
# it more: this power of it.
_MEMORY_POWER, _LONGEST_MEMORY = 0.6, 0.92
# Where so much more of the information is missing than of the cells, those lie in a tail that fresh draws seldom reach.
_SELECTIVE, _MOSTLY_LOST, _WALKS_IN_TAILS = 0.15, 0.55, 3
_WALKING_BELOW = 0.2  # a rate of acceptance, under which small steps do better than fresh draws

# The names under which the design enters the model. No variable can have them.
_WEIGHT, _CLUSTER, _SECOND_CLUSTER, _STRATUM = "\0weight", "\0cluster", "\0second cluster", "\0stratum"

Part = Split | Density


class Chain:
    """The current `cells` of a table, and the models that they are drawn from.

    The variables come in `order`. Those that are `central` to the analysis are modelled with all their predictors.
    """

    def __init__(self, data: Dataset, order: Sequence[str], central: Collection[str], focus: Focus) -> None:
        self._data, self._central, self._focus = data, central, focus
        self._rng = np.random.default_rng(0)
        self.cells = {v: data[v].cells.copy() for v in order}
        self._of_clusters = [v for v in order if self._filled_within_clusters(v)]
        self._seen = {v: ~np.isnan(self.cells[v]) for v in order}
        self.gaps = {v: np.flatnonzero(~self._seen[v]) for v in order if not self._seen[v].all()}
        self._unordered = [v for v in order if data[v].labels and len(data[v].levels) > _MOST_MODELLED_STATES]
        self._order = list(dict.fromkeys([*self._unordered, *self._of_clusters, *order]))
        self._features = {v: features_of(data[v]) for v in order}
        self._design = self._add_design()
        for variable, rows in self.gaps.items():
            self.cells[variable][rows] = self._typical(variable, rows)
        lines = Lines(data, order)
        lost = lines.missing_information(self.gaps)
        self.memory = min(max(lost.values(), default=0) ** _MEMORY_POWER, _LONGEST_MEMORY)
        self._selective = {
            v for v, rows in self.gaps.items() if lost[v] > max(_SELECTIVE + len(rows) / len(data), _MOSTLY_LOST)
        }
        measurements = [v for v in self.gaps if not data[v].discrete and v not in self._of_clusters]
        for variable, cells in lines.guesses(measurements, self._rng).items():
            self.cells[variable][self.gaps[variable]] = cells
        self._models: dict[str, Conditional] = {}
        self._provisional: set[str] = set()
        first = min(map(self._order.index, self.gaps), default=len(order))
        self._learn([v for v in self._order[first:] if v not in self._unordered], imputed=False)
        self._acceptance, self._strides = dict.fromkeys(self.gaps, 1.0), dict.fromkeys(self.gaps, 0.6)
        for _ in range(_STARTING_MOVES):
            self._move_all()

    def _filled_within_clusters(self, variable: str) -> bool:
        """Tell whether a variable is the same throughout each cluster, and if so fill its gaps from other members."""
        cells, clusters = self.cells[variable], self._data.clusters
        if clusters is None:
            return False
        seen, of_cluster = ~np.isnan(cells), np.full(clusters.max() + 1, np.nan)
        of_cluster[clusters[seen]] = cells[seen]
        if self._data.counts @ seen < 2 * np.count_nonzero(~np.isnan(of_cluster)):
            return False
        if constant := np.array_equal(cells[seen], of_cluster[clusters[seen]]):
            cells[:] = of_cluster[clusters]
        return constant

    def _add_design(self) -> list[str]:
        """Make the weights a predictor. Give the names of the clusters and strata, which get random effects."""
        data = self._data
        if np.ptp(data.weights) > 1e-9 * data.weights.max():
            self.cells[_WEIGHT] = np.log(data.weights)
            self._features[_WEIGHT] = features_of(Column(_WEIGHT, self.cells[_WEIGHT]))
        design = {_CLUSTER: data.clusters, _SECOND_CLUSTER: data.second_clusters, _STRATUM: data.sampling_strata}
        groups = {name: numbers for name, numbers in design.items() if numbers is not None}
        self.cells |= groups
        return list(groups)

    def _blocks(self, variable: str, rows: Ints) -> tuple[Ints, Ints] | None:
        """For a variable of whole clusters, give a first one of some rows in each cluster, and each row's cluster."""
        if variable not in self._of_clusters:
            return None
        _, firsts, blocks = np.unique(self.cells[_CLUSTER][rows], return_index=True, return_inverse=True)
        return firsts, blocks

    def _shared(self, variable: str, rows: Ints, cells: Floats) -> Floats:
        blocks = self._blocks(variable, rows)
        return cells if blocks is None else cells[blocks[0]][blocks[1]]

    def _typical(self, variable: str, rows: Ints, among: Mask | None = None) -> Floats:
        """Draw cells as they occur `among` some rows, by default the observed ones."""
        counts = self._counts(variable) * (self._seen[variable] if among is None else among)
        donors = np.searchsorted(counts.cumsum(), counts.sum() * self._rng.random(len(rows)), "right")
        return self._shared(variable, rows, self.cells[variable][donors.clip(max=np.flatnonzero(counts)[-1])])

    def _counts(self, variable: str) -> Floats:
        """Give the observations of a variable that each row is: its units, or its share of one cluster."""
        counts, clusters = self._data.counts, self._data.clusters
        if clusters is None or variable not in self._of_clusters:
            return counts
        return np.asarray(counts / np.bincount(clusters, counts)[clusters])

    def _learn(self, variables: Sequence[str], imputed: bool) -> None:
        """Find the models of some variables: on the `imputed` table, or as far as possible on complete rows."""
        for variable in variables:
            column = self._data[variable]
            support = support_of(column, self._data.counts, () if column.labels else self._data.spikes(variable))
            regress = partial(self._regression, variable, imputed)
            self._models[variable] = Conditional(support, self.cells[variable], column.present, regress, self._rng)
        self._leaves = {v: model.support.leaves(self.cells[v]) for v, model in self._models.items()}
        self._dependants = {
            v: [(u, part) for u, model in self._models.items() for part in model.parts if part.regression.uses(v)]
            for v in self.gaps
        }

    def _regression(
        self, variable: str, imputed: bool, y: Floats, rows: Mask, binary: bool
    ) -> tuple[Regression, Floats]:
        """Regress a response in some rows on all that comes before a variable. Give the counts that were used too."""
        before, design = self._order[: self._order.index(variable)], self._design
        if variable in self._of_clusters:
            before, design = [v for v in before if v in self._of_clusters], [v for v in design if v == _STRATUM]
        central = variable in self._central
        most = _SEARCH_ROWS if central else _SIDE_SEARCH_ROWS
        rows = usable = rows & self._seen[variable] if (rows & self._seen[variable]).any() else rows
        if not imputed:
            complete = np.all([rows, *(self._seen[v] for v in before)], 0)
            if enough := complete.sum() >= min(
                max(_FEWEST_COMPLETE, _COMPLETE_SHARE * min(rows.sum(), most)), rows.sum()
            ):
                usable = complete
            if not enough or (central and usable.sum() < _RELEARNED_BELOW * min(rows.sum(), most)):
                self._provisional.add(variable)
        counts, searched = self._counts(variable) * usable, np.flatnonzero(usable)
        searched = searched[np.linspace(0, len(searched) - 1, min(most, len(searched))).astype(int)]
        response = Response(y[searched], counts[searched], np.ones(len(searched)), binary)
        features = [feature for v in (*before, _WEIGHT) for feature in self._features.get(v, ())]
        form = find_form(features, self.cells, searched, response, self._focus if central else None)
        form = form._replace(groups=[*form.groups, *design])
        return Regression(form, self.cells, len(y), binary), counts

    def _move_all(self) -> None:
        for variable in (v for v in self._order if v in self.gaps):
            moves = 1 if not self._dependants[variable] else np.ceil(_RENEWED_SHARE / self._acceptance[variable])
            density = self._models[variable].density if variable in self._models else None
            if density and variable in self._selective and self._dependants[variable]:
                for _ in range(_WALKS_IN_TAILS):
                    self._walk(variable, density)
            for move in range(int(min(moves, _MOST_MOVES))):
                if move % 2 and density and self._acceptance[variable] < _WALKING_BELOW:
                    self._walk(variable, density)
                else:
                    self._draw_afresh(variable)

    def _draw_afresh(self, variable: str) -> None:
        """Propose cells from a variable's own model, so that only the variables after it judge them."""
        rows = self.gaps[variable]
        if variable in self._models:
            proposed = self._shared(variable, rows, self._models[variable].draw(rows, self._rng))
        else:
            proposed = self._typical(variable, rows, self._rng.exponential(size=len(self._data)))
        rate = self._decide(variable, proposed, np.zeros(len(rows)))
        self._acceptance[variable] = max((self._acceptance[variable] + rate) / 2, 0.01)

    def _walk(self, variable: str, density: Density) -> None:
        """Propose a small step, for a measurement that its effects nearly fix."""
        rows, support = self.gaps[variable], self._models[variable].support
        cells, leaves = self.cells[variable][rows], self._leaves[variable][rows]
        measured, scores = leaves == len(support.atoms), density.regression.scores.take(rows, 1)
        steps = self._strides[variable] * density.spread(scores) * self._rng.standard_normal(len(rows))
        proposed = cells.copy()
        moved = density.scale.forward(cells[measured]) + self._shared(variable, rows, steps)[measured]
        proposed[measured] = support.admitted(density.scale.back(moved))
        gains = density.log_likelihood(scores, leaves, proposed) - density.log_likelihood(scores, leaves, cells)
        rate = self._decide(variable, proposed, gains * self._share_of_row(variable, rows))
        self._strides[variable] *= np.exp(2 * (rate - 0.44))  # the best rate for a walk in one dimension

    def _share_of_row(self, variable: str, rows: Ints) -> Floats | float:
        return self._counts(variable)[rows] if variable in self._of_clusters else 1.0

    def _decide(self, variable: str, proposed: Floats, gains: Floats) -> float:
        """Accept proposed cells by Metropolis and Hastings' rule, and give the share that was."""
        rows, blocks = self.gaps[variable], self._blocks(variable, self.gaps[variable])
        basis, changes = Basis((), Rows(self.cells, rows, {variable: proposed}), len(rows)), []
        for later, part in self._dependants[variable]:
            regression, leaves, cells = part.regression, self._leaves[later][rows], basis.cells[later]
            change, before = regression.change(variable, rows, basis), regression.scores.take(rows, 1)
            shifts = None
            if blocks and (group := regression.groups.get(_CLUSTER)):
                # A cluster's random effect has adapted to its present value, so it moves the other way.
                sizes, effects = np.bincount(blocks[1]), group.effects[group.codes[rows[blocks[0]]]]
                shifts = np.bincount(blocks[1], change.scores[0] - before[0]) / sizes
                change.scores[0] -= shifts[blocks[1]]
                prior = (effects**2 - (effects - shifts) ** 2) / (2 * group.variance * regression.noise**2)
                gains = gains + (prior / sizes)[blocks[1]]
            gain = part.log_likelihood(change.scores, leaves, cells) - part.log_likelihood(before, leaves, cells)
            gains = gains + gain * self._share_of_row(later, rows)
            changes.append((regression, change, shifts))
        luck = self._shared(variable, rows, self._rng.exponential(size=len(rows)))
        passed = (gains if blocks is None else np.bincount(blocks[1], gains)[blocks[1]]) + luck > 0
        accepted = np.flatnonzero(passed)
        for regression, change, shifts in changes:
            regression.accept(variable, rows, change, accepted)
            if blocks and shifts is not None:
                group = regression.groups[_CLUSTER]
                group.effects[group.codes[rows[blocks[0]]]] -= shifts * passed[blocks[0]]
        self.cells[variable][rows[accepted]] = proposed[accepted]
        if variable in self._models:
            self._leaves[variable][rows[accepted]] = self._models[variable].support.leaves(proposed[accepted])
        return len(accepted) / len(rows)

    def _draw_parameters(self) -> None:
        for variable, model in self._models.items():
            counts = self._counts(variable)
            if not self._dependants.get(variable, True):  # its imputed cells hold nothing but its own parameters
                counts = counts * self._seen[variable]
            for part in model.parts:
                part.refit(self._leaves[variable], self.cells[variable], counts, self._rng)

    def sweep(self, times: int) -> None:
        """Draw the parameters and then the empty cells, so many times."""
        for _ in range(times):
            self._draw_parameters()
            self._move_all()

    def imputations(self, count: int, burn_in: int, apart: int) -> Iterator[Mapping[str, Floats]]:
        """Yield the table's cells so many times, some sweeps `apart`. They change with the next."""
        self.sweep(burn_in // 2)
        if self._provisional:
            self._learn([v for v in self._order if v in self._provisional], imputed=True)
        self.sweep(burn_in - burn_in // 2)
        for _ in range(count):
            self.sweep(apart)
            yield self.cells
