"""The loads and changes that benchmarks/recorder.py runs on real servers."""

from typing import NamedTuple

from kubectl_apf.flowcontrol.objects import AUTOUPDATE
from tests.harness.incidents.catalog import robot
from tests.harness.incidents.clients import Client
from tests.harness.load import Flow
from tests.harness.objects import account, group, level, rule, schema, user

EXPORTER = "system:serviceaccount:batch:exporter"
INDEXER = "system:serviceaccount:batch:indexer"
OPERATOR = "system:serviceaccount:apps:operator"


class Store(NamedTuple):
    """Objects named item-0 and so on. The first three have the label `due`."""

    namespace: str
    resource: str
    objects: int
    size: int

    @property
    def path(self):
        return f"/api/v1/namespaces/{self.namespace}/{self.resource}"


class Rollouts(NamedTuple):
    """The real controller manager creates pods, over each of which a webhook takes `webhook_seconds`."""

    deployments: int
    replicas: int
    webhook_seconds: float


class Scenario(NamedTuple):
    about: str
    flows: list[Flow]
    """Writes that a sleeping webhook holds in their seats."""
    before: list[dict]
    change: list[dict]
    version: str = "1.34.3"
    seconds: float = 40
    seats: int = 40
    replicas: int = 1
    """Each gets all of the flows, from a seed of its own."""
    delay: float = 0
    """Each run starts this much later than the last, to meet the ten-second adjustments at another moment."""
    stores: tuple[Store, ...] = ()
    clients: tuple[Client, ...] = ()
    quitters: tuple[Client, ...] = ()
    """Their process is killed after `quit_after` seconds, with whatever it has queued."""
    quit_after: float = 0
    rollouts: Rollouts | None = None
    cpu_bound: bool = False
    """The runs take turns, where others run side by side."""


def fixed(name, shares, queuing):
    body = level(name, shares, queuing, borrowingLimitPercent=0)
    # Applied to a Queue level, a manifest must remove its queues.
    body["spec"]["limited"]["limitResponse"].setdefault("queuing", None)
    return body


def route(name, to, precedence, account_name=None):
    return schema(name, to, precedence, rule(account("batch", account_name or name)))


def varied(who, **fields):
    return Flow(who, varied=True, **fields)


def incident(about, before, change, seconds=20, **fields):
    return Scenario(about, [], before, change, seconds=seconds, **fields)


def team(namespace, by="ByUser"):
    """Sends a namespace's service accounts to the level of the same name."""
    return schema(namespace, namespace, 2000, rule(group(f"system:serviceaccounts:{namespace}")), by=by)


def own_schema(namespace, name):
    """Sends one service account to the level of its name."""
    return schema(name, name, 500, rule(account(namespace, name)))


def reader(name, store, timeout="4s", **fields):
    return Client(robot(store.namespace, name), f"{store.path}/item-0?timeout={timeout}", **fields)


def lister(name, store, query, **fields):
    return Client(robot(store.namespace, name), f"{store.path}?{query}", **fields)


_EXPORTER = route("exporter", "batch", 500)
_SPLIT = Scenario(
    "1.2 s and 60 ms clients split into two levels",
    [varied(EXPORTER, rate=6, hold=1.2, timeout="12s"), varied(INDEXER, rate=25, hold=0.06, timeout="12s")],
    [
        fixed("batch", 35, (16, 2, 5)),
        route("slow", "batch", 500, "exporter"),
        route("fast", "batch", 501, "indexer"),
    ],
    [fixed("batch", 50, (16, 2, 5)), fixed("quick", 15, (16, 2, 5)), route("fast", "quick", 501, "indexer")],
)

_MANY_SECRETS = Store("agents", "secrets", 800, 1000)
_STORM = {
    "seconds": 15,
    "seats": 60,
    "cpu_bound": True,
    "stores": (_MANY_SECRETS,),
    "clients": (
        lister("scanner", _MANY_SECRETS, "timeout=12s", workers=150, pause=1),
        reader("dashboard", _MANY_SECRETS, rate=5),
    ),
}
_MANY_CONFIGMAPS = Store("sync", "configmaps", 500, 3000)
_CATALOG = Store("catalog", "configmaps", 2000, 1500)
_LARGE_SECRETS = Store("reporting", "secrets", 43, 99_000)
# A selector lowers the size of the answer, and not the price.
_DUE = "labelSelector=due"
# Too large for the kernel to buffer even on a busy machine, so that a slow reader keeps its seat.
_UNBUFFERED = 500_000
_OPERATORS = Store("operators", "configmaps", 1, _UNBUFFERED)
_REPORTS = Store("reports", "configmaps", 1, _UNBUFFERED)
_TENANT = Store("tenant", "configmaps", 1, _UNBUFFERED)
_REPLICA_SETS = own_schema("kube-system", "replicaset-controller")

