"""python -m benchmarks.accuracy [FOLDER...] sets `simulate`'s shares of 429s beside those of real servers.

Each folder is a recording, as benchmarks/recorder.py writes it; the default is all of tests/recordings.
A row is one FlowSchema in one real run. `simulate` sees only the run before the change.
"""

import argparse
import json
import statistics
import subprocess
from pathlib import Path
from typing import NamedTuple

from benchmarks.scenarios import HELD_OUT
from tests.harness.plugin import APF, offline_environment
from tests.harness.recordings import RECORDINGS, RUNS, arguments, observations

SLACK_POINTS = 3


class Row(NamedTuple):
    recording: str
    schema: str
    run: str
    requests: int
    real: float
    predicted: tuple[float, float] | None
    """The range, in percent. None where there is no figure."""

    @property
    def held(self):
        if self.predicted is None:
            return False
        low, high = self.predicted
        return low - SLACK_POINTS <= self.real <= high + SLACK_POINTS

    @property
    def quiet(self):
        """No 429 came, and none was predicted."""
        return self.real == 0 and self.predicted == (0, 0)


def predicted_ranges(*words):
    """By schema. A command that fails has no figure for any, and its error is shown."""
    command = [APF, "simulate", *words, "-o", "json"]
    done = subprocess.run(command, env=offline_environment(), capture_output=True, text=True)
    if done.returncode:
        print(f"{words[0]}: {done.stderr.strip()}\n")
        return {}
    ranges = {}
    for row in json.loads(done.stdout)["flowSchemas"]:
        if row["predicted"]:
            share = row["predicted"]["rejectedPercent"]
            ranges[row["name"]] = (share["low"], share["high"])
    return ranges


def rows_of(folder):
    observed = observations(folder)
    unchanged = predicted_ranges(*arguments(folder))
    changed = predicted_ranges(*arguments(folder), "-f", folder / "config-after.yaml")
    for run in RUNS:
        ranges = unchanged if run == "before" else changed
        for schema, seen in sorted(observed.get(run, {}).items()):
            real = 100 * seen["rejected"] / seen["total"]
            yield Row(folder.name, schema, run, seen["total"], real, ranges.get(schema))


def figures(rows):
    """How often the range held, of the rows that have one; its median width; how often there is none."""
    ranged = [row for row in rows if row.predicted]
    missing = _part(len(rows) - len(ranged), len(rows))
    if not ranged:
        return "-", "-", missing
    width = statistics.median(high - low for low, high in (row.predicted for row in ranged))
    return _part(sum(row.held for row in ranged), len(ranged)), f"{width:.1f}", missing


def _part(count, total):
    return f"{count / total:.0%} ({count} of {total})"


def print_figures(groups):
    print(f"| Recordings | Rows | Within {SLACK_POINTS} points of the range | Median width | No figure |")
    print("|---|---|--:|--:|--:|")
    for title, rows in groups.items():
        # Quiet rows are easy, and enough of them would make any model look good.
        selections = {
            "All": rows,
            "After the change, not quiet": [row for row in rows if row.run != "before" and not row.quiet],
        }
        for label, selected in selections.items():
            if selected:
                print(f"| {title} | {label} | {' | '.join(figures(selected))} |")


def print_rows(title, rows):
    print(f"\n{title}: {len(rows)}")
    if rows:
        print("\n| Recording | FlowSchema | Run | Requests | Predicted 429 % | Real |")
        print("|---|---|---|--:|--:|--:|")
    for row in rows:
        predicted = "{:.1f} to {:.1f}".format(*row.predicted) if row.predicted else "no figure"
        print(
            f"| `{row.recording}` | {row.schema} | {row.run} | {row.requests} | {predicted} | {row.real:.1f} |"
        )


def report(folders, every_row):
    groups = {"Developed against": [], "Held out": []}
    for folder in folders:
        groups["Held out" if folder.name in HELD_OUT else "Developed against"] += rows_of(folder)
    groups = {title: rows for title, rows in groups.items() if rows}
    together = {"Both": [row for rows in groups.values() for row in rows]} if len(groups) > 1 else {}
    print_figures(groups | together)
    for title, rows in groups.items():
        print_rows(f"{title}, misses and rows with no figure", [row for row in rows if not row.held])
        if every_row:
            print_rows(f"{title}, other rows", [row for row in rows if row.held])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, default=sorted(RECORDINGS.iterdir()))
    parser.add_argument("--every-row", action="store_true", help="also list the rows whose range held")
    options = parser.parse_args()
    report(options.folders, options.every_row)
