"""Certificate verification for `https`, `rtsps` and `rtmps` streams."""

import os
import ssl
import sys
from contextlib import suppress
from pathlib import Path
from socket import create_connection
from urllib.parse import urlsplit

import certifi

from vgmc.errors import UserError
from vgmc.files import parse_path

DEFAULT_TLS_OPTIONS = {"tls_verify": "1"}
_GNUTLS_CA_PATH = Path("/etc/pki/tls/cert.pem")  # the only one that PyAV's Linux wheels read; Debian lacks it
_DEFAULT_PORTS = {"https": 443, "rtmps": 443, "rtsps": 322}
_TIMEOUT_SECONDS = 3.0


def build_tls_options(ca_file: str | None) -> dict[str, str]:
    """Return FFmpeg's options for the `ca_file` parameter: a PEM file, `off`, or None for the system's authorities.

    Raises UserError if the file does not exist.
    """
    if ca_file == "off":
        return {"tls_verify": "0"}
    if ca_file:
        path = parse_path(ca_file)
        if not path.is_file():
            raise UserError(f"The ca_file {path} does not exist. Give a PEM file, auto or off.")
        return {"tls_verify": "1", "ca_file": str(path)}
    if sys.platform == "linux" and ("SSL_CERT_FILE" in os.environ or not _GNUTLS_CA_PATH.is_file()):
        return {"tls_verify": "1", "ca_file": ssl.get_default_verify_paths().cafile or certifi.where()}
    return DEFAULT_TLS_OPTIONS


def create_ssl_context(tls_options: dict[str, str]) -> ssl.SSLContext:
    """Return a context that verifies as FFmpeg does with `tls_options`. Raises UserError for an invalid `ca_file`."""
    try:
        context = ssl.create_default_context(cafile=tls_options.get("ca_file"))
    except OSError:
        raise UserError("The ca_file holds no PEM certificate that can be read. Give another, auto or off.") from None
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # cameras' certificates often lack extensions; GnuTLS allows it
    if tls_options["tls_verify"] == "0":
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context


def build_certificate_error(label: str, error: ssl.SSLCertVerificationError) -> UserError:
    cause = error.verify_message.partition(",")[0]  # the rest quotes the host, which may be part of a password
    return UserError(f"Cannot verify {label}: {cause}. Set ca_file to its PEM certificate, or to off to accept any.")


def validate_certificate(url: str, label: str, tls_options: dict[str, str]) -> None:
    """Raise UserError with the cause if the certificate of `url` fails verification. Other faults are ignored.

    FFmpeg reports every TLS failure as an I/O error, so this repeats the handshake.
    """
    with suppress(OSError, ValueError):
        parts = urlsplit(url)
        if parts.scheme in _DEFAULT_PORTS and parts.hostname and tls_options["tls_verify"] == "1":
            context = create_ssl_context(tls_options)
            address = (parts.hostname, parts.port or _DEFAULT_PORTS[parts.scheme])
            try:
                with create_connection(address, _TIMEOUT_SECONDS) as connection:
                    context.wrap_socket(connection, server_hostname=parts.hostname).close()
            except ssl.SSLCertVerificationError as error:
                raise build_certificate_error(label, error) from None
