"""Captures, generated rules and reports, beside what one would do by hand."""

import subprocess
import tempfile
from pathlib import Path

from benchmarks.measure import compare
from benchmarks.settings import KINDS, live_settings

DUMPS = " && ".join(
    f"kubectl get --raw /debug/api_priority_and_fairness/dump_{name}"
    for name in ("priority_levels", "queues", "requests")
)
SAMPLE = f"kubectl get --raw /metrics && {DUMPS}"
OBJECTS = f"kubectl get {KINDS} -o yaml"
UIDS = f"kubectl get {KINDS} -o custom-columns=UID:.metadata.uid,NAME:.metadata.name"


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
                ("`explain UID`", f"kubectl apf explain {uid}", "a listing of UIDs", f"{UIDS} | grep {uid}"),
                ("`generate alerts`", "kubectl apf generate alerts", "`get -o yaml`", OBJECTS),
                ("`generate dashboard`", "kubectl apf generate dashboard", "`get -o yaml`", OBJECTS),
                ("`lint -o markdown`", "kubectl apf lint -o markdown", "`lint`", "kubectl apf lint"),
                ("`lint -o html`", "kubectl apf lint -o html", "`lint`", "kubectl apf lint"),
            ):
                goal = None if peer == "`lint`" else 1
                yield compare(f"{work}, {where}", ours, peer, theirs, target=goal, env=env, runs=3)
