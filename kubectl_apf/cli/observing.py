"""What `top` and `check` share: their sources, and sampling a cluster that may be throttling this tool."""

import logging
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from kubectl_apf.cli.global_flags import seconds
from kubectl_apf.errors import ApfError, UsageError
from kubectl_apf.flowcontrol.scrapes import Recording, Round, SeenRequest
from kubectl_apf.sources.connection_flags import ConnectionFlags
from kubectl_apf.sources.responses import INSPECTOR_HINT, retry_after

if TYPE_CHECKING:
    from kubectl_apf.sources.prometheus import Prometheus
    from kubectl_apf.sources.sampler import Sampler

log = logging.getLogger(__name__)

PrometheusUrl = Annotated[
    str | None,
    typer.Option(
        "--prometheus",
        metavar="URL",
        help="Read all replicas from this query API, not the cluster. Token: $KUBECTL_APF_PROMETHEUS_TOKEN.",
    ),
]
Selector = Annotated[
    str,
    typer.Option(
        "--selector",
        metavar="MATCHERS",
        show_default=False,
        help="With --prometheus: label matchers for one cluster's API servers, such as job=apiserver.",
    ),
]

_SHORTEST_SPAN = 0.1
# Shorter steps would make a burst look like a steady flood.
_SHORTEST_STEP, _MOST_STEPS, _MOST_GLIMPSES = 2.5, 24, 120
_SPARE_ROUNDS = 3


def open_prometheus(url: str | None, selector: str, flags: ConnectionFlags) -> "Prometheus | None":
    if url is None:
        if selector:
            raise UsageError("--selector needs --prometheus")
        return None
    from kubectl_apf.sources.prometheus import Prometheus

    return Prometheus(url, selector, flags.request_timeout)


def span(flag: str, value: str, longest: float) -> float:
    length = seconds(flag, value)
    if not _SHORTEST_SPAN <= length <= longest:
        raise UsageError(f"{flag} must be from 100ms to {longest / 3600:g}h, not {value}")
    return length


def patient_round(sampler: "Sampler", *, outages: bool = False) -> Round:
    """Try until the request timeout, saying why. With `outages`, also wait for a server's return."""
    deadline = time.monotonic() + sampler.client.timeout
    said = False
    while True:
        try:
            return sampler.round()
        except ApfError as error:
            pause = retry_after(error) or outages
            if not pause or time.monotonic() + pause >= deadline:
                raise
            if retry_after(error):
                log.warning("the server is throttling this tool (429); trying again in %d s", pause)
            if not said:
                log.warning("%s", INSPECTOR_HINT if retry_after(error) else f"{error} Trying again.")
            said = True
            time.sleep(pause)


def record(
    sampler: "Sampler", window: float, advance: Callable[[float], None], *, glimpse: bool
) -> Recording:
    """Rounds over a window. With `glimpse`, the cheap request dump is also read between them."""
    rounds = [patient_round(sampler)]
    glimpses: list[tuple[SeenRequest, ...]] = []
    steps = min(max(int(window / _SHORTEST_STEP), 1), _MOST_STEPS)
    between = min(max(round(2 * window / steps), 1), _MOST_GLIMPSES // steps) if glimpse else 1
    # The window runs from the first scrape, and not from the end of the reads that followed it.
    began = time.monotonic() - (sampler.client.now() - max(scrape.at for scrape in rounds[0]))
    ticks = steps * between
    quiet_until = _pause_after(sampler.refusal)
    for tick in range(1, ticks + 1):
        time.sleep(max(began + window * tick / ticks - time.monotonic(), 0))
        advance(window / ticks)
        # A slow server gets fewer reads, and not a backlog of them.
        late = time.monotonic() > began + window * (tick + 1) / ticks
        if tick == ticks or late or time.monotonic() < quiet_until:
            continue
        try:
            if tick % between == 0:
                rounds.append(sampler.round())
                quiet_until = _pause_after(sampler.refusal)
            elif (requests := sampler.glimpse()) is not None:
                glimpses.append(requests)
        except ApfError as error:
            quiet_until = _pause_after(error)
    time.sleep(min(max(quiet_until - time.monotonic(), 0), sampler.client.timeout))
    recording = _finish(sampler, rounds, min(window, _SHORTEST_STEP))
    if sampler.refusal and all(scrape.requests is None for scrape in recording.rounds[-1]):
        gap = f"The last clients are missing: {sampler.refusal}"
        recording = recording._replace(gaps=(*recording.gaps, gap, INSPECTOR_HINT))
    return recording._replace(glimpses=tuple(glimpses))


def _pause_after(error: ApfError | None) -> float:
    """When to read again."""
    if error is None:
        return 0
    pause = retry_after(error) or 1
    log.warning("%s Reading again in %d s.", error, pause)
    return time.monotonic() + pause


def _finish(sampler: "Sampler", rounds: list[Round], pause: float) -> Recording:
    """The last round, and a few more if a restart or a turn to another replica left nothing to subtract."""
    from kubectl_apf.analysis.throttling.steps import whole_window

    for spare in range(1 + _SPARE_ROUNDS):
        time.sleep(pause if spare else 0)
        try:
            rounds.append(patient_round(sampler, outages=True))
        except ApfError as error:
            recording = sampler.recording(tuple(rounds))
            if not whole_window(recording).lanes:
                raise
            gaps = (*recording.gaps, f"The end of the window is missing: {error}", *error.details)
            return recording._replace(gaps=gaps, complete=False)
        recording = sampler.recording(tuple(rounds))
        if whole_window(recording).lanes or rounds[-1][0].process is None:
            break
    return recording
