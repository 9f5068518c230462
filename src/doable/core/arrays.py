"""Names for the kinds of array. numpy's own types do not follow an element type through arithmetic."""

from dataclasses import dataclass
from typing import Any, TypeAlias

from numpy.typing import NDArray

Floats: TypeAlias = NDArray[Any]
Ints: TypeAlias = NDArray[Any]
Mask: TypeAlias = NDArray[Any]


@dataclass(eq=False)
class Units:
    """Independent units: row i stands for `counts[i]` of them, each of weight `weights[i]`."""

    counts: Floats
    weights: Floats
