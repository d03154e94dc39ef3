"""Knees, from requests that share a server as its CPU would be shared."""

from math import inf

import numpy as np
import pytest

from kubectl_apf.simulate.infer.congestion import _concurrency, _knees

RAMP = np.concatenate((np.arange(1.0, 38), np.full(300, 38.0)))
PLATEAU = np.full(300, 38.0)


def knees(concurrency, knee, *, suspect, seed=1):
    noise = np.random.default_rng(seed).lognormal(0, 0.2, len(concurrency))
    durations = 0.2 * np.maximum(1, concurrency / knee) * noise
    return _knees(concurrency, durations, np.zeros(len(concurrency), int), suspect)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("knee", [2, 8])
@pytest.mark.parametrize(("calm", "suspect"), [(0, True), (60, False)])
def test_a_ramp_shows_the_knee_of_lists_and_with_calm_before_it_that_of_others(calm, suspect, knee, seed):
    concurrency = np.concatenate((np.ones(calm), RAMP))
    likeliest, lowest, highest = knees(concurrency, knee, suspect=suspect, seed=seed)
    assert knee / 1.7 < likeliest < knee * 1.7 and lowest <= likeliest <= highest < inf


@pytest.mark.parametrize("seed", range(5))
def test_a_ramp_shows_that_there_is_none(seed):
    assert knees(RAMP, inf, suspect=True, seed=seed) is None


def test_a_list_that_never_ran_nearly_alone_may_have_a_lower_knee_than_the_log_shows():
    assert knees(RAMP[7:], inf, suspect=True) == (inf, 1, inf)


@pytest.mark.parametrize("seed", range(12))
def test_bursts_of_requests_that_never_hinder_each_other_show_no_knee(seed):
    draws = np.random.default_rng(seed)
    started = np.sort([10 * burst + draws.random(300) for burst in range(20)], axis=None)
    durations, zeros = draws.exponential(0.1, len(started)), np.zeros(len(started), int)
    assert _knees(_concurrency(started, started + durations, zeros), durations, zeros, suspect=False) is None


def test_steady_concurrency_leaves_a_list_undecided_and_others_unsuspected():
    assert knees(PLATEAU, 2, suspect=True) == (inf, 1, inf)
    assert knees(PLATEAU, 2, suspect=False) is None
