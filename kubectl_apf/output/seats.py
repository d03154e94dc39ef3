"""The seat table."""

from kubectl_apf.analysis.seats import LevelSeats, SeatReport
from kubectl_apf.flowcontrol.configuration import SeatsSource
from kubectl_apf.output.columns import Cell, table
from kubectl_apf.output.text import Line, Styled, bar, render

_SOURCES = {
    "server": "read from the server",
    "estimated": "estimated from the server's rounded limits",
    "flag": "from --server-seats",
    "assumed": "assumed",
}


def seat_total(seats: int, source: SeatsSource) -> str:
    return f"{seats} per API server ({_SOURCES[source]})"


def arithmetic(level: LevelSeats, all_shares: int, seats: int) -> str:
    # In integers, so that a half rounds up, whichever side its nearest float is on.
    hundredths = (200 * level.shares * seats + all_shares) // (2 * all_shares)
    return f"{level.shares}/{all_shares}×{seats} = {hundredths // 100}.{hundredths % 100:02}"


def seat_summary(report: SeatReport) -> str:
    summary = f"Seats: {seat_total(report.server_seats, report.server_seats_source)}"
    if report.replicas:
        summary += (
            f" × {report.replicas} replica{'s' * (report.replicas > 1)} = {report.cluster_seats} in all"
        )
    return summary


def seat_lines(report: SeatReport, *, headers: bool, bar_width: int) -> list[Line]:
    """`bar_width` is the terminal's width, or 0 for no bars."""
    current = any(level.current_limit is not None for level in report.levels)
    several = (report.replicas or 1) > 1
    titles = ["NAME", "SHARES", "ARITHMETIC", "NOMINAL", "GUARANTEED", "MAX"]
    titles += ["CURRENT"] * current + ["ALLREPLICAS"] * several
    rows: list[list[Cell]] = []
    for level in report.levels:
        row: list[Cell] = [
            level.name,
            level.shares,
            arithmetic(level, report.total_shares, report.server_seats),
            level.nominal_seats,
            level.guaranteed_seats,
        ]
        row.append("unlimited" if level.exempt else level.max_seats)
        rows.append(row + [level.current_limit] * current + [level.cluster_seats] * several)
    lines = table(titles, rows, show_headers=headers)
    room = min(bar_width - max(len(render(line)) for line in lines) - 4, 24) if lines else 0
    if room >= 4:
        largest = max(level.nominal_seats for level in report.levels)
        bars = [Styled(bar(level.nominal_seats, largest, room), "cyan") for level in report.levels]
        lines = table(
            [*titles, ""], [[*row, each] for row, each in zip(rows, bars, strict=True)], show_headers=headers
        )
    return [Styled(seat_summary(report), "bold"), *lines] if headers else lines
