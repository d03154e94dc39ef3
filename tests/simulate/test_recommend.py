"""Recommendations, applied to the plain model."""

import shlex

import pytest
import yaml

from kubectl_apf.changes.routing import subject_for
from kubectl_apf.errors import ApfError
from tests.harness.objects import level, rule, schema, user
from tests.harness.recordings import RECORDINGS, arguments
from tests.harness.synthetic import Client, rejected_percent
from tests.simulate.bench import BATCH, EXPORTER, INDEXER, fixed, percent, row

STEADY = [Client(EXPORTER, 25)]
BURST = [Client(EXPORTER, 2), Client(EXPORTER, 60, start=10, stop=11)]


def written_by(bench, commands):
    """What the printed commands would write, each on top of those before."""
    written = {}
    for command in commands:
        files = ["-f", bench.manifests(*written.values())] if written else []
        done = bench.run(*shlex.split(command)[2:], *files, "--dry-run=client", "-o", "yaml")
        assert done.returncode == 0, done.stderr
        written |= {
            (body["kind"], body["metadata"]["name"]): body for body in yaml.safe_load_all(done.stdout)
        }
    return list(written.values())


@pytest.fixture(autouse=True)
def few_replays(monkeypatch):
    monkeypatch.setattr("kubectl_apf.simulate.simulator._MOST_REPLAYS", 3)
    monkeypatch.setattr("kubectl_apf.simulate.infer.trading._MOST_SWEEPS", 60)
    monkeypatch.setattr("kubectl_apf.simulate.infer.readings._MOST_PHASES", 4)


@pytest.fixture
def no_borrowing(monkeypatch):
    """The plain model could not bear out a change that relies on it."""
    monkeypatch.setattr("kubectl_apf.simulate.recommend.remedies._LENDABLE", ())


def checked(bench, clients, *flags, protected=None):
    found = bench.recommend(bench.serve(clients), *flags)
    assert found["outcome"] == "found"
    written = written_by(bench, found["commands"])
    assert len(written) == len(found["manifests"]) and all(body in written for body in found["manifests"])
    assert rejected_percent(bench.serve(clients, *found["manifests"]), protected) <= 0.1
    for seats in found["diff"]["seats"]:
        if seats["name"] in ("leader-election", "node-high", "system"):
            assert seats["after"] >= seats["before"] and seats["guaranteedAfter"] >= seats["guaranteedBefore"]
    return found


def seats_after(found, name="batch"):
    return row(found["diff"], name, "seats")["after"]


def test_a_steady_overload_gets_the_seats_it_needs_and_one_more(bench, no_borrowing):
    bench, clients = bench(fixed(20)), [Client(EXPORTER, 21, hold=0.25, timer=True, varied=False)]
    found = checked(bench, clients)
    # 5.25 seats are in use on average.
    assert seats_after(found) == 7
    assert found["commands"] == ["kubectl apf set-shares batch=40 workload-low=80"]


def test_a_looser_target_needs_fewer_seats_and_growth_more(bench, no_borrowing):
    bench = bench()
    calls, strict = bench.serve(STEADY), seats_after(checked(bench, STEADY))
    assert seats_after(bench.recommend(calls, "--max-rejected", "20%")) < strict
    grown = bench.recommend(calls, "--scale", 1.6)
    assert seats_after(grown) > 1.6 * 7.5
    assert rejected_percent(bench.serve([Client(EXPORTER, 40)], *grown["manifests"])) == 0


@pytest.mark.parametrize(("queuing", "flags"), [((16, 2, 5), ""), (None, "--queue ")])
def test_a_burst_gets_a_longer_queue(bench, queuing, flags):
    (command,) = checked(bench(fixed(35, queuing)), BURST)["commands"]
    assert command.startswith(f"kubectl apf set-level batch {flags}--queue-length-limit")


def test_a_queue_is_not_offered_for_an_overload_that_the_log_merely_cuts_short(bench, no_borrowing):
    bench = bench()
    found = bench.recommend(bench.serve([Client(EXPORTER, 25, varied=False)], seconds=6))
    assert seats_after(found) > 7.5


def test_a_level_that_may_not_borrow_is_allowed_to(bench):
    bench = bench(fixed(35, (16, 6, 50)), level("workload-low", 100, lendablePercent=90))
    found = bench.recommend(bench.serve([Client(EXPORTER, 30)], seconds=60))
    (command,) = found["commands"]
    assert command.startswith("kubectl apf set-level batch --borrowing-limit-percent")


