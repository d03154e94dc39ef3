"""The audit log of a real server, against the response headers that its clients saw."""

import json
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness.events import write
from tests.harness.load import Flow, Load
from tests.harness.objects import account, group, level, put, resources, rule, schema, urls, user
from tests.harness.server import Server, wait_until

NAMESPACE = "/api/v1/namespaces/default"
IDENTITIES = [
    {"token": "admin"},
    {"token": "ann"},
    {"token": "bob"},
    {"token": None},
    {"user": "carol", "groups": ["dev"]},
    {"user": "system:node:n1", "groups": ["system:nodes"]},
    {"user": "system:kube-scheduler"},
    {"user": "system:serviceaccount:kube-system:job-controller"},
    {"user": "system:serviceaccount:batch:exporter"},
    {"user": "system:serviceaccount:batch:exporter", "groups": ["other"]},
    {"user": "crowded"},
]
REQUESTS = [
    ("GET", f"{NAMESPACE}/pods?limit=5"),
    ("GET", "/api/v1/pods"),
    ("GET", f"{NAMESPACE}/pods?watch=true&resourceVersion=0"),
    ("GET", "/api/v1/watch/configmaps"),
    ("GET", f"{NAMESPACE}/pods/p{{}}/status"),
    ("GET", f"{NAMESPACE}/pods/p{{}}/log"),
    ("GET", NAMESPACE),
    ("GET", "/api/v1/namespaces/n{}/secrets"),
    ("GET", "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/l{}"),
    ("PATCH", "/api/v1/nodes/n{}/status"),
    ("POST", "/api/v1/nodes?dryRun=All"),
    ("DELETE", "/apis/apps/v1/namespaces/default/deployments?dryRun=All"),
    ("GET", "/livez/ping"),
    ("HEAD", "/version"),
    ("GET", "/version"),
]
# Its namespace gets into the event's objectRef, though the request has none.
NODE = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n", "namespace": "default"}}


@pytest.fixture(scope="module")
def logged():
    """The server, the events of the test's own requests, and each one's status and schema."""
    with Server(seats=100, audit_policy={"rules": [{"level": "Request"}]}) as server, Load(server) as load:
        put(
            server,
            level("tiny", 1, None, **({"borrowingLimitPercent": 0} if server.release >= 26 else {})),
            schema("tiny", "tiny", 300, rule([user("crowded"), user("hog")])),
            schema(
                "dev",
                "workload-high",
                600,
                rule(group("dev"), resources(namespaces=["default"], clusterScope=False)),
            ),
            schema("batch-watches", "system", 700, rule(account("batch", "*"), resources(verbs=["watch"]))),
            schema("versions", "system", 800, rule(user("bob"), urls("/version", verbs=["get"]))),
        )
        server.grant("cluster-admin", groups=["dev"])
        names = {item["metadata"]["uid"]: item["metadata"]["name"] for item in server.objects("FlowSchema")}
        seen = []

        def send(method, path, who, body=NODE):
            sent = body if method in ("POST", "PATCH") else None
            response = server.request(
                method, path, sent, headers={"User-Agent": "tested"}, preload_content=False, **who
            )
            if response.status == 200 and "watch" in path:
                response.close()
            else:
                response.drain_conn()
            response.release_conn()
            seen.append((response.status, names.get(response.headers.get("X-Kubernetes-PF-FlowSchema-UID"))))
            return response.status

        def mixed(count, rng):
            jobs = [(*rng.choice(REQUESTS), rng.choice(IDENTITIES)) for _ in range(count)]
            with ThreadPoolExecutor(4) as pool:
                list(pool.map(lambda n, job: send(job[0], job[1].format(n), job[2]), range(count), jobs))

        mixed(1500, random.Random(1))
        with load.running([Flow("hog", workers=2, hold=1)]):
            wait_until(lambda: send("GET", "/version", {"user": "crowded"}) == 429, "a full level")
            mixed(1000, random.Random(2))
        assert send("GET", "/version", {"token": "wrong"}) == 401
        assert send("GET", "/version", {"token": "bob", "user": "admin"}) == 403
        assert send("GET", "/version", {"groups": ["dev"]}) in (400, 500)
        assert send("GET", "/version?timeout=soon", {}) == 400
        wait_until(
            lambda: send("POST", _guarded_pod(server), {}, {"metadata": {"name": "guarded"}}) == 429, "a 429"
        )

        def events():
            lines = server.audit_log.read_text().splitlines(keepends=True)
            return [json.loads(line) for line in lines if line.endswith("\n")]

        def answered(found):
            ours = (
                each
                for each in found
                if each.get("userAgent") == "tested" and each["stage"] != "RequestReceived"
            )
            ours = [each for each in ours if each["stage"] == "ResponseComplete" or not each["user"]]
            return len({each["auditID"] for each in ours}) == len(seen) and found

        yield server, wait_until(lambda: answered(events()), "the last events", interval=0.3), seen


def _guarded_pod(server):
    """The path that evicts a running pod which a disruption budget protects."""
    if server.request("GET", f"{NAMESPACE}/pods/guarded").status == 404:
        server.request("POST", f"{NAMESPACE}/serviceaccounts", {"metadata": {"name": "default"}})
        spec = {"containers": [{"name": "c", "image": "i"}], "automountServiceAccountToken": False}
        server.call(
            "POST", f"{NAMESPACE}/pods", {"metadata": {"name": "guarded", "labels": {"a": "b"}}, "spec": spec}
        )
        server.call("PATCH", f"{NAMESPACE}/pods/guarded/status", {"status": {"phase": "Running"}})
        budget = {
            "metadata": {"name": "guard"},
            "spec": {"minAvailable": 1, "selector": {"matchLabels": {"a": "b"}}},
        }
        version = "v1" if server.release >= 21 else "v1beta1"
        server.call("POST", f"/apis/policy/{version}/namespaces/default/poddisruptionbudgets", budget)
    return f"{NAMESPACE}/pods/guarded/eviction"


@pytest.mark.parametrize("omitted", [(), ("RequestReceived",), ("RequestReceived", "ResponseStarted")])
def test_totals_equal_the_response_headers(logged, apf, tmp_path, omitted):
    server, events, seen = logged
    ours = [each for each in events if each.get("userAgent") == "tested" and each["stage"] not in omitted]
    found = apf(
        "audit", write(tmp_path / "audit.log", ours), "--kubeconfig", server.kubeconfig, "-o", "json"
    ).json()

    requests = Counter(name for _, name in seen if name)
    # The last request is the eviction.
    rejected = Counter(name for status, name in seen[:-1] if status == 429)
    assert len(requests) >= 10 and rejected["tiny"] > 20
    assert {row["name"]: row["requests"] for row in found["flowSchemas"]} == requests
    assert +Counter({row["name"]: row["rejected"] for row in found["flowSchemas"]}) == rejected
    assert found["other429s"] == 1
    unclassified = sum(not name for _, name in seen)
    # The server logs a request with no user only at ResponseStarted.
    userless = int("ResponseStarted" not in omitted)
    early = {"unauthenticated": userless, "impersonationRefused": 2, "malformed": userless}
    assert found["outsideApf"] == early | {"bypassed": unclassified - 4}


def test_the_servers_own_file_through_kubectl(logged):
    server = logged[0]
    found = json.loads(server.apf("audit", server.audit_log, "--level", "tiny", "-o", "json").stdout)
    assert found["causes"][0]["user"] == "hog"
    assert "crowded" in [row["name"] for row in found["throttled"]]
    assert server.url in found["configuration"] or "admin" in found["configuration"]
