"""The few series of /metrics that describe APF, under the names of every release."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping

from kubectl_apf.kube.metrics_page import MetricSample, SeriesFilter, read_samples
from kubectl_apf.monitor.scrapes import QUICK_ETCD_SECONDS, SERVER, Count, Gauge, Scope, Scrape

PREFIX = "apiserver_flowcontrol_"
STARTED = "process_start_time_seconds"
DISPATCHED = f"{PREFIX}dispatched_requests_total"
REQUESTS = "apiserver_request_total"
TERMINATIONS = "apiserver_request_terminations_total"

# Each count's series, and the one label value that is kept where a series has others.
COUNTS: dict[str, tuple[Count, tuple[str, str] | None]] = {
    DISPATCHED: (Count.DISPATCHED, None),
    f"{PREFIX}rejected_requests_total": (Count.REJECTED, None),
    # execute="false" is a rejection at the door, with no wait. "true" includes those that timed out.
    f"{PREFIX}request_wait_duration_seconds_bucket": (Count.WAITS, ("execute", "true")),
    f"{PREFIX}request_wait_duration_seconds_sum": (Count.WAIT_SECONDS, ("execute", "true")),
    f"{PREFIX}request_execution_seconds_count": (Count.FINISHED, None),
    f"{PREFIX}request_execution_seconds_sum": (Count.RUN_SECONDS, None),
    f"{PREFIX}work_estimated_seats_count": (Count.PRICED, None),
    f"{PREFIX}work_estimated_seats_sum": (Count.PRICED_SEATS, None),
    f"{PREFIX}priority_level_seat_utilization_count": (Count.NANOSECONDS, None),
    f"{PREFIX}priority_level_seat_utilization_sum": (Count.USED_NANOSECONDS, None),
    REQUESTS: (Count.ANSWERED_429, ("code", "429")),
    TERMINATIONS: (Count.DROPPED_429, ("code", "429")),
    "apiserver_admission_webhook_admission_duration_seconds_count": (Count.WEBHOOK_CALLS, None),
    "apiserver_admission_webhook_admission_duration_seconds_sum": (Count.WEBHOOK_SECONDS, None),
    "etcd_request_duration_seconds_count": (Count.ETCD_CALLS, None),
    "etcd_request_duration_seconds_sum": (Count.ETCD_SECONDS, None),
    "etcd_request_duration_seconds_bucket": (Count.ETCD_QUICK_CALLS, ("le", str(QUICK_ETCD_SECONDS))),
}
# Each gauge's series, best first. The later ones stand in on older servers.
_SOURCES = {
    Gauge.EXECUTING: ("current_executing_requests",),
    Gauge.WAITING: ("current_inqueue_requests",),
    Gauge.SEATS: ("current_executing_seats", "request_concurrency_in_use", "current_executing_requests"),
    Gauge.DEMAND: ("demand_seats_average",),
    Gauge.NOMINAL: ("nominal_limit_seats", "request_concurrency_limit"),
    Gauge.LIMIT: ("current_limit_seats", "request_concurrency_limit"),
}
GAUGES = sorted({PREFIX + name for names in _SOURCES.values() for name in names})
WANTED = [
    *(SeriesFilter(name, *only) if only else SeriesFilter(name) for name, (_, only) in COUNTS.items()),
    *map(SeriesFilter, (*GAUGES, STARTED)),
]


def read_page(page: bytes, at: float) -> Scrape:
    return scrape_from(read_samples(page, WANTED), at)


def scrape_from(samples: Iterable[MetricSample], at: float) -> Scrape:
    """One process's series at one moment, summed by schema and by level."""
    counts: dict[Scope, dict[tuple[Count, str], float]] = defaultdict(lambda: defaultdict(float))
    levels: dict[Scope, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    started = None
    for name, labels, value, _ in samples:
        if not math.isfinite(value):
            continue
        level = labels.get("priority_level", "")
        scopes = {Scope(level), Scope(level, labels.get("flow_schema", ""))} if level else {SERVER}
        if name == STARTED:
            started = value
        for scope in scopes:
            if name in COUNTS:
                count = COUNTS[name][0]
                counts[scope][count, _split(count, labels)] += value
            elif level:
                levels[scope][name.removeprefix(PREFIX)] += value
    return Scrape(
        process=None if started is None else repr(started),
        at=at,
        started=started,
        counts={scope: dict(values) for scope, values in counts.items()},
        gauges={scope: _best_gauges(values) for scope, values in levels.items()},
    )


def _split(count: Count, labels: Mapping[str, str]) -> str:
    if count is Count.REJECTED:
        return labels.get("reason", "unknown")
    if count is Count.WAITS:
        return labels.get("le", "+Inf")
    if count in (Count.WEBHOOK_CALLS, Count.WEBHOOK_SECONDS):
        return labels.get("name", "")
    if count in (Count.ETCD_CALLS, Count.ETCD_SECONDS, Count.ETCD_QUICK_CALLS):
        return labels.get("operation", "")
    if count in (Count.ANSWERED_429, Count.DROPPED_429):
        # The two series disagree on how they label a non-resource path.
        resource = labels.get("resource")
        target = (
            f"{resource}/{labels.get('subresource', '')}".rstrip("/") if resource else "non-resource URLs"
        )
        return f"{labels.get('verb', '').upper()} {target}"
    return ""


def _best_gauges(values: Mapping[str, float]) -> dict[Gauge, float]:
    return {
        gauge: values[name] for gauge, names in _SOURCES.items() for name in names[::-1] if name in values
    }
