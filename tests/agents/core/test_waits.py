import sys
import threading

import numba
import pytest

from hf_agents._core import waits


@pytest.fixture
def notices(monkeypatch):
    given, arrived = [], threading.Event()
    monkeypatch.setattr(waits, "_notify", lambda text: (given.append(text), arrived.set()))
    monkeypatch.setattr(waits, "_said", set())
    return given, arrived


def test_a_slow_block_is_explained_once(notices, monkeypatch):
    given, arrived = notices
    monkeypatch.setattr(waits, "_QUIET_SECONDS", 0)
    for _ in range(2):
        with waits.explained("Waiting."):
            assert arrived.wait(30)
    assert given == ["Waiting."]


def test_a_quick_block_says_nothing_and_leaves_no_thread(notices, monkeypatch):
    monkeypatch.setattr(waits, "_QUIET_SECONDS", 1000)
    before = set(threading.enumerate())
    with waits.explained("Waiting."):
        (timer,) = set(threading.enumerate()) - before
    timer.join(30)
    assert not timer.is_alive()
    assert notices[0] == []


@pytest.mark.parametrize(
    ("module", "expected"),
    [("hf_agents._planning.new", "the planner"), ("hf_agents._sources.new", "the simulator")],
)
def test_compiling_our_kernels_is_explained(notices, monkeypatch, module, expected):
    monkeypatch.setattr(waits, "_QUIET_SECONDS", 0)
    numba.njit(lambda: 1)()  # A user's own function.

    def ours():
        return 1

    ours.__module__ = module
    monkeypatch.setitem(sys.modules, module, sys.modules[__name__])
    numba.njit(ours)()
    assert notices[1].wait(30)
    (notice,) = notices[0]
    assert notice.startswith(f"Compiling {expected}")
