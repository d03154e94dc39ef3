"""The sentences that a prediction carries, since its JSON has them too."""

from collections.abc import Iterator, Sequence

from kubectl_apf.command import apf
from kubectl_apf.render.figures import listed
from kubectl_apf.simulate.infer.inference import Doubt, Inference
from kubectl_apf.simulate.support import Gap
from kubectl_apf.text import Text, names, phrase

UNDECIDED = "the log cannot tell whether the server's CPU bounds its requests"

CONDITIONS: dict[Doubt, str] = {
    "narrow-lists": "its LISTs take fewer seats",
    "wide-lists": "its LISTs take more seats",
    "balance": "the servers share the load in another way",
    "cpu-bound": "the server's CPU is the limit, so that requests slow each other down",
    "not-cpu-bound": "requests slow each other down less than it seems",
    "orphans": "the change also prevents the retries that the log opens with (start it before the 429s)",
    "clients-retry": "clients retry after a 429 as client-go does, which the log does not show",
    "servers-restart": "the API servers restart, since a level without queues then lets its LISTs be wider",
    "work-runs-out": "the workers have no more to do than the log shows",
}
_GAPS = {
    "had-room": "held back {:,.0f} requests while, by the log, it had room. Either the audit policy drops some of "
    "its traffic, or the log was recorded under another configuration or seat total",
    "had-no-room": "took in {:,.0f} requests for which it had no room. The log may be from several servers "
    "(give --replicas), from another configuration or seat total, or from a server so busy that its times are off",
    "untimed": "has requests of sorts that the log never shows served and timed ({:,.0f}): their cost is unknown",
    "poor-fit": "has a share of 429s that replays of the log miss by {:.0f} points. Its clients may react in a "
    "way that is not modelled, or the log was recorded under another configuration, seat total or --replicas",
}


def describe_gap(gap: Gap) -> Text:
    if gap.cause == "assumed-seats":
        return f"the server's {gap.amount:.0f} seats are only assumed. Give the total with --server-seats"
    reason = f"level {gap.level} {_GAPS[gap.cause].format(gap.amount)}"
    if gap.unpriced and gap.cause != "untimed":
        return phrase(
            f"level {gap.level} has LISTs whose seats depend on object counts, which are missing. Read them from "
            "the cluster, or give --from a file made by `",
            apf("capture"),
            f"`. If they are not the cause: {reason}",
        )
    return reason


def notes(inference: Inference, splits: Sequence[str]) -> Iterator[Text]:
    trace, retries = inference.trace, inference.retries
    if retries.repeat_of:
        yield phrase(
            f"{len(retries.repeat_of):,} requests were retries, by ",
            names(sorted(retries.limits)),
            ". Each replay makes its own, so the number of requests changes with the 429s.",
        )
    if inference.loops:
        yield phrase(
            "Replayed as workers that send more as soon as they are answered: ",
            names(loop.user for loop in inference.loops),
            ".",
        )
    if hung_up := int(inference.departures.hung_up.sum()):
        yield phrase(
            f"{hung_up:,} of the logged 429s are requests that were still queued when their client hung up: ",
            names(sorted(inference.departures.exits)),
            ". It hangs up in the replays too.",
        )
    for found in inference.congestion:
        if found.certain:
            request, level = trace.kinds[found.kinds[0]].request, inference.old.level[found.kinds[0]]
            yield (
                f"In {level}, the server gets through about {found.per_second:,.1f} of {request.verb} "
                f"{request.url or request.full_resource} a second, however many run at once. It is at the limit "
                "of its CPU or of what it waits for, so more seats only make each one slower."
            )
    if splits:
        yield (
            f"The change parts clients that queued together in {listed(splits)}, and the log has no "
            "apf-queue-wait annotations. Each client's cost is inferred, so the ranges are wider."
        )
    if (balance := inference.likeliest.reading.assumptions.balance) != "logs":
        yield (
            f"The log does not say which server answered. It fits best if {balance} were spread evenly. "
            "One log for each server gives a surer answer."
        )
    unknown = [number for number, kind in enumerate(trace.kinds) if not kind.groups_known]
    if without_groups := int(trace.counts[unknown].sum()):
        yield f"{without_groups:,} requests were logged without groups, so their schemas are a guess."
