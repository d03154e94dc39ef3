"""The flags that `set-level` and `create prioritylevel` share."""

from typing import Annotated

import typer

from kubectl_apf.analysis.edits.levels import LevelSettings
from kubectl_apf.errors import UsageError
from kubectl_apf.flowcontrol.structure import MAX_INT32

Shares = Annotated[
    int, typer.Option("--shares", metavar="N", min=0, max=MAX_INT32, help="The level's shares.")
]
LendablePercent = Annotated[
    int | None,
    typer.Option(
        "--lendable-percent", metavar="N", min=0, max=100, help="How much of its seats others may borrow."
    ),
]
BorrowingLimit = Annotated[
    str | None,
    typer.Option(
        "--borrowing-limit-percent",
        metavar="N|none",
        help="How much it may borrow, as a percentage of its own seats. 0 forbids borrowing; none lifts the limit.",
    ),
]
Queues = Annotated[int | None, typer.Option("--queues", metavar="N", min=1, help="The number of queues.")]
HandSize = Annotated[
    int | None, typer.Option("--hand-size", metavar="N", min=1, help="How many queues each flow may use.")
]
QueueLengthLimit = Annotated[
    int | None,
    typer.Option("--queue-length-limit", metavar="N", min=1, help="How many requests a queue holds."),
]
Reject = Annotated[bool, typer.Option("--reject", help="Answer 429 at once when the level is full.")]
Queue = Annotated[bool, typer.Option("--queue", help="Queue requests when the level is full.")]


def level_settings(
    lendable: int | None,
    borrowing: str | None,
    queuing: tuple[int | None, int | None, int | None],
    *,
    reject: bool,
    queue: bool,
) -> LevelSettings:
    if reject and queue:
        raise UsageError("--reject and --queue exclude each other")
    if borrowing is not None and borrowing != "none" and not borrowing.isdecimal():
        raise UsageError(f'--borrowing-limit-percent takes a whole number or none, not "{borrowing}"')
    limit = int(borrowing) if borrowing and borrowing.isdecimal() else None
    return LevelSettings(
        lendable, limit, borrowing == "none", *queuing, reject=reject if reject or queue else None
    )
