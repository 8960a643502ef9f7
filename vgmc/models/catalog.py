"""The estimators that are installed from Hugging Face. Importing this loads no library."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class HubRevision:
    """A pinned revision of a Hugging Face repository."""

    repository: str
    commit: str


@dataclass(frozen=True, slots=True, kw_only=True)
class DownloadableModel:
    """An estimator whose graph and read-out ship in `vision/NAME-recipe/`, and whose weights are downloaded."""

    name: str
    revision: HubRevision
    sha256: str
    download_megabytes: int
    installed_megabytes: int
    licence: str

    def format_size(self) -> str:
        return f"{self.download_megabytes} MB to download, {self.installed_megabytes} MB kept, {self.licence} licence"


CLIP = DownloadableModel(
    name="clip",
    revision=HubRevision("laion/CLIP-ViT-B-32-laion2B-s34B-b79K", "1a25a446712ba5ee05982a381eed697ef9b435cf"),
    sha256="74813fbcdc750f235c9784c367ca1394d2a5c25eb0aac92761752ac239db7cff",
    download_megabytes=605,
    installed_megabytes=97,
    licence="MIT",
)
SIGLIP = DownloadableModel(
    name="siglip",
    revision=HubRevision("google/siglip-base-patch16-224", "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed"),
    sha256="2c63cb7d1f2e95ba501893cbb8faeb4ea9a3af295498d35097126228659c2af8",
    download_megabytes=813,
    installed_megabytes=96,
    licence="Apache-2.0",
)
DOWNLOADABLE_MODELS = {model.name: model for model in (CLIP, SIGLIP)}
"""In the order that `vision: auto` prefers them."""
