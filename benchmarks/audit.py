"""`audit` beside jq, which only counts each user's 429s, and beside DuckDB, which only loads the same fields."""

import json
import os
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

from isal import igzip

from benchmarks.measure import compare, run_once
from kubectl_apf.traffic.staging import FIELDS
from tests.harness.busy_log import write_log
from tests.harness.plugin import APF

COUNT = "select(.responseStatus.code == 429) | .user.username"
CLOUDWATCH_EVENT = """
        {
            "logStreamName": "kube-apiserver-audit",
            "message": %s,
            "eventId": "%d"
        }"""
BARE_LOAD = f"""
import duckdb, sys
query = "CREATE TABLE log AS FROM read_json(?, format = 'newline_delimited', columns = ?)"
duckdb.execute(query, [sys.argv[1], {FIELDS!r}])
"""


def audit(path):
    return [APF, "audit", str(path), "--from", "builtin"]


def jq(path, unwrap="", reader=None):
    program, file = f"jq -r '{unwrap}{COUNT}'", shlex.quote(str(path))
    return (f"{reader} {file} | {program}" if reader else f"{program} {file}") + " | sort | uniq -c"


def write_cloudwatch(log, path):
    """As `aws logs filter-log-events` prints it."""
    with open(log) as lines, open(path, "w") as file:
        file.write('{\n    "events": [')
        for number, line in enumerate(lines):
            separator = "," if number else ""
            file.write(separator + CLOUDWATCH_EVENT % (json.dumps(line.strip()), number))
        file.write('\n    ],\n    "searchedLogStreams": []\n}\n')


def rows(seed):
    with tempfile.TemporaryDirectory() as folder:
        log, other, table = Path(folder, "audit.log"), Path(folder, "other"), Path(folder, "saved.parquet")
        write_log(log, 10**6, seed)
        yield compare("audit, 1 MB", audit(log), "jq", jq(log))

        write_log(log, 10**9, seed, nodes=5000)
        # Or the first runs would share the cores with the kernel, as it writes the file out.
        os.sync()
        yield compare("audit, 1 GB", audit(log), "jq", jq(log), target=1 / 6, runs=5)
        bare = [sys.executable, "-c", BARE_LOAD, log]
        yield compare("audit, 1 GB", audit(log), "a bare DuckDB load", bare, target=1.5, runs=5)
        run_once([*audit(log), "--save", str(table)])
        yield compare("audit, its saved table", audit(table), "the log", audit(log), target=1 / 3, runs=5)
        question = [*audit(table), "--by", "source"]
        yield compare(
            "audit `--by source`, its saved table", question, "a report on the log", audit(log), runs=5
        )

        with open(log, "rb") as plain, igzip.open(other, "wb") as packed:
            shutil.copyfileobj(plain, packed)
        unpacked = jq(other, reader="gzip -dc <")
        yield compare("audit, 1 GB in gzip", audit(other), "gzip, jq", unpacked, target=1 / 3, runs=1)
        write_cloudwatch(log, other)
        unwrapped = jq(other, ".events[].message | fromjson | ")
        yield compare("audit, 1 GB from CloudWatch", audit(other), "jq", unwrapped, target=1 / 3, runs=1)
