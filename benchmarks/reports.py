"""Captures, generated rules and reports, beside what one would do by hand."""

import subprocess
import tempfile
from pathlib import Path

from benchmarks.measure import compare
from benchmarks.settings import KINDS, OBJECTS, UIDS, live_settings
from kubectl_apf.flowcontrol.requests import DUMPS

PAGES = ("/metrics", *(f"{DUMPS}/dump_{name}" for name in ("priority_levels", "queues", "requests")))
SAMPLE = " && ".join(f"kubectl get --raw {page}" for page in PAGES)


def rows(seed):
    for where, delay, env in live_settings(seed):
        if not delay:
            continue
        with tempfile.TemporaryDirectory() as folder:
            capture = Path(folder, "incident.zip")
            uid = subprocess.check_output(
                ["kubectl", "get", "flowschema", "probes", "-o", "jsonpath={.metadata.uid}"],
                env=env,
                text=True,
            )
            for work, ours, peer, theirs in (
                (
                    "`capture --window=1s`",
                    f"rm -f {capture} && kubectl apf capture {capture} --window=1s",
                    "the objects, and metrics and dumps twice",
                    f"{OBJECTS} && {SAMPLE} && sleep 1 && {SAMPLE}",
                ),
                (
                    "`check --from` that capture",
                    f"kubectl apf check --from {capture}",
                    "`get -o yaml`",
                    OBJECTS,
                ),
                (
                    "`explain UID`",
                    f"kubectl apf explain {uid}",
                    "a listing of UIDs",
                    f"kubectl get {KINDS} {UIDS} | grep {uid}",
                ),
                ("`generate alerts`", "kubectl apf generate alerts", "`get -o yaml`", OBJECTS),
                ("`generate dashboard`", "kubectl apf generate dashboard", "`get -o yaml`", OBJECTS),
            ):
                yield compare(f"{work}, {where}", ours, peer, theirs, target=1, env=env, runs=3)
        for page in ("markdown", "html"):
            ours = f"kubectl apf lint -o {page}"
            yield compare(f"`lint -o {page}`, {where}", ours, "`lint`", "kubectl apf lint", env=env, runs=3)
