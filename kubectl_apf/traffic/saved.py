"""The table of requests as a Parquet file. This is stored data: see docs/reference/stored-formats.md."""

import json
import os
import shutil
import tempfile

from kubectl_apf.errors import ApfError
from kubectl_apf.traffic import staging
from kubectl_apf.traffic.database import Database
from kubectl_apf.traffic.framing import NotALogError
from kubectl_apf.traffic.table import Traffic

MARK = b"PAR1"
VERSION = 2
_KEY = "kubectl-apf"

_COLUMNS = """
SELECT audit_id, log, make_timestamp(arrived) AS arrived, make_timestamp(ended) AS ended,
    make_timestamp(closed) AS closed, username, groups, caller, source, user_agent, has_user,
    verb, uri, has_query, api_group, resource, subresource, namespace, status, outcome::VARCHAR AS outcome, message,
    queue_wait / 1e6 AS queue_wait_seconds, etcd / 1e6 AS etcd_seconds, webhooks / 1e6 AS webhook_seconds,
    flow_schema, priority_level, seats, seats_high, extra / 1e6 AS extra_seconds, from_server,
    held / 1e6 AS seconds_in_flight, work / 1e6 AS seat_seconds,
    call, client, operation, {introduces} AS introduces
FROM requests WHERE request {test} (FROM introductions)
"""
# These rows come first, so that a reader finds all the text that it needs in the first part of the file.
_INTRODUCTIONS = """
CREATE OR REPLACE TABLE introductions AS
SELECT min(rowid) FROM judged GROUP BY GROUPING SETS (sender, operation)
"""
_ROWS = " UNION ALL ".join(
    _COLUMNS.format(introduces=introduces, test=test)
    for introduces, test in (("true", "IN"), ("false", "NOT IN"))
)

# The verdicts are left behind, to be made again with the configuration at hand, unless they are the server's own.
_FROM_FILE = f"""
SELECT -1 AS piece, $log::INTEGER + log AS log,
    CASE WHEN arrived IS NULL OR verb IS NULL OR uri IS NULL THEN NULL
        WHEN ended IS NULL THEN {staging.SECOND_BEST} ELSE {staging.BEST} END AS rank,
    audit_id, uri, verb, username, groups, caller, source, user_agent, has_user,
    api_group, resource, subresource, namespace,
    resource <> '' AND (verb <> 'watch' OR NOT contains(uri, '/watch/')) AS referenced, has_query,
    status, outcome::outcome AS outcome, message,
    epoch_us(arrived) AS arrived, epoch_us(ended) AS ended, epoch_us(closed) AS closed,
    queue_wait_seconds * 1e6 AS queue_wait, etcd_seconds * 1e6 AS etcd, webhook_seconds * 1e6 AS webhooks,
    CASE WHEN from_server THEN flow_schema END AS logged_schema,
    CASE WHEN from_server THEN priority_level END AS logged_level,
    CASE WHEN from_server AND seats = seats_high THEN seats END AS logged_seats,
    CASE WHEN from_server THEN extra_seconds * 1e6 END AS logged_extra{{keys}}
FROM read_parquet($path, hive_partitioning = false)
"""


def save(traffic: Traffic, path: str) -> None:
    """The file appears whole or not at all, and only its owner can read it."""
    written = os.path.join(traffic.database.folder, "saved.parquet")
    traffic.database.run(_INTRODUCTIONS)
    traffic.database.run(
        f"COPY ({_ROWS}) TO $path (FORMAT parquet, COMPRESSION zstd, KV_METADATA {{'{_KEY}': $about}})",
        path=written,
        about=json.dumps({"version": VERSION, "logs": traffic.logs}),
    )
    target = os.path.realpath(path)
    try:
        with tempfile.TemporaryDirectory(prefix=".kubectl-apf-", dir=os.path.dirname(target)) as beside:
            os.chmod(written, 0o600)
            os.replace(shutil.move(written, beside), target)
    except OSError as error:
        raise ApfError(f"cannot write {path}: {error.strerror}") from None


def insert(database: Database, path: str, name: str, first_log: int, texts: bool, alone: bool) -> list[str]:
    """Returns the names of the logs that the table was made from. One that is read `alone` has no repeats."""
    import duckdb

    try:
        rows = database.rows(
            "SELECT decode(value) FROM parquet_kv_metadata($path) WHERE key = encode($key)",
            path=path,
            key=_KEY,
        )
        if not rows:
            raise NotALogError(f"{name} is a Parquet file, but not one that audit --save wrote")
        about = json.loads(rows[0][0])
        if about["version"] not in range(1, VERSION + 1):
            raise ApfError(
                f"{name} is a saved table of version {about['version']}. Upgrade kubectl-apf to read it."
            )
        if about["version"] == 1:
            staging.insert(database, texts, _FROM_FILE.format(keys=""), path=path, log=first_log)
        else:
            source = _FROM_FILE.format(keys=", call, client, operation, introduces")
            staging.insert_keyed(database, texts, source, not alone, path=path, log=first_log)
        return [f"{log} in {name}" for log in about["logs"]]
    except (duckdb.InterruptException, duckdb.OutOfMemoryException):
        raise
    except (duckdb.Error, ValueError, LookupError, TypeError) as error:
        raise ApfError(
            f"{name} is a damaged Parquet file: {str(error).splitlines()[0].replace(path, name)}"
        ) from None
