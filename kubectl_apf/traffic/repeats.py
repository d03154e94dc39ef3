"""One event for each request. Watches are logged twice, and so is whatever two files or exports share."""

import logging
from collections.abc import Sequence

from kubectl_apf.traffic.database import Database
from kubectl_apf.traffic.staging import BEST, ONLY_RECEIVED

log = logging.getLogger(__name__)

# A client may choose its audit ID, and so use one twice, but not at the same instant.
_REPEATED = f"""
CREATE TABLE repeated AS
SELECT id, arrived, arg_min(rowid, (rank::BIGINT << 48) + rowid) AS kept, max(closed) AS closed,
    count(*) > bit_count(bit_or(1 << rank)) AS copied, min(log) AS first_log, max(log) AS last_log
FROM events
WHERE rank < {ONLY_RECEIVED} AND id IS NOT NULL AND hash(id, arrived) IN (
    SELECT hash(id, arrived) FROM events WHERE rank < {ONLY_RECEIVED} AND id IS NOT NULL
    GROUP BY ALL HAVING count(*) > 1)
GROUP BY id, arrived
"""

# An audit event has the user, and the server's own line has the schema, the seats and the time in them.
_JOIN_SERVER_LOG = f"""
CREATE TABLE served AS
SELECT DISTINCT ON (id) id, operation, ended - arrived - queue_wait AS executed FROM events
WHERE rank < {ONLY_RECEIVED} AND client IN (SELECT client FROM clients WHERE NOT has_user) AND id IN (
    SELECT id FROM events WHERE rank < {ONLY_RECEIVED} AND client IN (SELECT client FROM clients WHERE has_user));
DELETE FROM events WHERE id IN (SELECT id FROM served) AND client IN (SELECT client FROM clients WHERE NOT has_user);
UPDATE events SET operation = served.operation,
    ended = CASE WHEN rank = {BEST} THEN greatest(ended, arrived + executed) ELSE ended END,
    queue_wait = CASE WHEN executed IS NULL THEN queue_wait
        ELSE try_cast(greatest(ended - arrived - executed, 0) AS INTEGER) END
FROM served WHERE events.id = served.id
"""


def find_repeats(database: Database, names: Sequence[str]) -> None:
    """Makes `repeated`: for each request with several events, the row to keep and when a watch closed."""
    if database.row("SELECT bool_or(has_user) AND NOT bool_and(has_user) FROM clients")[0]:
        database.run(_JOIN_SERVER_LOG)
    database.run(_REPEATED)
    count, logs = database.row(
        "SELECT count(*), arg_min([first_log, last_log], kept) FROM repeated WHERE copied"
    )
    if count:
        first, last = (names[number] for number in logs)
        where = first if logs[0] == logs[1] else f"both {first} and {last}"
        log.warning("left out repeats of the same request: %s, the first in %s", f"{count:,}", where)
