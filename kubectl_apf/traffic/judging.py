"""From the staged events to `requests`. Python judges each distinct shape, and its answers are joined back."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from kubectl_apf.flowcontrol.configuration import Configuration
from kubectl_apf.flowcontrol.identity import Identity
from kubectl_apf.flowcontrol.list_options import NO_OPTIONS, ListOptions, read_options
from kubectl_apf.flowcontrol.objects import FlowSchema
from kubectl_apf.flowcontrol.requests import Request, parse_request
from kubectl_apf.flowcontrol.work import WRITE_VERBS, Price, most_seats, price, price_under_cap
from kubectl_apf.traffic.database import SECOND, Database
from kubectl_apf.traffic.records import implied_identity, resource_name
from kubectl_apf.traffic.shapes import ANOTHER_NAMESPACE, Classifier, Kinds, Shape, named_namespaces
from kubectl_apf.traffic.staging import ONLY_RECEIVED

# The most that a list with a query which the log leaves out can cost.
_COSTLIEST = ListOptions(continued=True, selector=True)
_LAST_MOMENT = 2**32 * SECOND

# Every query of `requests` joins clients and shapes. DuckDB does that three times as fast by small numbers.
_ONCE_EACH = """
CREATE OR REPLACE TABLE clients AS
SELECT *, hash(username, groups) AS identity, (row_number() OVER ())::INTEGER AS sender
FROM (SELECT DISTINCT ON (client) * FROM clients);
CREATE OR REPLACE TABLE operations AS
SELECT DISTINCT ON (operation) *,
    hash(verb, api_group, resource, subresource, path, query, narrow, message, logged) AS action
FROM operations
"""

# A clock that is set back must not give a negative latency.
_JUDGED = f"""
CREATE TABLE judged AS
SELECT log, sender, (kind + action_part + coalesce(place_part, 0) + {{era_part}})::UBIGINT AS shape, call,
    coalesce(actions.namespace, events.namespace, '') AS namespace, status, outcome, arrived,
    CASE WHEN ended < arrived OR ended > {_LAST_MOMENT} THEN arrived ELSE ended END AS ended,
    queue_wait, etcd, webhooks, {{texts}} NULL::BIGINT AS estimated_wait
FROM events
LEFT JOIN repeated USING (id, arrived)
JOIN (SELECT client, sender, kind FROM clients JOIN kinds USING (identity)) USING (client)
JOIN (SELECT operation, action_part, namespace FROM operations JOIN numbered USING (action)) actions USING (operation)
LEFT JOIN named ON named.name = coalesce(actions.namespace, events.namespace, '')
WHERE rank < {ONLY_RECEIVED} AND coalesce(repeated.kept = events.rowid, true) AND arrived >= $since AND arrived < $until
"""

_TEXTS = "audit_id, uri, operation, coalesce(repeated.closed, events.closed) AS closed,"

# A write is charged for the watches of its resource. Those of one object, node or namespace are left out here.
_WATCHERS = f"""
SELECT coalesce(api_group, ''), resource,
    sum(greatest(least(coalesce(closing, closed, $last), $last) - greatest(arrived, $first), 0)) / ($last - $first + 1)
FROM events LEFT JOIN (SELECT id, arrived, kept, closed AS closing FROM repeated) USING (id, arrived)
JOIN operations USING (operation)
WHERE verb = 'watch' AND NOT narrow AND coalesce(namespace, '') = '' AND status < 400 AND path IS NULL
    AND rank < {ONLY_RECEIVED} AND coalesce(kept = events.rowid, true)
GROUP BY ALL
"""

_REQUESTS = """
CREATE VIEW requests AS
SELECT judged.rowid AS request, * EXCLUDE (sender, identity),
    outcome <= 'rejected'::outcome AND flow_schema IS NOT NULL AS classified,
    outcome = 'rejected'::outcome AS rejected,
    CASE WHEN outcome < 'rejected'::outcome THEN ended - arrived END AS latency,
    latency - least(latency, coalesce(queue_wait, estimated_wait, 0)) AS held,
    seats * (held + extra) AS work, seats_high * (held + extra) AS work_high
FROM judged JOIN clients USING (sender) JOIN shapes USING (shape)
"""
_SHAPE_COLUMNS = {
    "shape": "UBIGINT",
    **dict.fromkeys(("verb", "api_group", "resource", "subresource", "url", "target", "message"), "VARCHAR"),
    **dict.fromkeys(("flow_schema", "priority_level"), "VARCHAR"),
    **dict.fromkeys(("uncertain", "from_server", "has_query"), "BOOLEAN"),
    **dict.fromkeys(("unlimited", "selector", "later_page", "single", "streams_list"), "BOOLEAN"),
    **dict.fromkeys(("seats", "seats_high"), "INTEGER"),
    "extra": "BIGINT",
}


class _Action(NamedTuple):
    key: int
    namespace: str | None
    """If it is in the path, and the event has no reference to take it from."""
    request: Request
    options: ListOptions
    has_query: bool
    message: str | None
    logged: Mapping[str, Any]
    """What the server's own log says, or None for each."""


def count_watchers(database: Database, first: int, last: int, servers: int) -> dict[tuple[str, str], int]:
    """How many watches each resource had open on one server, on average."""
    rows = database.rows(_WATCHERS, first=first, last=last)
    return {(group, resource): round(open_watches / servers) for group, resource, open_watches in rows}


def keep_once(database: Database) -> None:
    database.run(_ONCE_EACH)


