"""The server's three debug dumps: padded columns, with commas between them and no quoting."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

from kubectl_apf.errors import ApfError
from kubectl_apf.flowcontrol.scrapes import Count, Gauge, Scope, Scrape, SeenQueue, SeenRequest

DUMPS = "/debug/api_priority_and_fairness"
LEVELS_PATH = f"{DUMPS}/dump_priority_levels"
QUEUES_PATH = f"{DUMPS}/dump_queues"
REQUESTS_PATH = f"{DUMPS}/dump_requests"

# This tool's other reads, which may be waiting while the dump is taken.
_SURVEYED = re.compile(
    r"/version|/apis/flowcontrol\..*|/apis/coordination\.k8s\.io/v1/namespaces/kube-system/leases"
)
_TIME = r"\d{4}-\d\d-\d\dT[\d:.]+Z"
# For a row whose padding is no guide, because a tab or a line break in someone's path has moved it.
_LOOSE_CELLS = {
    "FlowDistingsher": ".*?",
    "ArriveTime": _TIME,
    "UserName": ".*?",
    "Verb": "[a-z]*",
    "APIPath": "/.*?",
}


class RequestDump(NamedTuple):
    requests: tuple[SeenRequest, ...]
    own: Scope | None
    """Where the request for this dump was classified."""
    lists_executing: bool
    """Before 1.28, only waiting requests are listed."""


def _lines(body: bytes) -> list[str]:
    # The server pads by code points, and counts each invalid byte as one.
    lines = body.decode(errors="surrogateescape").split("\n")
    if not lines[0].startswith("PriorityLevelName,"):
        raise ApfError(f"{DUMPS} did not return a dump. Is this an API server?")
    return lines


def _numbers(body: bytes) -> Iterator[tuple[str, dict[str, int]]]:
    """Each row's level and its whole numbers by column, for the dumps that hold no foreign text."""
    header, *rows = ([cell.strip() for cell in line.split(",")] for line in _lines(body) if line)
    for row in rows:
        yield row[0], {name: int(cell) for name, cell in zip(header, row, strict=False) if cell.isdecimal()}


def read_queues(body: bytes) -> tuple[SeenQueue, ...]:
    """The queues that are in use."""
    return tuple(
        SeenQueue(level, row["Index"], waiting, executing, row.get("SeatsInUse"))
        for level, row in _numbers(body)
        for waiting, executing in [(row.get("PendingRequests", 0), row.get("ExecutingRequests", 0))]
        if "Index" in row and (waiting or executing)
    )


def read_levels(body: bytes, at: float) -> Scrape:
    """As much of a scrape as this dump gives: no limits, waits or reasons, and no counts before 1.27."""
    counts: dict[Scope, dict[tuple[Count, str], float]] = {}
    gauges = {}
    for level, row in _numbers(body):
        executing, waiting = row.get("ExecutingRequests", 0), row.get("WaitingRequests", 0)
        gauges[Scope(level)] = {Gauge.EXECUTING: executing, Gauge.WAITING: waiting, Gauge.SEATS: executing}
        if "DispatchedRequests" in row:
            counts[Scope(level)] = {
                (Count.DISPATCHED, ""): row["DispatchedRequests"],
                (Count.REJECTED, "unknown"): row.get("RejectedRequests", 0),
            }
    return Scrape(process=None, at=at, counts=counts, gauges=gauges)


def request_gauges(requests: Iterable[SeenRequest]) -> dict[Scope, dict[Gauge, float]]:
    gauges: dict[Scope, dict[Gauge, float]] = defaultdict(lambda: defaultdict(float))
    for request in requests:
        for scope in (Scope(request.priority_level), Scope(request.priority_level, request.flow_schema)):
            gauges[scope][Gauge.EXECUTING] += request.executing
            gauges[scope][Gauge.WAITING] += not request.executing
            gauges[scope][Gauge.SEATS] += request.seats * request.executing
    return dict(gauges)


def read_requests(body: bytes, now: float) -> RequestDump:
    """`now` is the server's time, to the second, from its Date header. The newest row refines it."""
    header, *lines = _lines(body)
    rows = [timed for row in _request_rows(header, lines) if (timed := _timed(row))]
    asking = [each for each in rows if each.row["APIPath"] == REQUESTS_PATH and each.started]
    own = max(asking, key=lambda each: each.started or 0, default=None)
    now = max([now, *(time for each in rows if (time := each.started or each.arrived) < now + 2)])
    return RequestDump(
        tuple(_request(each, now) for each in rows if not (own and _is_own(each, own))),
        Scope(own.row["PriorityLevelName"], own.row["FlowSchemaName"]) if own else None,
        "StartTime" in header,
    )


def _request_rows(header: str, lines: Iterable[str]) -> Iterator[dict[str, str]]:
    """Cells up to the path. They are cut where the header's are, so that a comma in one moves no other."""
    columns = [(match[0], match.start()) for match in re.finditer(r"\w+", header)]
    names = [name for name, _ in columns]
    if "APIPath" not in names[:-1]:
        raise ApfError(f"{REQUESTS_PATH} gave no request details")
    names = names[: names.index("APIPath") + 1]
    spans = list(pairwise(start for _, start in columns))[: len(names)]
    cells = (f"({_LOOSE_CELLS.get(name, '[^ ,]*')})" for name in names)
    # Atomic after the arrival time, or a long row that cannot match would be tried in every way.
    loose = re.compile("(?>" + ", *+".join(cells).replace(f"({_TIME})", f"({_TIME}))", 1) + "(?:, |$)")
    for line in lines:
        cut = [line[start:end].rstrip(" ") for start, end in spans]
        if all(cell.endswith(",") for cell in cut):
            yield dict(zip(names, (cell[:-1] for cell in cut), strict=True))
        elif match := loose.match(line):
            yield dict(zip(names, match.groups(), strict=True))


class _Timed(NamedTuple):
    row: dict[str, str]
    arrived: float
    started: float | None
    seats: int
    queue: int


def _timed(row: dict[str, str]) -> _Timed | None:
    """None for the exempt level's row of <none>, and for the rest of a path that had a line break."""
    try:
        executing = int(row["RequestIndexInQueue"]) < 0
        return _Timed(
            row,
            datetime.fromisoformat(row["ArriveTime"]).timestamp(),
            datetime.fromisoformat(row["StartTime"]).timestamp() if executing else None,
            max(int(row.get("InitialSeats", 1)), int(row.get("FinalSeats", 0))),
            int(row["QueueIndex"]),
        )
    except (KeyError, ValueError, OverflowError):
        return None


def _is_own(timed: _Timed, dump: _Timed) -> bool:
    same_user = timed.row["UserName"] == dump.row["UserName"] and timed.row["Verb"] in ("get", "list")
    return timed is dump or (same_user and _SURVEYED.fullmatch(timed.row["APIPath"]) is not None)


def _request(timed: _Timed, now: float) -> SeenRequest:
    row = timed.row
    return SeenRequest(
        priority_level=row["PriorityLevelName"],
        flow_schema=row["FlowSchemaName"],
        user=_text(row["UserName"]),
        verb=row["Verb"],
        path=_text(row["APIPath"]),
        seats=timed.seats,
        executing=timed.started is not None,
        age_seconds=round(max(now - timed.arrived, 0), 3),
        executing_seconds=round(max(now - (timed.started or now), 0), 3),
        queue=timed.queue if timed.queue >= 0 else None,
    )


def _text(cell: str) -> str:
    return cell.encode(errors="surrogateescape").decode(errors="backslashreplace")
