import csv
import gzip
import io
import json
import random
from contextlib import suppress
from pathlib import Path

import pytest
import yaml

from kubectl_apf.archives import members, stored_bytes
from kubectl_apf.errors import ApfError
from kubectl_apf.flowcontrol.requests import Request
from kubectl_apf.traffic import pieces, reading
from kubectl_apf.traffic.logs import open_logs
from tests.harness.events import PODS, START, event, gke_entry, json_lines, stamp, watch, write
from tests.traffic.tables import STOCK, requests_in, requests_in_each

BODY = {"kind": "PodList", "items": [{"message": '}], "events": [{\n', "name": "é✓"}]}
EVENTS = [
    each
    for n in range(12)
    for each in (
        event("ann", at=n, stage="RequestReceived"),
        event("zoë", f"{PODS}/p{n}/status", "PATCH", at=n, responseObject=BODY),
        event("system:serviceaccount:a:b", "/apis/apps/v1/deployments?limit=5", at=n, code=429),
        event("bob", "/healthz", at=n, groups=["dev"]),
        *watch("cy", at=n),
    )
]


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    found = requests_in(write(tmp_path_factory.mktemp("plain") / "audit.log", EVENTS))
    assert len(found) == 48
    return found


@pytest.fixture
def _small_pieces(monkeypatch):
    monkeypatch.setattr(pieces, "BLOCK_BYTES", 2999)
    monkeypatch.setattr(reading, "PIECE_BYTES", 40_000)


def messages(events, key="message"):
    return [{"timestamp": 1, key: json.dumps(each), "eventId": "1"} for each in events]


def subscription(events):
    head = {"messageType": "DATA_MESSAGE", "subscriptionFilters": ["all"]}
    return json.dumps(head | {"logEvents": messages(events)})


def diagnostics(events):
    return [
        {"category": "kube-audit", "properties": {"log": json.dumps(each), "pod": "x"}} for each in events
    ]


def aks_row(each, cell):
    return {
        "AuditId": each["auditID"],
        "Stage": each["stage"],
        "RequestUri": each["requestURI"],
        "Verb": each["verb"],
        "UserAgent": each["userAgent"],
        "RequestReceivedTime": each["requestReceivedTimestamp"].replace("Z", "0Z"),
        "StageReceivedTime": each["stageTimestamp"],
        "User": cell(each["user"]),
        "ResponseStatus": cell(each["responseStatus"]),
        "Annotations": cell(each["annotations"]) if "annotations" in each else "None",
    }


def pretty(value):
    return json.dumps(value, indent=4, ensure_ascii=False)


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


