"""What `simulate` and `recommend` print."""

from collections.abc import Callable, Iterator

from kubectl_apf.analysis.simulation.figures import Figures, Range
from kubectl_apf.analysis.simulation.prediction import Prediction, Row
from kubectl_apf.analysis.wording import listed
from kubectl_apf.output.columns import Cell, table
from kubectl_apf.output.seats import seat_total
from kubectl_apf.output.text import Line, Styled, heading, indented

_EFFECTS = {"gains": "green", "pays": "red", "same": "", "unknown": "yellow"}


def _percent(value: float) -> str:
    """A few rejections never round to none."""
    return "0" if not value else "<0.1" if value < 0.05 else f"{value:.1f}"


def _seconds(value: float) -> str:
    return "0" if value < 0.0005 else f"{value:.{3 if value < 0.1 else 2}f}"


def _range(values: Range, form: Callable[[float], str]) -> str:
    low, high = form(values.low), form(values.high)
    if values.mean is None:
        return f"? ({low}-{high})"
    return low if low == high else f"{form(values.mean)} ({low}-{high})"


def overview(prediction: Prediction) -> list[Line]:
    servers = f"{prediction.replicas} API servers" if prediction.replicas > 1 else "one API server"
    requests = f"{prediction.requests:,} request{'s' * (prediction.requests > 1)}"
    extras = [f"{prediction.new_server_seats} seats"] * (
        prediction.new_server_seats != prediction.server_seats
    )
    extras += [f"{prediction.scale:g} times the traffic"] * (prediction.scale != 1)
    new = (
        f"NEW is with the change{f' ({listed(extras)})' if extras else ''}"
        if prediction.changed
        else "Nothing is changed"
    )
    return [
        f"{requests} in {prediction.seconds:,.0f} s from {prediction.since}, to {servers}.",
        f"Seats: {seat_total(prediction.server_seats, prediction.server_seats_source)}.",
        f"FIT is as configured. {new}. Means (and ranges) are of {prediction.replays} replays.",
    ]


def prediction_lines(prediction: Prediction, *, headers: bool = True) -> list[Line]:
    changed = prediction.changed
    rejections: list[list[Cell]] = []
    waits: list[list[Cell]] = []
    for name, row in _tree(prediction):
        style = _EFFECTS[row.effect]
        new_rejections, new_wait = _cells(row.predicted)
        fit_rejections, fit_wait = _cells(row.fit)
        observed = row.observed
        rejections.append(
            [name, observed.requests, _percent(observed.rejected_percent), fit_rejections]
            + [Styled(new_rejections, style), Styled(row.effect, style)] * changed
        )
        if observed.mean_wait_seconds or {fit_wait, new_wait} - {"0", "-"}:
            waits.append([name, _seconds(observed.mean_wait_seconds), fit_wait, *[new_wait] * changed])
    columns = ["OBSERVED", "FIT", *["NEW"] * changed]
    lines: list[Line] = [heading("429s, in percent of requests")]
    lines += indented(
        table(
            ["LEVEL/FLOWSCHEMA", "REQUESTS", *columns, *["EFFECT"] * changed],
            rejections,
            show_headers=headers,
        )
    )
    lines += ["", heading("Mean wait of served requests, in seconds")]
    lines += indented(
        table(["LEVEL/FLOWSCHEMA", *columns], waits, show_headers=headers) if waits else ["None waits."]
    )
    remarks = list(_remarks(prediction))
    return [*lines, "", *remarks] if remarks else lines


def _tree(prediction: Prediction) -> Iterator[tuple[Cell, Row]]:
    """A level with one schema needs only one row."""
    for level in prediction.levels:
        schemas = [row for row in prediction.flow_schemas if row.priority_level == level.name]
        if len(schemas) > 1:
            yield f"{level.name}/*", level
        yield from ((f"{level.name}/{row.name}", row) for row in schemas)


def _cells(figures: Figures | None) -> tuple[str, str]:
    if figures is None:
        return "?", "?"
    served = figures.rejected_percent.low < 100
    wait = _range(figures.mean_wait_seconds, _seconds) if served else "-"
    return _range(figures.rejected_percent, _percent), wait


def _remarks(prediction: Prediction) -> Iterator[Line]:
    doubts: dict[str, list[str]] = {}
    for row in prediction.flow_schemas:
        if row.reason:
            doubts.setdefault(row.reason, []).append(row.name)
    for reason, names in doubts.items():
        yield [Styled(f"No figure for {listed(names)}:", "yellow"), f" {reason}."]
    for row in prediction.flow_schemas:
        if row.moved_from:
            yield f"{row.name} takes requests from {listed(row.moved_from)}. OBSERVED and FIT are for the same ones."
    yield from prediction.notes
