"""Where `top` gets its snapshots: one for printing, or one after another for the live view."""

import time
from collections import deque
from typing import TYPE_CHECKING

from kubectl_apf.analysis.throttling.snapshot import Snapshot, take_snapshot
from kubectl_apf.analysis.throttling.steps import Window, last_window, whole_window
from kubectl_apf.cli.observing import patient_round, record
from kubectl_apf.errors import ApfError
from kubectl_apf.flowcontrol.scrapes import Recording, Round
from kubectl_apf.output.throttling.tables import View
from kubectl_apf.sources.connection_flags import ConnectionFlags

if TYPE_CHECKING:
    from kubectl_apf.sources.prometheus import Prometheus

_ROUNDS_KEPT = 4
# Two scrapes, even at one a minute.
_LOOKBACK_SECONDS, _LOOKBACK_STEPS = 150, 30


class ClusterFeed:
    def __init__(self, flags: ConnectionFlags, view: View, level: str | None) -> None:
        from kubectl_apf.sources.sampler import Sampler

        self._sampler = Sampler(flags, counts=view.has_rates, queues=view is View.QUEUES)
        self._view, self._level = view, level
        self._rounds: deque[Round] = deque(maxlen=_ROUNDS_KEPT)

    @property
    def refusal(self) -> ApfError | None:
        return self._sampler.refusal

    def once(self, interval: float) -> Snapshot:
        if self._view.has_rates:
            recording = record(self._sampler, interval, lambda _: None, glimpse=False)
        else:
            recording = self._sampler.recording((patient_round(self._sampler),))
        return self._snapshot(recording, whole_window(recording))

    def next(self) -> Snapshot:
        self._rounds.append(self._sampler.round())
        if not self._view.has_rates:
            self._rounds = deque([self._rounds[-1]])
        recording = self._sampler.recording(tuple(self._rounds))
        return self._snapshot(recording, last_window(recording))

    def _snapshot(self, recording: Recording, window: Window) -> Snapshot:
        snapshot = take_snapshot(recording, window, self._sampler.configuration, self._level)
        if snapshot.requests is None and not self._view.has_rates:
            raise self._sampler.client.nothing_to_read()
        return snapshot


class PrometheusFeed:
    refusal = None

    def __init__(self, source: "Prometheus", level: str | None) -> None:
        self._source, self._level = source, level

    def once(self, interval: float) -> Snapshot:
        return self.next()

    def next(self) -> Snapshot:
        now = time.time()
        recording = self._source.read(now - _LOOKBACK_SECONDS, now, _LOOKBACK_STEPS)
        return take_snapshot(recording, last_window(recording), None, self._level)
