"""Shuffle sharding: the fixed hand of queues that a flow is dealt."""

from hashlib import sha256
from math import comb

from kubectl_apf.flowcontrol.objects import Queuing


def flow_hash(schema: str, distinguisher: str) -> int:
    digest = sha256(f"{schema}\0{distinguisher}".encode(errors="replace")).digest()
    return int.from_bytes(digest[:8], "little")


def deal_hand(schema: str, distinguisher: str, queuing: Queuing) -> tuple[int, ...]:
    entropy = flow_hash(schema, distinguisher)
    hand: list[int] = []
    for dealt in range(queuing.hand_size):
        entropy, card = divmod(entropy, queuing.queues - dealt)
        # The card counts among the queues not yet dealt. The deck can hold ten million, so it is not built.
        for taken in sorted(hand):
            card += taken <= card
        hand.append(card)
    return tuple(hand)


def crowd_out_odds(queuing: Queuing, heavy_flows: int) -> float:
    """The chance that every queue in a light flow's hand is also in some heavy flow's hand."""
    queues, hand = queuing.queues, queuing.hand_size
    # Inclusion and exclusion over the light flow's queues that all heavy flows miss, in exact integers.
    ways: int = sum(
        (-1) ** missed * comb(hand, missed) * comb(queues - missed, hand) ** heavy_flows
        for missed in range(hand + 1)
    )
    all_ways: int = comb(queues, hand) ** heavy_flows
    return ways / all_ways
