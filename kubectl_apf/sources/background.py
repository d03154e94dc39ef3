"""Overlapping reads, so that a command costs one round trip and not one for each read."""

from collections.abc import Callable
from threading import Thread
from typing import TypeVar

T = TypeVar("T")


def start(work: Callable[[], T]) -> Callable[[], T]:
    """Begin the work now. The function returned waits for its result, or raises its error."""
    results: list[T] = []
    errors: list[Exception] = []

    def run() -> None:
        try:
            results.append(work())
        except Exception as error:
            errors.append(error)

    # An executor would be joined at exit, making Ctrl-C wait for a stalled read.
    thread = Thread(target=run, daemon=True)
    thread.start()

    def finish() -> T:
        thread.join()
        if errors:
            raise errors[0]
        return results[0]

    return finish
