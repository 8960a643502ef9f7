from pathlib import Path

import pytest

from vgmc.audio.buffers import create_buffer
from vgmc.errors import UserError

FULL_DEVICE = Path("/dev/full")


@pytest.mark.skipif(not FULL_DEVICE.exists(), reason="needs /dev/full")
def test_buffer_on_full_disk_names_cause(monkeypatch):
    monkeypatch.setattr("vgmc.audio.buffers.TemporaryFile", lambda: FULL_DEVICE.open("r+b"))
    with pytest.raises(UserError, match=r"temporary audio.*No space left"):
        create_buffer(48_000)
