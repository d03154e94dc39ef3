"""The rows of an audit report, as columns and as CSV."""

import csv
import sys
from collections.abc import Sequence

from kubectl_apf.analysis.audit.report import Group
from kubectl_apf.analysis.wording import duration, percent
from kubectl_apf.output.columns import Cell, table
from kubectl_apf.output.text import Line, Styled, printable

_LATENCIES = ("p50", "p90", "p99", "max")
_FORMULA_STARTS = ("=", "+", "-", "@")


def rejections(count: int) -> Styled:
    return Styled(str(count), "red" if count else "")


def time_spent(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    return "<1ms" if 0 < seconds < 0.0005 else duration(seconds)


def group_table(label: str, groups: Sequence[Group], *, headers: bool = True) -> list[Line]:
    """`label` is what the names are: level, flowschema, user and so on."""
    places = {"level": [], "flowschema": ["LEVEL"]}.get(label, ["FLOWSCHEMA", "LEVEL"])
    doubt = any(each.uncertain for each in groups)
    latencies = _LATENCIES if any(each.latency for each in groups) else ()
    titles = [
        label.upper(),
        *places,
        "REQUESTS",
        "REJECTED",
        "REJECTED%",
        *["UNCERTAIN"] * doubt,
        "IN-FLIGHT",
    ]

    def row(each: Group) -> list[Cell]:
        return [
            each.name or None,
            *[each.flow_schema, each.priority_level][2 - len(places) :],
            each.requests,
            rejections(each.rejected),
            percent(each.rejected_share),
            *[each.uncertain] * doubt,
            time_spent(each.seconds_in_flight),
            *(time_spent(getattr(each.latency, name, None)) for name in latencies),
        ]

    return table([*titles, *map(str.upper, latencies)], map(row, groups), show_headers=headers)


def print_csv(groups: Sequence[Group], *, latencies: bool, headers: bool) -> None:
    names = _LATENCIES if latencies else ()
    writer = csv.writer(sys.stdout, lineterminator="\n")
    if headers:
        figures = ("requests", "rejected", "rejectedShare", "uncertain", "secondsInFlight")
        writer.writerow(("name", "flowSchema", "priorityLevel", *figures, *names))
    for each in groups:
        writer.writerow(
            (
                *map(_as_text, (each.name, each.flow_schema or "", each.priority_level)),
                *(each.requests, each.rejected, round(each.rejected_share, 6), each.uncertain),
                each.seconds_in_flight,
                *(getattr(each.latency, name, None) for name in names),
            )
        )


def _as_text(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running a formula, also where it splits cells at semicolons."""
    parts = printable(text).split(";")
    return ";".join(f"'{part}" if part.lstrip(' "').startswith(_FORMULA_STARTS) else part for part in parts)
