"""Linux without libasound, as on a minimal Debian."""

from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from vgmc.audio import output_device
from vgmc.errors import UserError
from vgmc.perform import rtmidi_backend


@pytest.mark.parametrize("open_device", [lambda: rtmidi_backend.RtMidiPort("alsa", "vgmc"), output_device.OutputDevice])
def test_missing_libasound_error_names_package(open_device, monkeypatch):
    message = "libasound.so.2: cannot open shared object file"
    monkeypatch.setattr(rtmidi_backend, "sys", SimpleNamespace(platform="linux"))
    monkeypatch.setattr(rtmidi_backend.ctypes, "CDLL", Mock(side_effect=OSError(message)))
    monkeypatch.setattr(rtmidi_backend, "_create_client", Mock(side_effect=ImportError(message)))
    monkeypatch.setattr(output_device, "iter_backends", lambda _: [])
    with pytest.raises(UserError, match=r"Install ALSA's library.*libasound2"):
        open_device()
