"""The SQL that takes events in. What repeats is kept once, in `clients` and `operations`.

`events` has a row for every line that is not blank, in order, so that a line which DuckDB could not read
can be found again. Times are microseconds.
"""

from kubectl_apf.traffic.database import Database
from kubectl_apf.traffic.framing import MAX_RECORD_BYTES

# Of a request's events, the one with the lowest rank stands for it. A line that is no event has none.
BEST, SECOND_BEST, ONLY_RECEIVED = range(3)

_TABLES = r"""
CREATE TYPE outcome AS ENUM (
    'admitted', 'other-429', 'rejected', 'unauthenticated', 'impersonation-refused', 'malformed');
CREATE TABLE events (
    piece INTEGER, log INTEGER, rank TINYINT, id UBIGINT, client UBIGINT, operation UBIGINT, call UBIGINT,
    namespace VARCHAR, status SMALLINT, outcome outcome, arrived BIGINT, ended BIGINT, closed BIGINT,
    queue_wait INTEGER, etcd INTEGER, webhooks INTEGER{texts});
CREATE TABLE clients (
    client UBIGINT, username VARCHAR, groups VARCHAR[], caller VARCHAR, source VARCHAR, user_agent VARCHAR,
    has_user BOOLEAN);
CREATE TABLE operations (
    operation UBIGINT, verb VARCHAR, api_group VARCHAR, resource VARCHAR, subresource VARCHAR, path VARCHAR,
    query VARCHAR, narrow BOOLEAN, dry_run BOOLEAN, message VARCHAR,
    logged STRUCT(flow_schema VARCHAR, priority_level VARCHAR, seats INTEGER, extra BIGINT));

CREATE MACRO moment(text) AS CASE WHEN ends_with(text, 'Z') THEN epoch_us(try_cast(text AS TIMESTAMP)) END;
CREATE MACRO amount(text) AS try_cast(rtrim(text, 'mµs') AS DOUBLE);
CREATE MACRO go_duration(text) AS CASE WHEN text IS NOT NULL THEN try_cast(CASE
    WHEN ends_with(text, 'ms') THEN amount(text) * 1e3
    WHEN ends_with(text, 'µs') THEN amount(text)
    WHEN ends_with(text, 'ns') THEN 0
    WHEN contains(text, 'm') THEN amount(split_part(text, 'm', 1)) * 6e7 + amount(split_part(text, 'm', 2)) * 1e6
    ELSE amount(text) * 1e6 END AS UINTEGER) END;
"""

_USER = "STRUCT(username VARCHAR, groups VARCHAR[])"
_LATENCY = "apiserver.latency.k8s.io"
FIELDS = {
    "auditID": "VARCHAR",
    "stage": "VARCHAR",
    "requestURI": "VARCHAR",
    "verb": "VARCHAR",
    "user": _USER,
    "impersonatedUser": _USER,
    "sourceIPs": "VARCHAR[]",
    "userAgent": "VARCHAR",
    "objectRef": "STRUCT(resource VARCHAR, subresource VARCHAR, apiGroup VARCHAR, namespace VARCHAR)",
    "responseStatus": "STRUCT(code SMALLINT, reason VARCHAR, message VARCHAR)",
    "requestReceivedTimestamp": "VARCHAR",
    "stageTimestamp": "VARCHAR",
    "annotations": f'STRUCT("authorization.k8s.io/decision" VARCHAR, "{_LATENCY}/apf-queue-wait" VARCHAR, '
    f'"{_LATENCY}/etcd" VARCHAR, "{_LATENCY}/mutating-webhook" VARCHAR, "{_LATENCY}/validating-webhook" VARCHAR)',
    "kubectl-apf": "STRUCT(has_query BOOLEAN, has_user BOOLEAN, flow_schema VARCHAR, priority_level VARCHAR, "
    "seats INTEGER, extra INTEGER, queue_wait INTEGER, closed BIGINT)",
}