def judge(
    database: Database,
    configurations: Sequence[Configuration],
    created: Mapping[str, int],
    watchers: Mapping[tuple[str, str], int],
    since: int,
    until: int,
    texts: bool,
) -> list[Shape]:
    """Makes `requests` under the first configuration, in shapes that also hold for the others."""
    kinds, actions = _number_identities(database, configurations), _read_actions(database)
    places = [ANOTHER_NAMESPACE, *sorted(named_namespaces(configurations))]
    # An era is the time between two creations.
    moments = sorted(set(created.values()))
    era = f"len(list_filter({moments}::BIGINT[], lambda moment: moment <= arrived))" if moments else "0"
    # A shape's key has four digits: its era, place, action and kind.
    per_action = len(kinds.examples)
    per_place = per_action * len(actions)
    per_era = per_place * len(places)
    numbered = ((action.key, number * per_action, action.namespace) for number, action in enumerate(actions))
    database.put("numbered", numbered, action="UBIGINT", action_part="BIGINT", namespace="VARCHAR")
    named = ((name, number * per_place) for number, name in enumerate(places) if number)
    database.put("named", named, name="VARCHAR", place_part="BIGINT")
    query = _JUDGED.format(era_part=f"{era} * {per_era}", texts=_TEXTS if texts else "")
    database.run(query, since=since, until=until)
    database.run("DROP TABLE events; DROP TABLE repeated")

    @cache
    def absent(era: int) -> frozenset[str]:
        return frozenset(
            name for name, moment in created.items() if era < len(moments) and moment >= moments[era]
        )

    classifier, prices = Classifier(configurations[0]), _Prices(configurations[0])
    shapes, rows = [], []
    for (key,) in database.rows("SELECT DISTINCT shape FROM judged ORDER BY shape"):
        action, place = actions[key % per_place // per_action], places[key % per_era // per_place]
        request = action.request
        reached = watchers.get((request.api_group, request.resource), 0) if request.verb in WRITE_VERBS else 0
        identity, groups_known = kinds.examples[key % per_action]
        shape = Shape(key, identity, groups_known, request._replace(namespace=place), action.options, reached)
        shapes.append(shape)
        rows.append(_row(shape, action, *classifier.classify(shape, absent(key // per_era)), prices))
    database.put("shapes", rows, **_SHAPE_COLUMNS)
    database.run(_REQUESTS)
    return shapes


def _number_identities(database: Database, configurations: Sequence[Configuration]) -> Kinds:
    kinds, rows = Kinds(configurations), []
    for key, user, groups in database.rows(
        "SELECT DISTINCT ON (identity) identity, username, groups FROM clients ORDER BY identity"
    ):
        known = (Identity(user, tuple(groups)), True) if groups else implied_identity(user)
        rows.append((key, kinds.number(*known)))
    database.put("kinds", rows, identity="UBIGINT", kind="INTEGER")
    return kinds


def _read_actions(database: Database) -> list[_Action]:
    actions = []
    for key, verb, group, resource, subresource, path, query, message, logged in database.rows(
        "SELECT DISTINCT ON (action) action, verb, api_group, resource, subresource, path, query, message, logged "
        "FROM operations WHERE verb IS NOT NULL ORDER BY action"
    ):
        if path is None:
            request = Request(verb, None, group or "", resource or "", subresource or "")
        else:
            request = parse_request("GET", path)._replace(verb=verb)
        options = NO_OPTIONS if query is None else read_options(f"{path or ''}?{query}")
        has_query = query is not None or verb not in ("list", "watch")
        namespace, request = None if path is None else request.namespace, request._replace(namespace="")
        actions.append(_Action(key, namespace, request, options, has_query, message or None, logged))
    return actions


class _Prices:
    def __init__(self, configuration: Configuration) -> None:
        self._configuration = configuration
        self._price = cache(self._find_price)

    def of(self, shape: Shape, action: _Action, level: str) -> tuple[int, int, int]:
        """The fewest and the most seats, and the microseconds for which they stay taken after the answer."""
        if seats := action.logged["seats"]:
            return seats, seats, action.logged["extra"] or 0
        found = self._price(action.request, action.options, level, shape.watchers)
        if not action.has_query:
            return 1, self._price(action.request, _COSTLIEST, level, 0).high, 0
        return found.low, found.high, round(found.extra_seconds * SECOND)

    def _find_price(self, request: Request, options: ListOptions, level: str, watchers: int) -> Price:
        configuration = self._configuration
        if level in configuration.active_levels:
            return price(request, options, level, configuration, watchers)
        return price_under_cap(
            request, options, most_seats(request.verb, configuration), configuration, watchers
        )


def _row(
    shape: Shape, action: _Action, schema: FlowSchema | None, uncertain: bool, prices: _Prices
) -> tuple[object, ...]:
    request, options, logged = action.request, action.options, action.logged
    from_server = logged["priority_level"] is not None
    name, level = (schema.name, schema.level) if schema else (None, None)
    if from_server:
        name, level, uncertain = logged["flow_schema"], logged["priority_level"], False
    starts_with_state = options.initial_events or options.version != "specific"
    return (
        shape.key,
        *(request.verb, request.api_group, request.resource, request.subresource, request.url),
        *(resource_name(request), action.message, name, level, uncertain, from_server, action.has_query),
        *(options.limit == 0, options.selector, options.continued, options.single),
        request.verb == "watch" and action.has_query and starts_with_state and not options.single,
        *((None, None, 0) if level is None else prices.of(shape, action, level)),
    )
