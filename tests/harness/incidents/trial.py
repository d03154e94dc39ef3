"""`check` on a running incident, as an operator would use it, judged against the truth."""

import json
import shlex
import time
from typing import NamedTuple

# Long enough for most requests that were queued or seated before a change to end.
_DRAIN_SECONDS = 6
_WRITES = ("isolate", "set-level", "set-shares", "create")


class Trial(NamedTuple):
    report: dict
    faults: list[str]
    """Each way in which `check` missed the truth."""
    pasted: list[str]
    after: dict | None = None
    """The report of `check --against`, where there was a change to paste."""


def check(running, window, *flags):
    result = running.server.apf("check", f"--window={window}s", "-ojson", *flags)
    assert result.stdout, result.stderr
    report = json.loads(result.stdout)
    assert result.returncode == {False: 0, True: 1, None: 2}[report["throttled"]]
    return report


def faults_in(report, truths):
    found = {
        finding["priorityLevel"]: finding for finding in report["findings"] if finding["cause"] != "none"
    }
    for level in found.keys() - {truth.level for truth in truths}:
        yield f"false alarm: {found[level]['summary']}"
    if report["throttled"] != any(truth.throttled for truth in truths):
        yield f"throttled is {report['throttled']}"
    for truth in truths:
        if truth.level not in found:
            yield f"nothing on {truth.level}"
            continue
        finding = found[truth.level]
        told = {
            "cause": (finding["cause"], truth.cause),
            "culprit": (finding["client"], truth.culprit),
            "dependency": ((finding["dependency"] or {}).get("name"), truth.dependency),
            "lease holders": (
                {hurt["user"] for hurt in finding["hurt"] if hurt["leases"]} >= set(truth.lease_holders),
                True,
            ),
        }
        yield from (f"{what}: {said}, not {true}" for what, (said, true) in told.items() if said != true)
        hurt = {hurt["user"] for hurt in finding["hurt"]}
        if missed := set(truth.victims) - hurt:
            yield f"victims missed: {sorted(missed)}"
        # The real controllers in a level are hurt along with those that a script knows of.
        if others := {user for user in hurt - set(truth.victims) if not _is_component(user)}:
            yield f"not victims: {sorted(others)}"


def _is_component(user):
    return user.startswith("system:kube-") or user.endswith("-controller")


def trial(running, window=10, paste=True):
    """Check, paste each finding's first command if it is a change, and check again."""
    saved = running.server.folder / "before.json"
    report = check(running, window, "--save", saved)
    faults = list(faults_in(report, running.truths))
    firsts = {
        finding["priorityLevel"]: shlex.split(finding["advice"][0]["command"] or "")[2:]
        for finding in report["findings"]
        if finding["throttled"] or finding["cause"] == "exempt-load"
    }
    changes = {level: words for level, words in firsts.items() if words and words[0] in _WRITES}
    if not (paste and changes):
        return Trial(report, faults, [])
    for words in changes.values():
        if (result := running.server.apf(*words, "--yes")).returncode:
            faults.append(f"{words[0]} failed: {result.stderr}")
    time.sleep(_DRAIN_SECONDS)
    for _ in range(2):
        began, restarts = time.time(), running.operator and running.operator.restarts
        after = check(running, window, "--against", saved)
        if not any("check again" in caveat for caveat in after["comparison"]["caveats"]):
            break
    for truth in running.truths:
        for user in (truth.victims or [truth.culprit]) if truth.level in changes else ():
            if refused := sum(outcome.status == 429 for outcome in running.outcomes(user, began)):
                faults.append(f"{user} still got {refused} 429s")
    if running.operator and running.operator.restarts != restarts:
        faults.append("the lease was lost again")
    comparison = after["comparison"]
    # Requests may still wait once their 429s have ended, and a cause with nothing to paste remains.
    leftover = not comparison["rejected"]["after"] or changes.keys() != firsts.keys()
    if comparison["outcome"] != "helped" and not (comparison["outcome"] == "partly" and leftover):
        faults.append(f"--against says {comparison['outcome']} {comparison['caveats']}")
    return Trial(report, faults, [shlex.join(words) for words in changes.values()], after)
