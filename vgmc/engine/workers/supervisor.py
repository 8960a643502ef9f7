"""Starts a worker process, reads its messages, and restarts it if it exits or misses its heartbeat."""

import math
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, NamedTuple

from vgmc.engine.logs import configure_logging, get_log_path, log_exceptions, logger
from vgmc.engine.workers.channel import Outbox, run_worker
from vgmc.engine.workers.messages import Heartbeat, WorkerFailure

_STARTUP_TIMEOUT_SECONDS = 60.0  # until the first message
_RETRY_SECONDS = 1.0  # between starts; doubles with each consecutive failure
_MAX_RETRY_SECONDS = 10.0
_EXIT_TIMEOUT_SECONDS = 2.0
_DEBOUNCE_SECONDS = 0.25  # start requests closer together than this are merged
_INTERRUPT_TIMEOUT_SECONDS = 1.0  # for an interrupted process to exit, before it is killed
_context = multiprocessing.get_context("spawn")


class _SpawnedWorker(NamedTuple):
    process: BaseProcess
    incoming: Connection
    outgoing: Connection


_prestarted: dict[str, _SpawnedWorker] = {}


@contextmanager
def prestart_worker(name: str) -> Generator[None]:
    """Spawn the worker `name` now, so that its imports overlap this process's. The next supervisor adopts it."""
    configure_logging()
    _prestarted[name] = _spawn_worker(name)
    try:
        yield
    finally:
        if unused := _prestarted.pop(name, None):
            unused.process.kill()
            unused.process.join(1)


def _spawn_worker(name: str, shared: tuple[Any, ...] = ()) -> _SpawnedWorker:
    worker_incoming, outgoing = _context.Pipe(duplex=False)
    incoming, worker_outgoing = _context.Pipe(duplex=False)
    process = _context.Process(target=run_worker, args=(name, worker_incoming, worker_outgoing, shared), daemon=True)
    with _skip_main_reimport():
        process.start()
    worker_incoming.close()
    worker_outgoing.close()
    logger.info("The %s worker starts as process %s.", name, process.pid)
    return _SpawnedWorker(process, incoming, outgoing)


@contextmanager
def _skip_main_reimport() -> Generator[None]:
    """Give `__main__` a package's spec, so that a spawned process does not run the parent's script again."""
    main_module = sys.modules["__main__"]
    previous_spec = getattr(main_module, "__spec__", None)
    main_module.__spec__ = ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main_module.__spec__ = previous_spec