SHAPES = {
    "gzip": lambda e: gzip.compress(json_lines(e).encode()),
    "gzip members": lambda e: b"".join(gzip.compress(json_lines([each]).encode()) for each in e),
    "CRLF, a BOM and blank lines": lambda e: "\ufeff" + json_lines(e).replace("\n", "\r\n\r\n"),
    "no last newline": lambda e: json_lines(e).strip(),
    "UTF-16": lambda e: json_lines(e).encode("utf-16"),
    "UTF-16 array": lambda e: pretty(e).encode("utf-16"),
    "newest first": lambda e: e[::-1],
    "array": json.dumps,
    "pretty array": pretty,
    "array, one a line": lambda e: "[\n" + ",\n".join(map(json.dumps, e)) + "\n]\n",
    "jq": lambda e: "\n".join(map(pretty, e)),
    "EventList": lambda e: pretty({"kind": "EventList", "metadata": {}, "items": e}),
    "EventLists": lambda e: [{"kind": "EventList", "items": e[n : n + 9]} for n in range(0, len(e), 9)],
    "filter-log-events": lambda e: pretty(
        {"events": messages(e), "searchedLogStreams": [{"logStreamName": "a"}], "nextToken": "x"}
    ),
    "two pages": lambda e: "".join(
        pretty({"events": messages(p), "nextToken": "x"}) for p in (e[:40], e[40:])
    ),
    "picked messages": lambda e: pretty([json.dumps(each) for each in e]),
    "quoted messages": lambda e: [json.dumps(each) for each in e],
    "CloudWatch as text": lambda e: "".join(f"EVENTS\t1\tstream\t{json.dumps(each)}\t17\n" for each in e),
    "S3 export": lambda e: gzip.compress("".join(f"{stamp(0)} {json.dumps(each)}\n" for each in e).encode()),
    "Firehose": lambda e: gzip.compress((subscription(e[:40]) + subscription(e[40:])).encode()),
    "Firehose with a newline": lambda e: subscription(e[:40]) + subscription(e[40:]) + "\n",
    "Insights": lambda e: pretty(
        {
            "queryLanguage": "CWLI",
            "results": [
                [{"field": "@ptr", "value": "x"}, {"field": "@message", "value": json.dumps(x)}] for x in e
            ],
            "statistics": {"recordsMatched": 1.0},
            "status": "Complete",
        }
    ),
    "Insights console": lambda e: pretty([{"@timestamp": "x", "@message": each} for each in e]),
    "Azure storage": diagnostics,
    "Event Hubs": lambda e: [{"records": diagnostics(e)}],
    "AzureDiagnostics": lambda e: pretty(messages(e, "log_s")),
    "AKSAudit": lambda e: pretty([aks_row(each, dict) for each in e]),
    "AKSAudit from az": lambda e: pretty([aks_row(each, json.dumps) for each in e]),
    "a container's log": lambda e: messages(e, "log"),
    "Elasticsearch": lambda e: pretty({"took": 1, "hits": {"hits": [{"_source": x} for x in e]}}),
    "Splunk": lambda e: [
        {"result": {"requestURI": x["requestURI"], "user.username": "u", "_raw": json.dumps(x)}} for x in e
    ],
    "journalctl": lambda e: messages(e, "MESSAGE"),
    "Loki's API": lambda e: [{"data": {"result": [{"values": [["1", json.dumps(x)] for x in e]}]}}],
    "CSV": lambda e: as_csv([["@timestamp", "@message"], *(["x", json.dumps(x)] for x in e)]),
    "CSV from Excel": lambda e: (
        "\ufeff" + as_csv([["_raw", "n"], *([pretty(x), 1] for x in e)], delimiter=";")
    ),
    "CSV with a short header": lambda e: as_csv([["Export"], *(["x", json.dumps(x)] for x in e)]),
    "leading NULs": lambda e: "\0" * 10_000 + json_lines(e),
}


def with_ids(events, prefix):
    return [each | {"auditID": f"{prefix}-{each['auditID']}"} for each in events]


def test_every_shape_gives_the_same_requests(tmp_path, warnings, expected, _small_pieces):
    paths = [write(tmp_path / shape, wrap(with_ids(EVENTS, shape))) for shape, wrap in SHAPES.items()]
    assert dict(zip(SHAPES, requests_in_each(*paths), strict=True)) == dict.fromkeys(SHAPES, expected)
    assert not warnings


def test_many_small_files_share_a_query_and_keep_their_own_lines(tmp_path, warnings, monkeypatch):
    monkeypatch.setattr(reading, "_MOST_PIECES_AT_ONCE", 20)
    logs = [json_lines([event(f"user-{n}") for _ in range(1 + n % 3)]) for n in range(30)]
    logs[7] += "\noops\n" + json_lines(
        [event("user-7", requestReceivedTimestamp="2026-03-01T15:00:00+01:00")]
    )
    found = requests_in_each(*(write(tmp_path / f"{n}.log", log) for n, log in enumerate(logs)))
    assert [[each.identity.user for each in log] for log in found] == [
        [f"user-{n}"] * (1 + n % 3 + (n == 7)) for n in range(30)
    ]
    assert len(warnings) == 1 and f"line 4 of {tmp_path}/7.log" in warnings[0]


def test_the_servers_own_log_as_json(tmp_path, warnings):
    line = {"ts": START * 1000, "msg": "HTTP", "verb": "LIST", "URI": PODS, "latency": "8.5s", "resp": 200}
    line |= {"audit-ID": "a", "apf_pl": "own", "apf_fs": "mine", "apf_iseats": 7, "apf_execution_time": "8s"}
    with open_logs([write(tmp_path / "server.log", [{"ts": 1, "msg": "Starting"}, line])], STOCK) as traffic:
        found = traffic.database.rows("SELECT flow_schema, priority_level, seats, held / 1e6 FROM requests")
    assert found == [("mine", "own", 7, 8)] and not warnings


def test_lines_of_the_servers_own_log_that_were_joined_all_count(read):
    text = (Path(__file__).parents[1] / "captures" / "logs" / "httplog.txt").read_text()
    assert len(read([{"message": text}])) == len(read(text.replace("\n", "\r"))) == 5


