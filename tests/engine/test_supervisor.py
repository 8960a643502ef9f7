"""Restarts of real worker processes. The monitor is used because it can be made to fail."""

import os
import signal
import sys
import threading
import time

import pytest

from tests.support.peers import get_worker_pids, is_alive, wait_until
from vgmc.engine.logs import configure_logging
from vgmc.engine.workers.messages import MonitorInit
from vgmc.engine.workers.supervisor import WorkerSupervisor
from vgmc.settings.parameters import DEFAULTS


@pytest.fixture
def lock():
    return threading.RLock()


@pytest.fixture
def worker(lock, monkeypatch):
    """Its first process fails. Later ones get no init message, so they never finish starting."""
    monkeypatch.setenv("JACK_DEFAULT_SERVER", "vgmc-test-absent")
    configure_logging()
    init_messages = [MonitorInit("Not Plugged In", None, DEFAULTS.style)]
    worker = WorkerSupervisor(
        "monitor",
        lock,
        on_start=lambda: init_messages and worker.send(init_messages.pop()),
        on_message=print,
        heartbeat_timeout_seconds=3,
    )
    yield worker
    worker.join()


def count_starts_after_poll(worker, lock, ahead_seconds=0):
    with lock:
        worker.poll(time.perf_counter() + ahead_seconds)
    return len(get_worker_pids())


def test_worker_killed_during_startup_restarts_before_startup_timeout(worker, lock):
    worker.start()
    wait_until(lambda: worker.error, "the failure")
    wait_until(lambda: count_starts_after_poll(worker, lock) == 2, "a second process")
    os.kill(get_worker_pids()[-1], signal.SIGTERM)
    wait_until(lambda: count_starts_after_poll(worker, lock) == 3, "a third process")
    assert "monitor" in worker.error, "the error must persist until a worker responds"


def test_worker_exit_before_failure_is_read_keeps_error(worker, lock):
    with lock:
        worker.start()
        wait_until(lambda: not is_alive(get_worker_pids()[-1]), "its end")
        assert count_starts_after_poll(worker, lock, ahead_seconds=1) == 1
    assert "monitor" in wait_until(lambda: worker.error, "the failure message")


def test_start_burst_starts_one_more_process_with_newest_settings(lock, monkeypatch):
    monkeypatch.setattr("vgmc.engine.workers.supervisor._DEBOUNCE_SECONDS", 30)
    configure_logging()
    initialized_with = []
    worker = WorkerSupervisor(
        "composer",
        lock,
        on_start=lambda: initialized_with.append(request),
        on_message=print,
        heartbeat_timeout_seconds=3,
    )
    for request in range(50):  # noqa: B007 (the callback reads it)
        worker.start()
        assert worker.is_started
    worker.poll(time.perf_counter() + 30)
    worker.join()
    assert initialized_with == [0, 49]
    assert len(get_worker_pids()) == 2


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGSTOP")
def test_start_with_unresponsive_predecessors_bounds_process_count(worker, monkeypatch):
    monkeypatch.setattr("vgmc.engine.workers.supervisor._DEBOUNCE_SECONDS", 0)
    for _ in range(5):
        worker.start()
        os.kill(get_worker_pids()[-1], signal.SIGSTOP)
    assert [is_alive(pid) for pid in get_worker_pids()] == [False, False, False, True, True]
