"""No test runs the benchmarks, so a rename in the harness would break one unseen."""

import subprocess
import sys

from tests.harness.docs import ROOT


def test_every_benchmark_can_be_imported():
    modules = [f"benchmarks.{path.stem}" for path in (ROOT / "benchmarks").glob("[a-z]*.py")]
    done = subprocess.run(
        [sys.executable, "-c", f"import {', '.join(modules)}"], cwd=ROOT, capture_output=True
    )
    assert (done.returncode, done.stderr) == (0, b"")
