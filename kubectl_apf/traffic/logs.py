"""Logs, as one table of requests. table.py lists its columns.

with open_logs(["audit.log"], configuration) as traffic:
    worst = max(find_episodes(traffic), key=lambda episode: episode.rejected)
    traffic.database.rows(
        "SELECT username, sum(work) FROM requests WHERE priority_level = $level GROUP BY ALL",
        level=worst.priority_level,
    )
"""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from kubectl_apf.errors import ApfError
from kubectl_apf.flowcontrol.configuration import Configuration
from kubectl_apf.traffic.creations import history_of
from kubectl_apf.traffic.database import SECOND, private_database
from kubectl_apf.traffic.judging import count_watchers, judge, keep_once
from kubectl_apf.traffic.reading import Advance, read_logs
from kubectl_apf.traffic.records import Window, timestamp
from kubectl_apf.traffic.repeats import find_repeats
from kubectl_apf.traffic.staging import ONLY_RECEIVED
from kubectl_apf.traffic.table import Traffic

log = logging.getLogger(__name__)

_WHOLE_LOG = Window()
_LAST_SECOND = 2**32
# Around a rotation, the last events of one file and the first of the next can be this far out of order.
_ROTATION_SLACK = SECOND

# A watch may have arrived long before its file began, so a file's span goes by when its events were written.
_SPANS = f"""
SELECT log, count(*) FILTER (rank = {ONLY_RECEIVED}), count(*) FILTER (rank < {ONLY_RECEIVED}),
    min(arrived), max(arrived), min(coalesce(ended, closed, arrived)), max(coalesce(ended, arrived))
FROM events WHERE rank IS NOT NULL AND arrived BETWEEN 0 AND {_LAST_SECOND * SECOND} GROUP BY log
"""
_MISDATED = f"SELECT count(*) FROM events WHERE rank IS NOT NULL AND (arrived < 0 OR arrived > {_LAST_SECOND * SECOND})"


@contextmanager
def open_logs(
    names: Sequence[str],
    configuration: Configuration,
    *others: Configuration,
    window: Window = _WHOLE_LOG,
    replicas: int | None = None,
    texts: bool = False,
    advance: Advance = lambda _: None,
) -> Iterator[Traffic]:
    """Read files, folders, archives and saved tables, and classify and price them under `configuration`.

    The table's shapes can also be classified under the `others`. `replicas` is the number of API servers, for
    logs that join them. `texts` keeps each URI and audit ID. `advance` gets the bytes read, towards `stored_bytes`.
    """
    with private_database() as database:
        logs = read_logs(database, names, texts, advance)
        if misdated := database.row(_MISDATED)[0]:
            log.warning("left out events that are dated before 1970 or after 2106: %s", f"{misdated:,}")
        spans = database.rows(_SPANS)
        _check_stages(sum(span[1] for span in spans), sum(span[2] for span in spans))
        first, last = min(span[3] for span in spans), max(span[4] for span in spans)
        written = {span[0]: (span[5], span[6]) for span in spans}
        servers = _servers(written, len(logs))
        since = max(round((window.since or 0) * SECOND), 0)
        until = round(min(_LAST_SECOND if window.until is None else window.until, _LAST_SECOND) * SECOND)

        keep_once(database)
        find_repeats(database, logs)
        history = history_of(database, configuration, max(first, since))
        begin = max(min(start for start, _ in written.values()), since)
        end = max(min(max(end for _, end in written.values()), until), begin)
        watchers = count_watchers(database, begin, end, replicas or max(servers) + 1)
        shapes = judge(database, (configuration, *others), history.created, watchers, since, until, texts)
        if not shapes:
            span = f"{timestamp(first / SECOND)} to {timestamp(last / SECOND)}"
            raise ApfError(f"no request arrived between --since and --until. The log runs from {span}.")
        yield Traffic(
            database=database,
            configuration=configuration,
            logs=logs,
            servers=servers,
            shapes=shapes,
            history=history,
        )


def _check_stages(received: int, answered: int) -> None:
    advice = "Only the ResponseComplete stage has the outcome: keep it out of the audit policy's omitStages."
    if not answered:
        raise ApfError("the log has no request that was answered.", advice)
    # Some are always still in flight when a log ends.
    if received > 1.1 * answered + 100:
        log.warning(
            "%s or more requests have no logged answer and are left out. %s", received - answered, advice
        )


def _servers(spans: Mapping[int, tuple[int, int]], count: int) -> list[int]:
    """Files that cover the same time are from different servers. One that follows another is its rotation."""
    ends: list[int] = []
    servers = [0] * count
    for number, (first, last) in sorted(spans.items(), key=lambda item: item[1]):
        slack = min(_ROTATION_SLACK, (last - first) / 10)
        free = [server for server, end in enumerate(ends) if end <= first + slack]
        server = servers[number] = max(free, key=ends.__getitem__, default=len(ends))
        ends[server : server + 1] = [last]
    return servers
