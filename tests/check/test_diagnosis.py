"""Rates and verdicts from made-up scrapes. tests/live has each verdict on a real server."""

import shlex
from dataclasses import replace
from itertools import combinations, product

import msgspec
import pytest

from kubectl_apf.changes.edit import CreateSchema
from kubectl_apf.changes.routing import Route, every_request
from kubectl_apf.check.advice import Adviser
from kubectl_apf.check.comparison import SavedCheck, SavedFinding, compare
from kubectl_apf.check.diagnosis import diagnose
from kubectl_apf.check.shares import raised_shares
from kubectl_apf.check.views.report import report_data, verdict_view
from kubectl_apf.config.builtin import builtin_configuration
from kubectl_apf.flowcontrol.objects import Subject
from kubectl_apf.monitor.scrapes import Count, Gauge, Recording, Scope, Scrape, SeenRequest
from kubectl_apf.monitor.steps import whole_window
from kubectl_apf.monitor.usage import level_usage, quantile
from kubectl_apf.render.terminal import Layout, document_lines

LOW = "workload-low"
HELM = {"app.kubernetes.io/managed-by": "Helm"}
STOCK = replace(builtin_configuration("builtin"), seats_source="server")


def scrape(at, served=0, rejected=0, *, used=1.0, started=-100.0, requests=None, level=LOW, schema="sa"):
    """`served`, `rejected` and `used` have held since the process started. The level has 50 seats."""
    age = at - started
    counts = {(Count.DISPATCHED, ""): served * age, (Count.REJECTED, "queue-full"): rejected * age}
    timing = {(Count.NANOSECONDS, ""): age * 1e9, (Count.USED_NANOSECONDS, ""): used * age * 1e9}
    return Scrape(
        process=repr(started),
        at=at,
        started=started,
        counts={Scope(level): counts | timing, Scope(level, schema): counts},
        gauges={Scope(level): {Gauge.LIMIT: 50, Gauge.NOMINAL: 50, Gauge.WAITING: 0}},
        requests=requests,
    )


def request(user, verb="list", level=LOW):
    return SeenRequest(level, "sa", user, verb, "/api/v1/pods", 1, True, 0.1, 0.1, 0)


def steady(*arguments, **options):
    return Recording(tuple((scrape(at, *arguments, **options),) for at in (0, 10)), "test")


@pytest.mark.parametrize("rates", [(7,), (1, 500), (1, 50, 500)])
def test_no_order_of_restarts_gives_a_wrong_rate(rates):
    """Between two rounds any one replica may restart. The rate is always that of the replicas covered."""
    for plan in product([None, *range(len(rates))], repeat=5):
        starts, rounds = [-1000.0 * (n + 1) for n in range(len(rates))], []
        for at, restarted in zip(range(0, 30, 5), (None, *plan), strict=True):
            if restarted is not None:
                starts[restarted] = at - 1.5
            rounds.append(
                tuple(scrape(at, rate, started=start) for rate, start in zip(rates, starts, strict=True))
            )
        window = whole_window(Recording(tuple(rounds), "test"))
        rate = level_usage(window, LOW).dispatched_per_second
        assert (window.coverage.known or 1, window.coverage.restarts) == (len(rates), 5 - plan.count(None))
        possible = [sum(some) for some in combinations(rates, window.coverage.covered)]
        assert round(rate, 3) in possible if window.timelines else rate is None


def test_scrapes_of_different_processes_give_no_verdict():
    recording = Recording(((scrape(0, 10, 5),), (scrape(10, 10, 5, started=-9000.0),)), "test")
    diagnosis = diagnose(recording, Adviser(None))
    assert (diagnosis.throttled, diagnosis.verdict, diagnosis.levels[0].rejected) == (None, "unknown", None)
    assert diagnosis.replicas.known == 2


def test_a_count_that_falls_is_not_subtracted():
    assert not whole_window(Recording(((scrape(0, 10),), (scrape(10, 1),)), "test")).timelines


@pytest.mark.parametrize(
    ("buckets", "share", "wait"),
    [
        ({}, 0.5, None),
        ({"0": 9, "1": 10, "+Inf": 10}, 0.5, 0),
        ({"0": 0, "1": 0, "2": 10, "+Inf": 10}, 0.5, 1.5),
        ({"1": 1, "30": 1, "+Inf": 10}, 0.99, 30),
    ],
)
def test_quantiles(buckets, share, wait):
    assert quantile(buckets, share) == wait


