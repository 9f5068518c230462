"""Choosing the reader for a model file or text."""

import re
from typing import TYPE_CHECKING, TypeAlias

from doable.core.errors import DoableError
from doable.core.files import FilePath, place, read_text, suffix
from doable.graph.graph import Graph
from doable.language.diagram import parse_diagram

if TYPE_CHECKING:
    from doable.models.network import BayesianNetwork

Model: TypeAlias = "Graph | BayesianNetwork"

MOST_BYTES = 2**29
_DIAGRAM_SUFFIXES = (".dag", ".dagitty", ".txt", "")
_BIF = re.compile(r"\btype\s++discrete\s*+\[\s*+[0-9]", re.I)


def parse(text: str) -> Model:
    """Read a diagram, or a network in BIF, from text.

    >>> parse("X -> M -> Y; X <-> Y")
    <Graph of 3 nodes and 3 edges>
    """
    if not isinstance(text, str):
        raise DoableError(f"parse takes text, not a {type(text).__name__}; for a file, use doable.load(path)")
    return _read(text.replace("\r\n", "\n").replace("\r", "\n"), "", bif=False)


def load(path: FilePath) -> Model:
    """Read a diagram (`.dag`, `.dagitty`, `.txt`) or a network (`.bif`); either may be gzipped."""
    if isinstance(path, str) and re.search(r"->|<-|\n", path):
        raise DoableError("this looks like a model's text, not a path; read it with doable.parse(text)")
    if (kind := suffix(path)) not in (*_DIAGRAM_SUFFIXES, ".bif"):
        raise DoableError(
            f"{place(path)} is not a kind of model file that can be read; "
            "a diagram ends in .dag, .dagitty or .txt, and a network in .bif or .bif.gz"
        )
    return _read(read_text(path, MOST_BYTES), place(path), bif=kind == ".bif")


def _read(text: str, source: str, bif: bool) -> Model:
    if not bif and not _BIF.search(text):
        return parse_diagram(text, source)
    from doable.formats.bif import parse_bif  # needs numpy, which a diagram does not

    return parse_bif(text, source)
