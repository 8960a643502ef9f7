"""Removes URL credentials and control characters from text that is displayed or logged."""

import re
import reprlib
import sys
from collections.abc import Generator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any

# A URL, or a login before a host with the scheme left out or mistyped. A drive letter is not a scheme.
_SECRET = re.compile(r"(?:(?<=[a-z]{2}):[/\\]|(?<=[a-z]{2})//(?=[^/]*:)|(?<=\w):(?![/\\])(?=\S{0,256}@))", re.I)
_HOST = re.compile(r"([\w.-]{1,253}|\[[\da-f:.]+\])(:\d{1,5})?", re.I)
# C0 and C1 controls except tab and newline, line separators, bidirectional overrides, and undecodable bytes.
CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def redact_secrets(text: str) -> str:
    """Replace everything in `text` after the start of a URL or a login with `***`."""
    match = _SECRET.search(text)
    return f"{text[: match.end()]}***" if match else text


def strip_urls(text: str) -> str:
    """Replace the rest of each line after `://` with `***`. Unlike `redact_secrets`, it keeps later lines."""
    return re.sub(r"://.*", "://***", text)


def sanitize_text(text: str) -> str:
    """Replace each control character in `text` with `?`, so that a terminal shows it and executes none of it."""
    return CONTROL_CHARACTERS.sub("?", text)


class _FilteredStream:
    """A text stream that writes to `unfiltered` with control characters replaced."""

    def __init__(self, unfiltered: Any) -> None:
        self.unfiltered = unfiltered

    def write(self, text: str) -> int:
        return self.unfiltered.write(sanitize_text(text))

    def __getattr__(self, name: str) -> Any:
        if name == "buffer":  # typer would write to it directly when the encoding is ASCII
            raise AttributeError(name)
        return getattr(self.unfiltered, name)


@contextmanager
def filter_standard_streams() -> Generator[None]:
    """Replace control characters in all that is written to `sys.stdout` and `sys.stderr` within the block."""
    stdout: Any = sys.stdout and _FilteredStream(sys.stdout)  # both are None under pythonw
    stderr: Any = sys.stderr and _FilteredStream(sys.stderr)
    with redirect_stdout(stdout), redirect_stderr(stderr):
        yield


def get_unfiltered_stream(stream: Any) -> Any:
    """Return the stream under the filter, for escape sequences. Pass users' text through `sanitize_text`."""
    return stream.unfiltered if isinstance(stream, _FilteredStream) else stream


def quote_value(value: object) -> str:
    """Return a short `repr` of `value` for an error message. It is redacted before it is truncated."""
    return reprlib.repr(redact_secrets(value)) if isinstance(value, str) else redact_secrets(reprlib.repr(value))


def redact_url(scheme: str, rest: str) -> str:
    """Keep only the scheme, host and port. Any other part of `rest` may contain a password or a key."""
    # A pasted password may contain /, ? or # unescaped, and then the host cannot be located.
    login, _, location = rest.rpartition("@")
    host, *path = re.split("[/?#]", location, maxsplit=1)
    if re.search("[/?#]", login) or not _HOST.fullmatch(host):
        return f"{scheme}://{'***' if rest else ''}"
    return f"{scheme}://{'***@' if login else ''}{host}{'/***' if any(path) else ''}"
