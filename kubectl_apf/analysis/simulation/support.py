"""Where a log cannot support a prediction. A wrong number is worse than none."""

from collections.abc import Sequence

from kubectl_apf.analysis.simulation.figures import counts, figures
from kubectl_apf.analysis.simulation.model import Model, kinds_by
from kubectl_apf.analysis.simulation.workload import GUESS

_FIT_POINTS = 3
_FEW_REQUESTS = 3
_UNEXPLAINED_SHARE = 0.2
_NOTABLE_SHARE = 0.05


def unsupported_levels(model: Model) -> dict[str, str]:
    """The reason for each level of the old configuration that the model fails to explain."""
    reasons = {}
    for name, kinds in kinds_by(model.old.level).items():
        if reason := _contradiction(model, name) or _untimed(model, kinds) or _poor_fit(model, kinds):
            reasons[name] = f"level {name} {reason}"
    return reasons


def _contradiction(model: Model, level: str) -> str | None:
    seen = [server[level] for server in model.workload.reading.evidence if level in server]
    throttled, unexplained, unseated, served = map(
        sum,
        zip(
            *((each.throttled, each.unexplained, each.unseated, each.departures) for each in seen),
            strict=True,
        ),
    )
    if unexplained > max(_FEW_REQUESTS, _UNEXPLAINED_SHARE * throttled):
        return (
            f"held back {unexplained:,} requests while, by the log, it had room. Either the audit policy drops some "
            "of its traffic, or the log was recorded under another configuration or seat total"
        )
    if unseated > max(_FEW_REQUESTS, _NOTABLE_SHARE * served):
        return (
            f"took in {unseated:,} requests for which it had no room. Either the log is from several servers "
            "(give --replicas), or it was recorded under another configuration or seat total"
        )
    return None


def _untimed(model: Model, kinds: Sequence[int]) -> str | None:
    # Many policies leave out the stage that times a watch, and most watches start at once.
    guessed = [
        kind
        for kind in kinds
        if model.workload.pools[kind] is GUESS and model.trace.kinds[kind].request.verb != "watch"
    ]
    unknown = counts(model.observed, guessed).requests
    if unknown > _NOTABLE_SHARE * counts(model.observed, kinds).requests:
        return f"has {unknown:,} requests of sorts that the log never shows served and timed, so their cost is unknown"
    return None


def _poor_fit(model: Model, kinds: Sequence[int]) -> str | None:
    observed = counts(model.observed, kinds)
    fit = figures(list(model.fit(model.as_logged).values()), (), kinds).rejected_percent
    miss = max(fit.low - observed.rejected_percent, observed.rejected_percent - fit.high)
    if miss > max(_FIT_POINTS, 100 * _FEW_REQUESTS / observed.requests):
        return (
            f"fits poorly: it rejected {observed.rejected_percent:.1f}% in the log, and {fit.mean:.1f}% in replays. "
            "Check that the configuration, --server-seats and --replicas are those of the time of the log"
        )
    return None
