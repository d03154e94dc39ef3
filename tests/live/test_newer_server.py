"""A release that does not exist yet: a proxy adds fields and a version to a real server's answers."""

import pytest

from kubectl_apf.flowcontrol.patches import patched
from tests.harness.objects import group, level, put, rule, schema, urls
from tests.harness.proxy import HttpProxy
from tests.harness.server import GROUP

STOCK = {"apf.kubernetes.io/autoupdate-spec": "false"}


def from_the_future(item):
    item["futureRoot"] = item["metadata"]["futureMetadata"] = item["spec"]["futureSpec"] = {"kept": True}
    if limited := item["spec"].get("limited"):
        limited["futureLimit"] = 7
        if queuing := limited["limitResponse"].get("queuing"):
            queuing["futureQueuing"] = "fifo"
    for each in item["spec"].get("rules", ()):
        each["futureRule"] = []
    return item


def future_fields(value, path=()):
    pairs = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    own = {(path, repr(value))} if path and str(path[-1]).startswith("future") else set()
    return own.union(*(future_fields(each, (*path, key)) for key, each in pairs))


@pytest.fixture
def newer(server, monkeypatch):
    """`lost` has, for each update, the unknown fields that a server which stored them would have lost."""

    def hook(exchange):
        if exchange.method in ("PATCH", "PUT"):
            stored = from_the_future(server.call("GET", exchange.path.partition("?")[0]))
            assert exchange.method == "PUT" or "merge-patch" in exchange.headers["Content-Type"]
            result = patched(stored, exchange.json()) if exchange.method == "PATCH" else exchange.json()
            proxy.lost.append(future_fields(stored) - future_fields(result))
        reply = exchange.forward()
        if exchange.path == "/version":
            reply.body = reply.json() | {"minor": "60+", "emulationMinor": "60", "gitVersion": "v1.60.0"}
        elif exchange.path.startswith(f"/apis/{GROUP}/") and reply.status < 300:
            reply.body = reply.json()
            for item in reply.body.get("items", [reply.body] if "spec" in reply.body else []):
                from_the_future(item)
        return reply

    if server.release < 30:
        pytest.skip("a newer server builds on v1")
    put(
        server,
        level("future-level", 10, annotations=STOCK),
        schema(
            "future-schema", "future-level", 850, rule(group("system:future"), urls("/x")), annotations=STOCK
        ),
    )
    with HttpProxy(server, hook) as proxy:
        proxy.lost = []
        monkeypatch.setenv("KUBECONFIG", str(proxy.kubeconfig))
        yield proxy


def test_reading(server, newer, apf, tmp_path):
    table = apf("get")
    assert (table.returncode, table.stderr) == (0, "")
    assert "future-schema" in table.stdout
    seats = {each["name"]: each["nominalSeats"] for each in apf("get", "seats", "-ojson").json()["levels"]}
    assert seats["future-level"] == 24
    question = ("explain", "request", "GET", "/x", "--as=a", "--as-group=system:future", "-ojson")
    assert apf(*question, "--verify").json()["priorityLevel"] == "future-level"
    # No newer server would still have the leader-election schemas that 1.34 dropped.
    assert apf("lint").returncode == (0 if server.release >= 34 else 1)
    assert apf("get", "pl", "system", "-ojson").json()["spec"]["limited"]["futureLimit"] == 7
    (dump := tmp_path / "dump.yaml").write_text(
        "---\n".join(apf("get", kind, "-oyaml").stdout for kind in ("fs", "pl"))
    )
    assert apf(*question, "--from", dump).json()["priorityLevel"] == "future-level"


@pytest.mark.parametrize(
    ("ref", "command"),
    [
        ("pl/global-default", "set-shares global-default 25"),
        ("pl/future-level", "set-shares future-level 12"),
        ("pl/global-default", "set-level global-default --queue-length-limit 80 --lendable-percent 40"),
        ("fs/service-accounts", "autoupdate off fs/service-accounts"),
    ],
)
def test_a_write_and_its_undo_keep_unknown_fields(newer, apf, ref, command):
    def spec():
        item = apf("get", ref, "-ojson").json()
        return item["spec"], item["metadata"]["annotations"]

    before = spec()
    result = apf(*command.split(), "--yes")
    assert result.returncode == 0, result.stderr
    assert spec() != before
    result = apf("undo", ref, "--yes")
    assert result.returncode == 0, result.stderr
    assert spec() == before
    assert newer.lost
    assert not any(newer.lost)
