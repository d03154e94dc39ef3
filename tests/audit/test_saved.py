import json
import os
import shutil
from itertools import islice
from pathlib import Path

import duckdb
import pytest

from tests.harness.busy_log import lines
from tests.harness.events import event, gke_entry, json_lines, write

TESTS = Path(__file__).parents[1]
ODDITIES = [
    event("admin", "/healthz", impersonatedUser={"username": "bob"}),
    event(uri="/api/v1/namespaces/a/pods/p/log"),
    event(responseStatus={"code": 429, "message": "storage is (re)initializing"}),
    gke_entry("ann", "core.v1.pods.list", "core/v1/pods"),
]


def test_a_saved_table_gives_the_same_report(apf, tmp_path):
    logs = [write(tmp_path / "a.log", json_lines(ODDITIES) + "".join(islice(lines(2), 1500)))]
    logs.append(TESTS / "captures" / "logs" / "httplog.txt")
    table, flags = tmp_path / "it's [a]*.parquet", ("--from", "builtin", "--top", 0, "-o", "json")
    expected = apf("audit", *logs, "--save", table, *flags).json()
    assert apf("audit", table, *flags).json() == expected
    assert table.stat().st_mode & 0o077 == 0 and sorted(os.listdir(tmp_path)) == ["a.log", table.name]


def test_a_table_beside_its_log_or_its_copy_counts_each_request_once(apf, tmp_path):
    log, table = write(tmp_path / "a.log", "".join(islice(lines(3), 500))), tmp_path / "a.parquet"
    flags = ("--from", "builtin", "--top", 0, "-o", "json")
    expected = apf("audit", log, "--save", table, *flags).json()
    for other in (log, shutil.copy(table, tmp_path / "b.parquet")):
        done = apf("audit", table, other, *flags)
        assert done.json()["groups"] == expected["groups"] and "left out repeats" in done.stderr
    os.remove(log)
    assert apf("audit", tmp_path, *flags).json()["groups"] == expected["groups"]


@pytest.mark.parametrize("version", [1, 2])
def test_each_version_opens_and_can_be_saved_again(apf, tmp_path, version):
    """Written from storm.log.gz and httplog.txt. Never write them again."""
    stored, again = TESTS / "stored" / f"requests-{version}.parquet", tmp_path / "again.parquet"
    found = apf("audit", stored, "--from", "builtin", "--save", again, "-o", "json").json()
    assert apf("audit", again, "--from", "builtin", "-o", "json").json() == found
    assert (found["requests"], found["rejected"], found["withoutUser"]) == (605, 115, 5)
    assert [habit["requests"] for habit in found["habits"]] == [487, 487]


@pytest.mark.parametrize(
    ("about", "message"),
    [
        ({"version": 3}, "Upgrade"),
        ({"version": 1, "logs": []}, "damaged"),
        ({"version": 2, "logs": []}, "damaged"),
        (None, "not one that audit --save"),
    ],
)
def test_other_parquet_files(apf, tmp_path, about, message):
    metadata = f", KV_METADATA {{'kubectl-apf': '{json.dumps(about)}'}}" if about else ""
    duckdb.connect().execute(f"COPY (SELECT 1) TO '{tmp_path}/t.parquet' (FORMAT parquet{metadata})")
    result = apf("audit", tmp_path / "t.parquet", "--from", "builtin")
    assert result.returncode == 1 and message in result.stderr


@pytest.mark.parametrize("name", ["audit.log", "in.parquet", "missing/out.parquet"])
def test_saving_loses_nothing(apf, tmp_path, name):
    table = shutil.copy(TESTS / "stored" / "requests-1.parquet", tmp_path / "in.parquet")
    assert apf("audit", table, "--from", "builtin", "--save", tmp_path / name).returncode
    assert os.listdir(tmp_path) == ["in.parquet"]
    assert table.read_bytes() == (TESTS / "stored" / "requests-1.parquet").read_bytes()
