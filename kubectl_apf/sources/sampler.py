"""Rounds of scrapes over a cluster's replicas, through the one address that they share."""

import time
from collections import Counter
from collections.abc import Container
from contextlib import suppress
from dataclasses import replace
from threading import Thread

from kubectl_apf.errors import ApfError
from kubectl_apf.flowcontrol.configuration import Configuration
from kubectl_apf.flowcontrol.scrapes import Gauge, Recording, Round, Scope, Scrape, SeenRequest
from kubectl_apf.sources import debug_dumps
from kubectl_apf.sources.cluster import ClusterState, count_replicas, read_cluster, with_seats
from kubectl_apf.sources.connection_flags import ConnectionFlags
from kubectl_apf.sources.metrics import read_page
from kubectl_apf.sources.replica import METRICS, Observer, only_levels, without_own
from kubectl_apf.sources.request_dump import request_gauges
from kubectl_apf.sources.responses import SCHEMA_UID_HEADER, StatusError, retry_after

_SURVEY_SECONDS, _SURVEY_PATIENCE = 60, 2
# A scrape costs the server real work, so the search for replicas is bounded.
_TRIES_PER_REPLICA, _MOST_TRIES = 3, 12
_IDLE = dict.fromkeys((Gauge.EXECUTING, Gauge.WAITING, Gauge.SEATS), 0.0)


