"""The report: each part is a query of the table of requests."""

from collections import Counter
from collections.abc import Sequence

from kubectl_apf.audit import outside
from kubectl_apf.audit.blame import Blame
from kubectl_apf.audit.habits import FEWEST, reading_habits
from kubectl_apf.audit.moves import moves
from kubectl_apf.audit.question import By, Question
from kubectl_apf.audit.report import Created, Culprit, Group, Incident, OutsideApf, Period, Queued, Report
from kubectl_apf.audit.retries import hasty_retries
from kubectl_apf.audit.selection import select
from kubectl_apf.audit.timeline import timeline
from kubectl_apf.audit.totals import Totals
from kubectl_apf.flowcontrol.configuration import Configuration
from kubectl_apf.flowcontrol.objects import CATCH_ALL, EXEMPT, FlowSchema
from kubectl_apf.flowcontrol.resources import Resource
from kubectl_apf.traffic.database import SECOND
from kubectl_apf.traffic.episodes import PERIOD_SECONDS, find_episodes
from kubectl_apf.traffic.records import timestamp
from kubectl_apf.traffic.shapes import Classifier
from kubectl_apf.traffic.table import Traffic

_LONG_WAIT = SECOND // 2

_OUTCOMES = """
SELECT outcome::VARCHAR, count(*) FROM asked WHERE NOT classified GROUP BY ALL
"""
# Most of these are 0 in most logs, which saves the query that would tell more.
_ODDITIES = f"""
SELECT count_if(outcome = 'other-429'::outcome), count_if(NOT has_user),
    count_if(streams_list AND NOT rejected AND NOT from_server), count(caller),
    count_if(coalesce(queue_wait, estimated_wait) > {_LONG_WAIT}), count_if(verb IN ('get', 'list', 'watch'))
FROM chosen
"""
# A level can hold its clients up without rejecting any.
_QUEUED = f"""
SELECT priority_level, count(*), max(latency - held) / 1e6, min(arrived) / 1e6, max(ended) / 1e6 FROM chosen
WHERE coalesce(queue_wait, estimated_wait) > {_LONG_WAIT} AND latency IS NOT NULL GROUP BY ALL ORDER BY 2 DESC, 1
"""
_CHOSEN_EPISODES = f"""
SELECT DISTINCT episode FROM chosen JOIN throttled_periods periods
    ON chosen.priority_level = periods.priority_level AND arrived // {PERIOD_SECONDS * SECOND} = period
WHERE rejected
"""


def summarise(
    traffic: Traffic,
    question: Question,
    resources: Sequence[Resource] = (),
    with_queue_time: Sequence[str] = (),
    proposed: Configuration | None = None,
    *,
    replicas: int | None = None,
) -> Report:
    """`resources` tells which are namespaced. `with_queue_time` are the levels whose waits are not known."""
    database, top = traffic.database, question.top
    select(database, question)
    by_user = Totals(database, By.USER)
    by_key = by_user if question.by is By.USER else Totals(database, question.by)
    levels, schemas = by_user.levels_and_schemas()
    rejected = sum(level.rejected for level in levels)
    used = {level.name for level in levels}
    whole = not question.totals_only
    episode_count, episodes, causes = _throttling(traffic, levels, top) if whole and rejected else (0, [], [])
    first, last = database.row("SELECT min(arrived), max(arrived) FROM judged")
    outcomes = Counter(dict(database.rows(_OUTCOMES)))
    early = [outcomes.pop(name, 0) for name in ("unauthenticated", "impersonation-refused", "malformed")]
    other_429s, without_user, streamed_lists, impersonated, waited, reads = (
        count or 0 for count in database.row(_ODDITIES)
    )
    habits = reading_habits(database, resources, top) if whole and reads >= FEWEST else []
    habits += hasty_retries(database, top) if whole and rejected >= FEWEST else []
    edits, unmatched = traffic.history.edits, _unmatched(traffic, question)
    return Report(
        configuration=traffic.configuration.source,
        first=timestamp(first / SECOND),
        last=timestamp(last / SECOND),
        requests=sum(level.requests for level in levels),
        rejected=rejected,
        uncertain=sum(schema.uncertain for schema in schemas),
        other_429s=other_429s,
        outside_apf=OutsideApf._make((*early, outcomes.total())),
        without_user=without_user,
        streamed_lists=streamed_lists,
        queue_time_included=[level.name for level in levels if level.name in with_queue_time],
        created_later=_created_later(traffic),
        in_doubt=Period(timestamp(first / SECOND), timestamp(min(edits[-1], last) / SECOND))
        if edits
        else None,
        queued=[
            Queued(level, count, longest, timestamp(start), timestamp(end))
            for level, count, longest, start, end in (database.rows(_QUEUED) if waited else ())
        ],
        episode_count=episode_count,
        episodes=episodes,
        levels=levels,
        flow_schemas=schemas,
        timeline=timeline(traffic, replicas) if whole else None,
        by=question.by,
        group_count=len(by_key),
        groups=by_key.groups(top),
        throttled=by_user.throttled(top) if rejected else [],
        cause_period_seconds=PERIOD_SECONDS,
        causes=causes,
        habits=habits,
        other_429_causes=outside.other_429s(database, top) if other_429s else [],
        streams=outside.streams(database, top) if outcomes else [],
        impersonation=outside.impersonation(database, top) if impersonated else [],
        unmatched=[schema.name for schema in unmatched],
        unmatched_own=[schema.name for schema in unmatched if schema.ref not in traffic.configuration.stock],
        catch_all=by_user.in_level(CATCH_ALL, top) if CATCH_ALL in used else [],
        exempt=by_user.in_level(EXEMPT, top) if EXEMPT in used else [],
        moves=moves(traffic, proposed, top) if proposed else None,
    )


def _throttling(
    traffic: Traffic, levels: Sequence[Group], top: int | None
) -> tuple[int, list[Incident], list[Culprit]]:
    """How many episodes rejected a chosen request, the worst of them in order of time, and each level's causes."""
    everywhere = find_episodes(traffic)
    chosen = {number for (number,) in traffic.database.rows(_CHOSEN_EPISODES)}
    episodes = [episode for episode in everywhere if episode.number in chosen]
    worst = sorted(episodes, key=lambda episode: -episode.rejected)[:top]
    blame = Blame(traffic, top)
    return (
        len(episodes),
        blame.incidents(sorted(worst, key=lambda episode: episode.start)),
        blame.causes([level.name for level in levels if level.rejected]),
    )


def _created_later(traffic: Traffic) -> list[Created]:
    """The schemas that came during or after the log, and that would take some of its requests now."""
    created = traffic.history.created
    if not created:
        return []
    classifier = Classifier(traffic.configuration)
    schemas = (classifier.classify(shape)[0] for shape in traffic.shapes)
    used = {schema.name for schema in schemas if schema and schema.name in created}
    return [Created(name, timestamp(created[name] / SECOND)) for name in sorted(used)]


def _unmatched(traffic: Traffic, question: Question) -> list[FlowSchema]:
    """Whatever the filters on users and namespace."""
    rows = traffic.database.rows(
        "SELECT DISTINCT flow_schema FROM shapes WHERE shape IN "
        "(SELECT shape FROM judged WHERE outcome <= 'rejected'::outcome)"
    )
    matched = {name for (name,) in rows}
    return [
        schema
        for schema in traffic.configuration.active_schemas
        if schema.name not in matched and question.covers_schema(schema.name, schema.level)
    ]