# Authorization comes right after APF, so only a request with no decision can have been stopped before it.
# APF answers in plain text, which the log leaves out, though Cloud Logging fills in the status's name.
# Old servers log no message for a refused impersonation, and a 500 with none is a group without a user.
_OUTCOME = """CASE
    WHEN status < 400 THEN 'admitted'::outcome
    WHEN status = 429 AND NOT decided AND (said = '' OR said ILIKE 'too many requests%') THEN 'rejected'::outcome
    WHEN status = 429 THEN 'other-429'::outcome
    WHEN decided OR impersonated THEN 'admitted'::outcome
    WHEN status = 401 THEN 'unauthenticated'::outcome
    WHEN coalesce(sender.username, '') = '' THEN 'malformed'::outcome
    WHEN said ILIKE '%impersonat%' OR said = '' AND (reason = 'Forbidden' OR status = 500)
        THEN 'impersonation-refused'::outcome
    ELSE 'admitted'::outcome END"""

# A watch's lifetime is not time in a seat, so its start is preferred. A refusal ends it at once.
# The reference saves parsing the path, except that it may take its namespace from the body.
_FROM_JSON = f"""
WITH json AS (
    SELECT *, file_index::INTEGER AS position, "user" AS sender, requestURI AS uri, "kubectl-apf" AS extras,
        coalesce(responseStatus.code, 0::SMALLINT) AS status, coalesce(responseStatus.message, '') AS said,
        responseStatus.reason AS reason, annotations."authorization.k8s.io/decision" IS NOT NULL AS decided,
        impersonatedUser.username IS NOT NULL AS impersonated, stage = 'ResponseStarted' AS started,
        moment(requestReceivedTimestamp) AS arrived, moment(stageTimestamp) AS staged,
        coalesce(objectRef.resource <> '' AND contains(uri, '/namespaces/') = (coalesce(objectRef.namespace, '') <> '')
            AND (verb <> 'watch' OR NOT contains(uri, '/watch/')), false) AS referenced
    FROM read_json($paths, format = 'newline_delimited', compression = 'uncompressed', hive_partitioning = false,
        ignore_errors = true, maximum_object_size = {MAX_RECORD_BYTES}, columns = {FIELDS!r}))
SELECT $piece + position AS piece, ($logs::INTEGER[])[position + 1] AS log,
    CASE WHEN stage IS NULL OR uri IS NULL OR verb IS NULL OR arrived IS NULL THEN NULL
        WHEN staged IS NULL AND stageTimestamp IS NOT NULL THEN NULL
        WHEN stage = 'RequestReceived' THEN {ONLY_RECEIVED}
        WHEN started = (verb = 'watch') THEN {BEST} ELSE {SECOND_BEST} END AS rank,
    auditID AS audit_id, uri, verb,
    CASE WHEN impersonated THEN impersonatedUser.username ELSE sender.username END AS username,
    CASE WHEN impersonated THEN impersonatedUser.groups ELSE sender.groups END AS groups,
    CASE WHEN impersonated THEN sender.username END AS caller,
    sourceIPs[1] AS source, userAgent AS user_agent, extras.has_user IS NULL AS has_user,
    objectRef.apiGroup AS api_group, objectRef.resource AS resource, objectRef.subresource AS subresource,
    objectRef.namespace AS namespace, referenced, extras.has_query IS NULL AS has_query,
    status, {_OUTCOME} AS outcome, CASE WHEN status = 429 THEN said END AS message, arrived,
    CASE WHEN started = (verb = 'watch') OR status >= 400 THEN staged END AS ended,
    CASE WHEN verb = 'watch' AND NOT started THEN staged ELSE extras.closed END AS closed,
    coalesce(extras.queue_wait, go_duration(annotations."{_LATENCY}/apf-queue-wait")) AS queue_wait,
    go_duration(annotations."{_LATENCY}/etcd") AS etcd,
    CASE WHEN status = 500 AND contains(said, 'failed calling webhook') THEN staged - arrived
        ELSE coalesce(go_duration(annotations."{_LATENCY}/mutating-webhook"), 0)::BIGINT
        + coalesce(go_duration(annotations."{_LATENCY}/validating-webhook"), 0) END AS webhooks,
    extras.flow_schema AS logged_schema, extras.priority_level AS logged_level,
    extras.seats AS logged_seats, extras.extra AS logged_extra
FROM json
"""