def test_a_hoarding_level_is_asked_to_lend(bench):
    bench = bench(level("batch", 35, (16, 6, 50)))
    (command,) = bench.recommend(bench.serve([Client(EXPORTER, 30)], seconds=60))["commands"]
    assert command.startswith("kubectl apf set-level workload-low --lendable-percent")


def test_a_victim_is_parted_from_a_flood(bench, no_borrowing):
    bench = bench(fixed(35, (1, 1, 10)))
    clients = [Client(EXPORTER, 150, hold=0.5), Client(INDEXER, 2)]
    found = checked(bench, clients, "--serviceaccount", "batch:indexer", protected=INDEXER)
    assert found["commands"][-1].startswith("kubectl apf isolate --serviceaccount batch:")


def test_a_light_client_needs_only_one_seat(apf):
    words = [*arguments(RECORDINGS / "starved"), "--serviceaccount", "operators:db-operator", "-o", "json"]
    found = apf("recommend", *words).json()
    assert seats_after(found, "operators-db-operator") == 1


def test_catch_all_cannot_change_so_its_client_moves_and_its_name_is_quoted(bench, no_borrowing):
    name = "-o; rm $HOME"
    bench = bench(schema("stray", "catch-all", 400, rule(user(name))))
    found = checked(bench, [Client(name, 10)], "--for", "flowschema/stray")
    assert f"--username={name}" in shlex.split(found["commands"][-1])
    assert found["cautions"][0].startswith("It overrides stray, which sends traffic to catch-all.")


def test_a_crowd_in_catch_all_is_told_how_to_leave(bench):
    bench = bench(schema("stray", "catch-all", 400, rule(user("ann")), rule(user("bob"))))
    found = bench.recommend(bench.serve([Client("ann", 5), Client("bob", 5)], seconds=10))
    assert "at another level" in found["obstacles"][0]["reason"]


def test_two_levels_are_both_helped(bench, no_borrowing):
    bench = bench(fixed(10), fixed(10, name="people"), schema("people", "people", 400, rule(user("ann"))))
    found = checked(bench, [Client(EXPORTER, 12), Client("ann", 10)])
    assert sum("set-shares" in command for command in found["commands"]) == 1


def test_a_schema_is_pushed_over_the_target_only_if_the_target_is_not_about_it(bench, no_borrowing):
    bench = bench(
        fixed(150, (16, 2, 5), name="workload-low"),
        fixed(1, name="workload-high"),
        fixed(1, name="global-default"),
    )
    busy = Client("system:serviceaccount:apps:operator", 75, timer=True, varied=False)
    calls = bench.serve([Client(EXPORTER, 40, timer=True, varied=False), busy], seconds=15)
    assert bench.recommend(calls)["outcome"] == "impossible"
    assert (
        "It comes at a cost to service-accounts."
        in bench.run("recommend", bench.log(calls), "--for", "batch").stdout
    )


def test_a_flood_that_nothing_can_serve_names_the_client(bench):
    bench = bench()
    log = bench.log(bench.serve([Client(EXPORTER, 100, hold=0.5), Client(INDEXER, 2)], seconds=20))
    found = bench.run("recommend", log, "-o", "json").json()
    assert (found["outcome"], found["commands"], found["diff"]) == ("impossible", [], None)
    client = found["obstacles"][0]["client"]
    assert (client["user"], client["operation"]) == (EXPORTER, "create configmaps")
    assert client["seats"] == pytest.approx(50, rel=0.25)
    assert f"The client to fix is {EXPORTER}" in bench.run("recommend", log).stdout
    refused = bench.run("recommend", log, "--manifests")
    assert (refused.returncode, refused.stdout) == (1, "")


def test_one_hopeless_level_does_not_stop_help_for_another(bench):
    bench = bench(fixed(10, name="people"), schema("people", "people", 400, rule(user("ann"))))
    found = bench.recommend(bench.serve([Client(EXPORTER, 100, hold=0.5), Client("ann", 10)], seconds=20))
    assert (found["outcome"], [each["priorityLevel"] for each in found["obstacles"]]) == (
        "partial",
        ["batch"],
    )
    assert row(found["prediction"], "people")["rejected"] == 0