class WorkerSupervisor[Request, Response]:
    """`on_start` must send a new process its whole state. It and `on_message` are called with `lock` held."""

    def __init__(
        self,
        name: str,
        lock: threading.RLock,
        *,
        on_start: Callable[[], None],
        on_message: Callable[[Response], None],
        heartbeat_timeout_seconds: float,
        shared: tuple[Any, ...] = (),
    ) -> None:
        self.name = name
        self.error: str | None = None  # of the last failure; the owner clears it on a response
        self._lock = lock
        self._on_start = on_start
        self._on_message = on_message
        self._heartbeat_timeout_seconds = heartbeat_timeout_seconds
        self._shared = shared
        self._process: BaseProcess | None = None
        self._outbox: Outbox | None = None
        self._reader: threading.Thread | None = None
        self._terminating: list[tuple[BaseProcess, float]] = []
        self._deadline_seconds = self._polled_seconds = self._started_seconds = 0.0
        self._retry_seconds = _RETRY_SECONDS
        self._has_failed = False  # the current process; `error` may be from an earlier one
        self._is_interrupted = False
        self._is_start_pending = False
        self._start_requested_seconds = -math.inf

    @property
    def is_started(self) -> bool:
        return self._process is not None or self._is_start_pending

    def start(self) -> None:
        """Stop any running process and start a new one.

        During a burst of calls, `poll` starts one process after the last, so `on_start` sends the newest settings."""
        self.stop()
        now_seconds = time.perf_counter()
        self._is_start_pending = now_seconds < self._start_requested_seconds + _DEBOUNCE_SECONDS
        if not self._is_start_pending:
            self._start_process()
        self._start_requested_seconds = time.perf_counter()

    def send(self, message: Request) -> None:
        if self._outbox:
            self._outbox.send(message)

    def stop(self) -> None:
        """Tell the process to exit, and ignore its remaining messages."""
        self.close_channel()
        if self._process:
            self._terminating.append((self._process, time.perf_counter() + _EXIT_TIMEOUT_SECONDS))
        self._process = None
        self._is_start_pending = False

    def close_channel(self) -> None:
        """Close the outgoing pipe, which tells the worker to exit. Its messages reach `on_message` until EOF."""
        if self._outbox:
            self._outbox.close()
        self._outbox = None

    def poll(self, now_seconds: float) -> None:
        """Start a pending process, and restart one that has exited or timed out by `now_seconds`."""
        self._reap_processes(now_seconds)
        if self._is_start_pending and now_seconds >= self._start_requested_seconds + _DEBOUNCE_SECONDS:
            self._start_process()
        if now_seconds - self._polled_seconds > 1:  # the engine itself was stalled, or the machine slept
            self._deadline_seconds = max(self._deadline_seconds, now_seconds + self._heartbeat_timeout_seconds)
        self._polled_seconds = now_seconds
        if self._process is None or now_seconds < self._started_seconds + _RETRY_SECONDS:
            return
        status = self._process.exitcode
        has_exited = status is not None and not (self._reader and self._reader.is_alive())
        if now_seconds < self._deadline_seconds and (self._has_failed or not has_exited):
            return
        if not self._is_interrupted:
            logger.warning("The %s worker %s.", self.name, "froze" if status is None else f"ended with status {status}")
            if status is None:
                self._interrupt_process()
                self._deadline_seconds = now_seconds + _INTERRUPT_TIMEOUT_SECONDS
                return
        self._process.kill()
        self._process.join(1)  # so that its ports' names are free
        self._start_process()

    def close(self, timeout_seconds: float) -> None:
        """Call `close_channel` and `join`. Call it without the lock."""
        with self._lock:
            self.close_channel()
        self.join(timeout_seconds)

    def join(self, timeout_seconds: float = 0.0) -> None:
        """End every process. The current one is interrupted after `timeout_seconds`, and then killed.

        Call it without the lock, after `close_channel`."""
        if self._process and self._reader and timeout_seconds:
            self._reader.join(timeout_seconds)
            if self._reader.is_alive():
                self._interrupt_process()
                self._reader.join(_INTERRUPT_TIMEOUT_SECONDS)
        self.stop()
        self._reap_processes(math.inf)

    def _start_process(self) -> None:
        self.stop()
        for process, _ in self._terminating[:-1]:  # at most two exist: the new process and its predecessor
            process.kill()
            process.join(1)
        process, incoming, outgoing = (
            _prestarted.pop(self.name) if self.name in _prestarted else _spawn_worker(self.name, self._shared)
        )
        self._process = process
        self._outbox = Outbox(outgoing)
        self._has_failed = self._is_interrupted = False
        self._polled_seconds = self._started_seconds = time.perf_counter()
        self._deadline_seconds = self._polled_seconds + _STARTUP_TIMEOUT_SECONDS
        self._reader = threading.Thread(
            target=self._read_messages, args=(incoming, process), name=self.name, daemon=True
        )
        self._reader.start()
        self._on_start()

    def _interrupt_process(self) -> None:
        """Raise an exception in the process's main thread, resuming the process if it is stopped, so that it runs its
        cleanup. A killed player cannot release its notes, and JACK takes 0.5 s to remove each of its clients."""
        self._is_interrupted = True
        if sys.platform != "win32" and self._process and self._process.pid and self._process.is_alive():
            os.kill(self._process.pid, signal.SIGUSR1)
            os.kill(self._process.pid, signal.SIGCONT)

    def _reap_processes(self, now_seconds: float) -> None:
        for process, deadline_seconds in self._terminating:
            if now_seconds > deadline_seconds:
                process.kill()
                process.join(1)
        self._terminating = [(process, deadline) for process, deadline in self._terminating if process.is_alive()]

    def _read_messages(self, connection: Connection, process: BaseProcess) -> None:
        with suppress(EOFError, OSError), connection:
            # On Windows, a process that dies before it has taken its end of the pipe causes no EOF.
            while sys.platform != "win32" or connection in wait([connection, process.sentinel]):
                message = connection.recv()
                with self._lock:
                    if process is self._process and not self._is_interrupted:
                        self._handle_message(message)

    def _handle_message(self, message: Response | Heartbeat | WorkerFailure) -> None:
        self._deadline_seconds = time.perf_counter() + self._heartbeat_timeout_seconds
        match message:
            case Heartbeat():
                pass
            case WorkerFailure(reason, traceback):
                self._retry_seconds = min(_MAX_RETRY_SECONDS, 2 * self._retry_seconds) if self.error else _RETRY_SECONDS
                self._deadline_seconds = time.perf_counter() + self._retry_seconds
                self._has_failed = True
                self.error = reason + (f" It is being restarted; see {get_log_path()}." if traceback else "")
                logger.error("%s %s", reason, traceback)
            case _:
                with log_exceptions(f"the handler of the {self.name} worker's messages"):
                    self._on_message(message)