# Only the query of a list or a watch bears on a price. Each resumed watch has its own, and all are priced alike.
_INSERT = r"""
WITH flat AS MATERIALIZED (
    SELECT *,
        CASE WHEN NOT referenced THEN split_part(uri, '?', 1) END AS path,
        CASE WHEN NOT has_query OR verb NOT IN ('list', 'watch') THEN NULL
            WHEN verb = 'watch' AND regexp_matches(uri, 'resourceVersion=[1-9]')
                AND NOT contains(uri, 'sendInitialEvents') THEN 'resourceVersion=1'
            ELSE split_part(uri, '?', 2) END AS query,
        CASE WHEN verb = 'watch' THEN contains(uri, 'metadata.name') OR contains(uri, 'spec.nodeName') END AS narrow,
        CASE WHEN api_group = 'flowcontrol.apiserver.k8s.io' THEN contains(uri, 'dryRun=') END AS dry_run,
        {keys}
    FROM ({source})),
new_clients AS (
    INSERT INTO clients
    SELECT client, coalesce(first(username), ''), first(groups), first(caller), coalesce(first(source), ''),
        coalesce(first(user_agent), ''), first(has_user)
    FROM flat GROUP BY client),
new_operations AS (
    INSERT INTO operations
    SELECT operation, first(verb), first(api_group), first(resource), first(subresource), first(path),
        regexp_replace(regexp_replace(first(query), '(resourceVersion=|timeoutSeconds=|timeout=)[1-9][0-9ms]*',
            '\11', 'g'), '(continue=|labelSelector=|metadata\.name%3D|spec\.nodeName%3D)[^&%][^&]*', '\1x', 'g'),
        first(narrow), first(dry_run), first(message),
        row(first(logged_schema), first(logged_level), first(logged_seats), first(logged_extra))
    FROM flat GROUP BY operation)
INSERT INTO events
SELECT piece, log, rank, {identifier}, client, operation, call, namespace, status, outcome, arrived, ended, closed,
    try_cast(queue_wait AS INTEGER), try_cast(etcd AS INTEGER), try_cast(webhooks AS INTEGER){texts}
FROM {events}
"""
_KEYS = """
hash(uri, source) AS call, hash(username, groups, caller, source, user_agent, has_user) AS client,
hash(verb, api_group, resource, subresource, path, query, narrow, dry_run, message,
    logged_schema, logged_level, logged_seats, logged_extra) AS operation
"""
_IDENTIFIER = "CASE WHEN audit_id <> '' THEN hash(audit_id) ELSE hash(uri, username, source) END"


def create_tables(database: Database, texts: bool) -> None:
    database.run(_TABLES.replace("{texts}", ", audit_id VARCHAR, uri VARCHAR" if texts else ""))


def insert(database: Database, texts: bool, source: str = _FROM_JSON, **parameters: object) -> None:
    """`source` has the columns of _FROM_JSON, which takes `paths`, their `logs`, and the first one's `piece`."""
    events = "(SELECT * REPLACE (CASE WHEN referenced THEN namespace END AS namespace) FROM flat)"
    query = _INSERT.format(
        source=source, keys=_KEYS, identifier=_IDENTIFIER, events=events, texts=_texts(texts)
    )
    database.run(query, **parameters)


def insert_keyed(
    database: Database, texts: bool, source: str, identified: bool, **parameters: object
) -> None:
    """For a `source` that also has `call`, `client` and `operation`. Most of its text is then never read.

    It has each client and operation in a row that `introduces` it. Only `identified` rows can be found as repeats.
    """
    query = _INSERT.format(
        source=f"FROM ({source}) WHERE introduces",
        keys="",
        identifier=_IDENTIFIER if identified else "NULL",
        events=f"({source})",
        texts=_texts(texts),
    )
    database.run(query, **parameters)


def _texts(kept: bool) -> str:
    return ", audit_id, uri" if kept else ""