def test_one_full_replica_among_idle_ones_is_not_taken_for_bursts():
    rounds = tuple(
        (scrape(at, 100, 50), scrape(at, 1, used=0, started=-7.0), scrape(at, 1, used=0, started=-8.0))
        for at in (0, 10)
    )
    (finding,) = report_data(diagnose(Recording(rounds, "test"), Adviser(STOCK)))["findings"]
    assert finding["cause"] == "saturated"
    assert any("Only 1 of 3 replicas" in fact for fact in finding["evidence"])


def test_requests_that_are_stuck_by_the_end_are_not_taken_for_a_flood():
    """Others were rejected early in the window, when the seats had not yet been held for long."""

    def holding(at):
        held = request("uploader")._replace(seats=50, age_seconds=at, executing_seconds=at)
        once = scrape(at, requests=(held,))
        counts = {**once.counts[Scope(LOW)], (Count.REJECTED, "queue-full"): 100 * (at > 0)}
        return (replace(once, counts={Scope(LOW): counts}),)

    assert diagnose(Recording(tuple(map(holding, (0, 3, 6))), "test"), Adviser(STOCK)).verdict == "stuck"


def advice_for(user, level=LOW, configuration=STOCK):
    requests = (request(user, level=level),) * 9 + (request("ann", level=level),)
    diagnosis = diagnose(steady(100, 100, requests=requests, level=level), Adviser(configuration))
    return report_data(diagnosis)["findings"][0]["advice"]


def test_a_list_storm_is_named_and_a_strangers_name_stays_one_word():
    isolate, cheaply, _ = advice_for("-x; rm 'a' $(b)")
    assert "informer" in cheaply["text"]
    assert shlex.split(isolate["command"])[2:4] == ["isolate", "--username=-x; rm 'a' $(b)"]


@pytest.mark.parametrize(
    ("user", "level"),
    [
        ("system:kube-scheduler", "workload-high"),
        ("system:serviceaccount:kube-system:generic-garbage-collector", "workload-high"),
        ("system:serviceaccount:kube-system:endpointslice-controller", "workload-high"),
        ("system:serviceaccount:kube-system:coredns", "workload-high"),
        ("*", "global-default"),
        ("agent", "system"),
    ],
)
def test_the_control_plane_is_never_fenced_in(user, level):
    assert "isolate" not in [step["action"] for step in advice_for(user, level)]


def test_a_fence_goes_ahead_of_the_group_schema_that_its_client_was_seen_in():
    edge = CreateSchema("sa", Route(every_request(Subject("Group", "edge")), LOW, precedence=300))
    assert advice_for("system:sync", LOW, edge.plan(STOCK).after)[0]["command"].endswith("--precedence 299")
    assert "--precedence" not in advice_for("sync")[0]["command"]


def test_a_controller_is_pointed_to_its_flags():
    shares, flags = advice_for("system:serviceaccount:kube-system:job-controller", "workload-high")
    assert "set-shares workload-high" in shares["command"] and "--kube-api-qps" in flags["text"]


def test_a_network_agent_is_fenced_in_for_its_lists_alone():
    isolate = advice_for("system:serviceaccount:kube-system:cilium", "workload-high")[0]
    assert "kube-system:cilium --verb list" in isolate["command"]


@pytest.mark.parametrize("configuration", [STOCK, None])
def test_no_advice_loosens_the_memory_guard_of_aks(configuration):
    advice = advice_for("eve", "aks-managed-apiserver-guard", configuration)
    assert "out of memory" in advice[0]["text"]
    assert [step["command"].split()[2] for step in advice if step["command"]] == ["top"]


def test_a_level_that_helm_owns_is_printed_and_not_written():
    level = STOCK.levels["global-default"]
    owned = replace(level, body=level.body | {"metadata": level.metadata | {"labels": HELM}})
    last = advice_for("eve", "global-default", STOCK.changed([owned]))[-1]
    assert last["command"] == "kubectl apf set-shares global-default 56 --dry-run=client -o yaml"
    assert "Helm manages" in last["text"]


def test_a_change_that_would_be_refused_is_not_advised():
    isolate = advice_for("global-default")[-1]
    assert isolate["command"] is None and "already" in isolate["text"]


