"""The queue set against the plain model: given the true durations, they must agree on every count."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubectl_apf.flowcontrol.borrowing import Borrowing
from kubectl_apf.flowcontrol.rejection import RetryAfter
from kubectl_apf.flowcontrol.sharding import deal_hand
from kubectl_apf.simulate.contention import drive
from kubectl_apf.simulate.replay.level import LevelReplay, Stream
from tests.harness.objects import level
from tests.harness.synthetic import Client, serve
from tests.simulate.bench import BATCH, configured, fixed

clients = st.lists(
    st.tuples(
        st.integers(2, 25),
        st.sampled_from([0.02, 0.3, 1.0]),
        st.sampled_from([1, 1, 3]),
        st.sampled_from([0.4, 15]),
    ),
    min_size=1,
    max_size=3,
)


def replay(configuration, streams, arrivals, tick=5.0):
    queuing = configuration.levels["batch"].queuing
    run = LevelReplay(iter(arrivals), dict(enumerate(streams)), queuing, RetryAfter(34), lambda seats: seats)
    drive({"batch": run}, Borrowing(configuration), tick, {})
    return run.streams


@settings(max_examples=60)
@given(clients, st.sampled_from([None, (1, 1, 8), (4, 2, 3), (64, 6, 2)]), st.sampled_from([5, 35]))
def test_it_agrees_with_the_plain_model(specs, queuing, shares):
    configuration = configured(fixed(shares, queuing), BATCH)
    senders = [
        Client(f"system:serviceaccount:batch:n{n}", rate, hold=hold, seats=seats, wait_limit=limit)
        for n, (rate, hold, seats, limit) in enumerate(specs)
    ]
    calls = serve(configuration, senders, 12)
    deck = configuration.levels["batch"].queuing
    streams = [
        Stream(deal_hand("batch", each.user, deck) if deck else (), each.seats, each.wait_limit)
        for each in senders
    ]
    outcomes = replay(
        configuration, streams, [(call.arrived, call.hold, senders.index(call.client)) for call in calls]
    )
    for kind, sender in enumerate(senders):
        own = [call for call in calls if call.client == sender]
        waits = [call.started - call.arrived for call in own if call.started is not None]
        assert (outcomes[kind].served, outcomes[kind].rejected) == (len(waits), len(own) - len(waits))
        assert outcomes[kind].waited == pytest.approx(sum(waits))


@pytest.mark.parametrize(("queuing", "served"), [(None, 1), ((1, 1, 5), 0)])
def test_with_no_seats_a_reject_level_runs_one_at_a_time_and_a_queue_level_none(queuing, served):
    outcomes = replay(configured(fixed(0, queuing)), [Stream((0,), 1, 15)], [(0, 1, 0), (0.5, 1, 0)])
    assert (outcomes[0].served, outcomes[0].rejected) == (served, 2 - served)


@pytest.mark.parametrize("tick", [1.0, 7.5])
def test_a_level_that_lent_every_seat_waits_for_the_next_adjustment(tick):
    configuration = configured(level("batch", 35, (1, 1, 5), lendablePercent=100))
    years = 1e8
    outcomes = replay(configuration, [Stream((0,), 1, 15)], [(0, 0.1, 0), (years, 0.1, 0)], tick)
    assert (outcomes[0].served, outcomes[0].waited) == (2, pytest.approx(2 * tick))
