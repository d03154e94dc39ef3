"""python -m benchmarks [TOPIC...] prints a Markdown table. Each topic yields rows from a fresh seed."""

import secrets
import subprocess
import sys
from importlib import import_module

TOPICS = (
    "startup",
    "reading",
    "checking",
    "writing",
    "applying",
    "growth",
    "top",
    "reports",
    "capacity",
    "audit",
    "simulate",
    "queues",
)


def show(row):
    ratio = row.ours.seconds / row.theirs.seconds
    goal = "" if row.target is None else f"{row.target:.2g}, {'met' if ratio <= row.target else '**missed**'}"
    cells = (
        row.work,
        f"{row.ours.seconds:.3f}",
        f"{row.ours.megabytes:.0f}" if row.ours.megabytes else "",
        row.peer,
    )
    print(f"| {' | '.join(cells)} | {row.theirs.seconds:.3f} | {ratio:.2f} | {goal} |", flush=True)


def main(topics):
    if len(topics) == 1:
        for row in import_module(f"benchmarks.{topics[0]}").rows(secrets.randbits(32)):
            show(row)
        return
    print(
        "| Work | Seconds | Peak MB | Peer | Its seconds | Ratio | Goal |\n|---|--:|--:|---|--:|--:|---|",
        flush=True,
    )
    # A child's peak memory starts at its parent's, so one topic's data must not weigh on the next.
    for topic in topics or TOPICS:
        subprocess.run([sys.executable, "-m", "benchmarks", topic], check=True)


main(sys.argv[1:])
