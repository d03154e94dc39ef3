"""The places that a live command is timed in."""

from benchmarks.tenants import tenant_objects
from tests.harness.objects import settle
from tests.harness.proxy import TcpProxy
from tests.harness.server import Server, wait_until

KINDS = "flowschemas,prioritylevelconfigurations"
OBJECTS = f"kubectl get {KINDS} -o yaml"
UIDS = "-o custom-columns=UID:.metadata.uid,NAME:.metadata.name"


def live_settings(seed):
    """Yields a label, the round trip in ms and an environment: stock first, then with 1,000 schemas."""
    with Server() as server, TcpProxy(server, delay=0.05) as distant:
        for size in ("stock", "1,000 schemas"):
            if size != "stock":
                _add_tenants(server, seed)
            yield f"{size}, loopback", 0, server.environment()
            yield f"{size}, 50 ms", 50, distant.environment()


def _add_tenants(server, seed):
    for body in tenant_objects(1000, seed):
        server.call("POST", server.path(body["kind"]), body)
    # Until it has written every status, the server is busy with that.
    wait_until(
        lambda: all(schema.get("status") for schema in server.objects("FlowSchema")), "statuses", 300, 1
    )
    settle(server)