def test_queue_waits_in_every_unit(read):
    waits = {
        "900ns": 0,
        "12.4µs": 12e-6,
        "750.5ms": 0.7505,
        "1.25s": 1.25,
        "1m5.5s": 65.5,
        "-1s": None,
        "x": None,
    }
    key = "apiserver.latency.k8s.io/apf-queue-wait"
    found = read([event(at=n, annotations={key: text}) for n, text in enumerate(waits)])
    assert [each.queue_wait for each in found] == list(waits.values())


def test_a_request(read):
    wait = {"apiserver.latency.k8s.io/apf-queue-wait": "1.25s"}
    as_bob = {"username": "bob", "groups": ["dev"]}
    uri = "/apis/apps/v1/namespaces/a/deployments/d/scale?timeout=4s"
    (found,) = read([event("admin", uri, "PUT", at=1, took=2, impersonatedUser=as_bob, annotations=wait)])
    assert found.identity == ("bob", ("dev",))
    assert found.request == Request("update", None, "apps", "deployments", "scale", "a")
    assert (found.uri, found.arrived, found.ended, found.queue_wait) == (uri, START + 1, START + 3, 1.25)


def test_the_namespace_is_the_urls_and_not_the_bodys(read):
    reference = {"resource": "nodes", "namespace": "from-the-body"}
    assert read([event(uri="/api/v1/nodes", method="POST", objectRef=reference)])[0].request.namespace == ""


def test_a_watch_counts_once_whichever_events_are_logged(read):
    both, split, opened, older, reversed_ = (watch(at=n, took=0.5) for n in range(5))
    first = [*both, split[0], opened[0], older[1], reversed_[1], *watch(at=5, code=429)]
    found = read(first, [split[1], reversed_[0]])
    assert [each.ended for each in found[:5]] == [START + 0.5, START + 1.5, START + 2.5, None, START + 4.5]
    assert [each.rejected for each in found] == [False] * 5 + [True]


OVERLAPS = {
    "a copy in gzip": [EVENTS, SHAPES["gzip"](EVENTS)],
    "another export": [SHAPES["AKSAudit"](EVENTS[20:]), SHAPES["filter-log-events"](EVENTS[:40])],
    "an overlap that ends in a watch": [EVENTS[:29], EVENTS[24:]],
    "an overlap of a watch's close": [EVENTS[:30], EVENTS[29:]],
    "an excerpt": [EVENTS, EVENTS[31:32]],
    "joined copies": [EVENTS + EVENTS],
}


@pytest.mark.parametrize("case", OVERLAPS)
def test_a_request_that_is_logged_twice_counts_once(read, warnings, case, expected, _small_pieces):
    assert read(*OVERLAPS[case]) == expected
    (warning,) = warnings
    assert "0.log" in warning and ("1.log" in warning) == (len(OVERLAPS[case]) == 2)


def test_requests_that_only_look_alike_all_count(read, warnings):
    assert len(read([event(), event(), event(auditID="mine"), event(auditID="mine", at=1e-6)])) == 4
    assert not warnings


def test_the_window_takes_its_start_and_not_its_end(read):
    assert {each.arrived - START for each in read(EVENTS, since=START + 2, until=START + 4)} == {2, 3}
    with pytest.raises(ApfError, match="runs from 2026-03-01T14:00:00Z to 2026-03-01T14:00:11Z"):
        read(EVENTS, since=START + 99)


GKE = [
    gke_entry("system:serviceaccount:a:b", "apps.v1.deployments.list", "apps/v1/namespaces/x/deployments", 8),
    gke_entry("system:node:n", "core.v1.nodes.status.patch", "core/v1/nodes/n/status"),
    gke_entry("ann@example.com", "core.v1.namespaces.create", "core/v1/namespaces/new"),
    gke_entry("system:anonymous", "get", "readyz"),
    gke_entry(
        "system:kube-scheduler", "core.v1.pods.watch", "core/v1/pods", operation={"id": "w", "first": True}
    ),
    gke_entry(
        "system:kube-scheduler", "core.v1.pods.watch", "core/v1/pods", operation={"id": "w", "last": True}
    ),
]


