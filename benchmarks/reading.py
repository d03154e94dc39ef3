"""get and explain, beside the kubectl commands that give the same answer."""

import sys
from pathlib import Path

from benchmarks.measure import compare
from benchmarks.settings import KINDS, OBJECTS, UIDS, live_settings
from tests.harness.plugin import APF

PEER = [sys.executable, str(Path(__file__).with_name("peers.py"))]
ACCOUNT = "demo-namespace:demo-service-account"
REQUEST = f"explain request list pods -n default --serviceaccount {ACCOUNT}"
GET = f"kubectl get {KINDS} && kubectl get --raw /metrics | grep _limit_seats"
CLASSIFY = (
    f"kubectl get pods -n default --as system:serviceaccount:{ACCOUNT} -v=8 2>&1 | grep -i x-kubernetes-pf"
    f" && kubectl get flowschemas {UIDS} && kubectl get prioritylevelconfigurations {UIDS}"
)
OFFLINE = (
    "get",
    REQUEST,
    "explain flowschema service-accounts",
    "lint",
    "diff --delete fs/probes",
    "set-shares system 31 --dry-run",
)


def rows(seed):
    for words in OFFLINE:
        work = f"`{' '.join(words.split()[: 1 + words.startswith('explain')])}`, offline, stock"
        ours = [APF, *words.split(), "--from=builtin"]
        yield compare(work, ours, "a typer command that does nothing", PEER, target=1.3, runs=15)
    for where, delay, env in live_settings(seed):
        get = ["kubectl", "apf", "get"]
        yield compare(
            f"`get`, {where}", get, "`kubectl get`, then /metrics", GET, target=0.7 if delay else 3, env=env
        )
        if not delay:
            peer = "typer and kubernetes, same reads"
            yield compare(
                f"`get`, {where}, without kubectl",
                [APF, "get"],
                peer,
                [*PEER, "--reads"],
                target=1.25,
                env=env,
            )
        yield compare(f"`get costs`, {where}", [*get, "costs"], "`kubectl apf get`", get, target=1, env=env)
        ours = ["kubectl", "apf", *REQUEST.split()]
        peer = "the request at `-v=8`, two listings"
        yield compare(
            f"`explain request`, {where}", ours, peer, CLASSIFY, target=1 if delay else None, env=env
        )
        for words in (
            "explain flowschema service-accounts",
            "explain prioritylevel system",
            "explain subject --as ann",
            "autoupdate status",
            "lint",
        ):
            if delay:
                work = f"`{' '.join(words.split()[:2])}`, {where}"
                yield compare(
                    work,
                    ["kubectl", "apf", *words.split()],
                    "`kubectl get -o yaml`",
                    OBJECTS,
                    target=1,
                    env=env,
                    runs=5,
                )
