"""Choosing a method, running it, and resampling."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from doable.core.arrays import Floats
from doable.core.cluster import cluster, distribute
from doable.core.errors import DoableError
from doable.core.names import listing, names
from doable.core.notes import Note, assumption, warning
from doable.data.sheet import Sheet
from doable.data.table import as_table
from doable.discovery.boss import Choice, Parents, boss
from doable.discovery.columns import read_columns
from doable.discovery.design import design_columns
from doable.discovery.fci import fci
from doable.discovery.ges import ges
from doable.discovery.information import Information
from doable.discovery.knowledge import Edges, Knowledge
from doable.discovery.learned import LearnedGraph, LearnedPAG, Stability, edges_of
from doable.discovery.lingam import causal_order, non_gaussian
from doable.discovery.marks import CIRCLE, HEAD, TAIL, Marks
from doable.discovery.pc import best_within, pc
from doable.discovery.skeleton import Skeleton
from doable.discovery.statistics import Statistics
from doable.graph.graph import Edge, Names
from doable.graph.pattern import Pattern

METHODS = ("auto", "pc", "fci", "ges", "boss", "lingam")
_LINGAM_ROWS = 10_000  # its cost is rows times pairs, and more rows rarely change its order
_MOSTLY = 0.8  # of the disturbances must be clearly not Gaussian for LiNGAM to be tried unasked
_CLOSE = 10  # scores, in twice the log likelihood, that differ by less are as good

_FAITHFULNESS = assumption(
    "faithfulness",
    "Every independence in the data comes from the graph, and not from effects that cancel (faithfulness).",
)
_SAMPLING_DESIGN = assumption("sampling_design", "The sampling design is given in full by {variables}.")
_NO_SELECTION = assumption("no_selection", "The units were not selected on the variables.")
_SUFFICIENCY = assumption(
    "causal_sufficiency", "No two variables share a hidden cause; the method fci does without that."
)
_STEPWISE = warning(
    "search_cut_short",
    "There were too many sets to try around {variables}, so the larger ones were searched stepwise. "
    "An edge there may stand for a dependence that some untried set explains.",
)
_CUT_SHORT = "There were too many sets to try around {variables}"
_CONTRADICTION = "No one diagram fits all the tests"
_BY_SCORE = ", so this is the best-scoring class among the edges that the tests left."
_CURVED = warning(
    "not_linear", "These data have curves, so LiNGAM does not apply. Only the independences direct the edges."
)
_GAUSSIAN = warning(
    "gaussian_noise",
    "The disturbances of {variables} look Gaussian, so only the independences direct the edges among them.",
)


def discover(
    data: object,
    method: str = "auto",
    require: Edges = (),
    forbid: Edges = (),
    tiers: Iterable[Names] = (),
    *,
    ignore: Names = (),
    counts: str | None = None,
    weights: str | None = None,
    clusters: str | Sequence[str] | None = None,
    linear: bool = False,
    alpha: float | None = None,
    bootstrap: int = 0,
    seed: int = 0,
    encoding: str | None = None,
    sheet: str | None = None,
    scheduler: object = None,
) -> LearnedGraph | LearnedPAG:
    """Learn a graph from a table. An edge that the data cannot orient stays undirected.

    Parameters
    ----------
    data
        A table, its path, or a `Table`. Each column is a variable.
    method
        "auto", "pc", "ges", "boss", "lingam" or, if there may be hidden common causes, "fci".
    require, forbid
        Edges that must, or must not, be in the graph: pairs, or text such as "A -> B".
    tiers
        Groups of variables, the earliest first. No edge points into an earlier tier.
    ignore
        Columns to leave out.
    counts
        The column that says how many units each row stands for.
    weights, clusters
        The columns of the sampling weights and of the clusters, of which there may be two. The graph is then
        that of the population, and each test or score allows for the design. A `Table` takes `strata` too.
    linear
        Take all effects of continuous variables as straight lines, and look for no curves.
    alpha
        The level of the tests of "pc" and "fci". By default 0.01, or 0.5 over the number of columns if that is less.
    bootstrap
        The number of resamples behind the result's `stability`.
    seed
        Fixes every random choice.
    encoding, sheet
        The encoding of a text file, and the sheet of a workbook.
    scheduler
        The address of a dask cluster, for the resamples and for a table that is larger than memory.

    Returns
    -------
    LearnedGraph or LearnedPAG
        The class of diagrams that fit; a PAG if the method is "fci".

    Examples
    --------
    >>> import doable
    >>> world = doable.parse("A := Normal(0, 1); B := Normal(0, 1); C := A + B + Normal(0, 1)")
    >>> discover(doable.sample(world, 500)) == doable.parse("{A B} -> C")
    True
    """
    if (method := str(method).lower().replace("directlingam", "lingam")) not in METHODS:
        raise DoableError(f"method must be one of {listing(METHODS)}, not {method!r}")
    if alpha is not None and not (method in ("pc", "fci") and isinstance(alpha, float) and 0 < alpha < 1):
        raise DoableError("alpha is a number between 0 and 1, for the methods pc and fci")
    if not all(isinstance(number, int | np.integer) and number >= 0 for number in (bootstrap, seed)):
        raise DoableError("bootstrap and seed must be whole numbers, zero or more")
    if not isinstance(linear, bool | np.bool_):
        raise DoableError(f"linear is True or False, not {linear!r}")
    ignore = [ignore] if isinstance(ignore, str) else list(ignore)
    notes: list[Note] = []
    with cluster(scheduler):
        source = as_table(data, counts=counts, weights=weights, clusters=clusters, encoding=encoding, sheet=sheet)
        table = read_columns(Sheet(source, ()), ignore, seed, notes)
        statistics = Statistics(table, linear, bool(design_columns(source) or table.completions), notes)
        knowledge = Knowledge(statistics.variables, require, forbid, tiers)
        level = alpha or min(0.01, 0.5 / len(table.columns))
        search = _Search(statistics, knowledge, list(table.columns), level, notes)
        statistics.refuse_copies(information := statistics.information())
        graph = search.run(method, information)
        if bootstrap:
            graph.stability = _stability(graph, search, np.random.SeedSequence(seed).spawn(bootstrap))
    notes += _FAITHFULNESS, _NO_SELECTION if isinstance(graph, LearnedPAG) else _SUFFICIENCY
    if design := [name for name in (source.weights, source.strata, *source.cluster_columns) if name]:
        notes.append(_SAMPLING_DESIGN.about(*design))
    graph.notes = list({str(note): note for note in notes}.values())
    return graph


class _Scored(NamedTuple):
    """The class that a search by scores found. A search over orders also has its `choices` of `parents`."""

    pattern: Pattern[int]
    choices: Sequence[Choice] = ()
    parents: Parents | None = None
    notes: Sequence[Note] = ()

    @property
    def score(self) -> float:
        """The score of the whole graph."""
        return sum(choice.score for choice in self.choices)


@dataclass
class _Search:
    """All that a search needs, so that it can be repeated on resamples."""

    statistics: Statistics
    knowledge: Knowledge
    nodes: list[str]
    alpha: float
    notes: list[Note]

    def run(self, method: str, information: Information) -> LearnedGraph | LearnedPAG:
        """Learn a graph by a method, and say why that was used."""
        reason = "It was asked for."
        if method in ("pc", "fci"):
            found, remark = self._by_tests(method, information)
            reason = f"{reason} {remark}".strip()
        else:
            scored = self._by_scores(method, information)
            while information.revised(scored.pattern):
                scored = self._by_scores(method, information)
            if method == "auto":
                method, reason, scored = self._sharpened(scored)
            found = scored.pattern
            self.notes += scored.notes
        graph = self._named(found)
        graph.method, graph.reason = method, f"{reason} The data are {self.statistics.form}."
        return graph

    def _by_tests(self, method: str, information: Information) -> tuple[Pattern[int] | Marks, str]:
        """Give the class and, if PC's tests could not settle it, a sentence on what did."""
        skeleton = Skeleton(information, self.knowledge, self.alpha)
        found = pc(skeleton) if method == "pc" else fci(skeleton)
        crowded = [self.statistics.variables[v] for v in sorted(skeleton.cut_short)]
        if isinstance(found, Marks):
            self.notes += [_STEPWISE.about(*crowded)] if crowded else []
        elif crowded or found.order() is None:
            trouble = _CUT_SHORT.format(variables=names(crowded)) if crowded else _CONTRADICTION
            return best_within(skeleton, found), trouble + _BY_SCORE
        return found, ""

    def _by_scores(self, method: str, information: Information) -> _Scored:
        if method == "lingam":
            return self._lingam(Parents(information, self.knowledge), mend=True)
        found = ges(information, self.knowledge.allowed)
        if method == "ges" and self.knowledge.empty:
            return _Scored(found)
        parents = Parents(information, self.knowledge)  # classes cannot hold all knowledge, but orders can
        choices = boss(parents, found.order() or found.nodes)
        return _Scored(self.knowledge.class_of([choice.parents for choice in choices]), choices, parents)

    def _non_gaussian(self, rows: Floats, choices: Sequence[Choice]) -> list[bool]:
        parents = [choice.parents for choice in choices]
        return non_gaussian(rows, parents, [self.statistics.effective_size(*family) for family in enumerate(parents)])

    def _lingam(self, parents: Parents, mend: bool) -> _Scored:
        """Direct only the edges at a variable whose disturbance is not Gaussian (Hoyer et al. 2008).

        Where LiNGAM's assumptions fail, its order is no evidence. To `mend` it is to let the score improve it.
        """
        statistics = self.statistics
        if "continuous" not in statistics.form or statistics.data.counts.sum() <= len(self.nodes):
            raise DoableError("lingam needs continuous columns, and more rows than columns; try the method boss")
        rows = statistics.sample(_LINGAM_ROWS)
        order = causal_order(rows, self.knowledge)
        choices = parents.along(order)
        clear = self._non_gaussian(rows, choices)
        if mend and (clear.count(False) > 1 or not statistics.linear):
            choices = boss(parents, order)
            clear = self._non_gaussian(rows, choices)
        found = self.knowledge.class_of([choice.parents for choice in choices])
        if not statistics.linear:
            return _Scored(found, choices, notes=[_CURVED])
        place = {v: i for i, v in enumerate(order)}
        for b, choice in enumerate(choices):
            for a in choice.parents:
                if (clear[a] or clear[b]) and place[a] < place[b]:
                    found.direct(a, b)
        gaussian = [v for v, shaped in zip(statistics.variables, clear, strict=True) if not shaped]
        notes = [_GAUSSIAN.about(*gaussian)] if mend and len(gaussian) > 1 else []
        return _Scored(found.completed(), choices, notes=notes)

    def _sharpened(self, scored: _Scored) -> tuple[str, str, _Scored]:
        """Take LiNGAM's directions if the data suit it, and its graph scores as well."""
        statistics, undirected = self.statistics, any(scored.pattern.loose.values())
        if scored.parents and undirected and statistics.linear and len(self.nodes) < statistics.data.counts.sum():
            clear = self._non_gaussian(statistics.sample(_LINGAM_ROWS), scored.choices)
            if sum(clear) >= _MOSTLY * len(clear):
                directed = self._lingam(scored.parents, mend=False)
                if directed.score > scored.score - _CLOSE:
                    reason = "Its graph scores as well as BOSS's, and disturbances that are not Gaussian orient it."
                    return "lingam", reason, directed
        return "boss", "It finds the best-scoring class most often, and nothing in the data orients more.", scored

    def _named(self, found: Pattern[int] | Marks) -> LearnedGraph | LearnedPAG:
        name = self.statistics.variables
        if isinstance(found, Pattern):
            edges, loose = ([(name[a], name[b]) for a, b in pairs] for pairs in found.lists())
            return LearnedGraph(self.nodes, edges, undirected=loose)
        kinds: dict[tuple[int, int], list[Edge]] = {
            ends: [
                (name[a], name[b])
                for a, marks in enumerate(found.at)
                for b in marks
                if (marks[b], found.at[b][a]) == ends
            ]
            for ends in ((TAIL, HEAD), (HEAD, HEAD), (CIRCLE, CIRCLE), (CIRCLE, HEAD))
        }
        return LearnedPAG(self.nodes, *kinds.values())


def _stability(
    graph: LearnedGraph | LearnedPAG, search: _Search, seeds: Sequence[np.random.SeedSequence]
) -> dict[Edge, Stability]:
    learned, method, resamples = edges_of(graph), graph.method, len(seeds)
    adjacent, alike = Counter[frozenset[str]](), Counter[Edge]()

    def relearned(seed: np.random.SeedSequence) -> dict[Edge, str]:
        again = search.statistics.resampled(seed)
        return edges_of(replace(search, statistics=again, notes=[]).run(method, again.information()))

    for edges in distribute(relearned, seeds, "resampling"):
        adjacent.update(map(frozenset, edges))
        alike.update(edge for edge, arrow in edges.items() if learned.get(edge) == arrow)
    others = sorted((min(pair), max(pair)) for pair in adjacent.keys() - set(map(frozenset, learned)))
    return {e: Stability(adjacent[frozenset(e)] / resamples, alike[e] / resamples) for e in [*learned, *others]}
