"""The worker's end of its pipes, and the entry point of every worker process."""

import multiprocessing
import os
import pickle
import select
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any

from vgmc import windows
from vgmc.engine.logs import redirect_output, truncate_output
from vgmc.engine.workers.messages import Heartbeat, WorkerFailure
from vgmc.errors import UserError

_HEARTBEAT_INTERVAL_SECONDS = 0.25
_MAX_QUEUED_MESSAGES = 5000  # a reader this far behind is frozen, and will be restarted


class Outbox:
    """Writes from its own thread, so that a frozen reader never blocks `send`."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._queue: SimpleQueue[bytes | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._write_messages, name="outbox", daemon=True)
        self._thread.start()

    def send(self, message: object) -> None:
        if self._queue.qsize() < _MAX_QUEUED_MESSAGES:
            self._queue.put(pickle.dumps(message))

    def close(self, timeout_seconds: float = 0.0) -> None:
        self._queue.put(None)
        self._thread.join(timeout_seconds)

    def _write_messages(self) -> None:
        with suppress(OSError), self._connection:
            while (data := self._queue.get()) is not None:
                self._connection.send_bytes(data)


def _create_poller(connection: Connection) -> Callable[[float], bool]:
    """Return an equivalent of `connection.poll`, which on POSIX builds a new selector at every call."""
    if sys.platform == "win32":
        return connection.poll
    poller = select.poll()
    poller.register(connection, select.POLLIN)
    return lambda timeout_seconds: bool(poller.poll(1000 * timeout_seconds))


class WorkerChannel[Init, Request, Response]:
    """A worker's connection to its supervisor."""

    def __init__(self, incoming: Connection, outgoing: Connection) -> None:
        self._incoming = incoming
        self._poll = _create_poller(incoming)
        self._outbox = Outbox(outgoing)
        self._next_heartbeat_seconds = 0.0

    def send(self, message: Response | Heartbeat | WorkerFailure) -> None:
        self._outbox.send(message)

    def receive_init(self) -> Init:
        init: Init = self._incoming.recv()
        return init

    def receive(self, timeout_seconds: float) -> list[Request]:
        """Return the pending requests, waiting up to `timeout_seconds` for the first, and send a heartbeat if due.

        Raises EOFError when the worker must exit."""
        if time.perf_counter() > self._next_heartbeat_seconds:
            self._next_heartbeat_seconds = time.perf_counter() + _HEARTBEAT_INTERVAL_SECONDS
            self.send(Heartbeat())
            truncate_output()
        messages: list[Request] = []
        try:
            while len(messages) < 100 and self._poll(0.0 if messages else max(0.0, timeout_seconds)):
                messages.append(self._incoming.recv())
        except (EOFError, OSError) as error:
            if not messages:
                raise EOFError from error
        return messages

    def close(self) -> None:
        self._outbox.close(timeout_seconds=0.5)


def run_worker(name: str, incoming: Connection, outgoing: Connection, shared: tuple[Any, ...]) -> None:
    """Run `main` of the worker module `name`, with a channel and the `shared` memory objects."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches every process, and the engine ends them in order
    if sys.platform == "win32":
        windows.detach_console()  # closing it, or Ctrl-Break, would kill the player with its notes sounding
    else:
        signal.signal(signal.SIGHUP, signal.SIG_IGN)  # playback continues after the terminal closes
        _install_interrupt_handler()
    redirect_output()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    threading.Thread(target=_exit_after_parent, daemon=True).start()
    channel = WorkerChannel[object, object, object](incoming, outgoing)
    exit_status = 1
    try:
        main: Callable[..., None] = import_module(f"{__package__}.{name}").main
        main(channel, *shared)
        exit_status = 0
    except EOFError:
        exit_status = 0
    except KeyboardInterrupt:
        traceback.print_exc()  # where it was blocked
    except UserError as error:
        channel.send(WorkerFailure(str(error)))
    except Exception as error:
        channel.send(WorkerFailure(f"The {name} worker failed with {type(error).__name__}.", traceback.format_exc()))
    channel.close()
    sys.stderr.flush()
    os._exit(exit_status)  # a camera's or a stream's thread must not keep it alive


def lower_priority(increment: int) -> None:
    """Add `increment` to this process's niceness. On Windows, set the priority class below normal."""
    if sys.platform == "win32":
        windows.lower_priority_class()
    else:
        os.nice(increment)


def _install_interrupt_handler() -> None:
    """Make SIGUSR1, which the supervisor sends to a frozen worker, raise KeyboardInterrupt in the main thread.

    It is blocked in every thread and forwarded, because libjack takes an interrupted read for the server's exit."""
    if sys.platform == "win32":
        return
    main_thread_id = threading.get_ident()

    def forward_signal() -> None:
        while signal.sigwait({signal.SIGUSR1}):
            signal.pthread_kill(main_thread_id, signal.SIGUSR2)

    signal.signal(signal.SIGUSR2, signal.default_int_handler)
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1})
    threading.Thread(target=forward_signal, name="interrupt", daemon=True).start()


def _exit_after_parent() -> None:
    """End a worker that is blocked in a driver, and therefore never reads EOF from its pipe."""
    if parent := multiprocessing.parent_process():
        parent.join()
        time.sleep(2.5)
        os._exit(1)
