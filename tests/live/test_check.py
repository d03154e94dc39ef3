"""Each verdict of `check`, on a real server under the overload that should bring it."""

import json
import shlex
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from tests.harness.load import Flow, Load, holding_seats
from tests.harness.objects import group, put, restore, rule, schema, settle, snapshot
from tests.harness.proxy import HttpProxy
from tests.harness.server import Server, wait_until
from tests.live.overload import by_name, small_level, wait_for_requests

NOISY = "system:serviceaccount:monitoring:exporter"
LEVELS = {
    "short": (4, 2, 3),
    "unqueued": None,
    "slow": (1, 1, 50),
    "bursty": (1, 1, 2),
    "stuck": (1, 1, 2),
}


@pytest.fixture(scope="module")
def loaded():
    with Server(seats=40) as server, Load(server) as load:
        put(server, *(body for name, queuing in LEVELS.items() for body in small_level(name, queuing)))
        put(server, schema("stray", "catch-all", 600, rule(group("stray"))))
        yield load


@pytest.fixture
def load(loaded, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(loaded.server.kubeconfig))
    return loaded


def check_around(apf, server, work, window="300ms"):
    """A check whose first scrape comes before `work`, and whose later ones come after it."""
    with ThreadPoolExecutor() as pool:
        done = []

        def gate(exchange):
            if "dump_requests" in exchange.path and not done:
                done.append(pool.submit(work))
            elif exchange.path == "/metrics" and done:
                done[0].result()

        with HttpProxy(server, gate) as proxy:
            result = apf("check", "--window", window, "-ojson", "--kubeconfig", proxy.kubeconfig)
        return result, done[0].result()


def test_rejections_equal_what_clients_saw_for_each_reason(load, apf):
    flows = [
        Flow("short", rate=20, groups=("short",)),
        Flow("unqueued", rate=20, groups=("unqueued",)),
        Flow("slow", rate=10, timeout="4s", groups=("slow",)),
    ]
    timed = load.server.release >= 29
    result, outcomes = check_around(apf, load.server, lambda: load.run(flows[: 2 + timed], seconds=2.5))

    refused = Counter(each.user for each in outcomes if each.status == 429)
    served = Counter(each.user for each in outcomes if each.status == 201)
    report = result.json()
    levels, schemas = by_name(report["levels"]), by_name(report["flowSchemas"])
    assert (result.returncode, report["throttled"], report["other429s"]) == (1, True, 0)
    reasons = {"short": "queue-full", "unqueued": "concurrency-limit"} | (
        {"slow": "time-out"} if timed else {}
    )
    for name, reason in reasons.items():
        assert refused[name] > 0
        for row in (levels[name], schemas[name]):
            assert (row["rejected"], row["dispatched"]) == (refused[name], served[name])
            assert row["rejectedByReason"] == {reason: refused[name]}

    after = apf("check", "--window=300ms")
    assert after.returncode == 0
    assert after.stdout.startswith("APF is not throttling anyone.")
    assert "its own rate limiter" in after.stdout
    assert f"short {levels['short']['rejected'] + levels['short']['rejectedEarlier']}" in after.stdout


@pytest.fixture(scope="module")
def findings(loaded):
    """One check, through kubectl, while four levels are each overloaded in their own way."""
    flows = [
        Flow(NOISY, rate=25, groups=("short",)),
        Flow("ann", rate=1, groups=("short",)),
        *(Flow("cron", rate=400, start=at, stop=at + 0.04, hold=0.1, groups=("bursty",)) for at in range(60)),
        Flow("behind", rate=4, timeout="4s", groups=("stuck",)),
        Flow("lost", rate=20, hold=0.1, groups=("stray",)),
    ]
    with holding_seats(loaded.server, "uploader", 2, groups=("stuck",)):
        wait_for_requests(loaded.server, "stuck", executing=2)
        with loaded.running(flows):
            wait_for_requests(loaded.server, "short", waiting=4)
            result = loaded.server.apf("check", "--window", "6s", "-o", "json", "--context", "admin")
    assert result.returncode == 1, result.stderr
    return {finding["priorityLevel"]: finding for finding in json.loads(result.stdout)["findings"]}


