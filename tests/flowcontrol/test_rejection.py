import pytest

from kubectl_apf.flowcontrol.rejection import RetryAfter, wait_limit


@pytest.mark.parametrize(
    ("timeout", "release", "seconds"),
    [(None, 34, 15), (4, 34, 1), (300, 34, 15), (0, 34, 15), (None, 25, 15), (40, 25, 15), (4, 25, 4)],
)
def test_wait_limit(timeout, release, seconds):
    assert wait_limit(timeout, release) == seconds


def headers(header, rate, start, stop):
    """The last header of each second."""
    return list({int(n / rate): header.reject(n / rate) for n in range(start * rate, stop * rate)}.values())


def test_retry_after_doubles_under_steady_rejection_and_falls_by_one_afterwards():
    header = RetryAfter(34)
    assert headers(header, 10, 0, 60) == [1, *[2] * 2, *[4] * 4, *[8] * 8, *[16] * 16, *[32] * 29]
    assert headers(header, 1, 200, 203) == [31, 30, 29]


def test_retry_after_stays_at_one_for_few_rejections_and_on_old_servers():
    assert set(headers(RetryAfter(34), 2, 0, 30) + headers(RetryAfter(27, opening=32), 10, 0, 30)) == {1}


def test_an_opening_value_stands_while_the_history_fills():
    assert set(headers(RetryAfter(34, opening=32), 4, 0, 60)) == {32}
