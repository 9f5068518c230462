"""The columns of a table that a graph can be learned from."""

import re
from collections.abc import Iterable

import numpy as np

from doable.core.errors import DoableError
from doable.core.names import counted, listing, names, quote
from doable.data.column import Column
from doable.data.dataset import Dataset
from doable.data.sheet import Sheet

MOST_VARIABLES, FEWEST_ROWS, MOST_STATES = 5000, 20, 50
_ID = re.compile(r"(?i:(?:.*[\W_])?(?:id|index|seqn|row)|unnamed: \d+)|.*[a-z]I[dD]")


def _is_id(column: Column) -> bool:
    """Tell whether a column only numbers the rows."""
    cells, rows = column.cells, len(column.cells)
    if column.labels is None and not all(x.is_integer() for x in cells[:3].tolist()):
        return False
    if len(column.levels) < max(rows, FEWEST_ROWS):
        return False
    return column.labels is not None or np.ptp(cells) == rows - 1 or bool(_ID.fullmatch(column.name))


def read_columns(sheet: Sheet, counts: str | None, ignore: Iterable[str], warnings: list[str]) -> Dataset:
    """Clean every column but the ignored ones and the IDs, and drop the incomplete rows."""
    skipped = {sheet.header[sheet.require(name)] for name in [*ignore, *filter(None, [counts])]}
    variables = [name for name in sheet.header if name and name not in skipped]
    if len(variables) > MOST_VARIABLES:
        raise DoableError(f"{len(variables):,} columns pass the limit of {MOST_VARIABLES:,}; ignore some")
    try:
        ids = [column.name for column in sheet.columns(dict.fromkeys(variables)) if _is_id(column)]
    except DoableError as fault:
        raise DoableError(f"{fault}. Or leave the column out with `ignore`") from None
    if ids:
        warnings.append(f"Left out {names(ids)}, which only numbers the rows.")
    data = sheet.dataset([v for v in variables if v not in ids], counts)
    warnings += sheet.notes
    if not (complete := data.complete(data.columns)).all():
        gaps = sorted(((data.counts @ ~c.present, v) for v, c in data.columns.items()), reverse=True)
        where = listing(f"{quote(v)} ({count:,.0f})" for count, v in gaps if count)
        if data.counts @ complete < data.counts.sum() / 4:
            raise DoableError(
                f"only {counted(data.counts[complete].sum(), 'row')} of {data.counts.sum():,.0f} are complete, "
                f"with cells missing in {where}; ignore the worst columns, or fill them"
            )
        warnings.append(
            f"Dropped {counted(data.counts[~complete].sum(), 'row')}, with cells missing in {where}. "
            "That assumes that they are missing completely at random."
        )
        data = data.take(complete)
    if data.counts.sum() < FEWEST_ROWS:
        raise DoableError(f"{counted(data.counts.sum(), 'row')} are too few to learn from; it takes {FEWEST_ROWS}")
    if len(data.columns) < 2:
        raise DoableError(f"it takes two columns to learn a graph, and {sheet.source} has {len(data.columns)} to use")
    for column in data.columns.values():
        if column.labels and len(column.levels) > MOST_STATES:
            raise DoableError(
                f"{quote(column.name)} has {len(column.levels):,} states, past the limit of {MOST_STATES}; "
                "group them, or leave the column out with `ignore`"
            )
    if len(data.columns) > data.counts.sum():
        warnings.append("There are more columns than rows, so only the strongest edges can be found.")
    return data
