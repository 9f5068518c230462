"""Ground truth by enumeration. Shares no logic with doable, and imports none of it."""

import itertools
from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass
class Diagram:
    nodes: list  # in topological order
    edges: list
    bidirected: list = ()
    latent: list = ()
    selected: list = ()

    @property
    def observed(self):
        return [v for v in self.nodes if v not in self.latent]

    def text(self):
        lines = [f"{v} [latent]" if v in self.latent else v for v in sorted(self.nodes)]
        lines += [f"{a} -> {b}" for a, b in self.edges] + [f"{a} <-> {b}" for a, b in self.bidirected]
        return "\n".join(lines + [f"{v} [selected]" for v in self.selected])

    def is_indicator(self, node):
        return node in self.selected or node.startswith("missing(")

    def descendants(self, nodes):
        found = set(nodes)
        for v in self.nodes:
            if any(a in found and b == v for a, b in self.edges):
                found.add(v)
        return found

    def paths(self, x, y):
        """Every simple path, as steps (node left, head at it, head at the next, next node)."""
        steps = [(a, False, True, b) for a, b in self.edges] + [(a, True, True, b) for a, b in self.bidirected]
        steps += [(b, at_b, at_a, a) for a, at_a, at_b, b in steps]

        def extend(path, visited):
            if visited[-1] == y:
                yield path
                return
            for step in steps:
                if step[0] == visited[-1] and step[3] not in visited:
                    yield from extend([*path, step], [*visited, step[3]])

        return extend([], [x])

    def is_open(self, path, given):
        for into, out in itertools.pairwise(path):
            if into[2] and out[1]:
                if not self.descendants([out[0]]) & set(given):
                    return False
            elif out[0] in given:
                return False
        return True

    def separated(self, xs, ys, given):
        return not any(self.is_open(p, given) for x in xs for y in ys for p in self.paths(x, y))


def random_diagram(rng, size, edge=0.45, confounding=0.25, latent=0.0):
    nodes = [f"V{i}" for i in rng.permutation(size)]
    pairs = list(itertools.combinations(nodes, 2))
    return Diagram(
        nodes,
        [p for p in pairs if rng.random() < edge],
        [p for p in pairs if rng.random() < confounding],
        [v for v in nodes[:-2] if rng.random() < latent],
    )


def with_indicators(rng, diagram, selection=0, gaps=0, edge=0.3, confounding=0.05, self_hiding=0.15):
    """Add `selection` selected nodes, and a node missing(X) for each of `gaps` variables."""
    hidden = [str(v) for v in rng.permutation(diagram.observed)[:gaps]]
    own = {f"missing({v})": v for v in hidden}
    added = [*(f"S{i}" for i in range(selection)), *own]
    edges, bidirected = list(diagram.edges), list(diagram.bidirected)
    for i, node in enumerate(added):
        for v in [*diagram.nodes, *(earlier for earlier in added[:i] if earlier in own)]:
            rarity = self_hiding / edge if own.get(node) == v else 1
            edges += [(v, node)] * (rng.random() < edge * rarity)
            bidirected += [(v, node)] * (rng.random() < confounding * rarity)
    return Diagram([*diagram.nodes, *added], edges, bidirected, diagram.latent, added[:selection])


def all_diagrams(size):
    """Every mixed graph on `size` nodes, up to the names of the nodes."""
    nodes = [f"V{i}" for i in range(size)]
    pairs = list(itertools.combinations(nodes, 2))
    for kinds in itertools.product(range(4), repeat=len(pairs)):
        marked = list(zip(pairs, kinds, strict=True))
        yield Diagram(nodes, [p for p, k in marked if k & 1], [p for p, k in marked if k & 2])


