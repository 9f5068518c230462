"""The kinds of option that commands share."""

from typing import Annotated

from cyclopts import Parameter

Flag = Annotated[bool, Parameter(negative="", show_default=False)]
Many = Annotated[list[str] | None, Parameter(negative="")]


def listed(options: list[str] | None, known: tuple[str, ...] = ()) -> list[str]:
    """Take names given as `-x A -x B` or as `-x A,B`. A known name may itself hold a comma."""
    return [
        name
        for own in options or ()
        for name in ([own] if own in known else filter(None, map(str.strip, own.split(","))))
    ]
