"""Two checks side by side."""

from collections.abc import Callable, Iterator
from typing import Any

from kubectl_apf.check.comparison import Comparison, Outcome, Pair
from kubectl_apf.check.views.evidence import short_name
from kubectl_apf.monitor.views.tables import shown
from kubectl_apf.render.document import Block, Bullets, Heading, Item, Stack, Table
from kubectl_apf.render.figures import duration, number, percent
from kubectl_apf.text import Text, names, phrase, styled

_HEADLINES: dict[Outcome, Text] = {
    Outcome.HELPED: styled("The change helped.", "green"),
    Outcome.PARTLY: styled("The change helped in part.", "yellow"),
    Outcome.NOT_HELPED: styled("The change did not help.", "red"),
    Outcome.WORSE: styled("APF now throttles clients that it did not before.", "red"),
    Outcome.NOTHING_TO_HELP: "The earlier check had nobody to help.",
    Outcome.UNKNOWN: styled("It is not known whether the change helped.", "yellow"),
}
_OUTCOMES = {
    "No longer rejected": (True, False),
    "Still rejected": (True, True),
    "Newly rejected": (False, True),
}


def outcome_line(comparison: Comparison) -> Text:
    spans = [_HEADLINES[comparison.outcome]]
    if comparison.outcome is Outcome.PARTLY and comparison.rejected.before and not comparison.rejected.after:
        spans.append(" The 429s have ended, but some requests still wait.")
    if comparison.outcome is Outcome.UNKNOWN and comparison.caveats:
        spans.append(f" {comparison.caveats[0]}")
    groups = {
        "No longer throttled": comparison.relieved,
        "Still throttled": comparison.still_hurt,
        "Newly throttled": comparison.newly_hurt,
        "No longer squeezed": comparison.restored,
    }
    for label, hurt in groups.items():
        if hurt:
            spans += [f" {label}: ", names(map(short_name, hurt)), "."]
    return phrase(*spans)


def comparison_view(comparison: Comparison) -> Iterator[Block]:
    lines: list[Block] = [Heading(f"Before ({comparison.ended.before}) -> after")]
    if not comparison.comparable:
        warning = styled("These checks cannot show what the change did:", "yellow")
        lines.append(Item(warning, [Bullets([Item(caveat) for caveat in comparison.caveats])]))
    rejected, seconds = comparison.rejected, comparison.seconds
    lines.append(
        f"429s: {rejected.before} in {duration(seconds.before)} -> {rejected.after} in {duration(seconds.after)}"
        f" ({_arrow(comparison.rejected_per_second)} a second)"
    )
    for label, sides in _OUTCOMES.items():
        changes = comparison.flow_schemas or comparison.levels
        if matching := [
            change.name
            for change in changes
            if (bool(change.rejected.before), bool(change.rejected.after)) == sides
        ]:
            lines.append(f"{label}: {', '.join(matching)}")
    yield Stack(lines)
    if comparison.levels:
        yield Table(
            ("LEVEL", "429S", "REJECTED/S", "SEAT-USE", "LIMIT"),
            [
                (
                    change.name,
                    _arrow(change.rejected),
                    _arrow(change.rejected_per_second),
                    _arrow(change.utilization, lambda share: percent(min(share, 1))),
                    _arrow(change.current_limit),
                )
                for change in comparison.levels
            ],
        )
    if comparison.flow_schemas:
        yield Table(
            ("FLOWSCHEMA", "REQUESTS/S", "SUCCESS", "WAIT-P99"),
            [
                (
                    change.name,
                    _arrow(change.offered_per_second),
                    _arrow(change.success, percent),
                    _arrow(change.wait_p99_seconds, duration),
                )
                for change in comparison.flow_schemas
            ],
        )


def _arrow(pair: Pair[Any], form: Callable[[float], str] = number) -> str:
    return f"{shown(pair.before, form)} -> {shown(pair.after, form)}"
