"""The BLAS limit ends with its last caller, and then leaves the user's own limits to work."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np  # noqa: F401  It loads the BLAS library.
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from pseudopost_py.numerics.blas import single_threaded_blas


def threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


def threads_under(limit):
    with threadpool_limits(limit, "blas"):
        return threads()


@pytest.fixture(autouse=True)
def two_threads():
    """Start from two threads, with no thread in control of them."""
    before = threadpool_limits(2, "blas")
    threads_under(None)
    yield
    with before:
        pass


def test_another_thread_can_set_a_limit_afterwards():
    with single_threaded_blas():
        assert threads() == {1}
    assert threads() == {2}
    with ThreadPoolExecutor(1) as other:
        assert other.submit(threads_under, 1).result() == {1}


def test_the_last_caller_lifts_the_limit_from_any_thread():
    with ThreadPoolExecutor(1) as other, ExitStack() as later:
        with single_threaded_blas():
            other.submit(later.enter_context, single_threaded_blas()).result()
        assert threads() == {1}
        other.submit(later.close).result()
        assert threads() == {2}
        assert threads_under(1) == {1}


def test_within_the_users_own_limit():
    with threadpool_limits(3, "blas"):
        with single_threaded_blas():
            assert threads() == {1}
        assert threads() == {3}
    assert threads() == {2}
