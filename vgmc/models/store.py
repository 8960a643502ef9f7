"""Finds models by kind and name. Each is a directory with a `model.json`, shipped or in the user's data directory."""

import json
import re
from pathlib import Path
from typing import Any, Literal

from vgmc.errors import UserError
from vgmc.files import get_user_directory
from vgmc.models.catalog import CLIP, DOWNLOADABLE_MODELS

ModelKind = Literal["music", "vision", "chart"]
MANIFEST = "model.json"
SHIPPED_DIRECTORY = Path(__file__).parent
_RESERVED_NAMES = {
    "music": ("metacompose", "none"),
    "vision": ("auto", *DOWNLOADABLE_MODELS, "imagenet", "none"),
    "chart": ("none",),
}


def list_models(kind: ModelKind) -> dict[str, Path]:
    """Return the directory of each installed model of `kind`, by name."""
    roots = (get_user_directory("models") / kind, SHIPPED_DIRECTORY / kind)
    return {path.parent.name: path.parent for root in roots for path in sorted(root.glob(f"*/{MANIFEST}"))}


def find_model(kind: ModelKind, name: str) -> Path:
    models = list_models(kind)
    if name not in models:
        raise UserError(f"There is no {kind} model named {name!r}. Choose from: {', '.join(sorted(models))}.")
    return models[name]


def read_manifest(directory: Path, *keys: str) -> list[Any]:
    """Return the value of each of `keys` in the manifest of `directory`, or raise UserError."""
    try:
        manifest = json.loads((directory / MANIFEST).read_bytes())
        return [manifest[key] for key in keys]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"{directory / MANIFEST} is damaged. Install, import or train that model again.") from error


def get_new_model_directory(kind: ModelKind, name: str) -> Path:
    """Validate `name`, and return the directory for an imported or trained model. It is not created."""
    if not re.fullmatch(r"\w[\w .-]{0,63}", name):
        raise UserError(f"{name!r} cannot name a model. Use up to 64 letters, digits, spaces, dots and dashes.")
    if (SHIPPED_DIRECTORY / kind / name).exists():
        raise UserError(f"{name!r} is the name of a shipped model. Choose another.")
    if name.lower() in _RESERVED_NAMES[kind]:
        raise UserError(f"{name!r} is a reserved name. Choose another --name.")
    return get_user_directory("models") / kind / name


def is_user_trained(directory: Path) -> bool:
    """Return whether `vgmc train vision` made the model in `directory`. Release 0.5.0 let it be named `clip`."""
    try:
        read_manifest(directory, "started_from")
    except UserError:
        return False
    return True


def list_downloaded_models() -> dict[str, Path]:
    """Return the directory of each installed downloadable estimator by name, in order of preference."""
    models = list_models("vision")
    return {name: models[name] for name in DOWNLOADABLE_MODELS if name in models and not is_user_trained(models[name])}


def find_vision_model(name: str) -> Path:
    """Return the directory of the estimator `name`. `auto` is `clip`, `siglip` or `builtin`: the first installed."""
    if name == "auto":
        name = next(iter(list_downloaded_models()), "builtin")
    elif name in DOWNLOADABLE_MODELS and name not in list_models("vision"):
        raise UserError(f"The {name} estimator is not installed. Run `vgmc models get {name}` first.")
    return find_model("vision", name)


def get_download_hint() -> str:
    """Return a line that recommends `clip` if `auto` is `builtin`, or else an empty string."""
    if list_downloaded_models():
        return ""
    return f"`vgmc models get clip` (a {CLIP.download_megabytes} MB download) installs a more accurate vision model."
