"""The incidents. Each script starts its load, waits for the trouble to begin, and yields the truth."""

import json
from collections.abc import Callable
from importlib.resources import files
from typing import NamedTuple

from tests.harness.incidents.clients import Client
from tests.harness.incidents.stage import Truth
from tests.harness.objects import account, group, level, put, rule, schema

# Large enough that a slow reader keeps the server waiting.
LARGE = 250_000


class Script(NamedTuple):
    play: Callable
    seats: int


SCRIPTS = {}


def script(seats):
    def register(play):
        SCRIPTS[play.__name__.replace("_", "-")] = Script(play, seats)
        return play

    return register


def robot(namespace, name):
    return f"system:serviceaccount:{namespace}:{name}"


def team_level(stage, name, shares, queuing, by="ByUser", **limited):
    """A level for the service accounts of the namespace `name`. It cannot borrow, unless told to."""
    subjects = group(f"system:serviceaccounts:{name}")
    limited = {"borrowingLimitPercent": 0} | limited
    put(
        stage.server, level(name, shares, queuing, **limited), schema(name, name, 2000, rule(subjects), by=by)
    )


def _storm(stage, culprit, victims, path, rate):
    """The victims read one object in the namespace that the culprit lists."""
    stage.send(Client(culprit, f"{path}?timeout=4s", rate=rate, hold=0.8))
    stage.send(*(Client(victim, f"{path}/item-0?timeout=4s", rate=2) for victim in victims))


@script(seats=40)
def flood(stage):
    """One client polls a LIST without a pause. Two others share its queues, and are rejected with it."""
    put(stage.server, *json.loads(files("kubectl_apf.config").joinpath("stock/vke.json").read_text()))
    path = stage.store("reports", "configmaps", 1, LARGE)
    culprit = robot("kube-system", "report-exporter")
    victims = (robot("kube-system", "cert-rotator"), robot("kube-system", "node-labeller"))
    # The stock schema for kube-system's accounts tells flows apart by namespace, not by user.
    stage.send(Client(culprit, f"{path}?timeout=4s", rate=stage.draws.uniform(24, 30), hold=2))
    stage.send(*(Client(victim, f"{path}/item-0?timeout=4s", rate=2) for victim in victims))
    stage.send(
        Client(robot("demo-namespace", "demo-service-account"), f"{path}/item-0", rate=2, hold=0.2),
        Client("ann", f"{path}/item-0", rate=1, hold=0.1),
        Client("system:node:worker-1", f"{path}/item-0", rate=1, hold=0.1, groups=("system:nodes",)),
    )
    stage.wait_for_429(victims[0])
    yield Truth("flood", "workload-high", culprit, victims)


