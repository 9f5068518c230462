"""Writing a table from a command."""

import signal
import threading
from collections.abc import Iterable
from typing import TYPE_CHECKING

from doable.core.errors import DoableError
from doable.core.files import check_output
from doable.core.names import listing

if TYPE_CHECKING:
    import pandas as pd


def check_table_output(flag: str, path: str, *inputs: object) -> None:
    """Refuse, before any work, a name that is not a table's or that would change an input."""
    from doable.data.writing import SUFFIXES

    if not path.lower().endswith(SUFFIXES):
        raise DoableError(f"--{flag} needs a name that ends in one of {listing(SUFFIXES)}")
    check_output(path, *inputs)


def write_rows(blocks: Iterable["pd.DataFrame"], path: str | None) -> None:
    """Write a table, or print it. This can take long, so SIGTERM acts as Ctrl-C does, and leaves no draft behind."""
    from doable.data.writing import write_table

    if threading.current_thread() is not threading.main_thread():  # only the main thread may handle signals
        write_table(blocks, path)
        return
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        write_table(blocks, path)
    finally:
        signal.signal(signal.SIGTERM, previous)