def test_shares_are_raised_by_a_bounded_step():
    # Twice the 50 seats, with headroom, is 120 of 600. That takes 56 shares, within a quarter of the 245.
    assert advice_for("eve", "global-default")[-1]["command"] == "kubectl apf set-shares global-default 56"
    flood = steady(100, 5000, requests=(request("eve", level="global-default"),), level="global-default")
    assert str(diagnose(flood, Adviser(STOCK)).findings[0].advice[-1].command).endswith(" 81")


def saved(*recordings):
    """One check of several levels."""
    rounds = []
    for scrapes in zip(*(each.rounds for each in recordings), strict=True):
        parts = [scrape for (scrape,) in scrapes]
        counts = {scope: each for part in parts for scope, each in part.counts.items()}
        gauges = {scope: each for part in parts for scope, each in part.gauges.items()}
        rounds.append((replace(parts[0], counts=counts, gauges=gauges),))
    return msgspec.convert(report_data(diagnose(Recording(tuple(rounds), "test"), Adviser(None))), SavedCheck)


def test_traffic_that_moved_is_comparable_and_traffic_that_stopped_is_not():
    nodes = steady(5000, level="system", schema="nodes")
    before = saved(nodes, steady(60, 60))
    moved = saved(nodes, steady(20), steady(50, 50, level="own", schema="own"))
    assert compare(before, moved).comparable
    assert (
        compare(before, saved(nodes, steady(20))).caveats[0].startswith("The load itself went from 120 to 20")
    )


def test_clients_that_speed_up_once_helped_do_not_spoil_the_comparison():
    before = saved(steady(60, 60))
    helped, busier = compare(before, saved(steady(400))), compare(before, saved(steady(60, 400)))
    assert (helped.outcome, helped.comparable, helped.relieved) == ("helped", True, [LOW])
    assert (busier.outcome, busier.comparable) == ("unknown", False)
    assert compare(before, before).outcome == "not-helped"
    assert compare(saved(steady(60)), before).outcome == "worse"


@pytest.mark.parametrize(
    ("was", "now", "outcome", "restored"),
    [
        ([LOW], [], "helped", [LOW]),
        ([LOW], ["system"], "partly", [LOW]),
        ([LOW], [LOW], "not-helped", []),
        ([], [], "nothing-to-help", []),
    ],
)
def test_a_squeeze_that_throttled_nobody_is_judged_by_its_level(was, now, outcome, restored):
    def squeezed(levels):
        findings = [SavedFinding("exempt-load", level, "backup", throttled=False) for level in levels]
        return msgspec.structs.replace(saved(steady(60)), findings=findings)

    comparison = compare(squeezed(was), squeezed(now))
    assert (comparison.outcome, comparison.restored) == (outcome, restored)


@pytest.mark.parametrize(("waiting", "outcome"), [(0, "unknown"), (9, "partly")])
def test_a_backlog_from_before_the_change_is_not_held_against_it(waiting, outcome):
    replaced = msgspec.structs.replace
    before = replaced(saved(steady(60, 60)), findings=[SavedFinding("flood", LOW, "eve", True)])
    after = saved(steady(100, 20))
    levels = [replaced(each, waiting=waiting, wait_p99_seconds=5) for each in after.levels]
    findings = [SavedFinding("too-small", LOW, None, True), SavedFinding("contained", "own", "eve", True)]
    comparison = compare(before, replaced(after, levels=levels, findings=findings))
    assert comparison.outcome == outcome
    assert any("queued in workload-low" in caveat for caveat in comparison.caveats) == (not waiting)


def changed(recording, counts=None, gauges=None, without=()):
    """With more series, whose counts are given by the second, and less those in `without`."""

    def change(once):
        scopes = {scope: dict(values) for scope, values in once.counts.items()}
        for (scope, *key), rate in (counts or {}).items():
            scopes.setdefault(scope, {})[tuple(key)] = rate * (once.at - once.started)
        kept = {
            scope: {key: value for key, value in values.items() if key[0] not in without}
            for scope, values in scopes.items()
        }
        levels = once.gauges[Scope(LOW)] | (gauges or {})
        levels = {gauge: value for gauge, value in levels.items() if gauge not in without}
        return replace(once, counts=kept, gauges={Scope(LOW): levels})

    return recording._replace(rounds=tuple((change(once),) for (once,) in recording.rounds))