@script(seats=100)
def relist_storm(stage):
    """A DaemonSet's pods all list again and again, each as soon as it has an answer or a 429."""
    team_level(stage, "agents", 30, (16, 4, 10), by="ByNamespace")
    path = stage.store("agents", "configmaps", 25, LARGE // 25, priced=True)
    culprit, victims = robot("agents", "log-agent"), (robot("agents", "dashboard"), robot("agents", "backup"))
    stage.send(
        Client(culprit, f"{path}?timeout=4s", workers=stage.draws.randint(40, 60), hold=0.5, pause=0.3)
    )
    stage.send(*(Client(victim, f"{path}/item-0?timeout=4s", rate=2) for victim in victims))
    stage.wait_for_429(victims[0])
    yield Truth("flood", "agents", culprit, victims)


@script(seats=20)
def slow_webhook(stage):
    """An admission webhook takes about a second over each pod, during ordinary rollouts."""
    stage.slow_webhook("policy.example.com", "pods", stage.draws.uniform(1, 1.4))
    stage.control_plane()
    stage.rollouts("shop", 5, stage.draws.randint(40, 60), pause=3)
    stage.wait_for_queue("workload-high", 10)
    victims = (robot("kube-system", "replicaset-controller"),)
    yield Truth("slow-dependency", "workload-high", None, victims, "policy.example.com")


@script(seats=40)
def stuck_webhook(stage):
    """An admission webhook never answers, so each write holds its seat until the review times out."""
    team_level(stage, "apps", 30, (16, 4, 10))
    path = stage.store("apps", "configmaps", 1, 100)
    stage.slow_webhook("scanner.example.com", "configmaps", 30, timeout=stage.draws.randint(7, 9))
    writers = tuple(robot("apps", f"writer-{number}") for number in range(3))
    body = {"metadata": {"name": "new"}}
    stage.send(*(Client(writer, f"{path}?dryRun=All&timeout=20s", rate=0.7, body=body) for writer in writers))
    stage.wait_for(lambda: any(outcome.status == 429 for outcome in stage.outcomes()), "a 429")
    yield Truth("stuck", "apps", None, writers, "scanner.example.com")


def _wide_lists(stage, shares):
    team_level(stage, "reporting", shares, None)
    path = stage.store("reporting", "secrets", 3, 99_000)
    # A LIST of one namespace is priced by the objects of all.
    stage.store("archive", "secrets", stage.draws.randint(37, 43), 99_000, priced=True)
    culprit = robot("reporting", "inventory")
    stage.send(Client(culprit, path, rate=3, hold=1))
    stage.wait_for_429(culprit)
    return Truth("wide-requests", "reporting", culprit)


@script(seats=600)
def wide_lists(stage):
    """Three LISTs a second, of about 43 seats each, reach a level of 117 seats that has no queue."""
    yield _wide_lists(stage, 59)


@script(seats=40)
def lent_seats(stage):
    """An idle tenant's level has lent all its seats, so its first GETs wait. It is over within 10 s."""
    path = stage.store("tenant", "configmaps", 1, 100)
    team_level(stage, "tenant", stage.draws.randint(20, 40), (16, 4, 50), lendablePercent=100)
    # A client that the other levels can serve. Its load shows each adjustment of the limits.
    stage.send(Client(robot("default", "poller"), f"{path}/item-0", rate=5))

    def adjustment():
        return stage.level_metric("demand_seats_smoothed", "workload-low")

    last = adjustment()
    stage.wait_for(
        lambda: adjustment() != last and not stage.level_metric("current_limit_seats", "tenant"), "lending"
    )
    victim = robot("tenant", "app")
    stage.send(Client(victim, f"{path}/item-0", workers=1, pause=1))
    stage.wait_for_queue("tenant", 1)
    yield Truth("lent-seats", "tenant", None, (victim,))


@script(seats=60)
def lost_lease(stage):
    """A real controller shares its queues with a flood, cannot renew its lease, and restarts."""
    team_level(stage, "operators", 30, (16, 2, 50), by="ByNamespace")
    path = stage.store("operators", "configmaps", 1, LARGE)
    stage.leader("operators", "db-operator")
    culprit, victim = robot("operators", "crawler"), robot("operators", "db-operator")
    stage.send(Client(culprit, path, workers=stage.draws.randint(45, 60), hold=0.5))
    stage.wait_for(lambda: stage.operator.restarts, "a lost lease")
    yield Truth("flood", "operators", culprit, (victim,), lease_holders=(victim,))


@script(seats=40)
def contained(stage):
    """A flood that has been isolated: only its own client is still rejected."""
    path = stage.store("reports", "configmaps", 1, LARGE)
    culprit = robot("reports", "exporter")
    fence = schema("exporter", "exporter", 2000, rule(account("reports", "exporter")))
    put(stage.server, level("exporter", 10, (16, 4, 10), borrowingLimitPercent=0), fence)
    _storm(stage, culprit, [robot("reports", "viewer")], path, stage.draws.uniform(10, 20))
    stage.wait_for_429(culprit)
    yield Truth("contained", "exporter", culprit)


@script(seats=60)
def long_queue(stage):
    """One client's many workers keep about 42 requests queued. Nothing is rejected."""
    team_level(stage, "batch", 20, (16, 4, 50), by="ByNamespace")
    path = stage.store("batch", "configmaps", 1, LARGE)
    culprit, victim = robot("batch", "indexer"), robot("batch", "status-page")
    stage.send(Client(culprit, f"{path}/item-0", workers=stage.draws.randint(44, 50), hold=0.3))
    stage.send(Client(victim, f"{path}/item-0", rate=1))
    stage.wait_for_queue("batch", 35)
    yield Truth("flood", "batch", culprit, (victim,))


def _exempt_client(stage):
    path = stage.store("archive", "secrets", 10, 99_000, priced=True)
    workers = stage.draws.randint(6, 8)
    stage.send(Client("backup", path, workers=workers, hold=3, pause=0, groups=("system:masters",)))
    stage.wait_for(lambda: stage.level_metric("current_limit_seats", "workload-low") <= 2, "the squeeze")


@script(seats=40)
def exempt_load(stage):
    """A client in system:masters holds 60 seats of 40. workload-low is squeezed from 17 to 2, and rejects."""
    path = stage.store("shop", "configmaps", 1, LARGE)
    _exempt_client(stage)
    victims = tuple(robot("shop", name) for name in ("cart", "search", "stock"))
    stage.send(*(Client(victim, f"{path}/item-0?timeout=4s", rate=4, hold=0.4) for victim in victims))
    stage.wait_for_429(victims[0])
    yield Truth("exempt-load", "workload-low", "backup", victims)


@script(seats=40)
def exempt_squeeze(stage):
    """The same exempt client, while workload-low has so little to do that nobody waits yet."""
    path = stage.store("shop", "configmaps", 1, 100)
    stage.send(Client(robot("shop", "cart"), f"{path}/item-0", rate=2))
    _exempt_client(stage)
    yield Truth("exempt-load", "workload-low", "backup", throttled=False)


def _small_level(stage, shares):
    team_level(stage, "apps", shares, (16, 4, 10))
    path = stage.store("apps", "configmaps", 1, LARGE)
    users = tuple(robot("apps", f"app-{number}") for number in range(stage.draws.randint(6, 8)))
    stage.send(
        *(Client(user, f"{path}/item-0?timeout=4s", rate=32 / len(users), hold=0.25) for user in users)
    )
    stage.wait_for(lambda: sum(outcome.status == 429 for outcome in stage.outcomes()) > 5, "429s")
    return Truth("too-small", "apps", None, users)


@script(seats=200)
def too_small(stage):
    """Several modest clients share a level of three seats that cannot borrow."""
    yield _small_level(stage, 3)


@script(seats=100)
def bursts(stage):
    """A job sends a burst every three seconds to a level with short queues, which is idle in between."""
    team_level(stage, "jobs", 12, (8, 2, 3))
    path = stage.store("jobs", "configmaps", 1, LARGE)
    culprit = robot("jobs", "cron")
    stage.send(Client(culprit, f"{path}/item-0", burst=stage.draws.randint(22, 30), pause=3, hold=0.1))
    stage.wait_for_429(culprit)
    yield Truth("bursts", "jobs", culprit)


@script(seats=600)
def healthy(stage):
    """Rollouts by the real controllers, and clients that list and get. There are seats for all."""
    path = stage.store("shop", "configmaps", 25, LARGE // 25)
    stage.control_plane()
    stage.rollouts("shop", 3, stage.draws.randint(5, 10), pause=2)
    stage.send(
        Client(robot("shop", "exporter"), path, rate=stage.draws.uniform(3, 6), hold=0.5),
        Client(robot("shop", "cart"), f"{path}/item-0", rate=10),
        Client("ann", path, rate=1),
    )
    stage.wait_for(lambda: len(stage.outcomes()) > 20, "traffic")
    yield from ()


@script(seats=600)
def two_causes(stage):
    """Wide LISTs overflow one level, while a slow webhook fills another."""
    yield _wide_lists(stage, 59)
    team_level(stage, "apps", 2, (16, 4, 10))
    path = stage.store("apps", "configmaps", 1, 100)
    stage.slow_webhook("policy.example.com", "configmaps", stage.draws.uniform(0.8, 1.2))
    writers = tuple(robot("apps", f"writer-{number}") for number in range(3))
    body = {"metadata": {"name": "new"}}
    stage.send(*(Client(writer, f"{path}?dryRun=All&timeout=4s", rate=3, body=body) for writer in writers))
    stage.wait_for_429(writers[0])
    yield Truth("slow-dependency", "apps", None, writers, "policy.example.com")


@script(seats=60)
def slow_etcd(stage):
    """etcd stalls for most of every second, under ordinary reads."""
    team_level(stage, "apps", 15, (16, 4, 10))
    path = stage.store("apps", "configmaps", 1, 100)
    users = tuple(robot("apps", f"app-{number}") for number in range(4))
    stage.send(*(Client(user, f"{path}/item-0?timeout=4s", workers=20, pause=0.2) for user in users))
    stage.stall_etcd(stage.draws.uniform(0.8, 1.0))
    stage.wait_for_queue("apps", 8)
    yield Truth("slow-dependency", "apps", None, users, "etcd")


@script(seats=60)
def slow_aggregated_api(stage):
    """A metrics API takes over a second to answer its autoscalers, and a dashboard waits behind them."""
    team_level(stage, "apps", 20, (16, 4, 10), by="ByNamespace")
    path = stage.store("apps", "configmaps", 1, 100, priced=True)
    stage.slow_api("metrics.example.com", stage.draws.uniform(1.2, 1.8))
    scalers, dashboard = (
        tuple(robot("apps", f"scaler-{number}") for number in range(2)),
        robot("apps", "dashboard"),
    )
    pods = "/apis/metrics.example.com/v1/namespaces/apps/pods?timeout=8s"
    stage.send(*(Client(scaler, pods, rate=3) for scaler in scalers))
    stage.send(Client(dashboard, f"{path}/item-0?timeout=8s", rate=2))
    stage.wait_for_429(scalers[0])
    yield Truth("slow-dependency", "apps", None, (*scalers, dashboard), "metrics.example.com")


@script(seats=100)
def starved_heartbeats(stage):
    """A schema for an edge site also takes its nodes, whose leases then wait behind one client's flood."""
    edge = schema("edge", "edge", 300, rule(group("edge")), by=None)
    put(stage.server, level("edge", 15, (8, 2, 50), borrowingLimitPercent=0), edge)
    path = stage.store("edge", "configmaps", 1, LARGE)
    leases = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
    nodes = tuple(f"system:node:edge-{number}" for number in range(3))
    for node in nodes:
        name = node.rpartition(":")[2]
        stage.server.call("POST", leases, {"metadata": {"name": name}})
        stage.send(
            Client(node, f"{leases}/{name}?timeout=4s", workers=1, pause=2, groups=("edge", "system:nodes"))
        )
    stage.send(
        Client("sync", f"{path}/item-0", workers=stage.draws.randint(25, 35), hold=0.4, groups=("edge",))
    )
    stage.wait_for_429(nodes[0])
    yield Truth("flood", "edge", "sync", nodes, lease_holders=nodes)
