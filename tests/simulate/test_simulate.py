import gzip
import json
import multiprocessing
import os
import signal
import subprocess
import sys

import pytest

from tests.harness.plugin import APF, offline_environment
from tests.harness.recordings import CAPTURES, RECORDINGS, RUNS, arguments, observations
from tests.simulate.bench import percent, row

REJECT = arguments(RECORDINGS / "reject")
FOLDERS = [*sorted(RECORDINGS.iterdir()), *sorted((CAPTURES / "runs").iterdir())]
# The docs list these. Each must still be a miss, so that the list stays true.
MISSES = {
    "storm-fewer-shares": {"sync"},
    "rollout-squeezed": {"replicaset-controller"},
    "rollout-gets-queues": {"replicaset-controller"},
}


def arrival_times(log):
    events = [json.loads(line) for line in gzip.decompress(log.read_bytes()).splitlines()]
    return sorted(event["requestReceivedTimestamp"] for event in events)


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_the_range_holds_what_real_servers_did(apf, folder):
    found = apf("simulate", *arguments(folder), "-f", folder / "config-after.yaml", "-o", "json").json()
    predicted = {one["name"]: one["predicted"] for one in found["flowSchemas"]}
    missed = set()
    for run in RUNS[1:]:
        for name, seen in observations(folder).get(run, {}).items():
            share = predicted.get(name) and predicted[name]["rejectedPercent"]
            if (
                not share
                or not share["low"] - 3 <= 100 * seen["rejected"] / seen["total"] <= share["high"] + 3
            ):
                missed.add(name)
    assert missed == MISSES.get(folder.name, set())


