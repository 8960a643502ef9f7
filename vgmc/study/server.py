"""Serves the annotation page on the loopback interface. URLs name clips by position, which hides the conditions."""

import json
import re
import sys
import threading
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from vgmc.errors import UserError
from vgmc.study.data_files import MIN_PRESS_INTERVAL_SECONDS, QUESTIONS, Press
from vgmc.study.directory import MAX_CLIP_SECONDS
from vgmc.study.participant_session import ParticipantSession
from vgmc.study.tokens import PageToken, create_token, load_tokens, save_token

_HOST = "127.0.0.1"
_PAGE_DIRECTORY = Path(__file__).with_name("page")
_CONTENT_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".mp4": "video/mp4"}
_MAX_BODY_BYTES = 2**20
_CHUNK_BYTES = 2**16


class AnnotationServer(ThreadingHTTPServer):
    """Serves `session` at `url`, and every earlier page of its study at the path that the page had.

    With `port` 0, it takes the study's previous port if that is free, or else any.
    """

    allow_reuse_address = sys.platform != "win32"  # where it would let two servers share a port

    def __init__(self, session: ParticipantSession, port: int = 0) -> None:
        records = load_tokens(session.study)
        own_record = next((record for record in records if record.session == session), None)
        previous_record = own_record or (records[-1] if records else None)
        self._preferred_port = previous_record.port if previous_record and not port else 0
        try:
            super().__init__((_HOST, port), _RequestHandler)
        except OSError as error:
            raise UserError(f"Cannot serve on port {port}: {error.strerror}. Leave out --port.") from error
        # Other pages in the browser can reach this port too, but cannot guess the token.
        token = own_record.token if own_record else create_token()
        try:
            save_token(PageToken(token, self.server_port, session))
        except BaseException:
            self.server_close()
            raise
        self.session = session
        self.sessions = {record.token: record.session for record in records} | {token: session}
        self.save_lock = threading.Lock()
        self.base_path = f"/{token}/"
        self.url = f"http://{_HOST}:{self.server_port}{self.base_path}"

    def server_bind(self) -> None:
        if self._preferred_port:
            self.server_address = (_HOST, self._preferred_port)
            with suppress(OSError, OverflowError):
                super().server_bind()
                return
            self.server_address = (_HOST, 0)
        super().server_bind()


def _list_files(session: ParticipantSession) -> dict[str, Path]:
    """Return the files that the page of `session` may fetch, by route."""
    videos = {
        f"clip/{number}": session.study.get_video_path(clip) for number, clip in enumerate(session.order.clips, 1)
    }
    return {
        "": _PAGE_DIRECTORY / "index.html",
        "page.css": _PAGE_DIRECTORY / "page.css",
        "page.js": _PAGE_DIRECTORY / "page.js",
        **videos,
    }


def _build_state(session: ParticipantSession) -> dict[str, object]:
    clips = session.order.clips
    return {
        "participant": session.order.participant,
        "turns": [{"axis": name.axis, "place": clips.index(name.clip) + 1} for name in session.trials],
        "turn": session.find_next_trial(),
        "clips": len(clips),
        "questions": list(QUESTIONS.values()),
        "done": session.is_done(),
        "gap": MIN_PRESS_INTERVAL_SECONDS,
    }