def test_gke(tmp_path, warnings, _small_pieces):
    shapes = [list, pretty, lambda e: pretty({"entries": e}), lambda e: yaml.dump_all(e, explicit_start=True)]
    paths = []
    for n, shape in enumerate(shapes):
        entries = [x | {"operation": x["operation"] | {"id": f"{n}-{x['operation']['id']}"}} for x in GKE]
        paths.append(write(tmp_path / f"{n}.log", shape(entries)))
    requests, *others = requests_in_each(*paths)
    assert others == [requests] * 3
    found = {each.identity.user: each for each in requests}
    assert len(requests) == 5 and not warnings
    assert {user: (each.request, each.groups_known, each.rejected) for user, each in found.items()} == {
        "system:serviceaccount:a:b": (Request("list", None, "apps", "deployments", "", "x"), True, True),
        "system:node:n": (Request("patch", None, "", "nodes", "status"), True, False),
        "ann@example.com": (Request("create", None, "", "namespaces"), False, False),
        "system:anonymous": (Request("get", "/readyz"), True, False),
        "system:kube-scheduler": (Request("watch", None, "", "pods"), True, False),
    }
    assert "system:serviceaccounts:a" in found["system:serviceaccount:a:b"].identity.groups
    assert "system:nodes" in found["system:node:n"].identity.groups


def test_public_samples(corpus, warnings):
    def requests(name):
        return requests_in(corpus / name)

    old = requests("liggitt--audit2rbac--audit.log")
    assert len(old) == 37 and old[0].identity.user == "bob" and all(each.reached_apf for each in old)
    (entry,) = requests("GoogleCloudPlatform--khi--audit-gke.yaml")
    assert entry.request == Request("patch", None, "", "pods", "status", "1-2-deployment-update")
    assert not warnings


BAD_LINES = [
    b"I0301 14:00:00 a stray line",
    b'{"kind":"Event","stage":"Respon',
    b"\0\0\xff",
    b'{"kind": "Pod"}',
    b'{"a":' * 100_000 + b"}",
    json.dumps(event(requestReceivedTimestamp="yesterday")).encode(),
]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_bad_line_is_skipped_and_placed(tmp_path, monkeypatch, pack, expected, _small_pieces):
    damaged, paths = [], []
    monkeypatch.setattr(reading, "_warn", lambda _, files: damaged.extend(files))
    for number, bad in enumerate(BAD_LINES):
        lines = json_lines(with_ids(EVENTS, number)).encode().splitlines()
        paths.append(
            write(tmp_path / f"{number}.log", pack(b"\n".join([*lines[:40], bad, *lines[40:], bad])))
        )
    assert requests_in_each(*paths) == [expected] * len(paths)
    assert [(file.skipped, file.first_skipped.partition(": ")[0]) for file in damaged] == [
        (2, f"line 41 of {path}") for path in paths
    ]


def test_skipped_records_are_told_once(read, warnings):
    read(json_lines([event()]) + "oops\n" * 2)
    assert len(warnings) == 1 and "skipped 2 records, the first at line 2 of" in warnings[0]


def test_a_first_line_that_is_cut_loses_nothing_else(read, warnings, expected, _small_pieces):
    text = json_lines(EVENTS)
    for cut in (text[30:], text[text.index('{"username') :], text[:60] + "\n" + text):
        assert read(cut) == expected
    assert len(warnings) == 3 and all("line 1 of" in each for each in warnings)


def test_bytes_that_are_not_utf8_do_not_lose_a_request(read):
    assert read(json_lines([event()]).encode().replace(b"client/", b"\xff/"))[0].user_agent == "\ufffd/v1"


