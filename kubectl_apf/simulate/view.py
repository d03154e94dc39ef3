"""What `simulate` prints, and `recommend` after its own answer."""

from collections.abc import Callable, Iterator, Sequence

from kubectl_apf.config.view import seat_total
from kubectl_apf.render.document import Block, Bullets, Cell, Document, Item, LongList, Section, Stack, Table
from kubectl_apf.render.figures import listed
from kubectl_apf.simulate.figures import Counts, Figures, Range
from kubectl_apf.simulate.prediction import Prediction, Row, Throttling
from kubectl_apf.simulate.wording import CONDITIONS
from kubectl_apf.text import Text, names, phrase, styled

_STYLES = {"gains": "green", "pays": "red", "same": "", "unknown": "yellow"}
# A shorter mean wait is nothing that a client would notice.
_NOTABLE_WAIT = 0.005
# Smaller shares are mostly a long log's calm, so the 429s themselves say more.
_COUNTED_PERCENT = 1
# An episode that takes up less of the log than this is lost in its averages.
_DILUTED = 0.5


def prediction_view(prediction: Prediction, wide: bool = False) -> Document:
    return [Stack(list(_answer(prediction))), _guards(prediction), *prediction_details(prediction, wide)]


def prediction_details(prediction: Prediction, wide: bool) -> Document:
    rows = [(name, row) for name, row in _tree(prediction) if wide or _is_eventful(row)]
    return [
        Section("429s, in percent of requests", _rejections(rows, prediction.changed, wide)),
        Section("Mean wait of served requests, in seconds", _waits(rows, prediction.changed, wide)),
        Section("What the ranges depend on", list(_alternatives(prediction))),
        _episodes(prediction),
        Stack([*_remarks(prediction), *_overview(prediction)]),
    ]


def _percent(value: float) -> str:
    """A few rejections never round to none."""
    if not value:
        return "0"
    return "<0.1" if value < 0.05 else f"{value:.1f}"


def _seconds(value: float) -> str:
    return "0" if value < 0.0005 else f"{value:.{3 if value < 0.1 else 2}f}"


def _range(values: Range, form: Callable[[float], str]) -> str:
    low, high = form(values.low), form(values.high)
    if values.mean is None:
        return f"? ({low}-{high})"
    return low if low == high else f"{form(values.mean)} ({low}-{high})"


def _answer(prediction: Prediction) -> Iterator[Text]:
    rows = prediction.flow_schemas
    if prediction.changed:
        moved = [row for row in rows if row.effect in ("gains", "pays")]
        yield from (styled(_verdict(row), _STYLES[row.effect]) for row in moved)
        if all(row.effect == "same" for row in rows):
            yield "The change makes no difference to this traffic."
    elif not any(row.predicted is None for row in rows):
        yield "Nothing is changed, and the replays match the log. Try a change with -f or --set-shares."
    schemas_by_reason: dict[tuple[str, Text], list[str]] = {}
    for row in rows:
        if row.reason:
            lack = "No figure for " if row.predicted is None else "Only a range for "
            schemas_by_reason.setdefault((lack, row.reason), []).append(row.name)
    for (lack, reason), schemas in schemas_by_reason.items():
        yield phrase(styled(phrase(lack, names(schemas), ":"), "yellow"), " ", reason, ".")


def _verdict(row: Row) -> str:
    assert row.predicted
    share, wait = row.predicted.rejected_percent, row.predicted.mean_wait_seconds
    parts = [_rejections_change(row.observed, row.predicted)] if share.high or row.observed.rejected else []
    change = (share.mean or share.low) - row.observed.rejected_percent
    if parts and change and (change > 0) != (row.effect == "pays"):
        return f"{row.name} {row.effect} in like-for-like replays, but by less than they differ from the log."
    if wait.mean is not None and share.low < 100:
        was, now = _seconds(row.observed.mean_wait_seconds), _seconds(wait.mean)
        if not parts:
            parts.append(f"its wait goes from {was} s to {now} s")
        elif was != now:
            parts.append(f"its wait from {was} s to {now} s")
    return f"{row.name} {row.effect}: {', and '.join(parts)}."


def _rejections_change(observed: Counts, predicted: Figures) -> str:
    shares = observed.rejected_percent, predicted.rejected_percent.low, predicted.rejected_percent.high
    if max(shares) < _COUNTED_PERCENT:
        was = f"{observed.rejected:,}"
        low, high = (f"{share * predicted.requests / 100:,.0f}" for share in shares[1:])
    else:
        was, low, high = (f"{_percent(share)}%" for share in shares)
    return f"its 429s go from {was} to {low if low == high else f'between {low} and {high}'}"


