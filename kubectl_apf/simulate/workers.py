"""Replays on every core. Each is seeded by its trial, so the number of cores cannot change an answer."""

import gc
import os
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from kubectl_apf.errors import ApfError
from kubectl_apf.simulate.infer.inference import Inference
from kubectl_apf.simulate.replay.run import Scenario, Tally, Trial, replay
from kubectl_apf.simulate.routing import Routing

if TYPE_CHECKING:
    from concurrent.futures import ProcessPoolExecutor

Job = tuple[Scenario, Trial]

# Each worker holds a copy of the log, so a long log gets fewer.
_MOST_WORKERS, _MOST_COPIED_REQUESTS = 8, 20_000_000
# Workers take half a second to start. They are worth it once this many requests are replayed or in sight.
_WORTH_SHARING_REQUESTS = 250_000

_inference: Inference
"""A worker's copy."""


class Workers:
    def __init__(self, inference: Inference) -> None:
        self._inference = inference
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self._count = min(cores, _MOST_WORKERS, _MOST_COPIED_REQUESTS // len(inference.trace))
        self._pool: ProcessPoolExecutor | None = None
        self._asked = 0

    def replay(self, jobs: Sequence[Job]) -> Iterator[Tally]:
        self._asked += len(jobs) * self._inference.likeliest.reading.contended_count
        if min(self._count, len(jobs)) > 1 and self._asked > _WORTH_SHARING_REQUESTS:
            return self._share(jobs)
        return (_replay_and_tidy(self._inference, *job) for job in jobs)

    def close(self) -> None:
        if self._pool:
            from multiprocessing import active_children

            # After Ctrl-C, nobody wants to wait for a replay to end.
            for worker in active_children():
                worker.terminate()
            self._pool.shutdown(cancel_futures=True)

    def _share(self, jobs: Sequence[Job]) -> Iterator[Tally]:
        from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
        from multiprocessing import get_context

        # Forking is unsafe beside the progress bar's thread.
        self._pool = self._pool or ProcessPoolExecutor(
            self._count,
            get_context("spawn"),
            initializer=_start_worker,
            initargs=(replace(self._inference, old=_portable(self._inference.old)),),
        )
        try:
            with _interrupts_held():
                futures = [
                    self._pool.submit(
                        _replay_in_worker, scenario._replace(routing=_portable(scenario.routing)), trial
                    )
                    for scenario, trial in jobs
                ]
            for future in futures:
                yield future.result()
        except (BrokenProcessPool, BrokenPipeError):
            raise ApfError(
                "a process that was replaying the log was killed, perhaps for lack of memory"
            ) from None


def _portable(routing: Routing) -> Routing:
    """Without the files that its objects came from, which cannot be sent and which no replay reads."""
    configuration = routing.configuration
    objects, stock = (
        {ref: replace(item, origin=None) for ref, item in items.items()}
        for items in (configuration.objects, configuration.stock)
    )
    return replace(routing, configuration=replace(configuration, objects=objects, stock=stock))


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """Workers inherit the mask, so that Ctrl-C cannot reach one even while it starts."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    # Another thread may still take the signal, and a worker that is left half started would complain.
    interrupts: list[int] = []
    handler = signal.signal(signal.SIGINT, lambda number, _: interrupts.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        if interrupts:
            signal.raise_signal(signal.SIGINT)


def _start_worker(inference: Inference) -> None:
    """Ctrl-C is the parent's to handle, and a worker must not outlive it."""
    from multiprocessing import parent_process

    global _inference
    _inference = inference
    gc.disable()

    def follow_parent() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=follow_parent, daemon=True).start()


def _replay_in_worker(scenario: Scenario, trial: Trial) -> Tally:
    return _replay_and_tidy(_inference, scenario, trial)


def _replay_and_tidy(inference: Inference, scenario: Scenario, trial: Trial) -> Tally:
    """The collector is off for speed, and a replay leaves cycles that hold its columns."""
    tally = replay(inference, scenario, trial)
    gc.collect(0)
    return tally