def test_a_file_that_is_cut_keeps_what_came_before(tmp_path, monkeypatch, warnings, expected, _small_pieces):
    damaged, paths = [], []
    monkeypatch.setattr(reading, "_warn", lambda _, files: damaged.extend(files))
    for shape in ("pretty array", "array", "filter-log-events", "EventList", "gzip"):
        whole = SHAPES[shape](with_ids(EVENTS, shape))
        paths.append(write(tmp_path / shape, whole[: len(whole) * 3 // 4]))
    for found in requests_in_each(*paths):
        assert 20 < len(found) < 48 and set(found) <= set(expected)
    assert [file.name for file in damaged if "cut short" in file.first_skipped][:4] == paths[:4]
    assert "gzip file that was cut short" in warnings[0]


def test_a_broken_record_in_an_array_is_placed(read, warnings, expected, _small_pieces):
    text = pretty(EVENTS)
    at = text.index(f'"{EVENTS[30]["auditID"]}"')
    assert read(f"{text[:at]}oops{text[at:]}") == expected
    assert "skipped 1 record" in warnings[0] and f"line {text.count(chr(10), 0, at) - 2} of" in warnings[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"kind":"Event","apiVersion":"v1","message":"Pulled"}\n', "not a Kubernetes audit log"),
        ("apiVersion: v1\nkind: Pod\n", "not a Kubernetes audit log"),
        ('{"kind": "Event", "apiVersion": "v1", "message": "Pulled"}\n', "not a Kubernetes audit log"),
        (pretty({"kind": "PodList", "items": [{"kind": "Pod"}]}), "not a Kubernetes audit log"),
        (random.Random(1).randbytes(5000), "not a Kubernetes audit log"),
        ("[" * 100_000 + '{"a": 1}', "not a Kubernetes audit log"),
        ("{" * 1_000_000, "not a Kubernetes audit log"),
        (json_lines([event(requestReceivedTimestamp=1)]), "got `int` - at `$.requestReceivedTimestamp`"),
        ("", "no audit events"),
        ('{"events": []}', "no audit events"),
        (json_lines([event(stage="RequestReceived")]), "ResponseComplete"),
        (gzip.compress(json_lines(EVENTS).encode())[:-8] + bytes(8), "damaged gzip"),
    ],
    ids=range(12),
)
def test_what_is_not_a_log(read, content, message):
    with pytest.raises(ApfError) as raised:
        read(content)
    assert message in " ".join(map(str, raised.value.args))


def test_one_wrong_file_among_logs_is_named_and_an_empty_one_is_not(read, expected):
    assert read(EVENTS, "") == expected
    with pytest.raises(ApfError, match=r"1\.log is not"):
        read(EVENTS, "hello\n", EVENTS)


@pytest.mark.parametrize(
    ("shape", "megabytes"), [(json_lines, 70), (pretty, 20), (SHAPES["a container's log"], 20)]
)
def test_the_limit_on_a_record(read, shape, megabytes):
    content = shape([event(), event(responseObject="BODY"), event()])
    text = content if isinstance(content, str) else json_lines(content)
    with pytest.raises(ApfError, match="more than 16 MiB, the limit"):
        read(text.encode().replace(b"BODY", b"x" * (megabytes << 20)))


def test_a_record_within_the_limit(read):
    assert len(read([event(), event(responseObject="x" * 16_000_000), event()])) == 3


def test_a_name_is_only_a_name(tmp_path, expected):
    write(tmp_path / "a1.log.gz", [event()])
    assert requests_in(write(tmp_path / "a[1].log.gz", EVENTS)) == expected


def test_the_logs_of_openshifts_other_servers_are_passed_over(tmp_path, warnings, expected):
    for server, events in (("kube-apiserver", EVENTS), ("oauth-apiserver", [event()])):
        (tmp_path / "audit_logs" / server).mkdir(parents=True)
        write(tmp_path / "audit_logs" / server / "audit.log", events)
    assert requests_in(tmp_path) == expected and "oauth-apiserver" in warnings[0]


def test_folders_and_progress(tmp_path):
    (tmp_path / "old").mkdir()
    write(tmp_path / "old" / "audit-1.log.gz", SHAPES["gzip"](EVENTS[:41]))
    write(tmp_path / ".hidden", "not a log")
    logs = [str(tmp_path), write(tmp_path / "audit.log", EVENTS[41:])]
    steps = []
    with open_logs(logs, STOCK, advance=steps.append) as traffic:
        assert traffic.database.row("SELECT count(*) FROM requests") == (48,)
    assert sum(steps) == pytest.approx(stored_bytes(logs))


def test_damage_anywhere_is_skipped_or_refused(tmp_path, warnings):
    rng = random.Random(1)
    for shape, wrap in SHAPES.items():
        whole = Path(write(tmp_path / "whole", wrap(EVENTS[:12]))).read_bytes()
        for _ in range(20):
            at = rng.randrange(len(whole))
            noise = rng.choice([b"", b'"', b"{", b"]", b"\n", b"\xff", b"\\ud800", b"null"])
            path = write(tmp_path / "damaged", whole[:at] + noise + whole[at + rng.randrange(9) :])
            with suppress(ApfError):
                for member in members([path]):
                    blocks = pieces.content_of(member, pieces.LogFile(path)).blocks or ()
                    assert b"".join(blocks).count(b"requestURI") <= 12, shape


def test_an_event_from_a_clock_that_was_never_set_is_left_out_with_a_warning(apf, tmp_path):
    misdated = event(requestReceivedTimestamp="0001-01-01T00:00:00.000000Z")
    log = write(tmp_path / "audit.log", json_lines([event(), misdated]))
    done = apf("audit", log, "--from", "builtin", "-o", "json")
    assert done.json()["requests"] == 1 and "dated before 1970 or after 2106: 1" in done.stderr
