"""Who held a level's seats while it was rejecting requests, and whose those were.

The cause of one client's 429s is often another client, so the filters do not apply here.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from kubectl_apf.audit.report import (
    Culprit,
    DependencyTime,
    ExemptUserLoad,
    HurtUser,
    Incident,
    NamedCount,
    Work,
)
from kubectl_apf.flowcontrol.seats import seat_limits
from kubectl_apf.flowcontrol.versions import FIRST_WITH_EXEMPT_APART
from kubectl_apf.traffic.database import SECOND
from kubectl_apf.traffic.episodes import PERIOD_SECONDS, Episode
from kubectl_apf.traffic.records import timestamp
from kubectl_apf.traffic.table import Traffic

_PERIOD = PERIOD_SECONDS * SECOND
# Twice the server's default request timeout. Only this much of a request's end is spread over periods.
_LONGEST = 120 * SECOND
# A slow reader of initial events can hold seats for this many periods.
_STREAMING_PERIODS = 6
_FEWEST_STREAMS = 3
# A level is known to have been full for about this long around a rejection.
_TICK = SECOND // 10

_LOADS = f"""
CREATE OR REPLACE TABLE loads AS
WITH spans AS (
    SELECT *, CASE WHEN held IS NULL THEN arrived ELSE ended - least(held, {_LONGEST}) END AS began,
        CASE WHEN held IS NULL THEN arrived ELSE ended + least(extra, {_LONGEST}) END AS freed
    FROM requests WHERE classified AND priority_level IN (SELECT priority_level FROM throttled_periods)),
