"""A mock of Hugging Face on localhost, which serves a one-layer CLIP checkpoint."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import torch

from vgmc.models.catalog import CLIP
from vgmc.training.vision.towers import Int8Linear


def randomize_tower(tower):
    """Give `tower` random float weights, and return them as a published checkpoint's tensors."""
    torch.manual_seed(0)
    for module in tower.modules():
        if isinstance(module, Int8Linear):
            module.weight = torch.randn(module.weight.shape) * 0.03
            module.scale = torch.ones(module.scale.shape)
    state = tower.state_dict()
    tensors = {"text_model.final_layer_norm.bias": np.zeros(4, np.float32)}
    for name, value in state.items():
        if not name.startswith(("centre", "readout")) and not name.endswith("scale"):
            is_transposed = name.removesuffix("weight") + "scale" in state
            prefix = "" if name.startswith("visual_projection") else "vision_model."
            tensors[prefix + name] = value.numpy().T if is_transposed else value.numpy()
    return tensors


def encode_safetensors(tensors):
    header = {}
    offset = 0
    for name, value in tensors.items():
        header[name] = {"dtype": "F32", "shape": value.shape, "data_offsets": [offset, offset + value.nbytes]}
        offset += value.nbytes
    header_bytes = json.dumps(header).encode()
    header_bytes += b" " * (-len(header_bytes) % 8)
    return b"".join([len(header_bytes).to_bytes(8, "little"), header_bytes, *map(np.ndarray.tobytes, tensors.values())])


class _HubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.request_count += 1
        self.send_response(200)
        self.send_header("X-Repo-Commit", CLIP.revision.commit)
        self.send_header("ETag", CLIP.sha256)
        self.send_header("Content-Length", len(self.server.checkpoint))
        self.end_headers()

    def do_GET(self):
        if self.server.is_truncating and self.server.has_sent:
            self.send_error(404)
            return
        self.server.has_sent = True
        self.do_HEAD()
        self.server.is_released.wait()
        self.wfile.write(self.server.checkpoint[: 3000 if self.server.is_truncating else None])

    def log_message(self, *_):
        pass


@contextmanager
def serve_checkpoint(checkpoint):
    """Yield a server of the bytes `checkpoint`. Clear `is_released` to stall it; set `is_truncating` to break it."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _HubHandler) as server:
        server.checkpoint = checkpoint
        server.request_count = 0
        server.is_truncating = False
        server.has_sent = False
        server.is_released = threading.Event()
        server.is_released.set()
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.is_released.set()
            server.shutdown()