@pytest.mark.parametrize(("name", "schema"), [("retries", "exporter"), ("lending", "exporter")])
def test_a_log_that_opens_in_the_overload_gets_a_range_that_holds(apf, name, schema):
    folder = RECORDINGS / name
    words = [*arguments(folder), "-f", folder / "config-after.yaml", "-o", "json"]
    times = arrival_times(words[0])
    found = apf("simulate", *words, "--since", times[len(times) * 2 // 5]).json()
    share = percent(found, schema)
    seen = observations(folder)["after"][schema]
    assert share["low"] - 3 <= 100 * seen["rejected"] / seen["total"] <= share["high"] + 3


@pytest.mark.parametrize("name", ["one-queue", "replicas", "workers"])
def test_waits_are_those_of_real_servers(apf, name):
    folder = RECORDINGS / name
    found = apf("simulate", *arguments(folder), "-f", folder / "config-after.yaml", "-o", "json").json()
    waits = {one["name"]: one["predicted"]["meanWaitSeconds"]["mean"] for one in found["flowSchemas"]}
    for schema, seen in observations(folder)["after"].items():
        assert waits[schema] == pytest.approx(seen["meanWaitSeconds"], rel=0.25, abs=0.05)


def test_a_level_that_is_switched_to_reject_keeps_its_cap_until_a_restart(apf):
    folder = RECORDINGS / "storm-to-reject"
    found = apf("simulate", *arguments(folder), "-f", folder / "config-after.yaml", "-o", "json").json()
    alternatives = {one["condition"]: one["rejectedPercent"] for one in row(found, "catalog")["alternatives"]}
    seen = observations(folder)["after"]["catalog"]
    real = 100 * seen["rejected"] / seen["total"]
    assert alternatives["cpu-bound"] < real < real + 25 < alternatives["servers-restart"]


@pytest.mark.parametrize(
    ("name", "certain"),
    [("storm-capped", True), ("storm-isolated", True), ("wide-queue", False), ("webhook-slows", False)],
)
def test_only_a_server_that_was_at_its_limit_is_said_to_be(apf, name, certain):
    notes = apf("simulate", *arguments(RECORDINGS / name), "-o", "json").json()["notes"]
    assert any("limit of its CPU" in note for note in notes) == certain


def test_all_zero_rows_and_the_fit_are_left_to_wide(apf):
    words = ["simulate", *REJECT, "--set-shares", "batch=50"]
    plain, wide = apf(*words).stdout, apf(*words, "-o", "wide").stdout
    assert plain.startswith("exporter gains: its 429s go from 46.2% to between")
    assert all(word in wide and word not in plain for word in ("exempt/exempt", "FIT"))


def test_a_change_that_a_guard_would_refuse_is_called_so(apf):
    words = ["simulate", *REJECT, "--set-shares", "leader-election=0"]
    assert "A guard would refuse this change" in apf(*words).stdout
    assert apf(*words, "-o", "json").json()["hazards"]


def test_workers_give_the_same_answer_and_are_gone_afterwards(apf, monkeypatch):
    words = ["simulate", *arguments(RECORDINGS / "retries"), "--set-shares", "batch=40", "-o", "json"]
    alone = apf(*words).json()
    monkeypatch.setattr("kubectl_apf.simulate.workers._WORTH_SHARING_REQUESTS", -1)
    assert apf(*words).json() == alone and not multiprocessing.active_children()


SHARING_AT_ONCE = """
from kubectl_apf.cli.main import main
from kubectl_apf.simulate import workers
import os, signal

share = workers.Workers._share

def interrupted(self, jobs):
    for tally in share(self, jobs):
        os.killpg(0, signal.SIGINT)
        yield tally

workers._WORTH_SHARING_REQUESTS, workers.Workers._share = -1, interrupted
main()
"""


@pytest.mark.skipif(os.cpu_count() < 2, reason="one core starts no workers")
def test_ctrl_c_is_silent_while_workers_run():
    words = [sys.executable, "-c", SHARING_AT_ONCE, "simulate", *REJECT]
    done = subprocess.run(words, env=offline_environment(), capture_output=True, start_new_session=True)
    assert (done.stdout, done.stderr.strip()) == (b"", b"") and done.returncode in (130, -signal.SIGINT)


def test_the_table_shows_who_pays(apf):
    folder = RECORDINGS / "lending"
    lines = apf("simulate", *arguments(folder), "-f", folder / "config-after.yaml").stdout.splitlines()
    start = lines.index("429s, in percent of requests")
    header, gainer, payer = (line.split() for line in lines[start + 1 : start + 4])
    assert header == ["LEVEL/FLOWSCHEMA", "REQUESTS", "OBSERVED", "NEW", "EFFECT"]
    assert (gainer[0], gainer[2], gainer[-1]) == ("batch/exporter", "64.6", "gains")
    assert (payer[0], payer[2], payer[-1]) == ("workload-low/service-accounts", "5.4", "pays")


def test_observed_is_what_the_clients_saw(apf):
    seen = json.loads((RECORDINGS / "reject" / "observed.json").read_text())["before"]["exporter"]
    observed = apf("simulate", *REJECT, "-o", "json").json()["flowSchemas"][0]["observed"]
    assert (observed["requests"], observed["rejected"]) == (seen["total"], seen["rejected"])


def test_with_no_change_the_prediction_is_the_fit(apf):
    found = apf("simulate", *REJECT, "-o", "json").json()
    first = found["flowSchemas"][0]
    assert (
        not found["changed"]
        and first["predicted"] == first["fit"]
        and first["rejected"] == first["fit"]["rejected"]
    )
    assert "NEW" not in apf("simulate", *REJECT).stdout


@pytest.mark.parametrize("command", ["simulate", "recommend"])
def test_the_same_input_gives_the_same_output_in_any_process(command):
    words = [APF, command, *arguments(RECORDINGS / "retries"), "--scale", "0.9", "-o", "json"]
    first, second = (
        subprocess.check_output(words, env=offline_environment() | {"PYTHONHASHSEED": seed}) for seed in "12"
    )
    assert first == second


def test_an_assumed_seat_total_is_called_so(apf):
    done = apf("simulate", *REJECT[:-2])
    assert "assuming 600 seats" in done.stderr and "No figure for exporter" in done.stdout


def test_a_window_takes_part_of_the_log(apf):
    times = arrival_times(REJECT[0])
    assert (
        apf("simulate", *REJECT, "--since", times[100], "--until", times[300], "-o", "json").json()[
            "requests"
        ]
        == 200
    )


def test_past_the_limit_it_asks_for_a_window(apf, monkeypatch):
    for module in ("trace", "simulator"):
        monkeypatch.setattr(f"kubectl_apf.simulate.{module}.MOST_REQUESTS", 1000)
    for extra in (["--scale", 2], [RECORDINGS / "split" / "audit-before.log.gz"]):
        done = apf("simulate", *REJECT, *extra)
        assert (
            done.returncode == 1
            and "more than 1,000 requests" in done.stderr
            and "--since and --until" in done.stderr
        )


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        (["simulate", "--set-shares", "batch"], 2, "no shares given"),
        (["simulate", "--set-shares", "bach=5"], 1, 'Did you mean "batch"'),
        (["simulate", "--set-shares", "catch-all=50"], 1, "mandatory"),
        (["simulate", "--scale", "0"], 2, "--scale"),
        (["simulate", "--scale", "nan"], 2, "--scale"),
        (["simulate", "--what-if-seats", "0"], 2, "--what-if-seats"),
        (["simulate", "--until", "2001-01-01"], 1, "--until"),
        (["simulate", "-", "-f", "-"], 2, "standard input"),
        (["recommend", "--max-rejected", "0.1"], 2, "with its sign"),
        (["recommend", "--max-rejected", "100%"], 2, "below 100"),
        (["recommend", "--for", "exportr"], 1, 'Did you mean "exporter"'),
        (["recommend", "--for", "probes"], 1, 'no request in FlowSchema "probes"'),
        (
            ["recommend", "--serviceaccount", "batch:exportr"],
            1,
            'Did you mean "system:serviceaccount:batch:exporter"',
        ),
        (["recommend", "--serviceaccount", "a:b", "--username", "c"], 2, "exclude each other"),
    ],
)
def test_bad_input_names_its_cause(apf, words, code, message):
    done = apf(*words, *REJECT)
    assert (done.returncode, done.stdout) == (code, "") and message in done.stderr


def test_replicas_must_agree_with_the_logs(apf):
    done = apf("simulate", *arguments(RECORDINGS / "replicas"), "--replicas", 3)
    assert done.returncode == 2 and "those of 2 servers" in done.stderr


def test_json_keys_are_those_of_the_other_commands(apf):
    found = apf("simulate", *REJECT, "-o", "json").json()
    seats = apf("get", "seats", *REJECT[1:], "-o", "json").json()
    assert all(found[key] == seats[key] for key in ("serverSeats", "serverSeatsSource"))
    assert [level["name"] for level in found["levels"]] == ["batch", "exempt"]
