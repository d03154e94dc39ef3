"""Lint findings, for people and for GitHub."""

import shlex
from collections import Counter
from collections.abc import Sequence

from kubectl_apf.analysis.lint import Finding, Severity
from kubectl_apf.analysis.sets.examples import Example
from kubectl_apf.flowcontrol.identity import impersonated
from kubectl_apf.flowcontrol.objects import Ref
from kubectl_apf.output.text import Line, Styled, printable

_COLOURS = {Severity.ERROR: "red", Severity.WARNING: "yellow", Severity.INFO: "blue"}
_GITHUB_LEVELS = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.INFO: "notice"}


def example_text(example: Example) -> str:
    """The arguments of `explain request` that give this request."""
    words = [example.method, example.path, "--as", example.user]
    if impersonated(example.user) != example.identity:
        # Impersonation adds the last group by itself.
        words += [word for group in example.groups[:-1] for word in ("--as-group", group)]
    return shlex.join(words)


def _subject(finding: Finding) -> str:
    return str(Ref(finding.kind, finding.name)) if finding.kind else "cluster"


def _details(finding: Finding) -> list[str]:
    lines = [finding.message]
    if finding.example:
        lines.append(f"example: {example_text(finding.example)} lands in {finding.example_lands_in}")
    return [*lines, f"fix: {finding.fix}"]


def finding_lines(findings: Sequence[Finding]) -> list[Line]:
    lines: list[Line] = []
    for finding in findings:
        place = f"  {finding.file}:{finding.line}" if finding.file else ""
        label = Styled(f"{finding.severity} {finding.rule}", _COLOURS[finding.severity])
        lines += [
            [label, "  ", Styled(_subject(finding), "bold"), place],
            *(f"  {each}" for each in _details(finding)),
            "",
        ]
    return lines[:-1]


def finding_count(findings: Sequence[Finding]) -> str:
    counts = Counter(finding.severity for finding in findings)
    parts = [
        f"{counts[each]} {each}{'s' * (counts[each] > 1 and each is not Severity.INFO)}"
        for each in Severity
        if counts[each]
    ]
    return f"{', '.join(parts)}." if parts else "No findings."


def github_lines(findings: Sequence[Finding]) -> list[Line]:
    """Workflow commands, which GitHub shows as comments on the lines."""

    def escaped(text: str, special: str = "%") -> str:
        return "".join(f"%{ord(each):02X}" if each in special else each for each in printable(text))

    lines: list[Line] = []
    for finding in findings:
        place = {"file": finding.file, "line": finding.line} if finding.file not in (None, "<stdin>") else {}
        properties = place | {"title": f"{finding.rule}: {_subject(finding)}"}
        head = ",".join(f"{key}={escaped(str(value), '%:,')}" for key, value in properties.items())
        lines.append(
            f"::{_GITHUB_LEVELS[finding.severity]} {head}::{'%0A'.join(map(escaped, _details(finding)))}"
        )
    return lines
