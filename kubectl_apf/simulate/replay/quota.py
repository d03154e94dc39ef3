"""Ends a replay once its answer is known. Most changes that a search tries fail within seconds."""

from collections.abc import Sequence
from typing import NamedTuple

from kubectl_apf.simulate.columns import Floats

# Workers send more once they are served sooner, and a share of that is more 429s.
_GROWTH = 2


class QuotaSpent(Exception):
    pass


class Allowance:
    """The 429s that one group may still get."""

    def __init__(self, rejections: float) -> None:
        self._left = rejections

    def spend(self) -> None:
        self._left -= 1
        if self._left < 0:
            raise QuotaSpent


class Quota(NamedTuple):
    """A share of 429s, which each of these groups of kinds must stay within."""

    groups: Sequence[tuple[int, ...]] = ()
    percent: float = 0

    def allowances(self, requests: Floats) -> dict[int, Allowance]:
        """By kind, given the number of each kind's requests."""
        found: dict[int, Allowance] = {}
        for kinds in self.groups:
            most = _GROWTH * float(requests[list(kinds)].sum()) * self.percent / 100
            found |= dict.fromkeys(kinds, Allowance(most))
        return found
