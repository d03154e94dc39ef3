"""The one table of requests. `logs.open_logs` makes it, and `Traffic.database` answers SQL about it.

`requests` has a row for each request, in no order. Times and durations are whole microseconds.

| Columns | Hold |
|---|---|
| `request`, `log` | A number of its own, and the position of its file in `Traffic.logs` and `Traffic.servers` |
| `arrived`, `ended` | Since the epoch. A watch ends when it starts to respond. `ended` is null if not logged. |
| `username`, `groups` | Who APF saw: the impersonated user, if any. `groups` is null where the log lacks them. |
| `caller` | Who impersonated, or null |
| `source`, `user_agent` | The first address, and the agent |
| `has_user` | False for a line of the server's own log, whose `username` is its user agent |
| `verb`, `api_group`, `resource`, `subresource`, `namespace`, `url` | As in `Request` |
| `target` | The resource as kubectl spells it, or the path |
| `call` | Equal for the same URI from the same address, as a request and its retries are |
| `client` | Equal for requests that agree in the five rows above |
| `audit_id`, `uri`, `operation` | Only there if the logs were opened with `texts`, like the next |
| `closed` | When a watch closed, or null |
| `has_query` | False for a list or a watch from a log with no queries. The next row then says nothing. |
| `unlimited`, `selector`, `later_page`, `single` | What a list asks for |
| `streams_list` | A watch that starts with the current objects. Audit logs do not show when it gave up its seats. |
| `status`, `message` | The HTTP code, and for a 429 its explanation |
| `outcome` | `admitted`, `other-429`, `rejected`, `unauthenticated`, `impersonation-refused` or `malformed` |
| `classified`, `rejected` | Whether it went through APF, and whether APF rejected it |
| `shape` | The key of its `Shape`, by which it is classified and priced under another configuration |
| `flow_schema`, `priority_level` | Null if it bypasses APF. No schema has a request from before its creation. |
| `uncertain` | Groups that the log lacks could put it in another schema |
| `seats`, `seats_high` | Its width. The two differ where an input of the price is unknown. |
| `extra` | How long a write keeps its seats after the answer |
| `from_server` | The schema, the level and the seats are from the server's own log |
| `latency` | From arrival to end. Null unless it was admitted. |
| `queue_wait`, `estimated_wait` | As logged, and as `waits.estimate_waits` finds it. Either may be null. |
| `held` | The latency less the wait |
| `work`, `work_high` | Seats times `held` and `extra` |
| `etcd`, `webhooks` | Time spent waiting for them, which is logged for slow requests from 1.24 |
"""

from collections.abc import Sequence
from dataclasses import dataclass

from kubectl_apf.errors import ApfError
from kubectl_apf.flowcontrol.configuration import Configuration
from kubectl_apf.traffic.creations import CreationHistory
from kubectl_apf.traffic.database import Database
from kubectl_apf.traffic.shapes import Shape


@dataclass(frozen=True, kw_only=True)
class Traffic:
    database: Database
    configuration: Configuration
    logs: Sequence[str]
    """The name of each file that was read."""
    servers: Sequence[int]
    """For each log, a number for the API server that wrote it."""
    shapes: Sequence[Shape]
    history: CreationHistory

    def require_users(self, purpose: str) -> None:
        """Refuse a table whose requests cannot be classified under another configuration."""
        if self.database.rows("SELECT 1 FROM requests WHERE classified AND NOT has_user LIMIT 1"):
            raise ApfError(
                f"the API server's own log names no users, and {purpose} needs them. Give audit logs."
            )
