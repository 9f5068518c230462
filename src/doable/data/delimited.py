"""CSV and its relatives, as people save them: any usual separator, title rows, empty rows."""

import csv
import io
import re
from collections.abc import Collection, Iterator

import pandas as pd

from doable.core.errors import DoableError
from doable.core.files import FilePath, place, read_text
from doable.core.names import NUMBER

MOST_BYTES = 2**31
_SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 100
# A cell such as 1,5. Between semicolons 1,250 counts too; elsewhere it might be over a thousand.
_DECIMAL_COMMA = [
    re.compile(rf'(?<![^\s;|"-])[0-9]+,{digits}(?![^\s;|"])') for digits in ("(?:[0-9]{1,2}|[0-9]{4,})", "[0-9]+")
]
_TOTAL = re.compile(r"(?:(?:grand )?totals?|sum|mean|average):?\s*", re.I)


def read_delimited(path: FilePath, expected: Collection[str], verbatim: bool) -> tuple[pd.DataFrame, bool]:
    """Read a table whose header is the line that holds the most `expected` names.

    The index holds each row's line number, for messages. Also tell whether the file has decimal commas.
    """
    text = read_text(path, MOST_BYTES)
    *lines, _ = (text[: 2**22] + "\n").split("\n", _MOST_TITLE_LINES)
    folded = {name.casefold() for name in expected}

    def cells(line: int, separator: str) -> list[str]:
        return [
            cell.strip() for cell in next(csv.reader([lines[line]], delimiter=separator, skipinitialspace=True), [])
        ]

    def fit(choice: tuple[int, str]) -> tuple[int, int]:
        found = {cell.casefold() for cell in cells(*choice)} - {""}
        return len(found & folded), min(len(found), 2)

    try:
        line, separator = max(((i, s) for i in range(len(lines)) for s in _SEPARATORS), key=fit)
        header = cells(line, separator)
        body = text[sum(len(title) + 1 for title in lines[: line + 1]) :]
        if not body or body.isspace():
            raise DoableError(f"{place(path)} has no rows of data under a header")
        comma = separator != "," and bool(_DECIMAL_COMMA[separator == ";"].search(body, 0, 2**22))
        try:
            frame = pd.read_csv(
                io.BytesIO(body.encode()),
                sep=separator,
                names=range(len(header) + 1),  # one spare, to notice rows that are too long
                dtype=str if verbatim or comma else None,
                na_values=[""],
                keep_default_na=False,
                skipinitialspace=True,
                skip_blank_lines=False,
                low_memory=False,
            )
        except pd.errors.ParserError:
            frame = None
        even = frame is not None and isinstance(frame.index, pd.RangeIndex) and frame[len(header)].isna().all()
        if frame is None or not even or frame[len(header) - 1].isna().any():
            _check_lengths(body, separator, header, line + 1, place(path))
    except csv.Error as error:
        raise DoableError(f"{place(path)} cannot be read as a table: {error}") from None
    if frame is None or not even:
        raise DoableError(f"{place(path)} has a quotation mark that is not closed, or more separators than columns")
    frame = frame.iloc[:, :-1]
    frame.columns = pd.Index(header)
    frame.index = pd.RangeIndex(line + 2, line + 2 + len(frame))
    frame = frame if verbatim else frame.dropna(how="all")
    for column in range(min(len(header), 2) * (len(frame) > 2)):
        labels = frame.iloc[:, column]
        if _TOTAL.fullmatch(str(labels.iloc[-1])) and (labels == labels.iloc[-1]).sum() == 1:
            raise DoableError(f"{place(path)}, line {frame.index[-1]}: this looks like a row of totals; remove it")
    return frame, comma


def _check_lengths(body: str, separator: str, header: list[str], lines_before: int, source: str) -> None:
    """Refuse a row with another number of cells than the header, as its cells may be in the wrong columns."""
    reader = csv.reader(io.StringIO(body), delimiter=separator, skipinitialspace=True)
    named = max((i + 1 for i, name in enumerate(header) if name), default=0)
    for row in reader:
        if (len(row) < named and any(map(str.strip, row))) or any(map(str.strip, row[len(header) :])):
            raise DoableError(
                f"{source}, line {lines_before + reader.line_num}: this row has {len(row)} cells, but the header "
                f"has {named}; give every row a cell for each column, and quote cells that hold {separator!r}"
            )


def delimited_text(frame: pd.DataFrame, separator: str) -> Iterator[str]:
    """Write a table in pieces. Text that a spreadsheet would run as a formula gets a blank first; reading drops it."""

    def inert(text: str) -> str:
        return f" {text}" if text[:1] in tuple("=+-@\t\r") and not NUMBER.fullmatch(text) else text

    frame = frame.rename(columns=inert)
    for name, cells in frame.select_dtypes("category").items():
        frame[name] = cells.cat.rename_categories(inert)
    for first in range(0, len(frame) or 1, 50_000):
        yield frame.iloc[first : first + 50_000].to_csv(
            sep=separator, index=False, header=not first, lineterminator="\n"
        )
