"""Opens ONNX sessions that use one core by default, and none while idle."""

from pathlib import Path

import numpy as np
import onnxruntime

from vgmc.errors import UserError


def open_session(path: Path, threads: int = 1) -> onnxruntime.InferenceSession:
    # For Windows tracing, and for a script that imported onnxruntime first: neither reads ORT_DISABLE_TELEMETRY.
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    options.log_severity_level = 4
    # Waking a sleeping thread for each operation costs more than it saves, so they spin, but only within a run.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    try:
        return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise UserError(f"The model file {path} is missing or damaged. Install or train that model again.") from error


def get_cache_dtype(session: onnxruntime.InferenceSession) -> type[np.number]:
    """Return the type of the KV cache that `session` takes. No other input is in int8."""
    return np.int8 if any(node.type == "tensor(int8)" for node in session.get_inputs()) else np.float32