class Sampler:
    """With `counts=False`, /metrics is read only to tell replicas apart. `queues` adds that dump."""

    def __init__(self, flags: ConnectionFlags, *, counts: bool = True, queues: bool = False) -> None:
        self._counts, self._queues = counts, queues
        self.client = Observer(flags)
        self.refusal: ApfError | None = None
        """A 429 that cost the last round some of its reads. No more are sent in that round."""
        self.objects_error: ApfError | None = None
        self._state: ClusterState | None = None
        self._replicas: int | None = None
        self._survey_due = self._listed_at = 0.0
        self._lists_executing = True
        self._scopes: dict[str, Scope] = {}
        self._known: set[str | None] = set()
        self._served: dict[str | None, Counter[str]] = {}
        self._last: Scrape | None = None
        """From the replica that the connection leads to."""
        self._last_asked = 0.0
        self._breaks = 0

    @property
    def configuration(self) -> Configuration | None:
        return self._state.configuration if self._state else None

    def round(self) -> Round:
        """Raises only if no replica could be read."""
        try:
            return self._round()
        except ApfError as error:
            self._breaks += not retry_after(error)
            raise

    def glimpse(self) -> tuple[SeenRequest, ...] | None:
        """The requests on the replica last scraped, at far less cost than a round."""
        if self._last is None or (answer := self.client.requests(self._last, self._last_asked)) is None:
            return None
        dump, uid = answer
        self._lists_executing = dump.lists_executing
        if dump.own:
            self._scopes[uid] = dump.own
        return dump.requests

    def recording(self, rounds: tuple[Round, ...]) -> Recording:
        enabled = any(scrape.enabled for scrapes in rounds for scrape in scrapes)
        gaps = self.client.gaps() if enabled else []
        if not self._lists_executing:
            gaps.append("Clients' executing requests are missing: servers list them from 1.28.")
        return Recording(rounds, self.client.target.label, self._replicas, gaps=tuple(gaps))

    def _round(self) -> Round:
        self.refusal = None
        if time.monotonic() >= self._survey_due:
            self._survey()
        # Where no lease tells, a second connection shows whether there is a second replica.
        guess = 0 if self._known else self._replicas or 1 + self._counts
        found: dict[str | None, Scrape] = {}
        for tries in range(1, _MOST_TRIES + 1):
            try:
                scrape = self._scrape(found, fresh=bool(found or self._known))
            except ApfError as error:
                self.refusal = error if retry_after(error) else None
                # One replica may be down while the others answer.
                if self.refusal or tries >= len(self._known):
                    if found:
                        break
                    raise
                continue
            found.setdefault(scrape.process, scrape)
            wanted = max(guess, len(self._known | found.keys()))
            patience = _TRIES_PER_REPLICA * wanted if self._known or self._replicas else wanted
            if len(found) >= wanted or tries >= patience or scrape.started is None or self.refusal:
                break
        self._known = set(found)
        self._served = {process: self._served[process] for process in found}
        return tuple(found.values())

    def _survey(self) -> None:
        """The objects and the replica count are welcome and not needed. In an overload their reads may be
        queued or refused where those of /metrics are exempt, so they are waited for only briefly."""
        first, self._survey_due = not self._survey_due, time.monotonic() + _SURVEY_SECONDS
        readers = [Thread(target=read, daemon=True) for read in (self._read_objects, self._count_replicas)]
        for reader in readers:
            reader.start()
        deadline = time.monotonic() + min(_SURVEY_PATIENCE, self.client.timeout / 4)
        for reader in readers if first else ():
            reader.join(max(deadline - time.monotonic(), 0))

    def _read_objects(self) -> None:
        try:
            self._state = read_cluster(self.client, seats=False)
        except ApfError as error:
            self.objects_error = error
        else:
            self._listed_at = time.monotonic()
            schemas = self._state.configuration.active_schemas
            self._scopes = {each.uid: Scope(each.level, each.name) for each in schemas}

    def _count_replicas(self) -> None:
        with suppress(ApfError):
            self._replicas = count_replicas(self.client)

    def _scrape(self, found: Container[str | None], *, fresh: bool) -> Scrape:
        self._credit_served()
        page, asked = None, time.monotonic()
        if (self._counts or (self._replicas or 1) > 1) and METRICS not in self.client.denied:
            if fresh:
                # A load balancer keeps a connection on one replica. Only a new one can reach another.
                self.client.disconnect()
            page = self.client.read(METRICS)
        first = page or self.client.read(debug_dumps.LEVELS_PATH)
        if first is None:
            raise self.client.nothing_to_read()
        scrape = (read_page if page else debug_dumps.read_levels)(first.body, self.client.now())
        if (
            page
            and not scrape.enabled
            and (SCHEMA_UID_HEADER in page.headers or b"apiserver_" not in page.body)
        ):
            raise ApfError(
                "/metrics has no apiserver_flowcontrol series. Does a proxy answer it, or filter it?"
            )
        if scrape.process is None and self._replicas == 1 and scrape.counts:
            # With no start time, a restart shows only as a broken connection or a count that falls.
            scrape = replace(scrape, process=f"sole {self._breaks}")
        self._last, self._last_asked = scrape, asked
        served = self._credit_served().copy()
        if scrape.process in found:
            return scrape
        if page and self._state and self._state.configuration.seats_source == "assumed":
            self._state = with_seats(self._state, page.body)
        scrape = self._with_dumps(scrape, from_metrics=page is not None)
        own: Counter[Scope] = Counter()
        scopes = self._scopes
        for uid in served.keys() & scopes.keys():
            own[scopes[uid]] += served[uid]
        scrape = without_own(scrape, scopes.get(first.headers.get(SCHEMA_UID_HEADER, "")), own)
        if page is None and scrape.requests is not None and self._lists_executing:
            gauges = dict.fromkeys(scrape.gauges, _IDLE) | request_gauges(scrape.requests)
            scrape = replace(scrape, gauges=gauges)
        return scrape

    def _with_dumps(self, scrape: Scrape, *, from_metrics: bool) -> Scrape:
        live = set(self.configuration.active_levels) if self.configuration and from_metrics else None
        try:
            scrape = replace(scrape, requests=self.glimpse())
            just_listed = live and time.monotonic() < self._listed_at + _SURVEY_PATIENCE
            if from_metrics and not just_listed and (levels := self.client.read(debug_dumps.LEVELS_PATH)):
                live = {scope.level for scope in debug_dumps.read_levels(levels.body, scrape.at).gauges}
            if self._queues and (queues := self.client.read(debug_dumps.QUEUES_PATH)):
                scrape = replace(scrape, queues=debug_dumps.read_queues(queues.body))
        except StatusError as error:
            if not (retry_after(error) and self._counts):
                raise
            self.refusal = error
        return only_levels(scrape, live) if live else scrape

    def _credit_served(self) -> Counter[str]:
        """Book this tool's latest requests to the process that the connection leads to."""
        served = self._served.setdefault(self._last.process if self._last else None, Counter())
        while self.client.served:
            served[self.client.served.pop()] += 1
        return served
