"""Finding a minimal subset with few trials."""

from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")


def shrink(items: Sequence[T], enough: Callable[[list[T]], bool]) -> list[T]:
    """Drop all the items that `enough` can spare, in ever smaller runs. `enough` must hold for all of them."""
    kept, run = list(items), len(items)
    while run > 0:
        start = 0
        while start < len(kept):
            if enough(fewer := kept[:start] + kept[start + run :]):
                kept = fewer
            else:
                start += run
        run = (run + 1) // 2 if run > 1 else 0
    return kept
