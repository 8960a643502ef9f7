"""HLS over `https`. FFmpeg doesn't pass `ca_file` or `tls_verify` on to a playlist's segments, so urllib gets them."""

import io
import re
import ssl
import urllib.request
from base64 import b64encode
from http.client import HTTPException
from urllib.error import URLError
from urllib.parse import unquote, urljoin, urlsplit

from vgmc.errors import UserError
from vgmc.vision.inputs.tls import build_certificate_error

_MAX_SEGMENT_BYTES = 2**28
_TIMEOUT_SECONDS = 6.0
_PLAYLIST_URI = re.compile(r'^[^#\s][^\r\n]*|(?<=URI=")[^"]+', re.MULTILINE)


class HlsFetcher:
    """The `io_open` callback of `av.open`. `label` names the stream in errors, which never quote a URL."""

    def __init__(self, label: str, context: ssl.SSLContext) -> None:
        self._label = label
        handlers = (urllib.request.HTTPSHandler(context=context), urllib.request.HTTPCookieProcessor())
        self._opener = urllib.request.build_opener(*handlers)

    def __call__(self, url: str, flags: int, options: dict[str, str]) -> io.BytesIO:
        """Fetch a playlist or a segment, or the byte range that `options` names. Raises UserError on failure."""
        if not url.lower().startswith(("http://", "https://")):
            description = "encrypted segments" if url.startswith("crypto") else "segments that are not on http or https"
            raise UserError(f"Cannot play {self._label}: it has {description}. Relay it to udp:// with ffmpeg.")
        try:
            request = _build_request(url, options)
            with self._opener.open(request, timeout=_TIMEOUT_SECONDS) as response:
                body = response.read(_MAX_SEGMENT_BYTES)
            if body.startswith(b"#EXTM3U") and response.url != request.full_url:  # FFmpeg did not see the redirect
                body = _PLAYLIST_URI.sub(lambda match: urljoin(response.url, match[0]), body.decode()).encode()
        except (OSError, HTTPException, ValueError) as error:
            cause: object = error.reason if isinstance(error, URLError) else error
            if isinstance(cause, ssl.SSLCertVerificationError):
                raise build_certificate_error(self._label, cause) from None
            reason = cause if isinstance(cause, str) else getattr(cause, "strerror", None) or "no answer"
            raise UserError(f"Cannot reach {self._label}: {reason}. Check the address and the sender.") from None
        return io.BytesIO(body)


def _build_request(url: str, options: dict[str, str]) -> urllib.request.Request:
    parts = urlsplit(url)
    login, _, host = parts.netloc.rpartition("@")
    request = urllib.request.Request(parts._replace(netloc=host).geturl())
    if login:
        request.add_unredirected_header("Authorization", f"Basic {b64encode(unquote(login).encode()).decode()}")
    if "end_offset" in options:
        request.add_header("Range", f"bytes={options.get('offset', 0)}-{int(options['end_offset']) - 1}")
    return request
