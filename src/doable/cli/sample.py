"""`doable sample`."""

import sys

import doable
from doable.cli.options import Many
from doable.core.errors import DoableError
from doable.core.files import suffix, write_text
from doable.data.delimited import delimited_text


def sample(model: str, n: int = 1000, /, *, do: Many = None, seed: int = 0, out: str | None = None) -> None:
    """Draw rows from a model, as CSV.

    Example: doable sample garden.bif 500 --do Sprinkler=on --out rows.csv

    Parameters
    ----------
    model
        A network, a structural model or a fitted one.
    n
        How many rows.
    do
        An intervention, such as X=1, "X=X + 1" or "X=Normal(0, 1)". Repeat it for each variable.
    seed
        The same seed gives the same rows.
    out
        The .csv or .tsv file to write, in place of printing.
    """
    if odd := [own for own in do or () if "=" not in own]:
        raise DoableError(f"--do takes a variable and a state, as in --do X=1, not {odd[0]!r}")
    if out is not None and suffix(out) not in (".csv", ".tsv"):
        raise DoableError("--out names a .csv or .tsv file")
    changes = {name.strip(): change.strip() for name, _, change in (own.partition("=") for own in do or ())}
    pieces = delimited_text(doable.sample(model, n, changes, seed), "\t" if out and suffix(out) == ".tsv" else ",")
    if out is None:
        sys.stdout.writelines(pieces)
    else:
        write_text(out, pieces)
