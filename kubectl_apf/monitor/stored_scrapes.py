"""Scrapes rebuilt from the series that a Prometheus has kept.

Each query names one series, once: Azure allows no more, and Google no regular expression on the name.
"""

import math
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from kubectl_apf.kube.metrics_page import MetricSample
from kubectl_apf.monitor.metrics import COUNTS, DISPATCHED, GAUGES, REQUESTS, STARTED, scrape_from
from kubectl_apf.monitor.promql import select
from kubectl_apf.monitor.query_api import Grid, NativeHistogram, QueryApi, Series
from kubectl_apf.monitor.scrapes import Round, Scrape
from kubectl_apf.monitor.targets import Target, find_servers, matchers_for, target_of

_SHORTEST_STEP = 0.5
# A scrape is stored under the time at which it began, once it has ended.
_SETTLED_SECONDS = 300
_PIECE_SECONDS = 86_400
_HISTOGRAM_PARTS = ("_bucket", "_count", "_sum")
# Powers of two are bounds of a native histogram at any of its usual resolutions.
_NATIVE_BOUNDS = (*(2.0**power for power in range(-8, 6)), float("inf"))
# Summed away in the store: etcd alone has a series for each operation on each resource.
_UNUSED_LABELS = "type, group, version, scope, dry_run"

Moment = tuple[float, Target]


class StoredRound(NamedTuple):
    point: float
    scrapes: Round


def read_rounds(
    api: QueryApi, matchers: Sequence[str], start: float, end: float, steps: int
) -> list[StoredRound]:
    """Each target's latest scrape at about `steps` moments, spread over the part of the range that has any."""
    grid = _grid(start, end, steps)
    selector, found = find_servers(api.label, matchers, lambda selector: _ask_times(api, selector, grid))
    scraped = _scrape_times(found)
    # On a young Prometheus all the scrapes may lie between the last two points.
    while scraped and (closer := _narrowed(grid, scraped, steps)).step < grid.step / 2:
        grid, scraped = closer, _scrape_times(_ask_times(api, selector, closer))
    narrow = [*matchers, *matchers_for({target for _, target in scraped})]
    samples = _samples(api, narrow, grid)
    settled = time.time() - _SETTLED_SECONDS
    if recent := [point for point, _ in scraped if point > settled]:
        # A scrape that was stored between two of the queries would be only partly there.
        again = _scrape_times(_ask_times(api, selector, grid._replace(start=min(recent))))
        scraped = {
            moment: at for moment, at in scraped.items() if moment[0] <= settled or again.get(moment) == at
        }
    return _rounds(scraped, samples)


def _grid(start: float, end: float, steps: int) -> Grid:
    step = max(round((end - start) / steps, 3), _SHORTEST_STEP)
    # Counted back from the end, so that the newest scrape is always among the points.
    return Grid(round(end - step * int((end - start) / step + 0.5), 3), end + 0.002, step)


def _narrowed(grid: Grid, scraped: Mapping[Moment, float], steps: int) -> Grid:
    first = min(point for point, _ in scraped)
    return _grid(max(first - grid.step, grid.start), grid.end - 0.002, steps)


def _ask_times(api: QueryApi, selector: str, grid: Grid) -> list[Series]:
    """In pieces, since Prometheus reads the range from its start again for each point of a timestamp()."""
    query = f"max without (flow_schema, priority_level, reason) (timestamp({selector}))"
    length = math.ceil(_PIECE_SECONDS / grid.step) * grid.step
    starts = [grid.start + piece * length for piece in range(int((grid.end - grid.start) / length) + 1)]
    pieces = [Grid(start, min(start + length - grid.step / 2, grid.end), grid.step) for start in starts]
    return [series for found in api.ask_all([(query, piece) for piece in pieces]) for series in found]


def _scrape_times(found: Sequence[Series]) -> dict[Moment, float]:
    return {(point, target_of(series.labels)): at for series in found for point, at in series.values}


def _samples(api: QueryApi, matchers: Sequence[str], grid: Grid) -> dict[Moment, list[MetricSample]]:
    def query(name: str, only: tuple[str, str] | None) -> tuple[str, Grid]:
        selector = select(name, *([f'{only[0]}="{only[1]}"'] if only else []), *matchers)
        unused = f"{_UNUSED_LABELS}, resource" if name.startswith("etcd_") else _UNUSED_LABELS
        return f"sum without ({unused}) ({selector})", grid

    def ask(wanted: Mapping[str, tuple[str, str] | None]) -> dict[str, list[Series]]:
        return dict(zip(wanted, api.ask_all([query(*entry) for entry in wanted.items()]), strict=True))

    wanted = {name: only for name, (_, only) in COUNTS.items()} | dict.fromkeys((*GAUGES, STARTED))
    found = ask(wanted)
    # A store of native histograms has each under its bare name, and none of its parts.
    # Its bounds are not the classic ones, so it cannot stand in for a single bucket.
    lacking = {
        name: only
        for name, only in wanted.items()
        if name.endswith(_HISTOGRAM_PARTS) and not found[name] and not (only and only[0] == "le")
    }
    native = {name.rpartition("_")[0]: only for name, only in lacking.items()}
    samples: dict[Moment, list[MetricSample]] = defaultdict(list)
    for name, result in (found | ask(native)).items():
        for series in result:
            target = target_of(series.labels)
            for point, value in series.values if name in wanted else ():
                samples[point, target].append(MetricSample(name, series.labels, value))
            for point, histogram in series.histograms:
                parts = _classic(name, series.labels, histogram)
                samples[point, target] += [part for part in parts if part.name in lacking]
    if not found[DISPATCHED]:
        # Where the server's answers are kept, the lack of a series for 429 is a count of 0.
        answered = select(REQUESTS, 'code="200"', *matchers)
        for series in api.ask(
            f"count without ({_UNUSED_LABELS}, verb, resource, subresource) ({answered})", grid
        ):
            for point, _ in series.values:
                samples[point, target_of(series.labels)].append(MetricSample(REQUESTS, {}, 0))
    return samples


def _classic(name: str, labels: Mapping[str, str], histogram: NativeHistogram) -> Iterator[MetricSample]:
    yield MetricSample(f"{name}_count", labels, histogram.events)
    yield MetricSample(f"{name}_sum", labels, histogram.total)
    for bound in _NATIVE_BOUNDS:
        below = sum(count for upper, count in histogram.buckets if upper <= bound)
        yield MetricSample(f"{name}_bucket", {**labels, "le": str(bound)}, below)


def _rounds(
    scraped: Mapping[Moment, float], samples: Mapping[Moment, list[MetricSample]]
) -> list[StoredRound]:
    rounds: dict[float, dict[str | None, Scrape]] = defaultdict(dict)
    scrapes: dict[tuple[Target, float], Scrape] = {}
    for (point, target), at in sorted(scraped.items(), key=lambda item: (item[0][0], item[1])):
        # A point repeats a target's last scrape until there is a newer one.
        if (target, at) not in scrapes:
            scrape = scrape_from(samples.get((point, target), ()), at)
            # By start time where it is kept, so that a process that is scraped twice counts once.
            scrapes[target, at] = replace(scrape, process=scrape.process or repr(sorted(target)))
        rounds[point][scrapes[target, at].process] = scrapes[target, at]
    return [StoredRound(point, tuple(by_process.values())) for point, by_process in rounds.items()]
