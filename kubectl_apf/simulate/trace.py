"""The first stage: what the log shows. Nothing here is inferred."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np

from kubectl_apf.command import apf
from kubectl_apf.errors import ApfError
from kubectl_apf.flowcontrol.configuration import Configuration
from kubectl_apf.flowcontrol.durations import parse_duration
from kubectl_apf.flowcontrol.identity import Identity
from kubectl_apf.flowcontrol.list_options import ListOptions
from kubectl_apf.flowcontrol.matching import subjects_of
from kubectl_apf.flowcontrol.requests import Request
from kubectl_apf.simulate.columns import UNKNOWN, Flags, Floats, Ints, numbered
from kubectl_apf.text import Text, phrase
from kubectl_apf.traffic.database import SECOND
from kubectl_apf.traffic.episodes import Episode, find_episodes
from kubectl_apf.traffic.records import implied_identity, timestamp
from kubectl_apf.traffic.table import Traffic

# About 2.5 GB of memory.
MOST_REQUESTS = 10_000_000
# Requests time out long before this, so a longer latency is a clock that jumped.
_LONGEST_SECONDS = 3600
# A window opens this long before an episode, so that it shows the calm that came first.
_LEAD_SECONDS = 60

_KEYED = """
CREATE OR REPLACE VIEW keyed AS
SELECT *, hash(shape, username, groups, flow_namespace, timeout) AS kind_key FROM (
    SELECT *, CASE WHEN shape IN (FROM by_namespace) THEN namespace END AS flow_namespace,
        CASE WHEN verb != 'watch' AND contains(uri, 'timeout=') THEN regexp_extract(uri, '[?&]timeout=([^&]*)', 1)
            ELSE '' END AS timeout
    FROM requests WHERE classified)
"""
_KINDS = """
CREATE OR REPLACE TABLE replay_kinds AS
SELECT (row_number() OVER (ORDER BY username, groups, shape, flow_namespace, timeout) - 1)::INTEGER AS kind, *
FROM (SELECT DISTINCT ON (kind_key) kind_key, shape, username, groups, flow_namespace, timeout FROM keyed)
"""
_COLUMNS = f"""
SELECT kind, arrived, rejected, log::INTEGER AS log,
    (hash(keyed.username, verb, call, user_agent) >> 1)::BIGINT AS call,
    CASE WHEN ended - arrived < {_LONGEST_SECONDS * SECOND} THEN greatest(ended - arrived, 0) / 1e6
        ELSE {UNKNOWN} END AS latency,
    coalesce(queue_wait / 1e6, {UNKNOWN}) AS waited, coalesce(webhooks / 1e6, 0) AS in_webhooks
FROM keyed JOIN replay_kinds USING (kind_key)
"""


class RequestKind(NamedTuple):
    """All that APF looks at. Requests of one kind differ only in when they come and how long they run."""

    identity: Identity
    request: Request
    options: ListOptions
    watchers: int
    timeout: float | None
    groups_known: bool

    @property
    def user(self) -> str:
        return self.identity.user

    @property
    def operation(self) -> tuple[str, str]:
        return self.request.verb, self.request.url or f"{self.request.api_group}/{self.request.full_resource}"

    @property
    def job(self) -> tuple[str, ...]:
        """The requests of one job are taken to cost about the same."""
        return self.user, *self.operation


@dataclass(frozen=True, eq=False, kw_only=True)
class Trace:
    """A column has an entry for each request, in order of arrival. A "row" is a position in them."""

    kinds: Sequence[RequestKind]
    origin: int
    """A whole second since the epoch. Arrivals count from it."""
    kind: Ints
    arrived: Floats
    latency: Floats
    waited: Floats
    """The annotated queue wait. Like the latency, it is UNKNOWN where the log does not say."""
    rejected: Flags
    call: Ints
    """Equal for a request and its retries."""
    server: Ints
    servers: int
    webhook_seconds: Floats
    """By kind, as far as it is annotated."""
    episodes: Sequence[Episode]

    def __len__(self) -> int:
        return len(self.kind)

    @cached_property
    def ended(self) -> Floats:
        return self.arrived + np.maximum(self.latency, 0)

    @cached_property
    def counts(self) -> Floats:
        """How many requests each kind has."""
        return np.bincount(self.kind, minlength=len(self.kinds)).astype(float)

    @cached_property
    def users(self) -> tuple[Ints, list[str]]:
        """The number of each kind's user, and the users."""
        return numbered(kind.user for kind in self.kinds)

    @cached_property
    def job(self) -> Ints:
        """The number of each kind's job."""
        return numbered(kind.job for kind in self.kinds)[0]

    def sum_by_kind(self, rows: Ints | Flags, values: Floats | None = None) -> Floats:
        """Of a column's values in these rows. Without one, it counts the rows."""
        weights = None if values is None else values[rows]
        return np.bincount(self.kind[rows], weights, len(self.kinds)).astype(float)


