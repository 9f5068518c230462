"""Reading and writing a user's text files."""

import gzip
import os
import threading
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from doable.core.errors import DoableError, nearest
from doable.core.names import printable

FilePath = str | os.PathLike[str]


def place(path: FilePath) -> str:
    """Name a file in a message."""
    return printable(os.fspath(path))


def suffix(path: FilePath) -> str:
    """Give the suffix that says a file's format: `.bif` for `Asia.BIF.gz`."""
    return Path(os.fspath(path).lower().removesuffix(".gz")).suffix


def read_text(path: FilePath, most_bytes: int) -> str:
    """Read a UTF-8 file, unpacking it if its name ends in `.gz`."""
    file = Path(path).expanduser()
    try:
        with (gzip.open if file.suffix.lower() == ".gz" else open)(file, "rb") as stream:
            content = bytearray()
            while len(content) <= most_bytes and (block := stream.read(2**24)):
                content += block
        if len(content) > most_bytes:
            raise DoableError(f"{place(path)} holds more than the limit of {most_bytes >> 20:,} MB of text")
        text = content.decode("utf-8-sig")
    except FileNotFoundError:
        beside = os.listdir(file.parent) if os.access(file.parent, os.R_OK) else []
        close = nearest(file.name, beside)
        hint = f"; did you mean {place(file.with_name(close))}?" if close else ""
        raise DoableError(f"there is no file {place(path)}{hint}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DoableError(f"{place(path)}, line {line}: this is not UTF-8 text; save it as UTF-8") from None
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise DoableError(f"cannot read {place(path)}: {getattr(error, 'strerror', '') or error}") from None
    if "\0" in text:
        raise DoableError(f"{place(path)} is not UTF-8 text; save it as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def write_text(path: FilePath, pieces: Iterable[str]) -> None:
    """Write a UTF-8 file, packed if its name ends in `.gz`. If that fails, any old file is left as it was."""
    file = Path(path).expanduser().resolve()
    draft = file.with_name(f".{file.name}.{os.getpid()}.{threading.get_ident()}.part")
    try:
        with (gzip.open if file.suffix.lower() == ".gz" else open)(draft, "wt", encoding="utf-8", newline="") as stream:
            stream.writelines(pieces)
        if file.exists():
            draft.chmod(file.stat().st_mode)
        draft.replace(file)
    except (OSError, UnicodeError) as error:
        raise DoableError(f"cannot write {place(path)}: {getattr(error, 'strerror', '') or error}") from None
    finally:
        with suppress(OSError):
            draft.unlink()
