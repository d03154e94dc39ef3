"""python -m benchmarks.accuracy FOLDER... prints `simulate`'s predictions beside what real servers did.

Each folder is a recording, as benchmarks/recorder.py writes it.
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from benchmarks.measure import APF, offline_environment

POINTS = {"before": 3, "after": 5}
POINTS_WITH_BORROWING = {"before": 3, "after": 8}
WAIT_SHARE, WAIT_SECONDS = 0.25, 0.05


class Pair(NamedTuple):
    predicted: dict
    """The mean, which may be None, and the range."""
    observed: float
    tolerance: float

    @property
    def met(self):
        """Where only a range is given, it must hold the observed value."""
        mean, low, high = self.predicted.values()
        return low <= self.observed <= high if mean is None else abs(mean - self.observed) <= self.tolerance

    def cell(self, digits):
        mean, low, high = (each if each is None else f"{each:.{digits}f}" for each in self.predicted.values())
        text = f"{mean or f'{low} to {high}'} / {self.observed:.{digits}f}"
        return text if self.met else f"**{text}**"


def arguments(folder):
    seats = json.loads((folder / "observed.json").read_text())["serverLimit"]
    logs = sorted(folder.glob("audit-before*"))
    return [*logs, "--from", folder / "config-before.yaml", "--server-seats", str(seats)]


def pairs(folder, prediction):
    """By schema, then by figure and side."""
    observed = json.loads((folder / "observed.json").read_text())
    points = POINTS_WITH_BORROWING if "borrow" in observed.get("about", folder.name) else POINTS
    found = {}
    for row in prediction["flowSchemas"]:
        for side, key in (("before", "fit"), ("after", "predicted")):
            if seen := observed[side].get(row["name"]):
                share, wait = 100 * seen["rejected"] / seen["total"], seen["meanWaitSeconds"]
                found.setdefault(row["name"], {}).update(
                    {
                        ("429", side): Pair(row[key]["rejectedPercent"], share, points[side]),
                        ("wait", side): Pair(
                            row[key]["meanWaitSeconds"], wait, max(WAIT_SECONDS, WAIT_SHARE * wait)
                        ),
                    }
                )
    return found


def table_rows(folder, prediction):
    for schema, figures in pairs(folder, prediction).items():
        cells = [
            figures[figure, side].cell(digits)
            for figure, digits in (("429", 1), ("wait", 2))
            for side in POINTS
        ]
        yield f"| `{folder.name}` | {schema} | {' | '.join(cells)} |"


if __name__ == "__main__":
    print("| Recording | FlowSchema | 429 %, same | 429 %, changed | Wait, same | Wait, changed |")
    print("|---|---|--:|--:|--:|--:|")
    for each in map(Path, sys.argv[1:]):
        command = [APF, "simulate", *arguments(each), "-f", each / "config-after.yaml", "-o", "json"]
        done = subprocess.run(command, env=offline_environment(), stdout=subprocess.PIPE, check=True)
        print(*table_rows(each, json.loads(done.stdout)), sep="\n")
