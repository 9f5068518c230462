"""Answers in words, for a terminal."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from math import floor, isfinite, log10
from textwrap import wrap
from typing import Any

from doable.answers.answer import Answer, Case
from doable.core.names import listing, names, quote, quote_state

_WIDTH, _LABEL = 100, 13
_MOST_ROWS, _MOST_CASES, _LONGEST_FORMULA = 200, 12, 4000
_HEADLINES = {"identified": "identified", "not_identifiable": "not identifiable", "undecided": "undecided"}


def describe(answer: Answer) -> str:
    """Write the result first, and then its evidence under headings."""
    lines = list(_result(answer))
    if (formula := answer.formula) and formula != answer.question:
        written = str(formula)
        if len(written) > _LONGEST_FORMULA:
            written = f"{len(written):,} characters long; read it from the answer's formula, or its JSON"
        lines.append("Formula".ljust(_LABEL) + written)  # on one line, to be copied
        if spare := [v for v in formula.free if v not in answer.question.free]:
            lines.append(" " * _LABEL + f"for any state of {names(spare)}")
    if answer.bound_formulas and max(map(len, texts := list(map(str, answer.bound_formulas)))) < _LONGEST_FORMULA / 10:
        lines += "At least".ljust(_LABEL) + texts[0], "At most".ljust(_LABEL) + texts[1]
    if answer.supported:
        value, interval, share = answer.supported
        first, *rest = filter(None, _result(replace(answer, value=value, interval=interval)))
        lines += (
            "Supported".ljust(_LABEL) + f"For only the {share:.1%} of units that have overlap, {first}",
            *(" " * _LABEL + line for line in rest),
        )
    if answer.witness:
        lines += section("Why", answer.witness.reasons)
        lines += section("Advice", map(str, answer.witness.advice))
    if answer.deciding and answer.cases:
        edges = listing(f"{quote(a)} -- {quote(b)}" for a, b in answer.deciding)
        lines += section("Why", [f"The answer depends on the direction of {edges}, which the graph leaves open."])
        lines += section("Cases", map(_case, answer.cases[:_MOST_CASES]))
        lines += section("", [f"And {len(answer.cases) - _MOST_CASES} more."] * (len(answer.cases) > _MOST_CASES))
    lines += section("Method", [answer.method] if answer.method else [])
    lines += section("Overlap", map(str, answer.overlap))
    lines += section("Assumptions", answer.assumptions)
    lines += section("Warnings", answer.warnings)
    return "\n".join(lines).rstrip()


def headline(answer: Answer) -> str:
    """Write the result on one line."""
    lines = list(filter(None, _result(answer)))
    if len(lines) > 1 and lines[1].startswith(" "):  # a table
        header, *rows = (re.split(" {2,}", line.strip()) for line in lines[1:])
        cells = (", ".join(map(" ".join, zip(header, row, strict=False))) for row in rows)
        return f"{lines[0]}: {'; '.join(cells)}"
    return ", ".join(lines)


def _case(case: Case) -> str:
    own, directions = case.answer, listing(f"{quote(a)} -> {quote(b)}" for a, b in case.directions)
    return f"If {directions}: {own.formula if own.formula and not own.method else headline(own)}"


def section(title: str, sentences: Iterable[str]) -> Iterator[str]:
    """Wrap sentences beside a heading."""
    for sentence in sentences:
        indents = {"initial_indent": title.ljust(_LABEL), "subsequent_indent": " " * (_LABEL + 2)}
        yield from wrap(sentence, _WIDTH, break_long_words=False, break_on_hyphens=False, **indents)  # type: ignore[arg-type]
        title = ""


def _result(answer: Answer) -> Iterator[str]:
    value, question = answer.value, str(answer.question)
    ends = answer.bounds if value is None else answer.interval
    name = "bounds" if value is None else f"{100 * (answer.level or 0):g}% interval"
    first = value if value is not None or ends is None else ends[0]
    if value is None:
        lacking = ", but the data give no value" if answer.status == "identified" and answer.method else ""
        yield f"{question}: {_HEADLINES[answer.status]}{lacking}"
    if isinstance(first, float):
        figure, low, high = _figures(first, *(ends or (first, first)))  # type: ignore[arg-type]
        if value is not None:
            yield f"{question} = {figure}"
        if ends:
            yield f"{name} {low} to {high}"
        if value is None and answer.interval:
            _, low, high = _figures(first, *answer.interval)  # type: ignore[arg-type]
            yield f"with sampling error ({100 * (answer.level or 0):g}%) {low} to {high}"
    elif first is not None:
        if value is not None:
            yield question
        rows = [
            [
                *(quote(str(v)) for v in first.index.names),
                *(["value"] if value is not None else []),
                *([name] if ends else []),
            ]
        ]
        columns: list[Any] = [first, *(ends or (first, first))]
        for states, *numbers in zip(first.index[:_MOST_ROWS], *columns, strict=False):
            figure, low, high = _figures(*numbers)
            labels = [quote_state(str(s)) for s in (states if isinstance(states, tuple) else (states,))]
            rows.append([*labels, *([figure] if value is not None else []), *([f"{low} to {high}"] if ends else [])])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        yield from ("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
        if len(first) > _MOST_ROWS:
            yield f"  and {len(first) - _MOST_ROWS:,} more rows, in the answer's value and its JSON"
    yield ""


def _figures(value: float, low: float, high: float) -> list[str]:
    """Round to three digits of the interval's width, or to six digits if there is none."""
    if not isfinite(high - low) or not 1e-9 < high - low < 1e15:
        return [f"{number + 0.0:.6g}" for number in (value, low, high)]
    decimals = max(2 - floor(log10(high - low)), 0)
    return [f"{round(number, decimals) + 0.0:.{decimals}f}" for number in (value, low, high)]
