"""python -m benchmarks.recorder FOLDER SCENARIO... runs each load before its change, and twice after it.

Each run has a fresh real server and the same seeded arrivals. The folder of a scenario gets the first run's
audit log and configuration, the change, and what the server counted in each run.
"""

import argparse
import fcntl
import gzip
import json
import multiprocessing
import os
import random
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

from benchmarks.scenarios import SCENARIOS
from kubectl_apf.config.work_inputs import WORK_SERIES
from kubectl_apf.kube.metrics_page import SeriesFilter, read_samples
from tests.harness.incidents import MOST_SECONDS, controllers
from tests.harness.incidents.clients import Clients
from tests.harness.incidents.stage import Incident
from tests.harness.load import Load
from tests.harness.objects import in_version, put, snapshot
from tests.harness.server import Server, wait_until

POLICY = {"omitStages": ["RequestReceived"], "rules": [{"level": "Metadata"}]}
# Two borrowing periods, so that the server's own start no longer weighs on the limits.
SETTLE_SECONDS = 21
# A LIST is priced by the server's last count of objects, which is otherwise a minute or two old.
_COUNT_OFTEN = "--etcd-count-metric-poll-period=10s"
_KEPT_ANNOTATIONS = ("authorization.k8s.io/decision", "apiserver.latency.k8s.io/")
_SERVED = "apiserver_flowcontrol_dispatched_requests_total"
_REJECTED = "apiserver_flowcontrol_rejected_requests_total"
_WAITED = "apiserver_flowcontrol_request_wait_duration_seconds_sum"
_COUNTERS = (SeriesFilter(_SERVED), SeriesFilter(_REJECTED), SeriesFilter(_WAITED, "execute", "true"))
_LEFT_THE_QUEUE = ("time-out", "cancelled")
_SEAT_TOTAL = [
    SeriesFilter(f"apiserver_flowcontrol_{limit}_limit_seats", "priority_level", "catch-all")
    for limit in ("nominal", "upper")
]


class ClientProcess:
    """Clients in a process of their own, so that they can exit as real ones do."""

    def __init__(self, server, clients, seconds):
        address = SimpleNamespace(url=server.url, ca_file=server.ca_file, tokens=server.tokens)
        context = multiprocessing.get_context("spawn")
        self._pipe, other_end = context.Pipe()
        self.process = context.Process(target=_send, args=(other_end, address, clients, seconds))
        self.process.start()
        other_end.close()
        self._pipe.recv()

    def begin(self):
        self._pipe.send("begin")

    def kill(self):
        self.process.kill()
        self.process.join()


def _send(pipe, address, clients, seconds):
    pipe.send("ready")
    pipe.recv()
    senders = Clients(address, threading.Event(), time.monotonic() + seconds)
    for client in clients:
        senders.start(client, random.Random(client.user))
    senders.close()


class Run:
    """One run of a scenario: `prepare`, then `play`."""

    def __init__(self, scenario, manifests, delay):
        self.scenario, self.manifests, self.delay = scenario, manifests, delay
        self.stack = ExitStack()
        self.servers = []
        self.controllers = []

    def prepare(self):
        scenario = self.scenario
        for _ in range(scenario.replicas):
            beside = self.servers[0] if self.servers else None
            server = Server(
                _COUNT_OFTEN,
                version=scenario.version,
                seats=scenario.seats,
                audit_policy=POLICY,
                beside=beside,
            )
            self.servers.append(self.stack.enter_context(server))
        server = self.servers[0]
        self.stage = Incident("recording", server, random.Random(1), MOST_SECONDS, self.stack)
        self.stack.callback(self.stage.over.set)
        put(server, *self.manifests)
        for store in scenario.stores:
            self.stage.store(*store)
            for number in range(min(3, store.objects)):
                server.call("PATCH", f"{store.path}/item-{number}", {"metadata": {"labels": {"due": "yes"}}})
        if scenario.rollouts:
            self.stage.slow_webhook("policy.example.com", "pods", scenario.rollouts.webhook_seconds)
            self.controllers.append(controllers.controller_manager(server))
            self.stack.callback(self.controllers[0].stop)
            controllers.wait_for_lease(server, "kube-system", "kube-controller-manager")
        self.loads = [self.stack.enter_context(Load(server)) for server in self.servers if scenario.flows]
        self.clients = self._start_process(scenario.clients)
        self.quitters = self._start_process(scenario.quitters)
        time.sleep(SETTLE_SECONDS)

    def _start_process(self, clients):
        if not clients:
            return None
        process = ClientProcess(self.servers[0], clients, self.scenario.seconds)
        self.stack.callback(process.kill)
        return process

    def play(self):
        time.sleep(self.delay)
        for controller in self.controllers:
            controller.keep_running()
            assert not controller.restarts, "the controller manager lost its lease: the machine is too busy"
        first_pages = self._metrics_pages()
        offsets = [server.audit_log.stat().st_size for server in self.servers]
        self._send_load()
        self.load_average = round(os.getloadavg()[0], 1)
        wait_until(self._drained, "empty queues", interval=0.5)
        self.logs = [
            server.audit_log.read_bytes()[offset:]
            for server, offset in zip(self.servers, offsets, strict=True)
        ]
        last_pages = self._metrics_pages()
        self.seen = summary(counts(last_pages) - counts(first_pages))
        self.page = last_pages[0]
        self.objects = list(snapshot(self.servers[0]).values())
        self.version = self.servers[0].call("GET", "/version")

    def _send_load(self):
        scenario = self.scenario
        end = time.monotonic() + scenario.seconds
        with ThreadPoolExecutor() as pool:
            flows = [
                pool.submit(load.run, scenario.flows, scenario.seconds, seed)
                for seed, load in enumerate(self.loads, 1)
            ]
            for process in filter(None, (self.clients, self.quitters)):
                process.begin()
            if scenario.rollouts:
                self.stage.rollouts(
                    "shop", scenario.rollouts.deployments, scenario.rollouts.replicas, pause=3
                )
            if self.quitters:
                time.sleep(scenario.quit_after)
                self.quitters.kill()
            time.sleep(max(0, end - time.monotonic()))
            self.stage.over.set()
            for controller in self.controllers:
                controller.stop()
            for sent in flows:
                sent.result()
        if self.clients:
            self.clients.process.join()
            assert self.clients.process.exitcode == 0

    def _drained(self):
        dump = "/debug/api_priority_and_fairness/dump_priority_levels"
        lines = [
            line for server in self.servers for line in server.request("GET", dump).data.splitlines()[1:]
        ]
        idle = [line.split(b",")[2].strip() == b"true" for line in lines if not line.startswith(b"exempt")]
        return all(idle)

    def _metrics_pages(self):
        return [server.request("GET", "/metrics").data for server in self.servers]


