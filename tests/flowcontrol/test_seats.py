from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubectl_apf.flowcontrol.objects import Queuing
from kubectl_apf.flowcontrol.patches import patch_between, patched
from kubectl_apf.flowcontrol.seats import seat_limits, seats_from_nominal, shares_for_seats
from kubectl_apf.flowcontrol.sharding import crowd_out_odds, deal_hand
from tests.harness.generators import configuration_of
from tests.harness.objects import level


@pytest.mark.parametrize(
    ("name", "limits"),
    [
        ("global-default", (49, 24, 649)),
        ("system", (74, 50, 674)),
        ("workload-low", (245, 24, 845)),
        ("exempt", (0, 0, 600)),
    ],
)
def test_stock_limits(name, limits):
    assert seat_limits(configuration_of())[name] == limits


@given(st.integers(2, 3000), st.data())
def test_shares_for_seats_are_the_fewest(total, data):
    wanted = data.draw(st.integers(1, total))

    def seats(shares):
        return seat_limits(replace(configuration_of(level("x", shares)), server_seats=total))["x"].nominal

    shares = shares_for_seats("x", wanted, replace(configuration_of(level("x", 7)), server_seats=total))
    assert seats(shares - 1) < wanted <= seats(shares)


@given(st.integers(2, 5000))
def test_old_servers_reveal_a_narrow_range_around_their_total(total):
    configuration = replace(configuration_of(source="builtin:1.25"), server_seats=total)
    totals = seats_from_nominal(
        configuration, {name: each.nominal for name, each in seat_limits(configuration).items()}
    )
    assert total in totals and len(totals) <= 3


def test_the_hand_that_a_real_server_dealt():
    assert deal_hand("global-default", "bob", Queuing(128, 6, 50)) == (57, 101, 58, 46, 116, 53)


# From the table in the Kubernetes documentation's page on API Priority and Fairness (CC BY 4.0).
@pytest.mark.parametrize(
    ("hand", "queues", "odds"),
    [
        (12, 32, (4.428838398950118e-09, 0.11431348830099144, 0.9935089607656024)),
        (10, 64, (6.601827268370426e-12, 0.00045571320990370776, 0.49999929150089345)),
        (8, 64, (2.25929199850899e-10, 0.0004886697053040446, 0.35935114681123076)),
        (8, 128, (6.994461389026097e-13, 3.4055790161620863e-06, 0.02746173137155063)),
        (7, 256, (7.597695465552631e-14, 6.728547142019406e-08, 0.0006709661542533682)),
        (6, 1024, (6.337324016514285e-16, 8.09060164312957e-11, 4.517408062903668e-07)),
    ],
)
def test_crowd_out_odds_match_the_documentation(hand, queues, odds):
    ours = [crowd_out_odds(Queuing(queues, hand, 50), heavy) for heavy in (1, 4, 16)]
    assert ours == pytest.approx(odds, rel=1e-9, abs=0)


objects = st.recursive(
    st.integers(), lambda inner: st.dictionaries(st.sampled_from("abc"), inner), max_leaves=8
)


@given(objects, objects)
def test_a_patch_leads_from_one_object_to_the_other(before, after):
    assert patched({"spec": before}, patch_between({"spec": before}, {"spec": after})) == {"spec": after}
