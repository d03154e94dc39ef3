"""Scrapes recorded during real incidents, played in a loop for as long as a test needs."""

import json
import lzma
import re
from functools import cache
from itertools import pairwise
from pathlib import Path

from tests.harness.objects import SETTLE_MARKER
from tests.harness.prometheus import as_native

FOLDER = Path(__file__).parents[1] / "scrapes"
INTERVAL = 5
APF = "apiserver_flowcontrol_"

_LINE = re.compile(r"(\w+)(?:\{(.*)\})? (\S+)")
_COUNTERS = ("_total", "_sum", "_count", "_bucket")
_GKE = "current_executing_seats current_inqueue_requests nominal_limit_seats rejected_requests_total request_wait_"
# What each kind of store keeps.
STORES = {
    "full": lambda name: True,
    "native": lambda name: True,
    "no-buckets": lambda name: not name.endswith("_bucket"),
    "no-histograms": lambda name: not name.endswith(("_bucket", "_sum", "_count")),
    "gke": lambda name: name.removeprefix(APF).startswith((*_GKE.split(), "apiserver_request_total")),
    "aks": lambda name: (
        name.removeprefix(APF) in ("demand_seats_average", "current_limit_seats", "apiserver_request_total")
    ),
}


class Tape:
    def __init__(self, name):
        document = json.loads(lzma.decompress((FOLDER / f"{name}.json.xz").read_bytes()))
        self.truths, self.objects = document["truths"], document["objects"]
        # The gauges of the harness's own level outlive it.
        self.pages = [
            dict(_sample(line) for line in page["lines"] if SETTLE_MARKER not in line)
            for page in document["pages"]
        ]


tape = cache(Tape)


@cache
def _sample(line):
    name, labels, value = _LINE.fullmatch(line).groups()
    pairs = [pair for pair in re.findall(r'(\w+)="([^"]*)"', labels or "") if pair[1]]
    return (("__name__", name), *pairs), float(value)


def play(name, start, end, trouble, *, every=30, store="full", keep=lambda name: True, **target):
    """Series for Prometheus.write. Outside the periods in `trouble`, the troubled levels are idle."""
    recorded = tape(name)
    troubled = {"exempt", *(truth["level"] for truth in recorded.truths)}
    moments = [start + every * number for number in range(int((end - start) / every) + 1)]
    active = [any(began < at <= ended for began, ended in trouble) for at in moments]
    target = tuple(({"job": "apiserver", "instance": "a"} | target).items())
    series = {}
    for labels in recorded.pages[-1]:
        named = dict(labels)
        metric = named["__name__"]
        if not (STORES[store](metric) and keep(metric)):
            continue
        values = [page.get(labels, 0) for page in recorded.pages]
        idles = named.get("priority_level") in troubled or named.get("code") == "429" or "webhook" in metric
        if metric.endswith(_COUNTERS):
            # A timing histogram's count is a clock.
            stops = idles and not metric.endswith(("utilization_count", "demand_seats_count"))
            samples = _counter(values, moments, active if stops else [True] * len(moments), every // INTERVAL)
            if "rejected" in metric or named.get("code") == "429":
                samples = [sample for sample in samples if sample[1]]
        else:
            calm = 0 if idles and re.search("executing|inqueue|demand", metric) else None
            if metric.endswith("current_limit_seats"):
                calm = recorded.pages[-1][(("__name__", f"{APF}nominal_limit_seats"), *labels[1:])]
            samples = [
                (at, values[1 + number % (len(values) - 1)] if on or calm is None else calm)
                for number, (at, on) in enumerate(zip(moments, active, strict=True))
            ]
            if metric == "process_start_time_seconds":
                samples = [(at, start - 3600 - sum(repr(target).encode())) for at in moments]
        if samples:
            series[(*labels, *target)] = samples
    return as_native(series) if store == "native" else series


def _counter(values, moments, active, pages_in_a_scrape):
    steps = [after - before for before, after in pairwise(values)]
    growth = [
        sum(steps[(number * pages_in_a_scrape + page) % len(steps)] for page in range(pages_in_a_scrape))
        for number in range(len(steps))
    ]
    total, samples = 0, []
    for number, (at, on) in enumerate(zip(moments, active, strict=True)):
        if on:
            total += growth[number % len(steps)]
        samples.append((at, total))
    return samples


def write_week(prometheus, name, end, trouble, **target):
    """Three replicas, of which the first has the trouble. Series that only `check` reads are kept around that."""
    surveyed = re.compile(
        rf"{APF}(\w+_limit_seats|demand_seats_average|\w+_total|current_\w+|\w+wait\w+_bucket)"
    )
    names = {labels[0][1] for labels in tape(name).pages[-1]}
    for replica, periods in (("a", [trouble]), ("b", []), ("c", [])):
        # One name at a time keeps the memory small. Every series must agree on when the process started.
        for metric in sorted(names):
            whole = surveyed.fullmatch(metric) or metric == "process_start_time_seconds"
            span = (end - 7 * 86_400 - 7, end) if whole else (trouble[0] - 607, trouble[1] + 600)
            prometheus.write(play(name, *span, periods, keep=metric.__eq__, instance=replica, **target))
