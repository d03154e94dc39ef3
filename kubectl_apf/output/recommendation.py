"""A recommendation: the verdict, the diff, the effect on everyone, and the commands."""

from kubectl_apf.analysis.recommend.search import Obstacle, Recommendation, Target
from kubectl_apf.output.diff import diff_lines
from kubectl_apf.output.prediction import overview, prediction_lines
from kubectl_apf.output.text import Line, Styled, heading, indented

_VERDICTS = {
    "already-met": ("No change is needed to keep {}.", "green"),
    "found": ("This change keeps {} in every replay, even with one seat less.", "green"),
    "partial": ("This change keeps {}, except in the levels named at the end.", "yellow"),
    "impossible": ("No configuration found keeps {}.", "red"),
    "unsupported": ("These logs cannot show what would keep {}.", "yellow"),
}


def recommendation_lines(found: Recommendation) -> list[Line]:
    verdict, style = _VERDICTS[found.outcome]
    lines: list[Line] = [Styled(verdict.format(_goal(found.target)), style)]
    if payers := [row.name for row in found.prediction.flow_schemas if row.effect == "pays" and found.diff]:
        lines.append(Styled(f"It comes at a cost to {', '.join(payers)}.", "yellow"))
    lines += [Styled(caution, "yellow") for caution in found.cautions]
    if found.diff:
        lines += ["", *diff_lines(found.diff)]
    lines += ["", *overview(found.prediction), "", *prediction_lines(found.prediction)]
    for obstacle in found.obstacles:
        lines += ["", *_obstacle(obstacle, found.target)]
    if found.commands:
        lines += ["", heading("Nothing was written. To make the change:"), *indented(found.commands)]
    elif found.managed:
        lines += ["", *(f"{reason}." for reason in found.managed)]
        lines.append(
            heading("Nothing was written. For the manifests to commit, run this again with --manifests.")
        )
    return lines


def _goal(target: Target) -> str:
    who = " in ".join(filter(None, (target.user, target.flow_schema))) or "every FlowSchema"
    return f"the 429s of {who} at or below {target.max_rejected_percent:g}%"


def _obstacle(obstacle: Obstacle, target: Target) -> list[Line]:
    lines = [f"{obstacle.reason[0].upper()}{obstacle.reason[1:]}."]
    if client := obstacle.client:
        lines.append(
            f"The client to fix is {client.user}: it sends {client.requests_per_second:g} requests a second, chiefly "
            f"{client.operation}, which need {client.seats:g} seats."
        )
        if not target.user:
            lines.append(
                "To protect one of its neighbours meanwhile, name that with --serviceaccount or --username."
            )
    return [heading(f"Not solved: {obstacle.priority_level}"), *indented(lines)]
