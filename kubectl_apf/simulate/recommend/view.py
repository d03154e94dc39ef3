"""A recommendation: the verdict and the commands, then the diff and the effect on everyone."""

from kubectl_apf.diff.view import diff_view
from kubectl_apf.render.document import Block, Document, Heading, Section, Stack
from kubectl_apf.simulate.recommend.causes import Bottleneck
from kubectl_apf.simulate.recommend.search import Obstacle, Recommendation, Target
from kubectl_apf.simulate.view import brief_episodes, prediction_details
from kubectl_apf.text import names, phrase, styled

_VERDICTS = {
    "already-met": ("No change is needed to keep {}.", "green"),
    "found": ("This change keeps {} in every replay, with room to spare.", "green"),
    "partial": ("This change keeps {}, except in the levels named below.", "yellow"),
    "impossible": ("No configuration found keeps {}.", "red"),
    "unsupported": ("These logs cannot show what would keep {}.", "yellow"),
}
_BOTTLENECKS = {
    "server-capacity": "the server is at the limit of its CPU, or of what it waits for. More seats only make each "
    "{operation} slower, and it already takes {seconds:.2g} s. Send fewer or cheaper ones, or add capacity",
    "webhook": "each {operation} takes {seconds:.2g} s, mostly in admission webhooks. Mend the webhook",
    "slow-writes": "each {operation} takes {seconds:.2g} s once it has a seat, where a write takes milliseconds. "
    "Look for a slow admission webhook, or at etcd",
}


def recommendation_view(found: Recommendation, wide: bool = False) -> Document:
    return [
        Stack([*map(_bottleneck, found.bottlenecks), _verdict(found)], spaced=True),
        _next_step(found),
        *(_obstacle(obstacle, found.target) for obstacle in found.obstacles),
        *(diff_view(found.diff) if found.diff else ()),
        *prediction_details(found.prediction, wide),
    ]


def _bottleneck(found: Bottleneck) -> Block:
    cause = _BOTTLENECKS[found.cause].format(operation=found.operation, seconds=found.mean_seconds)
    return phrase(styled(f"Seats are not the fix for {found.priority_level}:", "yellow"), f" {cause}.")


def _verdict(found: Recommendation) -> Stack:
    verdict, style = _VERDICTS[found.outcome]
    lines: list[Block] = [styled(verdict.format(_goal(found.target)), style)]
    if brief_episodes(found.prediction):
        lines.append("That share is of the requests within a minute of the 429s, not of the whole log.")
    if found.lease_holders:
        lines.append(
            phrase("It moves the lease renewals of ", names(found.lease_holders), " to leader-election.")
        )
    if payers := [row.name for row in found.prediction.flow_schemas if row.effect == "pays" and found.diff]:
        lines.append(styled(f"It comes at a cost to {', '.join(payers)}.", "yellow"))
    return Stack([*lines, *(styled(caution, "yellow") for caution in found.cautions)])


def _next_step(found: Recommendation) -> Block:
    if found.managed:
        how = Heading("Nothing was written. For the manifests to commit, run this again with --manifests.")
        return Stack([*(f"{reason}." for reason in found.managed), how])
    return Section("Nothing was written. To make the change:", found.commands)


def _goal(target: Target) -> str:
    who = " in ".join(filter(None, (target.user, target.flow_schema))) or "every FlowSchema"
    return f"the 429s of {who} at or below {target.max_rejected_percent:g}%"


def _obstacle(obstacle: Obstacle, target: Target) -> Section:
    lines: list[Block] = [phrase("Why: ", obstacle.reason, ".")]
    if client := obstacle.client:
        lines.append(
            f"The client to fix is {client.user}: it sends {client.requests_per_second:g} requests a second, chiefly "
            f"{client.operation}, which need {client.seats:g} seats."
        )
        if not target.user:
            lines.append(
                "To protect one of its neighbours meanwhile, name that with --serviceaccount or --username."
            )
    return Section(f"Not solved: {obstacle.priority_level}", lines)
