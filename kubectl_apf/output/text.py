"""Lines for a terminal or a pipe. All text passes through here, so none of it can act as a control code."""

import os
import sys
from collections.abc import Iterable
from typing import NamedTuple, TextIO

_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "blue": 34, "magenta": 35, "cyan": 36}


class Styled(NamedTuple):
    text: str
    style: str
    """A key of _CODES, which rich knows too; or "" for none."""


Span = str | Styled
Line = Span | list[Span]


def printable(text: str) -> str:
    """Control, format and direction characters are spelt out, as \\x1b and the like."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


def on_terminal(stream: TextIO | None = None) -> bool:
    return (stream or sys.stdout).isatty() and os.environ.get("TERM") != "dumb"


def render(line: Line, colour: bool = False) -> str:
    if isinstance(line, str):
        return printable(line)
    if isinstance(line, Styled):
        text = printable(line.text)
        return f"\x1b[{_CODES[line.style]}m{text}\x1b[0m" if colour and line.style and text else text
    return "".join(render(span, colour) for span in line)


def emit(lines: Iterable[Line], stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    colour = on_terminal(stream) and not os.environ.get("NO_COLOR")
    stream.write("".join(render(line, colour) + "\n" for line in lines))
    stream.flush()


def note(*lines: Line) -> None:
    """Whatever is not the result goes to stderr."""
    emit(lines, sys.stderr)


def heading(text: str) -> Styled:
    return Styled(text, "bold")


def indented(lines: Iterable[Line], by: int = 2) -> list[Line]:
    return [[" " * by, *(line if isinstance(line, list) else [line])] if line else "" for line in lines]


def section(title: str, lines: Iterable[Line]) -> list[Line]:
    return ["", heading(title), *indented(lines)]


def bar(value: float, full: float, width: int = 20) -> str:
    eighths = round(8 * width * min(value / full, 1)) if full > 0 else 0
    eighths = max(eighths, value > 0)
    return "█" * (eighths // 8) + ("", *"▏▎▍▌▋▊▉")[eighths % 8]
