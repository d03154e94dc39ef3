"""The views of `explain flowschema`, `explain prioritylevel` and `explain subject`."""

from collections.abc import Sequence

from kubectl_apf.analysis.explain_objects import LevelStory, SchemaStory, Share, SubjectStory
from kubectl_apf.analysis.sets.traffic import Traffic
from kubectl_apf.output.columns import Cell, fields, table
from kubectl_apf.output.diff import move_lines
from kubectl_apf.output.explain_request import unpublished_lines, when_full
from kubectl_apf.output.findings import example_text
from kubectl_apf.output.seats import arithmetic, seat_total
from kubectl_apf.output.text import Line, Styled, indented, section


def _traffic(parts: Sequence[Traffic], *, clients: bool = True) -> list[Line]:
    lines: list[Line] = [f"{each.clients}: {each.what}" if clients else each.what for each in parts]
    return [*lines, Styled(f"example: {example_text(parts[0].example)}", "dim")] if parts else []


def _shares(shares: Sequence[Share], *, clients: bool = True) -> list[Line]:
    lines: list[Line] = []
    for share in shares:
        title = Styled(f"{share.flow_schema} (level {share.priority_level})", "cyan")
        lines += [title, *indented(_traffic(share.traffic, clients=clients))]
    return lines


def schema_lines(story: SchemaStory) -> list[Line]:
    missing = Styled(f"{story.priority_level}, which does not exist: the server skips this schema", "red")
    lines = fields(
        [
            ("FlowSchema", Styled(story.name, "bold")),
            ("Level", missing if story.missing_level else story.priority_level),
            ("Precedence", story.precedence),
            ("Flows", story.distinguisher or "one for all its requests"),
            ("Auto-update", story.autoupdate),
        ]
    )
    if story.unpublished:
        return [
            *lines,
            "",
            Styled("Its rules are not published. On a real VKE cluster it receives traffic.", "yellow"),
        ]
    lines += section("Rules", story.rules or ["None."])
    lines += section("Receives", _traffic(story.receives) or [Styled("Nothing.", "yellow")])
    if story.taken_by:
        lines += section(
            "Goes elsewhere" if story.missing_level else "Taken by earlier schemas", _shares(story.taken_by)
        )
    if story.without_it:
        lines += section("Without it", move_lines(story.without_it))
    return lines


def level_lines(story: LevelStory) -> list[Line]:
    seats = story.seats
    rows: list[tuple[str, Cell]] = [
        ("Level", Styled(story.name, "bold")),
        ("Auto-update", story.autoupdate),
        ("Server seats", seat_total(story.server_seats, story.server_seats_source)),
        (
            "Nominal",
            f"{arithmetic(seats, story.total_shares, story.server_seats)}, rounded up to {seats.nominal_seats}",
        ),
    ]
    if seats.exempt:
        rows.append(("Limit", "none: its requests never wait, and under load they squeeze the other levels"))
    else:
        rows += [*_lending(story), ("When full", when_full(story.queuing))]
    if queuing := story.queuing:
        rows += [
            (
                "Queues",
                f"{queuing.queues} of {queuing.queue_length_limit}, and each flow is dealt {queuing.hand_size}",
            ),
            (
                "One flow",
                f"can queue {queuing.hand_size}×{queuing.queue_length_limit} = {story.queued_per_flow} requests",
            ),
        ]
    feeders = table(("NAME", "MATCHINGPRECEDENCE", "DISTINGUISHERMETHOD"), story.flow_schemas)
    lines = [*fields(rows), *section("Fed by", feeders if story.flow_schemas else ["No schema."])]
    if story.crowd_out_odds:
        odds = [(heavy, f"{chance:.3g}", _one_in(chance)) for heavy, chance in story.crowd_out_odds.items()]
        lines += section("Odds that a light flow is crowded out", table(("HEAVYFLOWS", "ODDS", ""), odds))
    return lines


def _lending(story: LevelStory) -> list[tuple[str, Cell]]:
    seats, limit = story.seats, story.borrowing_limit_percent
    if not story.borrows:
        return [("Borrowing", "none before Kubernetes 1.26: the nominal seats are the limit")]
    lent = seats.nominal_seats - seats.guaranteed_seats
    lends = f"{story.lendable_percent}%, or {lent} seats, so {seats.guaranteed_seats} are guaranteed"
    allowed = "with no limit of its own" if limit is None else f"up to {limit}% of its own seats"
    rows: list[tuple[str, Cell]] = [
        ("Lends", f"not published; taken as {lends}" if story.unpublished else lends),
        ("Borrows", f"{allowed}, and can reach {seats.max_seats}"),
    ]
    return rows if seats.current_limit is None else [*rows, ("Limit now", seats.current_limit)]


def _one_in(chance: float) -> str:
    return f"{chance:.0%}" if chance >= 0.1 else f"1 in {float(f'{1 / chance:.2g}'):,.0f}"


def subject_lines(story: SubjectStory) -> list[Line]:
    return [
        *fields([("User", story.user), ("Groups", ", ".join(story.groups) or None)]),
        *section(
            "Its traffic, in matching order",
            _shares(story.flow_schemas, clients=False) or ["All to catch-all."],
        ),
        "",
        "Logs, exec, attach, port-forward and proxy requests bypass APF.",
        *unpublished_lines(story.unpublished),
    ]
