"""The report of `check`."""

from collections.abc import Callable, Iterator
from textwrap import TextWrapper
from typing import Any

from kubectl_apf.analysis.throttling.causes import Cause
from kubectl_apf.analysis.throttling.comparison import Comparison, Pair
from kubectl_apf.analysis.throttling.diagnosis import Diagnosis, Finding
from kubectl_apf.analysis.wording import duration, number, percent
from kubectl_apf.output.columns import table
from kubectl_apf.output.text import Line, Styled, heading, printable
from kubectl_apf.output.throttling.tables import coverage, shown

_HEADLINES = {
    True: Styled("APF is throttling requests.", "red"),
    False: Styled("APF is not throttling anyone.", "green"),
    None: Styled("It is not known whether APF is throttling anyone.", "yellow"),
}
_OUTCOMES = {
    "No longer rejected": (True, False),
    "Still rejected": (True, True),
    "Newly rejected": (False, True),
}


def verdict_lines(diagnosis: Diagnosis, width: int | None, *, advice: bool = True) -> Iterator[Line]:
    """Sentences are wrapped to `width`, if given. Commands never are, so that they can be copied."""
    yield _HEADLINES[diagnosis.throttled]
    watched = f"{duration(diagnosis.seconds)} up to" if diagnosis.seconds else "as of"
    yield from _prose(
        f"{diagnosis.source}: {coverage(diagnosis.replicas)}, {watched} {diagnosis.ended}", width
    )
    for finding in diagnosis.findings:
        yield ""
        yield from _finding(finding, width, advice)
    earlier = [f"{each.name} {each.rejected_earlier}" for each in diagnosis.levels if each.rejected_earlier]
    if earlier and not diagnosis.throttled:
        yield ""
        yield from _prose(
            f"Rejected before this window, since the server started: {', '.join(earlier)}.", width
        )


def _finding(finding: Finding, width: int | None, advice: bool) -> Iterator[Line]:
    yield from map(heading, _prose(finding.summary, width))
    for fact in finding.evidence:
        yield from _prose(fact, width, "  - ")
    if finding.advice and (advice or finding.cause is not Cause.NONE):
        yield "  What to do:"
        for step, each in enumerate(finding.advice, 1):
            yield from _prose(each.text, width, f"  {step}. ")
            if each.command:
                yield ["       ", Styled(each.command, "cyan")]


def _prose(text: str, width: int | None, lead: str = "") -> list[str]:
    if width is None:
        return [lead + text]
    wrapper = TextWrapper(width, lead, " " * len(lead), break_long_words=False, break_on_hyphens=False)
    return wrapper.wrap(printable(text))


def comparison_lines(comparison: Comparison, width: int | None) -> Iterator[Line]:
    yield heading(f"Before ({comparison.ended.before}) -> after")
    if not comparison.comparable:
        yield Styled("These checks differ too much to show what the change did:", "yellow")
    for caveat in comparison.caveats:
        yield from _prose(caveat, width, "  - ")
    rejected, seconds = comparison.rejected, comparison.seconds
    yield (
        f"429s: {rejected.before} in {duration(seconds.before)} -> {rejected.after} in {duration(seconds.after)}"
        f" ({_arrow(comparison.rejected_per_second)} a second)"
    )
    for label, sides in _OUTCOMES.items():
        changes = comparison.flow_schemas or comparison.levels
        if names := [
            each.name for each in changes if (bool(each.rejected.before), bool(each.rejected.after)) == sides
        ]:
            yield from _prose(f"{label}: {', '.join(names)}", width)
    if comparison.levels:
        yield ""
        yield from table(
            ("LEVEL", "429S", "REJECTED/S", "SEAT-USE", "LIMIT"),
            (
                (
                    each.name,
                    _arrow(each.rejected),
                    _arrow(each.rejected_per_second),
                    _arrow(each.utilization, percent),
                    _arrow(each.current_limit),
                )
                for each in comparison.levels
            ),
        )
    if comparison.flow_schemas:
        yield ""
        yield from table(
            ("FLOWSCHEMA", "REQUESTS/S", "SUCCESS", "WAIT-P99"),
            (
                (
                    each.name,
                    _arrow(each.offered_per_second),
                    _arrow(each.success, percent),
                    _arrow(each.wait_p99_seconds, duration),
                )
                for each in comparison.flow_schemas
            ),
        )


def _arrow(pair: Pair[Any], form: Callable[[float], str] = number) -> str:
    return f"{shown(pair.before, form)} -> {shown(pair.after, form)}"
