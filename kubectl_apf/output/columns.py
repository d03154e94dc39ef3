"""Tables laid out as kubectl's are, byte for byte. Nothing is ever cut to fit."""

from collections.abc import Iterable, Sequence

from kubectl_apf.output.text import Line, Span, Styled, printable

NONE = "<none>"
_PADDING, _MIN_WIDTH = 3, 6

Cell = Span | int | None


def table(headers: Sequence[str], rows: Iterable[Sequence[Cell]], *, show_headers: bool = True) -> list[Line]:
    grid = [[_styled(cell) for cell in row] for row in ([headers] if show_headers else [])]
    grid += [[_styled(cell) for cell in row] for row in rows]
    widths = [
        max(_MIN_WIDTH, *(len(cell.text) + _PADDING for cell in column)) for column in zip(*grid, strict=True)
    ]
    lines: list[Line] = []
    for row in grid:
        while row and not row[-1].text:
            row.pop()
        spans: list[Span] = []
        for cell, width in zip(row, widths, strict=False):
            spans += [cell, " " * (width - len(cell.text))]
        lines.append(spans[:-1])
    return lines


def _styled(cell: Cell) -> Styled:
    if isinstance(cell, Styled):
        return Styled(printable(cell.text), cell.style)
    return Styled(NONE if cell is None else printable(str(cell)), "")


def fields(rows: Iterable[tuple[str, Cell]]) -> list[Line]:
    """Labels and values, as `kubectl describe` lays them out."""
    return table((), [(f"{label}:" if label else "", value) for label, value in rows], show_headers=False)