def _guards(prediction: Prediction) -> Section:
    items = [Item(hazard.message) for hazard in prediction.hazards]
    return Section(styled("A guard would refuse this change:", "red"), [Bullets(items)] if items else [])


def _is_eventful(row: Row) -> bool:
    if row.predicted is None or row.observed.rejected or row.moved_from:
        return True
    waits = row.observed.mean_wait_seconds, row.predicted.mean_wait_seconds.high
    return bool(row.predicted.rejected_percent.high) or max(waits) >= _NOTABLE_WAIT


def _rejections(rows: Sequence[tuple[str, Row]], changed: bool, wide: bool) -> list[Block]:
    headers, lines = ["LEVEL/FLOWSCHEMA", "REQUESTS", "OBSERVED"], []
    if wide or not changed:
        headers.append("FIT")
    if changed:
        headers += ["NEW", "EFFECT"]
    for name, row in rows:
        line: list[Cell] = [name, row.observed.requests, _percent(row.observed.rejected_percent)]
        if "FIT" in headers:
            line.append(_range(row.fit.rejected_percent, _percent))
        if changed:
            new = _range(row.predicted.rejected_percent, _percent) if row.predicted else "?"
            line += [styled(new, _STYLES[row.effect]), styled(row.effect, _STYLES[row.effect])]
        lines.append(line)
    return [Table(headers, lines) if lines else "No request is rejected or kept waiting."]


def _waits(rows: Sequence[tuple[str, Row]], changed: bool, wide: bool) -> list[Block]:
    headers, lines = ["LEVEL/FLOWSCHEMA", "OBSERVED"], []
    if wide or not changed:
        headers.append("FIT")
    if changed:
        headers.append("NEW")
    for name, row in rows:
        cells = [_seconds(row.observed.mean_wait_seconds)]
        if "FIT" in headers:
            cells.append(_wait(row.fit))
        if changed:
            cells.append(_wait(row.predicted))
        if wide or set(cells) != {"0"}:
            lines.append([name, *cells])
    return [Table(headers, lines)] if lines else []


def _wait(figures: Figures | None) -> str:
    if figures is None:
        return "?"
    return _range(figures.mean_wait_seconds, _seconds) if figures.rejected_percent.low < 100 else "-"


def _tree(prediction: Prediction) -> Iterator[tuple[str, Row]]:
    """A level with one schema needs only one row."""
    for level in prediction.levels:
        schemas = [row for row in prediction.flow_schemas if row.priority_level == level.name]
        if len(schemas) > 1:
            yield f"{level.name}/*", level
        yield from ((f"{level.name}/{row.name}", row) for row in schemas)


def _alternatives(prediction: Prediction) -> Iterator[Text]:
    for row in prediction.flow_schemas:
        for condition, percent in row.alternatives:
            yield f"{row.name} gets {_percent(percent)}% if {CONDITIONS[condition]}."


def brief_episodes(prediction: Prediction) -> list[Throttling]:
    return [
        episode for episode in prediction.episodes if episode.seconds + 60 < _DILUTED * prediction.seconds
    ]


def _episodes(prediction: Prediction) -> Section:
    lines = [
        f"{episode.priority_level}, {episode.rejected:,} rejected: --since {episode.start} --until {episode.end}"
        for episode in sorted(brief_episodes(prediction), key=lambda episode: -episode.rejected)
    ]
    title = "The shares above are of the whole log. Its 429s came in these episodes:"
    return Section(title, [LongList(lines)] if lines else [])


def _remarks(prediction: Prediction) -> Iterator[Text]:
    for row in prediction.flow_schemas:
        if row.moved_from:
            yield phrase(
                f"{row.name} takes requests from ", names(row.moved_from), ". OBSERVED is for the same ones."
            )
    yield from prediction.notes


def _overview(prediction: Prediction) -> Iterator[Text]:
    servers = f"{prediction.replicas} API servers" if prediction.replicas > 1 else "one API server"
    requests = f"{prediction.requests:,} {'requests' if prediction.requests > 1 else 'request'}"
    yield f"{requests} in {prediction.seconds:,.0f} s from {prediction.since}, to {servers}."
    yield f"Seats: {seat_total(prediction.server_seats, prediction.server_seats_source)}."
    extras = []
    if prediction.new_server_seats != prediction.server_seats:
        extras.append(f"{prediction.new_server_seats} seats")
    if prediction.scale != 1:
        extras.append(f"{prediction.scale:g} times the traffic")
    if extras:
        yield f"NEW is with {listed(extras)}."
