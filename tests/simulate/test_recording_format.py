"""The recordings are whole and agree with themselves. Nothing here runs the model."""

import gzip
import json

import pytest

from tests.harness.objects import saved_configuration
from tests.harness.recordings import RECORDINGS, RUNS, observations

FOLDERS = sorted(RECORDINGS.iterdir())
CAPTURED = [folder for folder in FOLDERS if (folder / "capture").is_dir()]
MOST_BYTES = 200_000


def name(folder):
    return folder.name


@pytest.mark.parametrize("folder", FOLDERS, ids=name)
def test_a_recording_is_small_and_names_no_local_path(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in files) < MOST_BYTES
    for path in files:
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        assert [root for root in (b"/tmp/", b"/home/", b"/root/", b"/Users/") if root in data] == []


@pytest.mark.parametrize("folder", CAPTURED, ids=name)
def test_a_capture_gives_the_exact_version_the_seats_and_the_counts(folder):
    observed = observations(folder)
    found = saved_configuration(folder / "capture")
    assert f"1.{found.release}.{found.work.patch}" == observed["serverVersion"]
    assert (found.server_seats, found.seats_source) == (observed["serverLimit"], "server")
    assert found.work.complete and found.work.gates


@pytest.mark.parametrize("folder", CAPTURED, ids=name)
def test_there_are_three_runs_and_the_log_has_the_429s_that_the_server_counted(folder):
    observed = observations(folder)
    assert all(observed[run] and observed["loadAverage"][run] >= 0 for run in RUNS)
    logs = (gzip.decompress(path.read_bytes()) for path in folder.glob("audit-before*"))
    codes = [json.loads(line)["responseStatus"]["code"] for log in logs for line in log.splitlines()]
    assert codes.count(429) == sum(seen["rejected"] for seen in observed["before"].values())
