"""Predictions against the plain model, whose logs hide as much as a server's do."""

import pytest

from kubectl_apf.flowcontrol.queueset import QueueSet
from tests.harness.objects import account, resources, rule, schema
from tests.harness.synthetic import Client, rejected_percent
from tests.simulate.bench import BATCH, EXPORTER, INDEXER, fixed, percent, row

TWO = [Client(EXPORTER, 20), Client(INDEXER, 20)]
MORE = fixed(60)
SPLIT = (MORE, fixed(15, name="quick"), schema("quick", "quick", 400, rule(account("batch", "indexer"))))
LIST = {"method": "GET", "uri": "/api/v1/pods"}


@pytest.mark.parametrize(
    ("clients", "change"),
    [
        pytest.param(TWO, MORE, id="more shares"),
        pytest.param([Client(EXPORTER, 10)], fixed(10), id="fewer shares for a calm level"),
        pytest.param(TWO, fixed(35, None), id="to Reject"),
        pytest.param([Client(EXPORTER, 30, timer=True, varied=False)], MORE, id="a client on a timer"),
        pytest.param(
            [Client(EXPORTER, 10, timer=True, varied=False)], fixed(10), id="a calm timer is no loop"
        ),
        pytest.param([Client(EXPORTER, 25, retries=10)], MORE, id="retries"),
        pytest.param([Client(EXPORTER, 30, wait_limit=0.3)], MORE, id="a client that hangs up"),
        pytest.param(
            [Client(EXPORTER, 20, uri="/api/v1/nodes?timeout=4s", wait_limit=1)],
            fixed(20, (16, 2, 50)),
            id="?timeout=",
        ),
    ],
)
def test_the_prediction_is_what_happens(bench, clients, change):
    bench = bench()
    before, after = bench.serve(clients), bench.serve(clients, change)
    found = bench.simulate(before, change)
    assert row(found)["observed"]["rejected"] == sum(call.started is None for call in before)
    assert percent(found, side="fit")["mean"] == pytest.approx(rejected_percent(before), abs=3)
    assert percent(found)["mean"] == pytest.approx(rejected_percent(after), abs=5)
    waits = [call.started - call.arrived for call in after if call.started is not None]
    assert row(found)["predicted"]["meanWaitSeconds"]["mean"] == pytest.approx(
        sum(waits) / len(waits), rel=0.25, abs=0.05
    )
    assert bool(found["notes"]) == bool(clients[0].retries)


@pytest.mark.parametrize("annotated", [False, True])
def test_slow_and_fast_clients_are_told_apart(bench, annotated):
    bench, clients = bench(), [Client(EXPORTER, 6, hold=1.2, varied=False), Client(INDEXER, 25, hold=0.04)]
    found, after = (
        bench.simulate(bench.serve(clients), *SPLIT, annotated=annotated),
        bench.serve(clients, *SPLIT),
    )
    for name, user in (("batch", EXPORTER), ("quick", INDEXER)):
        assert percent(found, name)["mean"] == pytest.approx(rejected_percent(after, user), abs=4)
    assert (row(found, "quick")["movedFrom"], row(found, "quick")["priorityLevel"]) == (["batch"], "quick")
    assert any("annotations" in note for note in found["notes"]) != annotated


def test_a_split_in_a_log_too_long_to_trade_slots_gets_a_wider_range(bench, monkeypatch):
    bench = bench()
    calls = bench.serve(TWO)
    narrow = percent(bench.simulate(calls, *SPLIT), "quick")
    monkeypatch.setattr("kubectl_apf.simulate.infer.trading._TRADE_BUDGET", 1000)
    wide = percent(bench.simulate(calls, *SPLIT), "quick")
    assert wide["high"] - wide["low"] > narrow["high"] - narrow["low"]
    assert wide["low"] <= rejected_percent(bench.serve(TWO, *SPLIT), INDEXER) <= wide["high"]


