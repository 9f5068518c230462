"""One variable's cells, cleaned: numbers or labels, with gaps marked."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from doable.core.arrays import Floats, Ints, Mask
from doable.core.errors import DoableError
from doable.core.names import quote, quote_state, spell
from doable.core.states import RELATIONS, TRUTH, Domain, as_number

FEW_LEVELS = 20
_GAPS = frozenset({"na", "n/a", "#n/a", "<na>", "nan", "null", "none", ".", "-", "?"})
_DECIMAL_COMMA = re.compile(r"[+-]?(?:[0-9]{1,3}(?:\.[0-9]{3})+(?=,)|[0-9]*)(?:,[0-9]+)?(?:[eE][+-]?[0-9]+)?")
_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}(?:,[0-9]{3})+(\.[0-9]*)?")
_BIN = re.compile(r"[<>≤≥]=? ?[0-9.]+|[0-9.]+ ?(?:\+|- ?[0-9.]+)")


class Column:
    """A variable's cells. `cells` holds numbers or, if there are `labels`, their positions; NaN is a gap."""

    def __init__(self, name: str, cells: Floats, labels: Sequence[str] | None = None) -> None:
        self.name, self.cells, self.labels = name, cells, labels
        self.limits: tuple[float, float] | None = None

    def take(self, rows: Mask | Ints) -> "Column":
        """Keep some rows. The states stay those of the whole column."""
        part = Column(self.name, self.cells[rows], self.labels)
        part.levels, part.limits = self.levels, self.limits
        return part

    @cached_property
    def present(self) -> Mask:
        """Whether each cell is filled."""
        return ~np.isnan(self.cells)

    @cached_property
    def levels(self) -> Floats:
        """The distinct cells, in order."""
        distinct = np.sort(pd.unique(self.cells))
        return np.asarray(distinct[~np.isnan(distinct)])

    @property
    def discrete(self) -> bool:
        """Whether the column holds labels, or so few numbers that each is a state."""
        return self.labels is not None or len(self.levels) <= FEW_LEVELS

    @cached_property
    def domain(self) -> Domain:
        """The states."""
        labels = self.labels
        return Domain(self.name, [spell(x) if labels is None else labels[int(x)] for x in self.levels])

    @property
    def states(self) -> Sequence[object]:
        """The states as a user would write them: words, or numbers, whole ones as integers."""
        whole = (self.levels == np.round(self.levels)).all() and abs(self.levels).max() < 1e15
        return self.domain.states if self.labels else self.levels.astype(int if whole else float).tolist()

    @cached_property
    def codes(self) -> Ints:
        """Each cell's position among the states; 0 for a gap."""
        return np.maximum(pd.Index(self.levels).get_indexer(pd.Index(self.cells)), 0)

    @cached_property
    def values(self) -> Floats:
        """The cells as numbers to average, with 0 for a gap."""
        numbers = self.cells if self.labels is None else np.array(self.domain.values())[self.codes]
        return np.where(self.present, numbers, 0)

    @property
    def span(self) -> tuple[float, float]:
        """The least and greatest value that the variable can take, as far as its `limits` or the data tell."""
        ends = self.limits or (self.domain.values() if self.discrete else [-np.inf, np.inf])
        return min(ends), max(ends)

    def where(self, relation: str, state: str) -> Mask:
        """Tell for each row whether its cell stands in `relation` to `state`."""
        if not self.discrete and (number := as_number(state)) is not None:
            return np.asarray(RELATIONS[relation](self.cells, number) & self.present)
        return np.asarray(np.array(self.domain.where(relation, state))[self.codes] & self.present)


def clean(name: str, raw: "pd.Series[Any]", row: Callable[[int], str], notes: list[str]) -> Column:
    """Make a column of a user's cells. `row` names a row; `notes` takes what the user should know."""
    if pd.api.types.is_any_real_numeric_dtype(raw.dtype):
        column = Column(name, raw.to_numpy(np.float64, na_value=np.nan))
    elif raw.dtype.kind in "Mm":
        raise DoableError(f"{quote(name)} holds dates or times; turn it into a number, such as days since a start")
    else:
        column = _from_text(name, raw, row, notes)
    if np.isinf(column.cells).any():
        where = row(int(np.isinf(column.cells).argmax()))
        raise DoableError(f"{where}: {quote(name)} is infinite; give a number, or leave the cell empty")
    if not column.present.any():
        raise DoableError(f"the column {quote(name)} is empty; fill it, or declare the variable latent")
    return column


