"""Downloads files from Hugging Face, and reads safetensors checkpoints."""

import json
import sys
from contextlib import redirect_stderr
from pathlib import Path

import numpy as np

from vgmc.errors import UserError
from vgmc.models.catalog import HubRevision
from vgmc.redaction import get_unfiltered_stream

_DTYPES = {"F32": "<f4", "F16": "<f2", "I64": "<i8"}
_MAX_TIMEOUT_SECONDS = 3600


def download_file(revision: HubRevision, name: str = "model.safetensors", directory: Path | None = None) -> Path:
    """Download the file `name`, with a progress bar, into `directory` or else the hub's cache."""
    from huggingface_hub import constants, get_hf_file_metadata, hf_hub_download, hf_hub_url

    # The HF_HUB_ETAG_TIMEOUT variable overrides the `etag_timeout` argument, and over 24 days it overflows `poll`.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_TIMEOUT_SECONDS)
    try:
        if directory:  # with no network this fails at once, where the download would retry for 25 s
            url = hf_hub_url(revision.repository, name, revision=revision.commit)
            get_hf_file_metadata(url, timeout=constants.HF_HUB_ETAG_TIMEOUT)
        with redirect_stderr(get_unfiltered_stream(sys.stderr)):  # the bar moves the cursor
            return Path(hf_hub_download(revision.repository, name, revision=revision.commit, cache_dir=directory))
    except Exception as error:  # the hub's client passes on the errors of whichever HTTP library it uses
        reason = getattr(error, "strerror", None) or "the connection failed or was refused"
        raise UserError(
            f"Cannot download {revision.repository} from Hugging Face: {reason}. "
            "Check the network and the free disk space, and try again."
        ) from error


def read_safetensors(path: Path) -> dict[str, np.ndarray]:
    """Return memory-mapped, read-only tensors by name, without importing torch."""
    file = np.memmap(path, mode="r")
    start = 8 + int(file[:8].view("<u8")[0])
    header = json.loads(file[8:start].tobytes())
    header.pop("__metadata__", None)
    return {
        name: file[start:][slice(*entry["data_offsets"])].view(_DTYPES[entry["dtype"]]).reshape(entry["shape"])
        for name, entry in header.items()
    }
