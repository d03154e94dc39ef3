"""`audit` of 10 GB. It needs 13 GB of disk, and so runs only when it is named."""

import os
import tempfile
from pathlib import Path

from benchmarks.audit import audit
from benchmarks.measure import compare
from tests.harness.busy_log import write_log


def write_tenfold(log, path):
    """The same log on ten days. Its requests then arrive at other times, and so are no repeats."""
    with open(path, "wb") as file:
        for day in range(15, 25):
            with open(log, "rb") as lines:
                while block := lines.read(1 << 22) + lines.readline():
                    file.write(block.replace(b"2027-01-15T", b"2027-01-%dT" % day))


def rows(seed):
    with tempfile.TemporaryDirectory() as folder:
        log, large = Path(folder, "audit.log"), Path(folder, "large.log")
        write_log(log, 10**9, seed, nodes=5000)
        write_tenfold(log, large)
        os.sync()
        yield compare("audit, 10 GB", audit(large), "itself on 1 GB", audit(log), target=10, runs=3)
