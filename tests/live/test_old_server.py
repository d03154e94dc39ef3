"""The main job on 1.25, which serves v1beta2, names shares otherwise, and knows no borrowing."""

import pytest

from tests.harness.objects import Oracle, settle
from tests.harness.server import Server

LEVEL = "PriorityLevelConfiguration"


@pytest.fixture(scope="module")
def old_server():
    with Server(version="1.25.3") as server:
        yield server


@pytest.fixture
def old(old_server, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(old_server.kubeconfig))
    return old_server


def test_get(old, apf):
    for plural in ("flowschemas", "prioritylevelconfigurations"):
        assert apf("get", plural, "-o", "name").stdout == old.kubectl("get", plural, "-o", "name").stdout
    metrics = old.request("GET", "/metrics").data.decode()
    seats = apf("get", "seats", "-o", "json").json()
    assert seats["serverSeats"] == 600
    limited = [level for level in seats["levels"] if level["name"] != "exempt"]
    assert len(limited) == 7
    for level in limited:
        assert (
            f'request_concurrency_limit{{priority_level="{level["name"]}"}} {level["nominalSeats"]}\n'
            in metrics
        )


def test_explain(old, apf):
    landing = apf(
        "explain", "request", "list", "pods", "-n", "x", "--serviceaccount", "a:b", "-o", "json"
    ).json()
    confirmed = Oracle(old).schema("system:serviceaccount:a:b", (), "GET", "/api/v1/namespaces/x/pods")
    assert landing["flowSchema"] == confirmed == "service-accounts"


def test_lint(old, apf):
    result = apf("lint", "-o", "json")
    assert result.returncode == 0
    assert not [finding for finding in result.json()["findings"] if finding["severity"] != "info"]


def test_a_write_and_its_undo(old, apf):
    before = old.call("GET", old.path(LEVEL, "global-default"))
    assert old.apf("set-shares", "global-default", "40", "--yes").returncode == 0
    changed = old.call("GET", old.path(LEVEL, "global-default"))
    assert changed["spec"]["limited"] == before["spec"]["limited"] | {"assuredConcurrencyShares": 40}
    assert changed["metadata"]["annotations"]["apf.kubernetes.io/autoupdate-spec"] == "false"
    assert apf("undo", "pl/global-default", "--yes").returncode == 0
    after = old.call("GET", old.path(LEVEL, "global-default"))
    assert (after["spec"], after["metadata"]["annotations"]) == (
        before["spec"],
        before["metadata"]["annotations"],
    )


def test_created_objects_route_traffic_until_undone(old, apf):
    def landing():
        settle(old)
        return Oracle(old).schema("ann", (), "GET", "/api/v1/pods")

    assert apf("isolate", "--username", "ann", "--name", "quiet", "--shares", "5", "--yes").returncode == 0
    assert landing() == "quiet"
    assert apf("undo", "flowschema/quiet", "--yes").returncode == 0
    assert landing() == "global-default"
