"""What a level's queues cost the API server, beside a level of 64 on the same server. Needs Linux.

The server walks all of a level's queues several times for each request, empty or not.
"""

import os
import statistics
import time
from pathlib import Path

from benchmarks.measure import Measurement, Timing
from tests.harness.objects import level, put, rule, schema, user
from tests.harness.server import Server, wait_until

STOCK = 64
# Each size with its requests in a turn: enough to outweigh the 10 ms ticks in which CPU time is counted.
SIZES = {64: 250, 512: 250, 1024: 250, 2048: 250, 4096: 250, 10_000: 250, 100_000: 50, 1_000_000: 10}
TURNS = 4
PATH = "/api/v1/namespaces/default"


def queued(name, queues):
    # The largest hand that the server accepts with a million queues.
    return level(name, 30, (queues, 3, 50))


def usage(server):
    """The CPU seconds so far, and the resident megabytes now."""
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()
    ticks, pages = int(fields[11]) + int(fields[12]), int(fields[21])
    return ticks / os.sysconf("SC_CLK_TCK"), pages * os.sysconf("SC_PAGE_SIZE") / (1 << 20)


def latency(server, name):
    started = time.perf_counter()
    response = server.request("GET", PATH, token=name)
    assert response.status == 200, response.data
    return time.perf_counter() - started


def compare_levels(server, work, requests):
    """Ann's level and Bob's, turn about. Seconds for 1,000 requests read as milliseconds for one."""
    cpu, latencies = {"ann": 0, "bob": 0}, {"ann": [], "bob": []}
    for _ in range(TURNS):
        for name, count in (("ann", requests), ("bob", SIZES[STOCK])):
            before, _ = usage(server)
            latencies[name] += [latency(server, name) for _ in range(count)]
            after, megabytes = usage(server)
            cpu[name] += after - before
    figures = {
        "server CPU": [cpu[name] / len(latencies[name]) for name in cpu],
        "median latency": [statistics.median(latencies[name]) for name in cpu],
    }
    for what, pair in figures.items():
        timings = [Timing(1000 * seconds, megabytes) for seconds in pair]
        yield Measurement(f"1,000 GETs, {work}: {what}", f"a level of {STOCK} queues", *timings)


def rows(seed):
    with Server() as server:
        rules = [{"apiGroups": [""], "resources": ["namespaces"], "verbs": ["get"]}]
        server.grant("reader", users=("ann", "bob"), rules=rules)
        for name in ("ann", "bob"):
            put(server, queued(name, STOCK), schema(name, name, 500, rule(user(name))))
        wait_until(lambda: server.request("GET", PATH, token="ann").status == 200, "the role")
        for queues, requests in SIZES.items():
            put(server, queued("ann", queues))
            yield from compare_levels(server, f"{queues:,} queues", requests)
        # The server drops only one spare queue for each request that ends.
        put(server, queued("ann", STOCK))
        yield from compare_levels(server, f"{queues:,} queues lowered to {STOCK}", requests)