def load(rate, width, seconds):
    figures = {Count.PRICED: 1, Count.PRICED_SEATS: width, Count.FINISHED: 1, Count.RUN_SECONDS: seconds}
    scopes = Scope(LOW), Scope(LOW, "sa")
    return {(scope, count, ""): rate * value for scope in scopes for count, value in figures.items()}


def quick_calls(rate):
    return {(Scope(), Count.ETCD_QUICK_CALLS, "get"): rate}


def calls(kind, name, rate, seconds):
    return {
        (Scope(), Count[f"{kind}_CALLS"], name): rate,
        (Scope(), Count[f"{kind}_SECONDS"], name): rate * seconds,
    }


@pytest.mark.parametrize(
    ("verb", "counts", "cause", "dependency"),
    [
        ("create", load(50, 1, 1), "flood", None),
        ("create", load(50, 1, 1) | calls("WEBHOOK", "opa", 50, 0.9), "slow-dependency", "opa"),
        ("create", load(50, 1, 1) | calls("WEBHOOK", "opa", 2, 0.9), "flood", None),
        ("create", load(50, 1, 1) | calls("WEBHOOK", "opa", 5000, 0.01), "flood", None),
        ("get", load(50, 1, 1) | calls("WEBHOOK", "opa", 50, 0.9), "flood", None),
        ("get", load(50, 1, 1) | calls("ETCD", "get", 50, 0.9), "slow-dependency", "etcd"),
        ("get", load(50, 1, 1) | calls("ETCD", "get", 5000, 0.01), "flood", None),
        ("get", load(50, 1, 0.05) | calls("ETCD", "get", 50, 0.05), "flood", None),
        (
            "get",
            load(50, 1, 0.05) | calls("ETCD", "get", 50, 0.05) | quick_calls(40),
            "slow-dependency",
            "etcd",
        ),
        ("get", load(50, 1, 1) | calls("ETCD", "get", 50, 0.05) | quick_calls(40), "flood", None),
        ("get", load(50, 1, 0.004) | calls("ETCD", "get", 50, 0.004) | quick_calls(50), "flood", None),
        ("list", load(50, 1, 1) | calls("ETCD", "get", 50, 0.9), "flood", None),
        ("get", load(50, 1, 2) | calls("ETCD", "get", 50, 1.2), "flood", None),
        ("get", load(50, 1, 2) | calls("ETCD", "get", 150, 1.2), "flood", None),
        ("create", load(50, 1, 2) | calls("WEBHOOK", "opa", 50, 1.2), "flood", None),
        (None, load(50, 20, 0.2) | calls("ETCD", "get", 50, 0.2), "wide-requests", None),
        ("list", load(50, 20, 0.1), "wide-requests", None),
        ("list", load(50, 20, 1), "flood", None),
        (None, load(50, 1, 1) | calls("WEBHOOK", "opa", 50, 0.9), "slow-dependency", "opa"),
        (None, load(50, 20, 0.3) | calls("WEBHOOK", "opa", 50, 0.9), "wide-requests", None),
        (None, load(50, 1, 1), "saturated", None),
    ],
)
def test_the_cause_is_the_factor_that_is_out_of_line(verb, counts, cause, dependency):
    recording = changed(steady(50, 50, requests=verb and (request("eve", verb),)), counts)
    (finding,) = diagnose(recording, Adviser(None)).findings
    assert (finding.cause, finding.dependency and finding.dependency.name) == (cause, dependency)
    assert finding.client == ("eve" if verb and cause != "slow-dependency" else None)


def test_etcd_is_not_blamed_for_a_level_that_would_be_full_without_it():
    requests = tuple(request(user, "get") for user in ("ann", "bob", "eve"))
    recording = changed(steady(50, 50, requests=requests), load(50, 1, 2) | calls("ETCD", "get", 50, 1.2))
    (finding,) = report_data(diagnose(recording, Adviser(STOCK)))["findings"]
    assert (finding["cause"], finding["dependency"]) == ("too-small", None)
    assert finding["alsoSlow"]["name"] == "etcd"
    assert any("cannot be told" in fact and "short of CPU" in fact for fact in finding["evidence"])


def test_shares_rise_by_a_step_that_matters_where_peaks_overflow_a_level():
    level = STOCK.levels["global-default"]
    # Its 20 shares give 49 seats, and a fifth more takes 25.
    assert raised_shares(level, 10, 49, STOCK) == 25


