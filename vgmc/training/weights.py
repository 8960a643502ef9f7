"""A network's weights in half precision, stored beside its exported graphs so that it can be trained further."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from vgmc.errors import UserError
from vgmc.files import write_atomically

WEIGHTS_FILE = "weights.npz"


def save_weights(network: torch.nn.Module, directory: Path) -> None:
    arrays: dict[str, Any] = {name: tensor.cpu().half().numpy() for name, tensor in network.state_dict().items()}
    with write_atomically(directory / WEIGHTS_FILE) as temporary_path:
        np.savez_compressed(temporary_path, **arrays)


def load_weights(directory: Path) -> dict[str, torch.Tensor]:
    """Return the state dictionary of the model in `directory`. Raises UserError if it has none."""
    if not (directory / WEIGHTS_FILE).is_file():
        raise UserError(f"The model in {directory} has no {WEIGHTS_FILE} to start from. Choose another --base.")
    with np.load(directory / WEIGHTS_FILE) as arrays:
        return {name: torch.from_numpy(array) for name, array in arrays.items()}
