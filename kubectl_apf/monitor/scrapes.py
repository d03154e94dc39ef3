"""What one API server process said about its traffic at one moment."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from kubectl_apf.monitor.history import ThrottledPeriod
from kubectl_apf.text import Text

DISABLED = "the server reports no APF activity, as with --enable-priority-and-fairness=false."


class Scope(NamedTuple):
    """A schema within a level, a whole level (no schema), or the whole server (neither)."""

    level: str = ""
    schema: str = ""


SERVER = Scope()


# The first bucket of the histogram of calls to etcd.
QUICK_ETCD_SECONDS = 0.005


class Count(StrEnum):
    """Totals since the process started. They only grow."""

    DISPATCHED = "dispatched"
    OWN = "own"
    """This tool's share of DISPATCHED."""
    REJECTED = "rejected"
    """By reason."""
    WAITS = "waits"
    """A cumulative histogram, by upper bound in seconds."""
    WAIT_SECONDS = "wait seconds"
    FINISHED = "finished"
    RUN_SECONDS = "run seconds"
    PRICED = "priced"
    """Requests whose seats the work estimator has set. PRICED_SEATS is the sum of those seats."""
    PRICED_SEATS = "priced seats"
    NANOSECONDS = "nanoseconds"
    """The time for which the server has measured a level's seat utilization."""
    USED_NANOSECONDS = "used nanoseconds"
    """Each weighted by the share of the level's limit in use."""
    ANSWERED_429 = "answered 429"
    """From any cause, by verb and resource."""
    DROPPED_429 = "dropped 429"
    """By APF, or by the in-flight limit that stands in for it; by verb and resource."""
    WEBHOOK_CALLS = "webhook calls"
    """By the admission webhook's name, as WEBHOOK_SECONDS is."""
    WEBHOOK_SECONDS = "webhook seconds"
    ETCD_CALLS = "etcd calls"
    """By operation, as the next two are."""
    ETCD_SECONDS = "etcd seconds"
    ETCD_QUICK_CALLS = "etcd quick calls"
    """Those that took no longer than QUICK_ETCD_SECONDS."""


class Gauge(StrEnum):
    EXECUTING = "executing"
    WAITING = "waiting"
    SEATS = "seats"
    DEMAND = "demand"
    """The mean seats held or queued for, in the 10 s before the limits were last set."""
    NOMINAL = "nominal"
    LIMIT = "limit"


Counts = Mapping[tuple[Count, str], float]
"""The string is the reason, bound, request or name that splits a count, and is empty for the others."""


class SeenRequest(NamedTuple):
    priority_level: str
    flow_schema: str
    user: str
    verb: str
    path: str
    seats: int
    executing: bool
    age_seconds: float
    executing_seconds: float
    queue: int | None


class SeenQueue(NamedTuple):
    priority_level: str
    number: int
    waiting: int
    executing: int
    seats: int | None


@dataclass(frozen=True, kw_only=True)
class Scrape:
    process: str | None
    """None where processes cannot be told apart. Such scrapes are never subtracted."""
    at: float
    """Epoch seconds on the server's clock, as nearly as is known."""
    started: float | None = None
    counts: Mapping[Scope, Counts]
    """A level's counts and gauges include its schemas'."""
    gauges: Mapping[Scope, Mapping[Gauge, float]]
    requests: tuple[SeenRequest, ...] | None = None
    """None where the dump was not read."""
    queues: tuple[SeenQueue, ...] = ()

    def gauge(self, scope: Scope, gauge: Gauge) -> float | None:
        return self.gauges.get(scope, {}).get(gauge)

    def has(self, series: Count | Gauge) -> bool:
        """Whether any scope has it. A count that is absent may only have had no event yet."""
        return series in self._series

    @cached_property
    def _series(self) -> set[Count | Gauge]:
        counts = {count for values in self.counts.values() for count, _ in values}
        return counts | {gauge for values in self.gauges.values() for gauge in values}

    @property
    def enabled(self) -> bool:
        """With APF on, the server's own requests have been counted before it is ready."""
        return any(scope.level for scope in (*self.counts, *self.gauges))


Round = tuple[Scrape, ...]
"""One scrape of each process that could be reached at about one time."""


class Recording(NamedTuple):
    rounds: tuple[Round, ...]
    source: str
    replicas: int | None = None
    """How many API servers the cluster says that it has."""
    request_dumps: tuple[tuple[SeenRequest, ...], ...] = ()
    """Further request dumps, taken between the rounds."""
    gaps: tuple[Text, ...] = ()
    """What could not be read and why, in sentences."""
    complete: bool = True
    """False if the server stopped answering before the window ended."""
    episodes: tuple[ThrottledPeriod, ...] | None = None
    """Where the window was too long to read closely, the times at which a level throttled."""
    examined: tuple[ThrottledPeriod, ...] = ()
    """Those of them that the rounds follow closely."""
    rerun: tuple[str, ...] = ()
    """The flags that read the same source again, without any credential."""
    cluster: str = ""
    """Where a capture was made. Empty if that is the source itself."""
