"""The dump of requests. Strangers' names and paths stand in it unescaped, so a line may not be a row."""

import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

from kubectl_apf.errors import ApfError
from kubectl_apf.flowcontrol.scrapes import Gauge, Scope, Scrape, SeenRequest
from kubectl_apf.sources.debug_dumps import REQUESTS_PATH, dump_lines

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
# Before 1.28, the exempt level has one such row.
_PLACEHOLDER = re.compile(r"[^ ,]+(?:, +<none>)+,? *")
_ROW_START = re.compile(r"([^ ,]+), +([^ ,]+), +-?\d+, +-?\d+, ")
_ROW_END = re.compile(rf"{_TIME}(?:, +[-:.\w]+){{0,4}},? *$")
# The Date header is cut to the second, and an answer takes time to build.
_SLACK_SECONDS = 2

Arrival = tuple[str, str, str]
"""A level, a schema and a time to the nanosecond, which no sender can know beforehand."""


class RequestDump(NamedTuple):
    requests: tuple[SeenRequest, ...]
    own: Scope | None
    """Where the request for this dump was classified."""
    lists_executing: bool
    """Before 1.28, only waiting requests are listed."""
    regular: bool
    """Every line is a row under the header's columns, and none is from the future."""

    def fits(self, scrape: Scrape, seconds_since: float) -> bool:
        """Whether an earlier scrape has each row's level, and counted every request that is older than it."""
        older = Counter(each.priority_level for each in self.requests if each.age_seconds > seconds_since)
        listed = (Gauge.WAITING, Gauge.EXECUTING) if self.lists_executing else (Gauge.WAITING,)
        return all(
            Scope(level) in scrape.gauges
            and older[level] <= sum(scrape.gauge(Scope(level), each) or 0 for each in listed)
            for level in {each.priority_level for each in self.requests}
        )


def request_gauges(requests: Iterable[SeenRequest]) -> dict[Scope, dict[Gauge, float]]:
    gauges: dict[Scope, dict[Gauge, float]] = defaultdict(lambda: defaultdict(float))
    for request in requests:
        for scope in (Scope(request.priority_level), Scope(request.priority_level, request.flow_schema)):
            gauges[scope][Gauge.EXECUTING] += request.executing
            gauges[scope][Gauge.WAITING] += not request.executing
            gauges[scope][Gauge.SEATS] += request.seats * request.executing
    return dict(gauges)


def read_arrivals(body: bytes) -> set[Arrival]:
    """From the dump without details, which has no paths. What follows a broken row is the rest of a name."""
    header, *lines = _row_lines(body)
    return {
        (start[1], start[2], time)
        for previous, line in pairwise([header, *lines])
        if (previous is header or _ROW_END.search(previous)) and (start := _ROW_START.match(line))
        for time in re.findall(_TIME, line)
    }


def read_requests(body: bytes, now: float, real: Container[Arrival] | None = None) -> RequestDump:
    """`now` is the server's time, from its Date header. With `real`, no other request is believed."""
    header, *lines = _row_lines(body)
    parsed = [each for row, aligned in _request_rows(header, lines) if (each := _timed(row, aligned))]
    rows = [each for each in parsed if each.latest < now + _SLACK_SECONDS]
    regular = sum(each.aligned for each in rows) == len(lines)
    asking = [each for each in rows if each.row["APIPath"] == REQUESTS_PATH and each.started]
    own = max(asking, key=lambda each: each.latest, default=None)
    now = max([now, *(each.latest for each in rows)])
    rows = [each for each in rows if real is None or each.arrival in real]
    return RequestDump(
        tuple(_request(each, now) for each in rows if not (own and _is_own(each, own))),
        Scope(own.row["PriorityLevelName"], own.row["FlowSchemaName"]) if own else None,
        "StartTime" in header,
        regular,
    )


def _row_lines(body: bytes) -> list[str]:
    return [line for line in dump_lines(body) if line and not _PLACEHOLDER.fullmatch(line)]


def _request_rows(header: str, lines: Iterable[str]) -> Iterator[tuple[dict[str, str], bool]]:
    """Cells up to the path, and whether they lay under the header's, where a comma in one moves no other."""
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
            yield dict(zip(names, (cell[:-1] for cell in cut), strict=True)), True
        elif match := loose.match(line):
            yield dict(zip(names, match.groups(), strict=True)), False


class _Timed(NamedTuple):
    row: dict[str, str]
    arrived: float
    started: float | None
    seats: int
    queue: int
    aligned: bool

    @property
    def latest(self) -> float:
        return max(self.arrived, self.started or 0)

    @property
    def arrival(self) -> Arrival:
        return self.row["PriorityLevelName"], self.row["FlowSchemaName"], self.row["ArriveTime"]


def _timed(row: dict[str, str], aligned: bool) -> _Timed | None:
    try:
        executing = int(row["RequestIndexInQueue"]) < 0
        return _Timed(
            row,
            datetime.fromisoformat(row["ArriveTime"]).timestamp(),
            datetime.fromisoformat(row["StartTime"]).timestamp() if executing else None,
            max(int(row.get("InitialSeats", 1)), int(row.get("FinalSeats", 0))),
            int(row["QueueIndex"]),
            aligned,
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