def commands(finding):
    return [shlex.split(each["command"])[2:] for each in finding["advice"] if each["command"]]


def test_each_cause_is_told_apart(findings):
    assert {name: finding["cause"] for name, finding in findings.items()} == {
        "short": "slow-dependency",
        "bursty": "bursts",
        "stuck": "stuck",
        "catch-all": "catch-all",
    }


def test_a_slow_webhook_is_named_and_its_busiest_caller_is_not_blamed(findings, load):
    finding = findings["short"]
    assert (finding["client"], finding["dependency"]["name"]) == (None, "hold.apiserver.test")
    assert finding["meanSeats"] == (1 if load.server.release >= 24 else None)
    assert finding["meanExecutionSeconds"] >= 0.5
    assert [step["action"] for step in finding["advice"]] == ["mend-dependency", "isolate"]
    assert commands(finding)[1][1:3] == ["--serviceaccount", "monitoring:exporter"]


def test_stuck_requests_are_not_given_shares(findings, load):
    assert "set-shares" not in [words[0] for words in commands(findings["stuck"])]
    if load.server.release >= 28:
        assert any("by uploader" in fact for fact in findings["stuck"]["evidence"])


def test_every_advised_command_runs_on_the_cluster_checked(findings, load, apf):
    advised = [
        step["command"] for finding in findings.values() for step in finding["advice"] if step["command"]
    ]
    advised = [shlex.split(command)[1:] for command in advised]
    assert {"isolate", "set-level", "explain", "top"} <= {words[1] for words in advised}
    for first, *words in advised:
        assert words[-1] == "--context=admin"
        writes = words[0] in ("isolate", "set-shares", "set-level")
        run = apf if first == "apf" else partial(load.server.kubectl, first)
        result = run(*words, *(["--dry-run=server"] if writes else []))
        assert result.returncode in ((0, 1) if words[0] == "lint" else (0,)), (words, result.stderr)


def test_catch_all_is_reported_before_it_rejects(load, apf):
    result, _ = check_around(apf, load.server, lambda: load.send(Flow("lost", hold=0, groups=("stray",))))
    assert (result.returncode, result.json()["throttled"], result.json()["verdict"]) == (
        0,
        False,
        "catch-all",
    )


def test_evictions_refused_by_a_disruption_budget_are_not_apf(load, apf):
    server, home = load.server, "/api/v1/namespaces/default"
    labels = {"app": "guarded"}
    server.request("POST", f"{home}/serviceaccounts", {"metadata": {"name": "default"}})
    spec = {"containers": [{"name": "main", "image": "none"}]}
    server.call("POST", f"{home}/pods", {"metadata": {"name": "guarded", "labels": labels}, "spec": spec})
    ready = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    server.call("PATCH", f"{home}/pods/guarded/status", {"status": ready})
    budget = {
        "metadata": {"name": "guarded"},
        "spec": {"minAvailable": 1, "selector": {"matchLabels": labels}},
    }
    server.call("POST", "/apis/policy/v1/namespaces/default/poddisruptionbudgets", budget)
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "guarded"}}

    def evict():
        return [server.request("POST", f"{home}/pods/guarded/eviction", eviction).status for _ in range(3)]

    result, statuses = check_around(apf, server, evict)
    report = result.json()
    assert statuses == [429] * 3
    assert (result.returncode, report["throttled"], report["verdict"]) == (0, False, "not-apf")
    assert report["other429s"] == 3
    assert report["findings"][0]["advice"][0]["command"].startswith("kubectl get pdb -A --kubeconfig=")


def limit_once_adjusted(apf, server, name, reached):
    def adjusted():
        settle(server)  # Any change to the objects makes the server adjust its limits at once.
        level = apf("top", "--level", name, "--interval=100ms", "-ojson").json()["levels"][0]
        return reached(level) and level

    return wait_until(adjusted, f"the limit of {name}", interval=0.3)