def counts(pages):
    """By schema and metric, over all servers."""
    totals = Counter()
    for page in pages:
        for sample in read_samples(page, _COUNTERS):
            totals[sample.labels["flow_schema"], sample.name] += sample.value
            if sample.labels.get("reason") in _LEFT_THE_QUEUE:
                totals[sample.labels["flow_schema"], "left"] += sample.value
    return totals


def summary(increases):
    """By schema. As in the log, a request is rejected if its client hung up while it was queued."""
    by_schema = defaultdict(Counter)
    for (schema, metric), increase in increases.items():
        by_schema[schema][metric] = increase
    return {
        schema: {
            "total": int(counted[_SERVED] + counted[_REJECTED]),
            "served": int(counted[_SERVED]),
            "rejected": int(counted[_REJECTED]),
            "meanWaitSeconds": _mean_wait(counted),
        }
        for schema, counted in sorted(by_schema.items())
        if schema != "exempt"
    }


def _mean_wait(counted):
    """Of served requests. Unknown once one has left the queue unserved, as the server's sum has its wait too."""
    if counted["left"] or not counted[_SERVED]:
        return None
    return round(counted[_WAITED] / counted[_SERVED], 3)


def trimmed(line):
    """Random identifiers would triple the size of the compressed log."""
    event = json.loads(line)
    event.pop("sourceIPs", None)
    event["auditID"] = event["auditID"][:8]
    for key in ("uid", "extra"):
        event["user"].pop(key, None)
    annotations = event.get("annotations", {})
    event["annotations"] = {
        key: text for key, text in annotations.items() if key.startswith(_KEPT_ANNOTATIONS)
    }
    return json.dumps(event, separators=(",", ":")) + "\n"


def write_objects(path, objects):
    def essence(item):
        metadata = {key: item["metadata"][key] for key in ("name", "annotations") if key in item["metadata"]}
        return {key: item[key] for key in ("apiVersion", "kind", "spec")} | {"metadata": metadata}

    path.write_text("".join(f"---\n{json.dumps(essence(item))}\n" for item in objects))


def write_capture(folder, run):
    """What `--from FOLDER` reads."""
    folder.mkdir(parents=True, exist_ok=True)
    write_objects(folder / "dump.yaml", run.objects)
    (folder / "version.json").write_text(json.dumps(run.version, indent=2) + "\n")
    wanted = [*_SEAT_TOTAL, *WORK_SERIES]
    names = tuple(series.name.encode() for series in wanted)
    lines = [line for line in run.page.splitlines() if line.startswith(names) and read_samples(line, wanted)]
    (folder / "metrics.prom").write_bytes(b"\n".join(lines) + b"\n")


def write_recording(folder, scenario, runs):
    before = runs["before"]
    write_capture(folder / "capture", before)
    for replica, log in enumerate(before.logs):
        text = "".join(map(trimmed, log.splitlines()))
        name = f"audit-before{f'-{replica + 1}' if replica else ''}.log.gz"
        (folder / name).write_bytes(gzip.compress(text.encode(), mtime=0))
    version = before.servers[0].api_version
    write_objects(folder / "config-after.yaml", [in_version(item, version) for item in scenario.change])
    observed = {
        "serverVersion": scenario.version,
        "serverLimit": scenario.seats,
        "about": scenario.about,
        "cores": os.cpu_count(),
        "loadAverage": {side: run.load_average for side, run in runs.items()},
    }
    observed |= {side: run.seen for side, run in runs.items()}
    (folder / "observed.json").write_text(json.dumps(observed, indent=2) + "\n")


def record(scenario, folder, lock=None):
    changed = scenario.before + scenario.change
    runs = {
        "before": Run(scenario, scenario.before, 0),
        "after": Run(scenario, changed, scenario.delay),
        "afterAgain": Run(scenario, changed, 2 * scenario.delay),
    }
    with ExitStack() as stack:
        for run in runs.values():
            stack.enter_context(run.stack)
        with ThreadPoolExecutor() as pool:
            list(pool.map(Run.prepare, runs.values()))
        if lock:
            fcntl.flock(stack.enter_context(open(lock, "a")), fcntl.LOCK_EX)
        with ThreadPoolExecutor(1 if scenario.cpu_bound else len(runs)) as pool:
            list(pool.map(Run.play, runs.values()))
    write_recording(folder, scenario, runs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("scenarios", nargs="+", choices=SCENARIOS)
    parser.add_argument(
        "--lock", help="a file to lock while the load runs, to take turns with other timed work"
    )
    options = parser.parse_args()
    for name in options.scenarios:
        record(SCENARIOS[name], options.folder / name, options.lock)