def gather(traffic: Traffic, *configurations: Configuration) -> Trace:
    """Keeps the requests that APF classified, and as much of each as these configurations look at."""
    traffic.require_users("a replay")
    episodes = find_episodes(traffic)
    (count,) = traffic.database.row("SELECT count(*) FROM requests WHERE classified")
    if count > MOST_REQUESTS:
        raise too_many("the logs hold", episodes)
    if not count:
        raise ApfError(
            "there is nothing to replay: the logs hold no request that APF classified.",
            phrase(
                "If you gave --since or --until, compare them with the times that `", apf("audit"), "` shows."
            ),
        )
    # The table also tells requests apart by their answers, which a kind must not.
    number, kinds = numbered(_read_kinds(traffic, configurations))
    columns = traffic.database.columns(_COLUMNS)
    columns["kind"] = number[columns["kind"]]
    # The table has no order, so ties are broken by the data, and the same input gives the same trace.
    order = np.lexsort((columns["latency"], columns["call"], columns["arrived"]))
    for name in columns:
        columns[name] = columns[name][order]
    origin = int(columns["arrived"][0]) // SECOND
    servers, server = np.unique(np.array(traffic.servers)[columns["log"]], return_inverse=True)
    return Trace(
        kinds=kinds,
        origin=origin,
        kind=columns["kind"],
        arrived=(columns["arrived"] - origin * SECOND) / SECOND,
        latency=columns["latency"],
        waited=columns["waited"],
        rejected=columns["rejected"],
        call=columns["call"],
        server=server.astype(np.int32),
        servers=len(servers),
        webhook_seconds=np.bincount(columns["kind"], columns["in_webhooks"], len(kinds)).astype(float),
        episodes=episodes,
    )


def window_around(episode: Episode) -> str:
    return (
        f"--since {timestamp(episode.start - _LEAD_SECONDS)} --until {timestamp(episode.end + _LEAD_SECONDS)}"
    )


def too_many(subject: str, episodes: Sequence[Episode]) -> ApfError:
    advice: Text = "Choose the minutes that matter with --since and --until."
    if episodes:
        worst = max(episodes, key=lambda episode: episode.rejected)
        advice = f"{advice} The worst episode, in {worst.priority_level}, is at {window_around(worst)}"
    return ApfError(
        f"{subject} more than {MOST_REQUESTS:,} requests, which is the most that can be replayed.", advice
    )


def _read_kinds(traffic: Traffic, configurations: Sequence[Configuration]) -> list[RequestKind]:
    # Nodes reach into thousands of namespaces, which matter only where they tell flows apart.
    schemas = (schema for configuration in configurations for schema in configuration.active_schemas)
    rules = (rule for schema in schemas if schema.distinguisher == "ByNamespace" for rule in schema.rules)
    subjects = {subject for rule in rules for subject in rule.subjects}
    shapes = {shape.key: shape for shape in traffic.shapes}
    by_namespace = ([key] for key, shape in shapes.items() if subjects & set(subjects_of(shape.identity)))
    database = traffic.database
    database.put("by_namespace", by_namespace, shape="UBIGINT")
    database.run(_KEYED)
    database.run(_KINDS)
    kinds = []
    for key, user, groups, namespace, timeout in database.rows(
        "SELECT shape, username, groups, flow_namespace, timeout FROM replay_kinds ORDER BY kind"
    ):
        shape = shapes[key]
        identity, groups_known = (Identity(user, tuple(groups)), True) if groups else implied_identity(user)
        request = shape.request if namespace is None else shape.request._replace(namespace=namespace)
        seconds = parse_duration(unquote(timeout))
        kinds.append(RequestKind(identity, request, shape.options, shape.watchers, seconds, groups_known))
    return kinds