def test_a_hopeless_level_is_not_made_worse_for_another(apf):
    found = apf("recommend", *arguments(RECORDINGS / "lending"), "-o", "json").json()
    assert (found["outcome"], len(found["obstacles"])) == ("impossible", 2)


def test_a_lost_lease_gets_the_preset(bench):
    bench = bench(fixed(35, (1, 1, 10)))
    lease = "/apis/coordination.k8s.io/v1/namespaces/batch/leases/indexer"
    clients = [Client(EXPORTER, 60), Client(INDEXER, 0.5, hold=0.01, method="PUT", uri=lease)]
    found = checked(bench, clients, "--serviceaccount", "batch:indexer", protected=INDEXER)
    (command,) = found["commands"]
    assert command.endswith("--preset leader-election") and found["leaseHolders"] == [INDEXER]


@pytest.mark.parametrize(("hold", "slow"), [(1, True), (0.3, False)])
def test_seats_are_not_the_fix_for_slow_writes(bench, hold, slow):
    bench = bench()
    log = bench.log(bench.serve([Client(EXPORTER, 8 / hold, hold=hold, varied=False)], seconds=15))
    assert bench.run("recommend", log).stdout.startswith("Seats are not the fix for batch") == slow


def test_no_429s_need_no_change(bench):
    bench = bench()
    found = bench.recommend(bench.serve([Client(EXPORTER, 2)]))
    assert (found["outcome"], found["commands"], found["manifests"]) == ("already-met", [], [])


def test_nothing_is_recommended_from_a_log_that_lacks_traffic(bench):
    bench = bench()
    calls = bench.serve([*STEADY, Client(INDEXER, 20)])
    found = bench.recommend([call for call in calls if call.client.user == EXPORTER])
    assert (found["outcome"], found["commands"]) == ("unsupported", [])
    assert "audit policy" in found["obstacles"][0]["reason"]


def test_what_gitops_owns_gets_manifests_and_no_commands(bench):
    owned = fixed(35)
    owned["metadata"]["annotations"] = {"meta.helm.sh/release-name": "apf"}
    bench = bench(owned, BATCH)
    calls = bench.serve(BURST)
    found = bench.recommend(calls)
    assert found["commands"] == [] and found["managed"] == [
        "Helm manages prioritylevel/batch and would revert this"
    ]
    printed = bench.run("recommend", bench.log(calls), "--manifests").stdout
    assert list(yaml.safe_load_all(printed)) == found["manifests"] != []


def test_commands_reach_the_same_cluster(bench):
    bench = bench()
    (command,) = bench.recommend(bench.serve(BURST), "--context", "staging", "--token", "secret")["commands"]
    assert command.endswith(" --context=staging")


def test_growth_gets_no_all_clear_from_a_log_that_cannot_show_it(bench):
    bench = bench()
    log = bench.log(bench.serve([Client(EXPORTER, 8)]))
    found = bench.apf("recommend", log, "--from", bench.dump, "--scale", 4, "-o", "json").json()
    assert found["outcome"] == "unsupported" and "--server-seats" in found["obstacles"][0]["reason"]


def test_growth_gets_no_all_clear_from_a_log_without_durations(apf, corpus):
    words = ["recommend", corpus / "liggitt--audit2rbac--audit.log", "--from", "builtin"]
    outcomes = [
        apf(*words, "--server-seats", 600, "--scale", scale, "-o", "json").json()["outcome"]
        for scale in (1, 10)
    ]
    assert outcomes == ["already-met", "unsupported"]


def test_growth_gets_no_all_clear_while_any_replay_misses_the_target(bench, monkeypatch):
    monkeypatch.setattr("kubectl_apf.simulate.simulator._MOST_REPLAYS", 18)
    bench = bench()
    calls = bench.serve([Client(EXPORTER, 6)])
    worst = percent(bench.simulate(calls, flags=["--scale", 2]))["high"]
    assert worst > 0.1
    assert (
        bench.recommend(calls, "--scale", 2, "--max-rejected", f"{worst - 0.01:.3f}%")["outcome"] == "found"
    )


def test_a_lifted_borrowing_limit_is_announced_and_is_null_in_the_manifest(bench, monkeypatch):
    """`kubectl apply` would keep a limit that the manifest merely left out."""
    monkeypatch.setattr("kubectl_apf.simulate.recommend.remedies._BORROWING_LIMITS", (None,))
    bench = bench(fixed(35, (16, 6, 50)), level("workload-low", 100, lendablePercent=90))
    found = bench.recommend(bench.serve([Client(EXPORTER, 30)], seconds=60))
    assert found["manifests"][0]["spec"]["limited"]["borrowingLimitPercent"] is None
    assert "lifts the borrowing limit of batch" in found["cautions"][0]