@pytest.mark.parametrize(
    ("client", "seconds", "since", "change", "words"),
    [
        (Client(EXPORTER, workers=30), 40, 0, MORE, "as soon as they are answered"),
        (Client(EXPORTER, workers=30, retries=10), 40, 0, MORE, "as soon as they are answered"),
        (Client(EXPORTER, workers=5), 40, 0, fixed(10), "as soon as they are answered"),
        (Client(EXPORTER, 400, hold=0.02, retries=2), 12, 0, MORE, "were retries"),
        (Client(EXPORTER, 25, retries=2), 200, 100, MORE, "were retries"),
    ],
)
def test_clients_that_react_get_a_range_that_holds_the_truth(bench, client, seconds, since, change, words):
    bench = bench()
    before, after = (
        [call for call in bench.serve([client], *bodies, seconds=seconds) if since <= call.arrived < seconds]
        for bodies in ((), (change,))
    )
    found = bench.simulate(before, change)
    assert any(words in note for note in found["notes"])
    assert percent(found)["low"] - 3 <= rejected_percent(after) <= percent(found)["high"] + 3


def test_a_webhook_that_turns_slow_is_not_taken_for_a_server_at_its_limit(bench):
    bench = bench()
    steady = Client(EXPORTER, 40, hold=0.02, varied=False)
    clients = [steady._replace(stop=30), steady._replace(hold=0.2, start=30)]
    found = bench.simulate(bench.serve(clients, seconds=60), MORE)
    assert found["notes"] == []
    after = rejected_percent(bench.serve(clients, MORE, seconds=60))
    assert percent(found)["mean"] == pytest.approx(after, abs=3)


def test_a_client_that_had_no_429_may_turn_out_to_retry(bench):
    bench, client = bench(), Client(EXPORTER, 10, retries=10)
    found = bench.simulate(bench.serve([client]), fixed(10))
    (alternative,) = row(found)["alternatives"]
    after = [call for call in bench.serve([client], fixed(10)) if call.arrived < 40]
    assert alternative["condition"] == "clients-retry"
    assert alternative["rejectedPercent"] == pytest.approx(rejected_percent(after), abs=5)


def test_a_client_that_exits_is_not_taken_for_a_wrong_configuration(bench):
    bench = bench(fixed(35, (16, 4, 50)))
    calls = bench.serve([Client(EXPORTER, workers=100)], seconds=15)
    calls = [call for call in calls if call.arrived < 15]
    queued = [call for call in calls if call.started > 15]
    for call in queued:
        call.started, call.ended = None, 15
    found = bench.simulate(calls, fixed(60, (16, 4, 50)))
    assert any(note.startswith(f"{len(queued)} of the logged 429s") for note in found["notes"])
    assert percent(found, side="fit")["mean"] == pytest.approx(rejected_percent(calls), abs=3)


def test_a_client_that_was_never_served_costs_no_more_than_its_timeout(bench):
    bench = bench(fixed(35, (1, 1, 200)))
    uri = "/api/v1/namespaces/default/configmaps?timeout=1s"
    clients = [
        Client(EXPORTER, workers=20, hold=2),
        Client(INDEXER, 2, hold=0.02, uri=uri, wait_limit=0.25, start=3),
    ]
    calls = [call for call in bench.serve(clients) if call.arrived < 35]
    assert rejected_percent(calls, INDEXER) == 100
    share = percent(bench.simulate(calls, *SPLIT[1:]), "quick")
    assert share["low"] == 0 and share["mean"] < 25


@pytest.mark.parametrize(("change", "effect"), [(fixed(150), "gains"), (fixed(15), "pays")])
def test_a_short_slow_spell_is_not_lost_in_a_long_calm_log(bench, change, effect):
    def quick(**span):
        return Client(EXPORTER, 20, hold=0.01, **span)

    bench = bench()
    clients = [quick(stop=1000), Client(EXPORTER, 20, hold=0.45, start=1000, stop=1030), quick(start=1030)]
    before, after = (bench.serve(clients, *bodies, seconds=2000) for bodies in ((), (change,)))
    found = bench.simulate(before, change)
    assert percent(found, side="fit")["mean"] == pytest.approx(rejected_percent(before), rel=0.2)
    assert percent(found)["mean"] == pytest.approx(rejected_percent(after), rel=0.2, abs=0.02)
    assert row(found)["effect"] == effect
    shown = bench.run("simulate", bench.log(before), "-f", bench.manifests(change)).stdout
    assert shown.startswith(f"batch {effect}: its 429s go from {row(found)['observed']['rejected']} to ")