def test_a_level_that_borrows_is_measured_against_its_current_limit(load, apf):
    if load.server.release < 26:
        pytest.skip("borrowing came in 1.26")
    with load.running([Flow("ann", workers=10, hold=0.5, pause=0)]):
        limit_once_adjusted(apf, load.server, "global-default", lambda level: level["currentLimit"] >= 10)
        level = apf("top", "--level", "global-default", "-ojson").json()["levels"][0]
    assert level["borrowedSeats"] == level["currentLimit"] - level["nominalSeats"] > 0
    assert level["nominalSeats"] < level["seatsInUse"] <= 10.5
    assert level["utilization"] <= 1
    assert level["rejected"] == 0


def test_before_and_after_more_shares(load, apf, tmp_path):
    saved, objects = tmp_path / "before.json", snapshot(load.server)
    bigger = small_level("unqueued", None)[0]
    bigger["spec"]["limited"]["nominalConcurrencyShares"] = 300
    try:
        with load.running([Flow("exporter", rate=20, hold=0.25, groups=("unqueued",))]):
            assert apf("check", "--window=2s", "--save", saved).returncode == 1
            put(load.server, bigger)
            after = apf("check", "--window=2s", "--against", saved, "-ojson")
        idle = apf("check", "--window=1s", "--against", saved)
    finally:
        restore(load.server, objects)

    comparison = after.json()["comparison"]
    level, moved = by_name(comparison["levels"])["unqueued"], by_name(comparison["flowSchemas"])["unqueued"]
    assert (after.returncode, comparison["comparable"]) == (0, True)
    assert comparison["rejected"]["before"] > comparison["rejected"]["after"] == 0
    assert level["currentLimit"]["after"] > level["currentLimit"]["before"] == 2
    assert level["utilization"]["after"] < level["utilization"]["before"]
    assert moved["success"]["before"] < moved["success"]["after"] == 1
    assert "The load itself went from" in idle.stdout and "No longer rejected: unqueued" in idle.stdout


def test_exempt_load_squeezes_the_rest(load, apf):
    if load.server.release < 31:
        pytest.skip("exempt demand takes other levels' nominal seats from 1.31")
    flows = [
        Flow("backup", workers=36, hold=2, pause=0, groups=("system:masters",)),
        *(Flow(f"system:serviceaccount:apps:app-{n}", rate=3, timeout="4s") for n in range(5)),
    ]
    with load.running(flows):
        wait_for_requests(load.server, "exempt", executing=36)
        limit_once_adjusted(apf, load.server, "workload-low", lambda level: level["currentLimit"] <= 3)
        finding = apf("check", "--window=3s", "-ojson").json()["findings"][0]
    assert (finding["cause"], finding["priorityLevel"]) == ("exempt-load", "workload-low")
    assert any("most of them by backup" in fact for fact in finding["evidence"])


def test_with_apf_off_the_in_flight_limit_is_named(apf, monkeypatch):
    with Server("--enable-priority-and-fairness=false", seats=40) as server, Load(server) as load:
        monkeypatch.setenv("KUBECONFIG", str(server.kubeconfig))
        with load.running([Flow("ann", rate=20)]):
            result = apf("check", "--window=1500ms", "-ojson")
        failures = [apf("top", view, "--interval=100ms") for view in ("levels", "users")]
    assert (result.returncode, result.json()["throttled"]) == (0, False)
    assert [finding["cause"] for finding in result.json()["findings"]] == ["not-apf", "disabled"]
    assert all(each.returncode == 1 and "--enable-priority-and-fairness" in each.stderr for each in failures)


def test_a_server_that_has_had_only_exempt_requests_is_healthy():
    with Server() as server:
        checked = server.apf("check", "--window=1s")
    assert checked.returncode == 0 or server.release < 28, checked.stdout
