"""Two models that agree on all that the rows show, found by moving along the models that do.

The observed law is a smooth function of a model's tables. From a random model, a step in the null space of its
Jacobian changes the law only to second order, and Newton's method takes that change out again. If the question is not
recoverable with so many states, a random such step changes it. Nothing here depends on why it is not.
"""

from collections.abc import Iterator, Sequence, Set
from math import prod

import numpy as np

from doable.algebra.expression import Expression, mentioned
from doable.algebra.proof import Known, Regime
from doable.core.arrays import Floats, Ints, Mask
from doable.core.names import inputs_of
from doable.graph.graph import Graph
from doable.identification.witness.models import events_by_variable, named_states, padded
from doable.models.structural.distributions import BERNOULLI, CATEGORICAL
from doable.models.structural.mechanism import Apply, Constant, Draw, Mechanism, Variable
from doable.models.structural.model import StructuralModel

_MOST_WORK = 6_000_000  # cells of the joint table times parameters; a Newton step then takes under a second
_STEPS = 1.5, 0.5  # in logits: the longer shows a plain difference, and the shorter one nearly always converges
_NEWTON_STEPS, _AGREEMENT = 25, 1e-13  # of the logarithms of the observed probabilities
_LEAST_CHANCE = 1e-3
_RANK_TOLERANCE = 1e-9

Pair = tuple[StructuralModel, StructuralModel]


class Perturber:
    """Makes pairs of models of one diagram, which has no latent nodes. The `binary` variables get two states."""

    def __init__(
        self, graph: Graph, question: Expression, regimes: Sequence[Regime], known: Known, binary: Set[str]
    ) -> None:
        self._graph, self._regimes, self._known, self._binary = graph, regimes, known, binary
        self._hidden: dict[str, tuple[str, str]] = {}
        for pair in graph.bidirected:
            name = "_".join(("U", *pair))
            while name in graph.index or name in self._hidden:
                name += "_"
            self._hidden[name] = pair
        events = events_by_variable(question)
        indicators = graph.marked("selected").union(graph.missing.values())
        self._named = {v: named_states([] if v in indicators else events[v]) for v in (*graph.nodes, *self._hidden)}
        # A node without edges stays a fair coin in both models, unless it is asked about or hides another.
        active = {v for edge in graph.edges + graph.bidirected for v in edge}.union(inputs_of(mentioned(question)))
        self._nodes = [*self._hidden, *graph.sort(active)]
        self._parents = {
            v: [*(graph.parents(v) if v in graph.index else ()), *(u for u, ends in self._hidden.items() if v in ends)]
            for v in self._nodes
        }

    def pairs(self) -> Iterator[Pair]:
        """Yield pairs with ever more states. With few, the tables are so small that the rows may pin them down."""
        graph, rng, tried = self._graph, np.random.default_rng(0), []
        indicators = graph.marked("selected").union(graph.missing.values())
        near = {u for v in indicators.intersection(self._nodes) for u in self._parents[v]}
        depth = {v: graph.depth.get(v, 0) for v in self._nodes}
        for wanted in (
            dict.fromkeys(self._nodes, 2),
            {v: 3 if v in near else 2 for v in self._nodes},
            {v: 2 + min(depth[v], 2) + (v in self._hidden) for v in self._nodes},
            {v: 5 if v in near else 3 if v in self._hidden else 2 for v in self._nodes},
        ):
            states = {v: padded(self._named[v], 2 if v in self._binary else wanted[v]) for v in self._nodes}
            sizes = {v: len(found) for v, found in states.items()}
            parameters = sum(prod(sizes[u] for u in (*self._parents[v], v)) for v in self._nodes)
            if sizes in tried or prod(sizes.values()) * parameters * len(self._regimes) > _MOST_WORK:
                continue
            tried.append(sizes)
            law = _Law(graph, sizes, self._parents, self._regimes, self._known)
            first = law.random_tables(rng)
            for step in _STEPS:
                if (second := law.moved(first, step, rng)) is not None:
                    yield self._model(first, states), self._model(second, states)
                    break

    def _model(self, tables: dict[str, Floats], states: dict[str, list[Constant]]) -> StructuralModel:
        def chance(table: Floats, parents: Sequence[str]) -> Mechanism:
            if not parents:
                return Constant(float(f"{table:.15g}"))
            parent, branches = Variable(parents[0]), [chance(part, parents[1:]) for part in table]
            if _are_counted(states[parents[0]]):
                return Apply("choose", (parent, *branches))
            tests = (Apply("==", (parent, state)) for state in states[parents[0]])
            return Apply("if", tuple(part for case in zip(branches, tests, strict=True) for part in case)[:-1])

        def labelled(draw: Mechanism, labels: list[Constant]) -> Mechanism:
            return draw if _are_counted(labels) else Apply("choose", (draw, *labels))

        mechanisms: dict[str, Mechanism] = {}
        for v in (*self._hidden, *self._graph.nodes):
            if v not in tables:
                mechanisms[v] = Draw(BERNOULLI, (Constant(0.5),), 0)
                continue
            chances = tuple(chance(column, self._parents[v]) for column in np.moveaxis(tables[v], -1, 0))
            draw = Draw(BERNOULLI, chances[1:], 0) if len(chances) == 2 else Draw(CATEGORICAL, chances, 0)
            mechanisms[v] = labelled(draw, states[v])
        return StructuralModel(mechanisms, self._hidden)