_BACKUPS = Store("backup", "configmaps", 28, 90_000)
_BILLING = Store("billing", "configmaps", 1, _UNBUFFERED)
_ADDONS = Store("kube-system", "configmaps", 1, _UNBUFFERED)
_VAULT = Store("vault", "secrets", 3000, 1000)

SCENARIOS = {
    "storm-isolated": incident(
        "a CPU-bound LIST storm leaves workload-low, which borrows, for a capped level",
        [],
        [fixed("scanner", 10, (16, 4, 10)), own_schema("agents", "scanner")],
        **_STORM,
    ),
    "storm-more-shares": incident(
        "a CPU-bound LIST storm in a capped level, shares 15 to 150",
        [fixed("scanner", 15, (16, 4, 15)), own_schema("agents", "scanner")],
        [fixed("scanner", 150, (16, 4, 15))],
        **_STORM,
    ),
    "storm-fewer-shares": incident(
        "a CPU-bound storm of ConfigMap LISTs in a Reject level, shares 200 to 40",
        [fixed("sync", 200, None), team("sync")],
        [fixed("sync", 40, None)],
        seconds=15,
        seats=300,
        cpu_bound=True,
        stores=(_MANY_CONFIGMAPS,),
        clients=(
            lister("mirror", _MANY_CONFIGMAPS, "timeout=20s", workers=40, pause=1),
            reader("status", _MANY_CONFIGMAPS, rate=4),
        ),
    ),
    "storm-capped": incident(
        "a CPU-bound storm of ConfigMap LISTs in a Queue level that borrows is capped",
        [level("sync", 30, (32, 4, 12)), team("sync")],
        [fixed("sync", 12, (32, 4, 12))],
        seconds=15,
        seats=80,
        cpu_bound=True,
        stores=(_MANY_CONFIGMAPS,),
        clients=(
            lister("mirror", _MANY_CONFIGMAPS, "timeout=20s", workers=100, pause=1),
            reader("status", _MANY_CONFIGMAPS, rate=4),
        ),
    ),
    "storm-to-reject": incident(
        "a CPU-bound storm loses its queues",
        [fixed("catalog", 60, (16, 4, 20)), team("catalog")],
        [fixed("catalog", 60, None)],
        seconds=20,
        seats=100,
        cpu_bound=True,
        stores=(_CATALOG,),
        clients=(
            lister("search", _CATALOG, "timeout=40s", workers=30, pause=0.4),
            reader("web", _CATALOG, rate=5),
        ),
    ),
    "wide-reject": incident(
        "LISTs of 43 objects of 99 kB in a Reject level, shares 59 to 120",
        [fixed("reporting", 59, None), team("reporting")],
        [fixed("reporting", 120, None)],
        seconds=25,
        seats=600,
        stores=(_LARGE_SECRETS,),
        clients=(lister("inventory", _LARGE_SECRETS, _DUE, rate=4, hold=1),),
    ),
    "wide-queue": incident(
        "the same LISTs in a Queue level, shares 20 to 60, which also raises their price",
        [fixed("reporting", 20, (16, 2, 4)), team("reporting")],
        [fixed("reporting", 60, (16, 2, 4))],
        seats=600,
        stores=(_LARGE_SECRETS,),
        clients=(
            lister("inventory", _LARGE_SECRETS, _DUE, rate=6, hold=1.5),
            reader("viewer", _LARGE_SECRETS, rate=4),
        ),
    ),
    "starved": incident(
        "a light client that shares its queues with a flood gets a level of 5 shares",
        [fixed("operators", 30, (16, 2, 20)), team("operators", by="ByNamespace")],
        [level("db-operator", 5), own_schema("operators", "db-operator")],
        stores=(_OPERATORS,),
        clients=(
            reader("crawler", _OPERATORS, "60s", workers=36, hold=1, pause=0.3),
            reader("db-operator", _OPERATORS, rate=2),
        ),
    ),
    "flooder-exits": incident(
        "a flooder exits with requests queued, and is then isolated",
        [fixed("reports", 40, (16, 4, 25)), team("reports", by="ByNamespace")],
        [fixed("exporter", 10, (16, 4, 10)), own_schema("reports", "exporter")],
        stores=(_REPORTS,),
        clients=(reader("viewer", _REPORTS, rate=4, hold=0.1),),
        quitters=(reader("exporter", _REPORTS, "60s", workers=60, hold=0.8, pause=1),),
        quit_after=14,
    ),
    "slow-rollout": incident(
        "real controllers create pods through a slow webhook, shares 20 to 70",
        [fixed("replicaset-controller", 20, (8, 2, 4)), _REPLICA_SETS],
        [fixed("replicaset-controller", 70, (8, 2, 4))],
        seconds=25,
        rollouts=Rollouts(5, 40, webhook_seconds=1),
    ),
    "lent": incident(
        "a level that has lent all its seats when its load begins lends none",
        [level("tenant", 50, (16, 4, 10), lendablePercent=100), team("tenant")],
        [level("tenant", 50, (16, 4, 10), lendablePercent=0)],
        seconds=25,
        delay=3,
        stores=(_TENANT,),
        clients=(
            reader("app", _TENANT, rate=8, hold=0.4),
            Client(robot("default", "poller"), f"{_TENANT.path}/item-0?timeout=4s", rate=12, hold=1.5),
        ),
    ),
    "lending": Scenario(
        "a capped level may borrow",
        [
            varied(EXPORTER, rate=22, hold=0.7, timeout="12s"),
            varied(OPERATOR, rate=18, hold=0.8, timeout="12s"),
        ],
        [fixed("batch", 30, (16, 4, 10)), _EXPORTER],
        [level("batch", 30, (16, 4, 10), borrowingLimitPercent=None)],
        seconds=60,
    ),
    "webhook-slows": Scenario(
        "a webhook turns slow under steady traffic, shares 25 to 60",
        [varied(EXPORTER, rate=16, hold=0.05, stop=30), varied(EXPORTER, rate=16, hold=0.5, start=30)],
        [fixed("batch", 25, (16, 2, 8)), _EXPORTER],
        [fixed("batch", 60, (16, 2, 8))],
        seconds=50,
    ),
    "reject": Scenario(
        "a Reject level, shares 20 to 50",
        [varied(EXPORTER, rate=20, hold=0.3)],
        [fixed("batch", 20, None), _EXPORTER],
        [fixed("batch", 50, None)],
    ),
    "retries": Scenario(
        "a client that retries, shares 20 to 40",
        [varied(EXPORTER, rate=16, hold=0.4, retries=3)],
        [fixed("batch", 20, (16, 2, 5)), _EXPORTER],
        [fixed("batch", 40, (16, 2, 5))],
    ),
    "split": _SPLIT,
    "split-annotated": _SPLIT._replace(about="the same with latency annotations", version="1.33.4"),
    "workers": Scenario(
        "30 closed-loop workers, shares 20 to 50",
        [varied(EXPORTER, workers=30, hold=0.3, pause=0.5)],
        [fixed("batch", 20, (16, 2, 8)), _EXPORTER],
        [fixed("batch", 50, (16, 2, 8))],
    ),
    "one-queue": Scenario(
        "one queue becomes 32",
        [Flow("alice", rate=20, hold=0.3), Flow("bob", rate=3, hold=0.2)],
        [
            level("people", 25, (1, 1, 20)),
            schema("alice", "people", 500, rule(user("alice"))),
            schema("bob", "people", 501, rule(user("bob"))),
        ],
        [level("people", 25, (32, 2, 10))],
        version="1.25.3",
    ),
    "replicas": Scenario(
        "two API servers, shares 20 to 35",
        [varied(EXPORTER, rate=14, hold=0.4)],
        [fixed("batch", 20, (16, 2, 5)), _EXPORTER],
        [fixed("batch", 35, (16, 2, 5))],
        replicas=2,
    ),
    "isolation": Scenario(
        "a noisy client leaves workload-low, which borrows, for a capped level",
        [
            varied(EXPORTER, rate=45, hold=0.7, timeout="8s"),
            varied(OPERATOR, rate=30, hold=0.3, timeout="2s"),
            varied("alice", rate=8, hold=0.5, timeout="4s", start=20),
        ],
        [],
        [fixed("batch", 40, (64, 6, 50)), _EXPORTER],
        version="1.31.4",
        seconds=60,
        delay=4,
    ),
    "bursts": Scenario(
        "a Reject level gets queues, under bursts from a client that retries",
        [
            Flow(EXPORTER, rate=6, hold=0.4, retries=2),
            Flow(EXPORTER, rate=40, hold=0.4, retries=2, start=10, stop=13),
            Flow(EXPORTER, rate=40, hold=0.4, retries=2, start=35, stop=39),
            varied(INDEXER, rate=5, hold=0.2),
        ],
        [fixed("batch", 35, None), _EXPORTER, route("indexer", "batch", 501)],
        [fixed("batch", 35, (16, 4, 10))],
        version="1.29.4",
        seconds=60,
        delay=4,
    ),
    "transfer": Scenario(
        "shares move from a calm level to an overloaded one, 100 seats",
        [varied(EXPORTER, rate=35, hold=0.5), varied(INDEXER, rate=20, hold=0.6, timeout="4s")],
        [
            fixed("batch", 30, (32, 3, 6)),
            fixed("index", 55, (32, 3, 20)),
            _EXPORTER,
            route("indexer", "index", 501),
        ],
        [fixed("batch", 52, (32, 3, 6)), fixed("index", 33, (32, 3, 20))],
        seconds=60,
        seats=100,
        delay=4,
    ),
    "hoarding": Scenario(
        "workload-low lends 30% where it lent 90%, so global-default borrows less",
        [
            varied("alice", rate=30, hold=0.6, timeout="8s"),
            varied("bob", rate=4, hold=0.3, timeout="8s"),
            varied(OPERATOR, rate=6, hold=0.4, start=15),
        ],
        [],
        [level("workload-low", 100, (128, 6, 50), {AUTOUPDATE: "false"}, lendablePercent=30)],
        seconds=60,
        delay=4,
    ),
    "wide-gets-queues": incident(
        "a Reject level with wide LISTs and light GETs gets queues",
        [fixed("backup", 45, None), team("backup")],
        [fixed("backup", 45, (16, 3, 3))],
        seconds=25,
        seats=400,
        stores=(_BACKUPS,),
        clients=(
            lister("snapshotter", _BACKUPS, _DUE, rate=6, hold=1.2),
            reader("monitor", _BACKUPS, rate=3),
        ),
    ),
    "rollout-beside-flood": incident(
        "a real controller shares its queues with a flooder that exits, and gets a level",
        [
            fixed("addons", 40, (8, 2, 10)),
            schema(
                "addons",
                "addons",
                600,
                rule([account("kube-system", name) for name in ("replicaset-controller", "collector")]),
                by=None,
            ),
        ],
        [fixed("replicaset-controller", 30, (16, 4, 20)), _REPLICA_SETS],
        seconds=25,
        seats=60,
        stores=(_ADDONS,),
        quitters=(reader("collector", _ADDONS, "60s", workers=45, hold=0.5, pause=0.7),),
        quit_after=18,
        rollouts=Rollouts(4, 25, webhook_seconds=0.3),
    ),
    "starved-slow": incident(
        "a starved client with slow reads gets a capped level of 10 shares",
        [fixed("billing", 45, (32, 3, 20)), team("billing", by="ByNamespace")],
        [fixed("invoicer", 10, (16, 4, 10)), own_schema("billing", "invoicer")],
        seconds=25,
        seats=50,
        stores=(_BILLING,),
        clients=(
            reader("importer", _BILLING, "20s", workers=55, hold=0.9, pause=0.3),
            reader("invoicer", _BILLING, "6s", rate=3, hold=0.5),
        ),
    ),
    "heavy-storm-isolated": incident(
        "350 workers list 3,000 secrets in workload-low, and get a capped level",
        [],
        [fixed("rotator", 25, (32, 6, 15)), own_schema("vault", "rotator")],
        seconds=25,
        seats=60,
        cpu_bound=True,
        stores=(_VAULT,),
        clients=(
            lister("rotator", _VAULT, "timeout=30s", workers=350, pause=1.5),
            reader("injector", _VAULT, rate=3),
        ),
    ),
    "open-storm-fewer-shares": incident(
        "CPU-bound LISTs come faster than they are served, whatever the answers, shares 120 to 20",
        [fixed("catalog", 120, (16, 4, 8)), team("catalog")],
        [fixed("catalog", 20, (16, 4, 8))],
        seconds=20,
        seats=100,
        cpu_bound=True,
        stores=(_CATALOG,),
        clients=(lister("search", _CATALOG, "timeout=16s", rate=45), reader("web", _CATALOG, rate=5)),
    ),
    "rollout-squeezed": incident(
        "a real controller that had no 429s loses most of its shares and its queue",
        [fixed("replicaset-controller", 150, (16, 4, 30)), _REPLICA_SETS],
        [fixed("replicaset-controller", 15, (4, 1, 3))],
        seconds=25,
        seats=60,
        rollouts=Rollouts(6, 30, webhook_seconds=0.5),
    ),
    "wide-exits": incident(
        "workers that read wide LISTs slowly exit with requests queued, shares 25 to 80",
        [fixed("backup", 25, (16, 3, 10)), team("backup")],
        [fixed("backup", 80, (16, 3, 10))],
        seconds=25,
        seats=300,
        stores=(_BACKUPS,),
        clients=(reader("monitor", _BACKUPS, rate=3),),
        quitters=(lister("snapshotter", _BACKUPS, _DUE, workers=40, hold=1, pause=0.5),),
        quit_after=17,
    ),
}

