"""The server's debug dumps: padded columns, with commas between them and no quoting."""

from collections.abc import Iterator

from kubectl_apf.errors import ApfError
from kubectl_apf.flowcontrol.requests import DUMPS
from kubectl_apf.flowcontrol.scrapes import Count, Gauge, Scope, Scrape, SeenQueue

LEVELS_PATH = f"{DUMPS}/dump_priority_levels"
QUEUES_PATH = f"{DUMPS}/dump_queues"
REQUESTS_PATH = f"{DUMPS}/dump_requests"


def dump_lines(body: bytes) -> list[str]:
    # The server pads by code points, and counts each invalid byte as one.
    lines = body.decode(errors="surrogateescape").split("\n")
    if not lines[0].startswith("PriorityLevelName,"):
        raise ApfError(f"{DUMPS} did not return a dump. Is this an API server?")
    return lines


def _numbers(body: bytes) -> Iterator[tuple[str, dict[str, int]]]:
    """Each row's level and its whole numbers by column, for the dumps that hold no foreign text."""
    header, *rows = ([cell.strip() for cell in line.split(",")] for line in dump_lines(body) if line)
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