def test_a_borrowing_limit_stays_if_as_few_objects_will_do(apf):
    found = apf("recommend", *arguments(RECORDINGS / "reject"), "-o", "json").json()
    assert (found["outcome"], len(found["manifests"])) == ("found", 2)
    assert "borrowing" not in " ".join(found["commands"])


def test_a_client_does_not_leave_its_fence_by_being_isolated(bench, no_borrowing):
    bench = bench(fixed(35, (1, 1, 10)), level("workload-low", 100, lendablePercent=90))
    calls = bench.serve([Client(EXPORTER, 150, hold=0.5), Client(INDEXER, 20)], seconds=15)
    command = bench.recommend(calls, "--serviceaccount", "batch:indexer")["commands"][-1]
    assert command.startswith("kubectl apf isolate") and command.endswith(" --cap")


def test_a_level_that_loses_most_of_its_seats_is_named(bench, no_borrowing):
    bench = bench(fixed(10))
    found = bench.recommend(bench.serve([Client(EXPORTER, 50, timer=True, varied=False)]))
    assert any(caution.startswith("It leaves workload-low") for caution in found["cautions"])


def test_seats_are_not_taken_from_the_scheduler_beyond_its_half(apf):
    assert apf("recommend", *arguments(RECORDINGS / "hoarding"), "-ojson").json()["outcome"] == "impossible"


def test_a_modest_client_is_not_blamed_for_a_flood_in_another_level(bench):
    bench = bench(fixed(150), fixed(10, name="people"), schema("people", "people", 400, rule(user("ann"))))
    found = bench.recommend(bench.serve([Client(EXPORTER, 100, hold=0.5), Client("ann", 70)], seconds=10))
    assert {each["priorityLevel"]: each["client"]["user"] for each in found["obstacles"]} == {
        "batch": EXPORTER,
        "people": EXPORTER,
    }


@pytest.mark.parametrize(
    ("flood", "fenced"),
    [("eve", True), ("system:kube-scheduler", False), ("system:serviceaccount:kube-system:coredns", False)],
)
def test_the_control_plane_is_never_fenced_in(bench, no_borrowing, flood, fenced):
    people = schema("people", "batch", 60, rule([user("ann"), user("bob")]))
    bench = bench(fixed(35, (1, 1, 10)), schema("flood", "batch", 50, rule(user(flood))), people)
    calls = bench.serve([Client(flood, 150, hold=0.5), Client("ann", 2), Client("bob", 2)])
    commands = bench.recommend(calls, "--for", "people")["commands"]
    assert any(flood.rpartition(":")[2] in command for command in commands) == fenced


def test_the_memory_guard_of_aks_is_neither_loosened_nor_bypassed(bench):
    guard = "aks-managed-apiserver-guard"
    bench = bench(level(guard, 5, None, borrowingLimitPercent=0), schema(guard, guard, 50, rule(user("eve"))))
    found = bench.recommend(bench.serve([Client("eve", 20, hold=0.5)]))
    assert (found["commands"], found["manifests"]) == ([], []) and "memory" in found["obstacles"][0]["reason"]


def test_a_user_named_like_the_wildcard_is_not_isolated(bench, no_borrowing):
    bench = bench(fixed(35, (1, 1, 10)), schema("people", "batch", 60, rule(user("*"))))
    calls = bench.serve([Client("*", 20), Client("ann", 2)])
    with pytest.raises(ApfError, match="every user"):
        subject_for("*")
    assert not any("isolate" in command for command in bench.recommend(calls, "--username=*")["commands"])


def test_an_incident_does_not_meet_the_target_because_its_log_is_long(bench, no_borrowing):
    bench, clients = bench(), [Client(EXPORTER, 20, hold=0.01), Client(INDEXER, 25, start=1000, stop=1020)]
    calls = bench.serve(clients, seconds=2000)
    assert 0 < rejected_percent(calls) < 1
    found = bench.recommend(calls, "--max-rejected=1%")
    assert found["outcome"] == "found"
    after = bench.serve(clients, *found["manifests"], seconds=2000)
    assert rejected_percent([call for call in after if 940 < call.arrived < 1080]) <= 1