def _from_text(name: str, raw: "pd.Series[Any]", row: Callable[[int], str], notes: list[str]) -> Column:
    declared = isinstance(raw.dtype, pd.CategoricalDtype)
    try:
        codes, distinct = pd.factorize(raw, sort=declared)
    except TypeError:
        raise DoableError(f"{quote(name)} must hold one number or word in each cell") from None
    texts = [str(cell).strip() for cell in distinct]

    def spread(cells: Sequence[float]) -> Floats:
        return np.array([*cells, np.nan])[codes]

    if declared:  # the user has said that these are states
        return Column(name, spread(range(len(texts))), list(map(str, distinct)))
    filled = [text for text in texts if text and text.casefold() not in _GAPS]
    numbers = _numbers(name, filled)
    # "None" is a gap among measurements, but a state beside a few codes.
    if filled and all(text in numbers for text in filled) and (len(numbers) > FEW_LEVELS or "None" not in texts):
        return Column(name, spread([numbers.get(text, np.nan) for text in texts]))
    if numbers:
        stray = (
            spread(
                [bool(t) and t not in numbers and t.casefold() not in _GAPS and not _BIN.fullmatch(t) for t in texts]
            )
            == 1
        )
        many = len(numbers) > FEW_LEVELS
        if stray.any() and stray.mean() < (0.5 if many else 0.02):
            first = int(stray.argmax())
            raise DoableError(
                f"{row(first)}: {quote(name)} holds numbers, but this cell is {quote(texts[codes[first]])}; "
                "correct it, or leave it empty"
            )
    if filled and all(text.casefold() in TRUTH for text in filled):
        texts = [text if text.casefold() in TRUTH or text == "None" else "" for text in texts]
    elif gaps := [text for text in texts if text.casefold() in _GAPS - {"none"}]:
        notes.append(
            f"{quote_state(gaps[0])} is read as a state of {quote(name)}; if it marks a gap, empty those cells."
        )
    spelling = _one_spelling(name, texts, notes)
    labels = sorted({spelling[text] for text in texts if text})
    position = {label: i for i, label in enumerate(labels)}
    return Column(name, spread([position[spelling[text]] if text else np.nan for text in texts]), labels)


def _numbers(name: str, texts: list[str]) -> dict[str, float]:
    """Read the texts that are numbers, with decimal commas or thousands separators if those are plain."""
    texts_with_comma = [text for text in texts if "," in text]
    grouped = [_THOUSANDS.fullmatch(text) for text in texts_with_comma]
    plain = {text: text.replace("\u2212", "-") for text in texts}
    if texts_with_comma and all(grouped):
        if not any("." in text or text.count(",") > 1 for text in texts):
            raise DoableError(
                f"{quote(name)} holds {quote(texts_with_comma[0])}, where the comma could mark decimals or "
                "thousands; save the numbers with a decimal point and no separators"
            )
        plain = {text: own.replace(",", "") for text, own in plain.items()}
    elif texts_with_comma:
        plain = {
            text: own.replace(".", "").replace(",", ".") if _DECIMAL_COMMA.fullmatch(own) else own.replace(".", "?")
            for text, own in plain.items()
        }
    numbers = {
        text: np.inf if own.lstrip("+-").lower() in ("inf", "infinity") else as_number(own)
        for text, own in plain.items()
    }
    return {text: number for text, number in numbers.items() if number is not None}


def _one_spelling(name: str, texts: list[str], notes: list[str]) -> dict[str, str]:
    """Merge Male, male and MALE, but not short codes such as the genotypes AA, Aa and aa."""
    groups: dict[str, list[str]] = {}
    for text in sorted(set(texts)):
        word = text.casefold() in TRUTH or sum(map(str.isalpha, text)) > 2
        groups.setdefault(text.casefold() if word else text, []).append(text)
    spelling = {}
    for group in groups.values():
        spelling.update(dict.fromkeys(group, group[-1]))
        if len(group) > 1:
            notes.append(f"In {quote(name)}, {' and '.join(map(quote_state, group))} are read as one state.")
    return spelling
