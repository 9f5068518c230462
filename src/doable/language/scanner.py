"""Scanning text token by token, with errors that give the line and column."""

import re

from doable.core.errors import DoableError
from doable.core.names import INDICATORS, LETTER, NUMBER, TIME, at_time, indicator, printable, unquote

MOST_NESTING = 100  # a level takes several stack frames, and Python allows 1,000 by default
STRING = r'"(?:[^"\\\n]|\\.)*+"'
NAME = re.compile(rf"{LETTER}++|{STRING}")
STATE = re.compile(rf"(?>{NUMBER.pattern})(?!{LETTER})|{NAME.pattern}")
AT_TIME = re.compile(rf"\[\s*+({TIME})\s*+\]")
VARIABLE = rf"(?>(?:{NAME.pattern})(?:\[\s*+{TIME}\s*+\])?)"  # a name, perhaps at a time
_BLANK = re.compile(r"(?:[\s\ufeff]++|#[^\n]*+)*+")
_SHOWN_BEFORE, _SHOWN_AFTER = 60, 40  # characters around an error's place, so that the excerpt fits on one line


def word(token: str) -> str:
    """Give the name that a word or a quoted string stands for."""
    return unquote(token) if token.startswith('"') else token


def pointing(text: str, position: int, message: str, source: str = "") -> DoableError:
    """Build an error that gives the line and column, and shows the line with a caret under the place."""
    from unicodedata import east_asian_width

    start = text.rfind("\n", 0, position) + 1
    line = text.count("\n", 0, position) + 1
    before = printable(text[max(start, position - _SHOWN_BEFORE) : position].replace("\t", " "))
    after = printable(text[position : position + _SHOWN_AFTER].partition("\n")[0].replace("\t", " "))
    indent = sum(2 if east_asian_width(character) in "WF" else 1 for character in before)
    where = f"{source}{', ' if source else ''}line {line}, column {position - start + 1}"
    return DoableError(f"{where}: {message}\n  {before}{after}\n  {' ' * indent}^")


class Scanner:
    """A cursor in a text. It always rests just before a token, past any blanks and comments."""

    blank = _BLANK

    def __init__(self, text: str, source: str = "") -> None:
        self.text, self.source = text, source
        self.at = self.last_end = self._depth = 0
        self.advance(0)

    def advance(self, position: int) -> None:
        """Move to `position` and past any blanks."""
        self.last_end = position
        self.at = blank.end() if (blank := self.blank.match(self.text, position)) else position

    @property
    def done(self) -> bool:
        """Whether the text is used up."""
        return self.at == len(self.text)

    @property
    def on_new_line(self) -> bool:
        """Whether a line ended since the last token."""
        return self.text.find("\n", self.last_end, self.at) >= 0

    def take(self, sign: str) -> bool:
        """Consume `sign` if it comes next, and tell whether it did."""
        if self.text.startswith(sign, self.at):
            self.advance(self.at + len(sign))
            return True
        return False

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Consume what comes next, if it matches `pattern`."""
        if found := pattern.match(self.text, self.at):
            self.advance(found.end())
        return found

    def expect(self, sign: str, wanted: str = "") -> None:
        """Consume `sign`, which must come next."""
        if not self.take(sign):
            raise self.unexpected(wanted or f"'{sign}'")

    def name(self, wanted: str = "a variable", pattern: re.Pattern[str] = NAME) -> str:
        """Read a word, a quoted string, an indicator such as `missing(X)`, or a variable at a time."""
        if not (found := self.match(pattern)):
            raise self.unexpected(wanted)
        if found[0] in INDICATORS and pattern is NAME and self.take("("):
            if not (variable := self.match(NAME)):
                raise self.unexpected(f"a variable, as in {found[0]}(X)")
            self.expect(")", f"')', as {found[0]} takes one variable")
            return indicator(found[0], word(variable[0]))
        if pattern is NAME and self.at == self.last_end and (when := self.match(AT_TIME)):
            return at_time(word(found[0]), when[1])
        return word(found[0])

    def state(self) -> str:
        """Read a word, a number or a quoted string."""
        return self.name("a state (a word, a number or a quoted string)", STATE)

    def __enter__(self) -> None:
        """Go one level of nesting deeper."""
        self._depth += 1
        if self._depth > MOST_NESTING:
            raise self.error(f"this is nested more than {MOST_NESTING} deep, which is the limit")

    def __exit__(self, *exception: object) -> None:
        self._depth -= 1

    def error(self, message: str, position: int | None = None) -> DoableError:
        """Build an error that points at `position`, or at what comes next."""
        return pointing(self.text, self.at if position is None else position, message, self.source)

    def unexpected(self, wanted: str) -> DoableError:
        """Build the error for finding something other than `wanted`."""
        if self.done:
            return self.error(f"expected {wanted}, but the text ends", self.last_end)
        token = NAME.match(self.text, self.at)
        found = token[0][:_SHOWN_AFTER] if token else self.text[self.at]
        if found == '"':
            return self.error("this quotation mark is not closed on its line")
        hint = ""
        if found in "\u201c\u201d\u201e\u2018\u2019'":
            hint = '; quote with straight double quotes, "like this"'
        elif found in "-+/%&" and self.at == self.last_end > 0:
            hint = "; a name or state that holds a sign needs double quotes"
        return self.error(f"expected {wanted}, but found '{printable(found)}'{hint}")