def test_the_episodes_of_a_long_log_are_named_and_its_calm_is_not_replayed(bench, monkeypatch):
    bench, seated = bench(), []
    calls = bench.serve([Client(EXPORTER, 0.3), Client(INDEXER, 40, start=1000, stop=1020)], seconds=2000)
    arrive = QueueSet.arrive
    monkeypatch.setattr(QueueSet, "arrive", lambda *given: seated.append(given[-1]) or arrive(*given))
    found = bench.simulate(calls)
    (episode,) = found["episodes"]
    assert episode["rejected"] == row(found)["observed"]["rejected"]
    assert max(seated) - min(seated) < 200
    assert percent(found)["mean"] == pytest.approx(rejected_percent(calls), abs=3)
    assert (
        f"--since {episode['start']} --until {episode['end']}"
        in bench.run("simulate", bench.log(calls)).stdout
    )


@pytest.mark.parametrize(
    "clients",
    [
        pytest.param(TWO, id="half"),
        pytest.param([Client(EXPORTER, 30), Client(INDEXER, 3)], id="a tenth"),
        pytest.param([each._replace(wait_limit=0.5) for each in TWO], id="time-outs"),
    ],
)
def test_a_policy_that_drops_traffic_gets_no_figure(bench, clients):
    bench = bench()
    calls = bench.serve([*clients, Client("ann", 1, hold=0.01)])
    found = bench.simulate([call for call in calls if call.client.user != INDEXER], MORE)
    assert (row(found)["rejected"], row(found)["predicted"], row(found)["effect"]) == (None, None, "unknown")
    assert "audit policy" in row(found)["reason"]
    assert row(found, "global-default")["rejected"] == 0


@pytest.mark.parametrize("recorded_under", [fixed(10), fixed(35, (16, 2, 50)), fixed(35, None)])
def test_a_log_from_another_configuration_gets_no_figure(bench, recorded_under):
    bench = bench()
    found = row(bench.simulate(bench.serve(TWO, recorded_under), MORE))
    assert found["rejected"] is None and "configuration" in found["reason"]


def test_requests_that_were_never_served_get_no_figure(bench):
    bench = bench(fixed(0))
    assert "cost is unknown" in row(bench.simulate(bench.serve(TWO, seconds=5), MORE))["reason"]


def test_without_object_counts_the_range_covers_the_prices_that_the_log_allows(bench):
    bench, clients = bench(seats=600), [Client(EXPORTER, 40, seats=10, varied=False, **LIST)]
    share = percent(bench.simulate(bench.serve(clients, seconds=20), fixed(45)))
    assert (
        share["low"] - 3 <= rejected_percent(bench.serve(clients, fixed(45), seconds=20)) <= share["high"] + 3
    )


def test_lists_that_may_be_wide_widen_the_range(bench):
    bench, client = bench(fixed(35, (16, 6, 50)), seats=600), Client(EXPORTER, 30, hold=1, varied=False)
    posts, lists = (
        row(bench.simulate(bench.serve([each]), fixed(20, (16, 6, 50))))["predicted"]["meanWaitSeconds"]
        for each in (client, client._replace(**LIST))
    )
    assert lists["mean"] == posts["mean"] and lists["high"] > 2 * posts["high"]


def test_scale(bench):
    bench = bench()
    calls = bench.serve([Client(EXPORTER, 15)])
    found = bench.simulate(calls, flags=["--scale", 2])
    assert row(found)["requests"] == 2 * len(calls) and row(found)["effect"] == "pays"
    assert percent(found)["mean"] == pytest.approx(
        rejected_percent(bench.serve([Client(EXPORTER, 30)])), abs=5
    )
    assert row(bench.simulate(calls, flags=["--scale", 0.5]))["requests"] == pytest.approx(
        len(calls) / 2, rel=0.05
    )


