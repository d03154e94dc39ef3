"""What a level's requests wait for while they hold their seats."""

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean

from kubectl_apf.check.findings import Dependency
from kubectl_apf.check.pressure import Pressure
from kubectl_apf.flowcontrol.configuration import Configuration
from kubectl_apf.flowcontrol.requests import parse_request
from kubectl_apf.monitor.scrapes import QUICK_ETCD_SECONDS, SERVER, Count, Scope, SeenRequest
from kubectl_apf.monitor.steps import ScrapeStep
from kubectl_apf.monitor.usage import mean_execution, mean_width, totals

SLOW_CALL_SECONDS = 0.25
SLOW_ETCD_SECONDS = 0.1
LEAST_SHARE = 0.5

_NOTABLE_CALL_SECONDS = 0.1
_ADMITTED_VERBS = ("create", "update", "patch", "delete", "deletecollection")
# A list's time goes by its size, so only these say how well etcd is.
_ETCD_POINT_OPERATIONS = ("get", "create", "update", "delete")
_MOST_ETCD_CALLS_PER_WRITE = 3
# The server answers these itself, and stores nothing for them.
_REVIEW_GROUPS = ("", "authentication.k8s.io", "authorization.k8s.io")


def slow_dependency(pressure: Pressure, configuration: Configuration | None) -> Dependency | None:
    """The one that takes most of the level's time, if any does."""
    found = [*_webhooks(pressure), *_etcd(pressure), *_aggregated_apis(pressure, configuration)]
    slowest = max(found, key=lambda dependency: dependency.share, default=None)
    if slowest is None or slowest.share < LEAST_SHARE:
        return None
    return slowest._replace(mean_seconds=round(slowest.mean_seconds, 3), share=round(slowest.share, 3))


def _executing(pressure: Pressure) -> list[SeenRequest]:
    return [request for request in pressure.requests or () if request.executing]


def _writes(request: SeenRequest) -> bool:
    return request.verb in _ADMITTED_VERBS


def _run_seconds(steps: Sequence[ScrapeStep], scopes: Sequence[Scope]) -> float:
    return sum(step.count(scope, Count.RUN_SECONDS) for step in steps for scope in scopes)


def _webhooks(pressure: Pressure) -> Iterator[Dependency]:
    calls, seconds = (
        totals(pressure.window.timelines, SERVER, count)
        for count in (Count.WEBHOOK_CALLS, Count.WEBHOOK_SECONDS)
    )
    # A webhook may be slow for some objects only, and the others then lower its mean.
    slow_level = (pressure.execution_seconds or 0) >= SLOW_CALL_SECONDS
    for name, count in calls.items():
        if seconds[name] / count >= (_NOTABLE_CALL_SECONDS if slow_level else SLOW_CALL_SECONDS):
            yield Dependency("webhook", name, seconds[name] / count, _webhook_share(pressure, seconds[name]))


def _webhook_share(pressure: Pressure, seconds: float) -> float:
    """A webhook's time is counted for the whole server, but only slow writes can have spent it."""
    steps = pressure.steps
    if not (level_seconds := _run_seconds(steps, [pressure.scope])):
        return 0
    if executing := _executing(pressure):
        writing = sum(request.seats for request in executing if _writes(request))
        return min(writing / sum(request.seats for request in executing), seconds / level_seconds)
    # With no dump, the time is shared out among the schemas whose requests are slow and too narrow for lists.
    slow = [
        scope
        for scope in {scope for step in steps for scope in step.grown if scope.schema}
        if (mean_execution(steps, scope) or 0) >= _NOTABLE_CALL_SECONDS
        and (mean_width(steps, scope) or 1) < 2
    ]
    own = _run_seconds(steps, [scope for scope in slow if scope.level == pressure.level])
    return own and own / level_seconds * min(seconds / _run_seconds(steps, slow), 1)


def _etcd(pressure: Pressure) -> Iterator[Dependency]:
    calls, quick_calls, seconds = (
        totals(pressure.window.timelines, SERVER, count)
        for count in (Count.ETCD_CALLS, Count.ETCD_QUICK_CALLS, Count.ETCD_SECONDS)
    )
    count, quick, taken = (
        sum(by_operation[operation] for operation in _ETCD_POINT_OPERATIONS)
        for by_operation in (calls, quick_calls, seconds)
    )
    if count <= quick or not pressure.execution_seconds:
        return
    # A disk that stalls answers most calls at once, and those must not hide the others in the mean.
    if (taken - quick * QUICK_ETCD_SECONDS) / (count - quick) >= SLOW_ETCD_SECONDS:
        mean_seconds = taken / count
        levels = list({Scope(scope.level) for step in pressure.steps for scope in step.grown if scope.level})
        finished = sum(step.count(level, Count.FINISHED) for step in pressure.steps for level in levels)
        calls_per_request = min(max(count / finished, 1), _most_etcd_calls(pressure))
        of_request = calls_per_request * mean_seconds / pressure.execution_seconds
        spent = sum(seconds[operation] for operation in (*_ETCD_POINT_OPERATIONS, "list"))
        of_server = spent / _run_seconds(pressure.steps, levels)
        yield Dependency("etcd", "etcd", mean_seconds, min(of_server, of_request, 1))


def _most_etcd_calls(pressure: Pressure) -> float:
    """For each of the level's requests. The server's count has its own calls too, and a read makes but one."""
    calls = [_MOST_ETCD_CALLS_PER_WRITE if _writes(request) else 1 for request in _executing(pressure)]
    return fmean(calls) if calls else _MOST_ETCD_CALLS_PER_WRITE


def _aggregated_apis(pressure: Pressure, configuration: Configuration | None) -> Iterator[Dependency]:
    """No metric times these. They are the groups in the dumps of which the server counts no object."""
    executing = _executing(pressure)
    if configuration is None or not configuration.work.complete or not executing:
        return
    local = {*_REVIEW_GROUPS, *(group for group, _ in configuration.work.resources)}
    groups = {path: parse_request("GET", path).api_group for path in {request.path for request in executing}}
    held: Counter[str] = Counter()
    for request in executing:
        held[groups[request.path]] += request.seats
    for group in held.keys() - local:
        # A dump meets a request halfway through, on average.
        seconds = 2 * fmean(
            request.executing_seconds for request in executing if groups[request.path] == group
        )
        if seconds >= SLOW_CALL_SECONDS:
            yield Dependency("aggregated-api", group, seconds, held[group] / held.total())