def test_a_modest_client_is_not_blamed_for_a_tiny_level():
    recording = changed(
        steady(1, 1, requests=(request("eve"),)), load(1, 1, 1), {Gauge.LIMIT: 1, Gauge.NOMINAL: 1}
    )
    (finding,) = diagnose(recording, Adviser(None)).findings
    assert (finding.cause, finding.client) == ("too-small", None)


@pytest.mark.parametrize(("served", "cause"), [(3, "lent-seats"), (300, "flood")])
def test_lending_is_the_cause_only_if_the_levels_own_seats_would_do(served, cause):
    recording = changed(steady(served, 3, requests=(request("eve"),)), load(served, 1, 1), {Gauge.LIMIT: 2})
    assert diagnose(recording, Adviser(None)).verdict == cause


def test_a_lease_holder_comes_first_with_its_own_fix():
    def queued(user, path, seconds):
        return request(user, "update")._replace(path=path, executing=False, age_seconds=seconds + 0.1)

    requests = (
        *[request("system:serviceaccount:kube-system:job-controller")] * 9,
        queued("ann", "/api/v1/pods", 9),
        queued("system:serviceaccount:db:op", "/apis/coordination.k8s.io/v1/namespaces/db/leases/op", 1),
    )
    (finding,) = diagnose(steady(100, 100, requests=requests), Adviser(STOCK)).findings
    assert [hurt.leases for hurt in finding.hurt] == [True, False]
    assert str(finding.advice[0].command).endswith("--serviceaccount db:op --preset leader-election")


@pytest.mark.parametrize(
    ("gauges", "without", "throttled"),
    [
        ({}, (), False),
        ({Gauge.WAITING: 42}, (), True),
        ({Gauge.WAITING: 2}, (), None),
        ({Gauge.WAITING: 42}, (Count.DISPATCHED, Count.REJECTED), True),
        ({}, (Gauge.WAITING,), None),
        ({}, (Count.DISPATCHED, Count.REJECTED), None),
    ],
)
def test_an_absent_series_never_supports_an_all_clear(gauges, without, throttled):
    """None of these has the histogram of waits."""
    diagnosis = diagnose(changed(steady(20), gauges=gauges, without=without), Adviser(None))
    assert diagnosis.throttled is throttled
    assert (diagnosis.levels[0].rejected is None) == (Count.REJECTED in without)
    assert (diagnosis.levels[0].dispatched is None) == (Count.DISPATCHED in without)
    assert lines(diagnosis)


def test_no_wait_is_given_as_longer_than_the_server_allows():
    buckets = {
        (Scope(LOW), Count.WAITS, bound): rate for bound, rate in {"15": 1, "30": 9, "+Inf": 9}.items()
    }
    assert diagnose(changed(steady(9), buckets), Adviser(None)).levels[0].wait_p99_seconds == 15


def test_the_demand_is_no_less_than_the_queue():
    diagnosis = diagnose(changed(steady(4), load(4, 1, 1), {Gauge.WAITING: 292}), Adviser(None))
    assert diagnosis.findings[0].demand_seats >= 292
    ((step,),) = (series.steps for series in diagnosis.series)
    assert (step.limit, step.rejected, step.seconds) == (50, 0, 10)


@pytest.mark.parametrize(("rate", "verdict"), [(0.5, "none"), (10, "catch-all")])
def test_a_few_requests_in_catch_all_may_be_this_tools_probes(rate, verdict):
    assert diagnose(steady(rate, level="catch-all"), Adviser(None)).verdict == verdict


def lines(diagnosis):
    drawn = document_lines(verdict_view(diagnosis), Layout(width=80))
    return ["".join(run.text for run in line) for line in drawn]


def test_three_lines_say_what_is_wrong_and_two_that_nothing_is():
    requests = (*[request("eve")] * 9, request("ann")._replace(age_seconds=3))
    wrong, hurt, run = lines(diagnose(steady(100, 100, requests=requests), Adviser(STOCK)))[:3]
    assert (wrong, hurt) == ("eve floods the level workload-low.", "Hurt: ann.")
    assert run.startswith("Run: kubectl apf isolate --username=eve")
    long = (*[request("system:serviceaccount:monitoring:kube-state-metrics")] * 9, requests[-1])
    assert lines(diagnose(steady(100, 100, requests=long), Adviser(STOCK)))[2].startswith("Run: kubectl")
    assert len(lines(diagnose(steady(100), Adviser(STOCK)))) == 2