class _RequestHandler(BaseHTTPRequestHandler):
    server: AnnotationServer

    def handle(self) -> None:
        with suppress(ConnectionError):  # a browser closes the connection once it has buffered enough video
            super().handle()

    def log_message(self, format: str, *arguments: Any) -> None:
        """Log nothing, since the participant may see the terminal."""

    def _parse_path(self) -> tuple[ParticipantSession | None, str]:
        """Return the session that the path's token names, if any, and the route after the token."""
        token, separator, route = self.path.removeprefix("/").partition("/")
        return self.server.sessions.get(token) if separator else None, route

    def do_GET(self) -> None:
        session, route = self._parse_path()
        if session and route == "state":
            self._send_state(session)
        elif session and (path := _list_files(session).get(route)) and path.is_file():
            self._send_file(path)
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def do_POST(self) -> None:
        session, route = self._parse_path()
        if session is None or route not in ("trace", "answers"):
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        try:
            length = _parse_integer(int(self.headers["Content-Length"]), range(_MAX_BODY_BYTES))
            message = json.loads(self.rfile.read(length))
            with self.server.save_lock:
                (_save_trace if route == "trace" else _save_answers)(session, message)
        except ValueError, TypeError, KeyError, OverflowError, RecursionError:
            self.send_error(HTTPStatus.BAD_REQUEST)
        except (OSError, UserError) as error:
            cause = getattr(error.__cause__ or error, "strerror", None) or "a directory has the name of the file"
            print(f"vgmc: Cannot save in {session.study.directory}: {cause}. Fix that, then retry.", file=sys.stderr)
            self.send_error(HTTPStatus.INSUFFICIENT_STORAGE)
        else:
            try:
                self._send_state(session)
            finally:
                if self.server.session.is_done():
                    self.server.shutdown()

    def _send_state(self, session: ParticipantSession) -> None:
        body = json.dumps(_build_state(session)).encode()
        self._send_headers(HTTPStatus.OK, "application/json", len(body))
        self.wfile.write(body)

    def _send_file(self, path: Path) -> None:
        """Send `path`, or the requested byte range, which browsers need for seeking and Safari for playback."""
        size = path.stat().st_size
        range_match = re.fullmatch(r"bytes=(\d{1,15})-(\d{0,15})", self.headers.get("Range", ""))
        start, stop = (int(range_match[1]), min(size, int(range_match[2] or size) + 1)) if range_match else (0, size)
        if range_match and start >= stop:
            self.send_error(HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE)
            return
        status = HTTPStatus.PARTIAL_CONTENT if range_match else HTTPStatus.OK
        content_range = f"{start}-{stop - 1}/{size}" if range_match else None
        self._send_headers(status, _CONTENT_TYPES[path.suffix], stop - start, content_range)
        with path.open("rb") as file:
            file.seek(start)
            for offset in range(start, stop, _CHUNK_BYTES):
                self.wfile.write(file.read(min(_CHUNK_BYTES, stop - offset)))

    def _send_headers(
        self, status: HTTPStatus, content_type: str, length: int, content_range: str | None = None
    ) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(length))
        self.send_header("Accept-Ranges", "bytes")
        self.send_header("Cache-Control", "no-store")
        self.send_header("Content-Security-Policy", "default-src 'self'; img-src data:")
        if content_range:
            self.send_header("Content-Range", f"bytes {content_range}")
        self.end_headers()


def _save_trace(session: ParticipantSession, message: Any) -> None:
    trace = tuple(Press(_parse_seconds(seconds), _parse_integer(step, (-1, 1))) for seconds, step in message["presses"])
    if [press.seconds for press in trace] != sorted({press.seconds for press in trace}):
        raise ValueError("press times must increase")
    trial_index = _parse_integer(message["turn"], range(len(session.trials)))
    session.save_trace(
        trial_index,
        trace,
        attempt_id=_parse_attempt_id(message),
        seconds=_parse_seconds(message["seconds"]),
        is_complete=message["whole"] is True,
    )


def _save_answers(session: ParticipantSession, message: Any) -> None:
    positions = [_parse_integer(position, range(1, len(session.order.clips) + 1)) for position in message["places"]]
    if not session.has_questionnaire or len(positions) != len(QUESTIONS):
        raise ValueError("expected one answer for each question")
    session.save_answers(_parse_attempt_id(message), positions)


def _parse_attempt_id(message: Any) -> int:
    return _parse_integer(message["attempt"], range(10**15))


def _parse_integer(value: object, allowed: range | tuple[int, ...]) -> int:
    if type(value) is not int or value not in allowed:
        raise ValueError(value)
    return value


def _parse_seconds(value: Any) -> float:
    if not 0 <= value <= MAX_CLIP_SECONDS + 1:
        raise ValueError(value)
    return round(float(value), 4)
