"""The clusters and strata of a sample, from their columns."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from doable.core.arrays import Floats, Ints
from doable.core.errors import DoableError
from doable.core.names import counted, quote
from doable.core.notes import Note, warning
from doable.data.cells import Cells, Texts, strings
from doable.data.dataset import Dataset
from doable.data.missing import guesses_marks
from doable.data.rules import GAP_MARKS, Rules
from doable.data.table import Table

FEWEST_CLUSTERS = 5  # with fewer, a variance between them is too rough for an interval
_PLAIN_NUMBER = r"^-?(?:0|[1-9][0-9]{0,8})(?:\.0|\.[0-9]{0,5}[1-9])?$|^[1-9][0-9]{0,14}(?:\.0)?$"  # exact as a float

NO_GROUP = warning("dropped_without_group", "Dropped {rows} with no {role} in {variables}.")
SINGLE = warning(
    "single_unit_strata",
    "{variables} has a single {unit} in {count:,} of its strata. Each is compared with the whole sample, "
    "which widens the interval.",
)


def cluster_keys(rules: Rules, cells: Cells) -> Floats:
    """Give each row a number that stands for its cluster in any block, or NaN for a gap.

    A plain number stands for itself, and any other text for 52 bits of its hash.
    """
    keys = cells
    if isinstance(cells, Texts):
        cells = cells.encoded()
        texts = pc.utf8_trim_whitespace(cells.texts).fill_null("")
        plain = pc.match_substring_regex(texts, _PLAIN_NUMBER)
        keys = pc.if_else(plain, texts, None).cast("float64").to_numpy(zero_copy_only=False, writable=True)
        words = texts.filter(pc.invert(plain))
        hashes = pd.util.hash_array(words.to_numpy(zero_copy_only=False), categorize=False)
        marks = {"", *rules.missing_texts, *(GAP_MARKS if guesses_marks(rules) and not cells.declared else ())}
        gaps = pc.is_in(pc.utf8_lower(words), strings(sorted(marks)).cast(words.type))
        if rules.has_nulls and "na" not in rules.missing_texts:
            gaps = pc.and_(gaps, pc.not_equal(words, "NA"))
        keys[np.isnan(keys)] = np.where(gaps.to_numpy(zero_copy_only=False), np.nan, 2.0**52 + (hashes >> 12))
        keys = cells.by_row(keys)
    assert not isinstance(keys, Texts)
    return np.where(np.isin(keys, list(rules.missing_numbers)), np.nan, keys)


def _numbered(keys: Floats) -> Ints:
    """Number some keys in the order in which they come. Whole ones hash several times faster as integers."""
    whole = keys.astype(np.int64) if abs(keys).max() < 2.0**62 else keys
    if not np.array_equal(whole, keys):
        return np.asarray(pd.factorize(keys)[0])
    if (whole[1:] >= whole[:-1]).all():  # as in a long table, which then needs no hashing
        return np.cumsum(np.append(False, whole[1:] > whole[:-1]))
    return np.asarray(pd.factorize(whole)[0])


def with_design(
    data: Dataset, table: Table, clusters: Sequence[Floats], strata: Floats | None, notes: list[Note]
) -> Dataset:
    """Number the clusters and strata from their keys, and drop the rows that lack one."""
    named = [("cluster", name, keys) for name, keys in zip(table.cluster_columns, clusters, strict=True)]
    if table.strata is not None and strata is not None:
        named.append(("stratum", table.strata, strata))
    kept = np.ones(len(data), bool)
    for role, name, keys in named:
        if (lacking := np.isnan(keys) & kept).any():
            kept &= ~lacking
            if not kept.any():
                raise DoableError(f"the {role} {quote(name)} is empty in every row")
            rows, reason = int(lacking.sum()), f"with no {role} in {quote(name)}"
            figures = {"count": rows, "left_out": float(data.counts @ lacking), "reason": reason}
            notes.append(NO_GROUP.about(name, rows=counted(rows, "row"), role=role, **figures))
    numbers: list[Ints] = [_numbered(keys if kept.all() else keys[kept]) for _, _, keys in named]
    sampling_strata = None if strata is None else numbers.pop()
    if numbers and sampling_strata is not None:  # cluster 1 of one stratum is not cluster 1 of another
        numbers[0] = pd.factorize(sampling_strata * (numbers[0].max() + 1) + numbers[0])[0]
    for name, column in zip(table.cluster_columns, numbers, strict=True):
        if (count := column.max() + 1) < FEWEST_CLUSTERS:
            raise DoableError(
                f"{quote(name)} has {counted(count, 'cluster')}; an interval takes at least {FEWEST_CLUSTERS}"
            )
    first, second, *_ = *numbers, None, None
    data = data if kept.all() else data.take(kept)
    data = replace(data, clusters=first, second_clusters=second, sampling_strata=sampling_strata)
    if table.strata is None:
        return data
    sizes = data.units.sampling_units_by_stratum
    if single := int((sizes < 2).sum()):
        notes.append(SINGLE.about(table.strata, unit="cluster" if numbers else "unit", count=single))
    return replace(data, stratum_sizes=sizes)
