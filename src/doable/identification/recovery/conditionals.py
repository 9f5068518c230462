"""Recovering a conditional probability P(y | z).

It is read off the rows if it is independent of its indicators, which under selection alone is also necessary
(Bareinboim, Tian & Pearl 2014). Otherwise it is taken apart by the laws of probability, until each part is read off
the rows or a census (sequential factorisation: Mohan & Pearl 2021), or it is weighted.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice

from doable.algebra.expression import Expression, Product, Quotient, Sum, Term
from doable.algebra.proof import Step
from doable.algebra.rewrite import simplified, summed
from doable.graph.separation import connected
from doable.graph.separators import Separators
from doable.identification.calculus import parts_of
from doable.identification.derivation import Derivation, composed, filled, then
from doable.identification.recovery.sampling import NOTHING, Nodes, Sampling
from doable.identification.recovery.weighting import Weigher

# No complete method is known, and the search is exponential, so it has a budget: this many terms, and this many
# nodes summed over the terms. They are counts and not a time, so that the answer is the same on every machine.
_MOST_TERMS, _NODE_BUDGET = 1500, 2_000_000
_DEEPEST = 40  # terms inside terms; each takes several frames of Python's stack
_MOST_SEPARATORS = 4  # of each kind

Way = Callable[[Nodes, Nodes, Nodes], Derivation | None]


class Conditionals:
    """Recovers the terms of one distribution: the observational one, or an experiment that sets `do` in `where`."""

    def __init__(self, sampling: Sampling, do: Nodes = NOTHING, where: str = "") -> None:
        self._sampling, self._do, self._where = sampling, do, where
        self._graph = sampling.graph.mutilated(into=do) if do else sampling.graph
        self._observational = not do and not where
        self._known = sampling.known if self._observational else ()
        self._weigher = Weigher(sampling)
        self._found: dict[tuple[Nodes, Nodes, Nodes], Derivation | None] = {}
        self._budget, self._depth = min(_MOST_TERMS, _NODE_BUDGET // len(self._graph.nodes) + 1), 0

    def recover(self, term: Term) -> Derivation | None:
        """Recover a probability, in which only indicators have states; None if no way is found."""
        y, z, _ = parts_of(term)
        return self._recover(y, z, self._sampling.seen_in(term.events))

    def _term(self, y: Nodes, z: Nodes, seen: Nodes) -> Term:
        return self._sampling.term(y, z, seen, self._do, self._where)

    def _recover(self, y: Nodes, z: Nodes, seen: Nodes) -> Derivation | None:
        key = y, z, seen & (y | z | self._do)
        if key in self._found:
            return self._found[key]
        found = self._read(*key)
        if found is None and (self._known or self._graph.missing) and self._budget and self._depth < _DEEPEST:
            self._found[key] = None  # so that the search does not go round in circles
            self._budget, self._depth = self._budget - 1, self._depth + 1
            simple = self._shortened, self._peeled, partial(self._averaged, way=self._read), self._weighted
            ways = *simple, self._chained, self._by_bayes, self._averaged
            found = next(filter(None, (way(*key) for way in ways)), None)
            self._depth -= 1
        self._found[key] = found
        return found

    def _read(self, y: Nodes, z: Nodes, seen: Nodes) -> Derivation | None:
        """Read a term off the rows or off a census, if need be without the conditions that do not matter."""

        def read(y: Nodes, z: Nodes, seen: Nodes) -> Derivation | None:
            term = self._term(y, z, seen)
            in_census = any(y | z <= known for known in self._known)
            return self._sampling.as_seen(term) or (Derivation(term) if in_census else None)

        return read(y, z, seen) or self._shortened(y, z, seen, read)

    def _shortened(self, y: Nodes, z: Nodes, seen: Nodes, way: Way | None = None) -> Derivation | None:
        """Drop the conditions that `y` is independent of."""
        kept = z & connected(self._graph, y, z, self._do).nodes
        if kept == z or (rest := (way or self._recover)(y, kept, seen)) is None:
            return None
        return then(lambda: (self._sampling.step(1, self._term(y, kept, seen), y, z - kept, kept, self._do),), rest)

    def _combined(self, outline: Expression, parts: Sequence[Derivation]) -> Derivation:
        return composed(outline, parts, simplified(filled(outline, [part.formula for part in parts])))

    def _split(self, block: Nodes, last: Derivation | None, y: Nodes, z: Nodes, seen: Nodes) -> Derivation | None:
        """P(y | z) = P(block | the rest of y, z) P(the rest | z), where `last` recovers the first factor."""
        if last is None or (rest := self._recover(y - block, z, seen)) is None:
            return None
        outline = Product((self._term(block, z | y - block, seen), self._term(y - block, z, seen)))
        return self._combined(outline, (last, rest))

    def _peeled(self, y: Nodes, z: Nodes, seen: Nodes) -> Derivation | None:
        """Split off some targets that can be read, given the others."""
        singles = (frozenset([v]) for v in reversed(self._graph.sort(y)))
        for block in (*(y - known for known in self._known), y - self._sampling.complete, *singles):
            if block and block != y and (last := self._read(block, z | y - block, seen)):
                return self._split(block, last, y, z, seen)
        return None

    def _chained(self, y: Nodes, z: Nodes, seen: Nodes) -> Derivation | None:
        """Split off the last target, however it is recovered."""
        block = frozenset(self._graph.sort(y)[-1:])
        return None if block == y else self._split(block, self._recover(block, z | y - block, seen), y, z, seen)

    def _averaged(self, y: Nodes, z: Nodes, seen: Nodes, way: Way | None = None) -> Derivation | None:
        """P(y | z) = sum over w of P(y | w, z) P(w | z), for some w that separates `y` from its indicators."""
        for w in dict.fromkeys(self._separators(y, z, seen)):
            if (inner := (way or self._recover)(y, z | w, seen)) and (outer := self._recover(w, z, seen)):
                outline = Sum(
                    self._term(w, z, NOTHING).targets, Product((self._term(y, z | w, seen), self._term(w, z, seen)))
                )
                return self._combined(outline, (inner, outer))
        return None

    def _separators(self, y: Nodes, z: Nodes, seen: Nodes) -> Iterator[Nodes]:
        sampling = self._sampling
        needed = sampling.needs(y | z | self._do) - y - z - self._do
        for indicators in dict.fromkeys(filter(None, (needed, needed & sampling.selected))):
            search = Separators(self._graph, indicators, y, z | self._do)
            usable = search.allowed(sampling.selected | needed)
            for pool in dict.fromkeys((*self._known, sampling.complete, sampling.measured, usable)):
                yield from filter(None, islice(search.minimal(usable & pool), _MOST_SEPARATORS))

    def _weighted(self, y: Nodes, z: Nodes, seen: Nodes) -> Derivation | None:
        """Weight the complete rows by the inverse of their propensity to be complete."""
        if not self._observational or not self._graph.missing:
            return None
        if (weighting := self._weigher.for_term(y, z, seen - y)) is None:
            return None
        return self._sampling.pinned(self._weigher.derivation(y, z, seen - y, weighting), seen & y)

    def _by_bayes(self, y: Nodes, z: Nodes, seen: Nodes) -> Derivation | None:
        """P(y | z) = P(y, w | the rest of z) / P(w | the rest), as for cases and controls with a known prevalence."""
        movable = z - (seen & self._sampling.selected)
        for w in dict.fromkeys(filter(None, (movable, *(movable - {v} for v in self._graph.sort(movable))))):
            if (joint := self._recover(y | w, z - w, seen)) is None:
                continue
            margin = self._margin(y, w, z - w, seen, joint) if y.isdisjoint(seen) else self._recover(w, z - w, seen)
            if margin is not None:
                outline = Quotient((self._term(y | w, z - w, seen), self._term(w, z - w, seen)))
                return self._combined(outline, (joint, margin))
        return None

    def _margin(self, y: Nodes, w: Nodes, z: Nodes, seen: Nodes, joint: Derivation) -> Derivation:
        """Derive P(w | z) by summing `y` out of the derivation of P(y, w | z)."""
        over = self._term(y, z, NOTHING).targets
        total = composed(Sum(over, self._term(y | w, z, seen)), [joint], summed(over, joint.formula))
        return then(lambda: (Step("probability", self._term(w, z, seen)),), total)
