import sys
import threading

import numba
import pytest

from hf_agents._core import notices


@pytest.fixture
def heard(monkeypatch):
    given, arrived = [], threading.Event()
    monkeypatch.setattr(notices, "_notify", lambda text: (given.append(text), arrived.set()))
    monkeypatch.setattr(notices, "_said", set())
    return given, arrived


def test_a_slow_block_is_explained_once(heard, monkeypatch):
    given, arrived = heard
    monkeypatch.setattr(notices, "_QUIET_SECONDS", 0)
    for _ in range(2):
        with notices.explained("Waiting."):
            assert arrived.wait(30)
    assert given == ["Waiting."]


def test_a_quick_block_says_nothing_and_leaves_no_thread(heard, monkeypatch):
    monkeypatch.setattr(notices, "_QUIET_SECONDS", 1000)
    before = set(threading.enumerate())
    with notices.explained("Waiting."):
        (timer,) = set(threading.enumerate()) - before
    timer.join(30)
    assert not timer.is_alive()
    assert heard[0] == []


def test_only_the_compiling_of_our_kernels_is_explained(heard, monkeypatch):
    given, arrived = heard
    monkeypatch.setattr(notices, "_QUIET_SECONDS", 0)
    numba.njit(lambda: 1)()  # A user's own function.
    assert given == []

    def ours():
        return 1

    ours.__module__ = "hf_agents._planning.new"
    monkeypatch.setitem(sys.modules, ours.__module__, sys.modules[__name__])
    numba.njit(ours)()
    assert arrived.wait(30)
    (notice,) = given
    assert notice.startswith("Compiling")