# The model was not adjusted to any of these. Once it is changed again, they belong above.
HELD_OUT = {
    "wide-fewer-shares": incident(
        "wide LISTs and light GETs in a Queue level, shares 90 to 30",
        [fixed("backup", 90, (16, 3, 5)), team("backup")],
        [fixed("backup", 30, (16, 3, 5))],
        seconds=25,
        seats=400,
        stores=(_BACKUPS,),
        clients=(lister("snapshotter", _BACKUPS, _DUE, rate=7, hold=1), reader("monitor", _BACKUPS, rate=4)),
    ),
    "rollout-gets-queues": incident(
        "a real controller in a Reject level gets queues, behind a slow webhook",
        [fixed("replicaset-controller", 25, None), _REPLICA_SETS],
        [fixed("replicaset-controller", 25, (8, 2, 6))],
        seconds=25,
        seats=60,
        rollouts=Rollouts(5, 30, webhook_seconds=0.6),
    ),
    "starved-own-flow": incident(
        "a light client shares one flow with a flood, until the schema tells users apart",
        [fixed("billing", 40, (32, 2, 12)), team("billing", by="ByNamespace")],
        [team("billing")],
        seconds=25,
        seats=50,
        stores=(_BILLING,),
        clients=(
            reader("importer", _BILLING, "20s", workers=48, hold=0.7, pause=0.6),
            reader("invoicer", _BILLING, "8s", rate=4, hold=0.2),
        ),
    ),
    "storm-shorter-queues": incident(
        "140 workers list 3,000 secrets at the CPU's limit, and their queues go from 25 to 8",
        [fixed("vault", 50, (16, 4, 25)), team("vault")],
        [fixed("vault", 50, (16, 4, 8))],
        seconds=25,
        seats=80,
        cpu_bound=True,
        stores=(_VAULT,),
        clients=(
            lister("rotator", _VAULT, "timeout=40s", workers=140, pause=1.2),
            reader("injector", _VAULT, rate=3),
        ),
    ),
    "exiting-flooder-more-shares": incident(
        "a flooder exits with requests queued, shares 20 to 55",
        [fixed("reports", 20, (16, 2, 15)), team("reports", by="ByNamespace")],
        [fixed("reports", 55, (16, 2, 15))],
        seconds=25,
        stores=(_REPORTS,),
        clients=(reader("viewer", _REPORTS, rate=5, hold=0.1),),
        quitters=(reader("exporter", _REPORTS, "60s", workers=50, hold=0.6, pause=0.8),),
        quit_after=16,
    ),
    "slow-spell": Scenario(
        "a webhook is slow for 20 s of a calm log, under a client that retries, shares 30 to 45",
        [
            varied(EXPORTER, rate=14, hold=0.03, retries=2, stop=80),
            varied(EXPORTER, rate=14, hold=0.8, retries=2, start=80, stop=100),
            varied(EXPORTER, rate=14, hold=0.03, retries=2, start=100),
        ],
        [fixed("batch", 30, (16, 2, 8)), _EXPORTER],
        [fixed("batch", 45, (16, 2, 8))],
        seconds=180,
    ),
}
SCENARIOS |= HELD_OUT
