"""`https` streams from a local server with a self-signed certificate."""

import ssl
import subprocess
import threading
from base64 import b64encode
from contextlib import closing
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.support.peers import require_program
from vgmc.errors import UserError
from vgmc.vision.inputs.decoder import iter_stream_frames
from vgmc.vision.live_analysis import LiveAnalyzer
from vgmc.vision.source import parse_source
from vgmc.vision.types import VisionSettings


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A directory with a video, its HLS playlist, and a certificate for localhost."""
    directory = tmp_path_factory.mktemp("site")
    for command in (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem"
        " -subj /CN=localhost -addext subjectAltName=DNS:localhost",
        "ffmpeg -f lavfi -i testsrc2=s=96x64:r=10:d=2 video.mkv -g 10 -hls_time 1 video.m3u8"
        " -g 10 -hls_time 1 -hls_flags single_file ranges.m3u8",
    ):
        require_program(command.split()[0])
        subprocess.run(command.split(), cwd=directory, check=True, capture_output=True)
    (directory / "master.m3u8").write_text("#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=1000\nmoved/video.m3u8\n")
    key_line = '#EXT-X-KEY:METHOD=AES-128,URI="key.pem"\n#EXTINF'
    (directory / "encrypted.m3u8").write_text((directory / "video.m3u8").read_text().replace("#EXTINF", key_line, 1))
    (directory / "page.html").write_text("<html>A web page</html>")
    return directory


class StreamHandler(SimpleHTTPRequestHandler):
    def do_GET(self):
        prefix, _, name = self.path[1:].rpartition("/")
        if prefix == "private" and self.headers["Authorization"] != f"Basic {b64encode(b'me:a/b').decode()}":
            self.send_response(401)
            self.send_header("WWW-Authenticate", "Basic")
            self.end_headers()
        elif self.path == "/moved/video.m3u8":
            self.send_response(302)
            self.send_header("Location", "/video.m3u8")
            self.end_headers()
        elif name == "ranges.ts":
            start, end = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            self.send_response(206)
            self.end_headers()
            self.wfile.write(Path(self.directory, name).read_bytes()[start : end + 1])
        else:
            self.path = self.path.removeprefix("/private").replace("/live", "/video.m3u8")
            super().do_GET()


@pytest.fixture(scope="module")
def port(site):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(site / "cert.pem", site / "key.pem")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(StreamHandler, directory=site)) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.server_port
        server.shutdown()


def open_stream(url, ca_file):
    return iter_stream_frames(url, parse_source(url).label, ca_file)


def read_frame_shape(url, ca_file=None):
    with closing(open_stream(url, ca_file)) as frames:
        return next(frames).get_pixels(64).shape


@pytest.mark.parametrize("name", ["video.mkv", "video.m3u8"])
@pytest.mark.parametrize("trust", ["system", "ca_file", "off"])
def test_https_trusted_certificate_plays(site, port, monkeypatch, name, trust):
    if trust == "system":
        monkeypatch.setenv("SSL_CERT_FILE", str(site / "cert.pem"))
    ca_file = {"system": None, "ca_file": str(site / "cert.pem"), "off": "off"}[trust]
    assert read_frame_shape(f"https://localhost:{port}/{name}", ca_file)[2] == 3


@pytest.mark.parametrize(
    ("origin", "ca_name", "cause"),
    [
        ("https://me:hunter2@localhost", None, "self-signed certificate"),
        ("rtsps://localhost", None, "self-signed certificate"),
        ("rtmps://localhost", None, "self-signed certificate"),
        ("https://127.0.0.1", "cert.pem", "IP address mismatch"),
        ("https://localhost", "video.m3u8", "no PEM certificate"),
        ("https://localhost", "missing.pem", "does not exist"),
    ],
)
def test_tls_untrusted_certificate_names_cause(site, port, origin, ca_name, cause):
    with pytest.raises(UserError, match=cause) as error:
        read_frame_shape(f"{origin}:{port}/video.mkv", ca_name and str(site / ca_name))
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize("path", ["master.m3u8", "ranges.m3u8", "private/video.m3u8", "live"])
def test_hls_playlist_variants_give_every_frame(port, monkeypatch, path):
    monkeypatch.setattr("vgmc.vision.inputs.decoder._pace_frames", iter)
    assert len(list(open_stream(f"https://me:a%2Fb@localhost:{port}/{path}", "off"))) == 20


@pytest.mark.parametrize(
    ("path", "ca_file", "cause"),
    [
        ("video.m3u8", None, "self-signed certificate"),
        ("private/video.m3u8", "off", "Unauthorized"),
        ("missing.m3u8", "off", "not found"),
        ("encrypted.m3u8", "off", "encrypted segments"),
        ("page.html", "off", "Invalid data"),
    ],
)
def test_hls_failure_names_cause(port, capfd, path, ca_file, cause):
    with pytest.raises(UserError, match=cause) as error:
        read_frame_shape(f"https://me:hunter2@localhost:{port}/{path}", ca_file)
    assert "hunter2" not in str(error.value) + capfd.readouterr().err


def test_live_analyzer_new_ca_file_connects(site, port, wait_until):
    with LiveAnalyzer(parse_source(f"https://localhost:{port}/video.mkv"), VisionSettings()) as analyzer:
        wait_until(analyzer, lambda reading: "Set ca_file" in reading.status)
        analyzer.configure(VisionSettings(ca_file=str(site / "cert.pem")))
        assert wait_until(analyzer, lambda reading: reading.mood).status == ""
