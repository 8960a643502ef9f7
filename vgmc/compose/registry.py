"""Composers by name. They are imported lazily, since only the composer process needs onnxruntime."""

from pathlib import Path

from vgmc.compose.protocol import Composer
from vgmc.errors import UserError
from vgmc.models import store
from vgmc.score.primer import Primer

METACOMPOSE = "metacompose"  # has no model, and takes precedence over a model of this name


def list_composer_names() -> list[str]:
    return sorted({METACOMPOSE, *store.list_models("music")})


def find_composer(name: str) -> Path | None:
    """Return the model directory of `name`, or None if it has no model. Raises UserError for an unknown name."""
    try:
        return None if name == METACOMPOSE else store.find_model("music", name)
    except UserError as error:
        raise UserError(f"{error} Or set composer to {METACOMPOSE}, which needs no model.") from None


def find_unmetred_tempo(name: str, primer: Primer | None) -> float | None:
    """Return the tempo at which the composer `name` plays at its own speed, if it has no bars. Otherwise None."""
    directory = find_composer(name)
    if directory is None or tuple(store.read_manifest(directory, "kind")) != ("thesis",):
        return None
    from vgmc.compose.thesis.sequence import get_reference_bpm

    return get_reference_bpm(primer)


def open_composer(name: str, seed: int, realtime: bool = True) -> Composer:
    """Load the composer `name`. With `realtime` False, as in a render, it does not limit its time per passage."""
    directory = find_composer(name)
    if directory is None:
        from vgmc.compose.metacompose.composer import MetaComposer

        return MetaComposer(seed)
    (kind,) = store.read_manifest(directory, "kind")
    if kind == "transformer":
        from vgmc.compose.transformer.composer import TransformerComposer

        return TransformerComposer(directory, seed)
    if kind == "thesis":
        from vgmc.compose.thesis.composer import ThesisComposer

        return ThesisComposer(directory, seed, realtime)
    raise UserError(
        f"{directory / store.MANIFEST} describes a model of an unknown kind, {kind!r}."
        " Update vgmc, or import or train that model again."
    )
