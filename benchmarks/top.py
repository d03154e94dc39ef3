"""`top` and `check` beside the scrapes that they replace, and the cost of the live view's refresh."""

import io
import random
import resource
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from benchmarks.measure import Measurement, Timing, compare
from tests.harness.objects import level, put, rule, schema, user
from tests.harness.playground import playground
from tests.harness.plugin import APF
from tests.harness.proxy import TcpProxy

REFRESHES = 1000
METRICS = "kubectl get --raw /metrics"
REQUESTS = "kubectl get --raw '/debug/api_priority_and_fairness/dump_requests?includeRequestDetails=1'"


def _peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1 << 20 if sys.platform == "darwin" else 1024
    )


def _refresh(kubeconfig, times):
    """The median CPU time of reading, working out and drawing a frame, and the peak memory after every frame."""
    from rich.console import Console

    from kubectl_apf.kube.connection_flags import ConnectionFlags
    from kubectl_apf.monitor.live import LiveSource
    from kubectl_apf.monitor.views.live import Monitor
    from kubectl_apf.monitor.views.screen import as_text
    from kubectl_apf.monitor.views.tables import View

    source = LiveSource(ConnectionFlags(kubeconfig=kubeconfig))
    monitor, costs, peaks = Monitor(View.LEVELS, 2), [], []
    for _ in range(times):
        started = time.process_time()
        monitor.succeeded(source.next_snapshot(None), None, started)
        Console(file=io.StringIO(), force_terminal=True, width=160).print(as_text(monitor.lines((), 160, 40)))
        costs.append(time.process_time() - started)
        peaks.append(_peak_megabytes())
    return statistics.median(costs), peaks


def _parse_whole(page):
    from prometheus_client.parser import text_string_to_metric_families

    started = time.process_time()
    list(text_string_to_metric_families(page))
    return time.process_time() - started


def _refresh_row(server, what, times):
    with ProcessPoolExecutor(1, get_context("spawn")) as child:
        cost, peaks = child.submit(_refresh, str(server.kubeconfig), times).result()
        page = server.request("GET", "/metrics").data.decode()
        whole = statistics.median(child.map(_parse_whole, [page] * 5))
    growth = ""
    if times == REFRESHES:
        growth = f" ({', '.join(f'{peaks[n - 1]:.1f} MB after {n:,}' for n in (100, 500, REFRESHES))})"
    peer = f"Parsing all {len(page) / 1e6:.1f} MB of /metrics"
    return Measurement(
        f"CPU of one live refresh, {what}{growth}", peer, Timing(cost, peaks[-1]), Timing(whole, 0), 0.2
    )


def _add_tenants(server, draws, count):
    names = [f"tenant-{draws.getrandbits(32):08x}" for _ in range(count)]
    levels = names[: count // 5]
    schemas = (schema(name, draws.choice(levels), 700, rule(user(name))) for name in names)
    put(server, *(level(name, 1) for name in levels), *schemas)
    for name in names:
        server.request("GET", "/version", user=name)


def rows(seed):
    with playground(minutes=10) as server, TcpProxy(server, delay=0.05) as distant:
        by_hand = f"{METRICS}; sleep 1; {METRICS}; {REQUESTS}"
        for where, env, goal in (
            ("loopback", server.environment(), None),
            ("50 ms", distant.environment(), 1),
        ):
            peer = "Two scrapes 1 s apart and a dump, by kubectl"
            yield compare(f"`top`, {where}", [APF, "top"], peer, by_hand, target=1, env=env, runs=5)
            peer = "The request dump and the leases, by kubectl"
            theirs = f"{REQUESTS}; kubectl get leases -n kube-system"
            yield compare(
                f"`top users`, {where}",
                [APF, "top", "users"],
                peer,
                theirs,
                target=goal,
                env=env,
                runs=5,
            )
        ours, theirs = [APF, "check", "--window=1s"], f"{by_hand}; kubectl get prioritylevelconfigurations"
        peer = "The same and the levels, by kubectl"
        yield compare("`check --window=1s`, 50 ms", ours, peer, theirs, target=1, env=env, runs=5)
        yield _refresh_row(server, "overloaded", REFRESHES)
        _add_tenants(server, random.Random(seed), 100)
        yield _refresh_row(server, "100 more schemas and 20 more levels", 30)
