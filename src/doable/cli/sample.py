"""`doable sample`."""

import math
from itertools import chain

from doable.cli.options import Many, assigned
from doable.cli.rows import check_table_output, write_rows
from doable.core.progress import shown

_BLOCK = 2**23  # cells held at once: 64 MB of numbers, which keeps the memory flat however many rows are drawn


def sample(
    model: str, n: int = 1000, /, *, do: Many = None, seed: int = 0, times: int | None = None, out: str | None = None
) -> None:
    """Draw any number of rows from a model, as CSV or Parquet.

    Example: doable sample garden.bif 500 --do Sprinkler=on --out rows.csv

    Parameters
    ----------
    model
        A network, a structural model or a fitted one.
    n
        How many units.
    do
        An intervention, such as X=1, "X=X + 1" or "X=Normal(0, 1)". Repeat it for each variable.
    seed
        The same seed gives the same rows.
    times
        For a model that repeats, how many times to follow each unit for; by default 10.
    out
        The .csv, .tsv, .csv.gz, .tsv.gz or .parquet file to write, in place of printing.
    """
    from doable.api.worlds import sample_blocks

    if out is not None:
        check_table_output("out", out, model)
    blocks = sample_blocks(model, n, assigned("do", do), seed, _BLOCK, times)
    first = next(blocks)
    block_count = math.ceil(n / max(len(first), 1))
    write_rows(shown(chain([first], blocks), "blocks of rows", block_count), out)