def test_a_seat_total_is_like_the_same_seats_by_shares(bench):
    bench = bench()
    calls = bench.serve(TWO)
    by_total = bench.simulate(calls, flags=["--what-if-seats", 64])
    assert (by_total["serverSeats"], by_total["newServerSeats"]) == (40, 64)
    assert percent(by_total) == percent(bench.simulate(calls, flags=["--set-shares", "batch=60"]))


@pytest.mark.parametrize(
    ("balance", "homes"), [("requests", [TWO, TWO]), ("clients", [[each._replace(rate=30)] for each in TWO])]
)
def test_replicas_from_their_own_logs_or_a_joined_one(bench, balance, homes):
    bench = bench()
    before, after = (
        [bench.serve(clients, *change, seed=seed) for seed, clients in enumerate(homes)]
        for change in ((), (MORE,))
    )
    truth, joined = rejected_percent(after[0] + after[1]), before[0] + before[1]
    apart = bench.simulate(before[0], MORE, flags=[bench.log(before[1])])
    assert apart["replicas"] == 2 and percent(apart)["mean"] == pytest.approx(truth, abs=5)
    together = bench.simulate(joined, MORE, flags=["--replicas", 2])
    assert f"if {balance} were spread" in together["notes"][0]
    assert percent(together)["mean"] == pytest.approx(truth, abs=5)
    if balance == "requests":
        assert "--replicas" in row(bench.simulate(joined, MORE))["reason"]


def test_rotated_files_are_one_server_in_any_order(bench):
    bench = bench()
    calls = bench.serve(TWO)
    early, late = ([call for call in calls if (call.ended < 20) == first] for first in (True, False))
    assert bench.simulate(late, MORE, flags=[bench.log(early)]) == bench.simulate(calls, MORE)


def test_namespaces_count_where_a_change_looks_at_them(bench):
    bench = bench()
    clients = [
        Client(EXPORTER, rate, uri=f"/api/v1/namespaces/{name}/pods") for name, rate in (("a", 40), ("b", 3))
    ]
    calls = bench.serve(clients)
    only_b = schema("b", "workload-low", 400, rule(account("batch", "exporter"), resources(namespaces=["b"])))
    assert row(bench.simulate(calls, only_b), "b")["requests"] == sum(
        call.client is clients[1] for call in calls
    )
    by_namespace = schema("batch", "batch", 500, *BATCH["spec"]["rules"], by="ByNamespace")
    waits = [
        call.started - call.arrived for call in bench.serve(clients, by_namespace) if call.started is not None
    ]
    found = row(bench.simulate(calls, by_namespace))
    assert found["predicted"]["meanWaitSeconds"]["mean"] == pytest.approx(sum(waits) / len(waits), rel=0.15)
    assert found["predicted"] != found["fit"]


def test_an_assumed_seat_total_gives_no_figure_unless_the_log_bears_it_out(bench):
    def assumed(bench, clients, *flags):
        log = bench.log(bench.serve(clients, seconds=10))
        return row(bench.apf("simulate", log, "--from", bench.dump, *flags, "-o", "json").json())

    # On its real 40 seats, this change would reject half the requests. On 600 it would reject none.
    calm = [Client(EXPORTER, 8)]
    assert "--server-seats" in assumed(bench(), calm, "--set-shares", "batch=5")["reason"]
    assert assumed(bench(), calm)["rejected"] == 0
    busy = [Client(EXPORTER, 110, hold=1)]
    assert assumed(bench(seats=600), busy, "--set-shares", "batch=40")["effect"] == "gains"
    # A total that is a tenth out still fits, and would pass for a gain.
    assert assumed(bench(seats=660), busy, "--what-if-seats", 660)["rejected"] is None


def test_no_wait_is_shown_where_nothing_is_served(bench):
    bench = bench()
    table = bench.run("simulate", bench.log(bench.serve(TWO, seconds=5)), "--set-shares", "batch=0").stdout
    rejections, waits = (line.split() for line in table.splitlines() if "batch/batch" in line)
    assert (rejections[-2:], waits[-1]) == (["100.0", "pays"], "-")