class World:
    """A random discrete model of a diagram, with one hidden binary cause for each `<->`."""

    def __init__(self, diagram, rng, most_states=3, zeros=0.0):
        self.diagram = diagram
        hidden = {f"H{i}": pair for i, pair in enumerate(diagram.bidirected)}
        self.nodes = [*hidden, *diagram.nodes]
        binary = {*hidden, *filter(diagram.is_indicator, diagram.nodes)}
        self.size = {v: 2 if v in binary else int(rng.integers(2, most_states + 1)) for v in self.nodes}
        self.parents = {
            v: [a for a, b in diagram.edges if b == v] + [h for h, pair in hidden.items() if v in pair]
            for v in self.nodes
        }
        self.tables = {}
        for v in self.nodes:
            table = rng.gamma(0.8, size=[self.size[u] for u in [*self.parents[v], v]]) + 0.05
            table[(rng.random(table.shape) < zeros) & (table < table.max(-1, keepdims=True))] = 0
            self.tables[v] = table / table.sum(-1, keepdims=True)
        self.value = dict(zip(self.nodes, np.indices(list(self.size.values()), sparse=True), strict=True))

    def joint(self, do=None):
        """The full joint table, by the truncated factorisation."""
        joint = np.ones(list(self.size.values()))
        for v in self.nodes:
            if do and v in do:
                joint = joint * (self.value[v] == do[v])
            else:
                joint = joint * self.tables[v][tuple(self.value[u] for u in [*self.parents[v], v])]
        return joint

    def event(self, states):
        holds = np.array(True)
        for v, state in states.items():
            holds = holds & (self.value[v] == state)
        return holds

    def mean(self, quantity, given=True, do=None):
        """E[quantity | given, do] for arrays built from `value`; None if `given` is impossible."""
        joint = self.joint(do) * given
        return (joint * quantity).sum() / joint.sum() if joint.sum() else None

    def probability(self, target, given=None, do=None):
        return self.mean(self.event(target), self.event(given or {}), do)

    def counts(self, units=1e9):
        """The observed distribution, as a table with a `count` column."""
        observed = self.diagram.observed
        margin = self.joint().sum(tuple(i for i, v in enumerate(self.nodes) if v not in observed))
        frame = pd.DataFrame(list(np.ndindex(margin.shape)), columns=observed)
        return frame.assign(count=margin.ravel() * units)

    def seen(self, units=1e9):
        """The same among the selected units, with the cells empty that the nodes missing(X) hide."""
        frame = self.counts(units)
        frame = frame[(frame[list(self.diagram.selected)] == 1).all(axis=1)]
        columns = [v for v in self.diagram.observed if not self.diagram.is_indicator(v)]
        frame = frame.assign(**{v: frame[v].where(frame.get(f"missing({v})", 0 * frame[v]) == 0) for v in columns})
        return frame.groupby(columns, dropna=False, as_index=False)["count"].sum()

    def draw(self, n, rng):
        frame = self.counts(1)
        return frame.assign(count=rng.multinomial(n, frame["count"] / frame["count"].sum()))

    def bif(self):
        """The whole model, hidden causes included, as BIF text."""
        lines = ["network world { }"]
        for v in sorted(self.nodes):
            states = ", ".join(map(str, range(self.size[v])))
            lines.append(f"variable {v} {{ type discrete [ {self.size[v]} ] {{ {states} }}; }}")
        for v, parents in self.parents.items():
            lines.append(f"probability ( {v} {'|' if parents else ''} {', '.join(parents)} ) {{")
            for row in np.ndindex(self.tables[v].shape[:-1]):
                label = f"({', '.join(map(str, row))})" if parents else "table"
                lines.append(f"  {label} {', '.join(map(repr, self.tables[v][row].tolist()))};")
            lines.append("}")
        return "\n".join(lines)


def split(rng, nodes, *sizes):
    """Disjoint random lists of the given sizes; the last ones fall short if the nodes run out."""
    shuffled = iter(map(str, rng.permutation(nodes)))
    return [list(itertools.islice(shuffled, size)) for size in sizes]


def question(target, given=None, do=None):
    def events(states):
        return ", ".join(v if s is None else f"{v}={s}" for v, s in states.items())

    context = ([f"do({events(do)})"] if do else []) + ([events(given)] if given else [])
    return f"P({events(target)}{' | ' if context else ''}{', '.join(context)})"


class Machine:
    """A random finite structural model, with every disturbance a named latent variable, enumerated."""

    def __init__(self, diagram, rng, most_states=2):
        self.diagram = diagram
        self.size = {v: int(rng.integers(2, most_states + 1)) for v in diagram.nodes}
        owners = {f"H{i}": pair for i, pair in enumerate(diagram.bidirected)} | {f"U{v}": (v,) for v in diagram.nodes}
        self.chances = {u: rng.dirichlet([2] * (2 if u[0] == "H" else self.size[u[1:]] + 2)) for u in owners}
        sizes = self.size | {u: len(chances) for u, chances in self.chances.items()}
        self.inputs, self.rules = {}, {}
        for v in diagram.nodes:
            self.inputs[v] = [a for a, b in diagram.edges if b == v] + [u for u, own in owners.items() if v in own]
            self.rules[v] = rng.integers(sizes[v], size=[sizes[u] for u in self.inputs[v]])
            self.rules[v][..., : sizes[v]] = np.arange(sizes[v])  # every state can always occur
        self.noise = dict(zip(owners, np.indices([sizes[u] for u in owners], sparse=True), strict=True))
        self.weight = np.ones(())
        for u, chances in self.chances.items():
            self.weight = self.weight * chances[self.noise[u]]

    def run(self, **do):
        """Every variable's value for every setting of the disturbances."""
        values = dict(self.noise)
        for v in self.diagram.nodes:
            values[v] = do[v] if v in do else self.rules[v][tuple(values[u] for u in self.inputs[v])]
        return values

    def mean(self, quantity, given=True):
        weight = self.weight * given
        return (weight * quantity).sum() / weight.sum() if weight.sum() else None

    def counts(self, units=1e14):
        values = self.run()
        frame = pd.DataFrame({v: np.broadcast_to(values[v], self.weight.shape).ravel() for v in self.diagram.nodes})
        return frame.assign(count=self.weight.ravel() * units).groupby(self.diagram.nodes, as_index=False).sum()

    def text(self):
        def table(inputs, rule):
            return f"choose({inputs[0]}, {', '.join(table(inputs[1:], own) for own in rule)})" if inputs else str(rule)

        lines = [f"latent {u} := Categorical({', '.join(map(repr, p.tolist()))})" for u, p in self.chances.items()]
        return "\n".join(lines + [f"{v} := {table(self.inputs[v], self.rules[v])}" for v in self.diagram.nodes])
