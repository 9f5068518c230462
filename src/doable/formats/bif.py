"""The Bayesian Interchange Format (Cozman 1998), as bnlearn, pgmpy, JavaBayes and aGrUM write it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import product
from math import prod

import numpy as np

from doable.core.arrays import Floats
from doable.core.errors import DoableError, unknown_variable
from doable.core.memory import reserve
from doable.core.names import NUMBER, counted, quote
from doable.core.states import Domain
from doable.language.scanner import STRING, Scanner
from doable.models.network import BadRow, BayesianNetwork

_MOST_PARENTS = 60
_COMMENT = r"//[^\n]*+|/\*[\s\S]*?\*/"
_LABEL = re.compile(rf'{STRING}|(?:[^\s,|;(){{}}"/]++|/(?![/*]))++')
_KEYWORD = re.compile(r"[a-z]++", re.I)
_PROPERTY = re.compile(rf'(?:{STRING}|[^;"\n}}]++|\n(?=\s*+["=;])|")*+;?')
_DISCRETE = re.compile(r"discrete\s*+\[\s*+([0-9]{1,9})\s*+\]", re.I)
_PLAIN_STATES = re.compile(r'((?:[^{}";/]++|/(?![/*]))*+)\}')
_NUMBERS = re.compile(rf"(?:[-+0-9.eE\s,]++|{_COMMENT})*+")
_ROWS = re.compile(r'(?:\s*+\([^()"{}/]*+\)[-+0-9.eE\s,]*+;)++')
_ROW_PARTS = re.compile(r"\(([^)]*+)\)([^;]*+);")


@dataclass
class _Block:
    """A `probability` block: runs of text, each with its position."""

    position: int
    parents: list[str]
    labels: list[str | list[str]] = field(default_factory=list)
    rows: list[str] = field(default_factory=list)
    whole: dict[str, str] = field(default_factory=dict)  # `table` and `default`


def parse_bif(text: str, source: str = "") -> BayesianNetwork:
    """Read a discrete network."""
    return _BifReader(text, source).read()


class _BifReader(Scanner):
    blank = re.compile(rf"(?:[\s,|\ufeff]++|{_COMMENT})*+")  # the format ignores commas and bars

    def __init__(self, text: str, source: str) -> None:
        super().__init__(text, source)
        self.domains: dict[str, Domain] = {}
        self.blocks: dict[str, _Block] = {}

    def read(self) -> BayesianNetwork:
        while not self.done:
            if not self.take(";"):
                readers = {
                    "network": self.network,
                    "variable": self.variable,
                    "probability": self.probability,
                }
                readers[self.keyword(*readers)]()
        tables = {v: self.table(v, block) for v, block in self.blocks.items()}
        states = {v: domain.states for v, domain in self.domains.items()}
        try:
            return BayesianNetwork(states, {v: block.parents for v, block in self.blocks.items()}, tables)
        except BadRow as error:
            raise self.error(str(error), self.blocks[error.variable].position) from None
        except DoableError as error:
            raise DoableError(f"{self.source}{': ' if self.source else ''}{error}") from None

    def keyword(self, *allowed: str) -> str:
        found = _KEYWORD.match(self.text, self.at)
        if not found or found[0].lower() not in allowed:
            raise self.unexpected(" or ".join(f"'{word}'" for word in allowed))
        self.advance(found.end())
        return found[0].lower()

    def labels(self, close: str) -> list[str]:
        found = []
        while not self.take(close):
            found.append(self.name(f"a name or '{close}'", _LABEL))
        return found

    def network(self) -> None:
        self.labels("{")
        while not self.take("}"):
            self.keyword("property")
            self.match(_PROPERTY)

    def variable(self) -> None:
        start = self.at
        name = " ".join(self.labels("{"))
        if name in self.domains:
            raise self.error(f"{quote(name)} is declared twice", start)
        while not self.take("}"):
            if self.keyword("type", "property") == "property":
                self.match(_PROPERTY)
                continue
            if not (size := self.match(_DISCRETE)):
                raise self.unexpected("'discrete [ n ]'")
            self.expect("{")
            plain = self.match(_PLAIN_STATES)
            states = _split(plain[1], int(size[1])) if plain else self.labels("}")
            if len(states) != int(size[1]):
                raise self.error(f"{quote(name)} declares {size[1]} states but lists {len(states)}", size.start())
            self.domains[name] = Domain(name, states)
            self.take(";")
        if not name or name not in self.domains:
            raise self.error("a variable needs a name and a line 'type discrete [ n ] { ... };'", start)

    def probability(self) -> None:
        self.expect("(")
        start = self.at
        child, *parents = self.labels(")") or [""]
        if child in self.blocks:
            raise self.error(f"{quote(child)} has two tables", start)
        block = self.blocks[child] = _Block(start, parents)
        self.expect("{")
        while not self.take("}"):
            if run := self.match(_ROWS):  # many rows at a time, for speed
                labels, rows = zip(*_ROW_PARTS.findall(run[0]), strict=True)
                block.labels += labels
                block.rows += rows
            elif self.take("("):
                block.labels.append(self.labels(")"))
                block.rows.append(self.numbers())
            elif (word := self.keyword("table", "default", "property")) == "property":
                self.match(_PROPERTY)
            elif word in block.whole:
                raise self.error(f"{quote(child)} has two '{word}' lines", start)
            else:
                block.whole[word] = self.numbers()

    def numbers(self) -> str:
        found = self.match(_NUMBERS)
        self.expect(";", "a number or ';'")
        return re.sub(_COMMENT, " ", found[0]) if found else ""

    def table(self, child: str, block: _Block) -> Floats:
        try:
            return self.fill(child, block)
        except DoableError as error:
            raise self.error(str(error), block.position) from None

    def fill(self, child: str, block: _Block) -> Floats:
        for name in (child, *block.parents):
            if name not in self.domains:
                raise unknown_variable(name, self.domains)
        if len(block.parents) > _MOST_PARENTS:
            raise DoableError(f"{quote(child)} has more than the limit of {_MOST_PARENTS} parents")
        parents, size = [self.domains[u] for u in block.parents], len(self.domains[child])
        count = prod(map(len, parents))
        reserve(f"the table of {quote(child)}", 40.0 * count * size, "give it fewer parents")
        table = np.full((count, size), np.nan)
        if "default" in block.whole:
            table[:] = _numbers([block.whole["default"]], size, [f"the default row of {quote(child)}"])
        if "table" in block.whole:  # the child's state changes slowest, and the last parent's fastest
            table[:] = (
                _numbers([block.whole["table"]], count * size, [f"the table of {quote(child)}"]).reshape(size, count).T
            )
        if block.rows:
            table[_row_numbers(child, parents, block.labels)] = _numbers(block.rows, size, block.labels, child)
        if np.isnan(table[:, :1]).any():
            absent = np.unravel_index(np.isnan(table[:, 0]).argmax(), [len(u) for u in parents])
            row = ", ".join(u.states[i] for u, i in zip(parents, absent, strict=True))
            raise DoableError(f"the table of {quote(child)} has no row {quote(f'({row})')}; add it or a default")
        return table.reshape([*map(len, parents), size])


def _split(text: str, expected: int) -> list[str]:
    """Split unquoted labels at commas or, if that does not give the expected number, at blanks too."""
    by_comma = [label.strip() for label in text.split(",")]
    return by_comma if len(by_comma) == expected and all(by_comma) else text.replace(",", " ").split()


def _row_numbers(child: str, parents: list[Domain], labels: list[str | list[str]]) -> list[int]:
    """Find each row's place in the table from the parents' states that label it."""
    usual: dict[str, int] = {}
    if len(labels) == prod(map(len, parents)):
        usual = {", ".join(states): i for i, states in enumerate(product(*(u.states for u in parents)))}
    numbers = []
    for label in labels:
        if not isinstance(label, str) or (number := usual.get(label)) is None:
            states = _split(label, len(parents)) if isinstance(label, str) else label
            if len(states) != len(parents):
                raise DoableError(f"{_row(label, child)} must name one state for each parent")
            number = 0
            for parent, state in zip(parents, states, strict=True):
                number = number * len(parent) + parent.index(state)
        numbers.append(number)
    if len(set(numbers)) < len(numbers):
        last = {number: i for i, number in enumerate(numbers)}
        twice = next(labels[i] for i, number in enumerate(numbers) if last[number] != i)
        raise DoableError(f"{_row(twice, child)} is given twice")
    return numbers


def _row(label: str | list[str], child: str) -> str:
    return f"the row {quote('(' + (label if isinstance(label, str) else ', '.join(label)) + ')')} of {quote(child)}"


def _numbers(rows: list[str], size: int, labels: list[str | list[str]], child: str = "") -> Floats:
    """Read rows of `size` numbers each."""
    try:
        cells = np.fromstring(" nan ".join([*rows, ""]).replace(",", " "), sep=" ").reshape(len(rows), size + 1)
        if np.isnan(cells[:, -1]).all():  # the marker that ends each row
            return cells[:, :-1]
    except (ValueError, DeprecationWarning):
        pass
    for label, row in zip(labels, rows, strict=True):
        words = row.replace(",", " ").split()
        name = _row(label, child) if child else label
        if odd := [word for word in words if not NUMBER.fullmatch(word)]:
            raise DoableError(f"{name} holds {quote(odd[0])}, which is not a number")
        if len(words) != size:
            break
    raise DoableError(f"{name} has {counted(len(words), 'number')}, but needs {size:,}")


def write_bif(network: BayesianNetwork) -> str:
    """Write a network with all its digits."""
    graph = network.graph
    if graph.latent:
        raise DoableError("BIF cannot mark a variable as latent; save the model as .doable")

    def listed(labels: Iterable[str]) -> str:
        return ", ".join(map(quote, labels))

    lines = ["network unknown {", "}"]
    for v in graph.nodes:
        states = network.states(v)
        lines += f"variable {quote(v)} {{", f"  type discrete [ {len(states)} ] {{ {listed(states)} }};", "}"
    for v in graph.nodes:
        parents, table = graph.parents(v), network.table(v)
        lines.append(f"probability ( {quote(v)}{' | ' * bool(parents)}{listed(parents)} ) {{")
        for states, row in zip(product(*map(network.states, parents)), table.reshape(-1, table.shape[-1]), strict=True):
            lines.append(f"  {f'({listed(states)})' if parents else 'table'} {', '.join(map(repr, row.tolist()))};")
        lines.append("}")
    return "\n".join(lines) + "\n"
