"""The live view's loop. Reads run beside it, so that a slow or throttled one shows and q still works."""

import time
from functools import partial
from queue import SimpleQueue
from threading import Thread

from kubectl_apf.analysis.throttling.snapshot import Snapshot
from kubectl_apf.cli.top_feeds import ClusterFeed, PrometheusFeed
from kubectl_apf.errors import ApfError
from kubectl_apf.output.text import Line, Styled
from kubectl_apf.output.throttling.frame import Trends, frame, wrapped
from kubectl_apf.output.throttling.screen import full_screen
from kubectl_apf.output.throttling.tables import View
from kubectl_apf.sources.responses import INSPECTOR_HINT, retry_after

_TICK_SECONDS = 0.1
_LONGEST_PAUSE = 32
_OVERDUE_SECONDS = 3


class Monitor:
    """What is on the screen, and when to read again. Times are passed in."""

    def __init__(self, view: View, interval: float) -> None:
        self._view, self._interval = view, interval
        self._trends = Trends()
        self.snapshot: Snapshot | None = None
        self.read_at = self.due = 0.0
        self._error: ApfError | None = None
        self._failures = 0

    def succeeded(self, snapshot: Snapshot, refusal: ApfError | None, now: float) -> None:
        first = self.snapshot is None
        self.snapshot, self.read_at, self._error, self._failures = snapshot, now, refusal, 0
        self._trends.add(snapshot.levels)
        # Rates need a second sample, so it comes early.
        self.due = now + max(min(self._interval, 1) if first else self._interval, retry_after(refusal))

    def failed(self, error: ApfError, now: float) -> None:
        if self.snapshot is None and not retry_after(error):
            raise error
        self._error = error
        self._failures = min(self._failures + 1, 10)
        backoff = min(self._interval * 2 ** (self._failures - 1), _LONGEST_PAUSE)
        self.due = now + max(self._interval, backoff, retry_after(error))

    def alerts(self, now: float) -> tuple[str, ...]:
        age = f"Last read {now - self.read_at:.0f}s ago. " if self.snapshot else ""
        if self._error is None:
            overdue = self.snapshot and now > self.due + _OVERDUE_SECONDS
            return (f"{age}Waiting for the server.",) if overdue else ()
        again = f"Trying again in {self.due - now:.0f}s." if self.due - now >= 0.5 else "Trying again."
        if asked := retry_after(self._error):
            return (
                f"The server is throttling this tool (429, Retry-After {asked}s). {age}{again}",
                INSPECTOR_HINT,
            )
        return self._error.message, age + again

    def lines(self, alerts: tuple[str, ...], width: int, height: int) -> list[Line]:
        if self.snapshot is None:
            return [Styled(part, "red") for each in alerts for part in wrapped(each, width)] or ["Reading..."]
        return frame(self._view, self.snapshot, self._trends, alerts, width, height)


def watch(feed: ClusterFeed | PrometheusFeed, view: View, interval: float) -> None:
    monitor = Monitor(view, interval)
    results: SimpleQueue[Snapshot | Exception] = SimpleQueue()
    reading = False

    def read() -> None:
        try:
            results.put(feed.next())
        except Exception as error:
            results.put(error)

    with full_screen() as screen:
        while True:
            now = time.monotonic()
            if not reading and now >= monitor.due:
                reading = True
                Thread(target=read, daemon=True).start()
            if not results.empty():
                reading, result = False, results.get()
                if isinstance(result, ApfError):
                    monitor.failed(result, now)
                elif isinstance(result, Exception):
                    raise result
                else:
                    monitor.succeeded(result, feed.refusal, now)
            alerts = monitor.alerts(now)
            screen.draw(partial(monitor.lines, alerts), (monitor.read_at, alerts))
            if screen.quits_within(min(_TICK_SECONDS, interval / 4)):
                return
