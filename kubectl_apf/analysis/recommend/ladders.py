"""The ways to help one level. Each is a ladder of ever larger changes, so that it can be bisected."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from kubectl_apf.analysis.recommend.load import Load
from kubectl_apf.analysis.recommend.proposals import Proposal
from kubectl_apf.analysis.simulation.model import Model, kinds_by
from kubectl_apf.flowcontrol.objects import CATCH_ALL, CRITICAL_LEVELS
from kubectl_apf.flowcontrol.seats import nominal_seats, reachable_seats, seat_limits, total_shares

_QUEUE_LENGTHS = (5, 10, 15, 20, 30, 50, 75, 100, 150, 200, 300, 500)
_BORROWING_LIMITS = (25, 50, 100, 200, 400, None)
_LENDABLE = (25, 50, 75, 90)
_ROOMY_QUEUE = 100


class Ladder(NamedTuple):
    rungs: Sequence[Any]
    build: Callable[[Any], Proposal]
    """May raise ApfError for a change that cannot be made."""


class Ladders:
    def __init__(
        self, model: Model, load: Load, base: Proposal, level: str, protected: Sequence[int]
    ) -> None:
        """`protected` are the kinds of request, in this level, that must be served."""
        self._model, self._load, self._base, self._name, self._protected = model, load, base, level, protected
        self._level, self._limits = base.after.active_levels[level], seat_limits(base.after)
        self._kinds = kinds_by(model.old.level)[level]

    def single(self) -> Iterator[Ladder]:
        """One setting each."""
        base, name = self._base, self._name
        # A queue only rides out bursts. Under a steady overload it merely postpones the 429s past the log's end.
        if self._load.seats(self._kinds) <= reachable_seats(base.after)[name] - 1:
            length = self._level.queuing.queue_length_limit if self._level.queuing else 0
            longer = [each for each in _QUEUE_LENGTHS if each > length]
            yield Ladder(longer, lambda each: base.with_queue_length(name, each))
        if (limit := self._level.borrowing_limit_percent) is not None:
            higher = [each for each in _BORROWING_LIMITS if each is None or each > limit]
            yield Ladder(higher, lambda each: base.with_borrowing_limit(name, each))
        if lender := self._most_spare({name: limit.lower for name, limit in self._limits.items()}):
            more = [each for each in _LENDABLE if each > base.after.active_levels[lender].lendable_percent]
            yield Ladder(more, lambda each: base.with_borrowing_limit(name, None).with_lending(lender, each))
        yield from self._seats(base)
        yield from self._isolation()

    def combined(self) -> Iterator[Ladder]:
        """More seats on top of other settings, for when no one setting will do."""
        roomy, queuing = self._base, self._level.queuing
        if self._name == CATCH_ALL:
            return
        if not queuing or queuing.queue_length_limit < _ROOMY_QUEUE:
            roomy = roomy.with_queue_length(self._name, _ROOMY_QUEUE)
            yield from self._seats(roomy)
        if self._level.borrowing_limit_percent is not None:
            yield from self._seats(roomy.with_borrowing_limit(self._name, None))

    def _seats(self, base: Proposal) -> Iterator[Ladder]:
        name, configuration = self._name, base.after
        lent = reachable_seats(configuration)[name] - self._limits[name].nominal
        least = max(self._limits[name].nominal, int(self._load.seats(self._protected)) - lent) + 1
        if donor := self._most_spare({name: limit.nominal for name, limit in self._limits.items()}):
            shares = self._level.shares + configuration.active_levels[donor].shares // 2
            most = nominal_seats(configuration.server_seats, shares, total_shares(configuration))
            yield Ladder(range(least, most + 1), lambda seats: base.with_seats_from(name, seats, donor))
        yield Ladder(range(least, configuration.server_seats + 1), lambda seats: base.with_seats(name, seats))

    def _isolation(self) -> Iterator[Ladder]:
        base, kinds = self._base, self._model.trace.kinds
        if len({kinds[kind].identity.user for kind in self._kinds}) == 1 and self._name != CATCH_ALL:
            return
        heaviest, helped = self._load.heaviest(self._kinds).user, self._load.heaviest(self._protected)
        seats = range(int(helped.seats) + 1, base.after.server_seats + 1)
        yield Ladder(seats, lambda each: base.with_isolated(helped.user, each, cap=False))
        if all(kinds[kind].identity.user != heaviest for kind in self._protected):
            # It keeps as many seats as it could count on before, and stops crowding the others.
            fenced = [max(self._limits[self._name].nominal, 1)]
            yield Ladder(fenced, lambda each: base.with_isolated(heaviest, each, cap=True))

    def _most_spare(self, seats: dict[str, int]) -> str | None:
        """The level, of those that may be asked, with the most of these seats beyond its logged peak."""
        evidence = self._model.workload.reading.evidence
        spare = {
            name: seats[name] - max((server[name].peak for server in evidence if name in server), default=0)
            for name, level in self._base.before.active_levels.items()
            if not level.exempt and name not in (self._name, CATCH_ALL, *CRITICAL_LEVELS)
        }
        return max((name for name in spare if spare[name] > 0), key=spare.__getitem__, default=None)