def _are_counted(states: list[Constant]) -> bool:
    return states == [Constant(i) for i in range(len(states))]


class _Law:
    """All that is observed of a model, as a function of the logarithms of its tables."""

    def __init__(
        self,
        graph: Graph,
        sizes: dict[str, int],
        parents: dict[str, list[str]],
        regimes: Sequence[Regime],
        known: Known,
    ) -> None:
        self._shapes = {v: tuple(sizes[u] for u in (*parents[v], v)) for v in sizes}
        cells = dict(zip(sizes, np.indices(list(sizes.values())).reshape(len(sizes), -1), strict=True))
        self._starts = dict(zip(sizes, np.cumsum([0, *map(prod, self._shapes.values())]).tolist(), strict=False))
        # The entry of each table that each cell of the joint table uses.
        self._entries = {
            v: self._starts[v] + np.ravel_multi_index([cells[u] for u in (*parents[v], v)], shape)
            for v, shape in self._shapes.items()
        }
        everyone = np.ones(prod(sizes.values()), bool)
        selected = np.all([everyone, *(cells[v] == 1 for v in graph.marked("selected") if v in cells)], 0)
        shown = [np.where(cells.get(graph.missing.get(v, ""), 0), -1, cells[v]) for v in graph.nodes if v in cells]
        # Each view is a distribution: the nodes that are set at random, the cells that count, and how they are pooled.
        self._views: list[tuple[Set[str], Mask, Ints]] = [
            (regime.do, selected, _pooled(shown, selected)) for regime in regimes
        ]
        margins = ([cells[v] for v in graph.sort(variables) if v in cells] for variables in known)
        self._views += [(frozenset(), everyone, _pooled(margin, everyone)) for margin in margins if margin]

    def random_tables(self, rng: np.random.Generator) -> dict[str, Floats]:
        """Draw tables in hundredths, which print well, and whose rows differ enough to make each edge matter."""
        tables = {}
        for v, shape in self._shapes.items():
            shares = np.floor(100 * (0.25 / shape[-1] + 0.75 * rng.dirichlet(np.ones(shape[-1]), shape[:-1])))
            shares[..., 0] += 100 - shares.sum(-1)
            tables[v] = shares / 100
        return tables

    def _tables(self, logits: Floats) -> dict[str, Floats]:
        parts = {
            v: np.exp(logits[self._starts[v] :][: prod(shape)]).reshape(shape) for v, shape in self._shapes.items()
        }
        return {v: part / part.sum(-1, keepdims=True) for v, part in parts.items()}

    def _observed(self, logits: Floats) -> tuple[Floats, Floats]:
        """Give the logarithm of each observed probability, and its gradient."""
        tables, values, gradients = self._tables(logits), [], []
        chances = np.concatenate([table.ravel() for table in tables.values()])
        for do, counted, pools in self._views:
            entries = [entries[counted] for v, entries in self._entries.items() if v not in do]
            joint = np.prod([np.ones(len(pools)), *(chances[used] for used in entries)], 0)
            pooled, size = np.bincount(pools, joint), (pools.max() + 1) * len(logits)
            uses = sum((np.bincount(pools * len(logits) + used, joint, size) for used in entries), np.zeros(size))
            uses = uses.reshape(len(pooled), -1)
            slopes = uses / pooled[:, None] - uses.sum(0) / pooled.sum()
            for v, table in tables.items():  # the chain rule, through the normalising of each row
                block = slopes[:, self._starts[v] :][:, : table.size]
                rows = block.reshape(len(pooled), *table.shape)
                block[:] = (rows - rows.sum(-1, keepdims=True) * table).reshape(len(pooled), -1)
            values.append(np.log(pooled / pooled.sum()))
            gradients.append(slopes)
        return np.concatenate(values), np.vstack(gradients)

    def moved(self, tables: dict[str, Floats], step: float, rng: np.random.Generator) -> dict[str, Floats] | None:
        """Give other tables with the same observed law, about `step` away; None if there are none, or Newton fails."""
        logits = np.log(np.concatenate([table.ravel() for table in tables.values()]))
        target, gradient = self._observed(logits)
        noise = (rng.normal(size=shape) for shape in self._shapes.values())
        direction = np.concatenate([(part - part.mean(-1, keepdims=True)).ravel() for part in noise])
        direction -= np.linalg.lstsq(gradient, gradient @ direction, _RANK_TOLERANCE)[0]
        if (length := abs(direction).max()) < 1e-6:
            return None
        logits = logits + direction * (step / 2 / length)
        for _ in range(_NEWTON_STEPS):
            value, gradient = self._observed(logits)
            if abs(value - target).max() < _AGREEMENT:
                found = self._tables(logits)
                return found if min(table.min() for table in found.values()) > _LEAST_CHANCE else None
            correction = np.linalg.lstsq(gradient, target - value, _RANK_TOLERANCE)[0]
            logits += correction / max(1, abs(correction).max())
        return None


def _pooled(columns: Sequence[Ints], counted: Mask) -> Ints:
    """Number the distinct rows of some columns, among those that are counted."""
    return np.unique(np.column_stack(columns)[counted], axis=0, return_inverse=True)[1].ravel()