parts AS (
    SELECT *, unnest(range(began // {_PERIOD}, freed // {_PERIOD} + 1)) AS period FROM spans),
overlaps_ AS (
    SELECT *, period = began // {_PERIOD} AS begins, greatest(began, period * {_PERIOD}) AS since,
        least(freed, (period + 1) * {_PERIOD}) - since AS seated,
        greatest(least(ended, (period + 1) * {_PERIOD}) - since, 0) AS flying
    FROM parts JOIN throttled_periods USING (priority_level, period))
SELECT episode, priority_level, username, verb, target,
    count(*) FILTER (begins) AS requests, count(*) FILTER (begins AND rejected) AS rejected,
    count(*) FILTER (NOT rejected) AS parts, sum(seats) FILTER (NOT rejected) AS seats,
    sum(seats_high) FILTER (NOT rejected) AS seats_high, sum(held) AS whole,
    sum(flying) FILTER (held IS NOT NULL) AS held, sum(seats * seated) AS work, sum(seats_high * seated) AS work_high,
    sum(flying * least(coalesce(etcd, 0) / held, 1)) FILTER (held > 0) AS etcd,
    sum(flying * least(webhooks / held, 1)) FILTER (held > 0) AS webhooks
FROM overlaps_ GROUP BY ALL
"""

# Where a log has no durations, requests are counted.
_CAUSES = """
WITH kinds AS (
    SELECT {scope} AS scope, priority_level, username, verb, target,
        sum(COLUMNS(['requests', 'rejected', 'parts', 'seats', 'seats_high', 'whole', 'held', 'work', 'work_high']))
    FROM loads GROUP BY ALL),
weighed AS (
    SELECT *, sum(work) OVER (PARTITION BY scope) > 0 AS timed,
        CASE WHEN timed THEN work ELSE requests - rejected END AS weight,
        CASE WHEN timed THEN work_high ELSE requests - rejected END AS weight_high
    FROM kinds),
users AS (
    SELECT scope, priority_level, username, timed, sum(requests) AS sent, sum(rejected) AS refused,
        sum(held) AS held, sum(work) AS work, sum(work_high) AS work_high, sum(weight) AS low, sum(weight_high) AS high,
        first(row(verb, target, requests - rejected, seats / parts, seats_high / parts, whole / parts / 1e6)
            ORDER BY weight DESC, verb, target) AS mostly
    FROM weighed GROUP BY ALL HAVING sum(weight) > 0)
SELECT scope, priority_level, username, sent, refused,
    CASE WHEN timed THEN held / 1e6 END, CASE WHEN timed THEN work / 1e6 END, CASE WHEN timed THEN work_high / 1e6 END,
    low / sum(low) OVER (PARTITION BY scope), high / (sum(low) OVER (PARTITION BY scope) - low + high), mostly
FROM users
QUALIFY row_number() OVER (PARTITION BY scope ORDER BY low DESC, username) <= $top
ORDER BY scope, low DESC, username
"""

_REJECTIONS = f"""
CREATE OR REPLACE TABLE rejections AS
SELECT episode, username, arrived,
    target = 'leases.coordination.k8s.io' AND verb IN ('get', 'update', 'patch')
        OR ends_with(user_agent, '/leader-election') AS lease
FROM requests JOIN throttled_periods periods
    ON requests.priority_level = periods.priority_level AND arrived // {_PERIOD} = period
WHERE classified AND rejected
"""

_INCIDENT_COLUMNS = {
    "episode": "INTEGER",
    "level": "VARCHAR",
    "since": "BIGINT",
    "until": "BIGINT",
    "culprit": "VARCHAR",
    "lends": "BOOLEAN",
}

# Lease renewals come first, and the main cause of the trouble last.
_HURT = """
SELECT episode, username, count(*) AS sent, count(*) FILTER (lease) AS leases
FROM rejections JOIN incidents USING (episode)
GROUP BY episode, username, culprit
QUALIFY row_number() OVER (PARTITION BY episode ORDER BY leases DESC, username = culprit, sent DESC, username) <= $top
ORDER BY leases DESC, username = culprit, sent DESC, username
"""

_EXTENT = f"""
SELECT episode, hurt, ticks, coalesce(COLUMNS(['held', 'work_high', 'etcd', 'webhooks']), 0)
FROM (SELECT episode, count(DISTINCT username) AS hurt, count(DISTINCT arrived // {_TICK}) AS ticks
    FROM rejections GROUP BY episode)
LEFT JOIN (SELECT episode, sum(COLUMNS(['held', 'work_high', 'etcd', 'webhooks'])) FROM loads GROUP BY episode)
    USING (episode)
"""

_STREAMED = f"""
SELECT episode, username, count(*) AS streams FROM requests JOIN incidents
    ON priority_level = level AND arrived BETWEEN since - {_STREAMING_PERIODS * _PERIOD} AND until
WHERE streams_list AND classified AND NOT rejected AND NOT from_server
GROUP BY episode, username HAVING streams >= {_FEWEST_STREAMS}
QUALIFY row_number() OVER (PARTITION BY episode ORDER BY streams DESC, username) <= $top
ORDER BY streams DESC, username
"""

_EXEMPT = f"""
WITH spent AS (
    SELECT episode, username, verb, target, until + 1 - since AS lasted,
        sum(seats * (least(ended, until + 1) - greatest(arrived, since))) AS spent
    FROM requests JOIN incidents ON ended > since AND arrived <= until
    WHERE lends AND list_contains($exempt::VARCHAR[], priority_level) AND held IS NOT NULL GROUP BY ALL)
SELECT DISTINCT ON (episode) episode, username, verb, target, spent / lasted
FROM spent LEFT JOIN (SELECT episode, sum(work) AS own FROM loads GROUP BY episode) USING (episode)
WHERE spent > greatest({SECOND}, lasted, own) ORDER BY spent DESC, username, verb, target
"""


class Blame:
    """`find_episodes` must have run, and found some."""

    def __init__(self, traffic: Traffic, top: int | None) -> None:
        self._traffic, self._database, self._top = traffic, traffic.database, top or 2**62
        self._database.run(_LOADS)
        self._database.run(_REJECTIONS)

    def causes(self, levels: Sequence[str]) -> list[Culprit]:
        """Over all episodes of each of these levels."""
        causes = self._causes("priority_level")
        return [cause for level in levels for cause in causes[level]]

    def incidents(self, episodes: Sequence[Episode]) -> list[Incident]:
        """Each query covers all of them, since a week may have thousands."""
        causes = self._causes("episode")
        self._put_incidents(episodes, causes)
        hurt, streamed = (self._by_scope(query, top=self._top) for query in (_HURT, _STREAMED))
        levels = self._traffic.configuration.active_levels
        exempt = self._by_scope(_EXEMPT, exempt=[name for name, level in levels.items() if level.exempt])
        extent = self._by_scope(_EXTENT)

        def incident(episode: Episode) -> Incident:
            number, level = episode.number, episode.priority_level
            hurt_count, ticks, held, work_high, etcd, webhooks = extent[number][0]
            waited, kind = max((etcd, "etcd"), (webhooks, "webhooks"))
            loads = (ExemptUserLoad._make((*what, round(seats, 2))) for *what, seats in exempt[number])
            return Incident(
                priority_level=level,
                start=timestamp(episode.start),
                end=timestamp(episode.end),
                seconds=round(episode.end - episode.start, 6),
                rejected=episode.rejected,
                causes=causes[number],
                hurt=[HurtUser(*row) for row in hurt[number]],
                hurt_count=hurt_count,
                dependency=DependencyTime(kind, round(waited / held, 4)) if waited > held / 2 else None,
                streamed_lists=[NamedCount(*row) for row in streamed[number]],
                exempt_load=next(loads, None),
                unexplained=not causes[number] or 0 < work_high < ticks * _TICK * self._nominal(level) / 2,
            )

        return [incident(episode) for episode in episodes]

    def _causes(self, scope: str) -> dict[object, list[Culprit]]:
        causes = defaultdict(list)
        for key, rows in self._by_scope(_CAUSES.format(scope=scope), top=self._top).items():
            causes[key] = [Culprit._make((*figures, Work(*mostly))) for *figures, mostly in rows]
        return causes

    def _by_scope(self, query: str, **parameters: object) -> dict[object, list[list[Any]]]:
        """A query's rows, by their first column and without it."""
        found = defaultdict(list)
        for scope, *row in self._database.rows(query, **parameters):
            found[scope].append(row)
        return found

    def _put_incidents(self, episodes: Sequence[Episode], causes: Mapping[object, list[Culprit]]) -> None:
        configuration = self._traffic.configuration
        # Exempt load takes the seats that a level lends.
        lending = {
            name
            for name, level in configuration.active_levels.items()
            if level.lendable_percent and configuration.release >= FIRST_WITH_EXEMPT_APART
        }
        rows = []
        for level, start, end, _, number in episodes:
            culprit = causes[number][0].user if causes[number] else ""
            rows.append(
                (number, level, round(start * SECOND), round(end * SECOND), culprit, level in lending)
            )
        self._database.put("incidents", rows, **_INCIDENT_COLUMNS)

    def _nominal(self, level: str) -> int:
        """0 if it is not known."""
        configuration = self._traffic.configuration
        if configuration.seats_source == "assumed" or level not in configuration.active_levels:
            return 0
        return seat_limits(configuration)[level].nominal
